"""k-tables from band models: a rotor's lines, repeated for each hot band, computed line by line."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import constants, fft, stats
from scipy.interpolate import PchipInterpolator
from scipy.signal import fftconvolve
from scipy.special import voigt_profile

from retrieval.transit.gases import molar_mass
from retrieval.transit.opacities.builtin import RESOLUTION
from retrieval.transit.opacities.ktables import POWER, WEIGHTS, GasTable
from tools.opacities.grids import (
    CELLS,
    KELVIN_PER_WAVENUMBER,
    PRESSURES,
    TEMPERATURES,
    log10,
)
from tools.opacities.molecules import Band, Molecule
from tools.opacities.rotors import Lines, Rotor, band_lines

REFERENCE_TEMPERATURE = 296.0
# Spectra are sampled evenly in ln wavelength, about once in a Doppler width.
_SAMPLES_PER_CELL = 4000
_STEP = 1 / (RESOLUTION * _SAMPLES_PER_CELL)
_CELLS_PER_BLOCK = 16
_WING_CUTOFF = 25.0  # cm^-1
_LOWEST_ORIGIN = 500.0  # cm^-1, of a band that can reach 14 µm
# log k is smooth in log T and log P, so it is computed on these and interpolated.
_TEMPERATURES = np.array([100, 160, 250, 400, 600, 850, 1150, 1550, 2150, 3000.0])
_PRESSURES = PRESSURES[::2]
# The components of a degenerate mode get shifts that differ by this share. That stands for the
# splitting by vibrational angular momentum, which keeps their lines apart.
_SPLITTING = 0.137


_band_lines = cache(band_lines)


def _rotational_lines(molecule: Molecule, band: Band) -> Lines:
    lowered = np.array(band.quanta) @ [mode.alphas for mode in molecule.modes]
    upper = Rotor(*(molecule.rotor[:3] - lowered), molecule.rotor.stretching)
    lines = _band_lines(
        molecule.rotor, upper, band.parallel, molecule.spin_weights, band.zeta, band.herman_wallis
    )
    if molecule.doubling:
        offsets = np.add.outer([-molecule.doubling / 2, molecule.doubling / 2], lines.offsets)
        lines = Lines(offsets.ravel(), np.tile(lines.energies, 2), np.tile(lines.weights, 2))
    return Lines(*(values[band.origin + lines.offsets > 100] for values in lines))


def _anharmonicity(molecule: Molecule) -> np.ndarray:
    x = np.zeros((len(molecule.modes),) * 2)
    x[np.triu_indices(len(x))] = molecule.anharmonicity
    return x


def _vibrational_energy(molecule: Molecule, quanta: np.ndarray) -> float:
    x, fundamentals = _anharmonicity(molecule), [mode.wavenumber for mode in molecule.modes]
    return quanta @ (fundamentals - x.diagonal()) + quanta @ x @ quanta


def _with_difference_bands(molecule: Molecule) -> Iterator[Band]:
    """Each band, and those in which one of its modes loses its quanta in place of gaining them.

    They have about the same transition moment. Faint at 296 K, they fill a hot gas's windows.
    """
    for band in molecule.bands:
        yield band
        quanta = np.array(band.quanta)
        for lost in np.diag(quanta)[quanta > 0]:
            lower = _vibrational_energy(molecule, lost)
            origin = _vibrational_energy(molecule, quanta - lost) - lower
            if origin > _LOWEST_ORIGIN:
                population = np.exp(-KELVIN_PER_WAVENUMBER * lower / REFERENCE_TEMPERATURE)
                # A band that a resonance has split keeps a part of that offset.
                origin += (band.origin - _vibrational_energy(molecule, quanta)) / 2
                yield band._replace(
                    quanta=tuple(quanta - 2 * lost),
                    origin=origin,
                    intensity=band.intensity * population * origin / band.origin,
                )


def _boltzmann_factors(molecule: Molecule, temperature: float) -> np.ndarray:
    wavenumbers = np.array([mode.wavenumber for mode in molecule.modes])
    return np.exp(-KELVIN_PER_WAVENUMBER * wavenumbers / temperature)


def line_intensities(
    molecule: Molecule, band: Band, temperature: float
) -> tuple[np.ndarray, np.ndarray]:
    """Wavenumbers, and intensities in cm per molecule that include those of the hot bands.

    For harmonic oscillators with Boltzmann factors z, the sum over all lower states is proportional
    to the product of (1 - z)^-|dv|, times z^|dv| for each mode that loses quanta.
    """
    lines, quanta = _rotational_lines(molecule, band), np.array(band.quanta)
    wavenumbers = band.origin + lines.offsets

    def unscaled(temperature: float) -> np.ndarray:
        populations = lines.weights * np.exp(-KELVIN_PER_WAVENUMBER * lines.energies / temperature)
        emission = -np.expm1(-KELVIN_PER_WAVENUMBER * wavenumbers / temperature)
        z = _boltzmann_factors(molecule, temperature)
        vibration = np.prod(z ** np.maximum(-quanta, 0) / (1 - z) ** np.abs(quanta))
        return populations / populations.sum() * wavenumbers * emission * vibration

    scale = band.intensity / unscaled(REFERENCE_TEMPERATURE).sum()
    return wavenumbers, scale * unscaled(temperature)


def _hot_bands(molecule: Molecule, band: Band, temperature: float) -> tuple[int, np.ndarray]:
    """The share of a band's intensity at each shift in samples, and the first of those shifts.

    Each quantum in the lower state shifts the band by an anharmonic constant. Weighted by
    intensity, the number of quanta in a mode has a negative binomial distribution.
    """
    x = _anharmonicity(molecule)
    steps = -(x + x.T) @ band.quanta / band.origin / _STEP
    factors = _boltzmann_factors(molecule, temperature)
    first, shares = 0, np.ones(1)
    for mode, change, step, z in zip(molecule.modes, band.quanta, steps, factors, strict=True):
        for component in range(mode.degeneracy):
            order = 1 if component else 1 + abs(change)
            quanta = np.arange(stats.nbinom.isf(1e-6, order, 1 - z) + 1)
            split = 1 + _SPLITTING * (component - (mode.degeneracy - 1) / 2)
            shifts = np.round(quanta * step * split).astype(int)
            comb = np.bincount(shifts - shifts.min(), stats.nbinom.pmf(quanta, order, 1 - z))
            first, shares = first + shifts.min(), fftconvolve(shares, comb)
    return first, shares


def stick_spectrum(molecule: Molecule, temperature: float) -> np.ndarray:
    """The intensity in each sample of the cells, and of one more block of cells on either side."""
    margin = _CELLS_PER_BLOCK * _SAMPLES_PER_CELL
    total = np.zeros(len(CELLS) * _SAMPLES_PER_CELL + 2 * margin)
    for band in _with_difference_bands(molecule):
        wavenumbers, intensities = line_intensities(molecule, band, temperature)
        strong = intensities > 1e-9 * intensities.max()
        samples = (np.log(1e4 / wavenumbers[strong] / CELLS.low[0]) / _STEP).astype(int) + margin
        first_shift, shares = _hot_bands(molecule, band, temperature)
        sticks = fftconvolve(np.bincount(samples - samples.min(), intensities[strong]), shares)
        target = total[samples.min() + first_shift :][: len(sticks)]
        target += sticks[: len(target)].clip(0)
    return total


def calibrated(molecule: Molecule, coarse: GasTable) -> Molecule:
    """With its bands scaled to a line list's absorption in wide bins, at room temperature.

    These are steps of Richardson-Lucy deconvolution. They are few, so that bands which share a bin
    keep their ratio. A band that the line list lacks keeps its stated intensity.
    """
    at = np.abs(coarse.temperatures - REFERENCE_TEMPERATURE).argmin()
    # At 10 bar the lines are so wide that a few g-points give their mean.
    means = coarse.read(slice(None))[:, at, coarse.pressures.searchsorted(10)] @ coarse.weights
    edges = 1e4 / np.r_[coarse.bins.low, coarse.bins.high[-1]][::-1]
    listed = means[::-1] * np.diff(edges)
    model = np.zeros((len(molecule.bands), len(listed)))
    for row, parent in zip(model, molecule.bands, strict=True):
        for band in _with_difference_bands(molecule._replace(bands=(parent,))):
            wavenumbers, intensities = line_intensities(molecule, band, coarse.temperatures[at])
            row += np.histogram(wavenumbers, edges, weights=intensities)[0]
    shares = model / model.sum(1, keepdims=True)
    # Bins that hold only a band's far wing may be filled by bands that the model lacks.
    shares[shares < 0.02] = 0
    shares /= shares.sum(1, keepdims=True)
    scales = np.ones(len(model))
    for _ in range(3):
        scales *= shares @ (listed / np.maximum(scales @ model, 1e-40))
    scales[scales < 0.2] = 1
    bands = zip(molecule.bands, scales, strict=True)
    return molecule._replace(bands=tuple(b._replace(intensity=b.intensity * s) for b, s in bands))


def _k_distributions(gas: str, molecule: Molecule, temperature: float) -> np.ndarray:
    """(cells, pressures, g-points) in cm^2, from Voigt profiles."""
    sticks = stick_spectrum(molecule, temperature)
    mass = (molar_mass(gas) or 0) * constants.atomic_mass
    doppler = np.sqrt(constants.k * temperature / mass) / constants.c
    lorentz = molecule.broadening * _PRESSURES * (REFERENCE_TEMPERATURE / temperature) ** 0.6
    bounds = np.round(np.r_[0, WEIGHTS.cumsum()] * _SAMPLES_PER_CELL).astype(int)
    result = np.zeros((len(CELLS), len(_PRESSURES), len(WEIGHTS)))
    for start in range(0, len(CELLS), _CELLS_PER_BLOCK):
        wavenumbers = 1e4 / CELLS.centres[start : start + _CELLS_PER_BLOCK, None]
        middle = wavenumbers.mean()
        reach = int(_WING_CUTOFF / middle / _STEP)
        first = (start + _CELLS_PER_BLOCK) * _SAMPLES_PER_CELL - reach
        block = sticks[first:][: len(wavenumbers) * _SAMPLES_PER_CELL + 2 * reach]
        if block.sum() < 1e-30:
            continue
        size = fft.next_fast_len(len(block), real=True)
        transform = fft.rfft(block, size)
        for index, width in enumerate(lorentz):
            profile = voigt_profile(np.arange(-reach, reach + 1) * _STEP, doppler, width / middle)
            spectrum = fft.irfft(transform * fft.rfft(profile / profile.sum(), size), size)
            cells = spectrum[2 * reach : len(block)].reshape(len(wavenumbers), -1)
            powers = np.sort(cells.clip(0) / (wavenumbers * _STEP)) ** POWER
            means = np.add.reduceat(powers, bounds[:-1], axis=1) / np.diff(bounds)
            result[start : start + _CELLS_PER_BLOCK, index] = means ** (1 / POWER)
    return result


def band_table(gas: str, molecule: Molecule) -> np.ndarray:
    """(cells, temperatures, pressures, g-points) in log10 cm^2."""
    log_k = log10(np.stack([_k_distributions(gas, molecule, t) for t in _TEMPERATURES], axis=1))
    log_k = PchipInterpolator(np.log(_TEMPERATURES), log_k, axis=1)(np.log(TEMPERATURES))
    return PchipInterpolator(np.log(_PRESSURES), log_k, axis=2)(np.log(PRESSURES))
