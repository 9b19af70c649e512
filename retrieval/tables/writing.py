"""Writing results and tables, atomically and for spreadsheets to open."""

import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import listing
from retrieval.tables.table import Table

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_ENDINGS = (".csv", ".tsv", ".parquet", ".npz")


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading '."""

    def escaped(text: pd.Series) -> pd.Series:
        text = text.astype("str")
        formula = text.str.match(r"[=@+\-\t\r]") & ~text.str.fullmatch(r"[+-]\d+\.?\d*(e[+-]?\d+)?")
        return text.mask(formula, "'" + text)

    safe = frame.set_axis(escaped(pd.Series(frame.columns)).tolist(), axis=1)
    for n, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(n, escaped(frame.iloc[:, n]))
    return safe


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    with replacing(path) as temporary:
        _inert(frame).to_csv(temporary, index=False)


def check_table_ending(path: PathLike) -> str:
    ending = Path(path).suffix.lower()
    if ending not in (*_SEPARATORS, *_ENDINGS):
        raise InputError(
            f"Cannot write a table as {ending}. End {path} in one of {listing(_ENDINGS)}."
        )
    return ending


def write_table(table: Table, path: PathLike) -> None:
    """As CSV, TSV, Parquet or npz, by the ending, for :func:`retrieval.read_table` to read back."""
    write_tables([table], path)


def write_tables(blocks: Iterable[Table], path: PathLike) -> None:
    """Write tables with the same columns and axis as one, holding one at a time in memory."""
    from pyarrow import csv, parquet

    ending = check_table_ending(path)
    blocks = map(_as_written, blocks)
    with replacing(path) as temporary:
        if ending == ".npz":
            return _write_npz(iter(blocks), temporary)
        batches = (_as_arrow(block, inert=ending in _SEPARATORS) for block in blocks)
        first = next(batches)
        if ending == ".parquet":
            text = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
            writer = parquet.ParquetWriter(
                temporary, first.schema, use_dictionary=text, write_statistics=False
            )
        else:
            options = csv.WriteOptions(delimiter=_SEPARATORS[ending])
            writer = csv.CSVWriter(temporary, first.schema, write_options=options)
        with writer:
            for batch in chain([first], batches):
                writer.write_table(batch)


def _as_written(table: Table) -> Table:
    table = table.with_decimal_points()
    if not table.ordinate:
        return table
    return replace(table, columns=table.columns.assign(ordinate=table.ordinate))


def _as_arrow(table: Table, inert: bool) -> pa.Table:
    columns = _inert(table.columns) if inert else table.columns
    channels = [f"{centre:.12g} {table.axis.unit}".strip() for centre in table.axis.centres]
    arrays = [pa.array(column) for _, column in columns.items()] + list(table.spectra.T)
    return pa.table(arrays, [*columns.columns, *channels])


class _Spool:
    """An array's blocks, waiting in a file until its length and its widest text are known."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.blocks, self.rows, self.like = file, 0, 0, np.empty(0)

    def append(self, block: np.ndarray) -> None:
        np.save(self.file, block)
        self.like = np.concatenate([self.like if self.blocks else block[:0], block[:0]])
        self.blocks, self.rows = self.blocks + 1, self.rows + len(block)

    def write_npy(self, target: IO[bytes]) -> None:
        shape = (self.rows, *self.like.shape[1:])
        header = {"descr": self.like.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(target, header)
        self.file.seek(0)
        for _ in range(self.blocks):
            target.write(np.load(self.file).astype(self.like.dtype).tobytes())


def _write_npz(blocks: Iterator[Table], path: Path) -> None:
    with (
        ExitStack() as stack,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        first = next(blocks)
        spools: dict[str, _Spool] = defaultdict(
            lambda: _Spool(stack.enter_context(tempfile.TemporaryFile(dir=path.parent)))
        )
        for block in chain([first], blocks):
            spools["spectra"].append(block.spectra)
            for name, column in block.columns.items():
                spools[name].append(np.array(column.tolist()))
        for name, spool in spools.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                spool.write_npy(member)
        with archive.open(f"wavelength {first.axis.unit}".strip() + ".npy", "w") as member:
            np.save(member, first.axis.centres)
