import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax.test_util import check_grads
from scipy.special import expit

import fdiv
from fdiv.losses import absolute_error
from fdiv.mlp import _drop


def test_the_network_is_its_formula_and_has_its_gradient(x64):
    network = fdiv.MLP(5, 2, key=jax.random.key(0), width=8, depth=1)
    first, inner, outer, last = (np.asarray(kernel[...], float) for kernel in network.kernels)
    x = np.random.default_rng(0).normal(size=(3, 5))

    def silu(values):
        return values * expit(values)

    hidden = x @ first + silu(silu(x @ first) @ inner) @ outer
    np.testing.assert_allclose(network(x), silu(hidden) @ last, atol=1e-12)
    check_grads(network, (jnp.asarray(x),), order=1)


def test_dropout_acts_only_when_asked():
    network, x = fdiv.MLP(5, 2, key=jax.random.key(0)), jnp.ones((4, 5))
    off, on = (network(x, fdiv.Step(jnp.ones(4, bool), p, jax.random.key(1))) for p in (0.0, 0.5))
    np.testing.assert_allclose(off, network(x))
    assert np.ptp(on, axis=0).min() > 0
    factors = _drop(jnp.ones((200, 100)), fdiv.Step(None, 0.2, jax.random.key(1)), 1)
    assert set(np.unique(factors)) == {0, 1.25}
    assert factors.mean() == pytest.approx(1, abs=0.01)


def test_the_absolute_error_skips_missing_targets():
    found = absolute_error(jnp.array([3.0, 0.0, 9.0]), jnp.array([1.0, 4.0, jnp.nan]))
    assert found == pytest.approx(3 - 0.01, abs=1e-4)


def test_a_schedule_scales_each_step_by_the_share_done():
    network = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
    result = fdiv.train(
        network,
        lambda network, batch, _: network.bias[0],
        (np.zeros((10, 1)), np.zeros((10, 1))),
        key=jax.random.key(0),
        epochs=2,
        batch_size=4,
        optimizer=optax.sgd,
        schedule=lambda done: 1 - done,
    )
    assert result.network.bias[0] == pytest.approx(-sum(1 - step / 6 for step in range(6)))


def test_the_regressor_learns_a_curve_despite_wild_labels():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 3)) @ random.normal(size=(3, 20))
    y = np.sin(x[:, 0]) + x[:, 1]
    wild = y + 20 * (random.random(1500) < 0.03)
    model = fdiv.MLPRegressor(epochs=60, width=32, random_state=0).fit(x[:1000], wild[:1000])
    assert model.score(x[1000:], y[1000:]) > 0.97
