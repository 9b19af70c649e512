"""The smoothed cut count and its gradient, in one pass over tiles of rows of W.

With p_i the cut weight of row i and c_ij = 1 across sets, dt/dz_i is the sum over j of
(G_ij + G_ji) (z_i - z_j), where G_ij = W_ij (p_i - c_ij) / (scale |z_i - z_j|).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fdiv.fusion import stored

# Coordinates summed in one fused loop; more would only lengthen compilation.
_UNROLLED_DIMENSIONS = 16
# A CPU wants a tile that stays in its cache, and an accelerator few tiles.
_TILE_ROWS = 256
_ACCELERATOR_TILE_ROWS = 4096
_ACCELERATOR_TILE_VALUES = 2**25
# With fewer points, a GPU's wait for the host at a branch costs more than the branch saves.
_FEWEST_POINTS_TO_BRANCH = 2048
_CANDIDATES = 9


class _Pooled(NamedTuple):
    points: Array  # (n, d)
    centred: Array  # the points, less a typical one
    in_x: Array
    kept: Array
    barred: Array


def cut_and_gradients(
    points: Array, scale: Array, in_x: Array, kept: Array, barred: Array
) -> tuple[Array, Array, Array]:
    """t, dt/dpoints and dt/dscale. Row i of ``barred`` lists the points that i may not meet."""
    n, centred = len(points), points - _typical(points)
    tiled = partial(_in_tiles, _Pooled(points, centred, in_x, kept, barred), scale)

    def branching(rows: int) -> tuple[Array, Array]:
        spread_out = 4 * (centred**2).sum(1).max() > _beyond_rounding(scale) ** 2
        return lax.cond(spread_out, partial(tiled, rows, True), partial(tiled, rows, False))

    def on_accelerator() -> tuple[Array, Array]:
        rows = max(_TILE_ROWS, min(_ACCELERATOR_TILE_ROWS, _ACCELERATOR_TILE_VALUES // n))
        return tiled(rows, True) if n < _FEWEST_POINTS_TO_BRANCH else branching(rows)

    cut, pull = lax.platform_dependent(cpu=partial(branching, _TILE_ROWS), default=on_accelerator)
    by_points = pull / scale
    # t depends on points / scale alone, so Euler's theorem gives the last derivative.
    return cut, by_points, -(by_points * centred).sum() / scale


def _in_tiles(pooled: _Pooled, scale: Array, rows: int, outliers: bool) -> tuple[Array, Array]:
    """The cut count, and its gradient times the scale."""
    points, centred, in_x, kept, _ = pooled
    n, limits = len(points), jnp.finfo(points.dtype)
    coordinates = stored(points.T)

    def tile(own: _Pooled) -> tuple[Array, tuple[Array, Array]]:
        # The smallest float keeps the root differentiable at zero.
        distance = jnp.sqrt(_squared_distances(own.points, coordinates) + limits.tiny)
        neighbour = kept[None]
        for other in own.barred.T:
            neighbour &= other[:, None] != jnp.arange(n)[None]
        distance = jnp.where(neighbour, distance, limits.max**0.5)
        length = _shortened(distance, own.centred, centred, scale) if outliers else distance
        weight = jnp.exp((length.min(1, keepdims=True) - length) * (1 / scale))
        # Matrix-vector products are XLA's fastest row sums.
        to_x, to_y = (
            jnp.matmul(weight, side.astype(points.dtype), precision="highest")[:, None]
            for side in (in_x, ~in_x)
        )
        normaliser = own.kept[:, None].astype(points.dtype) / (to_x + to_y)
        cut = jnp.where(own.in_x[:, None], to_y, to_x) * normaliser
        # Closer than this, the products below cannot resolve z_i - z_j and 1/distance would
        # amplify their rounding error.
        size = jnp.abs(own.centred).sum(1)
        resolution = 4 * limits.eps * size[:, None] + 2 * limits.tiny**0.5
        crosses = own.in_x[:, None] != in_x[None]
        pull = weight * jnp.where(crosses, (cut - 1) * normaliser, cut * normaliser)
        pull /= jnp.where(distance > resolution, distance, jnp.inf)
        if len(pull) == n:  # With all of G at hand, one product serves.
            pull, column_sums = pull + pull.T, jnp.zeros_like(augmented.T)
        else:
            column_sums = jnp.matmul(_with_ones(own.centred).T, pull, precision="highest")
        return column_sums, (cut, jnp.matmul(pull, augmented, precision="highest"))

    augmented = _with_ones(centred)
    column_sums, (cuts, row_sums) = _over_blocks(tile, pooled, rows)
    sums = row_sums.reshape(-1, augmented.shape[1])[:n] + column_sums.T
    return cuts.sum(), centred * sums[:, -1:] - sums[:, :-1]


def _with_ones(points: Array) -> Array:
    """A column of ones makes one product give both sum_j G_ij z_j and sum_j G_ij."""
    return jnp.pad(points, ((0, 0), (0, 1)), constant_values=1)


def _shortened(distance: Array, rows: Array, points: Array, scale: Array) -> Array:
    """The distances, of which an outlier's lose its radius, by a formula without cancellation."""
    nearest = distance.min(1, keepdims=True)
    radius = jnp.sqrt((rows**2).sum(1, keepdims=True) + jnp.finfo(rows.dtype).tiny)
    products = jnp.matmul(rows, points.T, precision="highest")
    excess = ((points**2).sum(1)[None] - 2 * products) / (distance + radius)
    is_outlier = (nearest > _beyond_rounding(scale)) & (nearest > radius / 2)
    return jnp.where(is_outlier & (distance < 4 * radius), excess, distance)


def _beyond_rounding(scale: Array) -> Array:
    """The distance beyond which rounding would change a weight by more than 0.01%."""
    return 1e-4 * scale / jnp.finfo(scale.dtype).eps


def _typical(points: Array) -> Array:
    """(1, d): of a few rows, the one nearest to all the others. An outlier would drag the mean."""
    candidates = points[:: -(-len(points) // _CANDIDATES)]
    best = jnp.abs(candidates[:, None] - candidates[None]).sum((1, 2)).argmin()
    return candidates[best][None]


def _squared_distances(rows: Array, coordinates: Array) -> Array:
    """(m, d), (d, n) -> (m, n), from differences: the Gram shortcut fails on offset data."""

    def summed(block: tuple[Array, Array]) -> tuple[Array, None]:
        squares = [(a[:, None] - b[None]) ** 2 for a, b in zip(*block, strict=True)]
        return sum(squares[1:], squares[0]), None

    return _over_blocks(summed, (rows.T, coordinates), _UNROLLED_DIMENSIONS)[0]


def _over_blocks(
    function: Callable[[Any], tuple[Array, Any]], arrays: Any, most: int
) -> tuple[Array, Any]:
    """Call a function on equal blocks of the first axis, which is padded with zeros.

    Its first results are summed. Its second are stacked, unless there is only one block.
    """
    blocks = -(-len(arrays[0]) // most)
    if blocks == 1:
        return function(arrays)

    def split(array: Array) -> Array:
        padding = [(0, -len(array) % blocks)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(blocks, -1, *array.shape[1:])

    def add(total: Array, block: tuple[Array, ...]) -> tuple[Array, Any]:
        term, other = function(block)
        return total + term, other

    stacked = jax.tree.map(split, arrays)
    # Under shard_map the sum must start with a term's type, which includes the axes it varies on.
    zero = jnp.zeros_like(function(jax.tree.map(lambda array: array[0], stacked))[0])
    return lax.scan(add, zero, stacked)
