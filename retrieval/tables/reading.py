"""From any supported source to a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing, plain
from retrieval.tables.challenge import is_challenge, read_challenge
from retrieval.tables.channels import (
    FEWEST_CHANNELS,
    Channels,
    axis_first,
    find_channels,
    spectra_in_columns,
    unit_in,
)
from retrieval.tables.formats import read_sheet
from retrieval.tables.labels import join_labels
from retrieval.tables.npz import read_npz
from retrieval.tables.numbers import to_numbers
from retrieval.tables.products import DUST_SHOTS, FITS, is_ccs, read_ccs, read_fits
from retrieval.tables.sheets import TEXT, Sheet, as_text, refuse_summary
from retrieval.tables.table import Table

Source: TypeAlias = Table | pd.DataFrame | PathLike

_CELLS_PER_BLOCK = 2**22


def read_table(
    source: Source,
    labels: pd.DataFrame | PathLike | None = None,
    *,
    targets: Sequence[str] = (),
    dust_shots: int = DUST_SHOTS,
) -> Table:
    """Read spectra, in rows or in columns, from CSV, TSV, xlsx, Parquet, npz or a DataFrame.

    Args:
        source: a file, a DataFrame, a folder of the Ariel challenge, or a table already read. A
            ChemCam CCS file or a SuperCam FITS file gives one row, the mean of its shots.
        labels: a second file or DataFrame, with a row for each sample.
        targets: names that are labels even if they look like channels, as y1, y2 and y3 do.
        dust_shots: how many of such a product's first shots to leave out.

    Raises:
        InputError: with the cause and the place.
    """
    if isinstance(source, Table):
        table = source
    elif not isinstance(source, pd.DataFrame) and is_challenge(Path(source)):
        table = read_challenge(Path(source))
    elif not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == ".npz":
        table = read_npz(Path(source), targets)
    elif not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() in FITS:
        table = read_fits(Path(source), dust_shots)
    else:
        sheet = read_sheet(source, suits=lambda sheet: _has_spectra(axis_first(sheet), targets))
        table = read_ccs(sheet, dust_shots) if is_ccs(sheet) else _table(axis_first(sheet), targets)
    return table if labels is None else join_labels(table, read_sheet(labels, targets), targets)


def _has_spectra(sheet: Sheet, targets: Sequence[str]) -> bool:
    names = as_text(sheet.columns[0]) if spectra_in_columns(sheet, targets) else sheet.header
    return bool(find_channels(names, targets))


def _table(sheet: Sheet, targets: Sequence[str]) -> Table:
    if spectra_in_columns(sheet, targets):
        names, samples = as_text(sheet.columns[0]), sheet.header[1:]
        channels = _channels(names, targets, sheet.source, "first column")
        cells = [column.take(channels.positions) for column in sheet.columns[1:]]
        lines = sheet.lines[channels.positions]
        spectra = _numbers(sheet, cells, samples, lines)
        others = np.setdiff1d(np.arange(len(names)), channels.positions)
        columns = pd.DataFrame(
            [as_text(column.take(others)) for column in sheet.columns[1:]],
            index=pd.RangeIndex(2, len(samples) + 2, name="column"),
            columns=[names[n] for n in others],
        )
        if "sample" not in map(plain, columns):
            columns.insert(0, "sample", samples)
        unit = channels.unit or unit_in(sheet.header[0])
    else:
        names = sheet.header
        channels = _channels(names, targets, sheet.source, "header")
        cells = [sheet.columns[n] for n in channels.positions]
        spectra = _numbers(sheet, cells, [names[n] for n in channels.positions], sheet.lines)
        spectra = np.ascontiguousarray(spectra.T)
        others = np.setdiff1d(np.arange(len(names)), channels.positions)
        columns = pd.DataFrame(
            {n: sheet.columns[n].to_pandas() for n in others}, index=range(len(spectra))
        )
        columns.index = pd.Index(sheet.lines, name="row")
        columns.columns = pd.Index([names[n] for n in others], dtype="str")
        unit = channels.unit
    table = Table.from_arrays(spectra, channels.centres, columns, unit=unit, source=sheet.source)
    if len(table) > 2 and len(columns.columns):
        refuse_summary(str(columns.iloc[-1, 0]), table.place(-1))
    # A mistyped wavelength turns its channel into a label.
    among = [names[n] for n in others if channels.positions[0] < n < channels.positions[-1]]
    notes = (f"Not read as channels, though among them: {listing(among)}",) if among else ()
    return replace(table, mark=sheet.mark, notes=notes)


def _channels(names: Sequence[str], targets: Sequence[str], source: str, where: str) -> Channels:
    found = find_channels(names, targets)
    if len(found) > 1:
        sets = " and ".join(f"'{names[channels.positions[0]]}'" for channels in found)
        raise InputError(f"{source} has several sets of channels, from {sets}. Keep one.")
    if not found:
        raise InputError(
            f"{source} has no spectra: its {where} needs at least {FEWEST_CHANNELS} channels named "
            f"by number, like 850, 850 nm or x_001, but reads {listing(n[:30] for n in names)}."
        )
    return found[0]


def _numbers(
    sheet: Sheet, cells: list[pa.Array], names: Sequence[str], lines: np.ndarray
) -> np.ndarray:
    """Columns of cells as a (columns, rows) array."""
    if not cells:
        raise InputError(f"{sheet.source} has wavelengths but no spectra.")
    if len(kinds := {column.type for column in cells}) > 1:
        cells = [
            column.cast(TEXT if TEXT in kinds else pa.float64(), safe=False) for column in cells
        ]

    def place(first: int, index: int) -> str:
        column, row = divmod(index, len(lines))
        return f"{sheet.source}, row {lines[row]}, column '{names[first + column]}'"

    result = np.empty((len(cells), len(lines)))
    step = max(1, _CELLS_PER_BLOCK // len(lines))
    for first in range(0, len(cells), step):
        block = pa.concat_arrays(cells[first : first + step])
        numbers = to_numbers(block, sheet.mark, partial(place, first))
        result[first : first + step] = numbers.reshape(-1, len(lines))
    return result
