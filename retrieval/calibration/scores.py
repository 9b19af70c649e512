"""Errors of predictions against labels, of which any may be NaN for missing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

TOTAL = "total"
REASON = "unfamiliar_reason"
_ENDINGS = ("", "_low", "_high")


def result_columns(targets: Sequence[str]) -> list[str]:
    return [*(name + end for name in targets for end in _ENDINGS), "unfamiliar"]


def limit_column(target: str) -> str:
    return f"{target}_upper_limit"


def detection_column(target: str) -> str:
    return f"{target}_below_lod"


def estimates(result: pd.DataFrame, targets: Sequence[str]) -> np.ndarray:
    """(3, rows, targets): the values, low ends and high ends in what a model predicted."""
    return np.array([result[[name + end for name in targets]] for end in _ENDINGS])


def errors(labels: np.ndarray, predictions: np.ndarray, targets: Sequence[str]) -> pd.DataFrame:
    """For each target, its number of known labels and the errors on them."""
    differences = predictions - labels
    squared = np.nanmean(differences**2, axis=0)
    columns = {
        "rows": (~np.isnan(labels)).sum(0),
        "rmse": np.sqrt(squared),
        "mae": np.nanmean(np.abs(differences), axis=0),
        "r2": 1 - squared / np.nanvar(labels, axis=0),
    }
    return pd.DataFrame(columns, index=list(targets))


def score(labels: np.ndarray, result: pd.DataFrame, targets: Sequence[str]) -> pd.DataFrame:
    """The :func:`errors` of what a model predicted, and the ``coverage`` of its intervals."""
    value, low, high = estimates(result, targets)
    scores = errors(labels, value, targets)
    return scores.assign(coverage=((low <= labels) & (labels <= high)).sum(0) / scores["rows"])
