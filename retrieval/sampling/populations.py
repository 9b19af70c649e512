"""One run's particles, and the stages of sequential Monte Carlo that move them."""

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

from fdiv.compiling import tuned_jit
from retrieval.sampling.mixtures import Mixture, log_density

LogLikelihood = Callable[[Any], Any]
MOST_STAGES = 300
_TARGET_ESS = 0.75
_MOST_STEPS = 10
# Steps go on until a particle's correlation with where it was falls to about this.
_AUTOCORRELATION = 0.5
_ACCEPTANCE = 0.3
LOG_ZERO = -1e30
_resample = jax.jit(resampling.systematic, static_argnums=2)


def population_size(particles: int) -> int:
    """For each of two runs that share these particles, in whole blocks of a likelihood's points."""
    return 200 * -(-particles // 500)


class _Particles(NamedTuple):
    position: Array
    log_start: Array  # the log density that the run starts from
    log_ratio: Array  # the log of prior times likelihood, over that density


class Population:
    """Draws from ``start``, in probit space, with steps that are tuned as they go.

    The likelihood is called between the compiled parts of a step, not within them, so that it is
    compiled once for all its uses.

    Attributes:
        increase: the next step in the tempering power, for which the particles are now weighted.
        log_evidence: what that step adds.
        autocorrelation: the largest correlation of a coordinate before and after the last stage.
        evaluations: of the likelihood, so far.
    """

    def __init__(
        self, log_likelihood: LogLikelihood, start: Mixture, count: int, seed: list[int]
    ) -> None:
        self.log_likelihood, self.start = log_likelihood, start
        self.random, self.evaluations = np.random.default_rng(seed), 0
        never, weights = np.full(count, LOG_ZERO, "f4"), np.full(count, 1 / count, "f4")
        nowhere: Any = np.zeros((count, start.means.shape[1]), "f4"), never, never
        self.state = jax.device_put(base.SMCState(_Particles(*nowhere), weights, {}))
        # One step of infinite size is a fresh draw.
        self.size, self.steps = np.inf, 1
        self._stage(start, 0.0, -np.inf)
        self.size, self.steps = 1.0, 5

    @property
    def positions(self) -> np.ndarray:
        return np.asarray(self.state.particles.position)

    @property
    def log_ratios(self) -> np.ndarray:
        return np.asarray(self.state.particles.log_ratio, float)

    @property
    def possible_fraction(self) -> float:
        return float((np.asarray(self.state.particles.log_ratio) > LOG_ZERO).mean())

    def place(self, positions: np.ndarray) -> None:
        """Put the particles at these positions, with equal weights."""
        positions = positions.astype(np.float32)
        log_start = np.asarray(log_density(self.start, positions))
        log_posterior = (
            self.log_likelihood(scipy.special.ndtr(positions)) - (positions**2).sum(1) / 2
        )
        log_ratio = np.fmax(log_posterior - log_start, LOG_ZERO).astype(np.float32)
        particles = _Particles(*jax.device_put((positions, log_start, log_ratio)))
        self.state = self.state._replace(particles=particles)
        self.evaluations += len(positions)
        self.keep(np.ones(len(positions)))

    def keep(self, alive: np.ndarray) -> None:
        self.state = self.state._replace(weights=jnp.asarray((alive / alive.sum()).astype("f4")))

    def move(self, guide: Mixture, power: float, floor: float = -np.inf) -> None:
        """Resample, step within ``guide`` at this power and above a floor, and weigh anew."""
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
                particles, rate = _decide(particles, *proposed, values, power, floor)
                accepted.append(rate)
            return particles, accepted

        def weigh(particles: _Particles) -> Array:
            increase, log_weights = _weigh(particles.log_ratio, power)
            self.increase = float(increase)
            return log_weights

        key = jax.random.key(self.random.integers(2**31))
        self.state, info = base.step(key, self.state, update, weigh, _resample)
        self.log_evidence = float(info.log_likelihood_increment)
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


@jax.jit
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


@jax.jit
def _weigh(log_ratio: Array, power: Array) -> tuple[Array, Array]:
    """The increase that keeps enough of the possible particles effective, and the log weights."""
    target = jnp.log(_TARGET_ESS * (log_ratio > LOG_ZERO).sum())
    relative = log_ratio - log_ratio.max()

    # It is solved in the logarithm, since the first increases can be as small as 1e-10.
    def surplus(log_increase: Array) -> Array:
        return ess.log_ess(jnp.exp(log_increase) * relative) - target

    most = jnp.log(jnp.maximum(1 - power, 1e-12))
    increase = jnp.where(power < 1, jnp.exp(solver.dichotomy(surplus, most - 40, most)), 0)
    return increase, increase * log_ratio
