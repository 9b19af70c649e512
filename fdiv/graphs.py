"""The exact graph estimators that the divergence smooths. NumPy, and not differentiable."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fdiv.samples import as_point_sets, divergence_from_cut


def nearest_neighbour_divergence(x: ArrayLike, y: ArrayLike) -> float:
    r"""The divergence from the cut edges of the directed nearest-neighbour graph.

    With t the number of points whose nearest neighbour is in the other set, n the number of all
    points and a the share in ``x``, :math:`D = 1 - t / (2 a (1 - a) n)`. For independent samples
    of densities p and q it tends to :math:`1 - \int p q / (a p + (1 - a) q)`.

    Equally near neighbours share the edge, as they do in :func:`fdiv.divergence`.

    Args:
        x: (n_x, d) points, or (n_x,) on a line.
        y: (n_y, d) points.

    Example:
        >>> nearest_neighbour_divergence([0.0, 1.0], [10.0, 11.0])
        1.0
    """
    points, in_x = _pool(x, y)
    tree = KDTree(points)
    reach = tree.query(points, k=2)[0][:, 1] * (1 + 1e-12)
    neighbours = tree.query_ball_point(points, reach, return_length=True) - 1
    across = np.empty(len(points))
    for side in (in_x, ~in_x):
        other = KDTree(points[~side])
        across[side] = other.query_ball_point(points[side], reach[side], return_length=True)
    return _divergence((across / neighbours).sum(), in_x)


def spanning_tree_divergence(x: ArrayLike, y: ArrayLike) -> float:
    """The divergence from the cut edges of the Euclidean minimum spanning tree.

    The Friedman-Rafsky count, with the arguments, normalisation and limit of
    :func:`nearest_neighbour_divergence`. Quadratic time and linear memory. Where distances tie,
    the tree is one of the minimal ones, chosen without regard to the sets.

    Example:
        >>> spanning_tree_divergence([0.0, 1.0], [10.0, 11.0])
        0.5
    """
    points, in_x = _pool(x, y)
    # In the given order, ties would be settled within a set and the cut undercounted.
    order = np.random.default_rng(0).permutation(len(points))
    points, side = points[order], in_x[order]
    # Prim's algorithm, since SciPy's needs the whole distance matrix. Points outside the tree
    # are kept at the front of the arrays.
    gap = np.full(len(points), np.inf)
    parent_side = np.zeros(len(points), bool)
    cut = 0
    for outside in range(len(points) - 1, 0, -1):
        distance = cdist(points[outside : outside + 1], points[:outside], "sqeuclidean")[0]
        closer = np.flatnonzero(distance < gap[:outside])
        gap[closer], parent_side[closer] = distance[closer], side[outside]
        joining = int(gap[:outside].argmin())
        cut += int(parent_side[joining] != side[joining])
        for array in (points, side, gap, parent_side):
            array[[joining, outside - 1]] = array[[outside - 1, joining]]
    return _divergence(cut, in_x)


def _pool(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = as_point_sets(np.asarray(x, float), np.asarray(y, float))
    points = np.concatenate([first, second])
    if not np.isfinite(points).all():
        raise ValueError("x and y must be finite: drop the rows that hold NaN or infinity.")
    return points, np.arange(len(points)) < len(first)


def _divergence(cut: float, in_x: np.ndarray) -> float:
    return np.asarray(divergence_from_cut(cut, in_x.sum(), (~in_x).sum())).item()
