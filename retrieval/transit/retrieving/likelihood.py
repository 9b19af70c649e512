"""The likelihood of an observation, as a function on the unit cube of its priors."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import logsumexp

from fdiv.compiling import tuned_jit
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.retrieving.priors import Prior

# Scale heights from 10 bar to where a typical atmosphere turns opaque: only a first guess.
_USUAL_HEIGHT = 8.0
# In the mean depth, as a share of the spectrum's standard deviation.
_SKETCH_ERROR = 0.005
_STEP_ERROR = 0.03  # as a share of its length
# Any other number of points leaves a remainder, for which the model is compiled again.
BATCH = 20
# Cells even in the logarithm, each narrower than the noise's posterior for up to 2000 points.
_NOISE_CELLS = 512
_NOISE_RANGE = 1e4  # of the cells' widths, under a uniform prior


def apparent_radius(depth: Array, star_radius: Array) -> Array:
    """In Jupiters, of the disc that makes a depth in ppm."""
    return jnp.sqrt(1e-6 * depth) / radius_ratio(1.0, star_radius)


class Evaluation(NamedTuple):
    """At one point: all parameters, the spectrum in ppm, and its log likelihood or -infinity."""

    parameters: dict[str, Array]
    spectrum: Array
    log_likelihood: Array
    shares: Array  # of each free parameter's prior that lie below its value


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Likelihood:
    """Independent Gaussian errors, each widened in quadrature by ``extra_noise``. A pytree.

    Attributes:
        free: the parameters that are not fixed, in the order of the cube's axes.
        model: on the cells that the opacities resolve.
        sketch: the same with few layers, which finds the radius that matches the mean depth.
        binning: (points, cells).
        depth: (points,) in ppm.
        error: (points,) in ppm.
        offsets: by parameter, (points,) ones where it applies.
        priors: by parameter.
    """

    free: tuple[str, ...] = field(metadata={"static": True})
    model: ForwardModel
    sketch: ForwardModel
    binning: Array
    depth: Array
    error: Array
    offsets: dict[str, Array]
    priors: dict[str, Prior]

    def __call__(self, cubes: Array) -> Array:
        """(points,) log likelihoods of (points, free parameters)."""
        return self.evaluate_many(cubes).log_likelihood

    def evaluate_many(self, cubes: Array) -> Evaluation:
        """Compiled for each number of points, and not to be called within a jit."""
        return tuned_jit(Likelihood._evaluate_many, ())(self, cubes)

    def _evaluate_many(self, cubes: Array) -> Evaluation:
        if jax.default_backend() != "cpu":
            return jax.vmap(self.evaluate)(cubes)
        # In order of temperature, the first axis, the opacities that they need stay in the cache.
        order = jnp.argsort(cubes[:, 0])
        found = lax.map(self.evaluate, cubes[order], batch_size=BATCH)
        return jax.tree.map(lambda values: jnp.empty_like(values).at[order].set(values), found)

    def evaluate(self, cube: Array) -> Evaluation:
        """For a (free parameters,) point, which is uniform under the prior.

        The mean depth ties the radius to everything else, along a thin and curved ridge. So the
        radius's axis is slid, and wrapped around, until its middle is the radius that gives the
        observed mean. That keeps the cube uniform, and straightens the ridge for any sampler.
        """
        values = self.values(cube)
        shifted, variance = self._data(values)

        def mean_radius(depths: Array) -> Array:
            mean = jnp.maximum(jnp.average(depths, weights=1 / variance), 1e-3)
            return apparent_radius(mean, values["star_radius"])

        if "planet_radius" in self.free:
            axis, prior = self.free.index("planet_radius"), self.priors["planet_radius"]
            seen = mean_radius(shifted)
            jeans = self.model.atmosphere(self._physical(values | {"planet_radius": seen})).jeans
            guess = seen / (1 + _USUAL_HEIGHT / jeans)
            sketched = self.spectrum(values | {"planet_radius": guess}, self.sketch)
            # 1 / radius falls by the same step for each scale height, whatever the radius.
            matching = 1 / (1 / guess + 1 / seen - 1 / mean_radius(sketched))
            middle = (jnp.where(sketched[0] > 0, matching, guess) - prior.first) / (
                prior.second - prior.first
            )
            cube = cube.at[axis].set((middle + cube[axis] - 0.5) % 1)
            values["planet_radius"] = prior.at(cube[axis])
        spectrum = self.spectrum(values)
        terms = (shifted - spectrum) ** 2 / variance + jnp.log(2 * jnp.pi * variance)
        log_likelihood = jnp.where(spectrum[0] > 0, -terms.sum() / 2, -jnp.inf)
        return Evaluation(values, spectrum, log_likelihood, cube)

    def without(self, gas: str) -> Self:
        """With that gas absent. Its axis stays, idle, so nothing is recompiled."""
        absent = jax.tree.map(lambda end: 0 * end - 30, self.priors[name := f"log_{gas}"])
        return replace(self, priors=self.priors | {name: absent})

    def values(self, shares: Array) -> dict[str, Array]:
        """All parameters, where the free ones have these shares of their priors below them."""
        fixed = {name: jnp.asarray(prior.first) for name, prior in self.priors.items()}
        return fixed | {name: self.priors[name].at(shares[n]) for n, name in enumerate(self.free)}

    def spectrum(self, values: dict[str, Array], model: ForwardModel | None = None) -> Array:
        """(points,) in ppm and without offsets, or zeros if there can be no such planet."""
        depth = (model or self.model).transit(self._physical(values)).depth
        return 1e6 * (self.binning * depth[None]).sum(1)

    def radius_guess(self, cube: Array, middle: Evaluation | None) -> tuple[Array, Array]:
        """The posterior's centre and deviation along the radius's axis, given the rest.

        Given the evaluation in the ``middle`` of that axis, a Gauss-Newton step removes the
        sketch's error, which is many deviations where the features dwarf the noise.
        """
        values, prior = self.values(cube), self.priors["planet_radius"]
        (shifted, variance), span = self._data(values), prior.second - prior.first
        level = jnp.maximum(self.depth.mean(), 1.0)
        rough = jnp.sqrt(1 / (1 / variance).sum() + _SKETCH_ERROR**2 * self.depth.var())
        rough *= apparent_radius(level, values["star_radius"]) / (2 * level * span)
        if middle is None:
            return jnp.full_like(rough, 0.5), rough
        depths, radius = jnp.maximum(middle.spectrum, 1.0), middle.parameters["planet_radius"]
        slopes = 2 * span * depths * apparent_radius(depths, values["star_radius"]) / radius**2
        precision = (slopes**2 / variance).sum()
        step = (slopes * (shifted - depths) / variance).sum() / precision
        spread = jnp.sqrt(1 / precision + (_STEP_ERROR * step) ** 2)
        possible = middle.spectrum[0] > 0
        return jnp.where(possible, 0.5 + step, 0.5), jnp.where(possible, spread, rough)

    def _data(self, values: dict[str, Array]) -> tuple[Array, Array]:
        """The depths without these offsets, and their variances with this extra noise."""
        offsets = sum(values[name] * points for name, points in self.offsets.items())
        return self.depth - offsets, self.error**2 + values["extra_noise"] ** 2

    def _physical(self, values: dict[str, Array]) -> dict[str, Array]:
        return {name: values[name] for name in self.model.parameters if name in values}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class SummedLikelihood(Likelihood):
    """The same posterior and evidence, with the likelihood summed over the extra noise's prior.

    A better fit gains nothing until the noise falls too, so a sampler that moves both creeps down
    a funnel and stops short. Here the noise's axis is idle. It picks the noise from its posterior
    given the rest, which takes no further spectrum.
    """

    @classmethod
    def of(cls, likelihood: Likelihood) -> Likelihood:
        """The likelihood itself if its noise is fixed."""
        return cls(**vars(likelihood)) if "extra_noise" in likelihood.free else likelihood

    def evaluate(self, cube: Array) -> Evaluation:
        axis, prior = self.free.index("extra_noise"), self.priors["extra_noise"]
        found = super().evaluate(cube.at[axis].set(0.5))
        edges = jnp.linspace(0, 1, _NOISE_CELLS + 1, dtype="f4")
        if prior.kind == "uniform":
            edges = (_NOISE_RANGE**edges - 1) / (_NOISE_RANGE - 1)
        variances = self.error[:, None] ** 2 + prior.at((edges[1:] + edges[:-1]) / 2)[None] ** 2
        squares = (self._data(found.parameters)[0] - found.spectrum) ** 2
        terms = jnp.matmul(squares, 1 / variances, precision="highest")
        logs = jnp.log(jnp.diff(edges)) - (terms + jnp.log(2 * jnp.pi * variances).sum(0)) / 2
        total = logsumexp(logs)
        below = jnp.append(0, jnp.exp(logs - total).cumsum())
        share = jnp.interp(cube[axis] * below[-1], below, edges)
        return Evaluation(
            found.parameters | {"extra_noise": prior.at(share)},
            found.spectrum,
            jnp.where(found.spectrum[0] > 0, total, -jnp.inf),
            found.shares.at[axis].set(share),
        )
