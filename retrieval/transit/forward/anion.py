"""The hydrogen anion H-, which hides the water of the hottest planets below 1.64 µm."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.transit.forward.components import Aerosol, Domain, Limb, Parameter, Values
from retrieval.transit.forward.extinction import CM2
from retrieval.transit.forward.priors import Uniform

# John (1988): the threshold of photodetachment in µm, and the coefficients of its cross section.
_THRESHOLD = 1.6419
_COEFFICIENTS = np.array([152.534, 49.534, -118.858, 92.536, -34.194, 4.982])


def photodetachment(wavelengths: Array) -> Array:
    """The cross section in 1e-18 cm^2, at wavelengths in µm."""
    root = jnp.sqrt(jnp.maximum(1 / wavelengths - 1 / _THRESHOLD, 1e-20))
    return (wavelengths * root) ** 3 * jnp.polyval(_COEFFICIENTS[::-1], root)


class HydrogenAnion(Aerosol):
    """Well mixed. Only its bound-free absorption counts: the free-free one needs the electrons."""

    def describe(self) -> str:
        return "H-"

    def declare(self, domain: Domain) -> list[Parameter]:
        prior, bounds = Uniform(-14.0, -4.0), (-np.inf, 0.0)
        ratio = Parameter("log_H_minus", "log10 mixing ratio", "log H-", prior, "low", bounds)
        return [ratio._replace(simulated=(-10, -7))]

    def optical_depth(self, values: Values, limb: Limb) -> Array:
        cross_section = 1e-18 * CM2 * photodetachment(limb.wavelengths)
        return 10 ** values["log_H_minus"] * cross_section * limb.column
