"""Every model by name, behind one scikit-learn interface."""

from typing import Any

from retrieval.regressors.auto import Auto
from retrieval.regressors.base import Regressor
from retrieval.regressors.ensembles import Stack, Vote
from retrieval.regressors.gp import GaussianProcess
from retrieval.regressors.kernel import KernelRidge
from retrieval.regressors.neighbours import KNN
from retrieval.regressors.networks import CNN, MLP
from retrieval.regressors.pls import PLS
from retrieval.regressors.svm import SVM, ExactSVM
from retrieval.regressors.trees import XGB, DecisionTree, RandomForest
from retrieval.support.errors import InputError
from retrieval.support.names import find_name, listing

REGRESSORS: dict[str, type[Regressor]] = {
    "auto": Auto,
    "pls": PLS,
    "svm": SVM,
    "svm-exact": ExactSVM,
    "knn": KNN,
    "dt": DecisionTree,
    "rf": RandomForest,
    "vote": Vote,
    "stack": Stack,
    "xgb": XGB,
    "kernel": KernelRidge,
    "gp": GaussianProcess,
    "cnn": CNN,
    "mlp": MLP,
}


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
