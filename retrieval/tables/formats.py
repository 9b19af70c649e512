"""Reading a sheet from delimited text, a workbook, Parquet or a DataFrame."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from retrieval.support.errors import InputError, NoSpectraError
from retrieval.support.files import PathLike, check_readable, check_size
from retrieval.support.names import find_name, listing
from retrieval.tables.headers import named_sheet, numeric_sheet
from retrieval.tables.sheets import Sheet, sheet_from_frame
from retrieval.tables.text import read_blocks

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_BYTES_PER_VALUE = 4
_MOST_WORKSHEET_CELLS = 10**8  # Calamine's own limit, which counts only from the first filled cell.


def file_of(path: Path) -> Path:
    """The file in a path that may name a part, as ``book.xlsx#Sheet2`` or ``corn.mat#X`` does."""
    name, _, _ = path.name.rpartition("#")
    return path.with_name(name) if name.lower().endswith((*WORKBOOKS, ".mat")) else path


def part_named(path: Path) -> str:
    return path.name[len(file_of(path).name) + 1 :]


def read_sheet(
    source: pd.DataFrame | PathLike,
    names: Sequence[str] = (),
    suits: Callable[[Sheet], bool] | None = None,
    block_size: int = -1,
) -> Sheet:
    """The table in a file or a DataFrame.

    Args:
        source: text, a workbook, Parquet or a DataFrame.
        names: some that the header may have, which help to find it.
        suits: picks among a workbook's sheets; by default, by having one of ``names``.
        block_size: if given, text beyond this many bytes waits in ``Sheet.later_blocks``.
    """
    suits = suits or (lambda sheet: bool(sheet.find(*names)))
    lack = "table: it needs a header and at least one row under it"
    return _read(source, partial(named_sheet, names=names), suits, lack, block_size)


def read_numbers(
    source: pd.DataFrame | PathLike, is_header: Callable[[list[str]], bool] = lambda names: False
) -> Sheet:
    """Rows of numbers that need no header. Its names are empty unless ``is_header`` finds them."""
    parse = partial(numeric_sheet, is_header=is_header)
    return _read(source, parse, lambda sheet: is_header(sheet.header), "rows of numbers")


def _read(
    source: pd.DataFrame | PathLike,
    parse: Callable[[Iterator[bytes], str, str], Sheet | None],
    suits: Callable[[Sheet], bool],
    lack: str,
    block_size: int = -1,
) -> Sheet:
    """``parse`` takes blocks of text, a name for messages, and the separator if it is known."""
    if isinstance(source, pd.DataFrame):
        return sheet_from_frame(source, "the DataFrame")
    check_readable(file := file_of(Path(source)))
    if file.suffix.lower() in PARQUET:
        return sheet_from_frame(_read_parquet(file), str(file))
    if file.suffix.lower() in WORKBOOKS:
        found = [parse(iter([text]), name, "\t") for name, text in _worksheets(Path(source))]
    else:
        found = [parse(read_blocks(file, block_size), str(file), "")]
    if not (sheets := [sheet for sheet in found if sheet is not None and len(sheet.lines)]):
        raise NoSpectraError(f"{source} has no {lack}.")
    if len(sheets) > 1 and len(sheets := list(filter(suits, sheets)) or sheets) > 1:
        choices = listing(f"'{sheet.source}'" for sheet in sheets)
        raise InputError(f"{source} has several sheets. Name the one to read: {choices}.")
    return sheets[0]


def _read_parquet(file: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        shape = parquet.read_metadata(file)
        check_size(file, _BYTES_PER_VALUE * shape.num_rows * shape.num_columns)
        return pd.read_parquet(file)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} is not a readable Parquet file: {error}") from error


def _worksheets(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each sheet's name and its cells as tab-separated text; only the one that the path names."""
    from python_calamine import CalamineError, CalamineWorkbook

    def text(cell: object) -> str:
        if not isinstance(cell, str):
            return str(cell).removesuffix(".0")
        return '"' + cell.replace('"', '""') + '"' if re.search('["\t\r\n]', cell) else cell

    file, wanted = file_of(path), part_named(path)
    try:
        book = CalamineWorkbook.from_path(file)
        for title in [find_name(wanted, book.sheet_names, "sheet")] if wanted else book.sheet_names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            height, width = (last + 1 for last in sheet.end or (0, 0))
            if height * width > _MOST_WORKSHEET_CELLS:
                raise InputError(
                    f"{file}#{title} reaches row {height:,} and column {width:,}, and the limit is "
                    f"{_MOST_WORKSHEET_CELLS:,} cells. Delete any stray cell outside the table."
                )
            rows = sheet.to_python(skip_empty_area=False)
            lines = ("\t".join(map(text, row)) if row.count("") < width else "" for row in rows)
            yield f"{file}#{title}", "\n".join(lines).encode()
    except CalamineError as error:
        raise InputError(f"{file} is not a readable workbook: {error}") from error
