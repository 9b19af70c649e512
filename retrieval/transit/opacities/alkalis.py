"""The resonance doublets of sodium and potassium, from their line constants."""

from typing import NamedTuple

import numpy as np
from scipy import constants
from scipy.special import voigt_profile

from retrieval.axes import Bins
from retrieval.transit.gases import molar_mass
from retrieval.transit.opacities.ktables import GasTable

SOURCE = "line constants"
_ELECTRON_RADIUS_CM = 100 * constants.value("classical electron radius")
_KELVIN_PER_WAVENUMBER = 100 * constants.value("second radiation constant")
_CUTOFF = 4500  # cm^-1 from a line's centre
_TEMPERATURES = np.geomspace(50, 6400, 22)
_PRESSURES = np.logspace(-7, 1, 25)
# The error, correlation_length and level_error of Na, from experiments/opacity_accuracy.py. They
# come from the recipe for the far wings, which K shares.
_ERROR = (0.61, 0.06, 0.02)


class _Doublet(NamedTuple):
    lines: tuple[tuple[float, float], ...]  # vacuum wavenumber in cm^-1, oscillator strength
    natural_width: float  # half width in cm^-1
    pressure_width: float  # half width in cm^-1 at 1 atm and 2000 K
    wing_start: float  # the detuning in cm^-1 at which the far wings begin, at 500 K


DOUBLETS = {
    "Na": _Doublet(((16973.37, 0.641), (16956.17, 0.320)), 1.6e-4, 0.071, 30),
    "K": _Doublet(((13042.90, 0.67), (12985.19, 0.33)), 1.0e-4, 0.14, 20),
}


def cross_section(
    gas: str, wavenumber: np.ndarray, temperature: np.ndarray, pressure: np.ndarray
) -> np.ndarray:
    """In cm^2 per atom, for cm^-1, K and bar, broadcast together.

    Each line is a Voigt profile whose far wings fall as detuning^-3/2 exp(-h c detuning / k T),
    the usual recipe for broadening by H2. All atoms are neutral and in the ground state.
    """
    doublet, mass = DOUBLETS[gas], (molar_mass(gas) or 0) * constants.atomic_mass
    lorentz = doublet.pressure_width * pressure / 1.01325 * (temperature / 2000) ** -0.7
    core = doublet.wing_start * (temperature / 500) ** 0.6
    total = np.zeros(())
    for centre, strength in doublet.lines:
        detuning = np.abs(wavenumber - centre)
        doppler = centre * np.sqrt(constants.k * temperature / mass) / constants.c
        inner, outer = np.minimum(detuning, core), np.maximum(detuning, core)
        wing = (core / outer) ** 1.5 * np.exp(
            -_KELVIN_PER_WAVENUMBER * (outer - core) / temperature
        )
        profile = voigt_profile(inner, doppler, lorentz + doublet.natural_width) * wing
        total = total + np.pi * _ELECTRON_RADIUS_CM * strength * profile * (detuning < _CUTOFF)
    return total


def gas_table(gas: str) -> GasTable:
    """Cross sections on a grid that is as fine as the lines at their centres."""
    offsets = np.geomspace(0.01, _CUTOFF, 150)
    centres = [centre for centre, _ in DOUBLETS[gas].lines]
    wavenumbers = [c + side * offsets for c in centres for side in (-1, 1)]
    edges = np.unique([0.01, *(1e4 / np.concatenate(wavenumbers)), 1e4])
    bins = Bins(edges[:-1], edges[1:])

    def read(which: slice) -> np.ndarray:
        wavenumber = 1e4 / bins.centres[which, None, None]
        return cross_section(gas, wavenumber, _TEMPERATURES[:, None], _PRESSURES)[..., None]

    return GasTable(gas, SOURCE, bins, _TEMPERATURES, _PRESSURES, np.ones(1), read, "", *_ERROR)
