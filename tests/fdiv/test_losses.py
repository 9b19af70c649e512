import chex
import jax
import numpy as np
import pytest

import fdiv

PREDICTIONS, TARGETS = np.random.default_rng(0).normal(size=(2, 8, 3))


@pytest.mark.parametrize("incomplete", [0, 4, 5, 8])
def test_missing_labels_leave_the_error_and_the_divergence(x64, incomplete):
    targets = TARGETS.copy()
    targets[:incomplete, 0] = np.nan
    expected = np.nanmean((PREDICTIONS - targets) ** 2)
    if incomplete <= 4:
        expected += 3 * (fdiv.divergence(PREDICTIONS[incomplete:], TARGETS[incomplete:]) - 0.1) ** 2
    loss = jax.jit(lambda predictions: fdiv.divergence_loss(predictions, targets, 3.0, 0.1))
    assert loss(PREDICTIONS) == pytest.approx(expected)
    penalty = fdiv.divergence_penalty(PREDICTIONS, targets, 3.0, 0.1)
    assert penalty == pytest.approx(expected - np.nanmean((PREDICTIONS - targets) ** 2))
    assert not jax.grad(loss)(PREDICTIONS)[:incomplete, 0].any()
    chex.assert_numerical_grads(loss, (PREDICTIONS,), order=1, atol=1e-6)


def test_penalties_have_the_slopes_of_l1_and_weight_decay():
    parameters = {"a": np.array([-2.0, 0.0]), "b": np.array([[3.0]])}
    value, slope = jax.value_and_grad(fdiv.weight_penalty)(parameters, 0.5, 0.1)
    assert value == pytest.approx(0.5 * 5 + 0.1 * 13 / 2)
    chex.assert_trees_all_close(slope, {"a": np.array([-0.7, 0]), "b": np.array([[0.8]])})


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match="but targets"):
        fdiv.squared_error(np.ones((4, 1)), np.ones(4))
