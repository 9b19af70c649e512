"""One gas's opacity, and its reduction to a few g-points on any bins."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from retrieval.axes import Bins

# Four Gauss points for the weakest 95% of a bin, and four for the line cores.
WEIGHTS = np.outer([0.95, 0.05], np.polynomial.legendre.leggauss(4)[1] / 2).ravel()
# Tables from files are finer than the built-in ones, and keep more of their strongest lines.
FINE_WEIGHTS = np.outer(
    [0.7, 0.25, 0.045, 0.005], np.polynomial.legendre.leggauss(4)[1] / 2
).ravel()
# A transit's depth follows the mean of log k where k exceeds the continuum. This power mean is
# close to that, and is not dragged to zero by the empty parts of a bin.
POWER = 0.125
_MIN_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class GasTable:
    """A k-table, of which cross sections are the case with one g-point. Values are read on demand.

    Attributes:
        gas: its formula.
        source: where it is from, for users.
        bins: in µm, not overlapping.
        temperatures: in K, ascending.
        pressures: in bar, ascending.
        weights: of the g-points.
        read: gives (bins, temperatures, pressures, g-points) in cm^2 for a slice of the bins.
        identity: changes when the values may have; empty if they are not worth caching.
        error: the standard deviation in dex of its opacity, as a transit sees it, that varies with
            wavelength. The defaults are how research-grade tables differ from each other.
        correlation_length: the distance in ln wavelength over which the correlation of that error
            falls by a factor of e.
        level_error: the standard deviation in dex of the error that all wavelengths share.
    """

    gas: str
    source: str
    bins: Bins
    temperatures: np.ndarray
    pressures: np.ndarray
    weights: np.ndarray
    read: Callable[[slice], np.ndarray]
    identity: str = ""
    error: float = 0.11
    correlation_length: float = 0.07
    level_error: float = 0.06

    def covers(self, bins: Bins) -> np.ndarray:
        """Which of the bins it has data for. Tables seldom state their edges exactly."""
        return bins.overlaps(self.bins).sum(1) >= _MIN_COVERAGE * bins.widths


def reduce_table(table: GasTable, bins: Bins, groups: np.ndarray = WEIGHTS) -> np.ndarray:
    """(bins, temperatures, pressures, groups) in cm^2, reading one bin's slab at a time.

    All the values that overlap a bin are pooled by weight, sorted, and averaged in ``groups`` of
    these weights. A bin that overlaps nothing takes the nearest of the table's.
    """
    overlaps = bins.overlaps(table.bins)
    grid = (len(table.temperatures), len(table.pressures))
    result = np.zeros((len(bins), *grid, len(groups)), np.float32)
    bounds = np.concatenate([[0], groups.cumsum()])
    for index in range(len(bins)):
        row = slice(*overlaps.indptr[index : index + 2])
        members, lengths = overlaps.indices[row], overlaps.data[row]
        if not len(members):
            nearest = np.abs(table.bins.centres - bins.centres[index]).argmin()
            members, lengths = np.array([nearest]), np.ones(1)
        values = table.read(slice(members.min(), members.max() + 1))[members - members.min()]
        if not values.any():
            continue
        if len(members) == 1 and table.weights is groups:
            result[index] = values[0]
            continue
        values = np.moveaxis(values, 0, 2).reshape(*grid, -1)
        order = values.argsort(-1)
        powers = np.take_along_axis(values, order, -1).astype(float) ** POWER
        weights = np.outer(lengths, table.weights).ravel()
        weights = (weights / weights.sum())[order]
        # Integrate the sorted powers up to each bound, splitting the sample that straddles it.
        cdf, integral = weights.cumsum(-1), (weights * powers).cumsum(-1)
        last = np.stack([(cdf[..., :-1] < bound).sum(-1) for bound in bounds], -1)
        cdf, integral, powers = (np.take_along_axis(a, last, -1) for a in (cdf, integral, powers))
        means = np.diff(integral - (cdf - bounds) * powers) / groups
        result[index] = means.clip(0) ** (1 / POWER)
    return result


def interpolation_matrix(wanted: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """(*wanted.shape, nodes): linear interpolation, which holds the end values beyond the nodes."""
    return np.stack([np.interp(wanted, nodes, unit) for unit in np.eye(len(nodes))], axis=-1)
