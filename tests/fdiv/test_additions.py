import jax
import numpy as np
import pytest
from sklearn.linear_model import Ridge

import fdiv
from fdiv import ridge
from fdiv.augmentation import augmented, fault_shapes
from fdiv.treatments import TREATMENTS, treated

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(size=(160, 3))
BANDS = np.exp(-(((np.arange(60) - np.array([[20], [26], [40]])) / 6) ** 2))
SPECTRA = AMOUNTS @ BANDS + RANDOM.normal(0, 1, (160, 1)) + RANDOM.normal(0, 0.01, (160, 60))


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_treatment_keeps_rows_apart_and_survives_a_blank(treatment):
    spectra = np.vstack([SPECTRA[:3], np.zeros(60)])
    together = treated(spectra, treatment)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together[:1], treated(spectra[:1], treatment))


def test_left_out_residuals_are_those_of_refitting_with_a_free_intercept(monkeypatch):
    monkeypatch.setattr(ridge, "_RIDGES", np.array([1e-4]))
    x, y, groups = SPECTRA[:30], AMOUNTS[:30, :1], np.arange(30) // 3
    coefficients, _, residuals = ridge._ridge(x, np.ones(60), y, groups)
    oracle = Ridge(1e-4 * ((x - x.mean(0)) ** 2).sum())
    np.testing.assert_allclose(coefficients[:, 0], oracle.fit(x, y[:, 0]).coef_, atol=1e-6)
    np.testing.assert_allclose(
        residuals[:3, 0], y[:3, 0] - oracle.fit(x[3:], y[3:, 0]).predict(x[:3]), atol=1e-6
    )


def test_the_linear_path_does_not_flatter_itself_on_replicates_of_noise(monkeypatch):
    labels = np.repeat(np.random.default_rng(1).normal(size=(80, 1)), 2, axis=0)
    spectra = np.repeat(np.random.default_rng(2).normal(size=(80, 200)), 2, axis=0)
    for most in (1500, 100):
        monkeypatch.setattr(ridge, "_MOST_ROWS", most)
        _, left_out = ridge.LinearPath.fit(spectra, labels, np.arange(160) // 2)
        assert (left_out - labels).std() > 0.85 * labels.std()


def test_mixtures_obey_beers_law_and_half_the_rows_keep_their_labels():
    x, y = (AMOUNTS @ BANDS).astype("f4"), AMOUNTS.astype("f4")
    batch = fdiv.Batch(*jax.device_put((x, y)), np.ones(160, bool), jax.random.key(0))
    mixed = augmented(batch, 0.5, np.zeros((4, 60)))
    np.testing.assert_allclose(mixed.x, np.asarray(mixed.y) @ BANDS, atol=1e-5)
    np.testing.assert_array_equal(mixed.y[::2], y[::2])
    assert np.std(mixed.y[1::2] - y[1::2]) == pytest.approx(0.5 * (2 / 12) ** 0.5, rel=0.25)
    faulty = augmented(batch, 0.0, 0.1 * fault_shapes(x.mean(0)))
    assert np.std(faulty.x - x) == pytest.approx(0.2, rel=0.25)


def test_the_network_mends_a_curve_that_the_linear_path_cannot_follow():
    labels = (AMOUNTS[:, :1] - 0.5) ** 2
    settings = {"optimizer": "adamw", "treatment": "d1:11", "linear_path": True, "jitter": 0.01}
    model = fdiv.CNNRegressor(epochs=60, validation_fraction=0, random_state=0, **settings)
    model.fit(SPECTRA[:120], labels[:120])
    linear = model._restore_targets(model.linear_(SPECTRA[120:]))
    assert np.std(model.predict(SPECTRA[120:]) - labels[120:]) < 0.6 * np.std(linear - labels[120:])
