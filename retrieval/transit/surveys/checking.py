"""From the network's proposal to a posterior that the true likelihood has checked."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import softmax

from fdiv.compiling import tuned_jit
from retrieval.sampling.importance import Draws, resampled
from retrieval.sampling.populations import LOG_ZERO
from retrieval.sampling.sampler import refine
from retrieval.support.running import stop_if_cancelled
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.likelihood import Evaluation
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import solve
from retrieval.transit.surveys.proposal import ADAPTING_POINTS, Proposal

LEAST_EFFECTIVE, SAMPLES = 400, 2000
_DRAWS, _MOST_ROUNDS, _REMEMBERED_ROUNDS = 2000, 16, 3
# After these rounds, the opacities' error is found anew about the draws so far.
_ROUNDS_OF_FIRST_FITS, _FIRST_FIT_POINTS = (0, 2), 100
_REFINING_PARTICLES = 200
# Weights are cut until this many draws count, so that what follows from them is broad.
_STARTING_POINTS = 150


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
    context = proposal.context(problem)
    first, found = proposal.draw(likelihood, context, _DRAWS, random)
    proposed, efficiency = found.cdf, first.effective_size / _DRAWS
    if (first.log_weights > LOG_ZERO).sum() <= _STARTING_POINTS:
        posterior = solve(problem, particles, seed, advance=stop_if_cancelled)
        return Checked(posterior, "full sampler", 0.0, proposed)

    history, evaluations, method = [first], [found], "importance"
    for number in range(_MOST_ROUNDS):
        stop_if_cancelled()
        broad = Draws.joined(history[-_REMEMBERED_ROUNDS:]).broadened(_STARTING_POINTS)
        if number in _ROUNDS_OF_FIRST_FITS:
            first_fit = _picked(broad, evaluations, _FIRST_FIT_POINTS, random)[1].cdf
            likelihood, error = opacity_error.fitted(likelihood, first_fit)
            problem, since = replace(problem, likelihood=likelihood), len(history)
        if number or first.effective_size < LEAST_EFFECTIVE:
            method = "adapted"
            points = broad.resampled(ADAPTING_POINTS, random)
            context = tuned_jit(Proposal.adapt, ())(proposal, likelihood, context, points)
        draws, found = proposal.draw(likelihood, context, _DRAWS, random)
        history.append(draws)
        evaluations.append(found)
        # Only draws that were weighed by the same likelihood can be pooled.
        pool = Draws.best_pool(history[since:])
        if pool.effective_size < LEAST_EFFECTIVE:
            continue
        cube, kept = _picked(pool, evaluations, SAMPLES, random)
        if (samples := pool.summary(cube)).converged:
            spent = _DRAWS * len(history)
            samples = samples._replace(effective_size=pool.effective_size, evaluations=spent)
            return Checked(Posterior(problem, kept, samples, error), method, efficiency, proposed)

    likelihood = likelihood.summed()
    cube = pool.broadened(_STARTING_POINTS).resampled(SAMPLES, random)[:, likelihood.sampled]
    result = refine(likelihood, cube, _REFINING_PARTICLES, LEAST_EFFECTIVE, seed, stop_if_cancelled)
    result = result._replace(evaluations=_DRAWS * len(history) + result.evaluations)
    kept = likelihood.evaluate(likelihood.cubes(result.cube, random))
    posterior = Posterior(replace(problem, likelihood=likelihood), kept, result, error)
    return Checked(posterior, "tempered", efficiency, proposed)


def _picked(
    latest: Draws, evaluations: list[Evaluation], count: int, random: np.random.Generator
) -> tuple[np.ndarray, Evaluation]:
    """Equally weighted points from the latest rounds' draws, and the evaluations that they had."""
    chosen = resampled(softmax(latest.log_weights), count, random)
    own = evaluations[-len(latest.positions) // _DRAWS :]
    return latest.positions[chosen], jax.tree.map(lambda *each: np.concatenate(each)[chosen], *own)
