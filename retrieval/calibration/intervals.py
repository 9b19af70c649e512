"""Conformal intervals from the errors of held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from fdiv.splits import grouped_folds
from retrieval.calibration.error_curves import knee
from retrieval.calibration.error_scales import error_scale
from retrieval.calibration.standards import Standards
from retrieval.regressors.folds import out_of_fold
from retrieval.support.errors import InputError

DEFAULT_LEVEL = 0.9
LEVELS = np.arange(1, 1000) / 1000
_USUAL_DEVIATIONS = ndtri(0.5 + DEFAULT_LEVEL / 2)
_FOLDS = 10
_FEWEST_REPEATS = 10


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
        scatter: (targets,) the fraction of the errors' variance that averaging replicates removes.
    """

    half_widths: np.ndarray
    logged: np.ndarray
    floor: np.ndarray
    scales: list[np.ndarray]
    knee: np.ndarray
    least: np.ndarray
    scatter: np.ndarray

    @classmethod
    def calibrate(
        cls, standards: Standards, held_out: np.ndarray, logged: np.ndarray, seed: int
    ) -> Self:
        """``held_out`` holds each row's prediction by a model that never saw its group, or NaN."""
        widths, scales, knees, scatter = [], [], [], []
        labels, floor = in_dex(standards.labels, logged), standards.floor()
        for target, (true, predicted) in enumerate(
            zip(labels.T, in_dex(held_out, logged).T, strict=True)
        ):
            known = ~np.isnan(true + predicted)
            true, predicted, groups = true[known], predicted[known], standards.groups[known]
            knees.append(knee(true, predicted) if standards.abundances[target] else -np.inf)
            # An upper limit is wrong only if the truth lies above it.
            gaps = true - predicted
            errors = np.where(predicted < knees[-1], gaps.clip(0), np.abs(gaps))
            samples = pd.MultiIndex.from_arrays([groups, true]).factorize()[0]
            is_amount = floor[target] == 0 and not logged[target]
            fit = partial(error_scale, independent=samples.max() + 1, is_amount=is_amount)
            scales.append(fit(predicted, errors))
            fold = grouped_folds(groups, true, _FOLDS, seed)
            own_scales = _held_out_scales(fit, predicted, errors, fold)
            widths.append(conformal_quantiles(errors / own_scales, groups, LEVELS))
            scatter.append(_scatter(gaps / own_scales, samples))
        least, half_widths = np.nanmin(standards.labels, 0), np.column_stack(widths)
        return cls(half_widths, logged, floor, scales, np.array(knees), least, np.array(scatter))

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

    def margins(self, predictions: np.ndarray, level: float, counts: ArrayLike = 1) -> np.ndarray:
        """(rows, targets) half-widths for predictions that are each a mean of ``counts`` scans."""
        pairs = zip(in_dex(predictions, self.logged).T, self.scales, strict=True)
        scales = np.column_stack([np.interp(values, *curve) for values, curve in pairs])
        variance = 1 - self.scatter + self.scatter / np.reshape(counts, (-1, 1))
        return self.half_width(level) * scales * np.sqrt(variance)

    def deviations(self, predictions: np.ndarray) -> np.ndarray:
        """(rows, targets) the standard deviations of normal errors with the usual margins."""
        return np.asarray(self.margins(predictions, DEFAULT_LEVEL) / _USUAL_DEVIATIONS)

    def added_variance(
        self, labels: np.ndarray, held_out: np.ndarray, is_predicted: np.ndarray
    ) -> np.ndarray:
        """(targets,) the part of these predictions' squared error that the intervals do not hold.

        Where a label ``is_predicted`` by the same model, the model's own error is no part of it.
        """
        squares = (in_dex(held_out, self.logged) - in_dex(labels, self.logged)) ** 2
        own = np.where(is_predicted, 0, self.deviations(held_out) ** 2)
        return np.asarray(np.nanmean(squares - own, 0).clip(0))

    def widened(self, variance: np.ndarray, degrees_of_freedom: np.ndarray) -> Self:
        """With (targets,) more variance, which a few standards showed, so by Student's t."""
        own = self.half_width(DEFAULT_LEVEL) / _USUAL_DEVIATIONS
        scales = [
            np.array([knots, np.sqrt((size * scale) ** 2 + added)])
            for (knots, scale), size, added in zip(self.scales, own, variance, strict=True)
        ]
        widths = stdtrit(degrees_of_freedom, 0.5 + LEVELS[:, None] / 2)
        widths[np.isinf(self.half_widths)] = np.inf
        # Nothing shows how much of the new error averages out over replicates.
        return replace(self, half_widths=widths, scales=scales, scatter=0 * self.scatter)

    def around(self, predictions: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends, before any floor."""
        ratio, margin = 10 ** np.where(self.logged, margins, 0), np.where(self.logged, 0, margins)
        low = predictions / ratio - margin
        low = np.where(predictions < self.knee, np.minimum(self.least, predictions), low)
        return low, predictions * ratio + margin


def in_dex(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    """(..., targets) values, as their log10 where ``logged``."""
    return np.where(logged, np.log10(np.where(logged, values, 1)), values)


def _held_out_scales(
    fit: Callable[[np.ndarray, np.ndarray], np.ndarray],
    predicted: np.ndarray,
    errors: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """Each row's scale by the other folds, since its own error must not be its yardstick."""
    return out_of_fold(
        lambda _, held: np.interp(predicted[held], *fit(predicted[~held], errors[~held])), fold
    )


def _scatter(errors: np.ndarray, samples: np.ndarray) -> float:
    """The part of the mean squared error that differs between replicates; 0 if few are known."""
    repeats = len(errors) - samples.max() - 1
    if repeats < _FEWEST_REPEATS or not errors.any():
        return 0.0
    within = errors - pd.Series(errors).groupby(samples).transform("mean").to_numpy()
    # The label's own error never averages out, though a few replicates may suggest so.
    return float(min((within**2).sum() / repeats / (errors**2).mean(), 0.9))
