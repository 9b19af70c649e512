"""The rotational lines of one vibrational band, for linear, symmetric and asymmetric rotors."""

from typing import NamedTuple

import numpy as np

_HIGHEST_ENERGY = 16_000  # cm^-1, nearly 8 kT at 3000 K


class Rotor(NamedTuple):
    """Rotational constants in cm^-1, about the axis of quantisation z and across it.

    A linear molecule has z = 0. ``stretching`` is D / B^2 in cm, for centrifugal distortion.
    """

    z: float
    x: float
    y: float
    stretching: float


class Lines(NamedTuple):
    """Each line's offset from the band's origin and lower energy in cm^-1, and its weight."""

    offsets: np.ndarray
    energies: np.ndarray
    weights: np.ndarray


def levels(rotor: Rotor, j: int, k: np.ndarray, zeta: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Ascending energies for one J, and their states in the basis of projections ``k``."""
    total = j * (j + 1)
    diagonal = (rotor.x + rotor.y) / 2 * (total - k**2) + rotor.z * (k**2 - 2 * zeta * k)
    hamiltonian = np.diag(diagonal)
    low = k[:-2]
    coupling = np.sqrt((total - low * (low + 1)) * (total - (low + 1) * (low + 2)))
    rows = np.arange(len(low))
    hamiltonian[rows + 2, rows] = (rotor.x - rotor.y) / 4 * coupling
    rigid, states = np.linalg.eigh(hamiltonian)
    # This is E - (D / B^2) E^2 to first order, and unlike that it never turns over.
    return 2 * rigid / (1 + np.sqrt(1 + 4 * rotor.stretching * rigid)), states


def _clebsch_gordan(j: int, k: np.ndarray, branch: int, q: int) -> np.ndarray:
    """<j k; 1 q | j + branch, k + q>, with Condon and Shortley's phases."""
    m = k + q
    if q == 0 and branch == 1:
        return np.sqrt((j - m + 1) * (j + m + 1) / ((2 * j + 1) * (j + 1)))
    if q == 0 and branch == 0:
        return m / np.sqrt(j * (j + 1))
    if q == 0:
        return -np.sqrt((j - m) * (j + m) / (j * (2 * j + 1)))
    m = q * m
    if branch == 1:
        return np.sqrt((j + m) * (j + m + 1) / ((2 * j + 1) * (2 * j + 2)))
    if branch == 0:
        return -q * np.sqrt((j + m) * (j - m + 1) / (2 * j * (j + 1)))
    return np.sqrt((j - m) * (j - m + 1) / (2 * j * (2 * j + 1)))


def band_lines(
    lower: Rotor,
    upper: Rotor,
    parallel: bool,
    spin_weights: tuple[float, float] = (1, 1),
    zeta: float = 0,
    herman_wallis: float = 0,
) -> Lines:
    """The P, Q and R branches, weighted by degeneracy and Hönl-London factor.

    Args:
        lower: the lower state's constants.
        upper: the upper state's.
        parallel: whether the dipole changes along z. Otherwise it changes along x.
        spin_weights: of levels with even and odd Ka + Kc, or J if the molecule is linear.
        zeta: the Coriolis constant of a symmetric top's degenerate upper state.
        herman_wallis: a, where the dipole of a line with running number m scales as 1 + a m.
    """
    if parallel:
        dipole = {0: 1.0}
    elif lower.x == lower.y:
        dipole = {1: 1.0}
    else:
        dipole = {1: -(0.5**0.5), -1: 0.5**0.5}
    highest_j = int(np.sqrt(_HIGHEST_ENERGY / min(c for c in lower[:3] if c)))
    highest_k = int(np.sqrt(_HIGHEST_ENERGY / lower.z)) if lower.z else 0

    def projections(j: int, most: int) -> np.ndarray:
        return np.arange(-min(j, most), min(j, most) + 1)

    uppers = [levels(upper, j, projections(j, highest_k + 1), zeta) for j in range(highest_j + 1)]
    found = []
    for j in range(highest_j):
        k = projections(j, highest_k)
        energies, states = levels(lower, j, k)
        degeneracy = (2 * j + 1) * np.take(spin_weights, (np.arange(len(k)) - j) % 2)
        for branch in (-1, 0, 1) if j else (1,):
            upper_energies, upper_states = uppers[j + branch]
            upper_k = projections(j + branch, highest_k + 1)[:, None]
            moment = sum(
                part * (upper_k == k + q) * _clebsch_gordan(j, k, branch, q)
                for q, part in dipole.items()
            )
            factors = (upper_states.T @ moment @ states) ** 2
            to, start = np.nonzero((factors > 1e-5) & (energies < _HIGHEST_ENERGY))
            running = branch * (j + (branch == 1))
            weights = factors[to, start] * degeneracy[start] * (1 + herman_wallis * running) ** 2
            found.append([upper_energies[to] - energies[start], energies[start], weights])
    return Lines(*np.concatenate(found, axis=1))
