"""Conformal intervals from the errors of held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fdiv.splits import grouped_folds
from retrieval.calibration.error_curves import knee, quantile_bins
from retrieval.calibration.standards import Standards
from retrieval.regressors.folds import out_of_fold
from retrieval.support.errors import InputError

DEFAULT_LEVEL = 0.9
LEVELS = np.arange(1, 1000) / 1000
_FOLDS = 10
_LABELS_PER_KNOT = 60
_LABELS_FOR_HALF_TRUST = 25
_MOST_KNOTS = 20


def conformal_quantiles(scores: np.ndarray, groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each level, a bound that the score of a row from a new group stays under that often.

    Each of the G groups with a score weighs 1 / (G + 1), shared among its rows, so replicates add
    no false confidence. The remaining weight stands for the new group, so above G / (G + 1) the
    bound is infinite. NaN scores are ignored.
    """
    known = ~np.isnan(scores)
    _, member, sizes = np.unique(groups[known], return_inverse=True, return_counts=True)
    order = np.argsort(scores[known])
    reached = np.cumsum(1 / sizes[member[order]]) / (len(sizes) + 1)
    return np.append(scores[known][order], np.inf)[np.searchsorted(reached, levels - 1e-9)]


@dataclass(frozen=True, eq=False)
class Intervals:
    """How far predictions stray: a multiple, by level, of a scale that follows the prediction.

    Attributes:
        half_widths: (999, targets) the multiples at the levels 0.001, 0.002 ... 0.999.
        logged: (targets,) true where predictions and widths are in dex, and intervals are ratios.
        floor: (targets,) 0 for an amount that was never negative in training, else -infinity.
        scales: for each target, (2, knots) predictions and the scale there; linear in between.
        knee: (targets,) the prediction below which an interval is an upper limit, or -infinity.
        least: (targets,) the lowest training label, to which an upper limit's interval reaches.
    """

    half_widths: np.ndarray
    logged: np.ndarray
    floor: np.ndarray
    scales: list[np.ndarray]
    knee: np.ndarray
    least: np.ndarray

    @classmethod
    def calibrate(
        cls, standards: Standards, held_out: np.ndarray, logged: np.ndarray, seed: int
    ) -> Self:
        """``held_out`` holds each row's prediction by a model that never saw its group, or NaN."""
        widths, scales, knees = [], [], []
        pairs = zip(_in_dex(standards.labels, logged).T, _in_dex(held_out, logged).T, strict=True)
        for (true, predicted), is_abundance in zip(pairs, standards.abundances, strict=True):
            known = ~np.isnan(true + predicted)
            true, predicted, groups = true[known], predicted[known], standards.groups[known]
            knees.append(knee(true, predicted) if is_abundance else -np.inf)
            # An upper limit is wrong only if the truth lies above it.
            gaps = true - predicted
            errors = np.where(predicted < knees[-1], gaps.clip(0), np.abs(gaps))
            independent = len(np.unique(np.column_stack([groups, true]), axis=0))
            scales.append(_scale_curve(predicted, errors, independent))
            fold = grouped_folds(groups, true, _FOLDS, seed)
            relative = errors / _held_out_scales(predicted, errors, independent, fold)
            widths.append(conformal_quantiles(relative, groups, LEVELS))
        least = np.nanmin(standards.labels, 0)
        return cls(
            np.column_stack(widths), logged, standards.floor(), scales, np.array(knees), least
        )

    def half_width(self, level: float) -> np.ndarray:
        """(targets,) how many scales the truth is from a prediction, at most, that often."""
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, as 0.9 does, not {level:g}.")
        supported = LEVELS[np.isfinite(self.half_widths).all(1)]
        if level > supported[-1]:
            raise InputError(
                f"This model's training set supports levels up to {supported[-1]:g}. A level of "
                f"{level:g} needs a larger one."
            )
        return self.half_widths[np.searchsorted(LEVELS, level - 1e-9)]

    def around(self, predictions: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends for a :meth:`half_width`."""
        pairs = zip(_in_dex(predictions, self.logged).T, self.scales, strict=True)
        width = width * np.column_stack([np.interp(values, *curve) for values, curve in pairs])
        ratio, margin = 10 ** np.where(self.logged, width, 0), np.where(self.logged, 0, width)
        low = np.maximum(predictions / ratio - margin, self.floor)
        low = np.where(predictions < self.knee, np.minimum(self.least, predictions), low)
        return low, predictions * ratio + margin


def _in_dex(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    return np.where(logged, np.log10(np.where(logged, values, 1)), values)


def _held_out_scales(
    predicted: np.ndarray, errors: np.ndarray, independent: int, fold: np.ndarray
) -> np.ndarray:
    """Each row's scale by the other folds, since its own error must not be its yardstick."""

    def scale(_: int, held: np.ndarray) -> np.ndarray:
        return np.interp(
            predicted[held], *_scale_curve(predicted[~held], errors[~held], independent)
        )

    return out_of_fold(scale, fold)


def _scale_curve(predicted: np.ndarray, errors: np.ndarray, independent: int) -> np.ndarray:
    """(2, knots): in quantile bins, the median prediction and the relative size of large errors."""
    count = int(np.clip(independent // _LABELS_PER_KNOT, 1, _MOST_KNOTS))
    bins = quantile_bins(predicted, min(count, len(predicted)))

    def size(errors: np.ndarray) -> float:
        # The mean speaks for a bin whose errors are mostly zero, as at an amount's floor.
        return max(np.quantile(errors, DEFAULT_LEVEL), errors.mean())

    ratios = np.array([size(errors[rows]) for rows in bins]) / (size(errors) or 1.0)
    # A bin with few labels is drawn toward the width of the whole.
    trust = 1 / (1 + (_LABELS_FOR_HALF_TRUST * count / independent) ** 2)
    return np.array([[np.median(predicted[rows]) for rows in bins], ratios.clip(1e-4) ** trust])
