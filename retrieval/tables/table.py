"""Spectra on one axis, with whatever else is known about each."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from retrieval.axes import Axis
from retrieval.support.errors import InputError
from retrieval.support.names import plain
from retrieval.tables.channels import FEWEST_CHANNELS, names_samples
from retrieval.tables.columns import find_column
from retrieval.tables.numbers import MISSING, NUMBER, TEXT, decimal_points, to_numbers
from retrieval.tables.sheets import as_cells

MOST_CHANNELS = 200_000
_LONGEST_NAME = 60  # Longer text is a remark.
_ROWS_TO_JUDGE_BY = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """Spectra, one a row.

    Attributes:
        spectra: (rows, channels), finite.
        axis: the channels.
        columns: all that is not a channel, as written. Its index says where each row was.
        source: what to call the table in messages.
        mark: the decimal mark of the text in ``columns``, if known.
        notes: what a user should know about how it was read.
        label_key: the columns by which a second file's labels were matched, if they were.
        ordinate: what the values are, such as "absorbance" or "reflectance (%)"; "" if unknown.
    """

    spectra: np.ndarray
    axis: Axis
    columns: pd.DataFrame
    source: str = "the table"
    mark: str | None = "."
    notes: tuple[str, ...] = ()
    label_key: tuple[str, ...] = ()
    ordinate: str = ""

    @classmethod
    def from_arrays(
        cls,
        spectra: ArrayLike,
        wavelengths: ArrayLike | None = None,
        columns: Mapping[str, ArrayLike] | pd.DataFrame | None = None,
        *,
        unit: str = "",
        source: str = "the table",
    ) -> Self:
        """A checked table. Wavelengths may come in any order, and default to 0, 1, 2 ...

        Example:
            >>> table = Table.from_arrays([[1, 2, 3]], [900, 800, 700], {"fat": [12.5]}, unit="nm")
            >>> print(table.axis, table.spectra, table.labels(["fat"]).item())
            3 channels from 700 to 900 nm [[3. 2. 1.]] 12.5
        """
        values = np.atleast_2d(np.asarray(spectra, float))
        rows, channels = len(values), values.shape[1]
        if values.ndim != 2 or rows == 0 or not FEWEST_CHANNELS <= channels <= MOST_CHANNELS:
            raise InputError(
                f"{source} must hold rows of {FEWEST_CHANNELS} to {MOST_CHANNELS:,} channels, "
                f"but its spectra have the shape {values.shape}."
            )
        centres = np.asarray(np.arange(channels) if wavelengths is None else wavelengths, float)
        if centres.shape != (channels,) or not np.isfinite(centres).all():
            raise InputError(f"{source} needs a finite wavelength for each of {channels} channels.")
        frame = pd.DataFrame(columns) if columns is not None else pd.DataFrame()
        if frame.columns.empty and len(frame) != rows:
            frame = pd.DataFrame(index=range(rows))
        if len(frame) != rows:
            raise InputError(f"{source} has {rows} spectra but {len(frame)} rows of labels.")
        if frame.index.name not in ("row", "column"):
            frame = frame.set_axis(pd.RangeIndex(1, rows + 1, name="row"))
        if (np.diff(centres) <= 0).any():
            order = np.argsort(centres)
            values, centres = values[:, order], centres[order]
        if (repeated := np.diff(centres) == 0).any():
            raise InputError(
                f"{source} has more than one channel at {centres[repeated.argmax()]:g}. Check that "
                "it has a header of wavelengths, and remove or average repeated channels."
            )
        table = cls(values, Axis(centres, unit), frame.rename(columns=str), source)
        if (bad := ~np.isfinite(values)).any():
            row, channel = np.unravel_index(bad.argmax(), bad.shape)
            raise InputError(
                f"{table.place(int(row))}: channel {centres[channel]:g} has no value ({bad.sum()} "
                "missing in all). Fill in or remove such spectra or channels."
            )
        return table

    def __len__(self) -> int:
        return len(self.spectra)

    def take(self, rows: ArrayLike) -> Self:
        """The table of some rows, given by position or as booleans."""
        rows = np.asarray(rows)
        return replace(self, spectra=self.spectra[rows], columns=self.columns.iloc[rows])

    def place(self, row: int) -> str:
        """Where a row came from, for messages."""
        return f"{self.source}, {self.columns.index.name} {self.columns.index[row]}"

    def column_name(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return str(self.columns.columns[find_column(list(self.columns), name, self.source)])

    def present(self, names: Sequence[str]) -> list[str]:
        """Those of these names that are columns of the table, in any spelling."""
        found = []
        for name in names:
            with suppress(InputError):
                self.column_name(name)
                found.append(name)
        return found

    def labels(self, names: Sequence[str]) -> np.ndarray:
        """(rows, len(names)) numbers, with NaN where a label is missing."""

        def numbers(name: str) -> np.ndarray:
            cells = as_cells(self.columns[self.column_name(name)])
            return to_numbers(cells, self.mark, lambda row: f"{self.place(row)}, {name}")

        return np.column_stack([numbers(name) for name in names])

    def sample_columns(self) -> pd.DataFrame:
        """The columns that help to say which sample a row is, as opposed to measurements."""

        def identifies(position: int, name: str, column: pd.Series) -> bool:
            if names_samples(name):
                return True
            if is_measured(column.iloc[:_ROWS_TO_JUDGE_BY]):
                return False
            values = pd.Series(keys(column), dtype="str")
            if not 0 < values.str.len().max() <= _LONGEST_NAME:
                return False
            is_serial = len(values) > 1 and values.is_unique
            return position == 0 or is_serial or not values.str.fullmatch(r"-?\d*").all()

        chosen = [identifies(n, *named) for n, named in enumerate(self.columns.items())]
        return self.columns.loc[:, np.array(chosen, bool)]

    def with_decimal_points(self) -> Self:
        """With its columns' numbers written so that they mean the same in any other table."""
        return replace(
            self, columns=with_decimal_points(self.columns, self.mark, self.place), mark="."
        )


def with_decimal_points(
    frame: pd.DataFrame, mark: str | None, place: Callable[[int], str]
) -> pd.DataFrame:
    """Columns from a file with this decimal mark. Names of samples stay as they are."""
    frame = frame.copy()
    for n, (name, column) in enumerate(frame.items()):
        if mark != "." and not names_samples(name) and pd.api.types.is_string_dtype(column):
            frame.isetitem(n, decimal_points(as_cells(column), mark, place).to_pylist())
    return frame


def is_measured(column: pd.Series) -> bool:
    """Whether it holds mostly numbers, and not only whole ones."""
    values = pd.Series(keys(column), dtype="str")
    numbers = values[values.str.fullmatch(rf"[<>]? ?{NUMBER} ?%?")]
    return 2 * len(numbers) > (values != "").sum() and bool(numbers.str.contains("[.,]").any())


def keys(column: pd.Series) -> np.ndarray:
    """A column as text to compare by: without letter case, 7.0 as 7, and "" where missing."""
    codes, distinct = pd.factorize(as_cells(column).cast(TEXT).fill_null("").to_pandas())
    text = pd.Series(map(plain, distinct), dtype="str")
    text = text.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.mask(text.isin(MISSING), "").to_numpy()[codes]
