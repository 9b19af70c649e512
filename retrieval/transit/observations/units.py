"""The units of an observation's columns: as stated, or else the only ones that make sense."""

import re

import numpy as np

from retrieval.axes import convert
from retrieval.support.errors import InputError
from retrieval.support.names import find_name
from retrieval.tables.columns import axis_unit_in

# In these, a larger number is a shorter wavelength.
INVERSE = ("cm-1", "eV", "keV")
WAVELENGTHS = ("um", "nm", "angstrom", "mm", "m", *INVERSE)
DEPTHS = {"fraction": 1.0, "percent": 1e-2, "ppt": 1e-3, "ppm": 1e-6, "ratio": np.nan}
WIDTHS = {"full": 1.0, "half": 2.0}

_OBSERVABLE, _USUAL = (0.1, 50.0), (0.2, 30.0)  # µm
_DEPTH_TOLERANCE = 2.0
# Transits block up to 10%. Small numbers are fractions in every retrieval code's files.
_USUAL_DEPTHS = {
    "fraction": (0, 0.1),
    "percent": (0.05, 10),
    "ppm": (10, 1e5),
    "ratio": (0.05, 0.5),
}
_DEPTH_SPELLINGS = {
    "ppm": r"ppm",
    "ppt": r"\bppt\b",
    "percent": r"(?<!\d)(?<!\d )%|percent|(?<![a-z])pct",
    "fraction": r"fraction",
}


def wavelength_unit_in(name: str) -> str:
    # Only in a wavelength's name can these be nothing but units.
    short = re.search(r"[\s_(\[,](aa?|mm?)($|[\s_)\],])", name.casefold())
    unit = axis_unit_in(name) or (short[1] if short else "")
    return {"µm": "um", "Å": "angstrom", "aa": "angstrom", "a": "angstrom"}.get(unit, unit)


def depth_unit_in(text: str) -> str:
    """The one unit that the text names, or else ""."""
    said = [
        unit for unit, pattern in _DEPTH_SPELLINGS.items() if re.search(pattern, text.casefold())
    ]
    return said[0] if len(said) == 1 else ""


def wavelength_unit(
    values: np.ndarray, stated: str, source: str, could_be_wavenumbers: bool = False
) -> str:
    """The stated unit, if transits are observed there, or else the only one that is usual."""

    def lie_within(unit: str, shortest: float, longest: float) -> bool:
        microns = convert(values, unit, "um")
        return bool(shortest <= microns.min() and microns.max() <= longest)

    low, high = values.min(), values.max()
    if stated:
        unit = find_name(stated.replace("µ", "u"), WAVELENGTHS, "wavelength unit")
        if lie_within(unit, *_OBSERVABLE):
            return unit
        raise InputError(
            f"{source} has wavelengths from {low:.3g} to {high:.3g} {unit}, but transits are "
            f"observed from {_OBSERVABLE[0]:g} to {_OBSERVABLE[1]:g} um. If the unit is wrong, "
            f"give the right one with --wavelength-unit ({', '.join(WAVELENGTHS)})."
        )
    if lie_within("um", *_USUAL):
        return "um"
    units = ["nm", "angstrom", "m", "cm-1"] if could_be_wavenumbers else ["nm", "angstrom", "m"]
    fitting = [unit for unit in units if lie_within(unit, *_USUAL)]
    if len(fitting) != 1:
        raise InputError(
            f"{source} does not say what unit its wavelengths of {low:.4g} to {high:.4g} are in. "
            f"Give it with --wavelength-unit ({', '.join(fitting or WAVELENGTHS)})."
        )
    return fitting[0]


def as_fraction(values: np.ndarray, unit: str) -> np.ndarray:
    return values * np.abs(values) if unit == "ratio" else values * DEPTHS[unit]


def error_as_fraction(values: np.ndarray, errors: np.ndarray, unit: str) -> np.ndarray:
    """For Rp/Rs, half the range of the squares: 2 r e, but never less than e^2 as r nears zero."""
    if unit != "ratio":
        return errors * DEPTHS[unit]
    return np.where(np.abs(values) < errors, values**2 + errors**2, 2 * np.abs(values) * errors)


def _is_possible(depth: np.ndarray) -> bool:
    return bool(1e-6 < depth < 1)


def depth_unit(
    values: np.ndarray,
    stated: str,
    expected: float | None,
    source: str,
    *,
    could_be_ratio: bool = False,
    hint: str = "",
) -> str:
    """The stated unit, checked against the planet's ``expected`` depth, or the one that fits it.

    A ``hint`` from the file's remarks settles a tie, and makes one where it contradicts their size.
    """
    level = np.median(values)
    if level <= 0:
        raise InputError(f"{source}: the median depth is {level:g}. A transit's is positive.")
    units = [unit for unit in _USUAL_DEPTHS if unit != "ratio" or could_be_ratio]
    if stated:
        units = [find_name(stated.replace("%", "percent"), list(DEPTHS), "depth unit")]
    if expected is not None:
        fitting = [
            unit
            for unit in units
            if 1 / _DEPTH_TOLERANCE < as_fraction(level, unit) / expected < _DEPTH_TOLERANCE
        ]
        if not fitting:
            read = f"{1e6 * as_fraction(level, units[0]):,.0f} ppm" if stated else f"{level:.4g}"
            raise InputError(
                f"{source}: the median depth is {read}, but this planet and star give "
                f"{1e6 * expected:,.0f} ppm. Check --planet-radius (Jupiters), --star-radius "
                "(Suns) and --depth-unit, and that the spectrum is of a transit, not an eclipse."
            )
    elif stated:
        if not _is_possible(as_fraction(level, units[0])):
            raise InputError(
                f"{source}: a median depth of {level:.4g} ({units[0]}) is that of no planet. If "
                "the unit is wrong, give the right one with --depth-unit."
            )
        fitting = units
    else:
        fitting = [u for u in units if _USUAL_DEPTHS[u][0] <= level < _USUAL_DEPTHS[u][1]]
        if hint and hint not in fitting and _is_possible(as_fraction(level, hint)):
            fitting, hint = [*fitting, hint], ""
    if hint in fitting:
        return hint
    if len(fitting) != 1:
        raise InputError(
            f"{source} does not say what its depths of about {level:.4g} are. Give --depth-unit "
            f"({', '.join(fitting or DEPTHS)})"
            + (", or --star-radius and --planet-radius." if expected is None else ".")
        )
    return fitting[0]


def width_kind(
    wavelength: np.ndarray, width: np.ndarray, series: np.ndarray, convention: str, source: str
) -> str:
    """Full or half: whichever makes neighbours within a series meet, or else the convention."""
    order = np.lexsort((wavelength, series))
    steps, reach = np.diff(wavelength[order]), (width[order][1:] + width[order][:-1]) / 2
    pairs = (np.diff(series[order]) == 0) & (steps > 0) & np.isfinite(reach)
    ratios = reach[pairs] / steps[pairs]
    meeting = {kind: (np.abs(ratios * factor - 1) < 0.15).sum() for kind, factor in WIDTHS.items()}
    best = max(meeting, key=lambda kind: meeting[kind])
    if meeting[best] > (0.8 if convention else 0.5) * len(ratios):
        return best
    if convention:
        return convention
    if len(ratios) and np.median(ratios) > 0.6:  # As half widths, most would overlap.
        return "full"
    raise InputError(
        f"{source} does not say whether its widths are half or full, and its bins meet under "
        "neither reading. Give --widths half or --widths full."
    )


def spelled(unit: str) -> str:
    """A depth's unit, as it follows "Depths" in a sentence."""
    return {"ratio": "as Rp/Rs", "fraction": "as fractions"}.get(unit, f"in {unit}")
