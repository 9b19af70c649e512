"""Everything that absorbs or scatters, tabulated on the model's own rays and wavelengths."""

from typing import NamedTuple, Self

import numpy as np

from retrieval.axes import Bins
from retrieval.transit.forward.atmosphere import BOTTOM_BAR, HELIUM_TO_HYDROGEN, Rays
from retrieval.transit.opacities import builtin
from retrieval.transit.opacities.ktables import WEIGHTS, interpolation_matrix
from retrieval.transit.opacities.selection import Opacities, reduced

# Gases overlap at random only within a narrow bin: across a wide one their bands are correlated.
SLICE_RESOLUTION = 50
_MOST_SLICES = 600
_SAMPLES_PER_SLICE = 8
CM2, _CM5 = 1e-4 * 1e24, 1e-10 * 1e48  # in the units of Extinction


def rayleigh_hydrogen(wavelength: np.ndarray | float) -> np.ndarray:
    """cm^2 per molecule at wavelengths in µm (Dalgarno & Williams 1962)."""
    inverse = np.asarray(wavelength) ** -2.0
    return 8.14e-29 * inverse**2 * (1 + 1.572e-2 * inverse + 1.981e-4 * inverse**2)


def rayleigh_helium(wavelength: np.ndarray) -> np.ndarray:
    return 5.484e-30 * wavelength**-4.0 * (1 + 2.44e-3 / wavelength**2)


class Extinction(NamedTuple):
    """Cross sections in 1e-24 m^2, on slices of the bins.

    Attributes:
        lines: (temperatures, gases, g-points, slices, layers), averaged along each ray. Layers
            come last because their usual number fills whole vector registers.
        collisions: (temperatures, slices) in 1e-48 m^5, per H2 molecule squared, with its helium.
        rayleigh: (slices,) per H2 molecule, with its helium.
        wavelengths: (slices,) in µm.
        binning: (slices, bins), each column adding up to 1.
    """

    lines: np.ndarray
    collisions: np.ndarray
    rayleigh: np.ndarray
    wavelengths: np.ndarray
    binning: np.ndarray

    @classmethod
    def tabulate(cls, opacities: Opacities, bins: Bins, rays: Rays, resolution: float) -> Self:
        slices, binning = slice_bins(bins, resolution)
        temperatures = opacities.temperatures
        # In an isothermal atmosphere the fraction of a ray's gas at each pressure hardly depends on
        # the planet, so the average over pressure is taken here, once.
        fractions = rays.weights * np.exp(-rays.climbs)
        fractions /= fractions.sum(1, keepdims=True)
        log_pressures = np.log(BOTTOM_BAR) - rays.heights[:, None] - rays.climbs
        shape = (
            len(temperatures),
            len(opacities.tables),
            len(WEIGHTS),
            len(slices),
            len(fractions),
        )
        lines = np.empty(shape, np.float32)
        for index, table in enumerate(opacities.tables):
            at_points = interpolation_matrix(log_pressures, np.log(table.pressures))
            lines[:, index] = np.einsum(
                "stpg,Tt,lp->Tgsl",
                reduced(table, slices) * np.float32(CM2),
                interpolation_matrix(temperatures, table.temperatures),
                np.einsum("lq,lqp->lp", fractions, at_points),
                optimize=True,
            )
        steps = (np.arange(_SAMPLES_PER_SLICE) + 0.5) / _SAMPLES_PER_SLICE
        samples = slices.low + steps[:, None] * slices.widths
        collisions = _collisions("H2-H2", samples, temperatures)
        collisions += HELIUM_TO_HYDROGEN * _collisions("H2-He", samples, temperatures)
        centres = slices.centres
        rayleigh = rayleigh_hydrogen(centres) + HELIUM_TO_HYDROGEN * rayleigh_helium(centres)
        return cls(lines, collisions * _CM5, rayleigh * CM2, centres, binning)


def slice_bins(bins: Bins, resolution: float = SLICE_RESOLUTION) -> tuple[Bins, np.ndarray]:
    """The narrow slices on which spectra are computed, and the (slices, bins) average over them.

    Each bin is cut to this resolving power or finer. If that makes too many, the bins share one
    grid of constant resolution, by overlap.
    """
    cuts = np.ceil(resolution * np.log(bins.high / bins.low) - 0.05).clip(1).astype(int)
    if cuts.sum() <= _MOST_SLICES:
        edges = [np.geomspace(*bin_) for bin_ in zip(bins.low, bins.high, cuts + 1, strict=True)]
        slices = Bins(
            np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])
        )
        shared = np.repeat(np.eye(len(bins)), cuts, axis=0) * slices.widths[:, None]
    else:
        grid = np.geomspace(bins.low.min(), bins.high.max(), _MOST_SLICES + 1)
        slices = Bins(grid[:-1], grid[1:])
        shared = slices.overlaps(bins).toarray()
        slices, shared = slices[shared.any(1)], shared[shared.any(1)]
    return slices, shared / shared.sum(0)


def _collisions(pair: str, samples: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """(temperatures, slices). The table starts at 0.6 µm, where scattering has long taken over."""
    wavelengths, nodes, values = builtin.collision_table(pair)
    means = [np.interp(samples, wavelengths, column, left=0).mean(0) for column in values.T]
    return interpolation_matrix(temperatures, nodes) @ means
