from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import retrieval
from retrieval import InputError, Table
from retrieval.calibration.scores import score
from retrieval.cli import main
from retrieval.preprocessing.standardisation import PiecewiseDirectStandardisation

AXIS, TARGETS = np.linspace(1000, 1400, 81), ["fat", "water"]


def mixtures(count, seed, shift=0.0, gain=1.0, baseline=0.0, axis=AXIS):
    """Three bands, as an instrument with these faults sees them. A seed fixes the samples."""
    random = np.random.default_rng(seed)
    amounts = random.uniform(5, 25, (count, 3))
    bands = np.exp(-(((axis - shift - np.array([[1120], [1200], [1260]])) / 40) ** 2))
    spectra = gain * amounts @ bands + baseline * np.sin(axis / 60)
    spectra += np.random.default_rng([seed, int(gain * 100)]).normal(0, 0.03, spectra.shape)
    labels = amounts[:, :2] + random.normal(0, 0.1, (count, 2))
    names = {"sample": [f"s{seed}x{n}" for n in range(count)]}
    return Table.from_arrays(spectra, axis, names | dict(zip(TARGETS, labels.T, strict=True)))


@pytest.fixture(scope="module")
def model():
    return retrieval.train(mixtures(60, 0), TARGETS, model="pls", scheme="raw")


def scored(model, **faults):
    new = mixtures(300, 99, **faults)
    result = model.predict(new)
    return score(new.labels(TARGETS), result, TARGETS), result["unfamiliar"].mean()


@pytest.mark.parametrize(
    ("faults", "method"),
    [({"baseline": 3}, None), ({"gain": 1.3}, "slope and bias"), ({"shift": 8}, None)],
)
def test_ten_standards_mend_the_error_the_intervals_and_the_flag(model, faults, method):
    assert scored(model, **faults)[0]["coverage"].mean() < 0.3
    moved = [retrieval.transfer(model, mixtures(10, seed, **faults)) for seed in range(1, 6)]
    scores, flagged = zip(*(scored(one, **faults) for one in moved), strict=True)
    assert np.mean([one["rmse"] for one in scores]) < 0.25
    assert 0.86 < np.mean([one["coverage"] for one in scores]) < 0.995
    assert np.mean(flagged) < 0.05
    assert not method or f"Transferred by {method}" in " ".join(moved[0].notes)
    peaked = mixtures(20, 98, **faults).spectra + 5 * (np.abs(AXIS - 1350) < 6)
    assert moved[0].predict(peaked)["unfamiliar"].all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fat: fat / 100, "the model's standards ran from"),
        (lambda fat: fat * 100, "the model's standards ran from"),
        (lambda fat: 10 + fat / 100, "hardly varies"),
        (lambda fat: 10 + 0 * fat, "hardly varies"),
    ],
)
def test_labels_in_another_unit_or_column_are_refused(model, change, cause):
    new = mixtures(10, 1, baseline=3)
    columns = new.columns.assign(fat=change(new.labels(["fat"])[:, 0]))
    with pytest.raises(InputError, match=f"fat runs from .* {cause}"):
        retrieval.transfer(model, replace(new, columns=columns))


@pytest.mark.parametrize("seed", range(3))
def test_noisy_standards_that_are_alike_do_not_flatten_the_model(model, seed):
    many = mixtures(400, seed + 1, baseline=3)
    alike = many.take(np.argsort(np.abs(many.labels(["fat"])[:, 0] - 15))[:96:8])
    noise = np.random.default_rng(seed).normal(0, 3, alike.spectra.shape)
    moved = retrieval.transfer(model, replace(alike, spectra=alike.spectra + noise))
    assert scored(moved, baseline=3)[0]["rmse"].iloc[0] < 1.5


def test_paired_spectra_need_no_labels_and_no_order(model, tmp_path):
    old, new = mixtures(12, 1), mixtures(12, 1, shift=8)
    old, new = (replace(one, columns=one.columns[["sample"]]) for one in (old, new))
    moved = retrieval.transfer(
        replace(model, examples=None), new, paired=old.take(np.arange(12)[::-1])
    )
    assert "Transferred by piecewise direct standardisation" in " ".join(moved.notes)
    scores, _ = scored(moved, shift=8)
    assert (scores["rmse"] < 0.3).all()
    assert (scores["coverage"] > 0.85).all()
    moved.save(tmp_path / "m")
    pd.testing.assert_frame_equal(retrieval.load(tmp_path / "m").predict(new), moved.predict(new))


def test_standardisation_is_a_ridge_regression_on_each_window():
    from sklearn.linear_model import Ridge

    new, old = np.random.default_rng(0).normal(size=(2, 9, 30))
    window, step = new[:, 10:21], PiecewiseDirectStandardisation.between(new, old)
    ridge = Ridge(1e-3 * len(new) * window.var(0).sum()).fit(window, (old - new)[:, 15])
    np.testing.assert_allclose(step(new, None)[:, 15], new[:, 15] + ridge.predict(window))


def test_a_coarser_instrument_is_not_flagged_for_its_channels(model):
    coarse = {"axis": np.linspace(1000, 1400, 14)}
    scores, flagged = scored(retrieval.transfer(model, mixtures(15, 1, **coarse)), **coarse)
    assert flagged < 0.05
    assert (scores["rmse"] < 0.2).all()


def test_a_wrong_label_is_named_and_does_no_harm(model):
    new = mixtures(10, 1, baseline=3)
    spoiled = new.columns.assign(fat=new.columns["fat"] * np.where(np.arange(10) == 4, 10, 1))
    moved = retrieval.transfer(model, replace(new, columns=spoiled))
    assert [suspect.name for suspect in moved.suspects] == ["s1x4"]
    assert (scored(moved, baseline=3)[0]["rmse"] < 0.2).all()


def test_a_released_model_is_moved():
    folder = Path(__file__).parent / "released"
    old = retrieval.load(folder / "v1_pls.model")
    table = retrieval.read_table(folder / "synthetic_spectra.csv")
    table = replace(
        table,
        spectra=table.spectra[0] * np.random.default_rng(0).uniform(0.9, 1.1, (8, len(table.axis))),
        columns=pd.DataFrame({"sample": list("abcdefgh")}),
    )
    wanted = old.predict(table)[list(old.targets)] + 1
    moved = retrieval.transfer(old, replace(table, columns=table.columns.join(wanted)))
    np.testing.assert_allclose(moved.predict(table)[list(old.targets)], wanted, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": mixtures(4, 1)}, "for 4 independent samples"),
        ({"table": Table.from_arrays(mixtures(9, 1).spectra, AXIS)}, "--labels.*--paired"),
        ({"table": mixtures(9, 1), "paired": mixtures(9, 1)}, "are the same"),
        (
            {"table": mixtures(9, 1, gain=2), "paired": mixtures(9, 1).take(np.arange(8))},
            "has no pair",
        ),
        ({"table": mixtures(9, 1, axis=AXIS[:40])}, "1400"),
    ],
)
def test_standards_that_cannot_serve_are_explained(model, options, message):
    with pytest.raises(InputError, match=message):
        retrieval.transfer(model, **options)


def test_the_command_writes_a_model_and_keeps_the_old_one(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("old.model")
    retrieval.write_table(new := mixtures(10, 1, baseline=3), "new.csv")
    for out, code in (("old.model", "1"), ("new.model", "0")):
        with pytest.raises(SystemExit, match=code):
            main(["transfer", "old.model", "new.csv", "--out", out])
    assert "RMSE before" in capsys.readouterr().out
    assert retrieval.validate("new.model", new).among_standards.all()
