"""Gaussian processes that learn which bands matter, averaged over views of the spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from fdiv.targets import label_patterns
from retrieval.preprocessing.steps import Chain
from retrieval.regressors.base import StandardisingRegressor
from retrieval.regressors.blending import describe_blend
from retrieval.regressors.evidence import JITTER, Evidence, Hyperparameters
from retrieval.regressors.rbf import kernel_sum
from retrieval.regressors.views import band_views

# The hyperparameters are learned from at most this many samples, and from fewer if there are many
# targets, so that those take no longer in all than two do.
TUNING_SAMPLES = 450
# The evidence is far too sure of its best view, so its logarithm is divided by this.
_TEMPERATURE = 15.0
_MOST_BEHIND = 2.5 * _TEMPERATURE
# Of a sample's noise, this part is taken to be its label's, which all its scans share.
_SHARED_NOISE = 0.5
# The weights have seen the left-out rows, which costs about this many degrees of freedom.
_OPTIMISM = 10


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianProcess(StandardisingRegressor):
    """For each target, an average of processes with a linear plus an RBF kernel on weighted bands.

    The weights are those of highest posterior density, and the views are averaged by their
    tempered evidence. Both are learned from each sample's mean spectrum, since replicates with
    one label would pass for proof that there is no noise.

    Attributes:
        residuals_: (rows, targets) standardised errors on left-out groups, enlarged a little to
            make up for the tuning.
    """

    random_state: int | None = 0

    stored = (*StandardisingRegressor.stored, "spectra_", "views_", "members_")
    chooses_transform = True

    def check_parameters(self) -> None:
        pass

    def describe(self, targets: Sequence[str]) -> list[str]:
        names = [self.views_[member["view"]]["name"] for member in self.members_]
        weights = np.array([member["weight"] for member in self.members_]) / len(targets)
        return [f"Chief views of the spectrum: {describe_blend(names, weights)}"]

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        views = [view.fit(spectra) for view in band_views(spectra)]
        self.spectra_, self.views_ = spectra, [view.document() for view in views]
        self.members_: list[dict[str, Any]] = []
        self.residuals_ = np.where(np.isnan(labels), np.nan, 0.0)
        features = [_centred(view, spectra, spectra)[0] for view in views]
        groups = pd.factorize(groups, use_na_sentinel=False)[0]
        # Matrices this small gain little from several threads, so each task has one.
        with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
            for rows, targets in label_patterns(labels):
                own = labels[np.ix_(rows, targets)]
                samples = pd.MultiIndex.from_arrays([groups[rows], *own.T]).factorize()[0]
                seen = [each[rows] for each in features]
                choices = self._tune(parallel, seen, own, samples)
                solved = parallel(
                    delayed(_solve)(seen[view], own[:, column], samples, groups[rows], settings)
                    for column, view, _, settings in choices
                )
                inflation = np.sqrt(1 + _OPTIMISM / (samples.max() + 1))
                for (column, view, weight, settings), fit in zip(choices, solved, strict=True):
                    duals, residuals = fit
                    self.residuals_[rows, targets[column]] += weight * inflation * residuals
                    member = {"target": int(targets[column]), "view": view, "weight": weight}
                    self.members_.append(
                        member | {"rows": rows, "duals": duals} | settings._asdict()
                    )

    def _tune(
        self, parallel: Parallel, views: list[np.ndarray], labels: np.ndarray, samples: np.ndarray
    ) -> list[tuple[int, int, float, Hyperparameters]]:
        """The members: each one's column of the labels, view, weight and hyperparameters."""
        chosen = np.random.default_rng(self.random_state).permutation(samples.max() + 1)
        most = int(TUNING_SAMPLES * min(2 / np.size(self.target_mean_), 1) ** 0.4)
        averaging = np.sort(chosen[:most])[:, None] == samples
        averaging = averaging / averaging.sum(1, keepdims=True)
        evidences = parallel(delayed(Evidence)(averaging @ view) for view in views)

        def tune(column: int, labels: np.ndarray) -> list[tuple[int, int, float, Hyperparameters]]:
            found, least = [evidence.start(labels) for evidence in evidences], np.inf
            for view in np.argsort([search.cost for search in found]):
                found[view] = evidences[view].improve(found[view], labels, least + _MOST_BEHIND)
                least = min(least, found[view].cost)
            behind = np.array([search.cost for search in found]) - least
            weights = np.exp(-behind / _TEMPERATURE) * (behind < _MOST_BEHIND)
            return [
                (column, view, float(weight), evidences[view].hyperparameters(found[view]))
                for view, weight in enumerate(weights / weights.sum())
                if weight > 0
            ]

        tuned = parallel(delayed(tune)(*pair) for pair in enumerate((averaging @ labels).T))
        return [member for members in tuned for member in members]

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        total = np.zeros((len(spectra), np.size(self.target_mean_)))
        for number, view in enumerate(self.views_):
            if not (members := [member for member in self.members_ if member["view"] == number]):
                continue
            features, known = _centred(Chain.restore(view), spectra, self.spectra_)
            for member in members:
                duals, scale = member["duals"], member["scale"]
                new, old = features * scale, known[member["rows"]] * scale
                curve = kernel_sum(new, old, member["gamma"], duals[:, None])[:, 0]
                values = duals.sum() + member["linear"] * new @ (duals @ old)
                total[:, member["target"]] += member["weight"] * (values + member["curved"] * curve)
        return total


def _centred(view: Chain, spectra: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of both, less the mean of the known ones'."""
    old = view(known)
    centre = old.mean(0)
    return (old if spectra is known else view(spectra)) - centre, old - centre


def _solve(
    features: np.ndarray,
    labels: np.ndarray,
    samples: np.ndarray,
    groups: np.ndarray,
    settings: Hyperparameters,
) -> tuple[np.ndarray, np.ndarray]:
    """K^-1 y, and each row's residual when its group is left out."""
    same = samples[:, None] == samples
    covariance = settings.covariance(features) + _SHARED_NOISE * settings.noise * same
    # The mean of a sample's scans then has the noise that the tuning found.
    own_noise = (1 - _SHARED_NOISE) * settings.noise * same.sum(1)
    covariance += np.diag(own_noise + JITTER * covariance.diagonal())
    factor = scipy.linalg.cho_factor(covariance)
    duals = scipy.linalg.cho_solve(factor, labels)
    upper = np.triu(scipy.linalg.lapack.dpotri(factor[0])[0])
    residuals = duals / upper.diagonal()
    for rows in pd.Series(groups).groupby(groups).indices.values():
        if len(rows) > 1:
            block = upper[np.ix_(rows, rows)]
            residuals[rows] = np.linalg.solve(block + np.triu(block, 1).T, duals[rows])
    return duals, residuals
