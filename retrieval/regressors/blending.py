"""Weights for an average of models, from their errors on rows that they did not learn from."""

import numpy as np

_STEPS = 20


def blend_weights(residuals: np.ndarray, start: int = 1) -> np.ndarray:
    """(models, targets) weights in twentieths, from (models, rows, targets) residuals.

    Starting with the ``start`` best, it adds whichever model most lowers the average's squared
    error, repeats allowed (Caruana et al. 2004). That overfits less than least squares does. NaN
    residuals are ignored.
    """
    by_target = np.nan_to_num(residuals).transpose(2, 0, 1)
    counts = np.zeros(by_target.shape[:2])
    for count, errors in zip(counts, by_target, strict=True):
        products = errors @ errors.T
        count[np.argsort(products.diagonal(), kind="stable")[:start]] = 1
        while count.sum() < _STEPS:
            count[np.argmin(2 * products @ count + products.diagonal())] += 1
    return counts.T / _STEPS


def precision_weights(residuals: np.ndarray) -> np.ndarray:
    """Like :func:`blend_weights`, for rows too few to show how the models' errors correlate.

    A weight goes as the mean squared error to the power -3, so a model with a quarter more RMSE
    than another has about a quarter of its weight.
    """
    errors = (np.nan_to_num(residuals) ** 2).sum(1) + 1e-100
    weights = (errors.min(0) / errors) ** 3
    weights[weights < 1 / _STEPS] = 0
    return np.asarray(weights / weights.sum(0))


def describe_blend(names: list[str], weights: np.ndarray, most: int = 3) -> str:
    """The heaviest names as text, with the weights of equal names added up."""
    totals = {name: weights[np.equal(names, name)].sum() for name in names}
    heaviest = sorted(totals, key=lambda name: -totals[name])[:most]
    return " + ".join(f"{totals[name]:.0%} {name}" for name in heaviest if totals[name] > 0)
