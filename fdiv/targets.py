"""Targets with missing labels, and the one way in which every regressor standardises them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import r2_score


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, ignoring NaN; exactly 0 if the column is constant."""
    return np.where(np.nanmax(values, 0) > np.nanmin(values, 0), np.nanstd(values, 0), 0.0)


def label_patterns(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows, targets) indices for each set of targets that are known in the same rows."""
    alike: dict[bytes, list[int]] = {}
    for target, known in enumerate(~np.isnan(labels.T)):
        alike.setdefault(known.tobytes(), []).append(target)
    return [(np.flatnonzero(~np.isnan(labels[:, t[0]])), np.array(t)) for t in alike.values()]


class KnownLabelsScore:
    """A mixin for regressors whose labels may be NaN where missing."""

    predict: Any

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2 on each target's known labels, averaged over the targets that have any."""
        predictions = self.predict(X)
        labels = np.asarray(y, float).reshape(predictions.shape).reshape(len(predictions), -1)
        weights = np.ones(len(labels)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(true[known], predicted[known], sample_weight=weights[known])
            for true, predicted in zip(labels.T, predictions.reshape(labels.shape).T, strict=True)
            if (known := ~np.isnan(true)).any()
        ]
        return float(np.mean(scores))


class StandardisedTargets(KnownLabelsScore):
    """A mixin for estimators that learn (rows,) or (rows, targets) labels at unit variance."""

    def _fit_targets(self, labels: np.ndarray) -> None:
        self.target_mean_, self.target_scale_ = np.nanmean(labels, 0), spread(labels)

    def _standardise_targets(self, labels: np.ndarray) -> np.ndarray:
        scale = np.where(self.target_scale_ > 0, self.target_scale_, 1)
        return ((labels - self.target_mean_) / scale).reshape(len(labels), -1)

    def _restore_targets(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.reshape(-1, *np.shape(self.target_mean_)).astype(float)
        return outputs * self.target_scale_ + self.target_mean_
