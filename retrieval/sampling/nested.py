"""Exploring a prior by nested sampling, since tempering from it can pass over a narrow mode."""

from functools import partial

import numpy as np
import scipy.special
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from retrieval.sampling.mixtures import Mixture, components_for
from retrieval.sampling.populations import (
    LOG_ZERO,
    MOST_STAGES,
    LogLikelihood,
    Population,
    log_posterior,
    population_size,
)
from retrieval.support.errors import InputError

_RUNS = 2
# A quarter of the particles survive each stage, or up to half to make this many: fewer lose a
# narrow mode to a broad one.
_SURVIVORS = 250
_MOST_COMPONENTS = 4
_KEPT_PER_PARTICLE = 3
_LEAST_POSSIBLE = 0.02


class EmptyPriorError(InputError):
    """The likelihood is zero over nearly all of the prior."""


def explore(
    log_likelihood: LogLikelihood, dimensions: int, particles: int, seed: int
) -> tuple[np.ndarray, int]:
    """Points of the cube that are roughly the posterior, and the evaluations that they took."""
    prior, particles = Mixture.standard(dimensions), population_size(particles)
    trial = log_posterior(log_likelihood, prior.draw(particles, np.random.default_rng(0)))
    if (trial > LOG_ZERO).mean() < _LEAST_POSSIBLE:
        raise EmptyPriorError("Almost no point within the priors is possible.")
    with threadpool_limits(1), Parallel(-1, require="sharedmem") as parallel:
        run = delayed(partial(_nested, log_likelihood, prior, particles))
        runs = parallel(run([seed, 0, number]) for number in range(_RUNS))
    positions, evaluations = zip(*runs, strict=True)
    return scipy.special.ndtr(np.concatenate(positions), dtype=float), sum(evaluations)


def _nested(
    log_likelihood: LogLikelihood, prior: Mixture, count: int, seed: list[int]
) -> tuple[np.ndarray, int]:
    """One run, which drops the worse part of its particles at each stage."""
    run, dimensions = Population(log_likelihood, prior, count, seed), prior.means.shape[1]
    dropped, log_weights, log_volume = [], [], -np.log(count)
    surviving = np.clip(_SURVIVORS / count, 0.25, 0.5)
    for _ in range(MOST_STAGES):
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
        components = components_for(alive.sum(), dimensions, 1, _MOST_COMPONENTS)
        run.move(Mixture.fit(run.positions[alive], components, seed[-1]), 0.0, floor)
    every = np.concatenate([*log_weights, log_volume + values[alive]])
    chosen = run.random.choice(
        len(every), _KEPT_PER_PARTICLE * count, p=scipy.special.softmax(every)
    )
    positions = np.concatenate([*dropped, run.positions[alive]])[chosen]
    return positions, run.evaluations
