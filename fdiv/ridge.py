"""Ridge regression, tuned by leaving out each group, and the CNN's linear path that it makes."""

from typing import NamedTuple, Self

import numpy as np

from fdiv.splits import grouped_folds
from fdiv.targets import label_patterns, spread
from fdiv.treatments import TREATMENTS, fewest_channels, treated

# These are fractions of the spectra's total sum of squares.
_RIDGES = np.logspace(-9, 0.5, 20)
# The kernel's eigenvalue for a constant, which is so large that the intercept is as good as free.
_INTERCEPT = 1e3
# These treatments are also tried with each channel standardised.
_STANDARDISED = ("raw", "snv", "d1:11", "d2:25")
# A treatment's weight goes as its mean squared error to this power.
_WEIGHT_POWER, _LEAST_WEIGHT = -8, 0.02
_MOST_ROWS = 1500


class LinearPath(NamedTuple):
    """A weighted average of ridge regressions, each on its own treatment of the spectra.

    Attributes:
        coefficients: by treatment, (channels, targets), with the weights in them.
        intercept: (targets,).
        best: the treatment with the lowest errors.
    """

    coefficients: dict[str, np.ndarray]
    intercept: np.ndarray
    best: str

    @classmethod
    def fit(
        cls, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The path, and (rows, targets) each row's prediction when its group is left out.

        A large table is fitted on about 1500 rows, so that the others are left out already.
        """
        used = grouped_folds(groups, labels, -(-len(labels) // _MOST_ROWS), seed=0) == 0
        unseen = np.isnan(labels[used]).all(0)
        used |= np.isin(groups, groups[~np.isnan(labels[:, unseen]).all(1)])
        names, fits = [], []
        for name in (one for one in TREATMENTS if fewest_channels(one) <= spectra.shape[1]):
            features = treated(spectra[used], name)
            scales = [np.ones(spectra.shape[1])]
            if name in _STANDARDISED:
                deviations = spread(features)
                scales.append(1 / np.where(deviations > 0, deviations, np.inf))
            names += [name] * len(scales)
            fits += [_ridge(features, scale, labels[used], groups[used]) for scale in scales]
        coefficients, intercepts, residuals = map(np.array, zip(*fits, strict=True))
        errors = np.nanmean(residuals**2, 1) + 1e-30
        weights = (errors / errors.min(0)) ** _WEIGHT_POWER
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum(0)
        by_name = {
            name: np.einsum("ft,fct->ct", weights * np.equal(names, name)[:, None], coefficients)
            for name, weight in zip(names, weights, strict=True)
            if weight.any()
        }
        path = cls(by_name, (weights * intercepts).sum(0), names[np.log(errors).sum(1).argmin()])
        predictions = path(spectra)
        left_out = labels[used] - np.einsum("ft,frt->rt", weights, residuals)
        predictions[used] = np.where(np.isnan(left_out), predictions[used], left_out)
        return path, predictions

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        parts = (treated(spectra, name) @ own for name, own in self.coefficients.items())
        return sum(parts, self.intercept)


def _ridge(
    features: np.ndarray, scale: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, intercepts and left-out residuals, at each target's best ridge."""
    scaled = (features - features.mean(0)) * scale
    scaled /= (size := np.linalg.norm(scaled) or 1.0)
    kernel = scaled @ scaled.T + _INTERCEPT / len(scaled)
    duals, residuals = np.zeros_like(labels), labels * np.nan
    for rows, targets in label_patterns(labels):
        cells = np.ix_(rows, targets)
        duals[cells], residuals[cells] = best_ridge(
            kernel[np.ix_(rows, rows)], labels[cells], groups[rows], _RIDGES
        )
    coefficients = (scale / size)[:, None] * (scaled.T @ duals)
    return coefficients, np.nanmean(labels - features @ coefficients, 0), residuals


def best_ridge(
    kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """:func:`leave_groups_out` as (rows, targets), at the ridge that serves each target best."""
    duals, residuals = leave_groups_out(kernel, labels, groups, ridges)
    best = (residuals**2).sum(1).argmin(0), slice(None), np.arange(labels.shape[1])
    return duals[best].T, residuals[best].T


def leave_groups_out(
    kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients, and each row's residual when its group is left out, without refitting.

    With A = (K + ridge)^-1 the coefficients are c = A y, and a group's residuals are A_gg^-1 c_g.
    Both results are (ridges, rows, targets).
    """
    eigenvalues, vectors = np.linalg.eigh(kernel)
    inverses = 1 / (eigenvalues.clip(0) + ridges[:, None])
    duals = vectors @ (inverses[..., None] * (vectors.T @ labels))
    residuals = np.empty_like(duals)
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(member, kind="stable")
    for size in np.unique(sizes):
        rows = order[sizes[member[order]] == size].reshape(-1, size)
        own = vectors[rows]
        if size == 1:
            residuals[:, rows] = duals[:, rows] / (inverses @ own[:, 0].T ** 2)[..., None, None]
        else:
            blocks = np.array([(own * inverse) @ own.mT for inverse in inverses])
            residuals[:, rows] = np.linalg.solve(blocks, duals[:, rows])
    return duals, residuals
