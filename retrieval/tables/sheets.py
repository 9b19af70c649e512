"""Named columns of cells, whatever file they came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError
from retrieval.support.names import find_name, snake_case
from retrieval.tables.numbers import to_numbers

TEXT = pa.large_string()
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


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


def refuse_summary(name: str, place: str) -> None:
    """A spreadsheet's last row or column often adds up the others."""
    if name.casefold() in _SUMMARIES:
        raise InputError(
            f"{place}: '{name}' looks like a summary of the others. Remove it, or else rename it."
        )


def sheet_from_frame(frame: pd.DataFrame, source: str) -> Sheet:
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
