"""From the network's proposal to a posterior that the true likelihood has checked."""

from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from fdiv.compiling import tuned_jit
from retrieval.sampling.importance import Draws, effective_size, resampled
from retrieval.sampling.populations import LOG_ZERO
from retrieval.sampling.sampler import refine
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
_MOST_DRAWS, _MOST_ATTEMPTS = 10 * _BLOCK, 4
_ADAPTING_POINTS, _FIRST_FIT_POINTS = 400, 50
_REFINING_PARTICLES = 200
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


def check(problem: Problem, proposal: Proposal, particles: int, seed: int) -> Checked:
    """Weigh the network's draws. If too few count, adapt it, temper them, or start afresh."""
    likelihood, random = opacity_error.guessed(problem.likelihood), np.random.default_rng(seed)
    context, start = proposal.context(problem), None
    _, found, log_weights = _draws(likelihood, proposal, context, _BLOCK, random)
    spent, proposed, weights = len(log_weights), found.cdf, _flattened(log_weights)
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        if weights is None:
            break
        # Each attempt's draws are the first fit about which the next one's covariance is found.
        first_fit = found.cdf[resampled(weights, _FIRST_FIT_POINTS, random)]
        likelihood, error = opacity_error.fitted(likelihood, first_fit)
        cube, found, log_weights = _draws(likelihood, proposal, context, _MOST_DRAWS, random)
        size, spent = effective_size(log_weights), spent + len(cube)
        if attempt == 1:
            efficiency = size / len(cube)
        if size >= LEAST_EFFECTIVE:
            chosen = resampled(softmax(log_weights), SAMPLES, random)
            samples = Draws(cube, log_weights).summary(cube[chosen])._replace(evaluations=spent)
            samples = samples._replace(effective_size=size)
            kept = jax.tree.map(itemgetter(chosen), found)
            posterior = Posterior(replace(problem, likelihood=likelihood), kept, samples, error)
            method = "importance" if attempt == 1 else "adapted"
            return Checked(posterior, method, efficiency, proposed)
        if (weights := _flattened(log_weights)) is not None:
            start = found.cdf[resampled(weights, SAMPLES, random)]
            best = np.argsort(-weights)[:_ADAPTING_POINTS]
            heaviest = (weights[best] / weights[best].sum()).astype(np.float32)
            adapt = tuned_jit(Proposal.adapt, ())
            context = adapt(proposal, likelihood, context, cube[best], heaviest)

    if start is None:
        posterior = solve(problem, particles, seed, advance=stop_if_cancelled)
        return Checked(posterior, "full sampler", 0.0, proposed)
    likelihood = likelihood.summed()
    cube = start[:, likelihood.sampled]
    result = refine(likelihood, cube, _REFINING_PARTICLES, LEAST_EFFECTIVE, seed, stop_if_cancelled)
    result = result._replace(evaluations=spent + result.evaluations)
    kept = likelihood.evaluate(likelihood.cubes(result.cube, random))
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
        blocks.append(proposal.draw(likelihood, context, key, _BLOCK))
        log_weights = np.concatenate([log_weights, blocks[-1][2]])
        size, count = effective_size(log_weights), len(log_weights)
        is_over = size >= _WANTED or count >= most or size * most / count < LEAST_EFFECTIVE
        if count >= min(SAMPLES, most) and is_over:
            cube, found, _ = jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)
            return cube, found, log_weights


def _flattened(log_weights: np.ndarray) -> np.ndarray | None:
    """Weights to the highest power that leaves enough draws counting, if any does."""
    possible = np.where(log_weights > LOG_ZERO, log_weights, -np.inf)
    if np.isfinite(possible).sum() <= _STARTING_POINTS:
        return None
    powers = (0.8**step for step in range(200))
    enough = (power for power in powers if effective_size(power * possible) > _STARTING_POINTS)
    return softmax(next(enough, 0.8**200) * possible)
