"""From a file to named columns of cells, with titles, notes and empty rows removed."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.errors import InputError, find_name, listing
from retrieval.files import PathLike, check_readable
from retrieval.tables.numbers import decimal_mark, to_numbers

TEXT = pa.large_string()
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SEPARATORS = "\t;|, "
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class Sheet:
    """A rectangle of cells under a header.

    Attributes:
        source: what to call it in messages.
        header: a name for each column.
        columns: trimmed text, or numbers where the format has types.
        lines: each row's number in the file, counted from 1.
        mark: the decimal mark, if the cells prove one.
    """

    source: str
    header: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    mark: str | None = "."

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of these names that it has, however it is spaced."""
        present = {snake_case(name): name for name in self.header}
        return next((present[key] for key in map(snake_case, names) if key in present), None)

    def cells(self, name: str) -> pa.Array:
        spelled = name if name in self.header else self.find(name) or name
        spelled = find_name(spelled, self.header, f"column of {self.source}")
        return self.columns[self.header.index(spelled)]

    def numbers(self, name: str) -> np.ndarray:
        """A column as floats, with NaN where a cell is blank."""
        return to_numbers(self.cells(name), self.mark, lambda row: f"{self.place(row)}, {name}")

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.lines[row]}"


def snake_case(name: str) -> str:
    return "_".join(re.split(r"[\s_-]+", name.strip().casefold()))


def refuse_summary(name: str, place: str) -> None:
    """A spreadsheet's last row or column often adds up the others."""
    if name.casefold() in _SUMMARIES:
        raise InputError(
            f"{place}: '{name}' looks like a summary of the others. Remove it, or else rename it."
        )


def file_of(path: Path) -> Path:
    """The file in a path that may name a worksheet, as ``book.xlsx#Sheet2`` does."""
    book, _, _ = path.name.rpartition("#")
    return path.with_name(book) if book.lower().endswith(WORKBOOKS) else path


def read_sheet(
    source: pd.DataFrame | PathLike,
    names: Sequence[str] = (),
    suits: Callable[[Sheet], bool] | None = None,
) -> Sheet:
    """The table in a file or a DataFrame.

    Args:
        source: text, a workbook, Parquet or a DataFrame.
        names: some that the header may have, which help to find it.
        suits: picks among a workbook's sheets; by default, by having one of ``names``.
    """
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise InputError("The DataFrame is empty.")
        return _sheet_from_frame(source, "the DataFrame")
    sheets = _read_sheets(Path(source), names)
    if len(sheets) > 1:
        sheets = list(filter(suits or (lambda sheet: bool(sheet.find(*names))), sheets)) or sheets
    if len(sheets) > 1:
        choices = listing(f"'{sheet.source}'" for sheet in sheets)
        raise InputError(f"{source} has several sheets. Name the one to read: {choices}.")
    return sheets[0]


def _read_sheets(path: Path, names: Sequence[str] = ()) -> list[Sheet]:
    file = file_of(path)
    check_readable(file)
    suffix = file.suffix.lower()
    if suffix in WORKBOOKS:
        sheets = _read_workbook(file, path.name[len(file.name) + 1 :], names)
    elif suffix in (".parquet", ".pq"):
        try:
            sheets = [_sheet_from_frame(pd.read_parquet(file), str(file))]
        except pa.ArrowException as error:
            raise InputError(f"{file} is not a readable Parquet file: {error}") from error
    else:
        sheets = [_sheet_from_rows(_read_text(file), str(file), names)]
    if not (found := [sheet for sheet in sheets if sheet is not None and len(sheet.lines)]):
        raise InputError(f"{path} has no table: it needs a header and at least one row under it.")
    return found


def _sheet_from_frame(frame: pd.DataFrame, source: str) -> Sheet:
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=frame.index.name or "", allow_duplicates=True)
    columns = [as_cells(column) for _, column in frame.items()]
    header = [str(name).strip() for name in frame.columns]
    return Sheet(source, header, columns, np.arange(1, len(frame) + 1))


def as_cells(column: pd.Series) -> pa.Array:
    """Numbers as they are, and anything else as trimmed text."""
    if pd.api.types.is_any_real_numeric_dtype(column):
        return pa.array(column.to_numpy(), from_pandas=True)
    return pc.utf8_trim_whitespace(pa.array(column.astype("str").fillna("").tolist(), TEXT))


def as_text(cells: pa.Array) -> list[str]:
    return cells.cast(TEXT).fill_null("").to_pylist()


def _read_workbook(file: Path, wanted: str, names: Sequence[str]) -> list[Sheet | None]:
    from python_calamine import CalamineError, CalamineWorkbook

    def text(cell: object) -> str:
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    try:
        book = CalamineWorkbook.from_path(file)
        titles = [find_name(wanted, book.sheet_names, "sheet")] if wanted else book.sheet_names
        grids = [
            book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        ]
    except CalamineError as error:
        raise InputError(f"{file} is not a readable workbook: {error}") from error
    return [
        _sheet_from_rows(_as_rows(list(map(text, row)) for row in grid), f"{file}#{title}", names)
        for title, grid in zip(titles, grids, strict=True)
    ]


def _as_rows(rows: Iterable[list[str]]) -> pa.Array:
    """A few at a time, since a Python string takes five times the memory of its text."""
    rows, kind = iter(rows), pa.large_list(TEXT)
    batches = iter(lambda: list(islice(rows, 256)), [])
    return pa.chunked_array([pa.array(batch, kind) for batch in batches], kind).combine_chunks()


def _read_text(file: Path) -> pa.Array:
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text. Save it as 'CSV UTF-8', xlsx, Parquet or npz."
        ) from error
    # Of the comments on top, only the last can be a header, as numpy.savetxt writes it.
    comments = next((n for n, line in enumerate(lines) if not re.match(r"#[ A-Za-z]", line)), 0)
    if comments:
        lines[:comments] = [""] * (comments - 1) + [lines[comments - 1][1:]]
    try:
        separator = _separator([line for line in lines if line.strip()])
        if separator == " ":
            lines = [line.strip() for line in lines]
        if separator == " " or any('"' in line for line in lines):
            return _as_rows(_split((line + "\n" for line in lines), separator))
    except csv.Error as error:
        raise InputError(f"{file} is not a readable table ({error}). Check its quotes.") from error
    return pc.split_pattern(pa.array(lines, TEXT), separator)


def _split(lines: Iterable[str], separator: str) -> Iterable[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: list[str]) -> str:
    """The one that leaves the most cells that are numbers, which a decimal comma does not."""
    sample = [line[:20_000] for line in lines[:: max(1, len(lines) // 20)]]

    def numbers(separator: str) -> int:
        cells = (cell for line in sample for row in _split([line], separator) for cell in row)
        return sum(_NUMBER.fullmatch(cell) is not None for cell in cells)

    used = [s for s in _SEPARATORS if 2 * sum(s in line for line in sample) >= len(sample)]
    return max(used, key=numbers, default=",")


def _sheet_from_rows(rows: pa.Array, source: str, names: Sequence[str]) -> Sheet | None:
    cells = pc.utf8_trim_whitespace(rows.flatten())
    starts = np.array(rows.offsets)
    del rows  # as large as the file
    lengths = np.diff(starts)
    is_blank = pc.equal(cells, "").to_numpy(zero_copy_only=False)
    filled = lengths - np.diff(np.searchsorted(np.flatnonzero(is_blank), starts))

    def row(index: int | np.integer) -> list[str]:
        return cells[starts[index] : starts[index + 1]].to_pylist()

    candidates = np.flatnonzero(filled >= 2)
    wanted = {name.strip().casefold() for name in names}
    naming = [i for i in np.flatnonzero(filled)[:50] if wanted & set(map(str.casefold, row(i)))]
    if naming and filled[naming[-1]] == 1:
        # In a lone column an empty row is a missing label, and a comma a decimal mark.
        body = np.arange(naming[-1], np.flatnonzero(filled)[-1] + 1)
        name, *values = (",".join(filter(None, row(index))) for index in body)
        return Sheet(source, [name], [pa.array(values, TEXT)], body[1:] + 1, None)
    if len(candidates) < 2:
        return None
    # Titles and notes above the header are much narrower than the table.
    usual = np.median(filled[candidates[-20:]][len(candidates[-20:]) // 2 :])
    top = next(index for index in candidates if filled[index] >= min(usual - 1, 0.8 * usual))
    top = next((index for index in naming if filled[index] > 1), top)
    if set(row(top)) <= {"", "meta", "comp", "wvl"} and top < candidates[-1]:
        top = candidates[candidates > top][0]  # PyHAT puts each column's kind above its name
    header = row(top)

    body = np.flatnonzero(filled[top + 1 :]) + top + 1
    last = candidates[-1]
    # Notes below the table come after an empty row or behind a '#'.
    if (below := np.flatnonzero(filled[last:] == 0)).size:
        body = body[body < last + below[0]]
    leads = cells.take(starts[body])
    comment = pc.starts_with(leads, "#").to_numpy(zero_copy_only=False) & (filled[body] < usual / 2)
    # Files pasted together repeat their header.
    like_header = body[pc.equal(leads, header[0]).to_numpy(zero_copy_only=False)]
    body = np.setdiff1d(body[~comment], [index for index in like_header if row(index) == header])
    if not len(body):
        return None
    if (filled[body] == len(header) + 1).any() and (lengths[body] == len(header) + 1).all():
        header = ["", *header]  # R leaves out the name of its row names
    for index in body[lengths[body] > len(header)]:
        if any(row(index)[len(header) :]):
            raise InputError(
                f"{source}, row {index + 1}: {lengths[index]} cells under a header of "
                f"{len(header)}. Put quotes around cells that contain the separator."
            )
    while not header[-1]:
        header.pop()

    firsts, sizes = starts[body], lengths[body]
    columns = [
        cells.take(pa.array(firsts + n, mask=n >= sizes)).fill_null("") for n in range(len(header))
    ]
    kept = [n for n, name in enumerate(header) if name or any(as_text(columns[n]))]
    return Sheet(
        source,
        [header[n] for n in kept],
        [columns[n] for n in kept],
        body + 1,
        decimal_mark(cells[starts[body[0]] :]),
    )
