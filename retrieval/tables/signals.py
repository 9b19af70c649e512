"""Which columns beside an axis are samples, and which are darks, references or raw counts."""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from retrieval.support.errors import InputError
from retrieval.support.names import listing, plain
from retrieval.tables.columns import ERROR, axis_unit_in, words
from retrieval.tables.ordinates import INTENSITY, ordinate_in
from retrieval.tables.sheets import Sheet

# Where a file has several axes, the first of these is taken.
_AXES = (r"raman ?shift", r"wave( ?lengths?)?|wvl|wl|lambda|λ", r"wave ?numbers?", r"pixels?|chan")
_BACKGROUND = r"dark|background|bkg|bg|reference|ref|baseline"
_RAW = (
    r"sample|target|scope|raw|data|signal|spectrum|scan|counts?|dn|norm|rad|irr|irrad|intensity"
    r"|unitless|a|u|au|arb|units?"
)
_RESULT = (
    r"abs|absorbance|refl|reflect|reflectance|reflection|transmittance|transmission|r|t|tr|tgt"
    r"|kubelka|munk|log|percent|processed|corrected|subtracted|absolute|irradiance"
)


class _Role(IntEnum):
    """What a column's name says. Of the last three, a later one is computed from an earlier one."""

    AXIS, BACKGROUND, ERROR, SAMPLE, RAW, PROCESSED, RATIO = range(7)


class Signals(NamedTuple):
    """The columns to read. ``names`` is empty where they are named for what they measure."""

    axis: int
    unit: str
    samples: list[int]
    names: list[str]
    ordinate: str
    notes: tuple[str, ...]


def names_axis(name: str) -> bool:
    return _axis_rank(name) < len(_AXES)


def _axis_rank(name: str) -> int:
    text = re.sub(r" \d+$", "", words(name))
    return next((n for n, axis in enumerate(_AXES) if re.fullmatch(axis, text)), len(_AXES))


def is_background(name: str) -> bool:
    """Whether it names a dark or a reference. "Dark chocolate" and "Reference 2" are samples."""
    text = " ".join(re.findall(r"[^\W_]+", re.sub(r"\[.*\]|(100|0) ?%t", "", plain(name))))
    other = f"{_RAW}|{_BACKGROUND}|white|current"
    is_named = re.fullmatch(rf"(({other}) )*({_BACKGROUND})( ({other}))*", text)
    return bool(is_named) and not re.search(r"\b(a|u|sample)$", text.removesuffix(" a u"))


def _role(name: str) -> _Role:
    if names_axis(name):
        return _Role.AXIS
    if is_background(name):
        return _Role.BACKGROUND
    parts = re.findall(r"[^\W\d_]+", re.sub(r"\[.*\]", "", plain(name)))
    known = f"{_RAW}|{_RESULT}|{_BACKGROUND}"
    rest = [part for part in parts if not re.fullmatch(known, part)]
    if rest and all(re.fullmatch(rf"{ERROR}|errors?|dev|stdev", part) for part in rest):
        return _Role.ERROR if rest != ["e"] else _Role.SAMPLE
    if rest:
        return _Role.SAMPLE
    if ordinate_in(name) not in ("", INTENSITY):
        return _Role.RATIO
    if re.search("processed|corrected|subtracted|irradiance", " ".join(parts)):
        return _Role.PROCESSED
    is_raw = any(len(part) > 2 and re.fullmatch(_RAW, part) for part in parts)
    return _Role.RAW if is_raw else _Role.SAMPLE


def find_signals(sheet: Sheet, axis: int, others: Sequence[int]) -> Signals:
    """Choose among the ``others``, which stand beside the column that holds an ``axis``."""
    header = sheet.header
    roles = {n: _role(header[n]) for n in others}
    axes = [axis, *(n for n in others if roles[n] == _Role.AXIS)]
    if names_axis(header[axis]):
        axis = min(axes, key=lambda n: _axis_rank(header[n]))
    for n in axes:
        is_alike = _axis_rank(header[n]) == _axis_rank(header[axis])
        if is_alike and not sheet.columns[n].equals(sheet.columns[axis]):
            raise InputError(
                f"{sheet.source} has several columns '{header[n]}' that differ. Put its spectra on "
                "one axis, or each in a file of its own."
            )
    samples = [n for n in others if roles[n] >= _Role.SAMPLE]
    samples = [n for n in samples if not sheet.columns[n].equals(sheet.columns[axis])]
    if not samples:
        held = listing(header[n] for n in others)
        raise InputError(f"{sheet.source} has wavelengths but no sample's spectrum. It has {held}.")
    best, is_named = max(roles[n] for n in samples), _Role.SAMPLE in map(roles.get, samples)
    has_background = _Role.BACKGROUND in roles.values()
    ordinates = [ordinate_in(header[n]) for n in samples]
    if not is_named:
        ordinate = next(ordinate_in(header[n]) for n in samples if roles[n] == best)
        samples = [n for n in samples if roles[n] == best and ordinate_in(header[n]) == ordinate]
        if best == _Role.RAW and has_background:
            ordinate = INTENSITY
    elif (
        best > _Role.RAW
        or (has_background and any(_is_lone_raw(header[n]) for n in samples))
        or len(set(ordinates) - {""}) > 1
    ):
        raise InputError(
            f"{sheet.source}: its columns {listing(header[n] for n in samples)} seem to hold "
            "different quantities. Keep the spectrum's only, or name each column for its sample."
        )
    else:
        ordinate = ordinates[0] if len(set(ordinates)) == 1 else ""
    names = [header[n] for n in samples]
    left_out = dict.fromkeys(header[n] for n in others if n not in samples and n not in axes)
    return Signals(
        axis,
        axis_unit_in(header[axis]),
        samples,
        names if is_named or len(set(names)) > 1 else [],
        ordinate,
        (f"Columns that are not samples: {listing(left_out)}",) if left_out else (),
    )


def _is_lone_raw(name: str) -> bool:
    """As "Sample" is beside "Dark", and "Sample 1" is not."""
    return _role(name) == _Role.RAW and not re.search(r"\d", name)
