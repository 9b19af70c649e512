"""From a sheet to a frame with a column for each role, still in the file's units."""

import re

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.tables.numbers import MISSING
from retrieval.tables.sheets import Sheet
from retrieval.transit.observations import columns as kinds

_TEXT_ROLES = ("instrument", "order", "flag")


def read_points(sheet: Sheet, given: str = "") -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The rows, the name of each role's column, and notes. ``given`` is the user's roles."""
    roles = find_roles(sheet, given)
    names = {role: sheet.header[number] for role, number in roles.items()}
    for role in names.keys() & {"depth", "error", "error_low"}:
        if any(cell.endswith("%") for cell in sheet.text(roles[role])):
            names[role] += " [%]"
    rows = pd.DataFrame(
        {
            role: sheet.text(n) if role in _TEXT_ROLES else sheet.numbers(n)
            for role, n in roles.items()
        }
    ).rename(columns={"ratio": "depth"})
    if "wavelength" not in rows:
        rows["wavelength"] = (rows["low"] + rows["high"]) / 2
    if "error" not in rows:
        rows["error"] = (rows["error_low"].abs() + rows["error_high"].abs()) / 2
    rows = rows.assign(**{role: "" for role in _TEXT_ROLES if role not in rows})
    if given or not _has_exotedrf_limbs(sheet) or np.isnan(sheet.numbers("dppm2")).all():
        return rows, names, []
    rows["depth"] = (rows["depth"] + sheet.numbers("dppm2")) / 2
    rows["error"] = np.hypot(rows["error"], sheet.numbers("dppm2_err")) / 2
    return rows, names, ["There are two limbs, dppm and dppm2: their mean is the planet's depth."]


def _has_exotedrf_limbs(sheet: Sheet) -> bool:
    """Each is the depth of a whole disc with that limb's radius."""
    return all(map(sheet.find, ("dppm", "dppm2", "dppm2_err")))


def find_roles(sheet: Sheet, given: str) -> dict[str, int]:
    """The column for each role: as the user gives them, or by their names, or by their values."""
    if given:
        return kinds.roles_as_given(given, len(sheet.columns), sheet.source)
    texts = [pd.Series(sheet.text(n)).str.casefold() for n in range(len(sheet.columns))]
    # An empty column says nothing, whatever its name.
    header = [
        "" if t.isin(MISSING).all() else name for name, t in zip(sheet.header, texts, strict=True)
    ]
    named = kinds.roles_by_name(header)
    _refuse_emission(sheet, header, named)
    _refuse_limbs(sheet, header)
    for role in ("wavelength", "depth", "ratio", "error"):
        if len(named.get(role, ())) > 1:
            names = listing(header[n] for n in named[role])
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


def _refuse_emission(sheet: Sheet, header: list[str], named: dict[str, list[int]]) -> None:
    """A transit's file may also have an eclipse's columns, or mention one in passing."""
    depths = " ".join(header[n] for n in named.get("depth", []))
    if re.search("(?i)^tr_|transit", depths) and not kinds.says_emission(depths):
        return
    names = " ".join(header)
    described = f"{names} {sheet.remarks}"
    if kinds.says_emission(names if re.search("(?i)transit|transm", described) else described):
        raise InputError(
            f"{sheet.source} is an emission spectrum, going by its header, and only transits are "
            "modelled. If it is of a transit after all, say what it holds with --columns."
        )


def _refuse_limbs(sheet: Sheet, header: list[str]) -> None:
    """Codes differ on whether a limb's depth is that of half the planet, so none is assumed."""
    limbs = kinds.limbs_in(header)
    if len(limbs) != 2 or _has_exotedrf_limbs(sheet):
        return
    # Rp/Rs and its square are not two limbs, and their sizes show it.
    first, second = (np.nanmedian(sheet.numbers(n)) for n in limbs)
    if first < 1.5 * second and second < 1.5 * first:
        raise InputError(
            f"{sheet.source} seems to have two limbs, {' and '.join(header[n] for n in limbs)}, "
            "and the model has one atmosphere. Give the whole planet's depth, or choose a column "
            "with --columns."
        )
