"""Simulated planets like a survey's, for its network to learn from.

Most draws from the priors are flat or drowned in extra noise, and teach a network little. So fewer
of those are kept. That biases no result, since the network's draws are weighed by the true priors.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array
from joblib import Parallel, delayed

from fdiv.compiling import tuned_jit
from retrieval.support.errors import InputError
from retrieval.transit.forward.composition import RADIUS
from retrieval.transit.forward.noise import Noise
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import IMPOSSIBLE
from retrieval.transit.surveys import features
from retrieval.transit.surveys.proposal import learned_of

_BLOCK, _MOST_BLOCKS_AT_ONCE = 2000, 16
# The mass, the star's radius and the errors are varied by this many dex, so that the network also
# serves planets that are only like the survey's.
_JITTER = 0.1, 0.03, 0.15
# This fraction of the planets have their extra noise from the lower half of its prior.
_QUIET = 0.8
# A flat spectrum is kept with this chance. One whose features are as large as the noise has half.
_CHANCE_IF_FLAT = 0.05


def training_set(
    problems: Sequence[Problem],
    wavelengths: np.ndarray,
    count: int,
    seed: int,
    advance: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Rows for :func:`parts_of`, and the learned parameters behind each, in probit space."""
    template, own = problems[0].likelihood, []
    for problem in problems:
        view = features.View.of(problem.binned, wavelengths)
        binning = view.weights @ np.asarray(problem.likelihood.binning)
        own.append((binning, view.error, problem.priors))
    planets = jax.device_put(jax.tree.map(lambda *parts: np.array(parts, np.float32), *own))
    # Errors of the opacities are costly to draw, so each block reuses them with other atmospheres.
    errors = opacity_error.shape_draws(template, _BLOCK, np.random.default_rng(seed))
    block = delayed(partial(_block, template, planets, jax.device_put(errors)))
    blocks: list[tuple[np.ndarray, np.ndarray]] = []
    kept, at_once = 0, min(-(-count // _BLOCK), _MOST_BLOCKS_AT_ONCE)
    with Parallel(-1, require="sharedmem") as parallel:
        while kept < count:
            numbers = range(len(blocks), len(blocks) + at_once)
            blocks += parallel(block([seed, number]) for number in numbers)
            before, kept = kept, min(sum(len(rows) for rows, _ in blocks), count)
            advance((kept - before) / count)
    rows, points = (np.concatenate(parts)[:count] for parts in zip(*blocks, strict=True))
    return rows, points


def parts_of(rows: Any) -> tuple[Any, Any, Any, Any]:
    """The spectra without noise, their stated errors, their priors' numbers and the extra noise."""
    numbers = 2 * len(features.OWN_PRIORS)
    bins = (rows.shape[1] - numbers - 1) // 2
    return rows[:, :bins], rows[:, bins : 2 * bins], rows[:, 2 * bins : -1], rows[:, -1:]


def _block(
    template: Likelihood, planets: Any, errors: Array, seed: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    free, random = template.free, np.random.default_rng(seed)
    cube = random.uniform(1e-6, 1 - 1e-6, (_BLOCK, len(free))).astype(np.float32)
    # Farther out than this, the depth would be refused as another planet's.
    cube[:, np.equal(free, RADIUS.name)] = random.uniform(0.25, 0.8, (_BLOCK, 1))
    cube[:, np.equal(free, Noise.EXTRA)] /= np.where(random.random((_BLOCK, 1)) < _QUIET, 2, 1)
    factors = (10 ** random.normal(0, _JITTER, (_BLOCK, len(_JITTER)))).astype(np.float32)
    which = random.integers(len(planets[0]), size=_BLOCK)
    rows = np.asarray(tuned_jit(_simulate, ())(template, planets, which, cube, factors, errors))
    clean, error, _, extra = parts_of(rows)
    if (possible := clean[:, 0] > 0).mean() < 1 / 50:
        raise InputError(IMPOSSIBLE)
    signal = clean.var(1) / np.median(error**2 + extra**2, axis=1)
    kept = possible & (random.random(_BLOCK) < (_CHANCE_IF_FLAT + signal) / (1 + signal))
    axes = [free.index(name) for name in learned_of(free)]
    return rows[kept], scipy.special.ndtri(cube[kept][:, axes])


def _simulate(
    template: Likelihood, planets: Any, which: Array, cubes: Array, factors: Array, errors: Array
) -> Array:
    def one(cube: Array, index: Array, factors: Array, opacity_error: Array) -> Array:
        binning, error, priors = jax.tree.map(lambda part: part[index], planets)
        for name, factor in zip(features.OWN_PRIORS, factors, strict=True):
            priors[name] = jax.tree.map(partial(jnp.multiply, factor), priors[name])
        likelihood = replace(template, binning=binning, priors=priors)
        values, numbers = likelihood.values(cube), features.prior_numbers(priors)
        parts = (
            likelihood.spectrum(values, opacity_error),
            factors[-1] * error,
            numbers,
            values[Noise.EXTRA][None],
        )
        return jnp.concatenate(parts)

    return template.map(one, cubes, which, factors, errors)
