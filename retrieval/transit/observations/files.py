"""The columns of an observation's file, whatever its format, with what it says about them."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.support.errors import InputError
from retrieval.support.files import HDF5_DAMAGE, check_readable
from retrieval.tables import formats
from retrieval.tables.numbers import MISSING, decimal_mark
from retrieval.tables.sheets import TEXT, Sheet, sheet_from_frame
from retrieval.transit.observations.columns import names_a_spectrum

LARGEST_BYTES = 20 * 10**6
_MOST_COLUMNS = 50
_BY_ENDING = {".fits": "fits", ".fit": "fits", ".vot": "votable", ".xml": "votable"}
_NETCDF = (".nc", ".nc4", ".cdf", ".h5", ".hdf5")


class Columns(NamedTuple):
    """A sheet whose names end in any stated unit, and the remarks that stand above it.

    The header is empty strings if the file has none.
    """

    sheet: Sheet
    remarks: str = ""


def read_columns(source: Path | pd.DataFrame) -> Columns:
    if isinstance(source, pd.DataFrame):
        return Columns(formats.read_sheet(source))
    file = formats.file_of(source)
    check_readable(file, LARGEST_BYTES)
    ending = file.suffix.lower()
    if ending in _BY_ENDING:
        return _read_with_astropy(file, _BY_ENDING[ending], file)
    if ending in _NETCDF:
        return _read_netcdf(file)
    if ending in formats.PARQUET:
        return Columns(formats.read_sheet(file))
    if ending in formats.WORKBOOKS:
        grids = [grid for grid in map(list, formats.read_grids(source).values()) if grid]
        if len(grids) != 1:
            raise InputError(f"{file} has {len(grids)} sheets. Name one, as in {file}#Sheet1.")
        return _from_rows(grids[0], ["\t".join(row) for row in grids[0]], str(source))
    lines = formats.read_lines(file)
    filled = [line for line in lines if line.strip()]
    if filled and filled[0].startswith("# %ECSV"):
        return _read_with_astropy(filled, "ascii.ecsv", file)
    top = next((line for line in filled if not line.startswith("\\")), "")
    if top.startswith("|") and not filled[-1].startswith("|"):
        return _read_with_astropy(filled, "ascii.ipac", file)
    try:
        return _from_rows(_split(lines), lines, str(file))
    except csv.Error as error:
        raise InputError(f"{file} is not a readable table ({error}).") from error


def _read_with_astropy(source: Path | list[str], kind: str, file: Path) -> Columns:
    from astropy.table import Table

    try:
        with warnings.catch_warnings(action="ignore"):  # about units, which we interpret ourselves
            table = Table.read(source, format=kind)
    except Exception as error:  # astropy's readers share no class of error
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{file} is not readable as {kind.split('.')[-1]}: {cause}") from error
    vectors = {
        _with_unit(name, column.unit): np.ma.asarray(column)
        for name, column in table.columns.items()
        if column.ndim == 1
    }
    if "COVARIANCE" in table.columns and table["COVARIANCE"].shape == (len(table),) * 2:
        raise InputError(f"{file} has a covariance matrix. Only independent errors are fitted.")
    keywords = table.meta.get("keywords", table.meta)
    stated = [value for key, value in keywords.items() if re.fullmatch("(?i)spec_?type", key)]
    return Columns(_sheet(vectors, file), str(stated))


def _read_netcdf(file: Path) -> Columns:
    import h5py
    from scipy.io import netcdf_file

    def vector(values: np.ndarray, fill: Any) -> np.ndarray:
        return values if fill is None else np.ma.masked_equal(values, np.ravel(fill)[0])

    try:
        if h5py.is_hdf5(file):
            with h5py.File(file) as hdf:
                found = {
                    _with_unit(name, item.attrs.get("units")): vector(
                        item[()], item.attrs.get("_FillValue")
                    )
                    for name, item in hdf.items()
                    if getattr(item, "ndim", 0) == 1 and item.nbytes < LARGEST_BYTES
                }
        else:
            with netcdf_file(file, mmap=False, maskandscale=True) as classic:
                found = {
                    _with_unit(name, getattr(item, "units", None)): item[:]
                    for name, item in classic.variables.items()
                    if len(item.shape) == 1
                }
    except HDF5_DAMAGE as error:
        raise InputError(f"{file} is not readable as netCDF or HDF5: {error}") from error
    lengths = [len(values) for values in found.values()]
    usual = max(lengths, key=lengths.count, default=0)
    return Columns(_sheet({n: v for n, v in found.items() if len(v) == usual}, file))


def _with_unit(name: str, unit: Any) -> str:
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return f"{name} [{unit}]" if unit is not None else name


def _sheet(vectors: Mapping[str, np.ndarray], file: Path) -> Sheet:
    def plain(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind in "fiub":
            return np.ma.filled(values.astype(float), np.nan)
        return np.ma.filled(values.astype(str), "")

    frame = pd.DataFrame({name: plain(values) for name, values in vectors.items()})
    if frame.empty:
        raise InputError(f"{file} has no columns of numbers.")
    return sheet_from_frame(frame, str(file))


def _split(lines: list[str]) -> list[list[str]]:
    lines = [line.partition("#")[0] for line in lines]
    data = [line for line in lines if re.search(r"\d", line)]
    separator = formats.find_separator(data)
    if data and len(next(iter(formats.split_cells(data[-1:], separator)))) > _MOST_COLUMNS:
        raise csv.Error(f"one spectrum has at most {_MOST_COLUMNS} columns")
    # Tabs part cells, some perhaps empty, unless they only pad as spaces do.
    if separator == " " or (separator == "\t" and re.search(r"\d +-?\d", "\n".join(data[-5:]))):
        return [line.split() for line in lines]
    return [row for line in lines for row in formats.split_cells([line], separator)]


def _from_rows(rows: list[list[str]], lines: list[str], source: str) -> Columns:
    """The rows of numbers, under the nearest line above them that names a spectrum's columns."""
    rows = [[cell.strip() for cell in row] for row in rows]

    def count_numbers(row: list[str]) -> int:
        return sum(formats.is_number(cell.removesuffix("%")) for cell in row)

    def is_data(row: list[str]) -> bool:
        filled = [cell for cell in row if cell.casefold() not in MISSING]
        return count_numbers(filled) >= max(1, len(filled) / 2)

    body = [number for number, row in enumerate(rows) if is_data(row)]
    if not body:
        raise InputError(f"{source} has no rows of numbers.")
    # A title may hold a number or two, but is narrower than the table.
    width = int(np.median([len(rows[number]) for number in body]) + 0.5)
    usual = np.median([count_numbers(rows[number]) for number in body])
    first = next(n for n in body if count_numbers(rows[n]) >= min(usual, 3))
    body = [number for number in body if number >= first]
    for number in sorted(set(range(first, body[-1])) - set(body)):
        if count_numbers(rows[number]) >= 2:  # a spectrum's row with a slip in it
            body.append(number)
    body.sort()
    for number in body:
        if any(rows[number][width:]) or (
            len(rows[number]) < width and count_numbers(rows[number]) > 1
        ):
            raise InputError(
                f"{source}, row {number + 1}: {len(rows[number])} cells where others have {width}."
            )
    cells = np.array([(rows[number] + [""] * width)[:width] for number in body], object).T
    kept = [n for n in range(width) if any(cells[n])]
    choices = (names for line in reversed(lines[:first]) for names in _splittings(line))
    fitting = [names for names in choices if len(names) in (width, len(kept))]
    header = next(filter(names_a_spectrum, fitting), [""] * width)
    header = [header[n] for n in kept] if len(header) == width else header
    columns = [pa.array(cells[n], TEXT) for n in kept]
    sheet = Sheet(source, header, columns, np.add(body, 1), decimal_mark(pa.concat_arrays(columns)))
    return Columns(sheet, "\n".join(lines[:first]))


def _splittings(line: str) -> Iterator[list[str]]:
    """A header in a comment seldom has the separator of the rows under it."""
    line = re.sub(r"(?i)^[#! ]*((format|columns?)\s*:)? *", "", line).rstrip(" ")
    for separator in (",", ";", "\t", r"\|", r"\s{2,}", r"\s+(?![(\[]\S{1,10}[)\]](\s|$))", r"\s+"):
        names = [name.strip(' "') for name in re.sub(separator, "\0", line).split("\0")]
        yield names
        yield [name for name in names if name]
