"""How errors vary across a target's range, and where an abundance stops being detected."""

import numpy as np
import pandas as pd

# Forestano et al. cut 12,000 rows into 23 bins.
_MOST_BINS = 23
_FEWEST_IN_BIN = 15
_BLANK_FRACTION = 0.05
_FEWEST_BLANKS = 20
_FEWEST_FOR_KNEE = 200
_FEWEST_LOW_STANDARDS = 10


def quantile_bins(values: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of the values in each of this many equally full bins, ascending."""
    return np.array_split(np.argsort(values, kind="stable"), count)


def error_curve(along: np.ndarray, errors: np.ndarray) -> pd.DataFrame:
    """In quantile bins of ``along``, its mean, and the mean and deviation of the absolute errors.

    Example:
        >>> error_curve(np.arange(30.0), np.repeat([1.0, -2.0], 15))
           value  mean_error  error_spread
        0    7.0         1.0           0.0
        1   22.0         2.0           0.0
    """
    along, errors = along[known := ~np.isnan(errors)], np.abs(errors[known])
    bins = quantile_bins(along, int(np.clip(len(along) // _FEWEST_IN_BIN, 1, _MOST_BINS)))
    rows = [(along[rows].mean(), errors[rows].mean(), errors[rows].std()) for rows in bins]
    return pd.DataFrame(rows, columns=["value", "mean_error", "error_spread"])


def knee(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The prediction below which an abundance cannot be told from the lowest in the data.

    This is the chemist's limit of blank: the lowest 5% of the labels stand for blanks, and 95% of
    their predictions lie under the knee. It is -infinity if that is within 5% of the labels' range
    of the blanks themselves, or with fewer than 200 labels.
    """
    labels, predictions = labels[known := ~np.isnan(labels + predictions)], predictions[known]
    if len(labels) < _FEWEST_FOR_KNEE:
        return -np.inf
    top = np.sort(labels)[max(_FEWEST_BLANKS, int(_BLANK_FRACTION * len(labels))) - 1]
    limit = float(np.quantile(predictions[labels <= top], 0.95))
    return limit if limit > top + _BLANK_FRACTION * np.ptp(labels) else -np.inf


def detection_limit(labels: np.ndarray, predictions: np.ndarray, groups: np.ndarray) -> float:
    """3.3 times the rms error of the lowest standards, or NaN unless they reach down to blanks.

    An amount at that limit is told from a blank with 5% of errors either way. The lowest standards
    are all the blanks, and at least ten samples. Their predictions must not be floored at zero.
    """
    known = ~np.isnan(labels + predictions)
    labels, errors, groups = labels[known], (predictions - labels)[known], groups[known]
    lowest = np.sort(pd.Series(labels).groupby(groups).min())[:_FEWEST_LOW_STANDARDS]
    deviation = np.sqrt(np.mean(errors[labels <= max(lowest[-1], 0)] ** 2))
    limit = 3.3 * deviation
    reaches_blanks = lowest[0] <= deviation and lowest[2] <= limit
    return float(limit) if reaches_blanks and limit < labels.max() else np.nan


def correlations(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """(targets, targets): each predicted target's correlation with each true one, or else 0."""
    count = labels.shape[1]
    both = pd.DataFrame(np.hstack([predictions, labels])).corr()
    return both.fillna(0).to_numpy()[:count, count:]


def spurious_correlation(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The most by which a prediction's correlation with another target is not its label's."""
    excess = np.abs(correlations(labels, predictions) - correlations(labels, labels))
    return float(excess[~np.eye(len(excess), dtype=bool)].max(initial=0))
