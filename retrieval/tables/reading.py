"""From any supported source to a table, by the first reader that recognises it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from retrieval.support.files import PathLike
from retrieval.tables.challenge import is_challenge, read_challenge
from retrieval.tables.formats import read_sheet
from retrieval.tables.labels import join_labels
from retrieval.tables.npz import read_npz
from retrieval.tables.products import DUST_SHOTS, is_ccs, read_ccs, read_fits
from retrieval.tables.spectra import has_spectra, table_from_sheet
from retrieval.tables.table import Table

Source: TypeAlias = Table | pd.DataFrame | PathLike

_BLOCK_SIZE = 3 * 10**6


class ReadOptions(NamedTuple):
    """The arguments of :func:`read_table` that a reader may need."""

    targets: Sequence[str]
    dust_shots: int


class Reader(NamedTuple):
    """A file format.

    Attributes:
        recognises: says quickly whether a path is of this format. The path may not exist.
        read: gives its table, or raises an :class:`InputError` that says what is wrong.
    """

    recognises: Callable[[Path], bool]
    read: Callable[[Path, ReadOptions], Table]


def has_ending(*endings: str) -> Callable[[Path], bool]:
    """A test for :attr:`Reader.recognises`. Give the endings in lower case, as in ".spc"."""
    return lambda path: path.suffix.lower() in endings


def _read_cells(source: Path | pd.DataFrame, options: ReadOptions) -> Table:
    sheet = read_sheet(source, (), lambda sheet: has_spectra(sheet, options.targets), _BLOCK_SIZE)
    if is_ccs(sheet):
        return read_ccs(sheet, options.dust_shots)
    return table_from_sheet(sheet, options.targets)


# These are tried in order. The last takes any other path as text, a workbook or Parquet.
READERS = [
    Reader(is_challenge, lambda path, options: read_challenge(path)),
    Reader(has_ending(".npz"), lambda path, options: read_npz(path, options.targets)),
    Reader(has_ending(".fits", ".fit"), lambda path, options: read_fits(path, options.dust_shots)),
    Reader(lambda path: True, _read_cells),
]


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
    options = ReadOptions(targets, dust_shots)
    if isinstance(source, Table):
        table = source
    elif isinstance(source, pd.DataFrame):
        table = _read_cells(source, options)
    else:
        reader = next(reader for reader in READERS if reader.recognises(Path(source)))
        table = reader.read(Path(source), options)
    return table if labels is None else join_labels(table, read_sheet(labels, targets), targets)
