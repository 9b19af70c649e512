"""A grey cloud deck and a scattering haze."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.transit.forward.components import ANY, Aerosol, Domain, Limb, Parameter, Values
from retrieval.transit.forward.extinction import CM2, rayleigh_hydrogen
from retrieval.transit.forward.priors import Fixed, Uniform

_HAZE_WAVELENGTH = 0.35  # µm
_HAZE_CROSS_SECTION = float(rayleigh_hydrogen(_HAZE_WAVELENGTH)) * CM2


class CloudDeck(Aerosol):
    """Opaque below its top, over a fraction of the limb."""

    def declare(self, domain: Domain) -> list[Parameter]:
        anywhere = Uniform(math.log10(domain.top), math.log10(domain.bottom))
        top = Parameter("log_cloud_pressure", "log10 bar", "log cloud", anywhere, "both", ANY)
        cover = Parameter("cloud_cover", "", "cloud cover", Fixed(1.0), "both", (0, 1), default=1.0)
        return [top._replace(simulated=(-4, 1)), cover._replace(simulated=(0, 1))]

    def hidden(self, values: Values, limb: Limb) -> Array:
        edges = limb.log_pressures
        below_top = jnp.clip((values["log_cloud_pressure"] - edges[:-1]) / np.diff(edges), 0, 1)
        return values["cloud_cover"] * below_top[None]


class Haze(Aerosol):
    """Well mixed, with a cross section that is a power of wavelength."""

    def declare(self, domain: Domain) -> list[Parameter]:
        unit = "log10 times H2's scattering"
        amount = Parameter("log_haze", unit, "log haze", Uniform(-4.0, 8.0), "low", ANY)
        slope = Parameter("haze_slope", "", "haze slope", Uniform(-8.0, 0.0), "both", default=-4.0)
        return [amount._replace(simulated=(-2, 3)), slope]

    def optical_depth(self, values: Values, limb: Limb) -> Array:
        colour = values["haze_slope"] * jnp.log10(limb.wavelengths / _HAZE_WAVELENGTH)
        # The cap keeps float32 finite, and is far past opaque.
        factor = 10 ** jnp.minimum(values["log_haze"] + colour, 20)
        return _HAZE_CROSS_SECTION * factor * limb.column
