"""How large the errors are at each predicted value, as curves of (2, knots) values and scales."""

from itertools import product

import numpy as np

from retrieval.calibration.error_curves import quantile_bins

FLAT = np.array([[0.0], [1.0]])
# A trend is (1 - w) + w x^p, where x is the height above the lowest prediction, over its mean.
_WEIGHTS = (0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.85, 0.93)
_POWERS = (0.5, 1.0, 1.25)
_LABELS_PER_KNOT = 60
_LABELS_FOR_HALF_TRUST = 25
_MOST_KNOTS = 20
_LARGE_ERRORS = 0.9  # the quantile that stands for them


def error_trend(predicted: np.ndarray, errors: np.ndarray, independent: int) -> np.ndarray:
    """A scale that grows with the amount, as far as the absolute errors show that it does.

    Trends are averaged by their likelihood for Laplace errors, with half the prior on no trend.
    That takes far fewer labels than bins do.
    """
    height = predicted - predicted.min()
    if not (height.any() and errors.any()):
        return FLAT
    knots = height.max() * np.linspace(0, 1, 21) ** 2
    shapes = [(0.0, 1.0), *product(_WEIGHTS, _POWERS)]
    weight, power = np.array(shapes).T[..., None]
    at_rows, at_knots = (
        1 - weight + weight * (x / height.mean()) ** power for x in (height, knots)
    )
    size = (errors / at_rows).mean(1, keepdims=True)
    log_posterior = -independent * np.log(size * at_rows).mean(1)
    log_posterior[0] += np.log(len(shapes) - 1)
    posterior = np.exp(log_posterior - log_posterior.max())
    scales = posterior @ (size * at_knots) / posterior.sum()
    return np.array([predicted.min() + knots, scales / errors.mean()])


def error_scale(
    predicted: np.ndarray, errors: np.ndarray, independent: int, is_amount: bool
) -> np.ndarray:
    """An amount's :func:`error_trend`, times what quantile bins of the predictions add to it."""
    trend = error_trend(predicted, errors, independent) if is_amount else FLAT
    errors = errors / np.interp(predicted, *trend)
    count = int(np.clip(independent // _LABELS_PER_KNOT, 1, _MOST_KNOTS))
    bins = quantile_bins(predicted, min(count, len(predicted)))

    def size(errors: np.ndarray) -> float:
        # The mean speaks for a bin whose errors are mostly zero, as at an amount's floor.
        return max(np.quantile(errors, _LARGE_ERRORS), errors.mean())

    ratios = np.array([size(errors[rows]) for rows in bins]) / (size(errors) or 1.0)
    # A bin with few labels is drawn toward the width of the whole.
    trust = 1 / (1 + (_LABELS_FOR_HALF_TRUST * count / independent) ** 2)
    centres = [np.median(predicted[rows]) for rows in bins]
    knots = np.union1d(centres, trend[0])
    binned = np.interp(knots, centres, ratios.clip(1e-4) ** trust)
    return np.array([knots, binned * np.interp(knots, *trend)])
