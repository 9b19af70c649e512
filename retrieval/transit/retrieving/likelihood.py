"""The likelihood of an observation, as a function on the unit cube of its priors."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fdiv.compiling import map_blocks, tuned_jit
from retrieval.transit.forward.atmosphere import apparent_radius
from retrieval.transit.forward.components import Values
from retrieval.transit.forward.composition import RADIUS
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Prior, Pytree, Uniform

# A typical atmosphere turns opaque this many scale heights above 10 bar. It is only a first guess.
_USUAL_HEIGHT = 8.0
# The coarse model's error in the mean depth, as a fraction of the spectrum's standard deviation.
_COARSE_ERROR = 0.005
# A Gauss-Newton step's error, as a fraction of its length.
_STEP_ERROR = 0.03
# Any other number of points leaves a remainder, for which the model is compiled again.
BATCH = 20


class Evaluation(NamedTuple):
    """At one point: all parameters, the spectrum in ppm, and its log likelihood or -infinity.

    ``cdf`` is each free parameter's place in its prior, from 0 to 1.
    """

    parameters: dict[str, Array]
    spectrum: Array
    log_likelihood: Array
    cdf: Array


class Likelihood(Pytree):
    """The forward model, its noise model and the data.

    Attributes:
        free: the parameters that are not fixed, in the order of the cube's axes.
        model: on the cells that the opacities resolve.
        coarse_model: the same with few layers, which finds the radius that gives the mean depth.
        binning: (points, cells).
        depth: (points,) in ppm.
        priors: by parameter.
        sums_noise: see :meth:`summed`.
    """

    free: tuple[str, ...] = field(metadata={"static": True})
    model: ForwardModel
    coarse_model: ForwardModel
    noise: Noise
    binning: Array
    depth: Array
    priors: dict[str, Prior]
    sums_noise: bool = field(default=False, metadata={"static": True})

    def __call__(self, cubes: Array) -> Array:
        """(points,) log likelihoods of (points, free parameters)."""
        return self.evaluate_many(cubes).log_likelihood

    def summed(self) -> Self:
        """The same posterior and evidence, with the likelihood summed over the extra noise.

        A better fit gains nothing until the noise falls too, so a sampler that moves both creeps
        down a funnel and stops short. Here the noise's axis is idle. It picks the noise from its
        posterior given the rest, which takes no further spectrum.
        """
        return replace(self, sums_noise=Noise.EXTRA in self.free)

    def without(self, abundance: str) -> Self:
        """With that gas absent. Its axis stays, idle, so nothing is recompiled."""
        absent = jax.tree.map(lambda end: 0 * end - 30, self.priors[abundance])
        return replace(self, priors=self.priors | {abundance: absent})

    def evaluate_all(self, cubes: np.ndarray, block: int = 10 * BATCH) -> Evaluation:
        """:meth:`evaluate` for any number of points, as NumPy arrays.

        A ``block`` of as many points as the sampler had particles needs no further compilation.
        """
        return map_blocks(self.evaluate_many, cubes.astype(np.float32), block)

    def evaluate_many(self, cubes: Array) -> Evaluation:
        """Compiled for each number of points, and not to be called within a jit."""
        return tuned_jit(Likelihood._evaluate_many, ())(self, cubes)

    def _evaluate_many(self, cubes: Array) -> Evaluation:
        return self.map(self.evaluate, cubes)

    def map(self, function: Callable[..., Any], cubes: Array, *others: Array) -> Any:
        """As vmap, for a function of a point that computes its spectrum, but faster on a CPU."""
        if jax.default_backend() != "cpu":
            return jax.vmap(function)(cubes, *others)
        # In order of temperature, the opacities that the points need stay in the cache.
        profile = self.model.composition.profile
        order = jnp.argsort(jax.vmap(lambda cube: profile.temperature(self.values(cube)))(cubes))
        rows = [part[order] for part in (cubes, *others)]
        found = lax.map(lambda row: function(*row), rows, batch_size=BATCH)
        return jax.tree.map(lambda values: jnp.empty_like(values).at[order].set(values), found)

    def evaluate(self, cube: Array) -> Evaluation:
        """For a (free parameters,) point, which is uniform under the prior.

        The mean depth ties the radius to everything else, along a thin and curved ridge. So the
        radius's axis is slid, and wrapped around, until its middle is the radius that gives the
        observed mean. That keeps the cube uniform, and straightens the ridge for any sampler.
        """
        cdf = cube.at[self.free.index(Noise.EXTRA)].set(0.5) if self.sums_noise else cube
        if RADIUS.name in self.free:
            axis = self.free.index(RADIUS.name)
            middle = self._radius_prior.cdf(self._matching_radius(self.values(cdf)))
            cdf = cdf.at[axis].set((middle + cube[axis] - 0.5) % 1)
        values = self.values(cdf)
        spectrum = self.spectrum(values)
        residuals = self.aligned(values) - spectrum
        if self.sums_noise:
            axis, prior = self.free.index(Noise.EXTRA), self.priors[Noise.EXTRA]
            log_likelihood, drawn = self.noise.summed(residuals, prior, cube[axis])
            cdf = cdf.at[axis].set(drawn)
        else:
            log_likelihood = self.noise.log_likelihood(residuals, values)
        log_likelihood = jnp.where(spectrum[0] > 0, log_likelihood, -jnp.inf)
        return Evaluation(self.values(cdf), spectrum, log_likelihood, cdf)

    def values(self, cdf: Array) -> dict[str, Array]:
        """All parameters, with the free ones at these places in their priors."""
        places = dict(zip(self.free, cdf, strict=True))
        return {name: prior.quantile(places.get(name)) for name, prior in self.priors.items()}

    def spectrum(self, values: Values, model: ForwardModel | None = None) -> Array:
        """(points,) in ppm and without offsets, or zeros if there can be no such planet."""
        depth = (model or self.model).transit(self._physical(values)).depth
        return 1e6 * (self.binning * depth[None]).sum(1)

    def aligned(self, values: Values) -> Array:
        """The observed depths without these offsets."""
        return self.depth - self.noise.offsets(values)[self.noise.instrument]

    def radius_guess(self, cube: Array, middle: Evaluation | None) -> tuple[Array, Array]:
        """The posterior's centre and deviation along the radius's axis, given the rest.

        Given the evaluation in the ``middle`` of that axis, a Gauss-Newton step removes the
        coarse model's error, which is many deviations where the features dwarf the noise.
        """
        values, span = self.values(cube), self._radius_prior.high - self._radius_prior.low
        variance, level = self.noise.variance(values), jnp.maximum(self.depth.mean(), 1.0)
        rough = jnp.sqrt(1 / (1 / variance).sum() + _COARSE_ERROR**2 * self.depth.var())
        rough *= self._apparent_radius(level, values) / (2 * level * span)
        if middle is None:
            return jnp.full_like(rough, 0.5), rough
        depths, radius = jnp.maximum(middle.spectrum, 1.0), middle.parameters[RADIUS.name]
        slopes = 2 * span * depths * self._apparent_radius(depths, values) / radius**2
        precision = (slopes**2 / variance).sum()
        step = (slopes * (self.aligned(values) - depths) / variance).sum() / precision
        spread = jnp.sqrt(1 / precision + (_STEP_ERROR * step) ** 2)
        possible = middle.spectrum[0] > 0
        return jnp.where(possible, 0.5 + step, 0.5), jnp.where(possible, spread, rough)

    def _matching_radius(self, values: dict[str, Array]) -> Array:
        """The radius at 10 bar for which the model's mean depth is the observed one."""

        def mean_radius(depths: Array) -> Array:
            mean = jnp.average(depths, weights=1 / self.noise.variance(values))
            return self._apparent_radius(jnp.maximum(mean, 1e-3), values)

        observed = mean_radius(self.aligned(values))
        air = self.model.composition.atmosphere(self._physical(values | {RADIUS.name: observed}))
        guess = observed / (1 + _USUAL_HEIGHT / air.jeans)
        coarse = self.spectrum(values | {RADIUS.name: guess}, self.coarse_model)
        # 1 / radius falls by the same step for each scale height, whatever the radius.
        matching = 1 / (1 / guess + 1 / observed - 1 / mean_radius(coarse))
        return jnp.where(coarse[0] > 0, matching, guess)

    @property
    def _radius_prior(self) -> Uniform:
        return cast(Uniform, self.priors[RADIUS.name])

    def _apparent_radius(self, depth: Array, values: Values) -> Array:
        return apparent_radius(depth, self.model.composition.star.radius(values))

    def _physical(self, values: Values) -> dict[str, Array]:
        return {name: values[name] for name in self.model.parameters if name in values}
