"""fdiv's networks as named models: able to rank transforms and to be stored."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

import fdiv
from fdiv.cnn import Layout
from fdiv.ridge import LinearPath
from retrieval.regressors.base import Advance, Regressor

PAPER_NETWORK = {
    "optimizer": "adadelta",
    "treatment": None,
    "linear_path": False,
    "mixing": 0.0,
    "jitter": 0.0,
}
# From this many rows on, the paper's network learns curved relations better by itself. Adadelta at
# rate 1 never settles, and averaging its last epochs removes much of that noise.
_LARGE_TABLE, _LARGE_TABLE_STEPS = 1000, 25_000
_LARGE_TABLE_SETTINGS = {"averaging": 0.1, "validation_fraction": 0.1}
_FEWEST_EPOCHS = 10
_MLP_TRIAL_EPOCHS = 10
_STORED = ("n_features_in_", "weights_", "input_mean_", "target_mean_", "target_scale_")


@dataclass(kw_only=True, eq=False, repr=False)
class CNN(fdiv.CNNRegressor, Regressor):
    """:class:`fdiv.CNNRegressor`, with the additions that let it beat PLS on small tables."""

    epochs: int | None = None
    optimizer: str = "adamw"
    treatment: str | None = "auto"
    linear_path: bool = True
    mixing: float = 0.5
    jitter: float = 0.2
    validation_fraction: float = 0.0

    stored = (*_STORED, "layout_", "input_scale_", "treatment_")
    costly = False  # since its steps are bounded
    trial_rows = None

    @property
    def chooses_transform(self) -> bool:  # type: ignore[override]
        return self.treatment is not None

    @property
    def averages_folds(self) -> bool:  # type: ignore[override]
        """Without the linear path, fits differ by chance more than by their rows."""
        return not self.linear_path

    def suit(self, rows: int) -> Self:
        if rows < _LARGE_TABLE:
            return self
        epochs = max(_FEWEST_EPOCHS, _LARGE_TABLE_STEPS * self.batch_size // rows)
        return self.set_params(**PAPER_NETWORK, **_LARGE_TABLE_SETTINGS, epochs=epochs)

    def trains_network(self, rows: int) -> bool:
        return True

    def brief(self) -> Regressor:
        return clone(self).set_params(epochs=self.epochs and -(-self.epochs // 5))

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        return self.fit(X, y, groups, on_epoch=lambda *_: advance(1 / self._epochs(len(X))))

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"linear_": self.linear_ and self.linear_._asdict()}

    def restore(self, state: dict[str, Any]) -> Self:
        self.linear_ = state["linear_"] and LinearPath(**state["linear_"])
        return super().restore(state | {"layout_": Layout(*state["layout_"])})


class MLP(fdiv.MLPRegressor, Regressor):
    """:class:`fdiv.MLPRegressor`."""

    stored = (*_STORED, "projection_")

    def trains_network(self, rows: int) -> bool:
        return True

    def brief(self) -> Regressor:
        return clone(self).set_params(epochs=min(self.epochs or np.inf, _MLP_TRIAL_EPOCHS))

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        fraction = 1 / self._recipe(round(len(X) * (1 - self.validation_fraction)))["epochs"]
        return self.fit(X, y, groups, on_epoch=lambda *_: advance(fraction))
