"""What the posterior network is told of a planet. Stored networks rely on every number here."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.transit.forward.atmosphere import apparent_radius
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Prior
from retrieval.transit.observations import Observation

# These priors differ from planet to planet, so the network is told two numbers of each.
OWN_PRIORS = ("planet_mass", "star_radius", Noise.EXTRA)
# The Jeans parameter of a Jupiter of H2 and He at 1000 K.
_JUPITERS_JEANS = 490.0
# A point farther than this from all of the network's wavelengths, in the logarithm, is not shown.
_REACH = 0.1
_ERROR_OF_A_GAP = 3.0


class View(NamedTuple):
    """A planet's points at the wavelengths that a network knows, whatever the model resolves.

    Attributes:
        weights: (wavelengths, points) that average the nearest points by inverse variance.
        error: (wavelengths,) in ppm.
        gaps: (wavelengths,) true where no point is near. The nearest stands in, less precisely.
    """

    weights: np.ndarray
    error: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, data: Observation, wavelengths: np.ndarray) -> Self:
        distances = np.abs(np.log(wavelengths[:, None] / data.wavelength))
        members = (distances == distances.min(0)) & (distances < _REACH)
        gaps = ~members.any(1)
        members[gaps, distances[gaps].argmin(1)] = True
        precisions = members / (1e6 * data.error) ** 2
        error = precisions.sum(1) ** -0.5 * np.where(gaps, _ERROR_OF_A_GAP, 1)
        return cls(precisions / precisions.sum(1, keepdims=True), error, gaps)


def unseen(points: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Booleans for the points, in µm, that are too far from all these wavelengths to be shown."""
    return np.asarray(np.abs(np.log(wavelengths[:, None] / points)).min(0) >= _REACH)


def prior_numbers(priors: Mapping[str, Prior]) -> Array:
    """(6,) two for each of ``OWN_PRIORS``. A fixed value's second is 0."""
    return jnp.array([[*jax.tree.leaves(priors[name]), 0][:2] for name in OWN_PRIORS], "f4").ravel()


def feature_count(wavelengths: int) -> int:
    return 3 * wavelengths + 9


def features(depth: Array, error: Array, priors: Array) -> Array:
    """(planets, :func:`feature_count`) of order 1: the spectrum by its size and in scale heights.

    Args:
        depth: (planets, wavelengths) in ppm.
        error: likewise.
        priors: (planets, 6) from :func:`prior_numbers`.
    """
    mass, mass_error, star, star_error, quietest, loudest = priors.T
    weights = error**-2 / (error**-2).sum(1, keepdims=True)
    centred = depth - (weights * depth).sum(1, keepdims=True)
    level = jnp.maximum(depth.mean(1), 1.0)
    radius = apparent_radius(level, star)
    jeans = _JUPITERS_JEANS * mass / radius
    height = 2 * level / jeans
    typical = jnp.exp(jnp.log(error).mean(1))
    size = jnp.sqrt(centred.var(1) + typical**2)
    ratios = [
        size / height,
        size / typical,
        jeans / 300,
        radius / 0.5,
        30 * (quietest + 1e-3) / typical,
        (jnp.maximum(loudest, quietest) + 1e-3) / (30 * size),
        30 * size / level,
    ]
    scalars = [*map(jnp.log, ratios), 5 * mass_error / mass, 20 * star_error / star]
    parts = [
        centred / size[:, None],
        jnp.arcsinh(centred / height[:, None]) / 2,
        jnp.log(error / typical[:, None]) / 2,
        jnp.stack(scalars, axis=1),
    ]
    return jnp.concatenate(parts, axis=1)
