"""Ariel's wavelength bins, and those of a user's instrument."""

import re

import numpy as np
import pandas as pd

from retrieval.axes import LENGTHS, Axis, Bins, convert
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.channels import FEWEST_CHANNELS
from retrieval.tables.columns import axis_unit_in, role_of, words
from retrieval.tables.formats import read_sheet
from retrieval.tables.sheets import Sheet

MOST_BINS = 20_000
WAVELENGTH_NAMES = ("wavelength", "wave", "wl", "lambda", "centre", "center")
_MAYBE_WIDTH = r"(?i)width|size|delta|fwhm|edge|bound|^d_?[wl]|^(wave|wl|lambda).*(err|unc)"


def _ariel() -> Bins:
    """Three photometers and three spectrometers of constant resolution (Changeat & Yip 2023)."""
    centres, widths = [0.55, 0.7, 0.95], [0.10083333, 0.20416667, 0.30767045]
    for first, width, ratio, count in (
        (1.156375, 0.11301861, 1.1025, 6),
        (1.9695975, 0.03919888, 1.0201, 33),
        (4.03216667, 0.26461764, (31 / 30) ** 2, 10),
    ):
        centres.extend(first * ratio ** np.arange(count))
        widths.extend(width * ratio ** np.arange(count))
    return Bins.from_centres(np.round(centres, 8), np.round(widths, 8))


ARIEL = _ariel()


def ariel_bins_at(centres: np.ndarray) -> Bins | None:
    """Ariel's bins with these centres in µm, if all of them are Ariel's."""
    nearest = np.searchsorted((ARIEL.centres[1:] + ARIEL.centres[:-1]) / 2, centres)
    return ARIEL[nearest] if np.allclose(centres, ARIEL.centres[nearest], rtol=1e-3) else None


def bins_of(axis: Axis) -> Bins:
    """A table keeps only centres. Ariel's get Ariel's widths, and any others meet halfway."""
    centres = axis.in_unit("µm").centres
    return ariel_bins_at(centres) or Bins.from_centres(centres)


def read_bins(source: pd.DataFrame | PathLike) -> Bins:
    """Bins from the columns ``wavelength`` and perhaps ``width``, or ``low`` and ``high``.

    A width is a full one, unless its column is ``half_width``. Values are in µm unless the names
    say nm or Å.
    """
    sheet = read_sheet(source, WAVELENGTH_NAMES)
    if len(sheet.lines) > MOST_BINS or len(sheet.lines) < FEWEST_CHANNELS:
        raise InputError(f"{sheet.source} must have {FEWEST_CHANNELS} to {MOST_BINS:,} bins.")
    found = _columns(sheet)
    if ("low" in found) != ("high" in found) and "wavelength" in found:
        raise InputError(f"{sheet.source} has one edge of its bins. Name both: low and high.")
    if "low" in found and "high" in found:
        centres, widths = (found["low"] + found["high"]) / 2, found["high"] - found["low"]
    elif "wavelength" in found:
        centres, widths = found["wavelength"], found.get("full_width", found.get("width"))
        widths = 2 * found["half_width"] if "half_width" in found else widths
    else:
        raise InputError(
            f"{sheet.source} needs a header with 'wavelength' and 'width', or with 'low' and "
            f"'high', but has {listing(sheet.header)}."
        )
    sound = centres > 0 if widths is None else (widths > 0) & (widths < 2 * centres)
    sound &= ~pd.Index(centres).duplicated()
    if not sound.all():
        raise InputError(
            f"{sheet.place(int(sound.argmin()))}: each bin needs a wavelength of its own, a "
            "positive width, and both edges above zero."
        )
    return Bins.from_centres(centres, widths)


def _columns(sheet: Sheet) -> dict[str, np.ndarray]:
    """The values in µm for each role that a column plays."""
    names, unread = {}, []
    for name in filter(words, sheet.header):
        # Here a bare "low" or "centre" can only be a bin's. A "delta" may be half a width or all.
        role = "wavelength" if words(name) == "bin" else role_of(name) or role_of(f"bin {name}")
        if role and ("width" not in role or "width" in name.casefold()):
            names[role] = name
        elif role or re.search(_MAYBE_WIDTH, name):
            unread.append(name)
    if unread and names.keys() == {"wavelength"}:
        raise InputError(
            f"{sheet.source}: rename '{unread[-1]}' to width, half_width, low or high."
        )
    if (unit := next(filter(None, map(axis_unit_in, names.values())), "µm")) not in LENGTHS:
        raise InputError(f"{sheet.source} is in {unit}. Give the bins in µm, nm or Å.")
    return {
        role: convert(sheet.numbers(name), axis_unit_in(name) or unit, "µm")
        for role, name in names.items()
    }
