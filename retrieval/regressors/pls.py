"""Partial least squares, with each target's number of components chosen by cross-validation.

scikit-learn's PLS takes no missing labels and needs a fit for each fold, target and number of
components. Here all of those are columns of one matrix iteration.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Self

import numpy as np
from joblib import cpu_count
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from fdiv.fitting import labelled_rows
from fdiv.splits import grouped_folds
from retrieval.axes import Axis
from retrieval.preprocessing.schemes import TREATMENTS, Scheme
from retrieval.preprocessing.steps import Chain, SideBySide
from retrieval.regressors.base import Advance, Data, Regressor, check_counts, sample_rows
from retrieval.regressors.views import suits

# A direction with less than this fraction of the spectra's norm is beyond their numerical rank.
_RANK_TOLERANCE = 1e-7
_SMALL_TABLE = 2000


@dataclass(eq=False, repr=False)
class PLS(Regressor):
    """One PLS regression per target, on the rows that have its label. Features are not scaled.

    Args:
        n_components: for every target; by default chosen for each by grouped cross-validation.
        max_components: the most that cross-validation tries.
        cv: its number of folds.
        random_state: seeds the folds.

    Attributes:
        n_components_: (targets,) the components used.
        coef_: (targets, features), or (features,) if ``y`` was a vector.
        intercept_: (targets,), or a scalar.
        treatments_, residuals_: after a search of treatments, each target's choice and its (rows,
            targets) errors out of fold.
    """

    n_components: int | None = None
    _: KW_ONLY
    max_components: int = 40
    cv: int = 5
    random_state: int | None = 0

    stored = ("n_features_in_", "n_components_", "coef_", "intercept_")
    folds = 10
    costly = False
    chooses_transform = True

    def suit(self, rows: int) -> Self:
        """On a small table, the usual search: up to 20 components, by ten folds."""
        return self.set_params(max_components=20, cv=10) if rows <= _SMALL_TABLE else self

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with one value of ``groups`` stay in one fold. A NaN label is missing."""
        self.check_parameters()
        spectra, given, groups = labelled_rows(self, X, y, groups)
        labels = given.reshape(len(given), -1)
        if self.n_components is None:
            self.n_components_ = self._search(spectra, labels, groups)[0]
        else:
            self.n_components_ = np.full(labels.shape[1], min(self.n_components, *spectra.shape))
        coefficients, intercept = _coefficients(spectra, labels, self.n_components_)
        self.coef_: np.ndarray = coefficients.reshape(*given.shape[1:], -1)
        self.intercept_: np.ndarray = intercept.reshape(given.shape[1:])
        return self

    def fit_transformed(
        self, scheme: Scheme, data: Data, advance: Advance, axis: Axis | None = None
    ) -> Chain:
        """Where the scheme leaves a choice, each target takes the best of the usual treatments."""
        if not scheme.chosen:
            return super().fit_transformed(scheme, data, advance, axis)
        spectra, labels, groups = data
        axis = axis or Axis(np.arange(spectra.shape[1]))
        base = scheme.base.fit(spectra, axis)
        spectra, axis = base(spectra, axis), base.axis_after(axis)
        chains = [chain.fit(spectra, axis) for chain in TREATMENTS if suits(chain, axis)]
        rows = sample_rows(labels, _SMALL_TABLE)
        sample, searches = (spectra[rows], labels[rows], groups[rows]), []

        def search(chain: Chain) -> tuple[np.ndarray, np.ndarray]:
            return self._search(chain(sample[0], axis), *sample[1:])

        # NumPy's and SciPy's own threads get in each other's way, so each treatment has one.
        with threadpool_limits(1), ThreadPoolExecutor(cpu_count()) as pool:
            for searched in pool.map(search, chains):
                searches.append(searched)
                advance(1 / len(chains))
        best = np.argmin([(residuals**2).sum(0) for _, residuals in searches], axis=0)

        self.n_components_, intercept = np.zeros_like(best), np.zeros(len(best))
        self.residuals_, blocks = np.zeros_like(labels), []
        for number in np.unique(best):
            features, own = chains[number](spectra, axis), best == number
            counts, residuals = (found[..., own] for found in searches[number])
            if len(rows) < len(spectra):
                counts, residuals = self._search(features, labels[:, own], groups)
            self.n_components_[own], self.residuals_[:, own] = counts, residuals
            blocks.append(np.zeros((len(best), features.shape[1])))
            blocks[-1][own], intercept[own] = _coefficients(features, labels[:, own], counts)
        self.coef_, self.intercept_ = np.hstack(blocks), intercept
        self.n_features_in_ = self.coef_.shape[1]
        self.treatments_ = [chains[number].name for number in best]
        chosen = SideBySide([chains[number].document() for number in np.unique(best)])
        return Chain("treatments", (chosen,)).after(base)

    def describe(self, targets: Sequence[str]) -> list[str]:
        if not hasattr(self, "treatments_"):
            return []
        choices = zip(targets, self.treatments_, self.n_components_, strict=True)
        parts = (f"{target} {treatment} with {count}" for target, treatment, count in choices)
        return [f"Treatment and components: {'; '.join(parts)}"]

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float) @ self.coef_.T + self.intercept_

    def check_parameters(self) -> None:
        check_counts(self, "n_components")
        check_scalar(self.max_components, "max_components", Integral, min_val=1)
        check_scalar(self.cv, "cv", Integral, min_val=2, max_val=100)

    def _search(
        self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each target's number of components, and the (rows, targets) residuals with that many."""
        residuals = self._residuals(spectra, labels, groups)
        best = (residuals**2).sum(1).argmin(0)
        if self.n_components is not None:
            best[:] = len(residuals) - 1
        return best + 1, residuals[best, :, np.arange(len(best))].T

    def _residuals(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(components, rows, targets) out of fold with 1, 2 ... components; 0 without a label."""
        fold = grouped_folds(groups, labels, self.cv, self.random_state)
        rows, targets = labels.shape
        series = np.tile(labels.T, (self.cv, 1))  # one for each fold and target
        in_fold = np.repeat(fold == np.arange(self.cv)[:, None], targets, axis=0)
        most = min(self.n_components or self.max_components, *spectra.shape)
        path = _components(_compact(spectra), series, ~np.isnan(series) & ~in_fold, most)
        held = [each.reshape(self.cv, targets, rows)[fold, :, np.arange(rows)] for _, each in path]
        return np.where(np.isnan(labels), 0, held)


def _coefficients(
    spectra: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(targets, features) and the (targets,) intercepts, with each target's count of components."""
    coefficients = np.zeros((labels.shape[1], spectra.shape[1]))
    path = _components(spectra - spectra.mean(0), labels.T, ~np.isnan(labels.T), counts.max())
    for used, (step, _) in enumerate(path):
        coefficients += step * (used < counts)[:, None]
    return coefficients, np.nanmean(labels - spectra @ coefficients.T, axis=0)


def _compact(spectra: np.ndarray) -> np.ndarray:
    """The centred spectra, rotated into no more features than rows; PLS predicts the same."""
    centred = spectra - spectra.mean(0)
    if centred.shape[1] <= len(centred):
        return centred
    factor, order, rank, _ = lapack.dpstrf(centred @ centred.T, lower=True)
    return np.tril(factor)[np.argsort(order), : max(rank, 1)] * (rank > 0)


def _components(
    x: np.ndarray, y: np.ndarray, training: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Add components to many one-target regressions at once, by Golub-Kahan bidiagonalisation.

    Args:
        x: (rows, features), shared by all.
        y: (series, rows) labels.
        training: (series, rows), true where a series learns from a row.
        count: the number of components.

    Yields:
        What a component adds to the (series, features) coefficients, and the (series, rows)
        residuals after it, for training rows and others alike.
    """
    mask = training.astype(float)
    averaging = mask / np.maximum(mask.sum(1, keepdims=True), 1)

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("sn,sn->s", a, b)[:, None]

    residual = np.nan_to_num(y)
    residual -= dot(residual, averaging)
    smallest = _RANK_TOLERANCE * np.linalg.norm(x)
    weights = np.zeros((len(y), count, x.shape[1]))
    direction, score = np.zeros((len(y), x.shape[1])), np.zeros_like(residual)
    within_rank = np.ones((len(y), 1), bool)
    for used in range(count):
        weight = (residual * mask) @ x
        # Exact arithmetic would not need this; without it, late components repeat early ones.
        earlier = weights[:, :used]
        weight -= (np.matmul(earlier, weight[:, :, None]).mT @ earlier)[:, 0]
        length = np.sqrt(dot(weight, weight))
        weights[:, used] = weight = weight / np.where(length > 0, length, 1)
        projected = weight @ x.T
        projected -= dot(projected, averaging)
        overlap = dot(projected * mask, score)
        direction, score = weight - overlap * direction, projected - overlap * score
        trained = score * mask
        length = np.sqrt(dot(trained, score))
        within_rank &= length > smallest
        scaling = within_rank / np.where(within_rank, length, 1)
        direction *= scaling
        score *= scaling
        loading = dot(residual, trained) * scaling
        residual = residual - loading * score
        yield loading * direction, residual
