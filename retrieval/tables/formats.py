"""Reading a sheet from delimited text, a workbook or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, check_readable, check_size
from retrieval.support.names import find_name, listing, plain
from retrieval.tables.headers import sheet_from_rows
from retrieval.tables.sheets import TEXT, Sheet, sheet_from_frame

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_BYTES_PER_VALUE = 4
_MOST_WORKSHEET_CELLS = 10**8  # as in calamine, which counts only from the first filled one
_SEPARATORS = "\t;|, "
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")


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
        return sheet_from_frame(source, "the DataFrame")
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
        sheets = [
            sheet_from_rows(_as_rows(grid), f"{file}#{title}", names)
            for title, grid in read_grids(path).items()
        ]
    elif suffix in PARQUET:
        sheets = [sheet_from_frame(_read_parquet(file), str(file))]
    else:
        sheets = [sheet_from_rows(_read_text(file, names), str(file), names)]
    if not (found := [sheet for sheet in sheets if sheet is not None and len(sheet.lines)]):
        raise InputError(f"{path} has no table: it needs a header and at least one row under it.")
    return found


def _read_parquet(file: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        shape = parquet.read_metadata(file)
        check_size(file, _BYTES_PER_VALUE * shape.num_rows * shape.num_columns)
        return pd.read_parquet(file)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from error


def read_grids(path: Path) -> dict[str, Iterator[list[str]]]:
    """The rows of text in each of a workbook's sheets, or in the one that the path names."""
    from python_calamine import CalamineError, CalamineWorkbook

    def text(cell: object) -> str:
        return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

    def rows(title: str) -> Iterator[list[str]]:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        height, width = (last + 1 for last in sheet.end or (0, 0))
        if height * width > _MOST_WORKSHEET_CELLS:
            raise InputError(
                f"{file}#{title} reaches row {height:,} and column {width:,}, and the limit is "
                f"{_MOST_WORKSHEET_CELLS:,} cells. Delete any stray cell outside the table."
            )
        grid = sheet.to_python(skip_empty_area=False)
        return ([] if row.count("") == width else list(map(text, row)) for row in grid)

    file = file_of(path)
    wanted = path.name[len(file.name) + 1 :]
    try:
        book = CalamineWorkbook.from_path(file)
        titles = [find_name(wanted, book.sheet_names, "sheet")] if wanted else book.sheet_names
        return {title: rows(title) for title in titles}
    except CalamineError as error:
        raise InputError(f"{file} is not a readable workbook: {error}") from error


def _as_rows(rows: Iterable[list[str]]) -> pa.Array:
    """A few at a time, since a Python string takes five times the memory of its text."""
    rows, kind = iter(rows), pa.large_list(TEXT)
    batches = iter(lambda: list(islice(rows, 256)), [])
    return pa.chunked_array([pa.array(batch, kind) for batch in batches], kind).combine_chunks()


def read_lines(file: Path) -> list[str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text. Save it as 'CSV UTF-8', xlsx, Parquet or npz."
        ) from error
    if "\0" in text:
        raise InputError(f"{file} has zero bytes in it, so it is damaged or is not UTF-8 text.")
    return text.split("\n")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _read_text(file: Path, names: Sequence[str]) -> pa.Array:
    lines = read_lines(file)
    # Of the comments on top, only the last can be a header, as numpy.savetxt writes it.
    comments = next((n for n, line in enumerate(lines) if not re.match(r"#[ A-Za-z]", line)), 0)
    if comments:
        lines[:comments] = [""] * (comments - 1) + [lines[comments - 1][1:]]
    try:
        separator = find_separator([line for line in lines if line.strip()])
        if separator == "," and _is_lone_column(lines, names):
            separator = ";"
        if separator == " ":
            lines = [line.strip() for line in lines]
        elif not any('"' in line for line in lines):
            return pc.split_pattern(pa.array(lines, TEXT), separator)
        elif (quickly := _split_quoted(lines, separator)) is not None:
            return quickly
        return _as_rows(split_cells((line + "\n" for line in lines), separator))
    except csv.Error as error:
        raise InputError(f"{file} is not a readable table ({error}). Check its quotes.") from error


def _split_quoted(lines: list[str], separator: str) -> pa.Array | None:
    """Parse each line only to its last quoted cell, usually a name. None if a cell spans lines."""
    ends = [(line + separator).find(separator, line.rfind('"')) * ('"' in line) for line in lines]
    heads = split_cells((line[:end] for line, end in zip(lines, ends, strict=True)), separator)
    # Zero bytes can part the cells, since the text has none.
    joined = ["\0".join(head) for head in heads]
    if len(joined) < len(lines):
        return None
    for number, (line, end) in enumerate(zip(lines, ends, strict=True)):
        joined[number] += line[end:].replace(separator, "\0")
    return pc.split_pattern(pa.array(joined, TEXT), "\0")


def _is_lone_column(lines: list[str], names: Sequence[str]) -> bool:
    """Whether a wanted name stands alone above plain numbers, whose commas are then decimal."""
    wanted = {plain(name) for name in names}
    tops = [n for n, line in enumerate(lines[:50]) if plain(line.strip(' "')) in wanted]
    return bool(tops) and all(
        "," not in line or _NUMBER.fullmatch(line) for line in lines[tops[-1] + 1 :]
    )


def split_cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str]) -> str:
    """The one that leaves the most cells that are numbers, which a decimal comma does not."""
    sample = [line[:20_000] for line in lines[:: max(1, len(lines) // 20)]]

    def numbers(separator: str) -> int:
        cells = (cell for line in sample for row in split_cells([line], separator) for cell in row)
        return sum(map(is_number, cells))

    used = [s for s in _SEPARATORS if 2 * sum(s in line for line in sample) >= len(sample)]
    return max(used, key=numbers, default=",")
