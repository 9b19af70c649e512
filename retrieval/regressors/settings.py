"""Models with the settings that a user asked for, and with those of Forestano et al."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from retrieval.regressors import regressor
from retrieval.regressors.base import Regressor
from retrieval.support.errors import InputError

_SVM = {"C": 500, "epsilon": 0.1, "gamma": 0.028}
_LEAVES = {"min_samples_leaf": 13, "min_samples_split": 48}
PAPER_SETTINGS: Mapping[str, Mapping[str, Any]] = {
    "pls": {"n_components": 54},  # one for each feature; any past the rank add nothing
    "svm": _SVM,
    "svm-exact": _SVM,
    "knn": {"n_neighbors": 6},
    "dt": {"max_features": 29, **_LEAVES},
    "rf": {"n_estimators": 115, "max_features": 27, **_LEAVES},
    "xgb": {"n_estimators": 500, "learning_rate": 0.1, "max_depth": 6, "early_stopping_rounds": 15},
}


def checked_settings(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """As plain numbers, which the model file can hold."""
    if "random_state" in settings:
        raise InputError("Each fold has a random_state of its own. Set the seed instead.")
    plain = _plain(settings)
    try:
        regressor(name, **plain).check_parameters()
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error
    return plain


def suited(name: str, settings: Mapping[str, Any], rows: int) -> Regressor:
    """The model for a table of this many rows, with checked settings taking precedence."""
    return regressor(name).suit(rows).set_params(**settings)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, float) and not np.isfinite(value):
        raise InputError(f"A setting must be a finite number, not {value}.")
    return np.asarray(value).tolist()
