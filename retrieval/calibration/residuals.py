"""Held-out residuals that wrong labels can neither mask nor inflate.

The model is kernel ridge, read as a Gaussian process, since it gives in closed form each label's
prediction from any subset of the others, with a variance that grows for an unusual spectrum.
"""

from typing import NamedTuple

import numpy as np

from retrieval.calibration.error_scales import error_trend
from retrieval.preprocessing.filters import Derivative
from retrieval.preprocessing.scaling import UnitVariance
from retrieval.preprocessing.schemes import NORMALISED, RAW
from retrieval.regressors.rbf import squared_distances

_GAMMAS = (0.002, 0.05)
_RIDGES = np.logspace(1, -7, 9)  # times gamma
_WINDOW = 11
_ROUNDS = 3
# The 90th percentile of a normal variable's absolute value.
_NORMAL_Q90 = 1.645


class Residuals(NamedTuple):
    """What the trusted labels predict for each label, and that prediction's standard deviation."""

    predicted: np.ndarray
    deviation: np.ndarray


class _Kernel(NamedTuple):
    eigenvalues: np.ndarray
    vectors: np.ndarray
    ridges: np.ndarray

    def precision(self, ridge: int) -> np.ndarray:
        return (self.vectors / (self.eigenvalues + self.ridges[ridge])) @ self.vectors.T

    def left_out(self, labels: np.ndarray) -> np.ndarray:
        """(ridges, rows, targets) residuals when each row is left out."""
        inverses = 1 / (self.eigenvalues + self.ridges[:, None])
        duals = self.vectors @ (inverses[..., None] * (self.vectors.T @ labels))
        return duals / (inverses @ self.vectors.T**2)[..., None]


def distances_in_views(spectra: np.ndarray) -> list[np.ndarray]:
    """(rows, rows) squared distances in each of a few views of the spectra."""
    views = [RAW.then(UnitVariance()), NORMALISED.then(UnitVariance())]
    views.append(NORMALISED.then(UnitVariance(standardised=True)))
    if spectra.shape[1] >= 3 * _WINDOW:
        views += [c.then(Derivative(1, _WINDOW)).then(UnitVariance()) for c in (RAW, NORMALISED)]
    return [squared_distances(x, x) for x in (view.fit(spectra)(spectra) for view in views)]


def robust_residuals(distances: list[np.ndarray], labels: np.ndarray, limit: float) -> Residuals:
    """For (rows, targets) labels, all known. Those beyond ``limit`` deviations are not trusted."""
    kernels = []
    for squares in distances:
        for gamma in _GAMMAS:
            eigenvalues, vectors = np.linalg.eigh(np.exp(-gamma * squares))
            kernels.append(_Kernel(eigenvalues.clip(0), vectors, gamma * _RIDGES))
    centre, doubted = np.median(labels, 0), min(max(4, len(labels) // 20), len(labels) // 4)
    labels = labels - centre
    # The kernel is chosen on labels in which the most doubtful are replaced by their predictions.
    mended = np.clip(labels, *np.sort(labels, 0)[[doubted, -1 - doubted]])
    # The rounding error of an absurd label would swamp the others.
    labels = np.where(mended.any(0), labels.clip(*np.outer([-1e6, 1e6], np.ptp(mended, 0))), labels)
    predicted, deviation = np.empty_like(labels), np.empty_like(labels)
    for _ in range(_ROUNDS):
        errors = np.array([np.abs(kernel.left_out(mended)).mean(1) for kernel in kernels])
        for target, own in enumerate(labels.T):
            kernel, ridge = divmod(int(errors[..., target].argmin()), len(_RIDGES))
            found = _search(kernels[kernel].precision(ridge), own, doubted, limit)
            predicted[:, target], deviation[:, target] = found
        mended = np.where(np.abs(labels - predicted) > limit * deviation, predicted, labels)
    # Accidents are independent, so doubted labels that predict each other are a rare kind.
    together = np.array([kernel.left_out(labels) for kernel in kernels]).reshape(-1, *labels.shape)
    best = together[np.abs(together).mean(1).argmin(0), :, np.arange(labels.shape[1])].T
    is_vouched = np.abs(best) < 0.5 * np.abs(labels - predicted)
    return Residuals(predicted + centre, np.where(is_vouched, np.inf, deviation))


def _search(precision: np.ndarray, labels: np.ndarray, doubted: int, limit: float) -> Residuals:
    """Set the worst labels aside one by one, then take back all that the rest can explain."""
    aside = np.zeros(len(labels), bool)
    for _ in range(doubted):
        residuals, spread = _held_out(precision, labels, aside)
        aside[np.where(aside, -1, np.abs(residuals) / spread).argmax()] = True
    while True:
        residuals, spread = _held_out(precision, labels, aside)
        predicted, sizes = labels - residuals, np.abs(residuals) / spread
        trend = error_trend(predicted[~aside], sizes[~aside], (~aside).sum())
        scale = np.interp(predicted, *trend)
        size = np.quantile((sizes / scale)[~aside], 0.9) / _NORMAL_Q90
        deviation = spread * scale * size
        explained = aside & (np.abs(residuals) <= limit * deviation)
        if not explained.any():
            return Residuals(predicted, deviation)
        aside &= ~explained


def _held_out(
    precision: np.ndarray, labels: np.ndarray, aside: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's residual and its relative deviation, from all other rows that are not ``aside``.

    With A the precision and S the rows aside, their residuals are A_SS^-1 (A y)_S, and the others
    are left out of the Schur complement of A_SS.
    """
    columns, duals = precision[:, aside], precision @ labels
    covariance = np.linalg.inv(columns[aside])
    own = covariance @ duals[aside]
    diagonal = precision.diagonal() - ((columns @ covariance) * columns).sum(1)
    diagonal[aside] = 1 / covariance.diagonal()
    residuals = (duals - columns @ own) / diagonal
    residuals[aside] = own
    return residuals, diagonal**-0.5
