"""A file's rows to µm, full widths and fractions, in place. Each step says what it assumed."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from retrieval.axes import Bins, convert
from retrieval.support.errors import InputError
from retrieval.support.names import find_name, listing
from retrieval.transit.bins import ariel_bins_at
from retrieval.transit.observations import units
from retrieval.transit.observations.columns import is_flux, measure_in

# A point is a photometric band if its nearest neighbour is this share of its wavelength away, and
# this many times as far as is usual.
_BAND_DISTANCE, _BAND_RATIO = 0.08, 4
_DEEPEST_FLUX = 0.1


class Options(NamedTuple):
    """What the user said of one file; "" leaves it to the file."""

    columns: str
    wavelength_unit: str
    depth_unit: str
    widths: str
    usual_widths: str = ""  # What a width is where neither the file nor the user settles it.


def convert_wavelengths(
    rows: pd.DataFrame, names: dict[str, str], remarks: str, options: Options, source: str
) -> str:
    """To µm, with a full ``width`` for every row."""
    name, values = names.get("wavelength", names.get("low", "")), rows["wavelength"].to_numpy()
    stated = options.wavelength_unit or units.wavelength_unit_in(name)
    if not (stated or name) and re.search(r"(?i)wave ?number|cm\W{0,2}-1|1/cm", remarks):
        stated = "" if re.search("(?i)wavelength", remarks) else "cm-1"
    # Spectra are mostly listed by rising wavelength, which is by falling wavenumber.
    is_falling = not name and len(values) > 1 and np.median(np.diff(values)) < 0
    unit = units.wavelength_unit(values, stated, source, could_be_wavenumbers=bool(is_falling))
    wavelength = convert(values, unit, "um")
    series = rows.groupby(["instrument", "order"]).ngroup().to_numpy()
    width, how = _stated_widths(rows, names, options, unit, series, source)
    for number in np.unique(series[lacking := ~(width > 0)]):
        own = series == number
        width[own & lacking] = _widths_from_neighbours(wavelength[own], lacking[own], source)
    rows["wavelength"], rows["width"] = wavelength, width
    if lacking.all():
        is_ariel = ariel_bins_at(wavelength) is not None
        how += ", so Ariel's are taken" if is_ariel else ", so bins meet halfway"
    elif lacking.any():
        how += f", {lacking.sum()} filled in"
    return f"Wavelengths in {unit}, {how}."


def _stated_widths(
    rows: pd.DataFrame,
    names: dict[str, str],
    options: Options,
    unit: str,
    series: np.ndarray,
    source: str,
) -> tuple[np.ndarray, str]:
    """Full widths in µm, NaN where there is none, and how they were given."""
    values = rows["wavelength"].to_numpy()
    if "low" in rows and "high" in rows:
        low, high = (convert(rows[edge].to_numpy(), unit, "um") for edge in ("low", "high"))
        return np.abs(high - low), "edges"
    role = next((role for role in ("full_width", "half_width", "width") if role in rows), None)
    if role is None or not (rows[role].abs() > 0).any():
        return np.full(len(rows), np.nan), "no widths"
    own = ("" if options.wavelength_unit else units.wavelength_unit_in(names[role])) or unit
    wavelength, width = convert(values, unit, "um"), np.abs(rows[role].to_numpy())
    if own in units.INVERSE:
        width = wavelength * width / convert(values, unit, own)
    else:
        width = convert(width, own, "um")
    name = names[role].casefold()
    if options.widths:
        kind = find_name(options.widths, list(units.WIDTHS), "kind of width")
    elif role != "width" and (options.columns or not re.search("err|unc", name)):
        kind = role.removesuffix("_width")
    elif name == "width_um":  # 'retrieval show' writes this.
        kind = "full"
    else:
        is_eureka = re.search("_value|^tr_depth", names.get("depth", names.get("ratio", "")))
        convention = "full" if name.startswith("bandwidth") else options.usual_widths
        if role == "half_width" or is_eureka:
            convention = "half"
        kind = units.width_kind(wavelength, width, series, convention, source)
    return width * units.WIDTHS[kind], f"{kind} widths"


def _widths_from_neighbours(wavelength: np.ndarray, lacking: np.ndarray, source: str) -> np.ndarray:
    """For the points of one series that lack a width."""
    centres, place = np.unique(wavelength, return_inverse=True)
    if len(centres) < 2:
        raise InputError(f"{source}: the lone point at {centres[0]:g} µm needs a width.")
    wanted = place[lacking]
    if (ariel := ariel_bins_at(centres)) is not None:
        return ariel.widths[wanted]
    steps = np.diff(centres)
    nearest = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
    usual = np.median(steps / centres[1:]) * centres
    is_band = nearest > np.maximum(_BAND_DISTANCE * centres, _BAND_RATIO * usual)
    if len(bands := centres[wanted[is_band[wanted]]]):
        raise InputError(
            f"{source}: the points at {listing(bands.round(3), 6)} µm stand apart from the others, "
            "as photometric bands do. What are their widths? Add a column full_width, which may "
            "be blank for the others."
        )
    widths = np.zeros(len(centres))
    widths[~is_band] = Bins.from_centres(centres[~is_band]).widths
    # A point that stands alone between gaps takes the resolution of the others.
    return np.where(widths > 0, widths, usual)[wanted]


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
    values = rows["depth"].to_numpy()
    if not stated and is_flux(name) and not options.columns:
        if not np.median(values) < _DEEPEST_FLUX:
            raise InputError(
                f"{source}: a '{name}' of {np.median(values):.3g} is no transit depth as a "
                "fraction. If it is one in another unit, give --depth-unit."
            )
        stated = "fraction"
    hint = units.depth_unit_in(remarks)
    if not (hint or name) and measure_in(remarks) == "ratio":
        hint = "ratio"
    unit = units.depth_unit(values, stated, expected, source, could_be_ratio=not name, hint=hint)
    depths_to_fractions(rows, names, unit, bool(options.depth_unit))
    reason = "" if stated else " (from the radii)" if expected else " (assumed, from their size)"
    spelled = units.spelled(unit)
    averaged = "" if "error" in names else "; two-sided errors averaged"
    if is_flux(name):
        reason += f", taking '{name}' for a transit's depth"
    return f"Depths {spelled}{reason}{averaged}."


def depths_to_fractions(
    rows: pd.DataFrame, names: dict[str, str], unit: str, overrules: bool = False
) -> None:
    """The errors are in the depths' unit, unless their name has one and it is not overruled."""
    values, errors = rows["depth"].to_numpy(), rows["error"].to_numpy()
    own = units.depth_unit_in(names.get("error", names.get("error_low", "")))
    if unit == "ratio":
        errors = errors * units.DEPTHS[own or "fraction"]
    rows["depth"] = units.as_fraction(values, unit)
    rows["error"] = units.error_as_fraction(
        values, errors, own if own and not overrules and unit != "ratio" else unit
    )
