"""The smoothed cut count t and its gradient, each size and device by its fastest way.

With p_i the cut weight of row i and c_ij = 1 across sets, dt/dz_i is the sum over j of
(G_ij + G_ji) (z_i - z_j) / scale, where G_ij = W_ij (p_i - c_ij) / |z_i - z_j|.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from fdiv.fusion import shortcut, stored
from fdiv.pairs import Points, distances_to, over_blocks, per_distance, pull_on, row_sums, with_ones

# The cut count, and its gradients by x and by y, times the scale.
Cut = tuple[Array, Array, Array]

# A CPU wants a tile that stays in its cache, and an accelerator few tiles.
_TILE_ROWS = 256
_ACCELERATOR_TILE_ROWS = 4096
_ACCELERATOR_TILE_VALUES = 2**25
# With fewer points, a second way costs a CPU more in compiling than it saves, and a GPU more in
# waiting for the host to choose.
_FEWEST_POINTS_TO_CHOOSE = 128
_ACCELERATOR_FEWEST_POINTS_TO_CHOOSE = 2048
_MOST_POINTS_IN_BLOCKS = 1024
# Within this many scales of one point, no weight is below exp(-40), or needs a factor to keep it.
_COMPACT_RADIUS = 20


def cut_and_pulls(points: Points, n_x: int, scale: Array) -> Cut:
    n, tiled = len(points.values), partial(_in_tiles, points, n_x, scale)
    compact = (points.centred**2).sum(1).max() < (_COMPACT_RADIUS * scale) ** 2

    def on_cpu() -> Cut:
        general, quick = (partial(tiled, _TILE_ROWS, flag) for flag in (False, True))
        if n <= _MOST_POINTS_IN_BLOCKS:
            quick = partial(_in_blocks, points, n_x, scale)
        return general() if n < _FEWEST_POINTS_TO_CHOOSE else lax.cond(compact, quick, general)

    def on_accelerator() -> Cut:
        rows = max(_TILE_ROWS, min(_ACCELERATOR_TILE_ROWS, _ACCELERATOR_TILE_VALUES // n))
        general, quick = (partial(tiled, rows, flag) for flag in (False, True))
        few = n < _ACCELERATOR_FEWEST_POINTS_TO_CHOOSE
        return general() if few else lax.cond(compact, quick, general)

    return lax.platform_dependent(cpu=on_cpu, default=on_accelerator)


def _in_blocks(points: Points, n_x: int, scale: Array) -> Cut:
    """For compact points, whose weights are symmetric until they are normalised.

    Three of the four blocks of pairs give the cut, and two the gradient by one sample.
    """
    x, y = (jax.tree.map(lambda a, s=s: a[s], points) for s in (slice(n_x), slice(n_x, None)))
    product = partial(jnp.matmul, precision="highest")
    to_x, to_y = distances_to(x), distances_to(y)
    # XLA's loop is slower with the root and the exponential in it than two loops are.
    distance = {"xx": to_x(x), "xy": to_y(x, False), "yy": stored(to_y(y))}
    weight = {block: jnp.exp(values * (-1 / scale)) for block, values in distance.items()}
    across = {
        "x": row_sums(weight["xy"], y.kept),
        "y": product(x.kept.astype(scale.dtype), weight["xy"]),
    }
    cut, normaliser = {}, {}
    for name, own in (("x", x), ("y", y)):
        total = row_sums(weight[2 * name], own.kept) + across[name]
        normaliser[name] = _reciprocal(total, own.kept)
        cut[name] = across[name] * normaliser[name]

    def pull(block: str, rows: Points) -> Array:
        """G_ij + G_ji."""
        first, second = ((cut[name] - int(block == "xy")) * normaliser[name] for name in block)
        return per_distance(weight[block] * (first[:, None] + second[None]), distance[block], rows)

    between = pull("xy", x)
    on_x = product(pull("xx", x), with_ones(x)) + product(between, with_ones(y))
    on_y = product(pull("yy", y), with_ones(y)) + product(between.T, with_ones(x))
    return cut["x"].sum() + cut["y"].sum(), pull_on(x, on_x), pull_on(y, on_y)


def _in_tiles(points: Points, n_x: int, scale: Array, rows: int, compact: bool) -> Cut:
    """In one pass over tiles of rows of W, so that memory is linear in the points."""
    n, distances, augmented = len(points.values), distances_to(points), with_ones(points)

    def tile(own: Points) -> tuple[Array, tuple[Array, Array]]:
        distance = distances(own)
        if compact:
            weight = jnp.exp(distance * (-1 / scale))
        else:
            weight = _relative_weights(distance, own.centred, points.centred, scale)
        to_x, to_y = (row_sums(weight, side)[:, None] for side in (points.in_x, ~points.in_x))
        normaliser = _reciprocal(to_x + to_y, own.kept[:, None])
        cut = jnp.where(own.in_x[:, None], to_y, to_x) * normaliser
        crosses = own.in_x[:, None] != points.in_x[None]
        pull = weight * jnp.where(crosses, (cut - 1) * normaliser, cut * normaliser)
        pull = per_distance(pull, distance, own)
        if len(pull) == n:  # With all of G at hand, one product serves.
            pull, column_sums = pull + pull.T, jnp.zeros_like(augmented.T)
        else:
            column_sums = jnp.matmul(with_ones(own).T, pull, precision="highest")
        return column_sums, (cut, jnp.matmul(pull, augmented, precision="highest"))

    column_sums, (cuts, sums) = over_blocks(tile, points, rows)
    pulls = pull_on(points, sums.reshape(-1, augmented.shape[1])[:n] + column_sums.T)
    return cuts.sum(), pulls[:n_x], pulls[n_x:]


def _reciprocal(totals: Array, kept: Array) -> Array:
    """0 for a row that is left out, whose weights may all have vanished."""
    return kept.astype(totals.dtype) / jnp.where(kept, totals, 1)


def _relative_weights(distance: Array, rows: Array, points: Array, scale: Array) -> Array:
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

    return shortcut(
        nearest.max() <= far, lambda: jnp.exp((nearest - distance) * (1 / scale)), with_outliers
    )
