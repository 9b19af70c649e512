import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.stats import norm

from fdiv import divergence, nearest_neighbour_divergence, spanning_tree_divergence


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 4), st.integers(0, 10**6))
def test_counts_match_dense_graphs(n_x, n_y, dimensions, seed):
    points = np.random.default_rng(seed).normal(size=(n_x + n_y, dimensions))
    in_x, distances = np.arange(len(points)) < n_x, cdist(points, points)
    per_edge = len(points) / (2 * n_x * n_y)
    ends = minimum_spanning_tree(distances).nonzero()
    assert spanning_tree_divergence(points[:n_x], points[n_x:]) == pytest.approx(
        1 - (in_x[ends[0]] != in_x[ends[1]]).sum() * per_edge
    )
    nearest = np.argsort(distances, axis=1)[:, 1]
    assert nearest_neighbour_divergence(points[:n_x], points[n_x:]) == pytest.approx(
        1 - (in_x != in_x[nearest]).sum() * per_edge
    )


@pytest.mark.parametrize("ties", [False, True])
def test_smooth_estimate_tends_to_nearest_neighbours_as_the_scale_shrinks(x64, ties):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 2)), random.normal(1, 1, (90, 2))
    if ties:
        x, y = (3 * x).round(), (3 * y).round()
    exact = nearest_neighbour_divergence(x, y)
    gaps = [abs(divergence(x, y, scale) - exact) for scale in (10, 1e-2, 1e-7)]
    assert gaps[0] > gaps[1] >= gaps[2]
    assert gaps[2] < 1e-9


@pytest.mark.parametrize("share", [0.5, 0.25])
@pytest.mark.parametrize(
    "estimator",
    [nearest_neighbour_divergence, spanning_tree_divergence, lambda x, y: divergence(x, y, 0.02)],
)
def test_limit_is_the_divergence_of_two_gaussians(estimator, share):
    def overlap(at):
        p, q = norm.pdf(at), norm.pdf(at, 1.5)
        return p * q / (share * p + (1 - share) * q)

    points = np.random.default_rng(1).normal(size=(16_000, 2))
    x, y = np.split(points, [int(share * len(points))])
    # The standard error is about 0.01.
    assert estimator(x, y + np.array([1.5, 0])) == pytest.approx(
        1 - quad(overlap, -9, 9)[0], abs=0.025
    )


def test_nan_is_refused():
    with pytest.raises(ValueError, match="finite"):
        spanning_tree_divergence([0, np.nan], [1, 2])
