from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import retrieval
from retrieval import InputError
from retrieval.calibration.residuals import _held_out
from retrieval.calibration.screening import screen
from retrieval.calibration.standards import Standards
from retrieval.calibration.suspects import Fault, sentinels
from retrieval.cli import main
from tests.retrieval.mixtures import WAVES, covered, mixtures, train, with_columns

TABLE, NEW = mixtures(), mixtures(500, seed=1)
FAT = TABLE.columns["fat"].to_numpy()


def suspects(table, targets="fat", log=()):
    found = screen(Standards.read(table, targets, None, None, log, "auto")).suspects
    return {suspect.name: suspect.reason.code for suspect in found}


def spoiled(rows, factor):
    return with_columns(TABLE, fat=np.where(np.isin(range(60), rows), FAT * factor, FAT))


def with_strays(rows, spectrum):
    spectra = TABLE.spectra.copy()
    spectra[rows] = spectrum + np.random.default_rng(0).normal(
        0, 1e-3 * np.ptp(spectrum), (len(rows), 15)
    )
    return replace(TABLE, spectra=spectra)


def test_held_out_residuals_are_those_of_a_gaussian_process_refitted():
    random, kernel = np.random.default_rng(0), RBF(1.0) + WhiteKernel(0.1)
    x, y, aside = random.normal(size=(12, 2)), random.normal(size=12), np.arange(12) < 3
    residuals, deviations = _held_out(np.linalg.inv(kernel(x)), y, aside)
    for row in range(12):
        others = ~aside & (np.arange(12) != row)
        oracle = GaussianProcessRegressor(kernel, optimizer=None).fit(x[others], y[others])
        mean, deviation = oracle.predict(x[[row]], return_std=True)
        assert (residuals[row], deviations[row]) == pytest.approx((y[row] - mean[0], deviation[0]))


@given(st.sets(st.integers(0, 59), min_size=1, max_size=3), st.sampled_from([0.1, 10, 100]))
def test_slipped_decimal_points_are_named_and_nothing_else(rows, factor):
    expected = {f"s{row}": Fault.SLIPPED_DECIMAL for row in rows}
    assert suspects(spoiled(list(rows), factor)) == expected


@given(st.integers(0, 1000), st.integers(10, 80))
def test_a_clean_table_has_no_suspects(seed, count):
    assert suspects(mixtures(count, seed=seed)) == {}


def test_swapped_labels_are_named_also_as_logarithms_and_in_a_large_table():
    table = mixtures(700)
    fat = table.columns["fat"].to_numpy().copy()
    pair = np.argsort(fat)[[200, 500]]
    fat[pair] = fat[pair[::-1]]
    for log in ((), "fat"):
        found = suspects(with_columns(table, fat=fat), log=log)
        assert found == {f"s{row}": Fault.WRONG_LABEL for row in pair}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 5, -999, -999, -999, -99.9, 9999], [0, 0, 1, 1, 1, 1, 1]),
        ([300, 2000, 999, -999.25], [0, 0, 0, 1]),
        ([60, 75, 99.9], [0, 0, 0]),
        ([-120, -60, -99, -9999], [0, 0, 0, 1]),
    ],
)
def test_nines_are_a_code_only_far_from_the_other_labels(labels, expected):
    assert sentinels(np.array(labels, float)).tolist() == list(map(bool, expected))


def test_a_row_keeps_its_other_labels_unless_they_are_off_too():
    table = mixtures()
    fat = table.columns["fat"].to_numpy()
    slipped, lean = fat.copy(), 100 - fat
    slipped[[3, 7]], lean[7] = fat[[3, 7]] + 8, lean[7] - 8
    model = train(with_columns(table, fat=slipped, lean=lean), "fat,lean")
    assert [suspect.name for suspect in model.suspects] == ["s3", "s7"]
    assert model.errors["rows"].tolist() == [58, 59]


@pytest.mark.parametrize("code", [0, -1, 100])
def test_any_shared_value_that_the_spectra_deny_is_a_code(code):
    table = mixtures(low=20, high=25)
    fat = table.columns["fat"].to_numpy().copy()
    fat[:9] = code
    suspects = train(with_columns(table, fat=fat)).suspects
    assert [(s.name, s.reason.code) for s in suspects] == [
        (f"s{n}", Fault.SENTINEL) for n in range(9)
    ]
    assert not train(mixtures(fat=fat)).suspects


def test_a_code_in_many_rows_blanks_only_its_own_label():
    table = with_columns(TABLE, lean=np.where(np.arange(60) < 20, -999, 100 - FAT))
    model = train(table, "fat,lean")
    assert model.errors["rows"].tolist() == [60, 40]
    assert [s.reason.code for s in model.suspects] == [Fault.SENTINEL] * 20


@pytest.mark.parametrize(
    ("spectrum", "fault"),
    [
        (0.7 + 0.1 * np.sin(WAVES), Fault.STRAY_SHAPE),
        (np.zeros(15), Fault.STRAY_BRIGHTNESS),
        (100 * TABLE.spectra[0], Fault.STRAY_BRIGHTNESS),
    ],
)
def test_strays_cannot_mask_each_other(spectrum, fault):
    assert suspects(with_strays([3, 4, 5], spectrum)) == dict.fromkeys(["s3", "s4", "s5"], fault)


@pytest.mark.parametrize("rare", [0, 60, 400])
def test_a_rare_standard_is_kept_and_does_not_switch_the_flag_off(rare):
    model = train(mixtures(fat=np.append(FAT, rare)))
    assert model.suspects == ()
    assert model.predict(NEW.spectra + 0.1 * (WAVES == 1000))["unfamiliar"].mean() > 0.95


def test_suspects_do_no_harm_and_the_error_is_given_both_ways(tmp_path):
    table = replace(with_strays([7], 0.7 + 0.1 * np.sin(WAVES)), columns=spoiled([2], 10).columns)
    model, without = train(table), train(table, drop="s2,row 8")
    assert [str(s).partition(":")[0] for s in model.suspects] == ["row 3 (s2)", "row 8 (s7)"]
    assert without.suspects == ()
    result = model.predict(NEW)
    np.testing.assert_allclose(result["fat"], without.predict(NEW)["fat"], atol=0.1)
    assert 0.85 < covered(result, NEW.columns["fat"]).mean() < 0.97
    assert model.predict(NEW.spectra + 0.1 * np.sin(WAVES))["unfamiliar"].all()
    assert model.errors["rmse"].item() < 0.25
    assert model.errors["rmse_with_suspects"].item() == pytest.approx(
        9 * FAT[2] / 60**0.5, rel=0.05
    )
    assert set(model.standards["name"]) == set(TABLE.columns["sample"]) - {"s2", "s7"}
    model.save(tmp_path / "model")
    assert retrieval.load(tmp_path / "model").suspects == model.suspects


def test_rows_are_kept_by_name():
    table = spoiled([2, 9], 10)
    assert [s.name for s in train(table, keep="S9").suspects] == ["s2"]
    assert train(table, keep="all").errors["rmse"].item() > 10
    with pytest.raises(
        InputError, match=r"No standard is named 's99'\. Name one like 's0' or 'row 1'"
    ):
        train(table, drop="s99")


def test_the_command_names_suspects_on_the_screen_and_in_the_report(tmp_path, capsys):
    retrieval.write_table(spoiled([2], 10), path := tmp_path / "t.csv")
    files = "--out", tmp_path / "m.model", "--report", tmp_path / "r.html"
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, ["train", path, "--targets", "fat", "--model", "pls", *files])))
    output, meant = capsys.readouterr().out, f"perhaps {FAT[2]:g} was meant"
    assert "Suspect: row 4 (s2)" in output
    assert meant in output
    assert "RMSE with suspects" in output
    assert meant in (tmp_path / "r.html").read_text()


def test_compare_learns_from_no_suspect_and_scores_every_test_row():
    found = retrieval.compare(spoiled([2], 10), "fat", models="pls", schemes="raw")
    errors = np.abs(found.results["pls", "raw"].predictions - found.labels)[:, 0]
    assert errors[2] == pytest.approx(9 * FAT[2], abs=1)
    assert np.delete(errors, 2).max() < 0.8
    assert any(note.startswith("Suspect: row 3 (s2)") for note in found.notes)


def test_real_accidents(real_data):
    dough = retrieval.read_table(real_data / "tables/dough.csv")
    assert list(suspects(dough, "fat,sucrose,flour,water")) == ["d23"]
    corn, glass = (
        retrieval.read_table(real_data / f"tables/corn_m5{end}.csv")
        for end in ("", "_glass_standard")
    )
    spectra = np.vstack([glass.spectra, corn.spectra[3:]])
    found = suspects(replace(corn, spectra=spectra), "Protein")
    assert list(found.values()) == [Fault.STRAY_SHAPE] * 3
