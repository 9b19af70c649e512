import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax

from fdiv import divergence


def oracle(x, y, scale=2.0):
    """The formula, dense and in float64."""
    z = np.concatenate([x, y]).astype(float)
    logits = -cdist(z, z) / scale
    np.fill_diagonal(logits, -np.inf)
    in_x = np.arange(len(z)) < len(x)
    cut = softmax(logits, axis=1)[in_x[:, None] != in_x].sum()
    return 1 - cut / (2 * in_x.mean() * (1 - in_x.mean()) * len(z))


def dense(x, y, scale):
    """The same for plain autodiff."""
    z = jnp.concatenate([x, y])
    own = jnp.eye(len(z), dtype=bool)
    distance = jnp.sqrt(((z[:, None] - z[None]) ** 2).sum(2) + own)
    weights = jax.nn.softmax(jnp.where(own, -jnp.inf, -distance / scale), axis=1)
    cut = weights[: len(x), len(x) :].sum() + weights[len(x) :, : len(x)].sum()
    return 1 - cut * len(z) / (2 * len(x) * len(y))


def samples(n_x, n_y, d, seed=0, dtype=np.float32):
    random = np.random.default_rng(seed)
    return random.normal(size=(n_x, d)).astype(dtype), random.normal(0.5, 1, (n_y, d)).astype(dtype)


gradients = jax.jit(jax.grad(divergence, (0, 1, 2)))
SHAPES = [(1, 1, 1), (16, 16, 9), (7, 30, 2), (150, 111, 3), (700, 401, 2), (20, 21, 37)]


@pytest.mark.parametrize("shape", SHAPES)
def test_float32_value_and_gradients_match_float64_formula(shape, full_compiler):
    x, y = samples(*shape)
    value, found = divergence(x, y, 0.7), gradients(x, y, 0.7)
    assert value.dtype == jnp.float32
    assert value == pytest.approx(oracle(x, y, 0.7), abs=2e-6)
    with jax.enable_x64(True):
        expected = jax.jit(jax.grad(dense, (0, 1, 2)))(x.astype(float), y.astype(float), 0.7)
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max() + 1e-7)


@pytest.mark.parametrize(("shape", "order"), [((5, 8, 3), 2), ((70, 75, 18), 1)])
def test_finite_differences_in_both_modes(x64, shape, order):
    x, y = samples(*shape, dtype=float)
    assert divergence(x, y).dtype == jnp.float64
    assert divergence(x, y) == pytest.approx(oracle(x, y), abs=1e-13)
    chex.assert_numerical_grads(divergence, (x, y, 1.3), order=order, atol=1e-5)


def test_vmap_over_sets_and_scales():
    x, y = (np.stack(sets) for sets in zip(*(samples(6, 9, 2, s) for s in range(3)), strict=True))
    scales = np.array([0.1, 1, 5], np.float32)
    values, by_x = jax.jit(jax.vmap(jax.value_and_grad(divergence)))(x, y, scales)
    for n in range(3):
        assert values[n] == pytest.approx(oracle(x[n], y[n], scales[n]), abs=1e-6)
        np.testing.assert_allclose(by_x[n], gradients(x[n], y[n], scales[n])[0], atol=1e-6)


def test_an_offset_of_1e4_changes_nothing():
    x, y = (sample + np.float32(1e4) for sample in samples(16, 16, 9))
    assert divergence(x, y) == pytest.approx(oracle(x, y), abs=1e-6)
    chex.assert_trees_all_close(
        gradients(x, y, 2.0), gradients(x - 1e4, y - 1e4, 2.0), atol=1e-7, rtol=1e-4
    )


@pytest.mark.parametrize("scale", [1e-6, 2.0, 1e6])
@pytest.mark.parametrize("case", ["exact fit", "duplicates", "all equal", "far", "almost exact"])
def test_degenerate_sets_have_the_right_value_and_a_bounded_gradient(case, scale):
    x, y = samples(16, 16, 9)
    y[0] = 0
    x, y = {
        "exact fit": (y, y),
        "duplicates": (x[np.arange(16) % 3], y[np.arange(16) % 2]),
        "all equal": (x * 0 + 3, y * 0 + 3),
        "far": (x + 1e6, y),
        "almost exact": (y + np.float32(1e-12), y),
    }[case]
    assert divergence(x, y, scale) == pytest.approx(oracle(x, y, scale), abs=1e-5)
    # No term of t changes faster than 1 / scale.
    assert np.abs(gradients(x, y, scale)[0]).max() <= 1 / scale


def test_masked_rows_are_left_out_whatever_they_hold():
    x, y = samples(16, 16, 9)
    x_mask, y_mask = np.arange(16) % 3 > 0, np.arange(16) < 7
    spoiled = np.where(x_mask[:, None], x, np.nan)
    value, by_x = jax.value_and_grad(divergence)(spoiled, y, x_mask=x_mask, y_mask=y_mask)
    assert value == pytest.approx(oracle(x[x_mask], y[y_mask]), abs=1e-6)
    np.testing.assert_allclose(by_x[x_mask], gradients(x[x_mask], y[y_mask], 2.0)[0], atol=1e-7)
    assert not by_x[~x_mask].any()


def test_nan_is_not_hidden():
    x, y = samples(16, 16, 9)
    x[3, 2] = np.nan
    assert np.isnan(divergence(x, y))


@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_symmetric_and_invariant_to_order_rotation_and_units(seed, scale):
    x, y = samples(7, 30, 2, seed)
    rotation = np.linalg.qr(x[:2])[0]
    value = float(divergence(x, y, scale))
    assert value <= 1
    assert divergence(y[::-1], x, scale) == pytest.approx(value, abs=1e-5)
    assert divergence(3 * x @ rotation, 3 * y @ rotation, 3 * scale) == pytest.approx(
        value, abs=1e-4
    )


def test_vectors_and_integers_are_points_on_a_line():
    x, y = np.array([0, 1, 5]), np.array([2, 9])
    assert divergence(x, y) == pytest.approx(oracle(x[:, None], y[:, None]), abs=1e-6)


def test_memory_is_linear_in_the_batch():
    def temporary_bytes(batch):
        points = jax.ShapeDtypeStruct((batch, 9), jnp.float32)
        return gradients.lower(points, points, 2.0).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(16_384) < (3e8 if jax.default_backend() == "cpu" else 1e9)
    assert temporary_bytes(16_384) < 4.5 * temporary_bytes(4096)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((3, 2)), np.ones((3, 4))), "same dimensions"),
        ((np.ones((2, 3, 2)), np.ones((2, 3, 2))), "vmap"),
        ((np.ones((0, 2)), np.ones((3, 2))), "at least one point"),
        ((np.ones(3), np.ones(3), 0.0), "scale must be positive"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        divergence(*arguments)


@pytest.mark.parametrize("size", [5, 150])
def test_paired_sets_leave_out_each_points_partner(x64, size):
    def dense(x, y):
        pooled, index = jnp.concatenate([x, y]), np.arange(2 * size)
        barred = index[:, None] % size == index[None] % size
        distance = jnp.sqrt(((pooled[:, None] - pooled[None]) ** 2).sum(2) + barred)
        weights = jax.nn.softmax(jnp.where(barred, -jnp.inf, -distance / 2), axis=1)
        return 1 - (weights[:size, size:].sum() + weights[size:, :size].sum()) / size

    x, y = np.random.default_rng(0).normal(size=(2, size, 3))
    ours = jax.jit(jax.value_and_grad(lambda x, on: divergence(x, y, paired=on)))
    for found, expected in zip(ours(x, True), jax.value_and_grad(dense)(x, y), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)
    assert ours(y, True)[0] == pytest.approx(0, abs=1e-12)
    assert ours(x, False)[0] == pytest.approx(divergence(x, y))


@pytest.mark.parametrize("size", [16, 150])
@pytest.mark.parametrize("far", [[1e7], [1e12], [1e7, -3e5, 4e4]])
def test_outliers_leave_the_other_rows_gradients_exact(size, far):
    x, y = samples(size, size, 3)
    x[: len(far), :2] = np.array(far)[:, None]
    found = gradients(x, y, 2.0)[0]
    with jax.enable_x64(True):
        expected = np.asarray(gradients(x.astype(float), y.astype(float), 2.0)[0])
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("size", [90, 600])
def test_compact_and_spread_points_agree_with_the_formula_under_masks_and_offsets(size):
    """The scale decides between two ways, of which the quicker leaves its weights unshifted."""
    x, y = (sample + np.float32(300) for sample in samples(size, size + 1, 2))
    x[5], x[6], y[7] = y[0], np.nan, np.nan
    masks = {"x_mask": ~np.isnan(x[:, 0]), "y_mask": ~np.isnan(y[:, 0])}
    kept = x[masks["x_mask"]].astype(float), y[masks["y_mask"]].astype(float)
    both = jax.jit(jax.value_and_grad(lambda x, scale: divergence(x, y, scale, **masks), (0, 1)))
    direction = np.random.default_rng(1).normal(size=x.shape) * (np.arange(size) > 6)[:, None]
    step = 1e-6 * direction[masks["x_mask"]]
    for scale in (0.05, 0.15, 0.3, 5.0):
        value, (by_x, by_scale) = jax.device_get(both(x, scale))
        assert value == pytest.approx(oracle(*kept, scale), abs=2e-6)
        along = oracle(kept[0] + step, kept[1], scale) - oracle(kept[0] - step, kept[1], scale)
        assert (by_x * direction).sum() == pytest.approx(along / 2e-6, rel=2e-3, abs=1e-6)
        wider = oracle(*kept, scale + 1e-6) - oracle(*kept, scale - 1e-6)
        assert by_scale == pytest.approx(wider / 2e-6, rel=2e-3, abs=1e-6)
