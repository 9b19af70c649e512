import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import fdiv

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(37, 3)).astype(np.float32)
Y = X @ np.array([[1.0], [-2.0], [0.5]], np.float32)


def linear():
    return nnx.Linear(3, 1, use_bias=False, rngs=nnx.Rngs(0))


def fit(network=None, loss=fdiv.regression_loss, data=(X, Y), **options):
    defaults = {"key": KEY, "strengths": fdiv.Strengths(), "optimizer": optax.sgd}
    return fdiv.train(network or linear(), loss, data, **defaults | options)


@pytest.mark.users_network
def test_l2_on_a_plain_module_reaches_the_ridge_solution():
    network = linear()
    before = np.array(network.kernel[...])
    result = fit(network, strengths=fdiv.Strengths(l2=0.6), batch_size=64, learning_rate=0.1)
    ridge = np.linalg.solve(X.T @ X / len(X) + 0.3 * np.eye(3), X.T @ Y / len(X))
    np.testing.assert_allclose(result.network.kernel[...], ridge, atol=1e-5)
    np.testing.assert_array_equal(network.kernel[...], before)


@pytest.mark.parametrize("batch_size", [1, 16, 36, 37, 100])
def test_every_row_is_used_once_an_epoch(batch_size):
    class Tally(nnx.Module):
        def __init__(self):
            self.counts = nnx.Param(jnp.zeros(37))

    def loss(network, batch, _):
        return -(network.counts[...][batch.x] * batch.rows).sum()

    result = fit(Tally(), loss, (np.arange(37), Y), epochs=3, batch_size=batch_size)
    np.testing.assert_array_equal(result.network.counts[...], 3)


@pytest.mark.users_network
def test_the_best_validation_epoch_is_kept():
    reported = []
    # Training passes these targets on its way to twice them.
    result = fit(
        validation=(X[:21], Y[:21] / 2),
        score=fdiv.regression_score,
        epochs=30,
        learning_rate=0.02,
        on_epoch=lambda *line: reported.append(line),
    )
    assert 0 < result.best_epoch == result.scores.argmin() < 29
    error = ((result.network(X[:21]) - Y[:21] / 2) ** 2).mean()
    assert error == pytest.approx(result.scores.min(), rel=1e-5)
    assert reported == list(zip(range(30), result.losses, result.scores, strict=True))


@pytest.mark.users_network
def test_strengths_seeds_rates_and_similar_sizes_share_one_compilation():
    traces = []

    def loss(*arguments):
        traces.append(1)
        return fdiv.regression_loss(*arguments)

    first = fit(loss=loss, epochs=2, learning_rate=0.1)
    strengths = fdiv.Strengths(l1=1, weight=np.float32(0.5))
    second = fit(
        loss=loss,
        data=(X[:20], Y[:20]),
        strengths=strengths,
        key=jax.random.key(1),
        epochs=3,
        learning_rate=0.01,
    )
    assert len(traces) == 1
    assert second.losses[0] > first.losses[0]


@pytest.mark.users_network
def test_flax_batch_norm_and_dropout_train_and_then_evaluate():
    rngs = nnx.Rngs(0)
    layers = nnx.BatchNorm(3, momentum=0.5, rngs=rngs), nnx.Dropout(0.1, rngs=rngs), linear()
    result = fit(
        nnx.Sequential(*layers),
        data=(X + 10, Y),
        validation=(X + 10, Y),
        score=fdiv.regression_score,
        epochs=20,
        learning_rate=0.02,
    )
    np.testing.assert_allclose(result.network.layers[0].mean[...], 10, atol=0.6)
    np.testing.assert_array_equal(result.network(X), result.network(X))
    assert result.scores.min() < 0.2 * Y.var()


@pytest.mark.users_network
def test_a_loss_that_diverges_says_what_to_change():
    with pytest.raises(FloatingPointError, match=r"loss is not finite.*Lower the learning rate"):
        fit(learning_rate=1e6)


def test_float64(x64):
    network = fdiv.CNN(3, 1, key=KEY, dtype=jnp.float64)
    result = fit(network, optimizer=optax.adadelta, epochs=20)
    assert result.network.kernel.dtype == jnp.float64
    assert result.losses[-1] < result.losses[0] / 2


@pytest.mark.users_network
def test_networks_trained_together_are_those_trained_alone():
    def job(seed, rows, **strengths):
        rngs = nnx.Rngs(seed)
        layers = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs), linear()
        data, held_out = (X[:rows], Y[:rows]), (X[rows:], Y[rows:] / 2)
        strengths = fdiv.Strengths(**strengths)
        return fdiv.Job(nnx.Sequential(*layers), data, jax.random.key(seed), strengths, held_out)

    jobs = [job(0, 30, l2=0.3), job(1, 16, weight=5), job(2, 20, l1=1e30)]
    options = {"score": fdiv.regression_score, "optimizer": optax.sgd, "learning_rate": 0.03}
    *sound, diverged = fdiv.train_many(jobs, fdiv.regression_loss, epochs=20, **options)
    assert not np.isfinite(diverged.losses).any()
    for together, job in zip(sound, jobs, strict=False):
        alone = fdiv.train(loss=fdiv.regression_loss, epochs=20, **job._asdict(), **options)
        assert together.best_epoch == alone.best_epoch
        np.testing.assert_allclose(together.scores, alone.scores, rtol=1e-4)
        np.testing.assert_allclose(together.network(X), alone.network(X), atol=1e-4)


def noisy_network():
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs), linear())


@pytest.mark.users_network
def test_training_that_is_stopped_saved_and_resumed_is_training_that_never_stopped(tmp_path):
    options = {"validation": (X, Y / 2), "score": fdiv.regression_score, "averaging": 0.3}
    options |= {"optimizer": optax.adam, "learning_rate": 0.05, "schedule": jnp.cos, "epochs": 9}
    seen = []

    def save_and_stop(result):
        seen.append(result)
        np.savez(tmp_path / "state.npz", **result.checkpoint)
        return len(result.losses) == 4

    whole = fit(noisy_network(), **options)
    part = fit(noisy_network(), callback=save_and_stop, **options)
    assert [len(result.losses) for result in seen] == [1, 2, 3, 4]
    errors = [((result.network(X) - Y / 2) ** 2).mean() for result in seen]
    np.testing.assert_allclose(errors, np.minimum.accumulate(part.scores), rtol=1e-3)
    for earlier in (part, np.load(tmp_path / "state.npz"), whole):
        resumed = fit(noisy_network(), resume=earlier, **options)
        np.testing.assert_equal(resumed[1:], whole[1:])
        np.testing.assert_array_equal(resumed.network(X), whole.network(X))
    with pytest.raises(ValueError, match="not from this network and optimizer"):
        fit(noisy_network(), resume=part)
    with pytest.raises(ValueError, match=r"they differ in '.*kernel"):
        fit(nnx.Linear(3, 2, use_bias=False, rngs=nnx.Rngs(0)), resume=fit(epochs=1))


@pytest.mark.users_network
def test_the_squared_error_and_the_divergence_are_logged_for_each_epoch():
    strengths = fdiv.Strengths(weight=3, target_divergence=0.5)
    result = fit(strengths=strengths, batch_size=64, epochs=3, learning_rate=0.1)
    error, divergence = (result.metrics[name] for name in ("squared_error", "divergence"))
    assert error[0] == pytest.approx(float(((linear()(X) - Y) ** 2).mean()), rel=1e-3)
    assert divergence[0] == pytest.approx(float(fdiv.divergence(linear()(X), Y)), abs=1e-3)
    np.testing.assert_allclose(result.losses, error + 3 * (divergence - 0.5) ** 2, rtol=1e-5)
    # The last batch of 33 rows has one, which is too few for a divergence.
    assert np.isfinite(fit(data=(X[:33], Y[:33]), epochs=1).metrics["divergence"]).all()
