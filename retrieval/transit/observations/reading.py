"""From files to one checked observation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.numbers import MISSING
from retrieval.tables.sheets import Sheet
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.observations import columns as kinds
from retrieval.transit.observations.converting import Options, convert_depths, convert_wavelengths
from retrieval.transit.observations.files import read_columns
from retrieval.transit.observations.observation import Observation
from retrieval.transit.observations.screening import check_values, usable_rows, without_failed_fits

Spectrum: TypeAlias = PathLike | pd.DataFrame
Choice: TypeAlias = str | Sequence[str] | None

MOST_INSTRUMENTS = 12


def read_observation(
    spectra: Spectrum | Sequence[Spectrum],
    *,
    star_radius: float | None = None,
    planet_radius: float | None = None,
    columns: Choice = None,
    wavelength_unit: Choice = None,
    depth_unit: Choice = None,
    widths: Choice = None,
) -> Observation:
    """Read one planet's transit spectrum from one file or several, each an instrument.

    The last four arguments overrule the files. Each is one value for all, or a list with one for
    each file, where "auto" leaves that file to be understood.

    Args:
        spectra: files or DataFrames.
        star_radius: in Suns. With ``planet_radius``, it checks the depths' unit, or finds it.
        planet_radius: in Jupiters.
        columns: what each holds, as in "wavelength,width,depth,error".
        wavelength_unit: um, nm, angstrom, mm or m.
        depth_unit: fraction, percent, ppt, ppm or ratio (Rp/Rs).
        widths: half or full.

    Raises:
        InputError: for an emission spectrum, an impossible value, or whatever is ambiguous.
    """
    sources = list(spectra) if isinstance(spectra, list | tuple) else [spectra]
    if not sources:
        raise InputError("Give at least one spectrum.")
    expected = expected_depth(star_radius, planet_radius)
    given = columns, wavelength_unit, depth_unit, widths
    options = [
        _per_file(name, v, len(sources)) for name, v in zip(Options._fields, given, strict=True)
    ]
    frames: list[pd.DataFrame] = []
    notes = []
    for source, *own in zip(sources, *options, strict=True):
        path = source if isinstance(source, pd.DataFrame) else Path(source)
        frame, said = _interpret(read_columns(path), Options(*own), expected)
        stem = "spectrum" if isinstance(path, pd.DataFrame) else path.stem
        if any(frame[["wavelength", "depth"]].equals(f[["wavelength", "depth"]]) for f in frames):
            raise InputError(f"{stem} is given twice, which would halve its variance.")
        if len(sources) > 1 or frame["instrument"].nunique() == 1:
            taken = {name for earlier in frames for name in earlier["file"]}
            stem = f"{stem}_{len(frames) + 1}" if stem in taken else stem
            several = frame["instrument"].nunique() > 1
            frame["instrument"] = stem + "_" + frame["instrument"] if several else stem
        elif frame["instrument"].str.fullmatch(r"[\d.]*").any():  # A bare number is no name.
            frame["instrument"] = stem + "_" + frame["instrument"]
        frames.append(frame.assign(file=stem))
        notes += said
    points = pd.concat(frames)
    names = ("wavelength", "width", "depth", "error", "instrument")
    observation = Observation.from_arrays(*(points[name].to_numpy() for name in names))
    if len(observation.instruments) > MOST_INSTRUMENTS:
        raise InputError(
            f"There are {len(observation.instruments)} instruments, and the limit is "
            f"{MOST_INSTRUMENTS}. Merge files, or skip their column with --columns."
        )
    return replace(observation, notes=tuple(notes))


def expected_depth(star_radius: float | None, planet_radius: float | None) -> float | None:
    if star_radius is None and planet_radius is None:
        return None
    if star_radius is None or planet_radius is None:
        raise InputError("Give both --star-radius and --planet-radius, or neither.")
    if not (0 < star_radius < np.inf and 0 < radius_ratio(planet_radius, star_radius) < 1):
        raise InputError(
            "The radii must be positive, the planet's in Jupiters and the star's in Suns, and the "
            "planet smaller than its star."
        )
    return radius_ratio(planet_radius, star_radius) ** 2


def is_observation(path: Path) -> bool:
    """Whether a file is one spectrum with errors, as opposed to a table of spectra."""
    with suppress(InputError):
        sheet = read_columns(path)
        if any(header := sheet.header):
            named = kinds.is_complete(kinds.roles_by_name(header))
            return named or (
                kinds.names_a_spectrum(header) and kinds.says_emission(" ".join(header))
            )
        # A table's header of names would have been passed over as a remark.
        if all(line.strip()[:1] in "#" for line in sheet.remarks.splitlines()):
            return bool(_roles(sheet, ""))
    return False


def _per_file(name: str, value: Choice, count: int) -> list[str]:
    values = [value] if isinstance(value, str) else list(value or [""])
    if len(values) not in (1, count):
        option = name.replace("_", "-")
        raise InputError(f"Give --{option} once, or once for each of the {count} files.")
    return ["" if v.casefold() == "auto" else v for v in values] * (count // len(values))


def _roles(sheet: Sheet, given: str) -> dict[str, int]:
    if given:
        return kinds.roles_as_given(given, len(sheet.columns), sheet.source)
    texts = [pd.Series(sheet.text(n)).str.casefold() for n in range(len(sheet.columns))]
    named = kinds.roles_by_name(sheet.header, [text.isin(MISSING).all() for text in texts])
    header = " ".join(sheet.header)
    # Remarks on a transit may mention an eclipse in passing.
    described = header + sheet.remarks
    if kinds.says_emission(header if re.search("(?i)transit|transm", described) else described):
        raise InputError(
            f"{sheet.source} is an emission spectrum, going by its header, and only transits are "
            "modelled. If it is of a transit after all, say what it holds with --columns."
        )
    for role in ("wavelength", "depth", "ratio", "error"):
        if len(named.get(role, ())) > 1:
            names = listing(sheet.header[n] for n in named[role])
            raise InputError(f"{sheet.source}: the {role} could be {names}. Choose with --columns.")
    if kinds.is_complete(named):
        return {role: numbers[0] for role, numbers in named.items()}
    if any(sheet.header):
        raise InputError(
            f"{sheet.source} needs wavelengths, depths and errors, but has "
            f"{listing(sheet.header)}. If they are there, say which with --columns, as in "
            "wavelength,skip,depth,error."
        )
    numeric = [n for n, text in enumerate(texts) if text.str.match(r"[-+.,]*\d").mean() > 0.5]
    # Beyond a column of text come labels, and a first column of 0, 1, 2 ... is row numbers.
    numeric = [n for place, n in enumerate(numeric) if n == numeric[0] + place]
    values = {n: sheet.numbers(n) for n in numeric}
    if len(values) > 3 and (np.diff(values[numeric[0]]) == 1).all() and values[numeric[0]][0] < 2:
        del values[numeric[0]]
    return kinds.roles_by_value(values, sheet.source)


def _interpret(
    sheet: Sheet, options: Options, expected: float | None
) -> tuple[pd.DataFrame, list[str]]:
    """A file's usable points in the product's units, and what to say about them."""
    roles = _roles(sheet, options.columns)
    names = {role: sheet.header[number] for role, number in roles.items()}
    for role in names.keys() & {"depth", "error", "error_low"}:
        if any(cell.endswith("%") for cell in sheet.text(roles[role])):
            names[role] += " [%]"
    text = ("instrument", "order", "flag")
    values = {
        role: sheet.text(n) if role in text else sheet.numbers(n) for role, n in roles.items()
    }
    rows = pd.DataFrame(values).rename(columns={"ratio": "depth"})
    if "wavelength" not in rows:
        rows["wavelength"] = (rows["low"] + rows["high"]) / 2
    if "error" not in rows:
        rows["error"] = (rows["error_low"].abs() + rows["error_high"].abs()) / 2
    rows = rows.assign(**{role: "" for role in text if role not in rows})
    rows, dropped = usable_rows(rows, sheet)
    said = [convert_wavelengths(rows, names, options, sheet.source)]
    said += [convert_depths(rows, names, sheet.remarks, options, expected, sheet.source)]
    check_values(rows, sheet)
    rows, odd = without_failed_fits(rows)
    layout = "" if any(sheet.header) else f", with the columns {', '.join(roles)}"
    return rows, [" ".join([f"{sheet.source}: {len(rows)} points{layout}.", *said, *dropped, *odd])]
