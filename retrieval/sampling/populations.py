"""One run's particles, and the stages of sequential Monte Carlo that move them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from blackjax.mcmc import proposal
from blackjax.smc import base, ess, resampling, solver
from jax import Array
from jax.scipy.special import ndtr

from fdiv.compiling import quick_jit, tuned_jit
from retrieval.sampling.mixtures import Mixture, log_density

LogLikelihood = Callable[[Any], Any]
# A likelihood can count on whole blocks of this many points, and be compiled for one.
BLOCK = 200
MOST_STAGES = 300
_TARGET_ESS = 0.75
_MOST_STEPS = 10
# Steps go on until a particle's correlation with where it was falls to about this.
_AUTOCORRELATION = 0.5
_ACCEPTANCE = 0.3
LOG_ZERO = -1e30
_resample = jax.jit(resampling.systematic, static_argnums=2)


def population_size(particles: int) -> int:
    """For each of two runs that share these particles, in whole blocks."""
    return BLOCK * math.ceil(particles / 2 / BLOCK)


def log_posterior(log_likelihood: LogLikelihood, positions: np.ndarray) -> np.ndarray:
    """The log of prior times likelihood in probit space, without the factor of 2 pi."""
    values = log_likelihood(scipy.special.ndtr(positions)) - (positions**2).sum(1) / 2
    return np.fmax(np.asarray(values, float), LOG_ZERO)


class _Particles(NamedTuple):
    position: Array
    log_start: Array  # the log density that the run starts from
    log_ratio: Array  # the log of prior times likelihood, over that density


class Population:
    """Particles in probit space, with steps that are tuned as they go.

    They begin as ``count`` draws from ``start``, or at the given ``positions``.

    The likelihood is called between the compiled parts of a step, not within them, so that it is
    compiled once for all its uses.

    Attributes:
        autocorrelation: the largest correlation of a coordinate before and after the last stage.
        evaluations: of the likelihood, so far.
    """

    def __init__(
        self,
        log_likelihood: LogLikelihood,
        start: Mixture,
        count: int,
        seed: list[int],
        positions: np.ndarray | None = None,
    ) -> None:
        self.log_likelihood, self.start = log_likelihood, start
        self.random, self.evaluations = np.random.default_rng(seed), count
        self.size, self.steps = 1.0, 5
        positions = start.draw(count, self.random) if positions is None else positions
        log_start = np.asarray(log_density(start, positions))
        log_ratio = (log_posterior(log_likelihood, positions) - log_start).astype("f4")
        particles: Any = positions, log_start, log_ratio
        weights = np.full(count, 1 / count, "f4")
        self.state = jax.device_put(base.SMCState(_Particles(*particles), weights, {}))

    @property
    def positions(self) -> np.ndarray:
        return np.asarray(self.state.particles.position)

    @property
    def log_ratios(self) -> np.ndarray:
        return np.asarray(self.state.particles.log_ratio, float)

    def temper(self, power: float) -> tuple[float, float]:
        """Weigh the particles for a higher power. Gives that, and what it adds to the evidence."""
        increase = float(quick_jit(_increase)(self.state.particles.log_ratio, np.float32(power)))
        log_weights = increase * self.log_ratios
        self.keep(scipy.special.softmax(log_weights))
        higher = 1.0 if power + increase > 1 - 1e-6 else power + increase
        return higher, float(scipy.special.logsumexp(log_weights) - np.log(len(log_weights)))

    def keep(self, weights: np.ndarray) -> None:
        """Make the next move start from particles that are picked by these weights."""
        weights = (weights / weights.sum()).astype("f4")
        self.state = self.state._replace(weights=jnp.asarray(weights))

    def move(self, guide: Mixture, power: float, floor: float = -np.inf) -> None:
        """Resample, and step within ``guide`` at this power and above a floor."""
        before = self.positions
        info = self._stage(guide, power, floor)
        ends = before[np.asarray(info.ancestors)], self.positions
        first, last = (end - end.mean(0, dtype=float) for end in ends)
        scale = first.std(0) * last.std(0)
        each = np.divide((first * last).mean(0), scale, out=np.ones_like(scale), where=scale > 0)
        self.autocorrelation = float(each.max())
        self.size = min(1.5, self.size * np.exp(2 * (np.mean(info.update_info) - _ACCEPTANCE)))
        wanted = (
            self.steps
            * np.log(_AUTOCORRELATION)
            / np.log(np.clip(self.autocorrelation, 0.01, 0.99))
        )
        self.steps = int(np.clip(np.sqrt(self.steps * wanted) + 0.5, 3, _MOST_STEPS))

    def _stage(self, guide: Mixture, power: float, floor: float) -> base.SMCInfo:
        size, power, floor = np.array([self.size, power, floor], "f4")

        def update(keys: Array, particles: _Particles, _: Any) -> tuple[_Particles, Any]:
            accepted = []
            for step in range(self.steps):
                cube, *proposed = tuned_jit(_propose, ())(
                    self.start, guide, particles, size, keys, step
                )
                values = self.log_likelihood(cube)
                particles, rate = quick_jit(_decide)(particles, *proposed, values, power, floor)
                accepted.append(rate)
            return particles, accepted

        def weigh_equally(particles: _Particles) -> Any:
            return np.zeros(len(particles.position), "f4")

        key = jax.random.key(self.random.integers(2**31))
        self.state, info = base.step(key, self.state, update, weigh_equally, _resample)
        self.evaluations += self.steps * len(self.state.weights)
        return info


def _propose(
    start: Mixture, guide: Mixture, old: _Particles, size: Array, keys: Array, step: int
) -> tuple[Array, _Particles, Array, Array]:
    """New points in the cube, as particles without their likelihood, their log odds, and keys."""
    position = guide.step(jax.random.fold_in(keys[0], step), old.position, size)
    log_start = start.log_density(position)
    new = _Particles(position, log_start, -(position**2).sum(1) / 2 - log_start)
    odds = log_start - old.log_start + guide.log_density(old.position) - guide.log_density(position)
    return ndtr(position), new, odds, jax.vmap(jax.random.fold_in, (0, None))(keys, -1 - step)


def _decide(
    old: _Particles,
    new: _Particles,
    odds: Array,
    keys: Array,
    log_likelihood: Array,
    power: Array,
    floor: Array,
) -> tuple[_Particles, Array]:
    ratio = jnp.fmax(new.log_ratio + log_likelihood, LOG_ZERO).astype(odds.dtype)
    odds = jnp.where(ratio > floor, odds + power * (ratio - old.log_ratio), -jnp.inf)
    chosen, (took, *_) = jax.vmap(proposal.static_binomial_sampling)(
        keys, odds, old, new._replace(log_ratio=ratio)
    )
    return chosen, took.mean()


def _increase(log_ratio: Array, power: Array) -> Array:
    """The most that the power can rise by, and keep enough of the possible particles effective."""
    target = jnp.log(_TARGET_ESS * (log_ratio > LOG_ZERO).sum())
    relative = log_ratio - log_ratio.max()

    # It is solved in the logarithm, since the first increases can be as small as 1e-10.
    def surplus(log_increase: Array) -> Array:
        return ess.log_ess(jnp.exp(log_increase) * relative) - target

    most = jnp.log(jnp.maximum(1 - power, 1e-12))
    return jnp.exp(solver.dichotomy(surplus, most - 40, most))
