"""What training and the model file need of a regressor, beyond scikit-learn's interface."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

Advance = Callable[[float], None]


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A multi-output estimator whose ``fit(X, y, groups)`` takes NaN for a missing label."""

    # The fitted attributes that predict needs: arrays, numbers, or dicts of arrays.
    stored: ClassVar[tuple[str, ...]]
    # Where fits differ by chance, the average of the folds' fits beats one more on all rows.
    averages_folds: ClassVar[bool] = False
    folds: ClassVar[int] = 10

    def check_parameters(self) -> None:
        """Raise TypeError or ValueError for a setting that ``fit`` would refuse."""
        raise NotImplementedError

    def suit(self, rows: int) -> Self:
        """Take the settings that ``retrieval.train`` uses on a table of this many rows."""
        return self

    def cross_validate(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each target's mean squared error out of fold, good enough to rank transforms by."""
        raise NotImplementedError

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        """Fit, calling ``advance`` with shares of the work that add up to 1."""
        self.fit(X, y, groups)
        advance(1.0)
        return self

    def fitted_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: dict[str, Any]) -> Self:
        for name in self.stored:
            setattr(self, name, state[name])
        return self
