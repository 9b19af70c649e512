"""Importance sampling: fresh draws from a mixture, weighed against the posterior.

No draw is weighed by a mixture that was fitted to it, which would flatter the mixture's tails.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from retrieval.sampling.mixtures import Mixture, log_density
from retrieval.sampling.populations import LOG_ZERO, LogLikelihood, log_posterior
from retrieval.sampling.samples import RUNS, Samples, r_hat


def effective_size(log_weights: np.ndarray) -> float:
    """(sum w)^2 / sum w^2, or 0 if no draw is possible."""
    if not (most := log_weights.max()) > LOG_ZERO / 2:
        return 0.0
    weights = np.exp(log_weights - most)
    return float(weights.sum() ** 2 / (weights**2).sum())


def resampled(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Indices by systematic resampling, which adds the least noise, in a random order."""
    totals, marks = weights.cumsum(), (random.random() + np.arange(count)) / count
    return random.permutation(np.searchsorted(totals, marks * totals[-1]))


class Draws(NamedTuple):
    """(draws, dimensions) positions, with the logs of prior times likelihood over their density."""

    positions: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Draws"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def of(
        cls, log_likelihood: LogLikelihood, mixtures: Sequence[Mixture], count: int, seed: int
    ) -> Self:
        """``count`` from each mixture, weighed against their average, which has fewer gaps."""
        random, parts = np.random.default_rng(seed), []
        for mixture in mixtures:
            positions = mixture.draw(count, random)
            densities = np.array([log_density(one, positions) for one in mixtures], float)
            average = np.logaddexp.reduce(densities) - np.log(len(mixtures))
            parts.append(cls(positions, log_posterior(log_likelihood, positions) - average))
        return cls.joined(parts)

    @classmethod
    def best_pool(cls, rounds: Sequence["Draws"]) -> Self:
        """The latest rounds, with as many of the earlier ones as add to their worth.

        The last two always count, so that a heavy weight goes only once two fits have seen it.
        """
        pools = (cls.joined(rounds[first:]) for first in range(max(len(rounds) - 1, 1)))
        return max(pools, key=lambda pool: pool.effective_size)

    @property
    def effective_size(self) -> float:
        return effective_size(self.log_weights)

    def broadened(self, least: float) -> Self:
        """With the heaviest weights cut down, as little as leaves ``least`` draws counting."""
        ordered = -np.sort(-self.log_weights)
        ranks = np.geomspace(1, min(least + 1, len(ordered)), 20).astype(int) - 1
        for most in ordered[ranks]:
            draws = self._replace(log_weights=np.minimum(self.log_weights, most))
            if draws.effective_size >= least:
                break
        return draws

    def resampled(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self.positions[resampled(softmax(self.log_weights), count, random)]

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each dimension's weighted mean and variance."""
        weights = softmax(self.log_weights)
        mean = weights @ self.positions
        return mean, weights @ (self.positions - mean) ** 2 + 1e-30

    def samples(self, count: int, random: np.random.Generator) -> Samples:
        """For positions in probit space."""
        return self.summary(ndtr(self.resampled(count, random), dtype=float))

    def summary(self, cube: np.ndarray) -> Samples:
        """These samples, which were taken from the draws, with the evidence and diagnostics."""
        draws, size = len(self.log_weights), self.effective_size
        mean, variance = self.moments()
        # Heavy weights in a tail leave a mean less certain than their number suggests.
        errors = softmax(self.log_weights) ** 2 @ (self.positions - mean) ** 2 + 1e-30
        parts = (Draws(*(array[first::RUNS] for array in self)) for first in range(RUNS))
        return Samples(
            cube,
            float(logsumexp(self.log_weights) - np.log(draws)),
            float(np.sqrt(max(1 / max(size, 1) - 1 / draws, 0))),
            r_hat(*np.array([part.moments() for part in parts]).swapaxes(0, 1)),
            float(min(size, (variance / errors).min())),
            draws,
        )
