"""Conformal intervals from the errors of held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from retrieval.errors import InputError

DEFAULT_LEVEL = 0.9
LEVELS = np.arange(1, 1000) / 1000


def conformal_quantiles(scores: np.ndarray, groups: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each level, a bound that the score of a row from a new group stays under that often.

    Each of the G groups with a score weighs 1 / (G + 1), shared among its rows, so replicates add
    no false confidence. The last share stands for the new group: above G / (G + 1) the bound is
    infinite. NaN scores are ignored.
    """
    known = ~np.isnan(scores)
    _, member, sizes = np.unique(groups[known], return_inverse=True, return_counts=True)
    order = np.argsort(scores[known])
    reached = np.cumsum(1 / sizes[member[order]]) / (len(sizes) + 1)
    return np.append(scores[known][order], np.inf)[np.searchsorted(reached, levels - 1e-9)]


@dataclass(frozen=True, eq=False)
class Intervals:
    """How far predictions stray.

    Attributes:
        half_widths: (999, targets), at the levels 0.001, 0.002 ... 0.999.
        logged: (targets,) true where the width is in dex, and the interval a ratio.
        floor: (targets,) 0 for an amount that was never negative in training, else -infinity.
    """

    half_widths: np.ndarray
    logged: np.ndarray
    floor: np.ndarray

    @classmethod
    def calibrate(
        cls,
        labels: np.ndarray,
        held_out: np.ndarray,
        groups: np.ndarray,
        logged: np.ndarray,
        floor: np.ndarray,
    ) -> Self:
        """``held_out`` holds each row's prediction by a model that never saw its group."""
        errors = np.abs(held_out - labels)
        errors[:, logged] = np.abs(np.log10(held_out[:, logged] / labels[:, logged]))
        widths = [conformal_quantiles(column, groups, LEVELS) for column in errors.T]
        return cls(np.column_stack(widths), logged, floor)

    def half_width(self, level: float) -> np.ndarray:
        """(targets,) how far the truth is from a prediction at most, with probability ``level``."""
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
        ratio, margin = 10 ** np.where(self.logged, width, 0), np.where(self.logged, 0, width)
        return np.maximum(predictions / ratio - margin, self.floor), predictions * ratio + margin
