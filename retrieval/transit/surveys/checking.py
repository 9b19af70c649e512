"""From the network's proposal to a posterior that the true likelihood has checked."""

from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp, softmax

from fdiv.compiling import tuned_jit
from retrieval.sampling.sampler import Samples, refine, sample
from retrieval.support.running import stop_if_cancelled
from retrieval.transit.forward.noise import Noise
from retrieval.transit.retrieving.likelihood import BATCH, Evaluation, Likelihood
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys.proposal import Proposal

LEAST_EFFECTIVE, SAMPLES = 400, 2000
_WANTED = 600
_BLOCK = 50 * BATCH
# Each attempt may draw this many points. The last may draw more, as tempering costs more still.
_MOST_DRAWS, _MOST_LAST_DRAWS = 10 * _BLOCK, 40 * _BLOCK
_MOST_ATTEMPTS = 7
_ADAPTING_POINTS = 400
_REFINING_PARTICLES = 12 * BATCH
# Weights are flattened until this many draws count, so that what follows from them is broad.
_STARTING_POINTS = 100


class Checked(NamedTuple):
    """A posterior, and how it was reached.

    Attributes:
        method: "importance", "adapted", "tempered" or "full sampler".
        efficiency: the effective fraction of the network's first draws.
        proposed: (draws, free parameters) the network's own answer, as the priors' cdfs.
        corrected: the posterior's samples, likewise.
    """

    posterior: Posterior
    method: str
    efficiency: float
    proposed: Any
    corrected: Any


def effective_size(log_weights: np.ndarray) -> float:
    """(sum w)^2 / sum w^2; 0 if every weight is."""
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(np.exp(2 * logsumexp(log_weights) - logsumexp(2 * log_weights)))


def check(problem: Problem, proposal: Proposal, particles: int, seed: int) -> Checked:
    """Weigh the network's draws. If too few count, adapt it, temper them, or start afresh."""
    likelihood, random = problem.likelihood, np.random.default_rng(seed)
    context, spent, start = proposal.context(problem), 0, None
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        most = _MOST_DRAWS if attempt < _MOST_ATTEMPTS else _MOST_LAST_DRAWS
        exact_radius = attempt > 1
        cube, found, log_weights = _draws(likelihood, proposal, context, most, exact_radius, random)
        size, spent = effective_size(log_weights), spent + len(cube) * (2 if exact_radius else 1)
        if attempt == 1:
            how = size / len(cube), found.cdf[:SAMPLES]
        if size >= LEAST_EFFECTIVE:
            chosen = _resampled(softmax(log_weights), random)
            evidence = float(logsumexp(log_weights) - np.log(len(cube)))
            error = float(np.sqrt(max(1 / size - 1 / len(cube), 0)))
            samples = Samples(cube[chosen], evidence, error, 1.0, size, spent)
            kept = jax.tree.map(itemgetter(chosen), found)
            method = "importance" if attempt == 1 else "adapted"
            return Checked(Posterior.of(problem, kept, samples), method, *how, kept.cdf)
        if (weights := _flattened(log_weights)) is None:
            break
        start, best = cube[_resampled(weights, random)], np.argsort(-weights)[:_ADAPTING_POINTS]
        heaviest = (weights[best] / weights[best].sum()).astype(np.float32)
        context = tuned_jit(Proposal.adapt, ())(proposal, likelihood, context, cube[best], heaviest)

    likelihood = likelihood.summed()
    if start is None:
        method = "full sampler"
        result = sample(likelihood, cube.shape[1], particles, seed, stop_if_cancelled)
    else:
        method, particles = "tempered", _REFINING_PARTICLES
        # The noise's axis is idle once the likelihood is summed over it.
        if likelihood.sums_noise:
            start[:, likelihood.free.index(Noise.EXTRA)] = random.random(SAMPLES)
        result = refine(likelihood, start, particles, LEAST_EFFECTIVE, seed, stop_if_cancelled)
    spent += result.evaluations
    thinned = result.cube[np.linspace(0, len(result.cube) - 1, SAMPLES).astype(int)]
    result = result._replace(cube=thinned, evaluations=spent)
    kept = likelihood.evaluate_all(thinned, particles)
    return Checked(Posterior.of(problem, kept, result), method, *how, kept.cdf)


def _draws(
    likelihood: Likelihood,
    proposal: Proposal,
    context: jax.Array,
    most: int,
    exact_radius: bool,
    random: np.random.Generator,
) -> tuple[np.ndarray, Evaluation, np.ndarray]:
    """Blocks of :meth:`Proposal.draw`, until enough count or that is out of reach."""
    blocks, log_weights = [], np.empty(0)
    while True:
        stop_if_cancelled()
        key = jax.random.key(random.integers(2**31))
        blocks.append(jax.device_get(proposal.draw(likelihood, context, key, _BLOCK, exact_radius)))
        log_weights = np.concatenate([log_weights, blocks[-1][2]])
        size, count = effective_size(log_weights), len(log_weights)
        is_over = size >= _WANTED or count >= most or size * most / count < LEAST_EFFECTIVE
        if count >= SAMPLES and is_over:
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
