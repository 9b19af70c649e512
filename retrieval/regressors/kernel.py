"""Kernel ridge regression, tuned and averaged over views of the spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from fdiv.ridge import best_ridge
from fdiv.targets import label_patterns
from retrieval.preprocessing.steps import Chain
from retrieval.regressors.base import (
    Data,
    StandardisingRegressor,
    check_counts,
    overall,
    sample_rows,
)
from retrieval.regressors.blending import blend_weights, describe_blend
from retrieval.regressors.folds import stopping_rows
from retrieval.regressors.rbf import LowRank, kernel_sum, squared_distances
from retrieval.regressors.views import views_of

# Up to this many rows the kernel matrix is exact, and every group is left out in turn.
EXACT_ROWS = 2000
_SCREENING_ROWS = 700
# Views have unit variance, so the first kernel is nearly linear and the last is local.
_GAMMAS = (0.002, 0.015, 0.1, 0.5)
_RIDGES = np.logspace(1, -7, 17)  # times min(gamma, 1), the size of the kernel's linear term


class _Fit(NamedTuple):
    view: Chain  # fitted
    gamma: float
    centres: np.ndarray  # row numbers
    coefficients: np.ndarray  # (centres, targets)
    offset: np.ndarray  # (targets,)
    residuals: np.ndarray  # (rows, targets) out of sample, or NaN

    def error(self) -> float:
        squares = np.nan_to_num(self.residuals) ** 2
        return overall(squares.sum(0))


@dataclass(eq=False, repr=False, kw_only=True)
class KernelRidge(StandardisingRegressor):
    """An average of RBF kernel ridge models, chosen for each target by grouped validation.

    Every view is tried at four widths. Past 700 rows that is done on a sample, and the best few are
    fitted to all. Past 2000 those have low rank, and are tuned on rows set aside.

    Args:
        max_rank: of the kernel matrix, past 2000 rows.
        random_state: seeds its centres, and the rows set aside.

    Attributes:
        residuals_: (rows, targets) standardised errors of the average on left-out groups. They
            chose it, so they are a little too small.
    """

    max_rank: int = 2048
    random_state: int | None = 0

    stored = (*StandardisingRegressor.stored, "spectra_", "members_")
    folds = 10
    chooses_transform = True

    def check_parameters(self) -> None:
        check_counts(self, "max_rank")

    def describe(self, targets: Sequence[str]) -> list[str]:
        names = [member["view"]["name"] for member in self.members_]
        weights = np.mean([member["weights"] for member in self.members_], axis=1)
        return [f"Chief views of the spectrum: {describe_blend(names, weights)}"]

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        rows = sample_rows(labels, _SCREENING_ROWS)
        sample = spectra[rows], labels[rows], groups[rows]
        fits = _exact_fits([(view, _GAMMAS) for view in views_of(spectra)], sample)
        data = spectra, labels, groups
        if len(spectra) > EXACT_ROWS:
            fits = [self._low_rank(view, gamma, data) for view, gamma in _shortlist(fits, 2)]
        elif len(spectra) > len(rows):
            fits = _exact_fits([(view, [gamma]) for view, gamma in _shortlist(fits, 4)], data)
        residuals = np.array([fit.residuals for fit in fits])
        weights = blend_weights(residuals, start=3 if len(spectra) == len(rows) else 1)
        self.residuals_ = np.einsum("mt,mrt->rt", weights, residuals)

        used = [(fit, weight) for fit, weight in zip(fits, weights, strict=True) if weight.any()]
        kept = np.unique(np.concatenate([fit.centres for fit, _ in used]))
        self.spectra_ = spectra[kept]
        self.members_: list[dict[str, Any]] = []
        for fit, weight in used:
            member = {"view": fit.view.document(), "gamma": fit.gamma}
            member |= {"centres": np.searchsorted(kept, fit.centres), "weights": weight}
            self.members_.append(member | {"coefficients": fit.coefficients, "offset": fit.offset})

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        total = np.zeros((len(spectra), np.size(self.target_mean_)))
        for member in self.members_:
            view, centres = Chain.restore(member["view"]), self.spectra_[member["centres"]]
            sums = kernel_sum(view(spectra), view(centres), member["gamma"], member["coefficients"])
            total += member["weights"] * (sums + member["offset"])
        return total

    def _low_rank(self, view: Chain, gamma: float, data: Data) -> _Fit:
        spectra, labels, groups = data
        view = view.fit(spectra)
        features = LowRank.fit(view(spectra), gamma, 1e-8, self.max_rank, self.random_state)
        values = np.concatenate(features.blocks, axis=1)[: len(spectra)]
        aside = stopping_rows(groups, labels, self.random_state)
        weights, residuals = np.zeros((values.shape[1], labels.shape[1])), labels * np.nan
        for rows, targets in label_patterns(labels):
            learning, checking = rows[~aside[rows]], rows[aside[rows]]
            gram, moments = _moments(values, labels[:, targets], learning)
            eigenvalues, vectors = scipy.linalg.eigh(gram, driver="evd")
            rotated, ridges = vectors.T @ moments, _RIDGES * min(gamma, 1)
            solutions = [vectors @ (rotated / (eigenvalues.clip(0)[:, None] + r)) for r in ridges]
            errors = labels[checking][:, targets] - values[checking].astype(float) @ solutions
            best = (errors**2).sum(1).argmin(0)
            more_gram, more_moments = _moments(values, labels[:, targets], checking)
            gram, moments = gram + more_gram, moments + more_moments
            for number in np.unique(best):
                chosen = best == number
                residuals[checking[:, None], targets[chosen]] = errors[number][:, chosen]
                system = gram + ridges[number] * np.eye(len(gram))
                weights[:, targets[chosen]] = np.linalg.solve(system, moments[:, chosen])
        return _Fit(view, gamma, features.pivots.ravel(), *features.expansion(weights), residuals)


def _moments(
    values: np.ndarray, labels: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """F^T F and F^T y over some rows, in float64 but a block at a time."""
    gram, moments = np.zeros((values.shape[1],) * 2), np.zeros((values.shape[1], labels.shape[1]))
    for part in np.array_split(rows, 1 + len(rows) // 8192):
        block = values[part].astype(float)
        gram += block.T @ block
        moments += block.T @ labels[part]
    return gram, moments


def _shortlist(fits: list[_Fit], views: int) -> list[tuple[Chain, float]]:
    """The best views at their best widths, and narrower too, since more rows resolve more."""
    best: dict[Chain, float] = {}
    for fit in sorted(fits, key=_Fit.error):
        best.setdefault(fit.view, fit.gamma)
    return [(view, best[view] * factor) for view in list(best)[:views] for factor in (1, 4)]


def _exact_fits(candidates: list[tuple[Chain, Sequence[float]]], data: Data) -> list[_Fit]:
    """A thread for each view, since eigendecompositions this small gain little from several."""
    with threadpool_limits(1):
        jobs = (delayed(_exact)(view, gammas, data) for view, gammas in candidates)
        return [fit for fits in Parallel(-1, require="sharedmem")(jobs) for fit in fits]


def _exact(view: Chain, gammas: Sequence[float], data: Data) -> list[_Fit]:
    """A fit for each gamma, with each target's ridge chosen by leaving out each group."""
    spectra, labels, groups = data
    view = view.fit(spectra)
    features = view(spectra)
    distances, fits = squared_distances(features, features), []
    for gamma in gammas:
        coefficients, residuals = np.zeros_like(labels), labels * np.nan
        for rows, targets in label_patterns(labels):
            kernel, cells = np.exp(-gamma * distances[np.ix_(rows, rows)]), np.ix_(rows, targets)
            ridges = _RIDGES * min(gamma, 1)
            coefficients[cells], residuals[cells] = best_ridge(
                kernel, labels[cells], groups[rows], ridges
            )
        offset = np.zeros(labels.shape[1])
        fits.append(_Fit(view, gamma, np.arange(len(spectra)), coefficients, offset, residuals))
    return fits
