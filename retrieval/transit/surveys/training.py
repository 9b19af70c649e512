"""Training a posterior network on planets like a survey's."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import fdiv
from fdiv.density import AutoregressiveMixture
from fdiv.network import arrays_of
from fdiv.optimizers import muon, rise_and_fall
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys import features
from retrieval.transit.surveys.proposal import Proposal, learned_of
from retrieval.transit.surveys.training_set import parts_of, training_set

_LARGEST_BATCH = 1024
_LEARNING_RATE, _WEIGHT_DECAY = 0.004, 0.02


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
    data = training_set(problems, wavelengths, simulations, seed, lambda done: advance(0.2 * done))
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
        on_epoch=lambda *_: advance(0.8 / epochs),
    )
    ranges = {
        name: np.array([prior.low, prior.high])
        for name, prior in fullest.priors.items()
        if name in learned and name not in features.OWN_PRIORS and isinstance(prior, Uniform)
    }
    return Proposal(arrays_of(result.network), wavelengths, learned, ranges), result.losses


def _loss(network: AutoregressiveMixture, batch: fdiv.Batch, _: None) -> Array:
    clean, error, priors, extra = parts_of(batch.x)
    depth = clean + jnp.hypot(error, extra) * jax.random.normal(batch.key, clean.shape, clean.dtype)
    embedding = network.embed(features.features(depth, error, priors))
    log_density = network.log_density(batch.y, embedding)
    # The density is taken against the prior's, so the loss is minus the information gained.
    gain = log_density + (batch.y**2 + np.log(2 * np.pi)).sum(1) / 2
    return -jnp.average(gain, weights=batch.rows)
