import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import example, given
from hypothesis import strategies as st
from jax import lax
from jax.flatten_util import ravel_pytree

import fdiv
from fdiv.blocks import survivors
from fdiv.cnn import Layout, choose_layout
from fdiv.compiling import tuned_jit

KEY = jax.random.key(0)


def plain_cnn(state, x, layout, keep=None, running=False):
    """The textbook network on XLA's own convolution and pooling; and its batch statistics."""
    x = jnp.pad(x, ((0, 0), (0, layout.padding)), mode="edge")[:, :, None]
    statistics = []
    for index, block in state["blocks"].items():
        x = lax.conv_general_dilated(
            x, block["kernel"], (1,), "VALID", dimension_numbers=("NWC", "WIO", "NWC")
        )
        statistics.append((x.mean((0, 1)), x.var((0, 1))))
        mean, variance = (block["mean"], block["variance"]) if running else statistics[-1]
        gain = block["scale"] / jnp.sqrt(variance + 1e-5)
        x = jax.nn.relu((x - mean[None, None]) * gain[None, None] + block["bias"][None, None])
        if keep is not None:
            x = x * keep[index][:, : x.shape[1]]
        window = (1, layout.pool, 1)
        x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
    return x.reshape(len(x), -1) @ state["kernel"] + state["bias"][None], statistics


def unsettled(channels, dtype=jnp.float32):
    """A network whose batch-norm scales have both signs, as they may after training."""
    network, random = fdiv.CNN(channels, 3, key=KEY, dtype=dtype), np.random.default_rng(0)
    for block in network.blocks:
        for variable in (block.scale, block.bias, block.mean):
            variable[...] = jnp.asarray(random.normal(size=variable.shape), dtype)
    return network


def as_float64(network):
    return jax.tree.map(lambda a: np.asarray(a, float), nnx.to_pure_dict(nnx.state(network)))


def dropout_factors(step, batch, channels, layout):
    """The masks that the network draws, in the plain network's layout."""
    pool, factors = layout.pool, []
    windows = -(-(channels + layout.padding) // pool**3) * pool**3
    for index, features in enumerate((32, 16, 8)):
        windows //= pool
        own = step._replace(key=jax.random.fold_in(step.key, index))
        kept = [survivors(own, (batch * windows, features), at, pool) for at in range(pool)]
        factors.append(np.stack(kept, 1).reshape(batch, -1, features) / (1 - step.dropout))
    return factors


def training_gradient(graph, parameters, rest, x, y, step):
    def loss(parameters, x):
        network = nnx.merge(graph, parameters, rest, copy=True)
        targets = jnp.where(step.rows[:, None], y, jnp.nan)
        return fdiv.divergence_loss(network(x, step), targets, 0.5, 0.02), nnx.state(network)

    return jax.value_and_grad(loss, (0, 1), has_aux=True)(parameters, x)


@pytest.mark.parametrize(
    ("channels", "real", "dropout", "smooth"),
    [
        (6094, 8, 0.0, False),
        (100, 8, 0.0, True),
        (52, 5, 0.3, False),
        (3, 8, 0.0, False),
    ],
)
def test_jitted_float32_step_matches_plain_float64(channels, real, dropout, smooth, request):
    if channels > 1000:
        request.getfixturevalue("full_compiler")
    random = np.random.default_rng(1)
    x, y = (random.normal(size=(8, n)).astype(np.float32) for n in (channels, 3))
    if smooth:
        x = 5 + x.cumsum(1).cumsum(1) / 300
    network = unsettled(channels)
    step = fdiv.Step(jnp.arange(8) < real, dropout, KEY)
    (value, state), (by_parameters, by_x) = tuned_jit(training_gradient, (0,))(
        *nnx.split(network, nnx.Param, ...), x, y, step
    )
    keep = [f[:real] for f in dropout_factors(step, 8, channels, network.layout)]

    def plain_loss(state, x):
        predictions, statistics = plain_cnn(state, x, network.layout, keep)
        return fdiv.divergence_loss(predictions, y[:real].astype(float), 0.5, 0.02), statistics

    with jax.enable_x64(True):
        (expected, statistics), (by_state, by_plain_x) = jax.tree.map(
            np.asarray,
            jax.jit(jax.value_and_grad(plain_loss, (0, 1), has_aux=True))(
                as_float64(network), x[:real].astype(float)
            ),
        )
    assert value == pytest.approx(expected, rel=1e-5)
    largest = max(np.abs(leaf).max() for leaf in jax.tree.leaves(by_state))
    for path, found in nnx.to_flat_state(by_parameters):
        wanted = by_state
        for part in path:
            wanted = wanted[part]
        tolerance = 2e-4 * np.abs(wanted).max() + 1e-5 * largest
        np.testing.assert_allclose(found[...], wanted, atol=tolerance, err_msg=str(path))
    np.testing.assert_allclose(by_x[:real], by_plain_x, atol=1e-3 * np.abs(by_plain_x).max())
    assert not by_x[real:].any()
    for index, (mean, variance) in enumerate(statistics):
        before, after = network.blocks[index], state["blocks"][index]
        np.testing.assert_allclose(
            after["mean"][...], 0.9 * before.mean[...] + 0.1 * mean, atol=1e-5
        )
        np.testing.assert_allclose(after["variance"][...], 0.9 + 0.1 * variance, rtol=1e-5)


def test_inference_matches_plain_network_and_keeps_rows_apart():
    x = np.random.default_rng(2).normal(size=(4, 700)).astype(np.float32)
    network = unsettled(700)
    with jax.enable_x64(True):
        expected = np.asarray(
            plain_cnn(as_float64(network), x.astype(float), network.layout, running=True)[0]
        )
    x[2, 0] = np.nan
    found = np.asarray(nnx.jit(lambda network: network(x))(network))
    np.testing.assert_allclose(found[[0, 1, 3]], expected[[0, 1, 3]], atol=1e-5)
    assert np.isnan(found[2]).all()


def test_gradients_by_finite_differences(x64):
    x, y = (np.random.default_rng(3).normal(size=(6, n)) for n in (100, 3))
    graph, parameters, rest = nnx.split(unsettled(100, jnp.float64), nnx.Param, ...)
    flat, unravel = ravel_pytree(parameters)
    batch = fdiv.Batch(x, y, jnp.arange(6) < 5, KEY)
    strengths = fdiv.Strengths(l1=1e-3, l2=1e-2, dropout=0.1, weight=2.0, target_divergence=0.1)

    @jax.jit
    def loss(flat):
        return fdiv.regression_loss(
            nnx.merge(graph, unravel(flat), rest, copy=True), batch, strengths
        )

    # chex multiplies its absolute tolerance by the number of parameters.
    limits = {"eps": 1e-7, "atol": 1e-6 / flat.size, "rtol": 1e-6}
    chex.assert_numerical_grads(loss, (flat,), order=1, modes=["rev"], **limits)


def test_dropout_is_independent_at_the_stated_rate():
    step = fdiv.Step(jnp.ones(1, bool), 0.2, KEY)
    other = step._replace(key=jax.random.fold_in(KEY, 1))
    first, second = (
        np.stack([survivors(s, (20_000, 32), at, 5) for at in range(5)]) for s in (step, other)
    )
    np.testing.assert_allclose(first.mean(1), 0.8, atol=0.012)
    assert first.mean() == pytest.approx(0.8, abs=1e-3)
    for neighbour in [second, *(np.roll(first, 1, axis) for axis in range(3))]:
        assert abs(np.corrcoef(first.ravel(), neighbour.ravel())[0, 1]) < 3e-3


def test_the_papers_spectra_get_the_papers_network():
    assert choose_layout(6094) == Layout(taps=5, pool=5, padding=0, positions=47)
    assert choose_layout(7933) == Layout(taps=5, pool=5, padding=0, positions=62)


@given(st.integers(1, 10_000))
@example(52)
@example(700)
def test_every_length_has_a_layout_that_sees_98_percent_of_it(channels):
    taps, pool, padding, positions = choose_layout(channels)
    length, seen = channels + padding, positions
    for _ in range(3):
        length, seen = (length - taps + 1) // pool, seen * pool + taps - 1
    assert length == positions >= min(4, channels)
    assert seen >= 0.98 * channels
