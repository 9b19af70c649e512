"""Standardising the targets, which every regressor that needs it does in this one way."""

import numpy as np


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, ignoring NaN; exactly 0 if the column is constant."""
    return np.where(np.nanmax(values, 0) > np.nanmin(values, 0), np.nanstd(values, 0), 0.0)


class StandardisedTargets:
    """A mixin for estimators that learn (rows,) or (rows, targets) labels at unit variance."""

    def _fit_targets(self, labels: np.ndarray) -> None:
        self.target_mean_, self.target_scale_ = np.nanmean(labels, 0), spread(labels)

    def _standardise_targets(self, labels: np.ndarray) -> np.ndarray:
        scale = np.where(self.target_scale_ > 0, self.target_scale_, 1)
        return ((labels - self.target_mean_) / scale).reshape(len(labels), -1)

    def _restore_targets(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.reshape(-1, *np.shape(self.target_mean_)).astype(float)
        return outputs * self.target_scale_ + self.target_mean_
