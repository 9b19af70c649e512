"""Voting and stacking."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from fdiv.splits import grouped_folds
from retrieval.regressors.base import Data, Regressor, StandardisingRegressor
from retrieval.regressors.neighbours import KNN
from retrieval.regressors.svm import SVM
from retrieval.regressors.trees import DecisionTree, RandomForest

KINDS: dict[str, type[Regressor]] = {
    "svm": SVM,
    "knn": KNN,
    "dt": DecisionTree,
    "rf": RandomForest,
}
_STACKING_FOLDS = 5


@dataclass(eq=False, repr=False)
class Ensemble(StandardisingRegressor):
    """Blends its members' predictions. The blend is fitted apart, so they can be fitted elsewhere.

    Args:
        settings: for the models that it is made of, such as ``{"svm": {"C": 10}}``.
        random_state: seeds them, and any folds.
    """

    settings: Mapping[str, Mapping[str, Any]] | None = None
    _: KW_ONLY
    random_state: int | None = 0

    members: ClassVar[tuple[str, ...]]

    def fit_blend(self, data: Data) -> None:
        """Learn whatever :meth:`blend` needs."""

    def blend(self, predictions: np.ndarray) -> np.ndarray:
        """(members, rows, targets) -> (rows, targets), in the units given to :meth:`fit_blend`."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        if not isinstance(self.settings or {}, Mapping) or set(self.settings or {}) - set(KINDS):
            raise ValueError(f"settings must map some of {', '.join(KINDS)} to their settings.")
        for name in KINDS:
            self._unfitted(name).check_parameters()

    def brief(self) -> Regressor:
        return self._unfitted("svm").brief()

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"members_": [m.fitted_state() for m in self.members_]}

    def restore(self, state: dict[str, Any]) -> Self:
        stored = zip(self.members, state["members_"], strict=True)
        self.members_ = [self._unfitted(name).restore(member) for name, member in stored]
        return super().restore(state)

    def _unfitted(self, name: str) -> Regressor:
        return KINDS[name](**(self.settings or {}).get(name, {})).seeded(self.random_state)

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        self.members_ = [self._unfitted(name).fit(spectra, labels, groups) for name in self.members]
        self.fit_blend((spectra, labels, groups))

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        return self.blend(np.array([member.predict(spectra) for member in self.members_]))


class Vote(Ensemble):
    """The mean of svm, knn, dt and rf. See :class:`Ensemble`."""

    members = ("svm", "knn", "dt", "rf")

    def blend(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.mean(0)


class Stack(Ensemble):
    """For each target, an rf on what svm, knn and dt predict out of fold. See :class:`Ensemble`."""

    members = ("svm", "knn", "dt")

    def fit_blend(self, data: Data) -> None:
        _, labels, groups = data
        fold = grouped_folds(groups, labels, _STACKING_FOLDS, self.random_state)
        out_of_fold = np.array([self._unfitted(m).cross_predict(data, fold) for m in self.members])
        self.forests_ = [
            self._unfitted("rf").set_params(max_features=1.0).fit(inputs, target)
            for inputs, target in zip(out_of_fold.T, labels.T, strict=True)
        ]

    def blend(self, predictions: np.ndarray) -> np.ndarray:
        pairs = zip(self.forests_, predictions.T, strict=True)
        return np.column_stack([forest.predict(inputs) for forest, inputs in pairs])

    def fitted_state(self) -> dict[str, Any]:
        return super().fitted_state() | {"forests_": [f.fitted_state() for f in self.forests_]}

    def restore(self, state: dict[str, Any]) -> Self:
        self.forests_ = [RandomForest().restore(forest) for forest in state["forests_"]]
        return super().restore(state)
