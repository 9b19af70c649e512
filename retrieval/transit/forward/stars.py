"""The star that the planet crosses."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from scipy import constants

from retrieval.transit.forward.components import POSITIVE, Domain, Parameter, Star, Values

KELVIN_MICROMETRES = 1e6 * constants.value("second radiation constant")
# Round radii in Suns, and temperatures in K, along the main sequence.
_RADII, _TEMPERATURES = (0.12, 0.4, 0.7, 0.94, 1.0, 1.5), (2600, 3450, 4500, 5450, 5770, 6300)


class WhiteStar(Star):
    """A disc without spots that is equally bright at all wavelengths, so bins are plain means."""

    def describe(self) -> str:
        return "a star without spots"

    def declare(self, domain: Domain) -> list[Parameter]:
        return [Parameter("star_radius", "Suns", "star radius", bounds=POSITIVE)]

    def radius(self, values: Values) -> Array:
        return values["star_radius"]


class BlackbodyStar(WhiteStar):
    """A disc without spots. Its temperature in K is by default a dwarf's of that radius."""

    temperature: float | None = None

    def kelvin(self, values: Values) -> Array:
        if self.temperature is not None:
            return jnp.asarray(self.temperature, float)
        return jnp.interp(self.radius(values), jnp.array(_RADII), jnp.array(_TEMPERATURES))

    def photons(self, values: Values, wavelengths: Array) -> Array:
        return blackbody_photons(wavelengths, self.kelvin(values))


def blackbody_photons(wavelengths: ArrayLike, temperature: ArrayLike) -> Array:
    """For each µm, up to a constant factor."""
    return jnp.power(wavelengths, -4.0) / jnp.expm1(KELVIN_MICROMETRES / wavelengths / temperature)
