"""Which names are channels, and whether a sheet's spectra run along its rows or its columns."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.axes import unit_in, unit_named
from retrieval.support.errors import InputError
from retrieval.support.names import plain
from retrieval.tables.sheets import Sheet

FEWEST_CHANNELS = 3
_CHANNEL = re.compile(
    r"(?P<prefix>\D*?)(?P<number>(?:(?<![^ ])-)?\d+(?:[.,]\d{3})*(?:[.,]\d+)?(?:e[+-]?\d+)?)"
    r"(?P<suffix>\D*(?:-1\W?|1/cm\W?)?)"
)
_THOUSANDS = re.compile(r"(?<=\d)[ '](?=\d{3})")
_AXIS_NAME = re.compile(
    r"(wave|wvl|wl\b|wl_|lambda|λ|energy|freq|raman.?shift|channel|pixel|band\b|m/z)", re.IGNORECASE
)
_THING = r"sample|planet|target|spectrum|specimen|file|probe|muestra|[eé]chantillon"
_IDENTIFIER = r"id|identifier|name|no\.?|nr\.?|num|number|#|code|barcode|ref|reference"
# "NO" is a gas, and a "reference" alone is a label, but "Lab ref" and "Tube no" are names.
_SAMPLE_NAME = re.compile(
    rf"(?i)({_THING})[ _.-]?({_IDENTIFIER})?|(.+[ _.-])?(id|identifier|name|code|barcode)"
    rf"|(lab|lot|batch|tube|vial|serial|job)[ _.-]?({_IDENTIFIER})|(?-i:[Nn]o\.?)|nr\.?|number|#|"
)
_YEARS = 1950, 2100


class Channels(NamedTuple):
    """Where the channels are among some names, their centres in that order, and their affixes."""

    positions: np.ndarray
    centres: np.ndarray
    affixes: tuple[str, str]

    @property
    def unit(self) -> str:
        return unit_in(" ".join(self.affixes))

    @property
    def ordered(self) -> bool:
        steps = np.diff(self.centres)
        return bool((steps > 0).all() or (steps < 0).all())

    @property
    def starts_evenly(self) -> bool:
        """Whether they are ordered from the first name on, with a first step like the second."""
        first, second = np.diff(self.centres[:3])
        return self.positions[0] == 0 and self.ordered and 0.2 < first / second < 5

    @property
    def counting(self) -> bool:
        """Whether they read 0, 1, 2 ... or 1, 2, 3 ..., as numbered samples do."""
        return self.centres[0] in (0, 1) and bool((np.diff(self.centres) == 1).all())

    def includes(self, names: Sequence[str], labels: Sequence[str]) -> np.ndarray:
        """Which of these names are numbers with the same affixes."""
        return np.isin(np.arange(len(names)), list(_families(names, labels)[self.affixes]))


def names_samples(name: str) -> bool:
    """Whether a column so named says which sample a row is."""
    return bool(_SAMPLE_NAME.fullmatch(name))


def _families(names: Sequence[str], labels: Sequence[str]) -> dict[tuple[str, str], dict[int, str]]:
    """For each prefix and suffix, the number in each name that has them, by its position."""
    excluded = set(map(plain, labels))
    families: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for position, name in enumerate(map(plain, names)):
        if name not in excluded and (match := _CHANNEL.fullmatch(_THOUSANDS.sub("", name))):
            prefix, suffix = (match[part].strip(" _()[]") for part in ("prefix", "suffix"))
            families[prefix, unit_named(suffix) or suffix][position] = match["number"]
    return families


def find_channels(names: Sequence[str], labels: Sequence[str] = ()) -> list[Channels]:
    """The largest set of names that are numbers with one prefix and unit; several if they tie."""
    families = _families(names, labels)
    most = max([FEWEST_CHANNELS, *map(len, families.values())])
    largest = [
        _without_strays(
            Channels(np.array(list(numbers)), _centres(list(numbers.values())), affixes)
        )
        for affixes, numbers in families.items()
        if len(numbers) == most
    ]
    return [channels for channels in largest if not any(channels.affixes)] or largest


def _without_strays(channels: Channels) -> Channels:
    """Labels may be named by bare numbers too, such as the years of earlier assays."""
    positions, centres, affixes = channels
    for _ in ("first columns", "last columns"):
        if not any(affixes):
            count = next((n for n in (3, 2, 1) if _are_strays(centres[:n], centres[n:])), 0)
            positions, centres = positions[count:][::-1], centres[count:][::-1]
    return Channels(positions, centres, affixes)


def _are_strays(leading: np.ndarray, rest: np.ndarray) -> bool:
    """Whether whole numbers in front of an ordered axis cannot be channels of it."""
    if len(rest) < 5 or (leading % 1).any():
        return False
    direction, steps = np.sign(np.diff(rest)), np.abs(np.diff(rest))
    if max((direction > 0).mean(), (direction < 0).mean()) < 0.8:
        return False
    distance = np.abs(leading[:, None] - rest).min(1)
    is_far = distance > 10 * np.median(steps)
    is_year = (_YEARS[0] <= leading) & (leading <= _YEARS[1])
    is_ordinal = (leading < 10) & (rest.min() >= 100)
    is_in_order = np.sign(rest[0] - leading) == np.median(direction)
    # A lone band may well follow far behind the others, and a forgotten channel fills a gap.
    is_off_grid = (distance < 0.75 * steps.min()) & (leading != rest[0])
    strays = np.where(
        is_in_order, is_far & (is_year | is_ordinal), is_far | (is_year & is_off_grid)
    )
    return bool(strays.all())


def _centres(numbers: list[str]) -> np.ndarray:
    """1,100 or 1.100 is a thousand where other names show it, and the axis is no rougher for it."""
    readings = [_last_mark_decimal(numbers)]
    for mark, other in (".,", ",."):
        grouped = re.compile(rf"-?([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d{{1,3}})([{mark}]\d+)?")
        shown = any(mark in number or re.fullmatch(r"\d{3}", number) for number in numbers)
        if shown and all(map(grouped.fullmatch, numbers)):
            values = [float(number.replace(other, "").replace(mark, ".")) for number in numbers]
            readings.insert(0, np.array(values))
    return min(readings, key=_roughness)


def _last_mark_decimal(numbers: list[str]) -> np.ndarray:
    return np.array([float(re.sub(r"[.,](?=.*[.,])", "", n).replace(",", ".")) for n in numbers])


def _roughness(centres: np.ndarray) -> tuple[int, float]:
    """How often the axis turns back, and then the largest step's share of them all."""
    steps = np.diff(centres)
    turns = np.count_nonzero(np.diff(np.sign(steps)))
    return int(turns), float(np.abs(steps).max() / (np.abs(steps).sum() or 1))


def axis_column(sheet: Sheet, labels: Sequence[str]) -> int | None:
    """The column that the channels run down, or None if they run across the header."""
    named = [n for n, name in enumerate(sheet.header) if _AXIS_NAME.match(name)]
    if len(named) == 1 and named != [0]:
        across = max((len(found.positions) for found in find_channels(sheet.header)), default=0)
        # Beside channels in the header, a column such as "energy" is a label.
        if not across or (not sheet.header[0] and across <= len(sheet.lines)):
            down = find_channels(sheet.text(named[0]))
            if down and down[0].ordered:
                return named[0]
    return 0 if _first_column_is_axis(sheet, labels) else None


def _first_column_is_axis(sheet: Sheet, labels: Sequence[str]) -> bool:
    corner = sheet.header[0]
    across = next(iter(find_channels(sheet.header, labels)), None)
    if across is not None and across.positions[0] == 0:
        return False
    names_axis = _AXIS_NAME.match(corner) or unit_named(corner.strip("()[]"))
    beside = across is not None and across.ordered and len(sheet.header) - len(across.positions) > 1
    if beside and not names_axis:
        return False  # Labels stand beside the channels, so the first column is one of them.
    down = next(iter(find_channels(sheet.text(0), labels)), None)
    if names_axis:
        # It may still be a label, such as "energy", in front of the channels.
        return across is None or (down is not None and down.ordered and corner not in labels)
    if down is None or not down.ordered or (down.affixes[0] and not names_samples(corner)):
        return False
    labelled = len(down.positions) < len(sheet.lines)
    if across is None or not across.ordered:
        return labelled or not (corner and names_samples(corner))
    # Both could be an axis: samples are often numbered too.
    if (labelled or not corner) and across.counting != down.counting:
        return across.counting
    if labelled or corner:
        return labelled and across.counting
    if down.counting:
        return False
    raise InputError(
        f"{sheet.source}: both the header and the first column could be the wavelengths. Name the "
        "first column 'wavelength' or 'sample', whichever it holds."
    )
