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
_AXES = (
    r"raman ?shift( \d+)?",
    r"(wave( ?lengths?)?|wvl|wl|lambda|λ)( \d+)?",
    r"wave ?numbers?( \d+)?",
    r"pixels?|chan",
)
_BACKGROUND = r"dark|background|bkg|bg|reference|ref|baseline"
_RAW = (
    r"sample|target|scope|raw|data|signal|spectrum|scan|counts?|dn|norm|rad|irr|irrad|intensity"
    r"|unitless|arb|units?|mode|for"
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
    text = words(name)
    return next((n for n, axis in enumerate(_AXES) if re.fullmatch(axis, text)), len(_AXES))


def _parts(name: str) -> list[str]:
    """Its words and numbers, without units. Parentheses may hold more, as in "Rad. (Ref.)"."""
    text = re.sub(r"\[.*\]|\ba\.?u\b|\b(100|0) ?%t", "", plain(name))
    return re.findall(r"[^\W\d_]+|\d+", text)


def is_background(name: str) -> bool:
    """Whether it names a dark or a reference. "Dark chocolate" and "Reference 2" are samples."""
    text, other = " ".join(_parts(name)), f"{_RAW}|{_BACKGROUND}|white|current"
    is_named = re.fullmatch(rf"(({other}) )*({_BACKGROUND})( ({other}))*", text)
    return bool(is_named) and not text.endswith("sample")


def _quantity(name: str) -> list[str]:
    """What numbered columns of one kind have in common."""
    return [part for part in _parts(name) if not part.isdecimal()]


def _role(name: str) -> _Role:
    if names_axis(name):
        return _Role.AXIS
    if is_background(name):
        return _Role.BACKGROUND
    parts = _quantity(name)
    known = f"{_RAW}|{_RESULT}|{_BACKGROUND}"
    rest = [part for part in parts if not re.fullmatch(known, part)]
    if rest and all(re.fullmatch(rf"{ERROR}|errors?|dev|stdev", part) for part in rest):
        # "Sample E" and "Std 1" are samples.
        return _Role.ERROR if rest != ["e"] and parts == _parts(name) else _Role.SAMPLE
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
        samples = [n for n in samples if roles[n] == best]
        if best > _Role.RAW or has_background:
            # Programs put their result last.
            samples = [n for n in samples if _quantity(header[n]) == _quantity(header[samples[-1]])]
        ordinate = ordinate_in(header[samples[-1]])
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
