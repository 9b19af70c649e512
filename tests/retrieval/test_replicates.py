import numpy as np
import pandas as pd
import pytest

from retrieval import InputError, Table
from retrieval.calibration.replicates import group_rows, group_unknowns
from retrieval.cli import main
from retrieval.tables import read_table, write_table
from tests.retrieval.mixtures import WAVES, covered, mixtures, spectra_of, train, with_columns

SAMPLE, SCAN = np.divmod(np.arange(100), 4)
FAT = np.random.default_rng(0).uniform(5, 25, 25).round(2)
SHUFFLED = np.random.default_rng(0).permutation(100)


def scans(noise=0.001, **columns):
    """25 samples, each with quirks of its own, scanned four times."""
    spectra = spectra_of(FAT, noise=0.02)[SAMPLE] + np.random.default_rng(1).normal(
        0, noise, (100, 15)
    )
    return Table.from_arrays(spectra, WAVES, {"fat": FAT[SAMPLE]} | columns)


def groups(table):
    return pd.factorize(group_rows(table, ["fat"]).groups)[0].tolist()


@pytest.mark.parametrize(
    ("column", "pattern"),
    [
        ("ID", "R{s:02}"),
        ("Sample No", "{s}"),
        ("Probennummer", "24{s:03}"),
        ("sample", "R{s:02}_{n}"),
        ("Name", "olive {s}{letter}"),
        ("file", "R{s}-spot{half}-rep{n}.spc"),
        ("sample", "{s}.{n}"),
    ],
)
def test_any_identifier_is_found_however_unlike_the_scans(column, pattern):
    names = [
        pattern.format(s=s, n=n + 1, letter="abcd"[n], half=n // 2)
        for s, n in zip(SAMPLE, SCAN, strict=True)
    ]
    table = scans(noise=0.2, **{column: names}).take(SHUFFLED)
    assert groups(table) == pd.factorize(SAMPLE[SHUFFLED])[0].tolist()
    assert f"'{column}'" in str(group_rows(table, ["fat"]))


@pytest.mark.parametrize("column", ["sample", "Name"])
def test_samples_that_share_the_start_of_a_name_stay_apart(column):
    names = [f"plot{max(s, 1)}_{'b' if s else 'a'}" for s in SAMPLE]
    assert groups(scans(**{column: names})) == SAMPLE.tolist()


def test_replicates_need_no_name():
    assert groups(scans(noise=0.2)) == SAMPLE.tolist()
    assert groups(scans().take(SHUFFLED)) == pd.factorize(SAMPLE[SHUFFLED])[0].tolist()


def test_replicates_may_have_a_mistyped_label_or_assays_of_their_own():
    mistyped, assayed = FAT[SAMPLE] * np.where(SHUFFLED < 3, 10, 1), FAT[SAMPLE] + 0.1 * SCAN
    for fat in (mistyped, assayed):
        assert groups(scans(ID=SAMPLE, fat=fat)) == SAMPLE.tolist()


def test_rows_matched_through_a_file_of_labels_are_replicates():
    table = scans(noise=0.2, jar=[f"j{s}" for s in SAMPLE]).take(SHUFFLED)
    labels = table.columns.drop_duplicates(ignore_index=True)
    bare = Table.from_arrays(table.spectra, WAVES, table.columns[["jar"]])
    assert max(groups(read_table(bare, labels, targets=["fat"]))) == 24


def test_categories_counters_and_equal_labels_are_no_replicates():
    assert groups(scans(site=[f"site{s // 2}" for s in SAMPLE], ID=SCAN)) == SAMPLE.tolist()
    rounded = np.sort(np.random.default_rng(0).uniform(5, 25, 60).round())
    blanks = np.where(np.arange(60) < 40, 0, rounded + np.arange(60) / 100)
    for fat in (rounded, blanks):
        table = with_columns(mixtures(fat=fat), variety=[f"v{n % 12}" for n in range(60)])
        assert len(set(groups(table))) >= 55


def test_too_few_samples_are_refused_whatever_their_number_of_scans():
    with pytest.raises(InputError, match="known for 8 independent samples"):
        train(scans().take(SAMPLE < 8))


def test_groups_may_be_given_as_an_array():
    assert group_rows(scans(), ["fat"], SAMPLE // 2).groups.tolist() == (SAMPLE // 2).tolist()
    with pytest.raises(InputError, match="for 100 spectra"):
        group_rows(scans(), ["fat"], [1, 2])


def test_unknowns_are_averaged_only_on_evidence():
    names = [f"R{s}_{n}" for s, n in zip(SAMPLE, SCAN, strict=True)]
    assert group_unknowns(scans(file=names), ["fat"]).groups.tolist() == SAMPLE.tolist()
    different = with_columns(mixtures(100), sample=names, site=SAMPLE // 5)
    assert group_unknowns(different, ["fat"]).reasons == ()


def noisy_scans(count, seed):
    fat = np.random.default_rng([seed, 2]).uniform(5, 25, count)
    sample = np.arange(4 * count) // 4
    spectra = spectra_of(fat, seed)[sample] + np.random.default_rng(seed + 9).normal(
        0, 0.01, (4 * count, 15)
    )
    return Table.from_arrays(spectra, WAVES, {"Name": sample, "fat": fat[sample]}), fat


def test_a_samples_mean_has_a_narrower_interval_that_still_holds():
    model, (table, fat) = train(noisy_scans(150, 0)[0]), noisy_scans(1000, 1)
    each, means = model.predict(table), model.predict(table, per_sample=True)
    np.testing.assert_allclose(means["fat"], each["fat"].to_numpy().reshape(-1, 4).mean(1))
    assert means["spectra"].eq(4).all()
    widths = [(r["fat_high"] - r["fat_low"]).median() for r in (means, each)]
    assert widths[0] < 0.7 * widths[1]
    assert covered(means, fat).mean() == pytest.approx(0.9, abs=0.04)


def test_predict_keeps_the_identifiers_and_gives_a_result_for_each_sample(tmp_path, capsys):
    names = [f"R{s}_{n + 10}" for s, n in zip(SAMPLE, SCAN, strict=True)]
    table = scans(**{"Lab code": 9000 + SAMPLE, "file": names, "site": "north"})
    write_table(table, tmp_path / "t.csv")
    train(table).save(tmp_path / "m.model")
    command = ["predict", tmp_path / "m.model", tmp_path / "t.csv", "--out", tmp_path / "p.csv"]
    for options, first in (
        ([], "R0_10"),
        (["--per-sample"], "R0"),
        (["--group", "lab code"], "R0"),
    ):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, [*command, *options])))
        result = pd.read_csv(tmp_path / "p.csv")
        assert result.iloc[0, :3].tolist() == [9000, first, "north"]
        assert len(result) == (25 if options else 100)
    assert "25 groups, by the column 'Lab code'" in capsys.readouterr().out
