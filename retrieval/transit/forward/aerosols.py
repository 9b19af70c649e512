"""Clouds and hazes."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.transit.forward.components import (
    ANY,
    POSITIVE,
    Aerosol,
    Domain,
    Limb,
    Parameter,
    Values,
)
from retrieval.transit.forward.extinction import CM2, rayleigh_hydrogen
from retrieval.transit.forward.priors import Fixed, LogUniform, Uniform

_HAZE_WAVELENGTH = 0.35  # µm
_HAZE_CROSS_SECTION = float(rayleigh_hydrogen(_HAZE_WAVELENGTH)) * CM2


class CloudDeck(Aerosol):
    """Opaque below its top, over a fraction of the limb. By default that is all of it."""

    def describe(self) -> str:
        return "a grey cloud deck"

    def declare(self, domain: Domain) -> list[Parameter]:
        anywhere = Uniform(math.log10(domain.top), math.log10(domain.bottom))
        top = Parameter("log_cloud_pressure", "log10 bar", "log cloud", anywhere, "both", ANY)
        cover = Parameter("cloud_cover", "", "cloud cover", Fixed(1.0), "both", (0, 1), default=1.0)
        return [top._replace(simulated=(-4, 1)), cover._replace(simulated=(0, 1))]

    def hidden(self, values: Values, limb: Limb) -> Array:
        edges = limb.log_pressures
        height = (values["log_cloud_pressure"] - edges[:-1]) / np.diff(edges, axis=0) - 0.5
        return values["cloud_cover"] * _weight_below(height)


def _weight_below(height: Array) -> Array:
    """How much of a layer counts as below a point that is this many layers above its middle.

    It is the integral of Keys' cubic interpolation kernel. The plain fraction would take the
    transmission as constant within a layer, and need twice the layers for the same accuracy.
    """
    near, far = height.clip(-1, 1), 2 - jnp.abs(height).clip(1, 2)
    inner = near - near**3 * (5 / 6 - 3 / 8 * jnp.abs(near))
    return 0.5 + inner + jnp.sign(height) * (far**3 * (1 / 6 - far / 8) - 1 / 24)


class PatchyCloudDeck(CloudDeck):
    """Its cover is fitted."""

    def describe(self) -> str:
        return "a patchy grey cloud deck"

    def declare(self, domain: Domain) -> list[Parameter]:
        top, cover = super().declare(domain)
        return [top, cover._replace(prior=Uniform(0.0, 1.0))]


class Haze(Aerosol):
    """Well mixed, with a cross section that is a power of wavelength."""

    def describe(self) -> str:
        return "a haze"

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


class CloudBand(Aerosol):
    """Well mixed, with a broad band that is Gaussian in ln wavelength, as silicates have."""

    def describe(self) -> str:
        return "a broad cloud band"

    def declare(self, domain: Domain) -> list[Parameter]:
        unit, centres, widths = "log10 cm^2 a molecule of air", (2.0, 14.0), (0.05, 0.6)
        amount = Parameter("log_band", unit, "log band", Uniform(-30.0, -18.0), "low", ANY)
        return [
            amount._replace(simulated=(-26, -23)),
            Parameter("band_centre", "µm", "band centre", LogUniform(*centres), "both", POSITIVE),
            Parameter(
                "band_width", "in ln µm", "band width", LogUniform(*widths), "both", POSITIVE
            ),
        ]

    def optical_depth(self, values: Values, limb: Limb) -> Array:
        distance = jnp.log(limb.wavelengths / values["band_centre"]) / values["band_width"]
        peak = 10 ** jnp.minimum(values["log_band"] + math.log10(CM2), 20)
        return peak * jnp.exp(-(distance**2) / 2) * limb.column
