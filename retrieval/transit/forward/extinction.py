"""Everything that absorbs or scatters, tabulated on the model's own rays and wavelengths."""

import math
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fdiv.compiling import tuned_jit
from fdiv.devices import on_cpu
from retrieval.axes import Bins
from retrieval.transit.forward.atmosphere import HELIUM_TO_HYDROGEN, Column, Paths
from retrieval.transit.forward.rays import BOTTOM_BAR, Rays
from retrieval.transit.opacities import builtin
from retrieval.transit.opacities.ktables import interpolation_matrix
from retrieval.transit.opacities.selection import Opacities, reduced

# Gases overlap at random only within a narrow bin: across a wide one their bands are correlated.
SLICE_RESOLUTION = 50
_MOST_SLICES = 800
_SAMPLES_PER_SLICE = 8
CM2, _CM5 = 1e-4 * 1e24, 1e-10 * 1e48  # in the units of Extinction
# A ray's columns are tabulated by half decades, down from about all the air that it can hold.
_COLUMNS, _COLUMN_STEP = 24, 10**0.5
_FULL_COLUMN_AT_BOTTOM = 1.5e9
# Between columns, an optical depth is taken as a multiple of the column plus one of this power.
_SATURATED_POWER = 0.55
_OPAQUE = 30.0
# As the error of an opacity, this takes its gas out of the spectrum and leaves its weight.
ABSENT_DEX = -30.0
_TEMPERATURE_STEP, _MOST_TEMPERATURE_STEPS = 100.0, 40
_COLLISION_TEMPERATURES = np.linspace(100**0.5, 3000**0.5, 100) ** 2


def rayleigh_hydrogen(wavelength: np.ndarray | float) -> np.ndarray:
    """cm^2 per molecule at wavelengths in µm (Dalgarno & Williams 1962)."""
    inverse = np.asarray(wavelength) ** -2.0
    return 8.14e-29 * inverse**2 * (1 + 1.572e-2 * inverse + 1.981e-4 * inverse**2)


def rayleigh_helium(wavelength: np.ndarray) -> np.ndarray:
    return 5.484e-30 * wavelength**-4.0 * (1 + 2.44e-3 / wavelength**2)


class Extinction(NamedTuple):
    """The tables for one model, on slices of the bins.

    Attributes:
        lines: (gases, temperatures, layers, columns, slices) the optical depth, -ln of the mean
            transmission, of each ray that holds such a column of one gas. The sum over g-points is
            in it. Reading it sets the model's speed, so it is in float16.
        temperatures: in K, with even square roots, since opacities change fastest in the cold.
        collisions: (its own temperatures, slices) in 1e-48 m^5, per H2 molecule squared, with its
            helium. Deep air can be hotter than the gases' tables reach, and absorbs mostly so.
        rayleigh: (slices,) in 1e-24 m^2, per H2 molecule, with its helium.
        wavelengths: (slices,) in µm.
    """

    lines: np.ndarray
    temperatures: np.ndarray
    collisions: np.ndarray
    rayleigh: np.ndarray
    wavelengths: np.ndarray

    @classmethod
    def tabulate(cls, opacities: Opacities, slices: Bins, rays: Rays) -> Self:
        coldest, hottest = opacities.temperatures[[0, -1]]
        steps = min(math.ceil((hottest - coldest) / _TEMPERATURE_STEP), _MOST_TEMPERATURE_STEPS)
        temperatures = np.linspace(coldest**0.5, hottest**0.5, steps + 1) ** 2
        # The fraction of a ray's gas at each pressure hardly depends on the planet, so the average
        # over pressure is taken here, once.
        fractions = rays.weights * np.exp(-rays.climbs)
        log_pressures = np.log(BOTTOM_BAR) - rays.heights - rays.climbs
        columns = np.outer(_least_columns(rays), _COLUMN_STEP ** np.arange(_COLUMNS)).astype("f4")
        shape = len(temperatures), len(rays.heights), _COLUMNS, len(slices)
        lines = np.empty((len(opacities.tables), *shape), np.float16)
        for index, table in enumerate(opacities.tables):
            at_points = interpolation_matrix(log_pressures, np.log(table.pressures))
            values, weights = reduced(table, slices)
            cross_sections = np.einsum(
                "stpg,Tt,lp->gTls",
                values * np.float32(CM2),
                interpolation_matrix(temperatures, table.temperatures).astype("f4"),
                np.einsum("ql,qlp->lp", fractions / fractions.sum(0), at_points).astype("f4"),
                optimize=True,
            )
            lines[index] = tuned_jit(_optical_depths, ())(cross_sections, weights, columns)
        within = (np.arange(_SAMPLES_PER_SLICE) + 0.5) / _SAMPLES_PER_SLICE
        samples = slices.low + within[:, None] * slices.widths
        collisions = _collisions("H2-H2", samples)
        collisions += HELIUM_TO_HYDROGEN * _collisions("H2-He", samples)
        centres = slices.centres
        rayleigh = rayleigh_hydrogen(centres) + HELIUM_TO_HYDROGEN * rayleigh_helium(centres)
        return cls(lines, temperatures, collisions * _CM5, rayleigh * CM2, centres)

    def optical_depth(
        self, rays: Rays, paths: Paths, gases: np.ndarray, errors: Array | None
    ) -> Array:
        """(layers, slices) of H2, He and the paths' gases, which have these places in the table.

        A gas is looked up at its own mean temperature along each ray (Curtis and Godson).
        ``errors`` are (gases, slices or 1) dex to add to their opacities.
        """
        cooler, warmth = _place(paths.pairs.temperature, _COLLISION_TEMPERATURES)
        depth = paths.hydrogen.amount[:, None] * self.rayleigh[None]
        for row, weight in ((cooler, 1 - warmth), (cooler + 1, warmth)):
            depth += (weight * paths.pairs.amount)[:, None] * _rows(self.collisions, row)
        if not len(gases):
            return depth

        def absorb(depth: Array, gas: tuple[Array, Column, Array | None]) -> tuple[Array, None]:
            return depth + self._absorbed(rays, *gas), None

        each = jnp.asarray(gases, "i4"), paths.gases, None if errors is None else errors[gases]
        # One sum over all the gases would not be vectorised on a CPU.
        return lax.scan(absorb, depth, each, unroll=not on_cpu())[0]

    def _absorbed(self, rays: Rays, gas: Array, column: Column, error: Array | None) -> Array:
        """(layers, slices) one gas's optical depth, interpolated in temperature and column."""
        _, temperatures, layers, _, slices = self.lines.shape
        amount = column.amount if error is None else column.amount * 10 ** error.mean()
        fewer, weights = _place_column(amount / _least_columns(rays))
        cooler, warmth = _place(column.temperature, self.temperatures)
        first = ((gas * temperatures + cooler) * layers + jnp.arange(layers, dtype="i4")) * _COLUMNS
        table = self.lines.reshape(-1, slices)
        less, more = (
            (1 - warmth[:, None]) * _rows(table, row)
            + warmth[:, None] * _rows(table, row + layers * _COLUMNS)
            for row in (first + fewer, first + fewer + 1)
        )
        depth = weights[0][:, None] * less + weights[1][:, None] * more
        if error is None or len(error) == 1:
            return depth
        # An optical depth goes as the same power of the opacity as it does of the column.
        power = (more - less) / (more + less + 1e-9) * (_COLUMN_STEP + 1) / (_COLUMN_STEP - 1)
        return depth * jnp.exp(np.log(10) * power * (error - error.mean())[None])


def _place(temperature: Array, nodes: np.ndarray) -> tuple[Array, Array]:
    """The cooler of the two nearest nodes, and the other's weight. The ends are held."""
    steps, first, last = len(nodes) - 1, nodes[0] ** 0.5, nodes[-1] ** 0.5
    temperature, step = temperature.clip(nodes[0], nodes[-1]), (last - first) / steps
    cooler = ((jnp.sqrt(temperature) - first) / step).astype("i4").clip(0, steps - 1)
    root = first + step * cooler
    return cooler, (temperature - root**2) / (step * (2 * root + step))


def _place_column(ratio: Array) -> tuple[Array, tuple[Array, Array]]:
    """For a multiple of the least column: the lesser of the nearest two, and their weights."""
    step, power = np.log(_COLUMN_STEP), _SATURATED_POWER
    height = jnp.log(jnp.maximum(ratio, 1e-20))
    fewer = (height / step).astype("i4").clip(0, _COLUMNS - 2)
    within = (beyond := height - step * fewer).clip(0, step)
    linear, saturated = jnp.exp(within), jnp.exp(power * within)
    more = (linear - saturated) / (_COLUMN_STEP - _COLUMN_STEP**power)
    # Below the table no line is saturated, and above it every line is.
    scale = jnp.exp((beyond - within) * jnp.where(beyond < 0, 1, power))
    return fewer, (scale * (linear - _COLUMN_STEP * more), scale * more)


def _rows(table: Any, rows: Array) -> Array:
    return jnp.asarray(table).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _least_columns(rays: Rays) -> np.ndarray:
    """(layers,) the first of each ray's tabulated columns, in 1e24 / m^2."""
    return _FULL_COLUMN_AT_BOTTOM * np.exp(-rays.heights) / _COLUMN_STEP ** (_COLUMNS - 1)


def _optical_depths(cross_sections: Array, weights: Array, columns: Array) -> Array:
    """From (g-points, temperatures, layers, slices), (g-points,) and (layers, columns)."""
    terms = (
        weight * jnp.exp(-values[:, :, None] * columns[None, :, :, None])
        for weight, values in zip(weights, cross_sections, strict=True)
    )
    return (-jnp.log(sum(terms))).clip(0, _OPAQUE).astype("f2")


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


def _collisions(pair: str, samples: np.ndarray) -> np.ndarray:
    """(temperatures, slices). The table starts at 0.6 µm, where scattering has long taken over."""
    wavelengths, nodes, values = builtin.collision_table(pair)
    means = [np.interp(samples, wavelengths, column, left=0).mean(0) for column in values.T]
    return interpolation_matrix(_COLLISION_TEMPERATURES, nodes) @ means
