from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import retrieval
from fdiv.splits import grouped_folds
from retrieval import InputError, Table
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import score
from retrieval.libs.synthetic import OXIDES, synthetic_rocks

TARGETS = ["SiO2", "CaO"]


def with_columns(table, **columns):
    return replace(table, columns=table.columns.assign(**columns))


def altered(spectra):
    """With a peak a fifth of the range high and 2% of the axis wide, and shifted by 2%."""
    position = np.linspace(0, 1, spectra.shape[1])
    peak = 0.5 ** (((position - np.linspace(0.05, 0.95, len(spectra))[:, None]) / 0.01) ** 2)
    moved = np.array([np.interp(position + 0.02, position, spectrum) for spectrum in spectra])
    return spectra + np.ptp(spectra, axis=1, keepdims=True) / 5 * peak, moved


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_and_reported_errors_hold_on_new_rocks(pls, new_rocks, level):
    scores = score(new_rocks.labels(TARGETS), pls.predict(new_rocks, level), TARGETS)
    np.testing.assert_allclose(scores["coverage"], level, atol=0.08)
    # A few rare rocks among the thousand would decide a comparison of the RMSEs.
    np.testing.assert_allclose(scores["mae"], pls.errors["mae"], rtol=0.25)
    assert (scores["r2"] > 0.85).all()


def test_the_cnn_learns_from_partly_labelled_rows_and_survives_saving(rocks, new_rocks, tmp_path):
    table = with_columns(rocks, CaO=rocks.columns["CaO"].mask(np.arange(200) < 60))
    model = retrieval.train(table, TARGETS, model="cnn", settings={"epochs": 40})
    result = model.predict(new_rocks)
    scores = score(new_rocks.labels(TARGETS), result, TARGETS)
    assert model.errors["rows"].tolist() == [200, 140]
    assert (scores["r2"] > 0.8).all()
    assert scores["coverage"].between(0.85, 0.99).all()
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(retrieval.load(tmp_path / "model").predict(new_rocks), result)


def test_replicates_cannot_leak_into_the_held_out_errors():
    random = np.random.default_rng(0)
    sample = np.arange(200) % 40
    spectra = random.normal(size=(40, 80))[sample] + random.normal(0, 0.01, (200, 80))
    table = Table.from_arrays(
        spectra, columns={"sample": sample, "y": random.normal(size=40)[sample]}
    )
    assert retrieval.train(table, "y", model="pls").errors["r2"].item() < 0.2
    assert retrieval.train(table, "y", model="pls", group="none").errors["r2"].item() > 0.9


def test_no_fit_sees_the_rows_that_it_is_calibrated_on(rocks, monkeypatch):
    seen, fit, call, checked = {}, Pipeline.fit, Pipeline.__call__, []

    def spy_on_fit(regressor, scheme, standards, advance):
        pipeline = fit(regressor, scheme, standards, advance)
        seen[pipeline] = {row.tobytes() for row in standards.spectra}
        return pipeline

    def spy_on_call(pipeline, spectra):
        checked.extend(row.tobytes() in seen[pipeline] for row in spectra)
        return call(pipeline, spectra)

    monkeypatch.setattr(Pipeline, "fit", spy_on_fit)
    monkeypatch.setattr(Pipeline, "__call__", spy_on_call)
    retrieval.train(rocks, TARGETS, model="pls")
    assert checked == [False] * len(rocks)


def test_cross_validation_finds_the_transform_that_removes_gain_and_offset():
    random = np.random.default_rng(0)
    y = random.uniform(0, 1, 80)
    shapes = random.normal(size=30) + y[:, None] * random.normal(0, 0.1, 30)
    spectra = shapes * random.lognormal(0, 1, (80, 1)) + random.normal(0, 5, (80, 1))
    model = retrieval.train(Table.from_arrays(spectra, columns={"y": y}), "y", model="pls")
    assert {"snv", "msc"} & set(model.pipelines[0].regressor.treatments_[0].split("+"))


def test_strange_spectra_are_flagged_and_ordinary_ones_are_not(pls, new_rocks):
    assert pls.predict(new_rocks)["unfamiliar"].mean() <= 0.05
    for spectra in (*altered(new_rocks.spectra), 0 * new_rocks.spectra):
        result = pls.predict(spectra)
        assert result["unfamiliar"].mean() > 0.97
        assert result.notna().all(axis=None)


@pytest.mark.parametrize(("scheme", "flagged"), [("S", 1), ("total", 0)])
def test_other_intensity_units_are_flagged_only_where_they_matter(rocks, scheme, flagged):
    one_blank = replace(rocks, spectra=rocks.spectra * (np.arange(200) > 0)[:, None])
    model = retrieval.train(one_blank, TARGETS, model="pls", scheme=scheme)
    assert model.predict(rocks.spectra / 1000)["unfamiliar"].mean() == pytest.approx(
        flagged, abs=0.05
    )


def test_another_axis_in_other_units_gives_the_same_prediction(pls, rocks):
    from scipy.interpolate import CubicSpline

    fine = np.linspace(240, 850, 377)
    spectra = CubicSpline(rocks.axis.centres, rocks.spectra, axis=1)(fine)
    found = pls.predict(Table.from_arrays(spectra, fine / 1000, unit="µm"))
    assert (found["SiO2"] - pls.predict(rocks)["SiO2"]).abs().mean() < 0.5 * pls.errors["rmse"][
        "SiO2"
    ]


@pytest.mark.parametrize("scheme", ["S", "SL", "N", "NL", "NM", "NML"])
def test_abundances_are_predicted_in_dex_under_every_scheme(rocks, scheme):
    table = with_columns(rocks, log_Si=np.log10(rocks.columns["SiO2"] / 100))
    model = retrieval.train(table, "log_Si", model="pls", scheme=scheme)
    assert score(table.labels(["log_Si"]), model.predict(table), ["log_Si"])["r2"].item() > 0.7


def test_amounts_stay_positive_and_logged_ones_get_ratios(rocks, new_rocks):
    result = retrieval.train(rocks, "SiO2,MgO", model="pls", log="SiO2").predict(new_rocks)
    assert result["MgO_low"].min() == 0
    assert (result["MgO_low"] <= result["MgO"]).all()
    np.testing.assert_allclose(result["SiO2_high"] * result["SiO2_low"], result["SiO2"] ** 2)


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, {"targets": ""}, "at least one target"),
        ({}, {"targets": "CaO,cao"}, "twice"),
        ({}, {"model": "plz"}, "Did you mean 'pls'"),
        ({}, {"scheme": "X"}, "No scheme"),
        ({}, {"settings": {"epochs": 3}}, "pls has no setting epochs"),
        ({}, {"settings": {"n_components": 0}}, "n_components"),
        ({"log_X": np.arange(200.0)}, {"targets": "log_X", "log": "LOG_x"}, "a logarithm already"),
        ({"CaO": 1.0}, {}, "is 1 in every row"),
        ({"CaO": np.nan}, {}, "known for 0 independent samples"),
        ({"sample": "x"}, {}, "set --group"),
        ({"CaO": np.arange(200.0)}, {"log": "CaO"}, "row 1: CaO is 0, which has no logarithm"),
    ],
)
def test_bad_requests_are_explained(rocks, columns, arguments, message):
    with pytest.raises(InputError, match=message):
        retrieval.train(
            with_columns(rocks, **columns), **{"targets": "CaO", "model": "pls"} | arguments
        )


@pytest.mark.parametrize(("level", "message"), [(90, "between 0 and 1"), (0.995, r"up to 0\.99")])
def test_levels_that_cannot_be_kept_are_refused(pls, rocks, level, message):
    with pytest.raises(InputError, match=message):
        pls.predict(rocks, level)


def test_label_noise_has_its_stated_size_and_leaves_the_spectra():
    clean, noisy = (synthetic_rocks(2000, channels=20, label_noise=noise) for noise in (0, 0.3))
    np.testing.assert_array_equal(clean.spectra, noisy.spectra)
    np.testing.assert_allclose(clean.labels(OXIDES).sum(1), 100, atol=0.01)
    truth = clean.labels(["SiO2"])
    assert (noisy.labels(["SiO2"]) - truth).std() / truth.std() == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize(
    ("name", "targets"),
    [("glass", "SiO2,Na2O,CaO"), ("tecator", "water,fat,protein")],
)
def test_coverage_and_flags_on_real_tables(real_data, name, targets):
    table, names = retrieval.read_table(real_data / f"tables/{name}.csv"), targets.split(",")
    labels = table.labels(names)
    fold = grouped_folds(group_rows(table, names).groups, labels, 5, seed=7)
    results = []
    for number in range(5):
        model = retrieval.train(table.take(fold != number), names, model="pls")
        spectra = table.spectra[fold == number]
        results.append([model.predict(version) for version in (spectra, *altered(spectra))])
    ordinary, peaked, moved = (pd.concat(version) for version in zip(*results, strict=True))
    coverage = score(labels[np.argsort(fold, kind="stable")], ordinary, names)["coverage"]
    assert 0.87 <= coverage.mean() <= 0.96
    assert ordinary["unfamiliar"].mean() <= 0.05
    assert min(peaked["unfamiliar"].mean(), moved["unfamiliar"].mean()) >= 0.95


def test_auto_is_the_default_and_says_what_it_chose(rocks, new_rocks, pls):
    model = retrieval.train(rocks, TARGETS)
    ours, theirs = (
        score(new_rocks.labels(TARGETS), m.predict(new_rocks), TARGETS) for m in (model, pls)
    )
    assert (ours["rmse"] < theirs["rmse"]).all()
    assert ours["coverage"].between(0.83, 0.97).all()
    np.testing.assert_allclose(model.errors["rmse_of_pls"], pls.errors["rmse"])
    assert any(note.startswith("Chosen for SiO2") and "% gp" in note for note in model.notes)
    assert "of tuned PLS's" in model.notes[-1]


def test_a_large_table_calibrates_a_costly_model_on_whole_groups_that_it_never_saw(monkeypatch):
    random, seen, fit = np.random.default_rng(0), [], Pipeline.fit
    sample = np.arange(10_500) // 10
    spectra = random.normal(size=(10_500, 3))
    table = Table.from_arrays(spectra, columns={"sample": sample, "y": spectra[:, 0]})
    monkeypatch.setattr(Pipeline, "fit", lambda *given: seen.append(given[2].groups) or fit(*given))
    model = retrieval.train(table, "y", model="rf", scheme="raw", settings={"n_estimators": 2})
    assert [len(groups) for groups in seen] == [8400, 8400]  # the model, and PLS beside it
    assert len(set(seen[0])) == 840
    assert model.errors["rows"].item() == 2100


def fading(rows, seed):
    """One channel follows an abundance, until it sinks into the noise at 1e-6."""
    random = np.random.default_rng(seed)
    truth = random.uniform(-9, -3, rows)
    signal = np.arcsinh(10 ** (truth + 6) + random.normal(0, 0.3, rows))
    spectra = np.column_stack([signal, np.zeros(rows), np.ones(rows)])
    return Table.from_arrays(spectra, columns={"log_X": truth})


def test_intervals_follow_the_error_and_become_upper_limits_below_the_knee():
    model = retrieval.train(
        fading(6000, 0), "log_X", model="knn", scheme="raw", settings={"n_neighbors": 60}
    )
    test = fading(10_000, 1)
    result = model.predict(test).assign(truth=test.columns["log_X"].to_numpy())
    held = result["truth"].between(result["log_X_low"], result["log_X_high"])
    assert held.groupby(pd.qcut(result["log_X"], 5)).mean().between(0.85, 0.97).all()
    width, limit = result["log_X_high"] - result["log_X_low"], result["log_X_upper_limit"]
    assert width[result["log_X"] > -4].mean() < 0.1 * width[limit].mean()
    assert limit[result["truth"] < -7.5].mean() > 0.9
    assert not limit[result["truth"] > -5.5].any()
    np.testing.assert_allclose(result["log_X_low"][limit], -9, atol=0.01)


def test_a_costly_model_on_a_middling_table_tests_one_fold_and_still_covers():
    rocks = synthetic_rocks(4100, channels=30, label_noise=0.1, seed=4)
    known, new = rocks.take(np.arange(2100)), rocks.take(np.arange(2100, 4100))
    model = retrieval.train(known, "SiO2", model="rf", scheme="N", settings={"n_estimators": 5})
    assert "Model: rf, refitted on all rows after calibrating on 420 held-out ones" in model.notes
    found, truth = model.predict(new), new.labels(["SiO2"])[:, 0]
    assert 0.86 < ((found["SiO2_low"] <= truth) & (truth <= found["SiO2_high"])).mean() < 0.95


def test_networks_trained_side_by_side_give_the_model_of_those_trained_in_turn(rocks, monkeypatch):
    models = []
    for cores in (1, 3):
        monkeypatch.setattr("retrieval.calibration.training.cpu_count", lambda cores=cores: cores)
        settings = {"epochs": 3, "width": 32, "depth": 1}
        models.append(retrieval.train(rocks, "CaO", model="mlp", scheme="N", settings=settings))
    in_turn, together = (model.predict(rocks)[["CaO", "CaO_high"]] for model in models)
    np.testing.assert_allclose(together, in_turn, rtol=1e-3, atol=1e-3)
