from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

import retrieval
from fdiv.splits import grouped_folds
from retrieval import Table, transit
from retrieval.calibration.error_curves import error_curve, knee, spurious_correlation
from retrieval.calibration.pipeline import Pipeline
from retrieval.comparison.results import Cell
from retrieval.report.comparison import write_report

TARGETS = ["temperature", "log_H2O"]


@pytest.fixture(scope="module")
def planets():
    return transit.simulate(500, gases="H2O,CO2", noise=1).table()


@pytest.fixture
def fitted(monkeypatch):
    """The kinds of model that are fitted as whole cells, in order."""
    kinds, fit = [], Pipeline.fit
    monkeypatch.setattr(
        Pipeline, "fit", lambda m, *rest: kinds.append(type(m).__name__) or fit(m, *rest)
    )
    return kinds


def test_the_papers_pls_is_least_squares_with_concentrations_floored(planets):
    found = retrieval.compare(planets, TARGETS, models="pls", paper=True, group="none", folds=1)
    assert found.scores["scheme"].unique().tolist() == ["S", "SL", "N", "NL", "NM", "NML"]
    x, y = scale(planets.spectra, axis=1), planets.labels(TARGETS)
    test = grouped_folds(np.arange(500), y, 5, 0) == 0
    for scheme, learned in (("NL", y[:, 1]), ("N", 10 ** y[:, 1])):
        expected = LinearRegression().fit(x[~test], learned[~test]).predict(x[test])
        if scheme == "N":
            assert (expected < 0).any()
            expected = np.log10(expected.clip(learned[~test].min()))
        row = found.scores.query("scheme == @scheme and target == 'log_H2O'")
        assert row["mae"].item() == pytest.approx(np.abs(expected - y[test, 1]).mean(), rel=1e-3)
    assert found.ranking["error"].is_monotonic_increasing
    assert found.ranking["scheme"][0].endswith("L")


def test_ensembles_reuse_their_members_and_predict_as_they_do_alone(planets, fitted):
    leaves = {"min_samples_leaf": 8}  # smaller ones tie, and rounding then picks the split
    few = {"rf": {"n_estimators": 10, **leaves}, "dt": leaves}
    found = retrieval.compare(
        planets, TARGETS, models="stack,vote,svm", schemes="NL", settings=few, group="none", folds=1
    )
    assert fitted == ["SVM", "KNN", "DecisionTree", "RandomForest"]
    x, y = scale(planets.spectra, axis=1), planets.labels(TARGETS)
    test = grouped_folds(np.arange(500), y, 5, 0) == 0
    for name in ("vote", "stack"):
        alone = retrieval.regressor(name, settings=few).fit(x[~test], y[~test]).predict(x[test])
        result = found.results[name, "NL"]
        assert (np.abs(result.predictions - alone).mean(0) < 0.01 * y.std(0)).all()
        assert result.seconds > found.results["svm", "NL"].seconds


def test_an_interrupted_run_resumes_and_changed_inputs_do_not(
    planets, fitted, tmp_path, monkeypatch
):
    def run(table=planets, **options):
        fitted.clear()
        fixed = {"models": "pls,knn,dt", "schemes": "NL", "folds": 1, "out": tmp_path}
        return retrieval.compare(table, TARGETS, **fixed | options).scores.iloc[:, :-1]

    def interrupt(*_):
        raise KeyboardInterrupt

    expected = run(out=None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(retrieval.regressor("dt").__class__, "_fit", interrupt) or run()
    pd.testing.assert_frame_equal(run(), expected)
    assert fitted == ["DecisionTree"]
    next(tmp_path.glob("cells/knn*")).write_bytes(b"PK")
    pd.testing.assert_frame_equal(run(), expected)
    assert fitted == ["KNN"]
    run(settings={"knn": {"n_neighbors": 2}})
    assert fitted == ["KNN"]
    for change in ({"seed": 1}, {"table": replace(planets, spectra=planets.spectra**2)}):
        run(**change)
        assert len(fitted) == 3


def test_a_renamed_target_gets_its_own_floor_and_cells(fitted, tmp_path):
    random = np.random.default_rng(0)
    y = random.uniform(-0.1, 1, 60)
    spectra = y[:, None] + random.normal(0, 0.05, (60, 5))
    for name, is_floored in (("shift", False), ("CaO", True)):
        table = Table.from_arrays(spectra, columns={name: y})
        found = retrieval.compare(table, name, models="pls", schemes="raw", out=tmp_path)
        assert (found.results["pls", "raw"].predictions.min() >= 0) == is_floored
    assert len(fitted) == 10


def test_replicates_stay_on_one_side_and_odd_names_reach_the_report(tmp_path):
    random, sample, name = np.random.default_rng(0), np.arange(280) % 40, "<b>$x^$"
    spectra = random.normal(size=(40, 20))[sample] + random.normal(0, 0.01, (280, 20))
    columns = {"sample": sample, name: random.normal(size=40)[sample]}
    table = Table.from_arrays(spectra, columns=columns)
    grouped, leaky = (
        retrieval.compare(table, [name], models="knn", group=g) for g in (None, "none")
    )
    assert grouped.scores["scheme"].tolist() == ["S", "N", "NM"]
    assert len(grouped.labels) == 280
    assert grouped.scores["r2"].max() < 0.3 < 0.7 < leaky.scores["r2"].min()
    assert grouped.curve(Cell("knn", "S"), name, "predicted")["value"].is_monotonic_increasing
    write_report(grouped, tmp_path / "page")
    assert "<b>" not in (tmp_path / "page").read_text()


def test_error_curves_recover_a_known_spread():
    random = np.random.default_rng(0)
    value = random.uniform(1, 2, 100_000)
    curve = error_curve(value, np.where(value > 1.9, np.nan, random.normal(0, value)))
    assert len(curve) == 23
    np.testing.assert_allclose(curve["mean_error"], curve["value"] * (2 / np.pi) ** 0.5, rtol=0.05)
    np.testing.assert_allclose(curve["error_spread"], curve["value"] * 0.6028, rtol=0.05)


def test_the_knee_is_where_predictions_level_off():
    random = np.random.default_rng(0)
    truth, noise = random.uniform(-9, -3, 5000), random.normal(0, 0.05, 5000)
    assert knee(truth, truth.clip(-7) + noise) == pytest.approx(-7 + 1.645 * 0.05, abs=0.02)
    assert knee(truth, truth + noise) == -np.inf


def test_only_a_correlation_that_the_labels_lack_is_spurious():
    labels = np.random.default_rng(0).normal(size=(20_000, 2))
    related = labels @ [[1, 1], [0, 1]]
    assert spurious_correlation(related, related) == 0
    assert spurious_correlation(labels, related) == pytest.approx(0.5**0.5, abs=0.02)
