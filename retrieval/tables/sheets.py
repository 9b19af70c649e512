"""Named columns of cells, whatever file they came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError
from retrieval.support.names import snake_case
from retrieval.tables.columns import find_column
from retrieval.tables.numbers import TEXT, to_numbers

_CELLS_AT_ONCE = 2**22
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Sheet:
    """A rectangle of cells under a header.

    Attributes:
        source: what to call it in messages.
        header: a name for each column, which may be empty.
        columns: trimmed text, or numbers where the format has types.
        lines: each row's number in the file, counted from 1.
        mark: the decimal mark, if the cells prove one.
        remarks: what stands above rows of numbers.
        later_blocks: the rest of a text that is read in blocks, given the columns of numbers.
    """

    source: str
    header: list[str]
    columns: list[pa.Array]
    lines: np.ndarray
    mark: str | None = "."
    remarks: str = ""
    later_blocks: Callable[[Sequence[int]], Iterator["Sheet"]] = lambda numeric: iter(())

    def find(self, *names: str) -> str | None:
        """The header's spelling of the first of these names that it has, however it is spaced."""
        present = {snake_case(name): name for name in self.header}
        return next((present[key] for key in map(snake_case, names) if key in present), None)

    def position(self, column: str | int) -> int:
        return find_column(self.header, column, self.source) if isinstance(column, str) else column

    def text(self, column: str | int) -> list[str]:
        """A column, given by its name or its position."""
        return as_text(self.columns[self.position(column)])

    def numbers(self, column: str | int) -> np.ndarray:
        """A column as floats, with NaN where a cell is blank."""
        return self.matrix([self.position(column)])[:, 0]

    def matrix(self, positions: Sequence[int], rows: np.ndarray | None = None) -> np.ndarray:
        """(rows, positions) floats. ``rows`` picks some by booleans."""
        lines, columns = self.lines, [self.columns[n] for n in positions]
        if rows is not None and not rows.all():
            lines, columns = lines[rows], [cells.filter(pa.array(rows)) for cells in columns]

        def place(first: int, index: int) -> str:
            position, row = positions[first + index // len(lines)], index % len(lines)
            name = f"'{self.header[position]}'" if self.header[position] else position + 1
            return f"{self.source}, row {lines[row]}, column {name}"

        # Neighbours of one type are converted together, since each call to Arrow takes time.
        result, step = np.empty((len(lines), len(columns))), _CELLS_AT_ONCE // (len(lines) + 1) + 1
        for _, group in groupby(range(len(columns)), lambda n: (columns[n].type, n // step)):
            run = list(group)
            cells = pa.concat_arrays([columns[n] for n in run])
            numbers = to_numbers(cells, self.mark, partial(place, run[0]))
            result[:, run[0] : run[-1] + 1] = numbers.reshape(len(run), len(lines)).T
        return result

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.lines[row]}"


def refuse_summary(name: str, place: str) -> None:
    """A spreadsheet's last row or column often adds up the others."""
    if name.casefold() in _SUMMARIES:
        raise InputError(
            f"{place}: '{name}' looks like a summary of the others. Remove it, or else rename it."
        )


def sheet_from_frame(frame: pd.DataFrame, source: str) -> Sheet:
    if frame.empty:
        raise InputError(f"There is no table in {source}: it is empty.")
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
