"""A decision tree, a random forest and boosted trees, stored without their libraries' objects."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from sklearn.base import clone
from sklearn.utils import check_scalar

from fdiv.targets import label_patterns, spread
from retrieval.regressors.base import (
    Regressor,
    StandardisingRegressor,
    check_counts,
    check_positive,
)
from retrieval.regressors.folds import stopping_rows

_PAPER_ROWS, _PAPER_LEAF, _PAPER_SPLIT = 48_000, 13, 48
_PATHS_PER_BLOCK = 2**17


class _Trees(StandardisingRegressor):
    """Features are standardised: both libraries work in float32, and never split tiny values."""

    stored = (*StandardisingRegressor.stored, "feature_mean_", "feature_scale_", "trees_")

    def _fit_features(self, spectra: np.ndarray) -> np.ndarray:
        scale = spread(spectra)
        self.feature_mean_, self.feature_scale_ = spectra.mean(0), np.where(scale > 0, scale, 1)
        return self._features(spectra)

    def _features(self, spectra: np.ndarray) -> np.ndarray:
        standard = (spectra - self.feature_mean_) / self.feature_scale_
        return standard.clip(-1e30, 1e30).astype(np.float32)


@dataclass(eq=False, repr=False, kw_only=True)
class _Forest(_Trees):
    max_features: int | float = 0.56
    min_samples_leaf: int | None = None
    min_samples_split: int | None = None
    random_state: int | None = 0

    def _grow(self, features: np.ndarray, labels: np.ndarray, **settings: Any) -> list[Any]:
        raise NotImplementedError

    def check_parameters(self) -> None:
        check_counts(self, "min_samples_leaf")
        check_counts(self, "min_samples_split", least=2)
        check_positive(self, "max_features")
        if isinstance(self.max_features, float):
            check_scalar(self.max_features, "max_features", Real, max_val=1)

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        features, self.trees_ = self._fit_features(spectra), []
        for rows, targets in label_patterns(labels):
            shrink = min(1, len(rows) / _PAPER_ROWS) ** 0.5
            trees = self._grow(
                features[rows],
                labels[rows][:, targets] if len(targets) > 1 else labels[rows, targets[0]],
                max_features=min(self.max_features, features.shape[1]),
                min_samples_leaf=self.min_samples_leaf or max(1, round(_PAPER_LEAF * shrink)),
                min_samples_split=self.min_samples_split or max(2, round(_PAPER_SPLIT * shrink)),
                random_state=self.random_state,
            )
            self.trees_.append({"targets": targets, **_flatten([tree.tree_ for tree in trees])})

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        features = self._features(spectra)
        predictions = np.empty((len(spectra), np.size(self.target_mean_)))
        for forest in self.trees_:
            size = -(-_PATHS_PER_BLOCK // len(forest["roots"]))
            for start in range(0, len(spectra), size):
                rows = slice(start, start + size)
                predictions[rows, forest["targets"]] = _descend(forest, features[rows])
        return predictions


def _flatten(trees: Sequence[Any]) -> dict[str, np.ndarray]:
    """The nodes of scikit-learn's trees, end to end. A leaf's feature is negative."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        np.column_stack([tree.children_left, tree.children_right]) + root
        for tree, root in zip(trees, roots, strict=True)
    ]
    return {
        "roots": roots,
        "children": np.concatenate(children, dtype=np.int32),
        "feature": np.concatenate([tree.feature for tree in trees], dtype=np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate([tree.value[..., 0] for tree in trees], dtype=np.float32),
    }


def _descend(forest: dict[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """(rows, targets): the mean of the leaves that each row reaches."""
    count = len(forest["roots"])
    node = np.repeat(forest["roots"], len(features))
    moving = np.arange(len(node))
    while len(moving := moving[forest["feature"][node[moving]] >= 0]):
        at = node[moving]
        right = features[moving % len(features), forest["feature"][at]] > forest["threshold"][at]
        node[moving] = child = forest["children"][at, right.astype(int)]
        if (child <= at).any():
            raise ValueError("a tree has a loop")
    return forest["value"][node].reshape(count, len(features), -1).mean(0, dtype=float)


class DecisionTree(_Forest):
    """One tree with random thresholds, shared by the targets that have the same labelled rows.

    Args:
        max_features: tried at each split, as a number or a fraction.
        min_samples_leaf: by default 13, times the square root of rows / 48,000 if that is under 1.
        min_samples_split: likewise, from 48.
        random_state: seeds the splits.
    """

    folds = 10
    costly = False

    def _grow(self, features: np.ndarray, labels: np.ndarray, **settings: Any) -> list[Any]:
        from sklearn.tree import DecisionTreeRegressor

        return [DecisionTreeRegressor(splitter="random", **settings).fit(features, labels)]


@dataclass(eq=False, repr=False)
class RandomForest(_Forest):
    """The mean of ``n_estimators`` trees on resampled rows. See :class:`DecisionTree`."""

    n_estimators: int = 115
    _: KW_ONLY
    max_features: int | float = 0.52

    def check_parameters(self) -> None:
        super().check_parameters()
        check_counts(self, "n_estimators")

    def brief(self) -> Regressor:
        return clone(self).set_params(n_estimators=min(self.n_estimators, 10))

    def _grow(self, features: np.ndarray, labels: np.ndarray, **settings: Any) -> list[Any]:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(self.n_estimators, n_jobs=-1, **settings)
        return forest.fit(features, labels).estimators_


@dataclass(eq=False, repr=False)
class XGB(_Trees):
    """An XGBoost model for each target, stopped by 5-15% of the training groups.

    Args:
        n_estimators: the most trees.
        learning_rate: what each one's correction is multiplied by.
        max_depth: of each.
        early_stopping_rounds: the trees without improvement after which the best count is kept.
        max_bin: the most thresholds for each feature.
        random_state: seeds the stopping rows.
    """

    n_estimators: int = 500
    _: KW_ONLY
    learning_rate: float = 0.1
    max_depth: int = 6
    early_stopping_rounds: int = 15
    max_bin: int = 256
    random_state: int | None = 0

    # A small table has few stopping rows, so its fits stop at quite different numbers of trees.
    averages_folds = True

    def check_parameters(self) -> None:
        check_counts(self, "n_estimators", "max_depth", "early_stopping_rounds")
        check_counts(self, "max_bin", least=2)
        check_positive(self, "learning_rate")

    def brief(self) -> Regressor:
        return XGB(min(self.n_estimators, 15), learning_rate=0.3, max_depth=4, max_bin=16)

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        import xgboost

        features = self._fit_features(spectra)
        stopping = stopping_rows(groups, labels, self.random_state)
        # Targets side by side, since one booster's threads mostly wait for each other.
        threads = max(1, cpu_count() // labels.shape[1])
        shared: dict[str, Any] = {"max_bin": self.max_bin, "nthread": threads}

        def boost(target: np.ndarray) -> np.ndarray:
            def matrix(rows: np.ndarray, bins: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
                return xgboost.QuantileDMatrix(features[rows], target[rows], ref=bins, **shared)

            learning, aside = matrix(~np.isnan(target) & ~stopping), ~np.isnan(target) & stopping
            stop = xgboost.callback.EarlyStopping(rounds=self.early_stopping_rounds, save_best=True)
            booster = xgboost.train(
                {"eta": self.learning_rate, "max_depth": self.max_depth, **shared},
                learning,
                self.n_estimators,
                evals=[(matrix(aside, learning), "stopping")] if aside.any() else [],
                callbacks=[stop] if aside.any() else [],
                verbose_eval=False,
            )
            return np.frombuffer(booster.save_raw("ubj"), np.uint8)

        self.trees_ = Parallel(-1, require="sharedmem")(map(delayed(boost), labels.T))

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        import xgboost

        features = self._features(spectra)
        boosters = (xgboost.Booster(model_file=bytearray(raw)) for raw in self.trees_)
        return np.column_stack([booster.inplace_predict(features) for booster in boosters])
