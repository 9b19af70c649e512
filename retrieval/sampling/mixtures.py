"""Gaussian mixtures that stand in for a posterior, to draw from and to move within."""

import warnings
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from retrieval.sampling.warps import Warp

_MOST_COMPONENTS = 12
_TWIN_WEIGHT, _WIDE_WEIGHT, _WIDENING = 0.4, 0.1, 1.8


def components_for(
    points: float, dimensions: int, fewest: int = 3, most: int = _MOST_COMPONENTS
) -> int:
    """As many as this many independent points support."""
    return int(np.clip(points // (6 * dimensions), fewest, most))


class Mixture(NamedTuple):
    """Always of one shape, with unused components at no weight, so that all share a compilation.

    Attributes:
        warp: to the space in which the components are Gaussian.
        log_weights: (components,).
        means: (components, dimensions).
        roots: (components, dimensions, dimensions) lower Cholesky factors of the covariances.
        inverse_roots: their inverses.
        log_volumes: (components,) their log determinants.
    """

    warp: Warp
    log_weights: Array
    means: Array
    roots: Array
    inverse_roots: Array
    log_volumes: Array

    @classmethod
    def of(
        cls, warp: Warp, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> Self:
        filled = np.arange(2 * _MOST_COMPONENTS + 1).clip(max=len(weights) - 1)
        log_weights = np.full(len(filled), -np.inf)
        log_weights[: len(weights)] = np.log(weights / weights.sum())
        roots = np.linalg.cholesky(covariances)[filled]
        log_volumes = np.log(roots.diagonal(axis1=1, axis2=2)).sum(1)
        parts = warp, log_weights, means[filled], roots, np.linalg.inv(roots), log_volumes
        return cls(*jax.device_put(jax.tree.map(np.float32, parts)))

    @classmethod
    def standard(cls, dimensions: int) -> Self:
        warp = Warp.identity(dimensions)
        return cls.of(warp, np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None])

    @classmethod
    def fit(cls, points: np.ndarray, components: int, seed: int) -> Self:
        """Each component gets a wider twin, and the whole another, to keep the tails in reach."""
        warp, points = Warp.fit(points)
        mean, identity = points.mean(0, dtype=float), np.eye(points.shape[1])
        root = np.linalg.cholesky(np.cov(points.T) + 1e-12 * identity)
        fitted = GaussianMixture(components, reg_covar=0.01, tol=0.01, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted.fit(np.linalg.solve(root, (points - mean).T).T.astype("f4"))
        weights = np.concatenate([fitted.weights_, _TWIN_WEIGHT * fitted.weights_, [_WIDE_WEIGHT]])
        means = np.concatenate([fitted.means_, fitted.means_, 0 * mean[None]]) @ root.T + mean
        shapes = fitted.covariances_.astype(float)
        shapes = np.concatenate([shapes, _WIDENING * shapes, _WIDENING * identity[None]])
        return cls.of(warp, weights, means, root @ shapes @ root.T)

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(count, dimensions) independent points."""
        own = jax.device_get(self)
        component = random.choice(len(own.means), count, p=softmax(own.log_weights.astype(float)))
        noise = random.standard_normal((count, own.means.shape[1]), np.float32)
        warped = own.means[component] + np.einsum("pij,pj->pi", own.roots[component], noise)
        return np.asarray(own.warp.back(warped, np), np.float32)

    def _memberships(self, warped: Array) -> Array:
        """(points, components) log densities times weights, without the factor of 2 pi."""
        centred = warped[None] - self.means[:, None]
        whitened = jnp.matmul(centred, self.inverse_roots.mT, precision="highest")
        return (self.log_weights - self.log_volumes)[None] - (whitened**2).sum(2).T / 2

    def log_density(self, points: Array) -> Array:
        warped, log_slope = self.warp.forward(points)
        return logsumexp(self._memberships(warped), axis=1) + log_slope

    def step(self, key: Array, points: Array, size: ArrayLike) -> Array:
        """A preconditioned Crank-Nicolson step for each point, within a component that holds it.

        The step leaves the mixture unchanged. Its length varies around ``size``; at 1 it forgets
        the point and is a fresh draw from the whole mixture, which is how points change modes.
        """
        warped, _ = self.warp.forward(points)
        draws, choices = jax.random.split(key)
        noise = jax.random.normal(draws, (len(points), points.shape[1] + 1), points.dtype)
        reach = jnp.minimum(size * jnp.exp(0.7 * noise[:, :1]), 1)
        odds = jnp.where(reach == 1, self.log_weights[None], self._memberships(warped))
        component = jax.random.categorical(choices, odds)
        mean = self.means[component]
        jump = (self.roots[component] * noise[:, None, 1:]).sum(2)
        return self.warp.back(mean + jnp.sqrt(1 - reach**2) * (warped - mean) + reach * jump)


log_density = jax.jit(Mixture.log_density)
