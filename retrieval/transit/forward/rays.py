"""The layers of an atmosphere and the rays that graze them, which are the same for every planet.

Height is measured in x = ln(10 bar / P). A profile is given at the levels, which are the layers'
boundaries, and is linear in x between them.
"""

import math
from typing import NamedTuple

import numpy as np

from retrieval.support.errors import InputError
from retrieval.transit.opacities.ktables import interpolation_matrix

# Even metal-rich air is transparent at the top. Forestano et al. end their model lower.
BOTTOM_BAR, TOP_BAR, PAPER_TOP_BAR = 10.0, 1e-10, 1e-5
# The integrand over height is smooth on a scale height, so the midpoint rule converges fast.
_FEWEST_LAYERS, _LAYERS_PER_SCALE_HEIGHT = 32, 1.25
# A ray gathers nothing more once it has climbed this many scale heights.
_RAY_POINTS, _LONGEST_CLIMB = 8, 12.0
_MEAN_POINTS = 64


class Rays(NamedTuple):
    """A ray through the middle of each layer, and points along it.

    Attributes:
        levels: (levels,) x at the layers' boundaries.
        heights: (layers,) x at each ray's lowest point.
        climbs: (points, layers) how far x has risen from there.
        weights: (points, layers) integrate f(climb) / sqrt(pi climb) up to the top.
        at_points: (levels, points, layers) gives a profile at the points.
        over_climbs: (levels, points, layers) gives its mean over each climb.
    """

    levels: np.ndarray
    heights: np.ndarray
    climbs: np.ndarray
    weights: np.ndarray
    at_points: np.ndarray
    over_climbs: np.ndarray

    @property
    def log_pressures(self) -> np.ndarray:
        """(levels,) log10 bar, from the bottom up."""
        return np.log10(BOTTOM_BAR) - self.levels / np.log(10)


def span_of(top: float) -> float:
    """x at a top in bar."""
    if not 1e-14 <= top <= 1e-2:
        raise InputError(f"The top of the atmosphere must be at 1e-14 to 0.01 bar, not {top:g}.")
    return math.log(BOTTOM_BAR / top)


def rays_up_to(top: float, layers: int | None = None) -> Rays:
    """For a top in bar. By default there are 32 layers, or more for a top above 1e-10 bar."""
    span = span_of(top)
    layers = layers or max(_FEWEST_LAYERS, math.ceil(_LAYERS_PER_SCALE_HEIGHT * span))
    levels = np.linspace(0, span, layers + 1)
    heights = (levels[1:] + levels[:-1]) / 2
    nodes, weights = np.polynomial.legendre.leggauss(_RAY_POINTS)
    reach = np.sqrt(np.minimum(span - heights, _LONGEST_CLIMB))
    climbs = np.outer((nodes + 1) / 2, reach) ** 2
    fractions = (np.arange(_MEAN_POINTS) + 0.5) / _MEAN_POINTS
    at_points = interpolation_matrix(heights + climbs, levels)
    over_climbs = interpolation_matrix(heights + fractions[:, None, None] * climbs, levels).mean(0)
    matrices = (np.moveaxis(matrix, 2, 0) for matrix in (at_points, over_climbs))
    return Rays(levels, heights, climbs, np.outer(weights, reach) / np.pi**0.5, *matrices)
