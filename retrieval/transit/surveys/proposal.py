"""The posterior network: what it sees of a planet, how it is trained, and its draws.

It works in probit space, where the prior is a standard normal, so no draw can leave the prior. The
radius is not learned: the likelihood's own axis for it is already centred on the answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jax.scipy.stats import logistic

import fdiv
from fdiv.compiling import tuned_jit
from fdiv.density import AutoregressiveMixture
from fdiv.estimators import muon, rise_and_fall
from fdiv.network import arrays_of, with_arrays
from retrieval.sampling.sampler import IMPOSSIBLE
from retrieval.support.errors import InputError
from retrieval.transit.retrieving.likelihood import BATCH, Evaluation, Likelihood, apparent_radius
from retrieval.transit.retrieving.priors import Prior

RADIUS = "planet_radius"
_LARGEST_BATCH = 1024
_LEARNING_RATE, _WEIGHT_DECAY = 0.004, 0.02
_ADAPTING_RATE, _ADAPTING_STEPS = 0.03, 30
_SIMULATED_AT_ONCE = 2000
# In dex, so that the network also serves planets that are only like the survey's.
_JITTER = {"planet_mass": 0.1, "star_radius": 0.03, "error": 0.15}
# The Jeans parameter of a Jupiter of H2 and He at 1000 K.
_JUPITERS_JEANS = 490.0
_PRIOR_NUMBERS = 6
_INSIDE = 1e-6, 1 - 1e-6


class Seen(NamedTuple):
    """What the network is told of planets, a row each. Depths and noise are in ppm.

    Attributes:
        depth: (rows, bins).
        error: (rows, bins).
        priors: (rows, 6) the two numbers of the priors of mass, star radius and extra noise.
    """

    depth: Array
    error: Array
    priors: Array

    @classmethod
    def of(cls, likelihood: Likelihood) -> Self:
        """One planet, without the axis of rows."""
        priors = [likelihood.priors[n] for n in ("planet_mass", "star_radius", "extra_noise")]
        numbers = jnp.stack([end for prior in priors for end in (prior.first, prior.second)])
        return cls(likelihood.depth, likelihood.error, numbers)

    def features(self) -> Array:
        """(rows, 3 bins + 9), of order 1: the spectrum in its own units and in scale heights."""
        mass, mass_error, star, star_error, quietest, loudest = self.priors.T
        weights = self.error**-2 / (self.error**-2).sum(1, keepdims=True)
        centred = self.depth - (weights * self.depth).sum(1, keepdims=True)
        level = jnp.maximum(self.depth.mean(1), 1.0)
        radius = apparent_radius(level, star)
        jeans = _JUPITERS_JEANS * mass / radius
        height = 2 * level / jeans
        error = jnp.exp(jnp.log(self.error).mean(1))
        size = jnp.sqrt(centred.var(1) + error**2)
        ratios = [size / height, size / error, jeans / 300, radius / 0.5]
        ratios += [
            30 * (quietest + 1e-3) / error,
            (jnp.maximum(loudest, quietest) + 1e-3) / (30 * size),
        ]
        scalars = [*map(jnp.log, ratios), jnp.log(30 * size / level)]
        scalars += [5 * mass_error / mass, 20 * star_error / star]
        parts = [
            centred / size[:, None],
            jnp.arcsinh(centred / height[:, None]) / 2,
            jnp.log(self.error / error[:, None]) / 2,
            jnp.stack(scalars, axis=1),
        ]
        return jnp.concatenate(parts, axis=1)


@jax.jit
def first_aim(likelihood: Likelihood) -> Array:
    """What the network is told of one planet."""
    return jax.tree.map(lambda part: part[None], Seen.of(likelihood)).features()[0]


def learned_axes(free: Sequence[str]) -> list[int]:
    """The cube's axes in the network's order. The noise leads, since it sets every width."""
    names = sorted((name for name in free if name != RADIUS), key=lambda n: n != "extra_noise")
    return [free.index(name) for name in names]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Proposal:
    """A trained network as a pytree of its arrays, by name."""

    weights: dict[str, Any]

    @classmethod
    def train(
        cls,
        likelihoods: Sequence[Likelihood],
        simulations: int,
        epochs: int,
        seed: int,
        advance: Callable[[float], None],
    ) -> tuple[Self, np.ndarray]:
        """For planets like these, with fresh noise in every epoch. Also each epoch's mean loss."""
        x, y = _training_set(likelihoods, simulations, seed, lambda share: advance(0.1 * share))
        keys = jax.random.split(jax.random.key(seed))
        result = fdiv.train(
            AutoregressiveMixture(**_shape(likelihoods[0]), key=keys[0]),
            _loss,
            (x, y),
            key=keys[1],
            epochs=epochs,
            batch_size=min(_LARGEST_BATCH, simulations // 16),
            optimizer=muon(_WEIGHT_DECAY),
            learning_rate=_LEARNING_RATE,
            schedule=rise_and_fall,
            on_epoch=lambda *_: advance(0.9 / epochs),
        )
        return cls(arrays_of(result.network)), result.losses

    def adapt(self, likelihood: Likelihood, aim: Array, cube: Array, weights: Array) -> Array:
        """The aim nearby under which these weighted points are likeliest.

        A real spectrum misleads the network where it departs from the model. Moving what the
        network is told, and not its weights, keeps all that it knows of posteriors' shapes.
        """
        network = with_arrays(AutoregressiveMixture, _shape(likelihood), self.weights)
        points = ndtri(cube[:, np.array(learned_axes(likelihood.free))])
        gradient = jax.grad(lambda c: -(weights * network.log_density(points, c[None])).sum())
        optimizer = optax.adam(optax.linear_schedule(_ADAPTING_RATE, 0, _ADAPTING_STEPS))

        def step(_: int, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            updates, state = optimizer.update(gradient(carry[0]), carry[1])
            return carry[0] + updates, state

        return jax.lax.fori_loop(0, _ADAPTING_STEPS, step, (aim, optimizer.init(aim)))[0]

    def draw(
        self, likelihood: Likelihood, aim: Array, key: Array, count: int, careful: bool
    ) -> tuple[Array, Evaluation, Array]:
        """Points of the cube, their evaluations, and their log weights against the posterior.

        A ``careful`` draw costs a second spectrum, which tells where its radius must lie.
        """
        cube, log_density, noise = tuned_jit(Proposal._sample, (4,))(
            self, likelihood, aim, key, count
        )
        if RADIUS in likelihood.free:
            middle = likelihood.evaluate_many(cube) if careful else None
            cube, log_density = _with_radii(likelihood, cube, log_density, noise, middle)
        found = likelihood.evaluate_many(cube)
        return cube, found, jnp.fmax(found.log_likelihood - log_density, -jnp.inf)

    def _sample(
        self, likelihood: Likelihood, aim: Array, key: Array, count: int
    ) -> tuple[Array, Array, Array]:
        """Points with the radius mid-axis, their log densities, and noise to move it by."""
        network = with_arrays(AutoregressiveMixture, _shape(likelihood), self.weights)
        first, second = jax.random.split(key)
        points, log_density = network.sample(first, aim, count)
        log_density += (points**2 + np.log(2 * np.pi)).sum(1) / 2
        cube = jnp.full((count, len(likelihood.free)), 0.5, "f4")
        cube = cube.at[:, np.array(learned_axes(likelihood.free))].set(ndtr(points))
        return cube.clip(*_INSIDE), log_density, jax.random.logistic(second, (count,), "f4")


@jax.jit
def _with_radii(
    likelihood: Likelihood, cube: Array, log_density: Array, noise: Array, middle: Evaluation | None
) -> tuple[Array, Array]:
    centre, spread = jax.vmap(likelihood.radius_guess)(cube, middle)
    # A logistic's tails allow for the error of the centre.
    share = centre + (scale := 0.6 * spread) * noise
    own = jnp.where((share > 0) & (share < 1), logistic.logpdf(share, centre, scale), jnp.inf)
    share = jnp.nan_to_num(share).clip(*_INSIDE)
    return cube.at[:, likelihood.free.index(RADIUS)].set(share), log_density + own


def _shape(likelihood: Likelihood) -> dict[str, int]:
    return {
        "features": 3 * len(likelihood.depth) + 9,
        "dimensions": len(learned_axes(likelihood.free)),
    }


def _loss(network: AutoregressiveMixture, batch: fdiv.Batch, _: None) -> Array:
    """A row of ``x`` is the clean spectrum, its errors, its priors, and last the extra noise."""
    bins = (batch.x.shape[1] - _PRIOR_NUMBERS - 1) // 2
    clean, error, priors, extra = jnp.split(
        batch.x, [bins, 2 * bins, 2 * bins + _PRIOR_NUMBERS], axis=1
    )
    depth = clean + jnp.hypot(error, extra) * jax.random.normal(batch.key, clean.shape, clean.dtype)
    log_density = network.log_density(batch.y, Seen(depth, error, priors).features())
    # Against the prior, so that the loss is minus the information gained, in nats.
    gain = log_density + (batch.y**2 + np.log(2 * np.pi)).sum(1) / 2
    return -jnp.average(gain, weights=batch.rows)


def _training_set(
    likelihoods: Sequence[Likelihood], count: int, seed: int, advance: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    first, random = likelihoods[0], np.random.default_rng(seed)
    own = [(one.binning, one.error, one.priors) for one in likelihoods]
    planets = jax.tree.map(lambda *parts: np.stack(parts), *own)
    simulate, axes = partial(_simulate, first, jax.device_put(planets)), learned_axes(first.free)
    xs, ys, kept, tried = [], [], 0, 0
    while kept < count:
        points = random.standard_normal((_SIMULATED_AT_ONCE, len(first.free)), np.float32)
        cube = scipy.special.ndtr(points := points[points[:, 0].argsort()])
        if RADIUS in first.free:  # farther out, the depth would be refused as another planet's
            cube[:, first.free.index(RADIUS)] = random.uniform(0.25, 0.8, len(cube))
        factors = 10 ** random.normal(0, list(_JITTER.values()), (len(cube), len(_JITTER)))
        which = random.integers(len(likelihoods), size=len(cube))
        rows = np.asarray(simulate(which, cube, factors.astype(np.float32)))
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
    template: Likelihood, planets: Any, which: Array, cubes: Array, factors: Array
) -> Array:
    def one(row: tuple[Array, Array, Array]) -> Array:
        index, cube, (mass, star, noise) = row
        binning, error, priors = jax.tree.map(lambda part: part[index], planets)
        for name, factor in (("planet_mass", mass), ("star_radius", star), ("extra_noise", noise)):
            priors[name] = Prior(
                factor * priors[name].first, factor * priors[name].second, priors[name].kind
            )
        likelihood = replace(template, binning=binning, error=noise * error, priors=priors)
        values = likelihood.values(cube)
        clean, seen = likelihood.spectrum(values), Seen.of(likelihood)
        return jnp.concatenate([clean, seen.error, seen.priors, values["extra_noise"][None]])

    return jax.lax.map(one, (which, cubes, factors), batch_size=BATCH)
