"""Stretching each axis so that a cloud of points is normal along it."""

from types import ModuleType
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.special import ndtr, ndtri

# Each side of the median has this many pieces, out to at most this many standard deviations.
_PIECES, _MOST_REACH = 5, 2.0
_POINTS_BEYOND = 8
# Repeated points would otherwise put two knots in one place.
_LINEAR_WEIGHT = 0.03


class Warp(NamedTuple):
    """A rising map for each axis, which is straight between its knots and beyond them.

    An upper limit is a plateau that ends in a cliff. Gaussians need a few components to follow
    one, and exponentially many for one on each of several axes; once warped, one component does.

    Attributes:
        knots: (knots, dimensions).
        images: likewise, where they go.
    """

    knots: ArrayLike
    images: ArrayLike

    @classmethod
    def identity(cls, dimensions: int) -> Self:
        return cls(*[_even(1.0, dimensions)] * 2)

    @classmethod
    def fit(cls, points: np.ndarray) -> tuple[Self, np.ndarray]:
        """The warp that makes these points normal, and the warped points."""
        reach = np.clip(-ndtri(min(_POINTS_BEYOND / len(points), 0.5)), 1, _MOST_REACH)
        images, spread = _even(reach, points.shape[1]), points.std(0, dtype=float) + 1e-6
        knots = np.quantile(points, ndtr(images[:, 0]), axis=0).astype(float)
        knots += _LINEAR_WEIGHT * (points.mean(0) + spread * images - knots)
        # A cliff may only be where the points have not been yet, so the outer pieces stay wide.
        least = spread * (images[1] - images[0])
        knots[0] = knots[1] - np.maximum(knots[2] - knots[1], least)
        knots[-1] = knots[-2] + np.maximum(knots[-2] - knots[-3], least)
        return cls(knots, images), _through(points, knots, images, np)[0]

    def forward(self, points: Array) -> tuple[Array, Array]:
        """The warped points, and (points,) the log of how much the volume grows there."""
        warped, slopes = _through(points, self.knots, self.images, jnp)
        return warped, jnp.log(slopes).sum(1)

    def back(self, warped: Any, xp: ModuleType = jnp) -> Any:
        return _through(warped, self.images, self.knots, xp)[0]


def _even(reach: float, dimensions: int) -> np.ndarray:
    """Knots from ``-reach`` to ``reach``, and one more at either end."""
    steps = np.arange(-_PIECES - 1, _PIECES + 2) / _PIECES
    return np.tile(reach * steps[:, None], dimensions)


def _through(points: Any, knots: Any, images: Any, xp: ModuleType) -> tuple[Any, Any]:
    """The points' images and the slopes there, in NumPy or in JAX."""
    piece = (points[:, None] >= knots[None, 1:-1]).sum(1)
    slopes = xp.diff(images, axis=0) / xp.diff(knots, axis=0)
    slope, knot, image = (xp.take_along_axis(part, piece, 0) for part in (slopes, knots, images))
    return image + slope * (points - knot), slope
