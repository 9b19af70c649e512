"""Gaussian residuals, with linear terms integrated out and any amount of white noise added."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import logsumexp
from scipy.linalg import null_space

from retrieval.transit.forward.priors import Prior, Pytree, Uniform

# The noise's cells are even in the logarithm. This many times the root of the number of points
# makes each about a standard deviation of the narrowest posterior.
_CELLS = 12
_WIDEST_TO_NARROWEST_CELL = 1e4


class Gaussian(Pytree):
    """Residuals ~ N(design @ terms, covariance + extra^2 I), under a flat prior on the terms.

    Covariances are kept by their eigenvectors, which white noise leaves as they are. Integrating
    over the terms leaves the density of what the design cannot explain.

    Attributes:
        design: (points, terms).
        variances: (points,) the covariance's eigenvalues.
        basis: (points, points) its eigenvectors, as columns.
        unexplained_variances: (points - terms,) likewise, at right angles to the design.
        unexplained_basis: (points, points - terms).
        log_volume: the log of the volume that a unit cube of the terms spans.
    """

    design: Array
    variances: Array
    basis: Array
    unexplained_variances: Array
    unexplained_basis: Array
    log_volume: Array

    @classmethod
    def of(cls, covariance: np.ndarray, design: np.ndarray) -> Self:
        rest = null_space(design.T) if design.size else np.eye(len(design))
        variances, basis = np.linalg.eigh(rest.T @ covariance @ rest)
        log_volume = np.linalg.slogdet(design.T @ design).logabsdet / 2
        parts = design, *np.linalg.eigh(covariance), variances, rest @ basis, log_volume
        return cls(*(jnp.asarray(part, "f4") for part in parts))

    def covariance(self, extra: float) -> np.ndarray:
        basis = np.asarray(self.basis, float)
        return basis * (np.asarray(self.variances, float) + extra**2) @ basis.T

    def solve(self, vector: Array, extra: Array) -> Array:
        """The inverse of the covariance, times a (points,) vector."""
        return _product(self.basis, _product(vector, self.basis) / (self.variances + extra**2))

    def log_likelihoods(self, residuals: Array, extras: Array) -> Array:
        """For each of these (extras,) amounts of white noise."""
        variances = self.unexplained_variances[:, None] + extras[None] ** 2
        squares = _product(_product(residuals, self.unexplained_basis) ** 2, 1 / variances)
        return -(squares + jnp.log(2 * jnp.pi * variances).sum(0)) / 2 - self.log_volume

    def summed(self, residuals: Array, prior: Prior, draw: Array) -> tuple[Array, Array]:
        """The log likelihood summed over the extra noise's prior, and a sample of that noise.

        The uniform ``draw`` picks the sample from the posterior. It is given as the prior's cdf.
        """
        cells = round(_CELLS * len(residuals) ** 0.5)
        edges = np.linspace(0, 1, cells + 1, dtype="f4")
        if isinstance(prior, Uniform):
            edges = (_WIDEST_TO_NARROWEST_CELL**edges - 1) / (_WIDEST_TO_NARROWEST_CELL - 1)
        extras = prior.quantile((edges[1:] + edges[:-1]) / 2)
        logs = np.log(np.diff(edges)) + self.log_likelihoods(residuals, extras)
        weights = jnp.exp(logs - (total := logsumexp(logs)))
        # On a CPU this product is faster than cumsum.
        above = _product(jnp.tri(cells, dtype="f4"), weights)
        passed = (draw * above[-1] - (above - weights)) / jnp.maximum(weights, 1e-30)
        return total, (passed.clip(0, 1) * np.diff(edges)).sum()

    def terms(self, residuals: Array, extra: Array, scores: Array) -> Array:
        """A sample of their posterior, given (terms,) standard normal ``scores``."""
        spread = jnp.sqrt(self.variances + extra**2)
        design = _product(self.basis.T, self.design) / spread[:, None]
        root = jnp.linalg.cholesky(_product(design.T, design))
        pull = _product(_product(residuals, self.basis) / spread, design)
        return solve_triangular(root.T, solve_triangular(root, pull, lower=True) + scores)


def _product(first: Array, second: Array) -> Array:
    return jnp.matmul(first, second, precision="highest")
