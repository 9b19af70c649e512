"""Sequential Monte Carlo for a prior that is uniform on the unit cube.

Particles live in probit space, where that prior is a standard normal. Two nested runs explore it:
tempering from the prior would miss the posterior, since a noise term that is fitted makes poor
and good fits equally likely at one temperature. A Gaussian mixture is fitted to what they find,
and four runs temper from it to the posterior. That is repeated until the runs, taken together,
are worth as many independent samples as one has particles.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from blackjax.mcmc import proposal
from blackjax.smc import base, ess, resampling, solver
from jax import Array, lax
from jax.scipy.special import ndtr
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from fdiv.compiling import tuned_jit
from retrieval.errors import InputError
from retrieval.transit.mixtures import MOST_COMPONENTS, Mixture

RUNS = 4
_EXPLORING_RUNS = 2
_KEPT_SWEEPS = 3
_MOST_ROUNDS = 8
_MOST_DRIFT = 0.4  # standard deviations
_TARGET_ESS = 0.75
# A quarter of the particles survive each nested stage, or up to half to make this many: fewer
# lose a narrow mode to a broad one.
_SURVIVORS = 250
_EXPLORING_COMPONENTS = 4
_MOST_STAGES = 300
_MOST_STEPS = 10
# Steps go on until a particle keeps about this much memory of where it was.
_MEMORY = 0.5
_ACCEPTANCE = 0.3
_NEVER = -1e30
IMPOSSIBLE = (
    "Almost no atmosphere within the priors is possible: each is unbound, or its gases add up to "
    "more than 1. Check the planet's mass (Jupiters) and radius, and the priors."
)


class Samples(NamedTuple):
    """Equally weighted points of the posterior, with the evidence and how far to trust both.

    Attributes:
        cube: (samples, dimensions).
        log_evidence: natural.
        log_evidence_error: the standard error, from the runs' spread.
        r_hat: the worst dimension's deviation over all runs against that within one.
        effective_size: how many independent samples these are worth, in the worst dimension.
        evaluations: of the likelihood.
    """

    cube: np.ndarray
    log_evidence: float
    log_evidence_error: float
    r_hat: float
    effective_size: float
    evaluations: int

    @property
    def converged(self) -> bool:
        return self.r_hat < 1.05 and self.effective_size >= 200 and self.log_evidence_error < 0.5


class _Particles(NamedTuple):
    position: Array
    log_ratio: Array  # of prior times likelihood to the density that the run starts from


class _Report(NamedTuple):
    increase: Array  # of the ratio's power
    log_evidence: Array  # what that adds
    acceptance: Array
    memory: Array  # the largest correlation of a coordinate before and after the steps


class _Run(NamedTuple):
    positions: np.ndarray
    log_evidence: float
    memory: float
    evaluations: int


def sample(
    log_likelihood: Any,
    dimensions: int,
    particles: int = 1000,
    seed: int = 0,
    advance: Callable[[float], None] = lambda share: None,
) -> Samples:
    """Sample the posterior, and find its evidence.

    Args:
        log_likelihood: a callable pytree, from (points, dimensions) to numbers or -infinity.
        dimensions: of the cube.
        particles: in each run.
        seed: the same one gives the same samples.
        advance: called with shares of the work that add up to 1.
    """
    # This compiles, once, before each run takes a core.
    drawn, _ = _draw(log_likelihood, Mixture.standard(dimensions), particles, jax.random.key(0))
    if (np.asarray(drawn.particles.log_ratio) > _NEVER).mean() < 0.02:
        raise InputError(IMPOSSIBLE)
    with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
        explore = delayed(partial(_explore, log_likelihood, dimensions, particles))
        runs = parallel(explore([seed, 0, number]) for number in range(_EXPLORING_RUNS))
    cube = scipy.special.ndtr(np.concatenate([run.positions for run in runs]), dtype=float)
    found = refine(log_likelihood, cube, particles, particles, seed, advance)
    return found._replace(evaluations=found.evaluations + sum(run.evaluations for run in runs))


def refine(
    log_likelihood: Any,
    cube: np.ndarray,
    particles: int,
    wanted: float,
    seed: int = 0,
    advance: Callable[[float], None] = lambda share: None,
) -> Samples:
    """:func:`sample`, from points that are roughly the posterior, to ``wanted`` effective ones."""
    positions = scipy.special.ndtri(cube.clip(1e-9, 1 - 1e-9), dtype=float)
    evaluations, left, dimensions = 0, 1.0, cube.shape[1]
    with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
        tempered: list[_Run] = []
        for attempt in range(1, _MOST_ROUNDS + 1):
            advance(left := left / 2)
            components = int(np.clip(len(positions) // (40 * dimensions), 2, MOST_COMPONENTS))
            start = Mixture.fit(positions, components, seed)
            temper = delayed(partial(_temper, log_likelihood, start, particles))
            runs = parallel(temper([seed, attempt, number]) for number in range(RUNS))
            evaluations += sum(run.evaluations for run in runs)
            tempered += runs
            # Earlier rounds count too, as far back as they agree with the latest.
            pools = [_pool(tempered[n:], evaluations) for n in range(0, len(tempered), RUNS)]
            found = max(pools, key=lambda pool: (pool.converged, pool.effective_size))
            latest = np.concatenate([run.positions for run in runs])
            # Runs from one poor mixture agree with each other, but still drift away from it.
            drift = np.abs(latest.mean(0) - positions.mean(0)) / latest.std(0)
            enough = found.effective_size > wanted and found.log_evidence_error < max(
                0.1, 100 / wanted
            )
            if enough and drift.max() < _MOST_DRIFT:
                break
            positions = np.concatenate([positions[-RUNS * particles :], latest])
    advance(left)
    return found


def _pool(runs: list[_Run], evaluations: int) -> Samples:
    by_run = np.array([run.positions for run in runs])
    positions = by_run.reshape(-1, by_run.shape[2])
    evidences, memory = [run.log_evidence for run in runs], max(0, *(run.memory for run in runs))
    # Gelman and Rubin's. In JAX it would be compiled anew for each number of runs.
    r_hat = float(np.sqrt(1 + (by_run.mean(1).var(0, ddof=1) / by_run.var(1).mean(0)).max()))
    # By the chains' memory, or by how far the runs' means differ if that says less.
    size = min(len(positions) * (1 - memory) / (1 + memory), len(runs) / max(r_hat**2 - 1, 1e-9))
    thinned = np.linspace(0, len(positions) - 1, RUNS * by_run.shape[1]).astype(int)
    return Samples(
        scipy.special.ndtr(positions[thinned]),
        float(scipy.special.logsumexp(evidences) - np.log(len(runs))),
        float(np.std(evidences, ddof=1) / np.sqrt(len(runs))),
        r_hat,
        float(size),
        evaluations,
    )


def _draw(log_likelihood: Any, start: Mixture, count: int, key: Array) -> tuple[Any, _Report]:
    """One step of infinite size at a power of 0, which is a draw from ``start``."""
    zeros: Any = np.zeros((count, start.means.shape[1]), np.float32)
    weights = np.full(count, 1 / count, np.float32)
    state = jax.device_put(base.SMCState(_Particles(zeros, zeros[:, 0]), weights, {}))
    settings = np.array([0, -np.inf, np.inf], np.float32)
    return tuned_jit(_stage, ())(log_likelihood, state, start, start, settings, 1, key)


class _Population:
    """One run's particles, with the length and the number of their steps tuned as they go."""

    def __init__(self, log_likelihood: Any, start: Mixture, count: int, seed: list[int]) -> None:
        self.log_likelihood, self.start = log_likelihood, start
        self.random = np.random.default_rng(seed)
        self.state, self.report = _draw(log_likelihood, start, count, self._key())
        self.size, self.steps, self.evaluations = 1.0, 5, count

    @property
    def positions(self) -> np.ndarray:
        return np.asarray(self.state.particles.position)

    def move(self, guide: Mixture, power: float, floor: float = -np.inf) -> None:
        settings = np.array([power, floor, self.size], np.float32)
        self.state, self.report = tuned_jit(_stage, ())(
            self.log_likelihood, self.state, self.start, guide, settings, self.steps, self._key()
        )
        self.evaluations += self.steps * len(self.state.weights)
        self.size = min(1.5, self.size * np.exp(2 * (float(self.report.acceptance) - _ACCEPTANCE)))
        memory = np.clip(float(self.report.memory), 0.01, 0.99)
        wanted = self.steps * np.log(_MEMORY) / np.log(memory)
        self.steps = int(np.clip(np.sqrt(self.steps * wanted) + 0.5, 3, _MOST_STEPS))

    def _key(self) -> Array:
        return jax.random.key(self.random.integers(2**31))


def _explore(log_likelihood: Any, dimensions: int, count: int, seed: list[int]) -> _Run:
    """Nested sampling, which drops the worse part of the particles at each stage."""
    run = _Population(log_likelihood, Mixture.standard(dimensions), count, seed)
    dropped, log_weights, log_volume = [], [], -np.log(count)
    surviving = np.clip(_SURVIVORS / count, 0.25, 0.5)
    for _ in range(_MOST_STAGES):
        values = np.asarray(run.state.particles.log_ratio, float)
        alive = values > (floor := np.quantile(values, 1 - surviving, method="lower"))
        dropped.append(run.positions[~alive])
        log_weights.append(log_volume + values[~alive])
        found = scipy.special.logsumexp(np.concatenate(log_weights))
        if (
            alive.sum() <= dimensions
            or scipy.special.logsumexp(log_volume + values[alive]) < found - 2
        ):
            break
        log_volume += np.log(alive.mean())
        run.state = run.state._replace(weights=jnp.asarray(alive / alive.sum(), jnp.float32))
        components = int(np.clip(alive.sum() // (6 * dimensions), 1, _EXPLORING_COMPONENTS))
        run.move(Mixture.fit(run.positions[alive], components, seed[-1]), 0.0, floor)
    every = np.concatenate([*log_weights, log_volume + values[alive]])
    chosen = run.random.choice(len(every), _KEPT_SWEEPS * count, p=scipy.special.softmax(every))
    positions = np.concatenate([*dropped, run.positions[alive]])[chosen]
    return _Run(positions, scipy.special.logsumexp(every), 0.0, run.evaluations)


def _temper(log_likelihood: Any, start: Mixture, count: int, seed: list[int]) -> _Run:
    run = _Population(log_likelihood, start, count, seed)
    power, log_evidence, kept, memories = 0.0, 0.0, [], []
    for _ in range(_MOST_STAGES):
        log_evidence += float(run.report.log_evidence)
        power += float(run.report.increase)
        run.move(start, power := 1.0 if power > 1 - 1e-6 else power)
        if power == 1:
            kept.append(run.positions)
            memories.append(float(run.report.memory))
            if len(kept) == _KEPT_SWEEPS:
                return _Run(np.concatenate(kept), log_evidence, fmean(memories), run.evaluations)
    raise FloatingPointError(
        "The sampler did not reach the posterior. Check that the errors are in the depths' unit."
    )


def _stage(
    log_likelihood: Any,
    state: base.SMCState,
    start: Mixture,
    guide: Mixture,
    settings: Array,
    steps: int,
    key: Array,
) -> tuple[base.SMCState, _Report]:
    """Resample, step within ``guide`` at this power and above a floor, and weigh anew."""
    power, floor, size = settings

    def update(keys: Array, particles: _Particles, _: Any) -> tuple[_Particles, Array]:
        def move(step: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            (old, old_excess), accepted = carry
            moving, deciding = jax.random.split(jax.random.fold_in(keys[0], step))
            position = guide.step(moving, old.position, size)
            origin = start.log_density(position)
            ratio = log_likelihood(ndtr(position)) - (position**2).sum(1) / 2 - origin
            new = _Particles(position, jnp.fmax(ratio, _NEVER).astype(position.dtype))
            new_excess = excess(new, origin)
            chosen, (took, *_) = jax.vmap(proposal.static_binomial_sampling)(
                jax.random.split(deciding, len(keys)),
                jnp.where(new.log_ratio > floor, new_excess - old_excess, -jnp.inf),
                (old, old_excess),
                (new, new_excess),
            )
            return chosen, accepted + took.mean() / steps

        first = particles, excess(particles, start.log_density(particles.position))
        (particles, _), acceptance = lax.fori_loop(0, steps, move, (first, 0.0))
        return particles, acceptance

    def excess(particles: _Particles, origin: Array) -> Array:
        """The log density of the target over that of the guide."""
        return origin - guide.log_density(particles.position) + power * particles.log_ratio

    def increase(particles: _Particles) -> Array:
        """What keeps the target share of the possible particles effective, or all that is left."""
        target = jnp.log(_TARGET_ESS * (particles.log_ratio > _NEVER).sum())
        relative = particles.log_ratio - particles.log_ratio.max()

        # Solved in the logarithm, since the first increases can be as small as 1e-10.
        def surplus(log_increase: Array) -> Array:
            return ess.log_ess(jnp.exp(log_increase) * relative) - target

        most = jnp.log(jnp.maximum(1 - power, 1e-12))
        return jnp.where(power < 1, jnp.exp(solver.dichotomy(surplus, most - 40, most)), 0)

    def weigh(particles: _Particles) -> Array:
        return increase(particles) * particles.log_ratio

    moved, info = base.step(key, state, update, weigh, resampling.systematic)
    ends = state.particles.position[info.ancestors], moved.particles.position
    before, after = (end - end.mean(0, keepdims=True) for end in ends)
    each = (before * after).mean(0) / (before.std(0) * after.std(0))
    memory = jnp.nan_to_num(each, nan=1).max()
    gain = info.log_likelihood_increment
    return moved, _Report(increase(moved.particles), gain, info.update_info, memory)
