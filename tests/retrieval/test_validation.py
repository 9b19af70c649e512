from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import r2_score, root_mean_squared_error

import retrieval
from retrieval.calibration.agreement import agreement
from retrieval.calibration.validation import Finding
from retrieval.cli import main


def measured(reference, predicted, groups):
    return agreement(reference, np.array([predicted, predicted - 1, predicted + 1]), groups, 0.9)


def codes(found):
    return {warning.code for warning in found.warnings}


def changed(table, **columns):
    return replace(table, columns=table.columns.assign(**columns))


@pytest.fixture(scope="module")
def fresh(new_rocks):
    return new_rocks.take(np.arange(60))


@given(st.integers(0, 10**6), st.integers(3, 40))
def test_the_statistics_are_scipys_and_copies_of_rows_change_none(seed, n):
    random = np.random.default_rng(seed)
    reference = random.normal(10, 3, n)
    predicted = 0.9 * reference + random.normal(1.3, 1, n)
    errors, test = predicted - reference, stats.ttest_rel(predicted, reference)
    held = int((np.abs(errors) <= 1).sum())
    expected = {
        "n": n,
        "rmsep": root_mean_squared_error(reference, predicted),
        "bias": errors.mean(),
        "slope": stats.linregress(reference, predicted).slope,
        "sep": errors.std(ddof=1),
        "rpd": reference.std(ddof=1) / errors.std(ddof=1),
        "r2": r2_score(reference, predicted),
        "coverage": held / n,
        "bias_margin": test.confidence_interval().high - errors.mean(),
        "bias_p": test.pvalue,
        "coverage_p": stats.binomtest(held, n, 0.9, "less").pvalue,
    }
    for rows in (np.arange(n), np.arange(n).repeat(random.integers(1, 6, n))):
        assert measured(reference[rows], predicted[rows], rows)._asdict() == pytest.approx(expected)


def test_with_replicates_the_bias_test_keeps_its_level_and_sep_is_that_of_one_scan():
    random, groups = np.random.default_rng(0), np.arange(6).repeat([1, 2, 3, 5, 8, 8])
    errors = random.normal(0, 0.8, (600, 6))[:, groups] + random.normal(0, 0.6, (600, len(groups)))
    found = pd.DataFrame(measured(1.0 * groups, groups + row, groups) for row in errors)
    assert (found["bias_p"] < 0.05).mean() == pytest.approx(0.05, abs=0.02)
    assert (stats.ttest_1samp(errors, 0, axis=1).pvalue < 0.05).mean() > 0.2
    assert (found["sep"] ** 2).mean() == pytest.approx(1, abs=0.06)


def test_the_command_writes_its_three_files_and_only_it_replaces_them(pls, fresh, tmp_path, capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.replace("@", f"{tmp_path}/").split())
        return stop.value.code, "".join(capsys.readouterr())

    pls.save(tmp_path / "m")
    labels = fresh.columns.assign(sample=[f"<b>{n}" for n in range(60)])
    labels.iloc[7, labels.columns.get_loc("CaO")] = 500
    retrieval.write_table(replace(fresh, columns=labels[["sample"]]), tmp_path / "t.csv")
    labels[::-1].to_csv(tmp_path / "l.csv", index=False)
    assert "no reference values for SiO2, CaO" in run("validate @m @t.csv --out @v")[1]
    for _ in range(2):
        code, output = run("validate @m @t.csv --labels @l.csv --level 0.8 --out @v")
        assert code == 0
    assert "CaO: far larger errors than the rest for <b>7" in output
    scores, rows = (pd.read_csv(tmp_path / "v" / f"{n}.csv") for n in ("scores", "predictions"))
    assert " ".join(scores) == "target n rmsep bias slope sep rpd r2 coverage"
    expected = pls.predict(fresh, 0.8)
    np.testing.assert_allclose(rows["SiO2_low"], expected["SiO2_low"])
    np.testing.assert_allclose(rows["CaO_reference"], labels["CaO"])
    held = rows["SiO2_reference"].between(rows["SiO2_low"], rows["SiO2_high"]).mean()
    assert scores.loc[0, ["n", "bias", "coverage"]].tolist() == pytest.approx(
        [60, (expected["SiO2"] - labels["SiO2"].to_numpy()).mean(), held]
    )
    page = (tmp_path / "v" / "report.html").read_text()
    assert (page.count("<img"), page.count("SHA-256"), page.count("<b>")) == (2, 3, 0)
    assert run("predict @m @t.csv --out @v/predictions.csv")[0] == 1
    assert run("compare @t.csv --labels @l.csv --targets CaO --out @v")[0] == 1


def test_a_sound_model_passes_and_a_shifted_reference_does_not(pls, fresh):
    assert retrieval.validate(pls, fresh).warnings == ()
    shift = 2 * pls.errors["rmse"]["CaO"]
    found = retrieval.validate(pls, changed(fresh, CaO=fresh.columns["CaO"] + shift))
    assert codes(found) == {Finding.BIAS, Finding.COVERAGE}
    assert {warning.values["target"] for warning in found.warnings} == {"CaO"}


def test_a_code_for_a_missing_reference_counts_as_blank(pls, fresh):
    coded, blank = (
        retrieval.validate(pls, changed(fresh, CaO=fresh.columns["CaO"].mask(np.arange(60) < 2, v)))
        for v in (-999, np.nan)
    )
    pd.testing.assert_frame_equal(coded.scores, blank.scores)
    assert coded.scores["n"].tolist() == [60, 58]
    assert "row 1, row 2" in coded.notes[-1]


def test_standards_are_recognised_by_their_spectrum_or_by_their_name_and_label(pls, rocks, fresh):
    standards = rocks.take(np.arange(6))
    renamed = changed(standards, sample=list("aabbcc"), SiO2=np.arange(6) // 2, CaO=np.nan)
    rescanned = replace(standards, spectra=1.001 * standards.spectra)
    suffixed = changed(rescanned, sample=standards.columns["sample"].astype(str) + "_7")
    for table in (renamed, rescanned, suffixed):
        warning = retrieval.validate(pls, table).warnings[0]
        assert (warning.code, warning.values["count"]) == (Finding.NOT_INDEPENDENT, 3)
    namesakes = changed(fresh, sample=rocks.columns["sample"].unique()[:60])
    assert not retrieval.validate(pls, namesakes).among_standards.any()


def test_one_sample_a_missing_target_and_a_model_without_a_list_of_standards(pls, fresh):
    table = fresh.take([0])
    table = replace(table, columns=table.columns.drop(columns="SiO2"))
    found = retrieval.validate(replace(pls, standards=None), table)
    assert codes(found) == {Finding.FEW_SAMPLES}
    assert found.scores["target"].tolist() == ["CaO"]
    assert found.scores[["slope", "sep", "rpd", "r2"]].isna().all(axis=None)
    assert "independence was not checked" in found.notes[-1]
