"""Spots and faculae that the planet does not cross. See data/stars/NOTICE for their spectra."""

from dataclasses import field, replace
from functools import cache
from importlib.resources import files
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.axes import Bins
from retrieval.transit.forward.components import Domain, Parameter, Values
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.forward.stars import KELVIN_MICROMETRES, BlackbodyStar

# In K. The table has a spectrum at each.
TEMPERATURES = np.arange(1200.0, 7001.0, 100.0)
_SAMPLES_PER_SLICE = 7


def _fraction(name: str, unit: str, most: float, default: float, *simulated: float) -> Parameter:
    label, (low, high) = name.replace("_", " "), simulated
    bounded = Parameter(name, unit, label, Uniform(0.0, most), "low", (0, 0.5), default=default)
    return bounded._replace(simulated=(low, high))


_PARAMETERS = (
    _fraction("spot_cover", "fraction of the disc", 0.5, 0.0, 0.02, 0.15),
    _fraction("spot_cooling", "fraction of the star's temperature", 0.4, 0.15, 0.05, 0.25),
    _fraction("facula_cover", "fraction of the disc", 0.5, 0.0, 0.0, 0.1),
    _fraction("facula_warming", "fraction of the star's temperature", 0.2, 0.03, 0.01, 0.05),
)


@cache
def _spectra() -> tuple[np.ndarray, np.ndarray]:
    """µm, and (temperatures, wavelengths) each star's flux over a blackbody's."""
    path = files(__package__) / "data/stars/bt_settl.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return arrays["wavelengths"], arrays["over_blackbody"]


class SpottedStar(BlackbodyStar):
    r"""The planet crosses the quiet photosphere, whose light differs from the whole disc's.

    With the covers f and spectra S of the spots and faculae, a transit is deeper by the factor

    .. math::
        1 + c = \frac{1}{1 - \sum f (1 - S / S_{phot})}

    The spectra are BT-Settl's. Beyond 1200-7000 K and 0.3-28 µm, the nearest one is scaled as a
    blackbody would be.
    """

    wavelengths: Any = field(default=None, repr=False)
    # (temperatures, slices) ln of the flux over a blackbody's.
    departures: Any = field(default=None, repr=False)

    def describe(self) -> str:
        return "a star with unocculted spots and faculae"

    def declare(self, domain: Domain) -> list[Parameter]:
        return [*super().declare(domain), *_PARAMETERS]

    def prepared(self, gases: tuple[str, ...], slices: Bins) -> Self:
        wavelengths, spectra = _spectra()
        samples = np.linspace(slices.low, slices.high, 2 * _SAMPLES_PER_SLICE + 1)[1::2]
        means = [np.interp(samples, wavelengths, spectrum).mean(0) for spectrum in spectra]
        return replace(self, wavelengths=slices.centres, departures=np.log(means))

    def contamination(self, values: Values) -> Array:
        factors = jnp.array([1, 1 - values["spot_cooling"], 1 + values["facula_warming"]])
        photosphere, spots, faculae = self._log_fluxes(self.kelvin(values) * factors)
        dimming = -values["spot_cover"] * jnp.expm1(spots - photosphere)
        dimming -= values["facula_cover"] * jnp.expm1(faculae - photosphere)
        return dimming / (1 - dimming)

    def _log_fluxes(self, temperatures: Array) -> Array:
        """(temperatures, slices) up to a term that depends only on the wavelength."""
        last, step = len(TEMPERATURES) - 1, TEMPERATURES[1] - TEMPERATURES[0]
        place = ((temperatures - TEMPERATURES[0]) / step).clip(0, last)
        below = place.astype(int).clip(0, last - 1)
        cooler, warmer = (jnp.take(self.departures, below + i, 0, mode="clip") for i in (0, 1))
        x = KELVIN_MICROMETRES / (temperatures[:, None] * self.wavelengths[None])
        return cooler + (place - below)[:, None] * (warmer - cooler) - x - jnp.log(-jnp.expm1(-x))
