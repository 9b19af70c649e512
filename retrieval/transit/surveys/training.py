"""Training a posterior network on planets like a survey's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array

import fdiv
from fdiv.density import AutoregressiveMixture
from fdiv.network import arrays_of
from fdiv.optimizers import muon, rise_and_fall
from retrieval.support.errors import InputError
from retrieval.transit.forward.composition import RADIUS
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import IMPOSSIBLE
from retrieval.transit.surveys import features
from retrieval.transit.surveys.proposal import Proposal

_LARGEST_BATCH = 1024
_LEARNING_RATE, _WEIGHT_DECAY = 0.004, 0.02
_SIMULATED_AT_ONCE = 2000
# The mass, the star's radius and the errors are varied by this many dex, so that the network also
# serves planets that are only like the survey's.
_JITTER = 0.1, 0.03, 0.15


def learned_of(free: Sequence[str]) -> tuple[str, ...]:
    """The parameters in a network's order. The noise leads, since it sets every width."""
    names = [name for name in free if name != RADIUS.name]
    return tuple(sorted(names, key=lambda name: name != Noise.EXTRA))


def train(
    problems: Sequence[Problem],
    simulations: int,
    epochs: int,
    seed: int,
    advance: Callable[[float], None],
) -> tuple[Proposal, np.ndarray]:
    """A network for planets like these, with fresh noise in every epoch, and each epoch's loss."""
    fullest = max(problems, key=lambda problem: len(problem.binned))
    wavelengths, learned = fullest.binned.wavelength, learned_of(fullest.likelihood.free)
    for problem in problems:
        unseen = features.unseen(problem.binned.wavelength, wavelengths)
        wavelengths = np.sort(np.append(wavelengths, problem.binned.wavelength[unseen]))
    data = _training_set(problems, wavelengths, simulations, seed, lambda done: advance(0.1 * done))
    keys = jax.random.split(jax.random.key(seed))
    result = fdiv.train(
        AutoregressiveMixture(features.feature_count(len(wavelengths)), len(learned), key=keys[0]),
        _loss,
        data,
        key=keys[1],
        epochs=epochs,
        batch_size=min(_LARGEST_BATCH, simulations // 16),
        optimizer=muon(_WEIGHT_DECAY),
        learning_rate=_LEARNING_RATE,
        schedule=rise_and_fall,
        on_epoch=lambda *_: advance(0.9 / epochs),
    )
    ranges = {
        name: np.array([prior.low, prior.high])
        for name, prior in fullest.priors.items()
        if name in learned and name not in features.OWN_PRIORS and isinstance(prior, Uniform)
    }
    return Proposal(arrays_of(result.network), wavelengths, learned, ranges), result.losses


def _loss(network: AutoregressiveMixture, batch: fdiv.Batch, _: None) -> Array:
    """A row of ``x`` is the spectrum, its errors, its priors' numbers, and last the extra noise."""
    numbers = 2 * len(features.OWN_PRIORS)
    bins = (batch.x.shape[1] - numbers - 1) // 2
    clean, error, priors, extra = jnp.split(batch.x, [bins, 2 * bins, 2 * bins + numbers], axis=1)
    depth = clean + jnp.hypot(error, extra) * jax.random.normal(batch.key, clean.shape, clean.dtype)
    log_density = network.log_density(batch.y, features.features(depth, error, priors))
    # The density is taken against the prior's, so the loss is minus the information gained.
    gain = log_density + (batch.y**2 + np.log(2 * np.pi)).sum(1) / 2
    return -jnp.average(gain, weights=batch.rows)


def _training_set(
    problems: Sequence[Problem],
    wavelengths: np.ndarray,
    count: int,
    seed: int,
    advance: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    template, random = problems[0].likelihood, np.random.default_rng(seed)
    own = []
    for problem in problems:
        view = features.View.of(problem.binned, wavelengths)
        own.append(
            (view.weights @ np.asarray(problem.likelihood.binning), view.error, problem.priors)
        )
    planets = jax.device_put(jax.tree.map(lambda *parts: np.array(parts, np.float32), *own))
    simulate, free = partial(_simulate, template, planets), template.free
    axes = [free.index(name) for name in learned_of(free)]
    # Errors of the opacities are costly to draw, so each block reuses them with other atmospheres.
    errors = jax.device_put(opacity_error.draws(template.model, _SIMULATED_AT_ONCE, random))
    xs, ys, kept, tried = [], [], 0, 0
    while kept < count:
        points = random.standard_normal((_SIMULATED_AT_ONCE, len(free)), np.float32)
        cube = scipy.special.ndtr(points)
        # Farther out than this, the depth would be refused as another planet's.
        if RADIUS.name in free:
            cube[:, free.index(RADIUS.name)] = random.uniform(0.25, 0.8, len(cube))
        factors = 10 ** random.normal(0, _JITTER, (len(cube), len(_JITTER)))
        which = random.integers(len(problems), size=len(cube))
        rows = np.asarray(simulate(which, cube, factors.astype(np.float32), errors))
        valid = np.flatnonzero(rows[:, 0] > 0)[: count - kept]
        xs.append(rows[valid])
        ys.append(points[valid][:, axes])
        kept, tried = kept + len(valid), tried + len(rows)
        if kept < tried / 50:
            raise InputError(IMPOSSIBLE)
        advance(len(valid) / count)
    return np.concatenate(xs), np.concatenate(ys)


@jax.jit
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
