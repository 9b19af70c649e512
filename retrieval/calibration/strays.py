"""Spectra that are far from all the others, by distances that they cannot mask."""

import numpy as np

from retrieval.calibration.familiarity import Subspace, held_out_distances, levels_and_shapes, usual
from retrieval.regressors.rbf import squared_distances

_MOST_REFERENCES = 300
_FOLDS = 5
_VALUES_PER_BLOCK = 2**22
# A stray's shape is this many times as far off as the 90th percentile of the others.
_SHAPE_LIMIT = 8.0
# Its log brightness or its offset is off by this many times their 90th percentile, plus a margin.
_LEVEL_LIMIT, _LEVEL_MARGIN = 4.0, np.log(1.3)


def stray_excess(spectra: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """(rows, 2) multiples of the limits on shape and on brightness. Over 1 is a stray.

    Args:
        spectra: (rows, channels).
        samples: (rows,) the same number for replicates, of which only one serves as a reference.
    """
    order = np.random.default_rng(0).permutation(len(spectra))
    first = np.sort(np.unique(samples[order], return_index=True)[1])
    references = order[first[:_MOST_REFERENCES]]
    levels, shapes = levels_and_shapes(spectra[references])
    # Up to three strays may resemble each other, but each one's third neighbour is far away.
    neighbour = min(max(3, len(shapes) // 50), len(shapes) - 1)
    isolation = np.sort(squared_distances(shapes, shapes), axis=1)[:, neighbour]
    doubted = min(max(4, len(shapes) // 20), len(shapes) // 3)
    core = np.isin(np.arange(len(shapes)), np.argsort(isolation)[: len(shapes) - doubted])
    # Those that the core finds ordinary join it, so that the yardstick is not too short.
    limits, subspace = _yardstick(shapes[core])
    core |= (subspace.distances(shapes) <= limits).all(1)
    limits, subspace = _yardstick(shapes[core])
    centre = np.median(levels, 0)
    level_limits = _LEVEL_LIMIT * usual(np.abs(levels - centre)[core]) + _LEVEL_MARGIN
    # Where brightness varies widely, only the raw spectra show one that does not suit its shape.
    brightness = np.exp(centre[0])
    core &= levels[:, 0] <= np.sort(levels[:, 0])[-1 - doubted]
    raw_limits, raw = _yardstick(spectra[references[core]] / brightness)

    def excess(block: np.ndarray) -> np.ndarray:
        levels, shapes = levels_and_shapes(block)
        # The brightest were left out of the raw yardstick, so it is doubled.
        too_bright = raw.distances(block / brightness) / (2 * raw_limits)
        odd_levels = np.hstack([np.abs(levels - centre) / level_limits, too_bright])
        return np.column_stack([(subspace.distances(shapes) / limits).max(1), odd_levels.max(1)])

    blocks = np.array_split(spectra, -(-spectra.size // _VALUES_PER_BLOCK))
    return np.concatenate([excess(block) for block in blocks])


def _yardstick(shapes: np.ndarray) -> tuple[np.ndarray, Subspace]:
    """The limits on the distances from these spectra's subspace, and that subspace."""
    distances = held_out_distances(shapes, np.arange(len(shapes)) % _FOLDS)
    return _SHAPE_LIMIT * usual(distances), Subspace.fit(shapes)
