"""The mean label of the nearest training spectra."""

from dataclasses import dataclass

import numpy as np

from fdiv.targets import label_patterns
from retrieval.regressors.base import StandardisingRegressor, check_counts


@dataclass(eq=False, repr=False)
class KNN(StandardisingRegressor):
    """For each target, the mean over the ``n_neighbors`` nearest rows that have its label."""

    n_neighbors: int = 6

    stored = (*StandardisingRegressor.stored, "spectra_", "labels_")
    folds = 10
    costly = False

    def check_parameters(self) -> None:
        check_counts(self, "n_neighbors")

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        self.spectra_, self.labels_ = spectra.copy(), labels

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        from sklearn.neighbors import NearestNeighbors

        # The search expands the squared distance, which an offset would swamp.
        origin = self.spectra_[0]
        predictions = np.empty((len(spectra), self.labels_.shape[1]))
        for rows, targets in label_patterns(self.labels_):
            search = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(rows)))
            search.fit(self.spectra_[rows] - origin)
            nearest = search.kneighbors(spectra - origin, return_distance=False)
            predictions[:, targets] = self.labels_[:, targets][rows[nearest]].mean(1)
        return predictions
