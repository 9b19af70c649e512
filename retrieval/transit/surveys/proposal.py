"""A trained posterior network, and its draws for any likelihood that has its parameters.

It works in the probit space of the priors that it was trained with, where they are a standard
normal. The radius is not learned, since the likelihood integrates it out.
"""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.scipy.special import ndtr, ndtri

from fdiv.compiling import quick_jit, tuned_jit
from fdiv.density import AutoregressiveMixture
from fdiv.network import with_arrays
from retrieval.sampling.importance import Draws
from retrieval.sampling.populations import LOG_ZERO
from retrieval.transit.forward.composition import RADIUS
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Pytree, Uniform
from retrieval.transit.retrieving.likelihood import Evaluation, Likelihood
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.surveys.features import View, feature_count, features, prior_numbers

_ADAPTING_RATE, _ADAPTING_STEPS, _ADAPTING_BATCH = 0.02, 40, 128
ADAPTING_POINTS = _ADAPTING_STEPS * _ADAPTING_BATCH
_INSIDE = 1e-6, 1 - 1e-6
# Where today's prior is wider than the network's, its outer 2% are stretched over the difference.
_KNOTS = np.array([0, 0.02, 0.98, 1], np.float32)


def learned_of(free: Sequence[str]) -> tuple[str, ...]:
    """The parameters in a network's order. The noise leads, since it sets every width."""
    names = [name for name in free if name != RADIUS.name]
    return tuple(sorted(names, key=lambda name: name != Noise.EXTRA))


class Proposal(Pytree):
    """All that a network needs to go on proposing. It holds nothing of the forward model.

    Attributes:
        weights: the network's arrays, by name.
        wavelengths: in µm, at which it sees a spectrum.
        learned: its parameters, in its own order. Any other is drawn from its prior.
        ranges: the low and high ends of the uniform priors that all its planets shared.
    """

    weights: dict[str, Any]
    wavelengths: np.ndarray
    learned: tuple[str, ...] = field(metadata={"static": True})
    ranges: dict[str, np.ndarray]

    def context(self, problem: Problem) -> Array:
        """What the network makes of one planet, and draws from."""
        view = View.of(problem.binned, np.asarray(self.wavelengths))
        depth, priors = view.weights @ (1e6 * problem.binned.depth), prior_numbers(problem.priors)
        rows = (np.asarray(part, "f4")[None] for part in (depth, view.error, priors))
        return quick_jit(Proposal._embed)(self, *rows)

    def adapt(self, likelihood: Likelihood, context: Array, cube: Array) -> Array:
        """The context nearby under which these ``ADAPTING_POINTS`` are likeliest.

        A network is vaguer than the likelihood, and is misled where a real spectrum departs from
        the model. Moving its context, and not its weights, keeps all that it knows of posteriors'
        shapes, so a hundred good points are enough.
        """
        network, learned = self._network(), cube[:, self._axes(likelihood)]
        own = jax.vmap(jnp.interp, (1, 0, None), 1)(learned, self._images(likelihood), _KNOTS)
        batches = ndtri(own.clip(*_INSIDE)).reshape(_ADAPTING_STEPS, _ADAPTING_BATCH, -1)
        gradient = jax.grad(lambda c, points: -network.log_density(points, c).mean())
        optimizer = optax.adam(optax.linear_schedule(_ADAPTING_RATE, 0, _ADAPTING_STEPS))

        def step(carry: tuple[Array, Any], points: Array) -> tuple[tuple[Array, Any], None]:
            updates, state = optimizer.update(gradient(carry[0], points), carry[1])
            return (carry[0] + updates, state), None

        return jax.lax.scan(step, (context, optimizer.init(context)), batches)[0][0]

    def draw(
        self, likelihood: Likelihood, context: Array, count: int, random: np.random.Generator
    ) -> tuple[Draws, Evaluation]:
        """Points of the cube with their weights against the posterior, and their evaluations."""
        key = jax.random.key(random.integers(2**31))
        cube, log_density = tuned_jit(Proposal._sample, (4,))(self, likelihood, context, key, count)
        found = likelihood.evaluate(cube := np.asarray(cube))
        log_weights = np.fmax(found.log_likelihood - np.asarray(log_density, float), LOG_ZERO)
        return Draws(cube, log_weights), found

    def _sample(
        self, likelihood: Likelihood, context: Array, key: Array, count: int
    ) -> tuple[Array, Array]:
        """Points of the cube, and their log densities."""
        keys, images = jax.random.split(key), self._images(likelihood)
        points, log_density = self._network().sample(keys[0], context, count)
        log_density += (points**2 + np.log(2 * np.pi)).sum(1) / 2
        learned, slopes = jax.jvp(
            lambda own: jax.vmap(jnp.interp, (1, None, 0), 1)(own, _KNOTS, images),
            (ndtr(points).clip(*_INSIDE),),
            (jnp.ones_like(points),),
        )
        inside = ((learned >= 0) & (learned <= 1)).all(1)
        log_density = jnp.where(inside, log_density - jnp.log(slopes).sum(1), jnp.inf)
        cube = jax.random.uniform(keys[1], (count, len(likelihood.free)), "f4")
        cube = cube.at[:, self._axes(likelihood)].set(learned)
        return cube.clip(*_INSIDE), log_density

    def _embed(self, depth: Array, error: Array, priors: Array) -> Array:
        return self._network().embed(features(depth, error, priors))

    def _network(self) -> AutoregressiveMixture:
        shape = {"features": feature_count(len(self.wavelengths)), "dimensions": len(self.learned)}
        return with_arrays(AutoregressiveMixture, shape, self.weights)

    def _axes(self, likelihood: Likelihood) -> np.ndarray:
        return np.array([likelihood.free.index(name) for name in self.learned])

    def _images(self, likelihood: Likelihood) -> Array:
        """(learned, knots): where the knots of the network's priors lie in the likelihood's."""
        images = []
        for name in self.learned:
            image, prior = jnp.asarray(_KNOTS), likelihood.priors[name]
            if name in self.ranges and isinstance(prior, Uniform):
                image = prior.cdf(Uniform(*self.ranges[name]).quantile(image))
            images.append(image.at[0].min(0).at[-1].max(1))
        return jnp.stack(images)
