"""A file's rows to µm, full widths and fractions, in place. Each step says what it assumed."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from retrieval.axes import Bins, convert
from retrieval.support.errors import InputError
from retrieval.support.names import find_name
from retrieval.transit.observations import units
from retrieval.transit.observations.columns import measure_in


class Options(NamedTuple):
    """What the user said of one file; "" leaves it to the file."""

    columns: str
    wavelength_unit: str
    depth_unit: str
    widths: str


def convert_wavelengths(
    rows: pd.DataFrame, names: dict[str, str], options: Options, source: str
) -> str:
    """To µm, with a full ``width`` for every row."""
    stated = units.wavelength_unit_in(names.get("wavelength", names.get("low", "")))
    unit = units.wavelength_unit(
        rows["wavelength"].to_numpy(), options.wavelength_unit or stated, source
    )
    wavelength = convert(rows["wavelength"].to_numpy(), unit, "um")
    series = rows.groupby(["instrument", "order"]).ngroup().to_numpy()
    role = next((role for role in ("full_width", "half_width", "width") if role in rows), None)
    width, how = np.full(len(rows), np.nan), "no widths"
    if "low" in rows and "high" in rows:
        width, how = convert(np.abs((rows["high"] - rows["low"]).to_numpy()), unit, "um"), "edges"
    elif role and (rows[role].abs() > 0).any():
        own = "" if options.wavelength_unit else units.wavelength_unit_in(names[role])
        width = convert(np.abs(rows[role].to_numpy()), own or unit, "um")
        name = names[role].casefold()
        if options.widths:
            kind = find_name(options.widths, list(units.WIDTHS), "kind of width")
        elif role != "width" and (options.columns or not re.search("err|unc", name)):
            kind = role.removesuffix("_width")
        elif name == "width_um":  # 'retrieval show' writes this.
            kind = "full"
        else:
            is_eureka = "_value" in names.get("depth", names.get("ratio", ""))
            half = role == "half_width" or is_eureka
            convention = "half" if half else "full" if name.startswith("bandwidth") else ""
            kind = units.width_kind(wavelength, width, series, convention, source)
        width, how = width * units.WIDTHS[kind], f"{kind} widths"
    for number in np.unique(series[lacking := ~(width > 0)]):
        centres, place = np.unique(wavelength[series == number], return_inverse=True)
        if len(centres) < 2:
            raise InputError(f"{source}: the lone point at {centres[0]:g} µm needs a width.")
        bins = Bins.from_centres(centres)
        # A point that stands alone between gaps takes the resolution of the others.
        usual = np.median(np.diff(centres) / centres[1:]) * centres
        reach = np.where(bins.widths > 0, bins.widths, usual)
        width[lacking & (series == number)] = reach[place][lacking[series == number]]
    rows["wavelength"], rows["width"] = wavelength, width
    if lacking.any():
        how += ", so bins meet halfway" if lacking.all() else f", {lacking.sum()} filled in"
    return f"Wavelengths in {unit}, {how}."


def convert_depths(
    rows: pd.DataFrame,
    names: dict[str, str],
    remarks: str,
    options: Options,
    expected: float | None,
    source: str,
) -> str:
    """Depths and errors to fractions."""
    name = names.get("depth", "")
    stated = options.depth_unit or ("ratio" if "ratio" in names else units.depth_unit_in(name))
    if not stated and name.casefold().startswith("pl_trandep"):
        stated = "percent"  # The Exoplanet Archive's CSV does not state its unit.
    hint = units.depth_unit_in(remarks)
    if not (hint or name) and measure_in(remarks) == "ratio":
        hint = "ratio"
    values = rows["depth"].to_numpy()
    unit = units.depth_unit(values, stated, expected, source, could_be_ratio=not name, hint=hint)
    rows["depth"] = units.as_fraction(values, unit)
    own = units.depth_unit_in(names.get("error", names.get("error_low", "")))
    if unit == "ratio":
        rows["error"] *= 2 * np.abs(values) * units.DEPTHS[own or "fraction"]
    else:
        rows["error"] *= units.DEPTHS[own if own and not options.depth_unit else unit]
    reason = "" if stated else " (from the radii)" if expected else " (assumed, from their size)"
    spelled = {"ratio": "as Rp/Rs", "fraction": "as fractions"}.get(unit, f"in {unit}")
    averaged = "" if "error" in names else "; two-sided errors averaged"
    return f"Depths {spelled}{reason}{averaged}."
