"""From the network's proposal to a posterior that the true likelihood has checked."""

from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp, softmax

from fdiv.compiling import tuned_jit
from retrieval.sampling.sampler import Samples, refine
from retrieval.support.running import stop_if_cancelled
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.likelihood import Evaluation, Likelihood
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import solve
from retrieval.transit.surveys.proposal import Proposal

LEAST_EFFECTIVE, SAMPLES = 400, 2000
_WANTED = 600
_BLOCK = 1000
# Each attempt may draw this many points. The last may draw more, as tempering costs more still.
_MOST_DRAWS, _MOST_LAST_DRAWS = 10 * _BLOCK, 40 * _BLOCK
_MOST_ATTEMPTS = 7
_ADAPTING_POINTS, _FIRST_FIT_POINTS = 400, 20
_REFINING_PARTICLES = 240
# Weights are flattened until this many draws count, so that what follows from them is broad.
_STARTING_POINTS = 100


class Checked(NamedTuple):
    """A posterior, and how it was reached.

    Attributes:
        method: "importance", "adapted", "tempered" or "full sampler".
        efficiency: the effective fraction of the network's first draws.
        proposed: (draws, free parameters) the network's own answer, as the priors' cdfs.
    """

    posterior: Posterior
    method: str
    efficiency: float
    proposed: Any


def effective_size(log_weights: np.ndarray) -> float:
    """(sum w)^2 / sum w^2; 0 if every weight is."""
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)))


def check(problem: Problem, proposal: Proposal, particles: int, seed: int) -> Checked:
    """Weigh the network's draws. If too few count, adapt it, temper them, or start afresh."""
    likelihood, random = opacity_error.guessed(problem.likelihood), np.random.default_rng(seed)
    context, start = proposal.context(problem), None
    _, found, log_weights = _draws(likelihood, proposal, context, _BLOCK, random)
    spent, proposed = len(log_weights), found.cdf
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        if (weights := _flattened(log_weights)) is None:
            break
        # Each attempt's draws are the first fit about which the next one's covariance is found.
        first_fit = found.cdf[_resampled(weights, random)[:_FIRST_FIT_POINTS]]
        likelihood, error = opacity_error.fitted(likelihood, first_fit)
        most = _MOST_DRAWS if attempt < _MOST_ATTEMPTS else _MOST_LAST_DRAWS
        cube, found, log_weights = _draws(likelihood, proposal, context, most, random)
        size, spent = effective_size(log_weights), spent + len(cube)
        if attempt == 1:
            efficiency = size / len(cube)
        if size >= LEAST_EFFECTIVE:
            chosen = _resampled(softmax(log_weights), random)
            evidence = float(logsumexp(log_weights) - np.log(len(cube)))
            spread = float(np.sqrt(max(1 / size - 1 / len(cube), 0)))
            samples = Samples(cube[chosen], evidence, spread, 1.0, size, spent)
            kept = jax.tree.map(itemgetter(chosen), found)
            posterior = Posterior(replace(problem, likelihood=likelihood), kept, samples, error)
            return Checked(
                posterior, "importance" if attempt == 1 else "adapted", efficiency, proposed
            )
        if (weights := _flattened(log_weights)) is not None:
            start, best = (
                found.cdf[_resampled(weights, random)],
                np.argsort(-weights)[:_ADAPTING_POINTS],
            )
            heaviest = (weights[best] / weights[best].sum()).astype(np.float32)
            context = tuned_jit(Proposal.adapt, ())(
                proposal, likelihood, context, cube[best], heaviest
            )

    if start is None:
        return Checked(
            solve(problem, particles, seed, advance=stop_if_cancelled),
            "full sampler",
            0.0,
            proposed,
        )
    likelihood = likelihood.summed()
    cube = start[:, likelihood.sampled]
    result = refine(likelihood, cube, _REFINING_PARTICLES, LEAST_EFFECTIVE, seed, stop_if_cancelled)
    result = result._replace(evaluations=spent + result.evaluations)
    kept = likelihood.evaluate_all(likelihood.cubes(result.cube, random), _REFINING_PARTICLES)
    posterior = Posterior(replace(problem, likelihood=likelihood), kept, result, error)
    return Checked(posterior, "tempered", efficiency, proposed)


def _draws(
    likelihood: Likelihood,
    proposal: Proposal,
    context: jax.Array,
    most: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, Evaluation, np.ndarray]:
    """Blocks of :meth:`Proposal.draw`, until enough count or that is out of reach."""
    blocks, log_weights = [], np.empty(0)
    while True:
        stop_if_cancelled()
        key = jax.random.key(random.integers(2**31))
        blocks.append(jax.device_get(proposal.draw(likelihood, context, key, _BLOCK)))
        log_weights = np.concatenate([log_weights, blocks[-1][2]])
        size, count = effective_size(log_weights), len(log_weights)
        is_over = size >= _WANTED or count >= most or size * most / count < LEAST_EFFECTIVE
        if count >= min(SAMPLES, most) and is_over:
            cube, found, _ = jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)
            return cube, found, log_weights


def _flattened(log_weights: np.ndarray) -> np.ndarray | None:
    """Weights to the highest power that leaves enough draws counting, if any does."""
    for power in 0.8 ** np.arange(200):
        if effective_size(power * log_weights) > _STARTING_POINTS:
            return softmax(power * log_weights)
    return None


def _resampled(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic resampling, which adds the least noise, in a random order."""
    marks = (random.random() + np.arange(SAMPLES)) / SAMPLES
    totals = weights.cumsum()
    return random.permutation(np.searchsorted(totals, marks * totals[-1]))
