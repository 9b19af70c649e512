"""The smoothed cut-edge divergence."""

import numbers

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fdiv.cuts import cut_and_pulls
from fdiv.pairs import Points
from fdiv.samples import as_floats, as_point_sets, divergence_from_cut, replicated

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
    cut = _cut(x, y, jnp.asarray(scale, x.dtype), x_mask, y_mask, paired)
    sizes = x_mask.sum(dtype=x.dtype), y_mask.sum(dtype=x.dtype)
    return jnp.asarray(divergence_from_cut(cut, *sizes))


def _row_mask(mask: Array | None, points: Array) -> Array:
    mask = jnp.ones(len(points), bool) if mask is None else jnp.asarray(mask, bool)
    if mask.shape != (len(points),):
        raise ValueError(f"A mask needs one entry per point: {mask.shape} for {points.shape}.")
    return mask


@jax.custom_jvp
def _cut(x: Array, y: Array, scale: Array, x_mask: Array, y_mask: Array, paired: Array) -> Array:
    return cut_and_pulls(_pooled(x, y, x_mask, y_mask, paired), len(x), scale)[0]


@_cut.defjvp
def _cut_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # <gradient, tangent> serves both modes, and keeps no n x n residual for the reverse one. Each
    # sample has a term of its own, so that the gradient of one that is held fixed is never found.
    x, y, scale, *marks = primals
    points = _pooled(x, y, *marks)
    cut, *pulls = cut_and_pulls(points, len(x), scale)
    # t depends on points / scale alone, so Euler's theorem gives the derivative by the scale.
    change = -(jnp.concatenate(pulls) * points.centred).sum() / scale * tangents[2]
    for pull, tangent, mask in zip(pulls, tangents, marks, strict=False):
        change += (pull * jnp.where(mask[:, None], tangent, 0)).sum()
    return cut, change / scale


def _pooled(x: Array, y: Array, x_mask: Array, y_mask: Array, paired: Array | None) -> Points:
    values, kept = jnp.concatenate([x, y]), jnp.concatenate([x_mask, y_mask])
    # Masked rows may hold NaN, so they become copies of a row that is kept.
    values = jnp.where(kept[:, None], values, values[kept.argmax()][None])
    index = jnp.arange(len(values))
    partner = None if paired is None else jnp.where(paired, jnp.roll(index, len(x)), index)
    return Points(values, values - _typical(values), index, partner, index < len(x), kept)


def _typical(points: Array) -> Array:
    """(1, d): of a few rows, the one nearest to all the others. An outlier would drag the mean."""
    candidates = points[:: -(-len(points) // _CANDIDATES)]
    best = jnp.abs(candidates[:, None] - candidates[None]).sum((1, 2)).argmin()
    return candidates[best][None]
