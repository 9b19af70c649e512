from dataclasses import dataclass, replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter
from sklearn.preprocessing import StandardScaler, normalize, scale

import retrieval
from fdiv.treatments import normalise
from retrieval import InputError, Table
from retrieval.axes import Axis
from retrieval.preprocessing import Chain, Step
from retrieval.preprocessing.filters import Derivative
from retrieval.preprocessing.normalising import Normalise
from retrieval.preprocessing.schemes import SCHEMES, find_scheme
from retrieval.preprocessing.targets import TargetConversion

TRANSFORMS = {scheme.transforms[0].name: scheme.transforms[0] for scheme in SCHEMES.values()}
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
    np.testing.assert_allclose(TRANSFORMS[name].fit(TRAINING)(NEW), EXPECTED[name], atol=1e-12)


@pytest.mark.parametrize("name", ["N", "NM", "total", "L2"])
def test_a_blank_spectrum_has_a_finite_value_and_gradient(name):
    function = Chain(name, TRANSFORMS[name].steps[:1])
    assert not function(np.zeros((1, 5))).any()
    assert np.isfinite(jax.jit(jax.jacrev(function))(np.zeros((1, 5)))).all()


def test_constant_channels_and_flat_spectra_give_zero():
    training = TRAINING.copy()
    training[:, 3] = 0.1
    assert not TRANSFORMS["S"].fit(training)(NEW)[:, 3].any()
    assert not TRANSFORMS["N"].fit(training)(np.full((1, 12), 0.1)).any()


@pytest.mark.parametrize("spectra", [0.02 + 1e-6 * NEW, 1e25 * NEW])
def test_float32_keeps_faint_features_and_huge_counts(spectra):
    spectra = spectra.astype(np.float32)
    found = jax.jit(normalise)(spectra)[2]
    np.testing.assert_allclose(
        found, scale(spectra.astype(float) / spectra.max(), axis=1), atol=1e-5
    )


def conversion(scheme, labels, log=()):
    names = ["temperature", "log_H2O"]
    return TargetConversion.fit(labels, names, log, find_scheme(scheme).logarithmic)


@given(st.sampled_from(["S", "SL", "N", "NL", "NM", "NML", "total", None]), st.integers(0, 999))
def test_targets_are_converted_and_inverted(scheme, seed):
    labels = np.random.default_rng(seed).uniform([300, -8], [2000, -3], (20, 2))
    labels[0, 1] = np.nan
    fitted = conversion(scheme, labels)
    learned = (
        np.column_stack([labels[:, 0], 10 ** labels[:, 1]])
        if scheme in ("S", "N", "NM")
        else labels
    )
    np.testing.assert_allclose(fitted(labels), learned)
    np.testing.assert_allclose(fitted.inverse(fitted(labels)), labels)


def test_linear_abundances_are_floored_at_the_smallest_in_training():
    labels = np.array([[500, -9.0], [900, -3]])
    assert conversion("N", labels).inverse(np.array([[700, -50.0]]))[0] == pytest.approx([700, -9])


def test_only_named_targets_are_logged():
    labels = np.array([[10, -9.0], [1000, -3]])
    assert conversion(None, labels, ["temperature"]).inverse(np.array([[2, -6]]))[
        0
    ] == pytest.approx([100, -6])
    with pytest.raises(InputError, match="Use NL"):
        find_scheme("N").check_log(["temperature"])


@pytest.mark.parametrize("order", [1, 2])
def test_a_derivative_is_scipys_on_the_channels_that_it_says(order):
    step, axis = Derivative(order, 5), Axis(np.arange(12))
    expected = savgol_filter(NEW, 5, 2, order)[:, step.axis_after(axis).centres]
    np.testing.assert_allclose(step(NEW, axis), expected, atol=1e-12)


@dataclass(frozen=True, eq=False)
class MedianBand(Step):
    """A made-up step with a setting, a use for the axis, and fitted state."""

    start: float
    median: np.ndarray | None = None

    def axis_after(self, axis):
        return axis[axis.centres >= self.start]

    def fit(self, spectra, axis):
        return replace(self, median=np.median(spectra[:, axis.centres >= self.start], 0))

    def __call__(self, spectra, axis):
        return spectra[:, axis.centres >= self.start] - self.median


@pytest.mark.parametrize("name", ["pls", "auto"])
def test_a_new_step_works_in_train_save_load_and_predict(name, tmp_path):
    random, waves = np.random.default_rng(0), np.arange(900, 1000, 5)
    y = random.uniform(0, 1, 60)
    spectra = np.outer(y, np.sin(waves)) + random.normal(0, 0.01, (60, 20))
    table = Table.from_arrays(spectra[:40], waves, {"y": y[:40]})
    model = retrieval.train(table, "y", model=name, scheme=[MedianBand(940), MedianBand(950)])
    model.save(tmp_path / "model")
    loaded = retrieval.load(tmp_path / "model")
    first, second = loaded.pipelines[0].spectra.steps
    np.testing.assert_array_equal(first.median, np.median(spectra[:40, 8:], 0))
    np.testing.assert_allclose(second.median, np.zeros(10), atol=1e-15)
    pd.testing.assert_frame_equal(loaded.predict(spectra[40:]), model.predict(spectra[40:]))
    cut_away = 100 * (waves < 950)
    np.testing.assert_allclose(loaded.predict(spectra[40:] + cut_away)["y"], y[40:], atol=0.03)


def test_a_step_that_is_unknown_or_named_twice_is_refused():
    with pytest.raises(InputError, match="needs the preprocessing step Absent"):
        Chain.restore({"name": "custom", "steps": [["Absent", {}]]})
    with pytest.raises(TypeError, match="named Normalise already"):
        type(Normalise.__name__, (Step,), {})
