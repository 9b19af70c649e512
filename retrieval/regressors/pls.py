"""Partial least squares, with each target's number of components chosen by cross-validation.

scikit-learn's PLS takes no missing labels and needs a fit for each fold, target and number of
components. Here all of those are columns of one matrix iteration.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from fdiv.fitting import labelled_rows
from fdiv.splits import grouped_folds
from retrieval.regressors.base import Regressor, check_counts

# A direction with less than this fraction of the spectra's norm is beyond their numerical rank.
_RANK_TOLERANCE = 1e-7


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
    """

    n_components: int | None = None
    _: KW_ONLY
    max_components: int = 40
    cv: int = 5
    random_state: int | None = 0

    stored = ("n_features_in_", "n_components_", "coef_", "intercept_")
    folds = 10
    costly = False

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with one value of ``groups`` stay in one fold. A NaN label is missing."""
        self.check_parameters()
        spectra, given, groups = labelled_rows(self, X, y, groups)
        labels = given.reshape(len(given), -1)
        if self.n_components is None:
            self.n_components_ = self._errors(spectra, labels, groups).argmin(0) + 1
        else:
            self.n_components_ = np.full(labels.shape[1], min(self.n_components, *spectra.shape))
        known = ~np.isnan(labels.T)
        coefficients = np.zeros((labels.shape[1], spectra.shape[1]))
        path = _components(spectra - spectra.mean(0), labels.T, known, self.n_components_.max())
        for used, (step, _) in enumerate(path):
            coefficients += step * (used < self.n_components_)[:, None]
        intercept = np.nanmean(labels - spectra @ coefficients.T, axis=0)
        self.coef_ = coefficients.reshape(*given.shape[1:], -1)
        self.intercept_ = intercept.reshape(given.shape[1:])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=float) @ self.coef_.T + self.intercept_

    def check_parameters(self) -> None:
        check_counts(self, "n_components")
        check_scalar(self.max_components, "max_components", Integral, min_val=1)
        check_scalar(self.cv, "cv", Integral, min_val=2, max_val=100)

    def cross_validate(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
        errors = self._errors(X, y, groups)
        return errors.min(0) if self.n_components is None else errors[: self.n_components][-1]

    def _errors(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """(components, targets): the mean squared error out of fold with 1, 2 ... components."""
        fold = grouped_folds(groups, labels, self.cv, self.random_state)
        targets = labels.shape[1]
        series = np.tile(labels.T, (self.cv, 1))  # one for each fold and target
        in_fold = np.repeat(fold == np.arange(self.cv)[:, None], targets, axis=0)
        training, testing = (~np.isnan(series) & rows for rows in (~in_fold, in_fold))
        most = min(self.n_components or self.max_components, *spectra.shape)
        errors = [
            np.einsum("sn,sn,sn->s", residual, residual, testing)
            for _, residual in _components(_compact(spectra), series, training, most)
        ]
        return np.reshape(errors, (most, self.cv, targets)).sum(1) / (~np.isnan(labels)).sum(0)


def _compact(spectra: np.ndarray) -> np.ndarray:
    """The centred spectra, rotated into no more features than rows; PLS predicts the same."""
    centred = spectra - spectra.mean(0)
    if centred.shape[1] <= 1.5 * len(centred):
        return centred
    variances, directions = np.linalg.eigh(centred @ centred.T)
    return directions * np.sqrt(np.where(variances > 1e-14 * variances[-1], variances, 0))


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
