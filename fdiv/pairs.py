"""What every way to the cut count needs to know of points and of pairs of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fdiv.fusion import stored

# Coordinates summed in one fused loop; more would only lengthen compilation.
_UNROLLED_DIMENSIONS = 16


class Points(NamedTuple):
    """Rows of the pooled samples."""

    values: Array  # (n, d)
    centred: Array  # less a typical point
    number: Array
    partner: Array | None  # the one other point that is no neighbour
    in_x: Array
    kept: Array


def distances_to(columns: Points) -> Callable[..., Array]:
    """Maps rows to their (rows, columns) distances, which are vast where they are no neighbours.

    Its second argument is false if no row is among the columns.
    """
    coordinates, limits = stored(columns.values.T), jnp.finfo(columns.values.dtype)
    # It is added, since a loop would store a whole tile of it for a `where` to choose from.
    vast = limits.max / 4
    # The smallest float keeps the root differentiable at zero.
    floor = jnp.where(columns.kept, limits.tiny, vast)

    def squares(block: tuple[Array, Array]) -> tuple[Array, None]:
        # From differences, since the Gram shortcut fails on offset data.
        terms = [(a[:, None] - b[None]) ** 2 for a, b in zip(*block, strict=True)]
        return sum(terms[1:], terms[0]), None

    def distances(rows: Points, own: bool = True) -> Array:
        squared = over_blocks(squares, (rows.values.T, coordinates), _UNROLLED_DIMENSIONS)[0]
        for barred in (rows.number, rows.partner) if own else (rows.partner,):
            if barred is not None:
                squared += (barred[:, None] == columns.number[None]).astype(floor.dtype) * vast
        return jnp.sqrt(squared + floor[None])

    return distances


def per_distance(values: Array, distance: Array, rows: Points) -> Array:
    """values / distance, and 0 where two points coincide up to rounding or the row is left out.

    Closer than that, a product cannot resolve z_i - z_j, and the division would amplify its error.
    """
    limits = jnp.finfo(distance.dtype)
    resolution = 4 * limits.eps * jnp.abs(rows.centred).sum(1)[:, None] + 2 * limits.tiny**0.5
    resolution = jnp.where(rows.kept[:, None], resolution, jnp.inf)
    return values * (distance > resolution).astype(values.dtype) / jnp.maximum(distance, resolution)


def row_sums(weights: Array, counted: Array) -> Array:
    """Over the counted columns. Matrix-vector products are XLA's fastest row sums."""
    return jnp.matmul(weights, counted.astype(weights.dtype), precision="highest")


def with_ones(points: Points) -> Array:
    """A column of ones makes one product give both sum_j G_ij z_j and sum_j G_ij."""
    return jnp.pad(points.centred, ((0, 0), (0, 1)), constant_values=1)


def pull_on(points: Points, sums: Array) -> Array:
    """sum_j G_ij (z_i - z_j), from the product of G and :func:`with_ones`."""
    return points.centred * sums[:, -1:] - sums[:, :-1]


def over_blocks(
    function: Callable[[Any], tuple[Array, Any]], arrays: Any, most: int
) -> tuple[Array, Any]:
    """Call a function on equal blocks of the first axis, which is padded with zeros.

    Its first results are summed. Its second are stacked, unless there is only one block.
    """
    blocks = -(-len(jax.tree.leaves(arrays)[0]) // most)
    if blocks == 1:
        return function(arrays)

    def split(array: Array) -> Array:
        padding = [(0, -len(array) % blocks)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(blocks, -1, *array.shape[1:])

    def add(total: Array, block: Any) -> tuple[Array, Any]:
        term, other = function(block)
        return total + term, other

    stacked = jax.tree.map(split, arrays)
    # Under shard_map the sum must start with a term's type, which includes the axes it varies on.
    zero = jnp.zeros_like(function(jax.tree.map(lambda array: array[0], stacked))[0])
    return lax.scan(add, zero, stacked)
