"""Support vector regression with an RBF kernel: fast for all targets at once, and exact."""

from dataclasses import dataclass, field
from numbers import Real

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.utils import check_scalar

from retrieval.regressors.admm import solve
from retrieval.regressors.base import (
    Data,
    Regressor,
    StandardisingRegressor,
    check_counts,
    check_positive,
)
from retrieval.regressors.rbf import LowRank, kernel_sum

# Gives the paper's 0.028 on 52 features of unit variance.
_GAMMA_TIMES_VARIANCE = 0.028 * 52
# Features are added until a block explains less than this, over C, of the kernel's diagonal.
_RANK_TOLERANCE = 2e-4


@dataclass(eq=False, repr=False, kw_only=True)
class _SupportVectors(StandardisingRegressor):
    C: float = 500.0
    epsilon: float = 0.1
    gamma: float | None = None
    centres_: np.ndarray = field(init=False)
    coefficients_: np.ndarray = field(init=False)
    intercept_: np.ndarray = field(init=False)

    stored = (*StandardisingRegressor.stored, "gamma_", "centres_", "coefficients_", "intercept_")

    def check_parameters(self) -> None:
        check_positive(self, "C", "gamma")
        check_scalar(self.epsilon, "epsilon", Real, min_val=0)

    def _choose_gamma(self, spectra: np.ndarray) -> None:
        self.gamma_ = self.gamma or _GAMMA_TIMES_VARIANCE / (spectra.shape[1] * spectra.var() or 1)

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        sums = kernel_sum(spectra, self.centres_, self.gamma_, self.coefficients_)
        return sums + self.intercept_


@dataclass(eq=False, repr=False, kw_only=True)
class SVM(_SupportVectors):
    r"""Minimises :math:`|w|^2 / 2 + C \sum_i \max(0, |y_i - w \phi(x_i) - b| - \epsilon)`.

    The kernel's features are cut to the rank that this C can tell from the whole, and ADMM solves
    every target with one factorisation.

    Args:
        C: the price of an error beyond ``epsilon``.
        epsilon: the error that is free, in standard deviations of the target.
        gamma: the kernel's; by default 1.456 / (features * variance of all their values).
        max_rank: the most features. Fewer are used where they would take more than 2 GB.
        tol: ADMM stops when a step changes no target's residuals or multipliers by this fraction.
        max_iter: or after this many steps.
        random_state: seeds the choice of centres.

    Attributes:
        n_iter_: the steps taken.
    """

    max_rank: int = 8192
    tol: float = 3e-3
    max_iter: int = 1000
    random_state: int | None = 0

    def check_parameters(self) -> None:
        super().check_parameters()
        check_positive(self, "tol")
        check_counts(self, "max_rank", "max_iter")

    def brief(self) -> Regressor:
        return clone(self).set_params(max_rank=min(self.max_rank, 1024), tol=5 * self.tol)

    def cross_predict(self, data: Data, fold: np.ndarray) -> np.ndarray:
        """Each fold is a copy of the targets with its own rows blank, so one fit serves all."""
        spectra, labels, groups = data
        numbers, place = np.unique(fold, return_inverse=True)
        copies = np.where((fold[:, None] == numbers)[..., None], np.nan, labels[:, None])
        copies = np.where(np.isnan(copies).all(0), 0.0, copies).reshape(len(labels), -1)
        predictions = clone(self).fit(spectra, copies, groups).predict(spectra)
        return predictions.reshape(len(labels), len(numbers), -1)[np.arange(len(labels)), place]

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        self._choose_gamma(spectra)
        features = LowRank.fit(
            spectra, self.gamma_, _RANK_TOLERANCE / self.C, self.max_rank, self.random_state
        )
        solution = solve(features, labels, self.C, self.epsilon, self.tol, self.max_iter)
        weights, intercept, self.n_iter_ = solution
        self.coefficients_, offset = features.expansion(weights)
        self.centres_, self.intercept_ = spectra[features.pivots.ravel()], offset + intercept


class ExactSVM(_SupportVectors):
    """scikit-learn's SVR for each target. See :class:`SVM`, which is far faster on large tables."""

    def brief(self) -> Regressor:
        return SVM(**self.get_params()).brief()

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        from sklearn.svm import SVR

        self._choose_gamma(spectra)
        centred, coefficients = spectra - spectra.mean(0), np.zeros_like(labels)

        def fit(target: int) -> float:
            rows = np.flatnonzero(~np.isnan(labels[:, target]))
            svr = SVR(C=self.C, epsilon=self.epsilon, gamma=self.gamma_, cache_size=500)
            svr.fit(centred[rows], labels[rows, target])
            coefficients[rows[svr.support_], target] = svr.dual_coef_[0]
            return svr.intercept_[0]

        fits = (delayed(fit)(target) for target in range(labels.shape[1]))
        self.intercept_ = np.array(Parallel(-1, require="sharedmem")(fits))
        support = coefficients.any(1)
        self.centres_, self.coefficients_ = spectra[support], coefficients[support]
