"""From any supported source to a table, by the first reader that recognises it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from retrieval.support.files import PathLike
from retrieval.tables.challenge import is_challenge, read_challenge
from retrieval.tables.folders import read_folder
from retrieval.tables.formats import PARQUET, WORKBOOKS, file_of, read_sheet
from retrieval.tables.labels import join_labels
from retrieval.tables.npz import read_npz
from retrieval.tables.ordinates import with_ordinate_column
from retrieval.tables.products import DUST_SHOTS, is_ccs, read_ccs, read_fits
from retrieval.tables.spectra import has_spectra, table_from_sheet
from retrieval.tables.table import Table
from retrieval.tables.vendors.asd import is_asd, read_asd
from retrieval.tables.vendors.exports import read_export
from retrieval.tables.vendors.jcamp import is_jcamp, read_jcamp
from retrieval.tables.vendors.matlab import read_matlab
from retrieval.tables.vendors.omnic import read_omnic
from retrieval.tables.vendors.opus import is_opus, read_opus
from retrieval.tables.vendors.spc import read_spc

Source: TypeAlias = Table | pd.DataFrame | PathLike

_BLOCK_SIZE = 3 * 10**6


class ReadOptions(NamedTuple):
    """The arguments of :func:`read_table` that a reader may need."""

    targets: Sequence[str]
    dust_shots: int
    labels: Path | None = None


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
    return lambda path: file_of(path).suffix.lower() in endings


def _read_cells(source: Path | pd.DataFrame, options: ReadOptions) -> Table:
    sheet = read_sheet(source, (), lambda sheet: has_spectra(sheet, options.targets), _BLOCK_SIZE)
    if is_ccs(sheet):
        return read_ccs(sheet, options.dust_shots)
    return table_from_sheet(sheet, options.targets)


def _read_text(path: Path, options: ReadOptions) -> Table:
    return (path.is_file() and read_export(path)) or _read_cells(path, options)


def _read_folder(folder: Path, options: ReadOptions) -> Table:
    return read_folder(folder, lambda file: _read_path(file, options), options.labels)


# These are tried in order. The last takes any other path as text.
READERS = [
    Reader(is_challenge, lambda path, options: read_challenge(path)),
    Reader(Path.is_dir, _read_folder),
    Reader(has_ending(*WORKBOOKS, *PARQUET), _read_cells),
    Reader(has_ending(".npz"), lambda path, options: read_npz(path, options.targets)),
    Reader(has_ending(".mat"), lambda path, options: read_matlab(path, options.targets)),
    Reader(has_ending(".fits", ".fit"), lambda path, options: read_fits(path, options.dust_shots)),
    Reader(has_ending(".spa", ".spg"), lambda path, options: read_omnic(path)),
    Reader(has_ending(".spc"), lambda path, options: read_spc(path)),
    Reader(is_opus, lambda path, options: read_opus(path)),
    Reader(is_asd, lambda path, options: read_asd(path)),
    Reader(is_jcamp, lambda path, options: read_jcamp(path)),
    Reader(lambda path: True, _read_text),
]


def _read_path(path: Path, options: ReadOptions) -> Table:
    reader = next(reader for reader in READERS if reader.recognises(path))
    return with_ordinate_column(reader.read(path, options))


def read_table(
    source: Source,
    labels: pd.DataFrame | PathLike | None = None,
    *,
    targets: Sequence[str] = (),
    dust_shots: int = DUST_SHOTS,
) -> Table:
    """Read spectra, in rows or in columns, from a table or from instruments' own files.

    Args:
        source: a file, a folder of files or of the Ariel challenge, a DataFrame, or a table already
            read. A ChemCam CCS file or a SuperCam FITS file gives one row, the mean of its shots.
        labels: a second file or DataFrame, with a row for each sample.
        targets: names that are labels even if they look like channels, as y1, y2 and y3 do.
        dust_shots: how many of such a product's first shots to leave out.

    Raises:
        InputError: with the cause and the place.
    """
    labels_file = file_of(Path(labels)) if isinstance(labels, str | os.PathLike) else None
    options = ReadOptions(targets, dust_shots, labels_file)
    if isinstance(source, Table):
        table = source
    elif isinstance(source, pd.DataFrame):
        table = with_ordinate_column(_read_cells(source, options))
    else:
        table = _read_path(Path(source), options)
    return table if labels is None else join_labels(table, read_sheet(labels, targets), targets)
