"""Every model by name, behind one scikit-learn interface."""

from typing import Any

from retrieval.errors import InputError, find_name, listing
from retrieval.regressors.base import Regressor
from retrieval.regressors.cnn import CNN
from retrieval.regressors.pls import PLS

REGRESSORS: dict[str, type[Regressor]] = {"cnn": CNN, "pls": PLS}


def model_name(name: str) -> str:
    return find_name(name, list(REGRESSORS), "model")


def regressor(name: str, **parameters: Any) -> Regressor:
    """A model by name, as an unfitted multi-output scikit-learn estimator.

    Example:
        >>> regressor("pls", n_components=3)
        PLS(n_components=3)
    """
    estimator = REGRESSORS[model_name(name)]()
    known = estimator.get_params()
    if unknown := parameters.keys() - known.keys():
        raise InputError(f"{name} has no setting {listing(unknown)}. It has: {listing(known)}.")
    return estimator.set_params(**parameters)
