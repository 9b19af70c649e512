"""From files to one checked observation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.tables.sheets import Sheet
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.observations import columns as kinds
from retrieval.transit.observations.agreement import check_agreement
from retrieval.transit.observations.converting import Options, convert_depths, convert_wavelengths
from retrieval.transit.observations.files import read_columns
from retrieval.transit.observations.observation import Observation
from retrieval.transit.observations.points import find_roles, read_points
from retrieval.transit.observations.screening import check_values, usable_rows, without_failed_fits
from retrieval.transit.observations.wide import read_one_row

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
        wavelength_unit: um, nm, angstrom, mm, m or cm-1.
        depth_unit: fraction, percent, ppt, ppm or ratio (Rp/Rs).
        widths: half or full.

    Raises:
        InputError: for an emission spectrum, an impossible value, files that disagree far beyond
            their errors, or whatever is ambiguous.
    """
    sources = list(spectra) if isinstance(spectra, list | tuple) else [spectra]
    if not sources:
        raise InputError("Give at least one spectrum.")
    expected = expected_depth(star_radius, planet_radius)
    given = columns, wavelength_unit, depth_unit, widths
    options = [
        _per_file(name, v, len(sources)) for name, v in zip(Options._fields, given, strict=False)
    ]
    frames: list[pd.DataFrame] = []
    notes = []
    for source, *own in zip(sources, *options, strict=True):
        path = source if isinstance(source, pd.DataFrame) else Path(source)
        frame, said = _interpret(read_one_row(path) or read_columns(path), Options(*own), expected)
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
    check_agreement(observation)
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
            return bool(find_roles(sheet, ""))
    return False


def may_be_observation(path: Path) -> bool:
    """Whether a file that failed to read as an observation was probably meant as one."""
    with suppress(InputError):
        sheet = read_columns(path)
        if any(header := sheet.header):
            roles = kinds.roles_by_name(header).keys()
            is_flux = not roles & {"error", "error_low"} and any(map(kinds.is_flux, header))
            has_depths = bool(roles & {"depth", "ratio", "error", "error_low"}) and not is_flux
            return has_depths or kinds.says_emission(sheet.remarks) or is_observation(path)
        remarks = sheet.remarks.splitlines()
        return 3 <= len(header) <= 6 and all(line.strip()[:1] in "#" for line in remarks)
    return False


def _per_file(name: str, value: Choice, count: int) -> list[str]:
    values = [value] if isinstance(value, str) else list(value or [""])
    if len(values) not in (1, count):
        option = name.replace("_", "-")
        raise InputError(f"Give --{option} once, or once for each of the {count} files.")
    return ["" if v.casefold() == "auto" else v for v in values] * (count // len(values))


def _interpret(
    sheet: Sheet, options: Options, expected: float | None
) -> tuple[pd.DataFrame, list[str]]:
    """A file's usable points in the product's units, and what to say about them."""
    if (planet := sheet.find("planet", "pl_name")) and len(set(sheet.text(planet)) - {""}) > 1:
        raise InputError(
            f"{sheet.source} has the points of several planets. Keep those of one, or fit them all "
            "with 'retrieval survey'."
        )
    rows, names, said = read_points(sheet, options.columns)
    rows, dropped = usable_rows(rows, sheet)
    said += [convert_wavelengths(rows, names, sheet.remarks, options, sheet.source)]
    said += [convert_depths(rows, names, sheet.remarks, options, expected, sheet.source)]
    check_values(rows, sheet.source, sheet.place)
    rows, odd = without_failed_fits(rows)
    layout = "" if any(sheet.header) else f", with the columns {', '.join(names)}"
    return rows, [" ".join([f"{sheet.source}: {len(rows)} points{layout}.", *said, *dropped, *odd])]
