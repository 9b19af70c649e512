"""The one text parser: encodings, rows of any length, and large files in blocks."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import InputError, read_table
from retrieval.tables import headers, reading, text
from retrieval.tables.formats import read_numbers, read_sheet

VALUES = np.random.default_rng(0).normal(size=(40, 4)).round(6)
NAMES = [f"{n:03d}" for n in range(40)]
FRAME = pd.DataFrame(VALUES, columns=["850", "860", "870", "880"]).assign(sample=NAMES, fat=1.5)
CLEAN = FRAME[["sample", "fat", "850", "860", "870", "880"]].to_csv(index=False)
HEADER = CLEAN.partition("\n")[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(st.lists(st.sampled_from(["µ", "°", "é", "Å", "²", "€", "ß", "\u2013"]), min_size=1))
def test_short_files_keep_their_few_special_characters(tmp_path_factory, encoding, characters):
    name = "a".join(characters)
    path = tmp_path_factory.mktemp("encoded") / "a.csv"
    path.write_text(f"# coding: cp1252\nsample,1,2,3\n{name},4,5,6", encoding)
    assert read_table(path).columns.to_dict("list") == {"sample": [name]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("size", range(30, 38, 2))
def test_the_encoding_is_not_judged_by_half_a_character(tmp_path, monkeypatch, encoding, size):
    monkeypatch.setattr(text, "_ENCODING_SAMPLE_BYTES", size)
    (tmp_path / "a").write_text(content := "x" + "岩石µ" * 20 + "\nμ\n", encoding)
    assert text.read_text(tmp_path / "a") == content


@given(st.lists(st.lists(st.text('a ,;"\n', max_size=4), min_size=1, max_size=5), min_size=1))
def test_rows_of_any_lengths_come_back_as_the_csv_module_wrote_them(cells):
    csv.writer(written := io.StringIO(), lineterminator="\n").writerows(cells)
    rows = text.split_rows(written.getvalue(), ",", "it")
    found = [rows.row(n).to_pylist() for n in range(len(rows.lengths))]
    assert found == [[cell.strip() for cell in row] for row in cells]


@pytest.fixture
def read_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_SIZE", 100)
    monkeypatch.setattr(text, "_FEWEST_LINES", 4)
    monkeypatch.setattr(text, "_LINES_TO_JUDGE_BY", 4)

    def read(content):
        (tmp_path / "a.csv").write_bytes(content.encode())
        return read_table(tmp_path / "a.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        FRAME.to_csv(index=False),
        FRAME.to_csv(index=False, sep=";", decimal=",", quoting=csv.QUOTE_ALL),
        FRAME.to_csv(index=False, sep=" "),
        FRAME.assign(note='two\nlines, "quoted"\n').to_csv(index=False),
        FRAME.set_index("sample").T.to_csv(index_label="wavelength"),
        CLEAN.replace("\n030", f"\n{HEADER}\n030"),
        CLEAN.replace("\n030", "\n\n,,,,,\n# after lunch\n030") + "\nChecked\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n030,", '\n "030",'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n030", f"\n\ufeff{HEADER}\n030"),
    ],
    ids=range(13),
)
def test_a_file_read_in_blocks_is_read_whole(read_in_blocks, content):
    table = read_in_blocks(content)
    np.testing.assert_array_equal(table.spectra, VALUES)
    assert table.columns["sample"].tolist() == NAMES
    assert table.labels(["fat"]).tolist() == [[1.5]] * 40


def test_even_blocks_are_converted_without_splitting_their_rows(read_in_blocks, monkeypatch):
    calls = []
    monkeypatch.setattr(headers, "split_rows", lambda *a: calls.append(a) or text.split_rows(*a))
    assert read_in_blocks(CLEAN).columns.index.tolist() == list(range(2, 42))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("x", "row 39, column '860': 'x' is not a number"),
        ("", "row 39: channel 860 has no value"),
        ("1,2", "row 39: 7 cells under a header of 6"),
    ],
)
def test_a_fault_in_a_late_block_has_its_row(read_in_blocks, slip, message):
    with pytest.raises(InputError, match=message):
        read_in_blocks(CLEAN.replace("\n020", "\n\n020").replace(str(VALUES[36, 1]), slip))


@pytest.mark.parametrize(
    "content",
    [
        "1.5 2\n3 4\n",
        "Visit 2\n\n  1.5   2  # a remark\n# 9 9\n\t3\t 4\nEnd of data\n",
        ' "1,5";  "2"\n "3"; 4',
        'wavelength;factor;\n"1,5";2;\n;;\n3;4;',
    ],
)
def test_rows_of_numbers_need_no_header(tmp_path, content):
    (tmp_path / "a").write_text(content)
    sheet = read_numbers(tmp_path / "a")
    assert (sheet.header, sheet.matrix([0, 1]).tolist()) == (["", ""], [[1.5, 2], [3, 4]])


def test_sheets_and_tables_match_a_name_alike():
    frame = FRAME.assign(**{"Dry Matter": 1, "CO": 2, "Co": 3})
    sheet, table = read_sheet(frame), read_table(frame)
    for first_value in (lambda name: sheet.numbers(name)[0], lambda n: table.labels([n])[0, 0]):
        assert list(map(first_value, ["dry_matter", "CO", "Co"])) == [1, 2, 3]
        with pytest.raises(InputError, match="More than one column"):
            first_value("co")
