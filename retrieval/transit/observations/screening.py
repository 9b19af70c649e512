"""Which of a file's rows to drop, to refuse or to point out."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.tables.numbers import MISSING
from retrieval.tables.sheets import Sheet

_NEIGHBOURS = 11
# An error this far below its neighbours' is a light-curve fit that failed, and would outweigh all.
_COLLAPSED = 0.01
_OUTLIER = 10
# The brightest of the Ariel challenge's planets has errors four times as large.
_LEAST_ERROR = 5e-9


def usable_rows(rows: pd.DataFrame, sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
    """Without the blank, flagged and repeated ones, and a note on each kind."""
    blank = rows[["wavelength", "depth", "error"]].isna().any(axis=1)
    flags = rows["flag"].str.casefold()
    flagged = ~flags.isin(MISSING) & ~flags.str.fullmatch(r"0([.,]0*)?|false|good|ok") & ~blank
    if flagged.mean() > 0.5:
        raise InputError(
            f"{sheet.source}: most rows have a quality flag other than 0, which marks a bad row. "
            "Remove the column, or skip it with --columns."
        )
    repeated = rows.duplicated() & ~blank & ~flagged
    reasons = {"with a missing value": blank, "flagged as bad": flagged, "repeated": repeated}
    notes = [f"Dropped {which.sum()} {reason}." for reason, which in reasons.items() if which.any()]
    if (usable := rows[~(blank | flagged | repeated)].copy()).empty:
        raise InputError(f"{sheet.source} has no row with a wavelength, a depth and an error.")
    return usable, notes


def check_values(rows: pd.DataFrame, source: str, place: Callable[[int], str]) -> None:
    """Refuse what no transit can give. ``place`` says where the row with an index is."""
    faults = {
        "the error must be positive": rows["error"] <= 0,
        "the depth is 100% or more": rows["depth"] >= 1,
        "the depth is far below zero": (rows["depth"] < -5 * rows["error"]) | (rows["depth"] <= -1),
        "the bin is wider than its wavelength allows": rows["width"] >= 2 * rows["wavelength"],
    }
    for fault, where in faults.items():
        if where.any():
            raise InputError(f"{place(where.idxmax())}: {fault}. Correct or remove the row.")
    advice = "Put both in one unit, or name each column's, as in depth_percent and error_ppm."
    if (error := rows["error"].median()) > 10 * rows["depth"].median():
        raise InputError(f"{source}: the errors are over ten times the depths. {advice}")
    if error < _LEAST_ERROR:
        raise InputError(
            f"{source}: the errors are about {1e6 * error:.2g} ppm, which no instrument reaches. "
            f"They must be standard deviations of the depths. {advice}"
        )


def without_failed_fits(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without collapsed error bars, and notes on those and on any wild point."""
    rows = rows.sort_values(["instrument", "order", "wavelength"], kind="stable")

    def around(values: pd.Series) -> np.ndarray:
        return median_filter(values.to_numpy(), _NEIGHBOURS, mode="mirror")

    failed = rows["error"] < _COLLAPSED * around(rows["error"])
    gaps = (rows["depth"] - around(rows["depth"])).abs()
    wild = ~failed & (gaps > _OUTLIER * np.maximum(rows["error"], 1.5 * around(gaps)))
    wild &= gaps > 0.05 * rows["depth"].median()
    notes = [
        f"{verb} {which.sum()} at {listing(rows['wavelength'][which].round(3), 5)} µm, {reason}."
        for which, verb, reason in (
            (failed, "Dropped", "with an error under a hundredth of its neighbours'"),
            (wild, "Kept", "far from its neighbours: check it"),
        )
        if which.any()
    ]
    return rows[~failed].sort_index(), notes
