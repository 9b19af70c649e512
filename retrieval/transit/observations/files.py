"""The columns of an observation's file, whatever its format, with what it says about them."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import HDF5_DAMAGE, check_readable
from retrieval.tables.formats import PARQUET, WORKBOOKS, file_of, read_numbers
from retrieval.tables.sheets import Sheet, sheet_from_frame
from retrieval.tables.text import read_text
from retrieval.transit.observations.columns import names_a_spectrum

LARGEST_BYTES = 20 * 10**6
_ASTROPY_FORMATS = {".fits": "fits", ".fit": "fits", ".vot": "votable", ".xml": "votable"}
_NETCDF = (".nc", ".nc4", ".cdf", ".h5", ".hdf5")


def read_columns(source: Path | pd.DataFrame) -> Sheet:
    """A sheet whose names end in any stated unit. They are empty if the file has no header."""
    if isinstance(source, pd.DataFrame):
        return read_numbers(source)
    check_readable(file := file_of(source), LARGEST_BYTES)
    ending = file.suffix.lower()
    if ending in _ASTROPY_FORMATS:
        return _read_with_astropy(file, _ASTROPY_FORMATS[ending], file)
    if ending in _NETCDF:
        return _read_netcdf(file)
    if ending not in (*PARQUET, *WORKBOOKS):
        lines = [line for line in read_text(file).split("\n") if line.strip()]
        top = next((line for line in lines if not line.startswith("\\")), "")
        if top.startswith("# %ECSV"):
            return _read_with_astropy(lines, "ascii.ecsv", file)
        if top.startswith("|") and not lines[-1].startswith("|"):
            return _read_with_astropy(lines, "ascii.ipac", file)
    return read_numbers(source, names_a_spectrum)


def _read_with_astropy(source: Path | list[str], kind: str, file: Path) -> Sheet:
    from astropy.table import Table

    try:
        with warnings.catch_warnings(action="ignore"):  # They are about units, which we interpret.
            table = Table.read(source, format=kind)
    except Exception as error:  # Astropy's readers share no class of error.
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
    return replace(_sheet(vectors, file), remarks=str(stated))


def _read_netcdf(file: Path) -> Sheet:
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
    return _sheet({name: values for name, values in found.items() if len(values) == usual}, file)


def _with_unit(name: str, unit: Any) -> str:
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return f"{name} [{unit}]" if unit is not None else name


def _sheet(vectors: Mapping[str, np.ndarray], file: Path) -> Sheet:
    def unmasked(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind in "fiub":
            return np.ma.filled(values.astype(float), np.nan)
        return np.ma.filled(values.astype(str), "")

    frame = pd.DataFrame({name: unmasked(values) for name, values in vectors.items()})
    return sheet_from_frame(frame, str(file))
