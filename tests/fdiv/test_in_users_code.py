"""The library under what its users wrap around it: checkers, meshes, modes and their own loops."""

import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import fdiv
from fdiv.density import AutoregressiveMixture

KEY = jax.random.key(0)
# Of shapes that no other test has, so that each function is first traced during its check.
X, Y = np.random.default_rng(0).normal(size=(2, 11, 3))


def cnn(training=False):
    network = fdiv.CNN(3, 3, key=KEY, dtype=jnp.float64)
    if training:
        network.train()
    return network


def batch(x):
    return fdiv.Batch(x, Y, jnp.arange(11) < 9, KEY)


def density(x):
    density = AutoregressiveMixture(3, 3, key=KEY, width=4, depth=1, hidden=4)
    return density.log_density(x, density.embed(Y))


FUNCTIONS = {
    "divergence": lambda x: fdiv.divergence(x, Y, 0.7),
    "divergence_penalty": lambda x: fdiv.divergence_penalty(x, Y, 3.0, 0.5, paired=True),
    "weight_penalty": lambda x: fdiv.weight_penalty([x], 0.1, 0.2),
    "regression_score": lambda x: fdiv.regression_score(cnn(), batch(x))[0],
    "regression_loss": lambda x: fdiv.regression_loss(cnn(), batch(x), fdiv.Strengths(dropout=0.1)),
    "CNN in training": lambda x: cnn(training=True)(x),
    "MLP": lambda x: fdiv.MLP(3, 2, key=KEY, width=4, depth=1)(x),
    "density": density,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nothing_uses_what_chex_replaces(x64, name, monkeypatch):
    """While it runs, chex replaces lax.stop_gradient, and a jit cache would keep that trace."""
    monkeypatch.setattr(jax.lax, "stop_gradient", lambda _: pytest.fail("it would be replaced"))
    gradient = jax.eval_shape(jax.grad(lambda x: FUNCTIONS[name](x).sum()), X)
    assert gradient.shape == X.shape


def test_a_check_by_chex_passes_and_leaves_no_trace(x64):
    chex.assert_numerical_grads(fdiv.divergence, (X[:7], Y[:7], 2.0), order=1, atol=1e-6)
    assert fdiv.divergence(X[:7], X[:7], 0.01) == pytest.approx(-1)
    training = jax.jit(lambda x: cnn(training=True)(x))
    chex.assert_numerical_grads(training, (X,), order=1, eps=1e-7, atol=1e-6)


def test_narrow_types_neither_overflow_nor_wrap():
    half = np.full((256, 256), 0.5, np.float16)
    assert fdiv.squared_error(half, 0 * half) == 0.25
    assert fdiv.weight_penalty([1000 * half], 0, 2) == pytest.approx(256**2 * 500**2)
    small, large = np.zeros(4, np.uint8), np.full(4, 20, np.uint8)
    assert fdiv.squared_error(small, large) == 400
    assert fdiv.divergence_loss(small, large, 1.0, 0.0) == pytest.approx(401, abs=1e-3)


def test_meshes_give_the_value_and_the_gradient_of_one_device():
    script = """
import chex, fdiv, jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec as P

mesh = jax.make_mesh((2,), ("rows",))
x, y = np.random.default_rng(0).normal(size=(2, 280, 17)).astype("f4")
loss = jax.value_and_grad(lambda x, y: fdiv.divergence_loss(x, y, 100.0, 0.5))
sharded = jax.device_put((x, y), NamedSharding(mesh, P("rows")))
expected = jax.device_get(jax.jit(loss)(x, y))
chex.assert_trees_all_close(jax.device_get(jax.jit(loss)(*sharded)), expected, atol=1e-4)
np.testing.assert_allclose(fdiv.divergence(sharded[0], y), fdiv.divergence(x, y), atol=1e-6)

each = jax.shard_map(
    lambda x, y: fdiv.divergence(x, y)[None], mesh=mesh, in_specs=P("rows"), out_specs=P("rows")
)
with jax.set_mesh(mesh):
    found = jax.device_get(jax.jit(jax.value_and_grad(lambda x, y: each(x, y).sum()))(*sharded))
halves = lambda x: jax.vmap(fdiv.divergence)(x.reshape(2, -1, 17), y.reshape(2, -1, 17)).sum()
chex.assert_trees_all_close(found, jax.device_get(jax.value_and_grad(halves)(x)), atol=1e-6)
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)


@pytest.mark.parametrize("regressor", [fdiv.CNNRegressor, fdiv.MLPRegressor])
def test_estimators_work_under_strict_promotion_and_score_without_missing_labels(regressor):
    labels = np.where(np.arange(11)[:, None] == [0, 1, 1], np.nan, Y)
    with jax.numpy_dtype_promotion("strict"):
        model = regressor(epochs=1, dropout=0.1, random_state=0).fit(X, labels)
        errors = np.nanmean((model.predict(X) - labels) ** 2, 0)
        assert model.score(X, labels) == pytest.approx(np.mean(1 - errors / np.nanvar(labels, 0)))


def test_the_cnn_follows_train_and_eval_as_flax_layers_do():
    network, x = fdiv.CNN(3, 3, key=KEY), (X + 5).astype("f4")
    call, first = nnx.jit(lambda network: network(x)), network.blocks[0]
    before = call(network)
    assert not first.mean[...].any()
    network.train()
    call(network)
    np.testing.assert_allclose(first.mean[...], 0.1 * x.mean() * first.kernel[0, 0], rtol=1e-5)
    network.eval()
    mean = first.mean[...]
    assert np.abs(call(network) - before).max() > 1e-3
    np.testing.assert_array_equal(first.mean[...], mean)


@pytest.mark.users_network
def test_train_takes_a_vector_of_targets_no_strengths_and_a_finished_optimizer():
    network, y = nnx.Linear(3, 1, rngs=nnx.Rngs(0)), X @ [1.0, 2.0, 3.0]
    options = {"key": KEY, "epochs": 5, "score": fdiv.regression_score}
    short = fdiv.train(
        network,
        fdiv.regression_loss,
        (X, y),
        validation=(X, y),
        optimizer=optax.adam(0.1),
        **options,
    )
    full = fdiv.train(
        network,
        fdiv.regression_loss,
        (X, y[:, None]),
        validation=(X, y[:, None]),
        strengths=fdiv.Strengths(),
        optimizer=optax.adam,
        learning_rate=0.1,
        **options,
    )
    np.testing.assert_allclose(short.scores, full.scores, rtol=1e-5)
    assert short.scores[-1] < 0.8 * short.scores[0]
