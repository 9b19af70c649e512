"""The marginal likelihood of a Gaussian process with a weight for each band, and its maximum.

With G = sum_b w_b G_b, where G_b is band b's Gram matrix, and D the squared distances that G
implies, the covariance of the labels is

    K = 1 + linear * G + curved * exp(-gamma * D) + noise * I.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import OptimizeResult, minimize

_BANDS = 32
# The prior of the bands' log weights: its deviation, and the part of its variance that
# neighbours share over a few bands.
_DEVIATION, _SHARED, _BANDS_ALIKE = 2.5, 0.6, 2
# The deviations of the priors of log linear, log curved, log gamma and log noise.
_SCALAR_DEVIATIONS = np.array([4.0, 4.0, 2.0, 4.0])
_SCALARS = len(_SCALAR_DEVIATIONS)
_RATIOS = np.logspace(-2, 10, 25)  # of linear to noise, to start from
_FARTHEST = 14.0  # from the prior's mean, in any logarithm
_MOST_EVALUATIONS = 35
# A search may yet gain this many times what its last two steps did.
_HOPE = 4
# This fraction is added to the diagonal, so that rounding cannot make K indefinite.
JITTER = 1e-11


class Hyperparameters(NamedTuple):
    """``scale`` multiplies each centred channel, so that G is their plain Gram matrix."""

    linear: float
    curved: float
    gamma: float
    noise: float
    scale: np.ndarray

    def covariance(self, features: np.ndarray) -> np.ndarray:
        """K without the noise, for (rows, channels) centred features."""
        scaled = features * self.scale
        gram = scaled @ scaled.T
        distances = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
        return np.asarray(1 + self.linear * gram + self.curved * np.exp(-self.gamma * distances))


class Search(NamedTuple):
    """The logarithms of the four scalars and of the bands' weights, so far and in the prior."""

    cost: float
    point: np.ndarray
    prior_mean: np.ndarray


class Evidence:
    """For (rows, channels) centred features. Symmetric matrices are kept as one triangle."""

    def __init__(self, features: np.ndarray) -> None:
        bands = np.array_split(features, min(_BANDS, features.shape[1]), axis=1)
        self.sizes = [band.shape[1] for band in bands]
        self.count = len(features)
        self.rows, self.columns = np.tril_indices(self.count)
        self.diagonal = np.flatnonzero(self.rows == self.columns)
        self.flat = self.rows * self.count + self.columns
        self.grams = np.array([(band @ band.T).take(self.flat) for band in bands])
        # At weights of 1 the bands are halfway from as given to equal, and their variance is 1.
        variances = self.grams[:, self.diagonal].mean(1)
        self.units = (variances + (1e-6 * variances.mean() or 1.0)) ** -0.5
        self.units /= self.units @ variances or 1.0
        self.grams *= self.units[:, None]
        self.eigenvalues, self.vectors = np.linalg.eigh(self._square(self.grams.sum(0)), "L")

        apart = np.abs(np.subtract.outer(*[np.arange(len(bands))] * 2))
        correlation = (1 - _SHARED) * (apart == 0) + _SHARED * np.exp(-apart / _BANDS_ALIKE)
        self.prior_precision = np.diag(np.append(_SCALAR_DEVIATIONS**-2, np.zeros(len(bands))))
        self.prior_precision[_SCALARS:, _SCALARS:] = np.linalg.inv(correlation) / _DEVIATION**2

    def start(self, labels: np.ndarray) -> Search:
        """Near the best ridge regression, for standardised labels."""
        variances = 1 + _RATIOS[:, None] * self.eigenvalues.clip(0)
        noises = ((self.vectors.T @ labels) ** 2 / variances).mean(1) + 1e-12
        costs = (self.count * (1 + np.log(noises)) + np.log(variances).sum(1)) / 2
        best = costs.argmin()
        scalars = [np.log(_RATIOS[best] * noises[best]), 0, -2, np.log(noises[best])]
        mean = np.append(scalars, np.zeros(len(self.sizes)))
        point = mean - np.append([0.5, 1, 0, 0.5], np.zeros(len(self.sizes)))
        return Search(costs[best], point, mean)

    def improve(self, search: Search, labels: np.ndarray, to_beat: float) -> Search:
        """Minimise the cost, but give up once it clearly will not fall below ``to_beat``."""
        mean, costs = search.prior_mean, []

        def check(intermediate_result: OptimizeResult) -> None:
            costs.append(cost := intermediate_result.fun)
            if len(costs) > 2 and cost - _HOPE * (costs[-3] - cost) > to_beat:
                raise StopIteration

        found = minimize(
            self.cost,
            search.point,
            (labels, mean),
            method="L-BFGS-B",
            jac=True,
            bounds=np.column_stack([mean - _FARTHEST, mean + _FARTHEST]),
            callback=check,
            options={"maxfun": _MOST_EVALUATIONS, "ftol": 1e-4, "maxcor": 30},
        )
        return Search(float(found.fun), found.x, mean)

    def hyperparameters(self, search: Search) -> Hyperparameters:
        linear, curved, gamma, noise, *weights = np.exp(search.point)
        scale = np.repeat(np.sqrt(weights * self.units), self.sizes)
        return Hyperparameters(linear, curved, gamma, noise, scale)

    def cost(
        self, point: np.ndarray, labels: np.ndarray, prior_mean: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Minus the log posterior, up to a constant, and its gradient.

        With a = K^-1 y, the likelihood's part changes by <K^-1 - a a^T, dK> / 2.
        """
        (linear, curved, gamma, noise), weights = np.split(np.exp(point), [_SCALARS])
        gram = weights @ self.grams
        lengths = gram[self.diagonal]
        distances = lengths[self.rows] + lengths[self.columns] - 2 * gram
        curve = curved * np.exp(-gamma * distances)
        covariance = 1 + linear * gram + curve
        covariance[self.diagonal] += noise + JITTER * covariance[self.diagonal]
        # LAPACK works by columns, so it is given the transpose and its upper triangle.
        factor, failed = lapack.dpotrf(self._square(covariance).T, clean=False, overwrite_a=True)
        if failed:
            return 1e10, np.zeros_like(point)
        duals = lapack.dpotrs(factor, labels)[0]
        pull = self.prior_precision @ (point - prior_mean)
        cost = np.log(factor.diagonal()).sum() + (labels @ duals + pull @ (point - prior_mean)) / 2

        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T.take(self.flat)
        # An entry off the diagonal stands for two.
        by_entry = inverse - duals[self.rows] * duals[self.columns]
        by_entry[self.diagonal] /= 2
        by_curve = by_entry * curve
        by_gram = linear * by_entry + 2 * gamma * by_curve
        sums = np.bincount(self.rows, by_curve) + np.bincount(self.columns, by_curve)
        by_gram[self.diagonal] -= gamma * sums
        scalars = [
            linear * by_entry @ gram,
            by_curve.sum(),
            -gamma * by_curve @ distances,
            noise * by_entry[self.diagonal].sum(),
        ]
        return float(cost), np.append(scalars, weights * (self.grams @ by_gram)) + pull

    def _square(self, triangle: np.ndarray) -> np.ndarray:
        square = np.zeros(self.count**2)
        square[self.flat] = triangle
        return square.reshape(self.count, self.count)
