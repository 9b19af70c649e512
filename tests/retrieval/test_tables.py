import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import InputError, Table, read_table, write_table
from retrieval.support import files
from retrieval.tables import write_csv

CLEAN = """sample,TiO2,fat,850.5,900,1000,1100
007,1.25,3,1.5,2,1234.5,4
b,,7.125,5,6.25,7,8
c,0.5,9,9,10,11,-1.2e-05
"""
SPECTRA = [[1.5, 2, 1234.5, 4], [5, 6.25, 7, 8], [9, 10, 11, -1.2e-5]]
LABELS = [[1.25, 3], [np.nan, 7.125], [0.5, 9]]
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [line.split(",") for line in CLEAN.splitlines()]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(np.hstack([LABELS, SPECTRA]), columns=ROWS[0][1:], index=["007", "b", "c"])
FRAME = FRAME.rename_axis("sample").reset_index()


def joined(rows, separator=","):
    return "\n".join(separator.join(row) for row in rows)


def check(table):
    np.testing.assert_array_equal(table.axis.centres, [850.5, 900, 1000, 1100])
    np.testing.assert_array_equal(table.spectra, SPECTRA)
    np.testing.assert_array_equal(table.labels(["TiO2", "fat"]), LABELS)
    assert [name.lower() for name in table.sample_columns().iloc[:, -1]] == ["007", "b", "c"]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "decimal commas and thousands": GERMAN.replace("1234", "1.234").replace(
        ";1000;1100", ";1.000;1.100"
    ),
    "spaced thousands": GERMAN.replace("1234", "1\xa0234").replace(";1000;1100", ";1 000;1 100"),
    "commas in the spectra only": GERMAN.replace("1,25", "1.25")
    .replace("7,125", "7.125")
    .replace("0,5;9", "0.5;9"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": joined([[f'"{c.replace(".", ",")}"' for c in row] for row in ROWS]),
    "aligned with spaces": joined([[f"{cell or 'NA':>9}" for cell in row] for row in ROWS], " "),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.upper(),
    "padding": CLEAN.replace(",", " , "),
    "title": "Run 4, March\n\nOperator:,AB,,,,,\n" + CLEAN,
    "comments": "# made by, some tool\n# " + CLEAN + "# end\n",
    "empty rows and columns": "\n,,,,,,,,\n".join(f",{line}," for line in CLEAN.splitlines()),
    "note below": CLEAN + "\nChecked on Monday\n",
    "repeated header": CLEAN.replace("\nc,", f"\n{HEADER}\nc,"),
    "units": "sample,TiO2,fat,850.5 nm,900nm,1000 (nm),1100 NM\n" + BODY,
    "prefixes": "sample,TiO2,fat,wl_850.5,wl_900,wl_1000,wl_1100\n" + BODY,
    "reversed columns": joined([row[::-1] for row in ROWS]),
    "row names from R": CLEAN.removeprefix("sample,"),
    "kinds above the names": "meta,comp,comp,wvl,wvl,wvl,wvl\n" + CLEAN,
    "in columns": joined(zip(*ROWS, strict=True)),
    "in columns, named": joined(zip(*ROWS, strict=True)).replace("sample", "Wavelength (nm)"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it(saved, form):
    check(read_table(saved(FORMS[form])))


def test_workbooks_parquet_npz_and_frames(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"note": ["a", "b"], "by": ["c", "d"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    FRAME.set_index("sample").to_parquet(tmp_path / "table.parquet")
    common = {"wavelength": [850.5, 900, 1000, 1100], "sample": ["007", "b", "c"]}
    np.savez(tmp_path / "a.npz", spectra=SPECTRA, **common, **FRAME[["TiO2", "fat"]])
    np.savez(
        tmp_path / "b.npz",
        X=np.transpose(SPECTRA),
        y=LABELS,
        target_names=["TiO2", "fat"],
        **common,
    )
    for name in ("book.xlsx", "book.xlsx#data", "table.parquet", "a.npz", "b.npz"):
        check(read_table(tmp_path / name))
    check(read_table(FRAME))


def test_two_sheets_of_spectra_must_be_told_apart(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in ("One", "Two"):
            FRAME.to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match=r"book\.xlsx#Two"):
        read_table(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("text", "centres"),
    [
        ("sample,1,2,3\n1,4,5,6\n2,4,5,7\n3,4,5,8", [1, 2, 3]),
        (",850,852,854\n0,4,5,6\n1,4,5,7\n2,4,5,8", [850, 852, 854]),
        (",S1,S2,S3\n850,4,5,6\n852,4,5,7\n854,4,5,8", [850, 852, 854]),
        ("x,a,b,c\n854,4,5,6\n852,4,5,7\n850,4,5,8", [850, 852, 854]),
        (",wavelength,a,b,c\n0,850,4,5,6\n1,852,4,5,7\n2,854,4,5,8", [850, 852, 854]),
        ("wl_7,wl_8,wl_9\n1,5,6\n2,5,7\n3,5,8", [7, 8, 9]),
        ("energy,7,8,9\n3,4,5,6\n1,4,5,7\n2,4,5,8", [7, 8, 9]),
        ("y1,y2,y3,y4,x_01,x_02,x_03\n" + "1,2,3,4,5,6,7\n" * 3, [1, 2, 3]),
        ("id;990;1.000;1.010\n" + "a;0,5;6;7\n" * 3, [990, 1000, 1010]),
        ("id;1,010;1,000;990\n" + "a;0.5;6;7\n" * 3, [990, 1000, 1010]),
        ("id,100,100.125,100.250,101\n" + "a,1,2,3,4\n" * 3, [100, 100.125, 100.25, 101]),
        ("id;1,101;1,102;1,103\n" + "a;0,5;6;7\n" * 3, [1.101, 1.102, 1.103]),
    ],
)
def test_the_axis_is_told_from_numbered_samples_and_labels(saved, text, centres):
    table = read_table(saved(text), targets=["y1", "y2"])
    assert table.axis.centres.tolist() == centres
    assert len(table) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has no table"),
        (CLEAN.encode("utf-16-le"), "is not text"),
        (b"\x89PNG\x8d\x81", "is not text"),
        ("a,b,c\n1,2,3\n", "has no spectra"),
        (CLEAN.replace("6.25", "six"), r"row 3, column '900': 'six' is not a number"),
        (CLEAN.replace("6.25", ""), "row 3: channel 900 has no value"),
        (CLEAN.replace("6.25", "inf"), "infinite"),
        (CLEAN.replace("b,", "b,x,"), "row 3: 8 cells under a header of 7"),
        (CLEAN[:-10], "row 4: channel 1100 has no value"),
        (CLEAN.replace("1100", "900"), "more than one channel at 900"),
        (CLEAN + "Total,1,1,1,1,1,1", "looks like a summary"),
        ("id;7;8;9\na;1,234;2,345;3,456\n", "decimals or thousands"),
        (",10,20,30\n5,1,2,3\n6,1,2,3\n8,1,2,3", "could be the wavelengths"),
        ("f_1,f_2,f_3,e_1,e_2,e_3\n1,2,3,4,5,6", "several sets of channels"),
    ],
)
def test_bad_text_names_its_fault(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(text))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz"])
def test_a_file_that_is_not_what_its_name_says(saved, suffix):
    with pytest.raises(InputError, match=r"is not an? "):
        read_table(saved(CLEAN, f"table.{suffix}"))


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", spectra=SPECTRA, sample=np.array(["a", None, 1], object))
    with pytest.raises(InputError, match="plain numbers and strings"):
        read_table(tmp_path / "t.npz")


def test_an_archive_is_measured_unzipped(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 10**4)
    with zipfile.ZipFile(tmp_path / "t.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("spectra.npy", bytes(10**5))
    with pytest.raises(InputError, match="the limit is"):
        read_table(tmp_path / "t.npz")


def test_label_faults_are_placed(saved):
    table = read_table(saved(CLEAN.replace("0.5,9", "<0.1,9")))
    with pytest.raises(InputError, match=r"row 4, TiO2: '<0\.1' is not a number"):
        table.labels(["TiO2"])
    with pytest.raises(InputError, match="Did you mean 'fat'"):
        table.labels(["fatt"])


NIR, MID = list(range(880, 1030, 10)), list(range(2100, 1900, -4))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("before", "axis", "after"),
    [
        ([2023], NIR, []),
        ([2022, 2023], NIR, [2024]),
        ([1, 2], NIR, []),
        ([], NIR, [105]),
        ([2023], MID, []),
        ([2020], MID, []),
        ([], [*NIR, 3550, 4490], []),
        ([], [*MID[:9], *MID[10:], MID[9]], []),
    ],
)
def test_labels_named_by_numbers_are_no_channels(saved, before, axis, after, transposed):
    names = [*before, *axis, *after]
    rows = [["wavelength" if transposed else "sample", *map(str, names)]]
    rows += [[sample, *(str(name + 0.5) for name in names)] for sample in "abc"]
    table = read_table(saved(joined(zip(*rows, strict=True) if transposed else rows)))
    assert table.axis.centres.tolist() == sorted(axis) == (table.spectra[0] - 0.5).tolist()
    for name in before + after:
        assert table.labels([str(name)])[0, 0] == name + 0.5
        assert str(name) in table.notes[0]


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("880,0.5\n890,0.7\n900,0.6\n", ["scan"]),
        ("Made today\n900;0,6\n890;0,7\n880;0,5\n", ["scan"]),
        ("880 0.5 0.4 0.3\n890 0.7 1 1\n900 0.6 1 1\n", ["scan_1", "scan_2", "scan_3"]),
    ],
)
def test_an_export_without_a_header_keeps_its_first_point(saved, text, samples):
    table = read_table(saved(text, "scan.csv"))
    assert table.axis.centres.tolist() == [880, 890, 900]
    assert table.spectra[0].tolist() == [0.5, 0.7, 0.6]
    assert table.columns["sample"].tolist() == samples


def test_every_identifying_column_is_kept_and_no_measurement():
    names = {"Tube": [7, 7, 8], "Lab code": [1.1, 1.1, 2], "site": list("aab"), "LIMS": [5, 3, 9]}
    others = {"fat": ["1,5", "<0,1", "2,5"], "NO": [1, 1, 2], "remark": ["a" * 99] * 3}
    table = Table.from_arrays(SPECTRA, columns=names | others)
    assert list(table.sample_columns()) == list(names)


def test_a_mistyped_wavelength_is_reported(saved):
    assert "9OO" in read_table(saved(CLEAN.replace("900", "9OO"))).notes[0]


UNLABELLED = joined([[row[0], *row[3:]] for row in ROWS])


@pytest.mark.parametrize(
    "labels",
    [
        "sample,TiO2,fat\nC,0.5,9\nextra,1,1\n007,1.25,3\nb,,7.125\nb,,7.125",
        "Lab,North\nRock;TiO2;fat\nc;0,5;9\n007;1,25;3\nb;NA;7,125",
        "TiO2,fat\n1.25,3\n,7.125\n0.5,9",
    ],
)
def test_labels_in_a_second_file(saved, labels):
    check(read_table(saved(UNLABELLED), saved(labels, "labels.csv"), targets=["TiO2", "fat"]))


def test_a_single_column_of_labels_keeps_its_blanks_in_place(saved):
    table = read_table(saved(UNLABELLED), saved("TiO2\n1.25\n\n0.5\n", "l.csv"), targets=["TiO2"])
    np.testing.assert_array_equal(table.labels(["TiO2"])[:, 0], [1.25, np.nan, 0.5])


@pytest.mark.parametrize(
    ("spectra", "labels"),
    [
        (",7,8,9\n0,1,2,3\n1,4,5,6\n2,7,8,8", "sample,fat\n1,10\n2,20\n3,30"),
        ("sample,7,8,9\n1,1,2,3\n2,4,5,6\n3,7,8,8", ",fat\n0,10\n1,20\n2,30"),
    ],
)
def test_saved_row_numbers_are_not_taken_for_sample_numbers(saved, spectra, labels):
    with pytest.raises(InputError, match="numbers its rows from 0"):
        read_table(saved(spectra), saved(labels, "l.csv"), targets=["fat"])


@pytest.mark.parametrize(
    "labels", [",fat\n0,10\n1,20\n2,30", '"fat"\n"1",10\n"2",20\n"3",30', "fat\n10,0\n20,0\n30,0"]
)
def test_row_numbers_before_a_single_label_are_not_part_of_it(saved, labels):
    spectra = saved("7,8,9\n1,2,3\n4,5,6\n7,8,8")
    table = read_table(spectra, saved(labels, "l.csv"), targets=["fat"])
    assert table.labels(["fat"])[:, 0].tolist() == [10, 20, 30]


def test_spectra_without_a_row_of_labels_are_counted(saved):
    table = read_table(saved(UNLABELLED), saved("id,fat\nc,9\n", "l.csv"), targets=["fat"])
    np.testing.assert_array_equal(table.labels(["fat"])[:, 0], [np.nan, np.nan, 9])
    assert "none for 2 spectra (007, b)" in table.notes[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("sample,fat\nx,1\ny,2\nz,3", "Use the same names"),
        ("sample,fat\nb,1\nb,2", "sample 'b' different labels"),
        ("fat,TiO2\n1,2\n3,4", "2 rows for 3 spectra"),
        ("sample,oil\nb,1", r"No column of .*l\.csv is named 'fat'"),
    ],
)
def test_labels_that_cannot_be_matched(saved, labels, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(UNLABELLED), saved(labels, "l.csv"), targets=["fat"])


@given(st.lists(st.floats(-1e100, 1e100), min_size=6, max_size=6))
def test_what_is_written_is_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("written") / "table.csv"
    table = Table.from_arrays(
        np.reshape(values, (2, 3)), [0.5, 1, 2], {"sample": ['a,"b"', "c"]}, unit="µm"
    )
    write_table(table, path)
    again = read_table(path)
    np.testing.assert_array_equal(again.spectra, table.spectra)
    assert (str(again.axis), list(again.columns["sample"])) == (str(table.axis), ['a,"b"', "c"])


def test_formulas_stay_text(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1", "@x", "-5", "a"], "v": -1.0}), tmp_path / "o.csv")
    lines = (tmp_path / "o.csv").read_text().split()
    assert lines == ["'=name,v", "'=1+1,-1.0", "'@x,-1.0", "-5,-1.0", "a,-1.0"]


def test_a_failed_write_keeps_the_old_file(saved, tmp_path):
    path = saved("old")

    def write():
        with files.replacing(path) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
