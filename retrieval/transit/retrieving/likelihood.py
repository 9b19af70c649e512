"""The likelihood of an observation, as a function on the unit cube of its priors."""

from collections.abc import Callable
from dataclasses import field, replace
from functools import partial
from typing import Any, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from fdiv.compiling import map_blocks, quick_jit, tuned_jit
from retrieval.sampling.populations import BLOCK
from retrieval.transit.forward.atmosphere import apparent_radius
from retrieval.transit.forward.components import Values
from retrieval.transit.forward.composition import RADIUS
from retrieval.transit.forward.model import ForwardModel, map_planets
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Prior, Pytree, Uniform
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.retrieving.gaussian import Gaussian

# The first guess at the 10 bar radius, over the observed one. It leaves even a puffy planet bound.
_FIRST_RADIUS = 0.65
_MOST_ON_ACCELERATOR = 1000
_DERIVED_BLOCK = 2000
# A prior counts as flat if it spans this fraction of the radius, or this many errors of an offset.
_FLAT_RADII, _FLAT_OFFSETS = 0.05, 6.0


class Evaluation(NamedTuple):
    """At one point: all parameters, the spectrum in ppm, and its log likelihood or -infinity.

    ``cdf`` is each free parameter's place in its prior. The arrays are JAX's or NumPy's.
    """

    parameters: dict[str, Any]
    spectrum: Any
    log_likelihood: Any
    cdf: Any


class Likelihood(Pytree):
    """The forward model, its noise model and the data.

    The mean depth ties the radius to everything else, along a thin and curved ridge that is hard to
    sample. But near the right radius the depths are linear in it, as they are in the offsets. So
    those parameters are integrated out. Their axes of the cube are idle: each only picks a value
    from its posterior given the rest.

    Attributes:
        free: the parameters that are not fixed, in the order of the cube's axes.
        linear: those of them that are integrated out.
        model: the forward model.
        coarse_model: a quick one, which finds a radius near the right one.
        binning: (points, the model's slices for each side of the limb in turn).
        depth: (points,) in ppm.
        level: their mean.
        level_weights: (points,) give the mean of those that have no free offset.
        priors: by parameter.
        sums_noise: see :meth:`summed`.
    """

    free: tuple[str, ...] = field(metadata={"static": True})
    linear: tuple[str, ...] = field(metadata={"static": True})
    model: ForwardModel
    coarse_model: ForwardModel
    noise: Noise
    gaussian: Gaussian
    binning: Array
    depth: Array
    level: Array
    level_weights: Array
    priors: dict[str, Prior]
    sums_noise: bool = field(default=False, metadata={"static": True})

    @classmethod
    def of(
        cls,
        free: tuple[str, ...],
        models: tuple[ForwardModel, ForwardModel],
        noise: Noise,
        binning: np.ndarray,
        depth: np.ndarray,
        priors: dict[str, Prior],
    ) -> Self:
        """With the stated errors alone. ``models`` are the fine one and the coarse one."""
        error, instrument = np.asarray(noise.error, float), np.asarray(noise.instrument)
        weights = 1 / (error**2 + np.median(error) ** 2)
        level = max(np.average(depth, weights=weights), 1e-3)
        weights *= instrument == 0
        shapes = {RADIUS.name: np.ones(len(depth))}
        shapes |= {name: instrument == n for n, name in enumerate(noise.offset_names, 1)}
        linear = []
        for name in shapes:
            if isinstance(prior := priors[name], Uniform):
                is_radius = name == RADIUS.name
                least = _FLAT_RADII * prior.high if is_radius else _FLAT_OFFSETS * np.median(error)
                linear += [name] if prior.high - prior.low >= least else []
        design = np.array([shapes[name] for name in linear], float).reshape(-1, len(depth)).T
        gaussian = Gaussian.of(np.diag(error**2), design)
        arrays = jax.tree.map(np.float32, (binning, depth, level, weights / weights.sum(), priors))
        return jax.device_put(cls(free, tuple(linear), *models, noise, gaussian, *arrays))

    @property
    def sampled(self) -> np.ndarray:
        """The axes that are not idle."""
        idle = (*self.linear, Noise.EXTRA) if self.sums_noise else self.linear
        return np.flatnonzero([name not in idle for name in self.free])

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """(points,) log likelihoods of (points, the ``sampled`` axes)."""
        cubes = self.cubes(points)
        size = 1 if len(cubes) == 1 else self._block_size
        return map_blocks(lambda block: self._block(block).log_likelihood, cubes, size)

    def cubes(self, points: Any, random: np.random.Generator | None = None) -> np.ndarray:
        """Points on the ``sampled`` axes, with the idle ones random or else at their middles."""
        shape = len(points), len(self.free)
        cubes = random.random(shape, np.float32) if random else np.full(shape, 0.5, np.float32)
        cubes[:, self.sampled] = points
        return cubes

    def summed(self) -> Self:
        """The same posterior and evidence, with the likelihood summed over the extra noise too.

        A better fit gains nothing until the noise falls too, so a sampler that moves both creeps
        down a funnel and stops short.
        """
        return replace(self, sums_noise=Noise.EXTRA in self.free)

    def correlated(self, covariance: np.ndarray) -> Self:
        """With this (points, points) covariance added to the stated errors."""
        total = covariance + np.diag(np.asarray(self.noise.error, float) ** 2)
        return replace(self, gaussian=Gaussian.of(total, np.asarray(self.gaussian.design, float)))

    def without(self, abundance: str) -> Self:
        """With that gas absent. Its axis stays, to no effect, so nothing is recompiled."""
        absent = jax.tree.map(lambda end: 0 * end - 30, self.priors[abundance])
        return replace(self, priors=self.priors | {abundance: absent})

    def evaluate(self, cubes: np.ndarray) -> Evaluation:
        """For (points, free), as NumPy arrays."""
        return self._in_blocks(self._block, cubes.astype(np.float32))

    def compile(self) -> None:
        """Compile the three parts of an evaluation side by side, and not each in its turn."""
        cubes = np.full((self._block_size, len(self.free)), 0.5, np.float32)
        values = quick_jit(_values)(self, cubes)
        depths = jnp.asarray(np.ones((len(cubes), self.binning.shape[1]), np.float32))
        parts = (
            partial(_compiled(_all_starting_values), self, cubes),
            partial(self._all_depths, values),
            partial(_compiled(_all_evaluations), self, cubes, values, depths),
        )
        Parallel(-1, require="sharedmem")(delayed(part)() for part in parts)

    def sliced(self, cdfs: np.ndarray, opacity_errors: np.ndarray) -> np.ndarray:
        """Depths in ppm to be binned, for (points, gases, slices or 1) errors in dex."""

        def block(rows: tuple[np.ndarray, np.ndarray]) -> Array:
            return self._all_depths(quick_jit(_values)(self, rows[0]), rows[1])

        rows = cdfs.astype(np.float32), opacity_errors.astype(np.float32)
        return self._in_blocks(block, rows).astype(float)

    def derived(self, cdfs: np.ndarray) -> dict[str, np.ndarray]:
        """What follows from the parameters at each of these (points, free) places in the priors."""
        derive = partial(quick_jit(_derived), self)
        return map_blocks(derive, cdfs.astype(np.float32), _DERIVED_BLOCK)

    def map(self, function: Callable[..., Any], cubes: Array, *others: Array) -> Any:
        """As vmap, for a function of a point that computes its spectrum, but faster on a CPU."""
        temperatures = jax.vmap(lambda cube: self.values(cube)[TEMPERATURE])(cubes)
        return map_planets(function, temperatures, cubes, *others)

    def values(self, cdf: Any) -> dict[str, Array]:
        """All parameters, with the free ones at these places in their priors."""
        places = dict(zip(self.free, cdf, strict=True))
        return {name: prior.quantile(places.get(name)) for name, prior in self.priors.items()}

    def spectrum(self, values: Values, opacity_error: Array | None = None) -> Array:
        """(points,) in ppm and without offsets, or zeros if there can be no such planet."""
        return self._binned(_depths(self.model, values, opacity_error))

    def aligned(self, values: Values) -> Array:
        """The observed depths without these offsets."""
        return self.depth - self.noise.offsets(values)[self.noise.instrument]

    @property
    def _block_size(self) -> int:
        """Spectra are computed this many at a time, so that one compilation serves every use."""
        return self.model.spectra_per_call(BLOCK, _MOST_ON_ACCELERATOR)

    def _in_blocks(self, function: Callable[[Any], Any], rows: Any) -> Any:
        return map_blocks(function, rows, self._block_size)

    def _block(self, cubes: np.ndarray) -> Evaluation:
        values = _compiled(_all_starting_values)(self, cubes)
        return _compiled(_all_evaluations)(self, cubes, values, self._all_depths(values))

    def _all_depths(self, values: Values, errors: np.ndarray | None = None) -> Array:
        if errors is None:
            errors = np.zeros((len(values[TEMPERATURE]), len(self.model.gases), 1), np.float32)
        return _compiled(_all_depths)(self.model, _physical(self.model, values), errors)

    def _starting_values(self, cube: Array) -> dict[str, Array]:
        """With no linear offsets, and a radius for which the mean depth is about the observed."""
        values = self.values(cube) | dict.fromkeys(self.linear, jnp.zeros((), "f4"))
        if RADIUS.name not in self.linear:
            return values
        observed = self._apparent_radius(self.level, values)
        guess = _FIRST_RADIUS * observed
        depth = _depths(self.coarse_model, values | {RADIUS.name: guess}).mean()
        # 1 / radius falls by the same step for each scale height, whatever the radius.
        found = self._apparent_radius(jnp.maximum(depth, 1e-3), values)
        matching = 1 / (1 / guess + 1 / observed - 1 / found)
        return values | {RADIUS.name: jnp.where(depth > 0, matching, guess)}

    def _evaluate(self, cube: Array, values: dict[str, Array], depths: Array) -> Evaluation:
        spectrum, cdfs = self._binned(depths), dict(zip(self.free, cube, strict=True))
        observed, lift = self.aligned(values), jnp.zeros(())
        if RADIUS.name in self.linear:
            # The radius shifts 1 / r alike at all heights, and so each depth by its power 3/2.
            # Once the levels match, what is left to integrate over is as good as a constant.
            growth = (spectrum / self.level).clip(0.5, 2) ** 1.5
            weights = self.level_weights
            lift = (weights * (observed - spectrum)).sum() / (weights * growth).sum()
            spectrum += lift * growth
        residuals, extra = observed - spectrum, values[Noise.EXTRA]
        if self.sums_noise:
            prior = self.priors[Noise.EXTRA]
            log_likelihood, cdfs[Noise.EXTRA] = self.gaussian.summed(
                residuals, prior, cdfs[Noise.EXTRA]
            )
            extra = prior.quantile(cdfs[Noise.EXTRA])
        else:
            log_likelihood = self.gaussian.log_likelihoods(residuals, extra[None])[0]
        possible = depths[0] > 0
        if self.linear:
            scores = ndtri(jnp.stack([cdfs[name] for name in self.linear]).clip(1e-6, 1 - 1e-6))
            terms = self.gaussian.terms(residuals, extra, scores)
            for name, term in zip(self.linear, terms, strict=True):
                flat, value = cast(Uniform, self.priors[name]), term
                if name == RADIUS.name:
                    slope = 1 / (2 * self.level * self._apparent_radius(self.level, values))
                    value = 1 / (1 / values[name] - slope * (lift + term))
                    spectrum += term
                    log_likelihood += jnp.log(slope * value**2)
                log_likelihood -= jnp.log(flat.high - flat.low)
                possible &= (flat.low <= value) & (value <= flat.high)
                cdfs[name] = flat.cdf(value).clip(0, 1)
        cdf = jnp.stack([*cdfs.values()])
        return Evaluation(
            self.values(cdf), spectrum, jnp.where(possible, log_likelihood, -jnp.inf), cdf
        )

    def _binned(self, depths: Array) -> Array:
        # The weights add up to 1, so the common part can be kept out of the sum and its rounding.
        return depths[0] + jnp.matmul(self.binning, depths - depths[0], precision="highest")

    def _apparent_radius(self, depth: Array, values: Values) -> Array:
        return apparent_radius(depth, self.model.composition.star.radius(values))


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return tuned_jit(function, ())


def _values(likelihood: Likelihood, cdfs: Array) -> dict[str, Array]:
    return jax.vmap(likelihood.values)(cdfs)


def _all_starting_values(likelihood: Likelihood, cubes: Array) -> dict[str, Array]:
    return jax.vmap(likelihood._starting_values)(cubes)


def _all_depths(model: ForwardModel, values: Values, errors: Array) -> Array:
    return map_planets(partial(_depths, model), values[TEMPERATURE], values, errors)


def _all_evaluations(likelihood: Likelihood, *rows: Any) -> Evaluation:
    return jax.vmap(likelihood._evaluate)(*rows)


def _derived(likelihood: Likelihood, cdfs: Array) -> dict[str, Array]:
    return jax.vmap(lambda cdf: likelihood.model.composition.derived(likelihood.values(cdf)))(cdfs)


def _physical(model: ForwardModel, values: Values) -> dict[str, Array]:
    return {name: values[name] for name in model.parameters if name in values}


def _depths(model: ForwardModel, values: Values, opacity_error: Array | None = None) -> Array:
    """In ppm, for each side of the limb in turn."""
    return 1e6 * model.sliced(_physical(model, values), opacity_error).depth.ravel()
