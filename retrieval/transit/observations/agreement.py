"""Whether several instruments can have seen the same planet."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from retrieval.support.errors import InputError
from retrieval.transit.observations.observation import Observation

# Real instruments differ in level, by their calibration and by spots on the star. These limits are
# shares of the depth: where they overlap, and where the atmosphere may add its own difference.
_LARGEST_OFFSET, _LARGEST_STEP = 0.1, 0.4
_STANDARD_DEVIATIONS = 5
# Precise data show that rebinning is inexact, so a misfit must also be this share of the features.
_SHARE_OF_FEATURES = 0.25
_FEWEST_BINS = 5


class Comparison(NamedTuple):
    """Two spectra where both were observed.

    Attributes:
        offset: the difference in level, and ``offset_error`` its standard deviation.
        misfit: the rms of what remains, in standard deviations, without the worst tenth.
        share_of_features: that rms as a depth, over the scatter of the spectra themselves.
    """

    offset: float
    offset_error: float
    misfit: float
    share_of_features: float


def compare(first: Observation, second: Observation) -> Comparison | None:
    """On the bins of whichever is coarser. None if they hardly overlap."""
    choices = []
    for coarse, fine in ((first, second), (second, first)):
        covered = coarse.take(fine.coverage(coarse.bins) > 0.9)
        if len(covered) >= _FEWEST_BINS:
            choices.append((covered, fine))
    if not choices:
        return None
    coarse, fine = max(choices, key=lambda pair: np.median(pair[0].width))
    rebinned = fine.rebinned(coarse.bins)
    difference, error = coarse.depth - rebinned.depth, np.hypot(coarse.error, rebinned.error)
    offset = float(np.median(difference))
    # A few wild points are no reason to doubt the planet.
    kept = np.argsort(np.abs(difference - offset) / error)[: int(0.9 * len(error))]
    residuals = difference[kept] - offset
    features = max(coarse.depth[kept].std(), rebinned.depth[kept].std(), 1e-12)
    return Comparison(
        offset,
        float((error**-2).sum() ** -0.5),
        float(np.sqrt(np.mean((residuals / error[kept]) ** 2))),
        float(np.sqrt(np.mean(residuals**2)) / features),
    )


def check_agreement(observation: Observation) -> None:
    """Refuse instruments that differ by more than their errors and an ordinary offset explain."""
    parts = [
        observation.take(observation.instrument == n) for n in np.unique(observation.instrument)
    ]
    for first, second in combinations(parts, 2):
        if fault := _disagreement(first, second):
            raise InputError(
                f"{first.instruments[0]} and {second.instruments[0]} disagree far beyond their "
                f"errors: {fault}. Check that they are of the same planet and in the same units. "
                "If they are of different planets, give them one at a time."
            )


def _disagreement(first: Observation, second: Observation) -> str:
    levels = [float(np.median(part.depth)) for part in (first, second)]
    if (found := compare(first, second)) is None:
        offset, limit = levels[0] - levels[1], _LARGEST_STEP
        error = float(np.hypot(*((part.error**-2).sum() ** -0.5 for part in (first, second))))
    else:
        offset, error, limit = found.offset, found.offset_error, _LARGEST_OFFSET
    if abs(offset) > limit * max(levels) + _STANDARD_DEVIATIONS * error:
        return f"their levels differ by {1e6 * abs(offset):,.0f} ppm"
    if (
        found
        and found.misfit > _STANDARD_DEVIATIONS
        and found.share_of_features > _SHARE_OF_FEATURES
    ):
        return (
            f"after an offset of {1e6 * abs(offset):,.0f} ppm, they still differ by "
            f"{found.misfit:.0f} standard deviations where they overlap"
        )
    return ""
