"""Fine k-tables from two sources: one resolves the bands, and one has their k-distributions."""

import numpy as np
from scipy.interpolate import make_interp_spline

from retrieval.axes import Bins
from retrieval.transit.opacities.ktables import POWER, WEIGHTS, GasTable, interpolation_matrix
from tools.opacities.grids import CELLS, FLOOR, PRESSURES, TEMPERATURES, log10

_NODES = (np.polynomial.legendre.leggauss(4)[0] + 1) / 2
G_POINTS = np.r_[0.95 * _NODES, 0.95 + 0.05 * _NODES]
_SMOOTHING_STEPS = 4
_interpolate = np.vectorize(np.interp, signature="(n),(m),(m)->(n)")


def _on_grids(table: GasTable) -> np.ndarray:
    """log10 k at TEMPERATURES and PRESSURES, held beyond the table's own."""
    return np.einsum(
        "btpg,Tt,Pp->bTPg",
        log10(table.read(slice(None))),
        interpolation_matrix(np.log(TEMPERATURES), np.log(table.temperatures)),
        interpolation_matrix(np.log(PRESSURES), np.log(table.pressures)),
        optimize=True,
    )


def _mean_over(bins: Bins, source: Bins, values: np.ndarray) -> np.ndarray:
    """The mean of the source's values in each bin, by overlap, along the first axis."""
    overlaps = bins.overlaps(source).toarray()
    return np.tensordot(overlaps / overlaps.sum(1, keepdims=True).clip(1e-30), values, 1)


def from_samples(sampled: GasTable, pressures: tuple[float, ...], window: int) -> np.ndarray:
    """(cells, temperatures, pressures, g-points) in log10 cm^2, from too few point samples.

    A cell holds five samples, which cannot give its k-distribution. So its level is that of the
    pressure-broadened samples, and its scatter about that level is pooled with its neighbours'.

    Args:
        sampled: the cross sections.
        pressures: in bar, at which lines are wide enough for a few samples to give a cell's level.
        window: how many samples around a cell give its scatter.
    """
    values = sampled.read(slice(None))[..., 0]
    chosen = np.isin(np.round(np.log10(sampled.pressures)), np.log10(pressures))
    to_grid = interpolation_matrix(np.log(TEMPERATURES), np.log(sampled.temperatures))
    smooth = log10(values[..., chosen]).mean(-1) @ to_grid.T
    level = log10(_mean_over(CELLS, sampled.bins, 10 ** (POWER * smooth)) ** (1 / POWER))
    centres = sampled.bins.centres
    own_level = level[CELLS.high.searchsorted(centres).clip(max=len(CELLS) - 1)]
    scatter = _on_grids(sampled)[..., 0] - own_level[..., None]
    # Samples that do not change with pressure are a gap, or measurements at low resolution.
    has_lines = np.ptp(values[:, -1], axis=-1) > 0
    scatter, centres = scatter[has_lines], centres[has_lines]
    starts = (centres.searchsorted(CELLS.centres) - window // 2).clip(0, len(centres) - window)
    spreads = [np.quantile(scatter[s : s + window], G_POINTS, axis=0) for s in starts]
    return _bridged(level, sampled)[..., None, None] + np.moveaxis(spreads, 1, -1)


def _bridged(level: np.ndarray, sampled: GasTable) -> np.ndarray:
    """Straight across the cells that the samples leave empty between two that they fill."""
    present = _mean_over(CELLS, sampled.bins, sampled.read(slice(None))[:, -1, -1, 0] > 0) > 0.999
    inside = slice(present.argmax(), len(present) - present[::-1].argmax())
    cells = np.arange(len(CELLS))
    level = level.copy()
    level[inside] = make_interp_spline(cells[present], level[present], k=1)(cells[inside])
    return level


def _pooled_quantiles(log_k: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(temperatures, pressures, g-points): the k-distribution of several cells together."""
    values = np.moveaxis(log_k, 0, 2).reshape(*log_k.shape[1:3], -1)
    order = values.argsort(-1)
    weights = np.outer(lengths / lengths.sum(), WEIGHTS).ravel()[order]
    cdf = weights.cumsum(-1) - weights / 2
    return _interpolate(G_POINTS, cdf, np.take_along_axis(values, order, -1))


def matched(guess: np.ndarray, coarse: GasTable) -> np.ndarray:
    """The guess, changed so that its cells pool to the coarse table's k-distribution in each bin.

    Most of the difference is taken up by a factor that is smooth in wavelength, and the rest by
    mapping quantiles. Where the coarse table is empty the guess stands, and above its temperatures
    the last change is held.
    """
    count = TEMPERATURES.searchsorted(coarse.temperatures[-1], "right")
    targets = _on_grids(coarse)[:, :count]
    overlaps = coarse.bins.overlaps(CELLS).toarray()
    usable = (overlaps.sum(1) > 0.99 * coarse.bins.widths) & (targets[:, -1, -1, 0] > FLOOR)
    targets, overlaps, bins = targets[usable], overlaps[usable], coarse.bins[usable]
    covered = overlaps.sum(0) / CELLS.widths
    between = covered[:, None] * interpolation_matrix(np.log(CELLS.centres), np.log(bins.centres))
    log_k = guess[:, :count].copy()

    def pooled() -> np.ndarray:
        return np.array([_pooled_quantiles(log_k[row > 0], row[row > 0]) for row in overlaps])

    for _ in range(_SMOOTHING_STEPS):
        ratios = 10 ** (POWER * targets) @ WEIGHTS / (10 ** (POWER * pooled()) @ WEIGHTS)
        log_k += np.tensordot(between, np.log10(ratios) / POWER, 1)[..., None]
    change = log_k - guess[:, :count]
    for row, found, target in zip(overlaps, pooled(), targets, strict=True):
        shares = (row / CELLS.widths)[row > 0, None, None, None]
        change[row > 0] += shares * _interpolate(log_k[row > 0], found, target - found)
    return guess + change[:, np.arange(len(TEMPERATURES)).clip(max=count - 1)]
