"""The smoothed cut-edge divergence."""

import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from fdiv.fusion import stored
from fdiv.samples import as_floats, as_point_sets, divergence_from_cut, replicated

# Coordinates summed in one fused loop; more would only lengthen compilation.
_UNROLLED_DIMENSIONS = 16
_TILE_ROWS = 256
_CANDIDATES = 9


def divergence(
    x: ArrayLike,
    y: ArrayLike,
    scale: ArrayLike = 2.0,
    *,
    x_mask: ArrayLike | None = None,
    y_mask: ArrayLike | None = None,
    paired: ArrayLike | None = None,
) -> Array:
    r"""A differentiable estimate of the f-divergence between two samples.

    Pool the samples as :math:`z_1 \dots z_n`, of which a share :math:`a` come from ``x``:

    .. math::
        W_{ij} = \operatorname{softmax}_{j \ne i}(-\|z_i - z_j\| / \lambda), \quad
        t = \sum_{i, j \text{ in different sets}} W_{ij}, \quad
        D = 1 - \frac{t}{2 a (1 - a) n}

    D is near 0 for independent samples of one distribution and near 1 for samples far apart. It
    is not clipped, and is negative when each point of ``x`` lies beside a point of ``y``.
    Memory is linear in n. Coincident points exert no force on each other.

    Args:
        x: (n_x, d) points, or (n_x,) on a line.
        y: (n_y, d) points.
        scale: :math:`\lambda > 0`, in the points' units. Towards 0, D becomes
            :func:`fdiv.nearest_neighbour_divergence`.
        x_mask: (n_x,) booleans. Rows marked false are left out and may hold NaN.
        y_mask: (n_y,) likewise. Each set must keep a row.
        paired: if true, ``x[i]`` and ``y[i]`` are not neighbours, so that D is 0 where ``x``
            equals ``y``. The sets must be of one size, and keep two rows.

    Returns:
        A scalar, differentiable in ``x``, ``y`` and ``scale``, in forward and reverse mode.

    Example:
        >>> import jax.numpy as jnp, fdiv
        >>> x = jnp.arange(8.0)
        >>> round(float(fdiv.divergence(x, x + 100)), 3)
        1.0

    Reference:
        Li, Klein et al., Regularization via f-Divergence, arXiv:2502.03755.
    """
    if isinstance(scale, numbers.Real) and not float(scale) > 0:
        raise ValueError(f"scale must be positive, not {scale}.")
    x, y = as_point_sets(jnp.asarray(x), jnp.asarray(y))
    paired = None if paired is False else paired
    if paired is not None and not len(x) == len(y) > 1:
        raise ValueError(f"Paired sets need one size above 1, not {len(x)} and {len(y)}.")
    return _divergence(x, y, scale, x_mask, y_mask, paired)


@jax.jit
def _divergence(
    x: Array, y: Array, scale: Array, x_mask: Array, y_mask: Array, paired: Array | None
) -> Array:
    x, y, x_mask, y_mask = jax.tree.map(replicated, (x, y, x_mask, y_mask))
    x, y = as_floats(x, y)
    x_mask, y_mask = _row_mask(x_mask, x), _row_mask(y_mask, y)
    kept = jnp.concatenate([x_mask, y_mask])
    points = jnp.concatenate([x, y])
    # Masked rows may hold NaN, so they become copies of a row that is kept.
    points = jnp.where(kept[:, None], points, points[kept.argmax()][None])
    index = jnp.arange(len(points))
    barred = index[:, None]
    if paired is not None:
        barred = jnp.stack([index, jnp.where(paired, jnp.roll(index, len(x)), index)], axis=1)
    cut = _cut(points, jnp.asarray(scale, x.dtype), index < len(x), kept, barred)
    sizes = x_mask.sum(dtype=x.dtype), y_mask.sum(dtype=x.dtype)
    return jnp.asarray(divergence_from_cut(cut, *sizes))


def _row_mask(mask: Array | None, points: Array) -> Array:
    mask = jnp.ones(len(points), bool) if mask is None else jnp.asarray(mask, bool)
    if mask.shape != (len(points),):
        raise ValueError(f"A mask needs one entry per point: {mask.shape} for {points.shape}.")
    return mask


@jax.custom_jvp
def _cut(points: Array, scale: Array, in_x: Array, kept: Array, barred: Array) -> Array:
    return _cut_and_gradients(points, scale, in_x, kept, barred)[0]


@_cut.defjvp
def _cut_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # <gradient, tangent> serves both modes, and keeps no n x n residual for the reverse one.
    cut, by_points, by_scale = _cut_and_gradients(*primals)
    return cut, (by_points * tangents[0]).sum() + by_scale * tangents[1]


def _cut_and_gradients(
    points: Array, scale: Array, in_x: Array, kept: Array, barred: Array
) -> tuple[Array, Array, Array]:
    """The cut count t, dt/dpoints and dt/dscale, in one sweep over tiles of rows of W.

    With p_i the cut weight of row i and c_ij = 1 across sets, dt/dz_i is the sum over j of
    (G_ij + G_ji) (z_i - z_j), where G_ij = W_ij (p_i - c_ij) / (scale |z_i - z_j|).
    Row i of ``barred`` lists the points that are no neighbours of i.
    """
    n = len(points)
    limits = jnp.finfo(points.dtype)
    centred = points - _typical(points)
    # The column of ones makes one product give both sum_j G_ij z_j and sum_j G_ij.
    augmented = jnp.pad(centred, ((0, 0), (0, 1)), constant_values=1)
    coordinates = stored(points.T)

    def tile(rows: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        row_barred, row_points, row_augmented, row_in_x, row_kept = rows
        # The smallest float keeps the root differentiable at zero.
        distance = jnp.sqrt(_squared_distances(row_points, coordinates) + limits.tiny)
        neighbour = kept[None]
        for other in row_barred.T:
            neighbour &= other[:, None] != jnp.arange(n)[None]
        distance = jnp.where(neighbour, distance, limits.max**0.5)
        weight = _weights(distance, row_augmented[:, :-1], centred, scale)
        # Matrix-vector products are XLA's fastest row sums.
        to_x, to_y = (
            jnp.matmul(weight, side.astype(points.dtype), precision="highest")[:, None]
            for side in (in_x, ~in_x)
        )
        normaliser = row_kept[:, None].astype(points.dtype) / (to_x + to_y)
        cut = jnp.where(row_in_x[:, None], to_y, to_x) * normaliser
        # Closer than this, the products below cannot resolve z_i - z_j and 1/distance would
        # amplify their rounding error.
        size = jnp.abs(row_augmented[:, :-1]).sum(1)
        resolution = 4 * limits.eps * size[:, None] + 2 * limits.tiny**0.5
        crosses = row_in_x[:, None] != in_x[None]
        pull = weight * jnp.where(crosses, (cut - 1) * normaliser, cut * normaliser)
        pull /= jnp.where(distance > resolution, distance, jnp.inf)
        if len(pull) == n:  # With all of G at hand, one product serves.
            pull, column_sums = pull + pull.T, jnp.zeros_like(augmented.T)
        else:
            column_sums = jnp.matmul(row_augmented.T, pull, precision="highest")
        return column_sums, (cut, jnp.matmul(pull, augmented, precision="highest"))

    rows = (barred, points, augmented, in_x, kept)
    column_sums, (cuts, row_sums) = _over_blocks(tile, rows, _TILE_ROWS)
    sums = row_sums.reshape(-1, augmented.shape[1])[:n] + column_sums.T
    by_points = (centred * sums[:, -1:] - sums[:, :-1]) / scale
    # t depends on points / scale alone, so Euler's theorem gives the last derivative.
    return cuts.sum(), by_points, -(by_points * centred).sum() / scale


def _weights(distance: Array, rows: Array, points: Array, scale: Array) -> Array:
    """exp(-distance / scale), up to a factor for each row. Rows and points are centred."""
    nearest = distance.min(1, keepdims=True)
    # Beyond this distance, rounding would change a weight by more than 0.01%.
    far = 1e-4 * scale / jnp.finfo(distance.dtype).eps

    def with_outliers() -> Array:
        """An outlier's distances, less its radius, follow from a formula without cancellation."""
        radius = jnp.sqrt((rows**2).sum(1, keepdims=True) + jnp.finfo(rows.dtype).tiny)
        products = jnp.matmul(rows, points.T, precision="highest")
        excess = ((points**2).sum(1)[None] - 2 * products) / (distance + radius)
        is_outlier = (nearest > far) & (nearest > radius / 2)
        excess = jnp.where(is_outlier & (distance < 4 * radius), excess, distance)
        return jnp.exp((excess.min(1, keepdims=True) - excess) * (1 / scale))

    return lax.cond(
        nearest.max() > far, with_outliers, lambda: jnp.exp((nearest - distance) * (1 / scale))
    )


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
    function: Callable[[Any], tuple[Array, Any]], arrays: tuple[Array, ...], most: int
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

    stacked = tuple(map(split, arrays))
    # Under shard_map the sum must start with a term's type, which includes the axes it varies on.
    zero = jnp.zeros_like(function(tuple(array[0] for array in stacked))[0])
    return lax.scan(add, zero, stacked)
