"""Spectra with a row for each planet, as ``retrieval simulate --errors`` writes them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from retrieval.axes import Axis, Bins
from retrieval.support.errors import InputError
from retrieval.support.files import check_readable
from retrieval.support.names import listing
from retrieval.tables import read_table
from retrieval.tables.channels import find_channels
from retrieval.tables.formats import file_of, read_sheet
from retrieval.tables.sheets import Sheet, sheet_from_frame
from retrieval.transit.bins import bins_of
from retrieval.transit.observations.columns import names_a_spectrum
from retrieval.transit.observations.files import LARGEST_BYTES

_ERROR = re.compile(r"(?i)(error|err|sigma|noise|uncertainty)[ _]*(?=\d)")
_WIDTH = re.compile(r"(?i)width[ _]*(?=\d)")


class Wide(NamedTuple):
    """(planets, bins) depths and errors as written. ``error_unit`` is "" for that of the depths."""

    bins: Bins
    depth: np.ndarray
    error: np.ndarray
    error_unit: str


def read_rows(source: Path | pd.DataFrame, names: list[str]) -> Sheet:
    """:func:`read_sheet`, which here also takes the npz files that ``simulate`` writes."""
    if isinstance(source, pd.DataFrame) or source.suffix.lower() != ".npz":
        return read_sheet(source, names)
    table = read_table(source)
    channels = [f"{centre:.12g} {table.axis.unit}" for centre in table.axis.centres]
    spectra = pd.DataFrame(table.spectra, table.columns.index, channels)
    return sheet_from_frame(table.columns.join(spectra).reset_index(drop=True), str(source))


def read_wide(sheet: Sheet) -> Wide:
    """From columns such as 1.25 and error_1.25, and perhaps width_1.25 (full, in µm)."""
    bare = ["" if _ERROR.match(name) or _WIDTH.match(name) else name for name in sheet.header]
    if (depths := _ascending(sheet, bare)) is None:
        raise InputError(
            f"{sheet.source} needs a column for each bin, named by its wavelength in µm, or the "
            f"columns wavelength, depth and error. It has {listing(sheet.header)}."
        )
    axis, depth = depths
    if (np.diff(axis.centres) == 0).any():
        raise InputError(f"{sheet.source} has two columns for one wavelength. Keep one.")

    def for_each_bin(prefix: re.Pattern[str]) -> np.ndarray | None:
        names = [prefix.sub("", name) if prefix.match(name) else "" for name in sheet.header]
        found = _ascending(sheet, names)
        return found[1] if found and np.array_equal(found[0].centres, axis.centres) else None

    bins = bins_of(axis)
    if (widths := for_each_bin(_WIDTH)) is not None:
        if not (widths > 0).all() or np.ptp(widths, axis=0).any():
            raise InputError(f"{sheet.source} needs the same positive widths in every row.")
        bins = Bins.from_centres(axis.in_unit("µm").centres, widths[0])
    if (error := for_each_bin(_ERROR)) is not None:
        return Wide(bins, depth, error, "")
    if sheet.find("noise_ppm") and not any(map(_ERROR.match, sheet.header)):
        return Wide(
            bins, depth, sheet.numbers("noise_ppm")[:, None] * np.ones((1, len(axis))), "ppm"
        )
    raise InputError(
        f"{sheet.source} needs each bin's error, in a column like error_{axis.centres[0]:g}, or "
        "one for all bins in noise_ppm. 'retrieval simulate --noise 30 --errors' writes them."
    )


def _ascending(sheet: Sheet, names: list[str]) -> tuple[Axis, np.ndarray] | None:
    if not (found := find_channels(names)):
        return None
    order = found[0].centres.argsort()
    axis = Axis(found[0].centres[order], found[0].unit)
    return axis, sheet.matrix(found[0].positions[order].tolist())


def read_one_row(source: Path | pd.DataFrame) -> Sheet | None:
    """One planet's row as a sheet of points; None if the source is not laid out in this way."""
    if isinstance(source, Path):
        check_readable(file_of(source), LARGEST_BYTES)
    sheet = None
    with suppress(InputError):
        sheet = read_rows(source, [])
    if sheet is None or not find_channels(sheet.header) or names_a_spectrum(sheet.header):
        return None
    if not (sheet.find("noise_ppm", "planet_radius") or any(map(_ERROR.match, sheet.header))):
        return None
    bins, depth, error, error_unit = read_wide(sheet)
    if len(depth) > 1:
        raise InputError(
            f"{sheet.source} has the spectra of {len(depth)} planets. Keep one row, or fit them "
            "all with 'retrieval survey'."
        )
    points = {"wavelength_um": bins.centres, "width_um": bins.widths, "depth": depth[0]}
    points[f"error {error_unit}"] = error[0]
    return sheet_from_frame(pd.DataFrame(points), sheet.source)
