"""Sequential Monte Carlo for a prior that is uniform on the unit cube.

Particles live in probit space, where that prior is a standard normal. Two nested runs explore it,
since tempering from the prior can pass over a narrow mode. A Gaussian mixture is fitted to what
they find, and four runs temper from it to the posterior. That is repeated until the runs, taken
together, are worth as many independent samples as one has particles.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import NamedTuple

import jax
import numpy as np
import scipy.special
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from retrieval.sampling.mixtures import MOST_COMPONENTS, Mixture
from retrieval.sampling.populations import LogLikelihood, Population
from retrieval.support.errors import InputError

RUNS = 4
_EXPLORING_RUNS = 2
_KEPT_SWEEPS = 3
_MOST_ROUNDS = 8
# A round has settled once no mean moves by more than this many standard deviations.
_MOST_DRIFT = 0.4
# A quarter of the particles survive each nested stage, or up to half to make this many: fewer
# lose a narrow mode to a broad one.
_SURVIVORS = 250
_EXPLORING_COMPONENTS = 4
_MOST_STAGES = 300


class EmptyPriorError(InputError):
    """The likelihood is zero over nearly all of the prior."""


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


class _Run(NamedTuple):
    positions: np.ndarray
    log_evidence: float
    autocorrelation: float
    evaluations: int


def sample(
    log_likelihood: LogLikelihood,
    dimensions: int,
    particles: int = 1000,
    seed: int = 0,
    advance: Callable[[float], None] = lambda fraction: None,
) -> Samples:
    """Sample the posterior, and find its evidence.

    Args:
        log_likelihood: from (particles, dimensions) to numbers or -infinity. It should be jitted.
        dimensions: of the cube.
        particles: in each run.
        seed: the same one gives the same samples.
        advance: called with fractions of the work that add up to 1.
    """
    cube, evaluations = explore(log_likelihood, dimensions, particles, seed)
    found = refine(log_likelihood, cube, particles, particles, seed, advance)
    return found._replace(evaluations=found.evaluations + evaluations)


def explore(
    log_likelihood: LogLikelihood, dimensions: int, particles: int, seed: int
) -> tuple[np.ndarray, int]:
    """Points of the cube that are roughly the posterior, and the evaluations that they took."""
    draw = partial(Population, start=Mixture.standard(dimensions), count=particles, seed=[0])
    with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
        # The likelihood compiles on one core, and the sampler, with a stand-in, on another.
        middle = jax.device_put(np.full((particles, dimensions), 0.5, np.float32))
        level = jax.device_put(np.zeros(particles, np.float32))
        parallel([delayed(log_likelihood)(middle), delayed(draw)(lambda _: level)])
        if draw(log_likelihood).possible_fraction < 0.02:
            raise EmptyPriorError("Almost no point within the priors is possible.")
        nested = delayed(partial(_nested, log_likelihood, dimensions, particles))
        runs = parallel(nested([seed, 0, number]) for number in range(_EXPLORING_RUNS))
    cube = scipy.special.ndtr(np.concatenate([run.positions for run in runs]), dtype=float)
    return cube, sum(run.evaluations for run in runs)


def refine(
    log_likelihood: LogLikelihood,
    cube: np.ndarray,
    particles: int,
    wanted: float,
    seed: int = 0,
    advance: Callable[[float], None] = lambda fraction: None,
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
    evidences, autocorrelation = (
        [run.log_evidence for run in runs],
        max(0, *(run.autocorrelation for run in runs)),
    )
    # JAX would compile this statistic of Gelman and Rubin anew for each number of runs.
    r_hat = float(np.sqrt(1 + (by_run.mean(1).var(0, ddof=1) / by_run.var(1).mean(0)).max()))
    # This follows from the autocorrelation, unless the runs' means differ by more.
    size = min(
        len(positions) * (1 - autocorrelation) / (1 + autocorrelation),
        len(runs) / max(r_hat**2 - 1, 1e-9),
    )
    thinned = np.linspace(0, len(positions) - 1, RUNS * by_run.shape[1]).astype(int)
    return Samples(
        scipy.special.ndtr(positions[thinned]),
        float(scipy.special.logsumexp(evidences) - np.log(len(runs))),
        float(np.std(evidences, ddof=1) / np.sqrt(len(runs))),
        r_hat,
        float(size),
        evaluations,
    )


def _nested(log_likelihood: LogLikelihood, dimensions: int, count: int, seed: list[int]) -> _Run:
    """Nested sampling, which drops the worse part of the particles at each stage."""
    run = Population(log_likelihood, Mixture.standard(dimensions), count, seed)
    dropped, log_weights, log_volume = [], [], -np.log(count)
    surviving = np.clip(_SURVIVORS / count, 0.25, 0.5)
    for _ in range(_MOST_STAGES):
        values = run.log_ratios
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
        run.keep(alive)
        components = int(np.clip(alive.sum() // (6 * dimensions), 1, _EXPLORING_COMPONENTS))
        run.move(Mixture.fit(run.positions[alive], components, seed[-1]), 0.0, floor)
    every = np.concatenate([*log_weights, log_volume + values[alive]])
    chosen = run.random.choice(len(every), _KEPT_SWEEPS * count, p=scipy.special.softmax(every))
    positions = np.concatenate([*dropped, run.positions[alive]])[chosen]
    return _Run(positions, scipy.special.logsumexp(every), 0.0, run.evaluations)


def _temper(log_likelihood: LogLikelihood, start: Mixture, count: int, seed: list[int]) -> _Run:
    run = Population(log_likelihood, start, count, seed)
    power, log_evidence, kept, autocorrelations = 0.0, 0.0, [], []
    for _ in range(_MOST_STAGES):
        log_evidence += run.log_evidence
        power += run.increase
        run.move(start, power := 1.0 if power > 1 - 1e-6 else power)
        if power == 1:
            kept.append(run.positions)
            autocorrelations.append(run.autocorrelation)
            if len(kept) == _KEPT_SWEEPS:
                return _Run(
                    np.concatenate(kept), log_evidence, fmean(autocorrelations), run.evaluations
                )
    raise FloatingPointError(
        "The sampler did not reach the posterior. Check that the errors are in the data's unit."
    )
