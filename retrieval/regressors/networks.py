"""fdiv's networks as named models: able to rank transforms and to be stored."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

import fdiv
from fdiv.cnn import Layout
from retrieval.regressors.base import Advance, Regressor

_CNN_MOST_STEPS = 25_000
_CNN_FEWEST_EPOCHS = 10
# Adadelta at rate 1 never settles, and averaging its last epochs removes much of that noise.
_CNN_AVERAGING = 0.1
_MLP_TRIAL_EPOCHS = 10
_STORED = ("n_features_in_", "weights_", "input_mean_", "target_mean_", "target_scale_")


class CNN(fdiv.CNNRegressor, Regressor):
    """:class:`fdiv.CNNRegressor`."""

    stored = (*_STORED, "layout_", "input_scale_")
    averages_folds = True
    costly = False  # since suit() bounds its steps
    trial_rows = None

    def suit(self, rows: int) -> Self:
        affordable = max(_CNN_FEWEST_EPOCHS, _CNN_MOST_STEPS * self.batch_size // rows)
        return self.set_params(epochs=min(self.epochs, affordable), averaging=_CNN_AVERAGING)

    def brief(self) -> Regressor:
        return clone(self).set_params(epochs=-(-self.epochs // 5))

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        return self.fit(X, y, groups, on_epoch=lambda *_: advance(1 / self.epochs))

    def restore(self, state: dict[str, Any]) -> Self:
        return super().restore(state | {"layout_": Layout(*state["layout_"])})


class MLP(fdiv.MLPRegressor, Regressor):
    """:class:`fdiv.MLPRegressor`."""

    stored = (*_STORED, "projection_")

    def brief(self) -> Regressor:
        return clone(self).set_params(epochs=min(self.epochs or np.inf, _MLP_TRIAL_EPOCHS))

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        fraction = 1 / self._recipe(round(len(X) * (1 - self.validation_fraction)))["epochs"]
        return self.fit(X, y, groups, on_epoch=lambda *_: advance(fraction))
