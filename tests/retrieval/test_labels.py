"""Labels from a second file, and tables that are merged."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import InputError, libs, read_table, write_table
from retrieval.tables.merging import stack_columns

COUNT = 12
FAT = np.arange(COUNT) + 1.125
NAMES = [f"s{n}" for n in range(COUNT)]
ORDER = np.random.default_rng(0).permutation(COUNT)
COUNTER = np.arange(1, COUNT + 1)
CHANNELS = {str(880 + 10 * n): (FAT + n) / 16 for n in range(6)}


def spectra(**columns):
    return pd.DataFrame(columns | CHANNELS)


def shuffled(**columns):
    return pd.DataFrame(columns).iloc[ORDER].reset_index(drop=True)


def joined(table, labels):
    return read_table(table, labels, targets=["fat"])


DATES = [f"2024-03-{1 + n // 4:02d}" for n in range(COUNT)]
DAYS = [f"2024-03-{n:02d}" for n in range(1, COUNT + 4)]
DOTTED = [f"{1 + n // 3}.{1 + n % 3}" for n in range(COUNT)]
PLOTS = {"site": list("abcd" * 3), "depth": np.repeat([10, 20, 30], 4)}


@pytest.mark.parametrize(
    ("table", "labels", "key"),
    [
        (spectra(ID=COUNTER, sample=NAMES), shuffled(sample=NAMES, fat=FAT).assign(ID=COUNTER), 1),
        (spectra(ID=COUNTER, Stoff=NAMES), shuffled(fat=FAT, name=NAMES).assign(ID=COUNTER), 1),
        (spectra(Material=NAMES), shuffled(fat=FAT, Material=NAMES), 0),
        (spectra(Material=NAMES), shuffled(Date=DATES, MATERIAL=NAMES, fat=FAT), 0),
        (spectra(Date=DATES[::-1], lot=NAMES), shuffled(Date=DATES, lot=NAMES, fat=FAT), 1),
        (spectra(day=DATES, core=DOTTED), shuffled(fat=FAT, core=DOTTED), 1),
        (spectra(ID=COUNTER + 500, sample=NAMES), shuffled(ID=COUNTER, sample=NAMES, fat=FAT), 1),
        (spectra(sample=COUNTER), shuffled(sample=COUNTER, fat=FAT).assign(ID=COUNTER), 0),
        (
            spectra(sample=COUNTER, Date=DAYS[:COUNT]),
            pd.DataFrame({"Date": DAYS[1:-2], "sample": COUNTER, "fat": FAT}),
            0,
        ),
        (
            spectra(ID=COUNTER, grams=COUNTER + 20),
            pd.DataFrame({"ID": COUNTER, "grams": COUNTER + 23, "fat": FAT}),
            0,
        ),
        (spectra(**PLOTS), shuffled(**PLOTS, fat=FAT), slice(None)),
    ],
    ids=range(11),
)
def test_labels_are_matched_by_what_names_the_samples(table, labels, key):
    found = joined(table, labels)
    assert found.labels(["fat"])[:, 0].tolist() == FAT.tolist()
    assert set(found.label_key) == set(
        np.ravel(table.columns[:2].drop("880", errors="ignore")[key])
    )


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        (
            spectra(code=COUNTER + 100, sample=NAMES),
            shuffled(sample=NAMES, fat=FAT).assign(code=COUNTER + 100),
            "by 'code' gives another row than matching it by 'sample'|by 'sample' .* by 'code'",
        ),
        (
            spectra(ID=COUNTER, sample=NAMES),
            pd.DataFrame({"ID": COUNTER, "sample": [f"t{n}" for n in ORDER], "fat": FAT}),
            "Use the same names",
        ),
        (
            spectra(Material=NAMES),
            shuffled(fat=FAT, Stoff=list("abcdefghijkl")),
            "same names",
        ),
        (spectra(Date=DAYS[:COUNT]), pd.DataFrame({"Date": DAYS[3:], "fat": FAT}), "only some"),
        (spectra(site=PLOTS["site"]), shuffled(fat=FAT, site=PLOTS["site"]), "in order gives"),
        (
            spectra(ID=COUNTER),
            pd.DataFrame({"sample": COUNTER[:4], "fat": FAT[:4]}),
            "its rows from 1",
        ),
        (
            spectra(ID=COUNTER, sample=NAMES),
            pd.DataFrame({"ID": COUNTER, "sample": ["s1", *NAMES[1:]], "fat": FAT}),
            "sample 's1' different labels",
        ),
    ],
    ids=range(7),
)
def test_a_doubtful_match_is_refused(table, labels, message):
    with pytest.raises(InputError, match=message):
        joined(table, labels)


@given(st.integers(0, 10**6))
def test_no_other_columns_make_a_label_go_to_the_wrong_spectrum(seed):
    random = np.random.default_rng(seed)
    names = [NAMES, COUNTER + 9000, DOTTED][seed % 3]
    key = random.choice(["sample", "Material", "Lab code"])
    table, labels = spectra(**{key: names}), shuffled(**{key: names, "fat": FAT})
    for name in random.choice(["ID", "No", "Unnamed: 0", "site", "weight"], 3, replace=False):
        for frame in (table, labels):
            values = {"site": random.choice(list("abc"), COUNT), "weight": random.random(COUNT)}
            if random.random() < 0.7:
                frame.insert(random.integers(2), str(name), values.get(name, COUNTER))
    assert joined(table, labels).labels(["fat"])[:, 0].tolist() == FAT.tolist()


def test_replicates_share_a_row_and_rows_in_order_have_no_key():
    table = spectra(scan=COUNTER, Material=np.repeat(NAMES[:4], 3))
    found = joined(table, pd.DataFrame({"fat": FAT[3::-1], "Material": NAMES[3::-1]}))
    assert found.labels(["fat"])[:, 0].tolist() == np.repeat(FAT[:4], 3).tolist()
    assert found.label_key == ("Material",)
    assert joined(spectra(), pd.DataFrame({"fat": FAT})).label_key == ()


@pytest.mark.parametrize("targets", [["fat"], []])
def test_late_labels_add_to_those_that_the_table_has(tmp_path, targets):
    table = spectra(sample=NAMES, Fat=np.where(COUNTER < 9, FAT, np.nan))
    late = pd.DataFrame({"sample": NAMES, "fat": FAT})[8:]
    late.assign(water=0.5).to_csv(tmp_path / "late.csv", sep=";", decimal=",", index=False)
    found = read_table(table, tmp_path / "late.csv", targets=targets)
    assert found.labels(["fat"])[:, 0].tolist() == FAT.tolist()


def test_the_labels_file_corrects_a_target():
    found = joined(spectra(sample=NAMES, fat=FAT), pd.DataFrame({"sample": ["s1"], "fat": [9.0]}))
    assert found.labels(["fat"])[:3, 0].tolist() == [1.125, 9, 3.125]
    assert "1 labels from the DataFrame, and 11 kept" in found.notes[-1]


def test_percentages_beside_fractions_are_refused():
    def read(*cells):
        return read_table(spectra(fat=list(cells) * 4)).labels(["fat"])[:3, 0].tolist()

    assert read("10.4%", "17.7", "0") == [10.4, 17.7, 0]
    with pytest.raises(InputError, match=r"row 2, fat: '0.177' stands among .* '10.4%'"):
        read("10.4%", "0.177", "")


@pytest.mark.parametrize("ending", ["csv", "parquet", "npz"])
def test_gathered_tables_keep_their_labels_however_each_was_saved(tmp_path, ending):
    table = spectra(sample=NAMES, fat=FAT)
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.parquet")]
    table[:4].to_csv(paths[0], sep=";", decimal=",", index=False)
    table[4:8].rename(columns=str.title).to_csv(paths[1], index=False)
    table[8:].to_parquet(paths[2], index=False)
    write_table(libs.gather(paths), tmp_path / f"all.{ending}")
    found = read_table(tmp_path / f"all.{ending}")
    assert list(found.columns) == ["sample", "fat"]
    assert found.labels(["fat"])[:, 0].tolist() == FAT.tolist()
    write_table(read_table(paths[0]), tmp_path / f"one.{ending}")
    assert read_table(tmp_path / f"one.{ending}").labels(["fat"])[0, 0] == 1.125


def test_gathering_says_what_it_cuts_and_invents_no_channel(tmp_path):
    spectra().to_csv(whole := tmp_path / "whole.csv", index=False)
    spectra().drop(columns="900").to_csv(holed := tmp_path / "holed.csv", index=False)
    assert "Left out 1 channels of" in libs.gather([holed, whole]).notes[0]
    with pytest.raises(InputError, match=r"holed.csv lacks 1 of the channels .* at 900"):
        libs.gather([whole, holed])


def test_stacked_columns_are_one_unless_a_table_has_both():
    first = pd.DataFrame([["a", 1, 2, 7, 8]], columns=["sample", "CO", "Co", "x", "x"])
    stacked = stack_columns([first, pd.DataFrame({"Co": [3], "Sample": [5]})])
    assert list(stacked) == list(first)
    assert (stacked["sample"].tolist(), stacked["Co"].tolist()) == (["a", "5"], [2, 3])
