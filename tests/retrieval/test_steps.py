from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import savgol_filter

import retrieval
from retrieval import InputError
from retrieval.axes import Axis
from retrieval.cli import options
from retrieval.preprocessing import Chain
from retrieval.preprocessing.recipes import STEPS
from retrieval.preprocessing.schemes import find_scheme
from retrieval.support.store import read_document, write_document
from tests.retrieval.mixtures import WAVES, mixtures, train

X = np.linspace(1000, 2000, 201)
PEAKS = np.exp(-(((X - np.array([[1300], [1700]])) / 15) ** 2))
TRAINING, NEW = np.random.default_rng(0).uniform(1, 2, (2, 6, 2)) @ PEAKS + 0.5
NEW += np.random.default_rng(1).normal(0, 0.01, NEW.shape)


def apply(recipe, spectra=NEW, centres=X):
    (chain,), axis = find_scheme(recipe).transforms, Axis(centres)
    return chain.fit(TRAINING[:, : len(centres)], axis)(spectra, axis)


@pytest.mark.parametrize(
    ("recipe", "window", "degree", "order"),
    [("smooth", 11, 2, 0), ("d1:15:3", 15, 3, 1), ("D2:7", 7, 2, 2), ("d1:3:1", 3, 1, 1)],
)
def test_savitzky_golay_matches_scipy_on_each_side_of_a_gap(recipe, window, degree, order):
    edge = window // 2
    parts = [savgol_filter(x, window, degree, order)[:, edge:-edge] for x in np.hsplit(NEW, [90])]
    gapped = X + 500 * (np.arange(len(X)) >= 90)
    np.testing.assert_allclose(apply(recipe, centres=gapped), np.hstack(parts), atol=1e-12)


def test_msc_and_detrending_are_the_textbook_regressions():
    lines = [np.polyfit(TRAINING.mean(0), spectrum, 1) for spectrum in NEW]
    expected = [(y - offset) / slope for y, (slope, offset) in zip(NEW, lines, strict=True)]
    np.testing.assert_allclose(apply("msc"), expected)
    expected = [y - np.polynomial.Polynomial.fit(X, y, 2)(X) for y in NEW]
    np.testing.assert_allclose(apply("detrend"), expected, atol=1e-12)


def test_emsc_ignores_a_gain_and_a_curved_baseline():
    np.testing.assert_allclose(apply("emsc", 1e9 * (NEW + (X / 900) ** 2)), apply("emsc"))


def test_asymmetric_least_squares_matches_a_dense_solution():
    differences, weights = np.diff(np.eye(len(X)), 2, axis=0), np.ones(len(X))
    for _ in range(10):
        system = np.diag(weights) + 1e4 * differences.T @ differences
        curve = np.linalg.solve(system, weights * NEW[0])
        weights = np.where(NEW[0] > curve, 0.05, 0.95)
    np.testing.assert_allclose(apply("als:1e+4:0.05")[0], NEW[0] - curve, atol=1e-8)


@pytest.mark.parametrize("recipe", ["als:1e3:0.001", "snip:12"])
def test_a_baseline_goes_and_the_peaks_stay(recipe):
    peaks = PEAKS.sum(0, keepdims=True)
    np.testing.assert_allclose(apply(recipe, peaks + 3 * np.exp(-X / 900)), peaks, atol=0.04)


@pytest.mark.parametrize("name", STEPS)
def test_every_step_is_stored_whole_and_takes_a_blank_spectrum(name, tmp_path):
    assert name in options.STEPS
    (chain,), axis = find_scheme(STEPS[name][1]).transforms, Axis(X)
    chain = chain.fit(TRAINING, axis)
    write_document(chain.document(), tmp_path / "step")
    stored = read_document(tmp_path / "step", lambda document, _: Chain.restore(document))
    np.testing.assert_allclose(stored(NEW[:1], axis), chain(NEW, axis)[:1], atol=1e-12)
    assert chain(NEW, axis).shape[1] == len(chain.axis_after(axis))
    assert np.isfinite(chain(0 * NEW, axis)).all()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("snv+msk", "Did you mean 'msc'"),
        ("d1:10", "odd number"),
        ("d1:7.5", "whole number"),
        ("d1:wide", "like d1:11:2"),
        ("snv:3", "like snv"),
        ("range", "like range:1100-1800"),
        ("range:1.1-1.8", "201 channels from 1000 to 2000"),
        ("exclude:0-3000", "must be left"),
        ("d2:301", "too wide"),
        ("auto+snv", "No preprocessing step is named 'auto'"),
        ("als:0", "stiffness"),
    ],
)
def test_a_wrong_recipe_is_explained(recipe, message):
    with pytest.raises(InputError, match=message):
        apply(recipe)


@pytest.mark.parametrize("model", ["pls", "knn", "kernel"])
def test_channels_that_are_left_out_play_no_part(model, tmp_path):
    table, new = mixtures(40), mixtures(10, seed=1)
    spoiled = table.spectra.copy()
    spoiled[3, WAVES > 1000] = 99
    scheme = "range:1000-880+detrend:0+auto"
    train(replace(table, spectra=spoiled), model=model, scheme=scheme).save(tmp_path / "m")
    fitted = retrieval.load(tmp_path / "m")
    assert not fitted.suspects
    short = replace(new, spectra=new.spectra[:, :-2], axis=new.axis[:-2])
    result = fitted.predict(np.where(WAVES > 1000, -50, new.spectra))
    np.testing.assert_allclose(result["fat"], fitted.predict(short)["fat"])
    np.testing.assert_allclose(result["fat"], new.columns["fat"], atol=4)
    assert result["unfamiliar"].sum() <= 2
