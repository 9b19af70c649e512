import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler, normalize, scale

from retrieval import InputError
from retrieval.preprocessing.transforms import (
    TRANSFORMS,
    SpectrumScaler,
    TargetScaler,
    find_scheme,
    normalise,
    target_conversions,
)

TRAINING, NEW = np.random.default_rng(0).uniform(1, 2, (2, 30, 12))


def moments(spectra):
    return np.column_stack([spectra.mean(1), spectra.std(1)])


EXPECTED = {
    "raw": NEW,
    "S": StandardScaler().fit(TRAINING).transform(NEW),
    "N": scale(NEW, axis=1),
    "NM": np.hstack(
        [StandardScaler().fit(moments(TRAINING)).transform(moments(NEW)), scale(NEW, axis=1)]
    ),
    "total": normalize(NEW, "l1"),
    "L2": normalize(NEW),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_match_scikit_learn_with_training_statistics(name):
    np.testing.assert_allclose(SpectrumScaler.fit(name, TRAINING)(NEW), EXPECTED[name], atol=1e-12)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_blank_spectrum_has_a_finite_value_and_gradient(name):
    function = TRANSFORMS[name].function
    assert not function(jax.numpy.zeros(5)).any()
    assert np.isfinite(jax.jit(jax.jacrev(function))(np.zeros(5))).all()


def test_constant_channels_and_flat_spectra_give_zero():
    training = TRAINING.copy()
    training[:, 3] = 0.1
    assert not SpectrumScaler.fit("S", training)(NEW)[:, 3].any()
    assert not SpectrumScaler.fit("N", training)(np.full((1, 12), 0.1)).any()


@pytest.mark.parametrize("spectra", [0.02 + 1e-6 * NEW, 1e25 * NEW])
def test_float32_keeps_faint_features_and_huge_counts(spectra):
    spectra = spectra.astype(np.float32)
    found = jax.jit(jax.vmap(normalise))(spectra)
    np.testing.assert_allclose(
        found, scale(spectra.astype(float) / spectra.max(), axis=1), atol=1e-5
    )


def scaler(scheme, labels, log=()):
    names = ["temperature", "log_H2O"]
    return TargetScaler.fit(labels, *target_conversions(names, log, find_scheme(scheme)))


@given(st.sampled_from(["S", "SL", "N", "NL", "NM", "NML", "total", None]), st.integers(0, 999))
def test_targets_are_standardised_and_inverted(scheme, seed):
    labels = np.random.default_rng(seed).uniform([300, -8], [2000, -3], (20, 2))
    labels[0, 1] = np.nan
    fitted = scaler(scheme, labels)
    learned = (
        np.column_stack([labels[:, 0], 10 ** labels[:, 1]])
        if scheme in ("S", "N", "NM")
        else labels
    )
    np.testing.assert_allclose(fitted(labels), scale(learned), atol=1e-9)
    np.testing.assert_allclose(fitted.inverse(fitted(labels)), labels)


def test_linear_abundances_are_floored_at_the_smallest_in_training():
    labels = np.array([[500, -9.0], [900, -3]])
    assert scaler("N", labels).inverse(np.array([[0, -50.0]]))[0] == pytest.approx([700, -9])


def test_only_named_targets_are_logged():
    labels = np.array([[10, -9.0], [1000, -3]])
    assert scaler(None, labels, ["temperature"]).inverse(np.zeros((1, 2)))[0] == pytest.approx(
        [100, -6]
    )
    with pytest.raises(InputError, match="Use NL"):
        scaler("N", labels, ["temperature"])
