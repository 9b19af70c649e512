"""Fitting and predicting fold by fold, and rows to stop a fit on."""

from collections.abc import Callable

import numpy as np

from fdiv.splits import held_out_rows


def out_of_fold(
    predict: Callable[[int, np.ndarray], np.ndarray], fold: np.ndarray, tested: int | None = None
) -> np.ndarray:
    """Each row's result from a fit to the other folds, or NaN beyond the first ``tested`` folds.

    ``predict`` takes a fold's number and booleans for its rows, and gives those rows' results.
    """
    parts = {int(n): predict(int(n), fold == n) for n in np.unique(fold)[:tested]}
    results = np.full((len(fold), *next(iter(parts.values())).shape[1:]), np.nan)
    for number, part in parts.items():
        results[fold == number] = part
    return results


def stopping_rows(groups: np.ndarray, labels: np.ndarray, seed: int | None) -> np.ndarray:
    """Booleans for whole groups to tune on: a seventh, falling to a twentieth in a large table."""
    return held_out_rows(groups, labels, 1 / np.clip(len(groups) // 300, 7, 20), seed)
