"""Text that an instrument's program exports: its settings, and then numbers down the columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from retrieval.axes import unit_in, unit_named
from retrieval.support.errors import InputError
from retrieval.support.names import plain
from retrieval.tables.channels import FEWEST_CHANNELS, find_channels, names_samples
from retrieval.tables.headers import named_sheet, numeric_sheet, splittings
from retrieval.tables.ordinates import INTENSITY, ordinate_in, with_ordinate
from retrieval.tables.scans import scan_table
from retrieval.tables.sheets import Sheet
from retrieval.tables.signals import find_signals, is_background, names_axis
from retrieval.tables.spectra import table_from_sheet
from retrieval.tables.table import Table
from retrieval.tables.text import find_separator, read_text

LARGEST_BYTES = 20 * 10**6
_MOST_SETTINGS = 500
_ONLY_NUMBERS = re.compile(r'(?i)[ \t"]*+[-+]?\.?\d(?:[-+.,;|"\s\de]++|nan)*+')
_SECOND_NUMBER = re.compile(r'(?i)\d[\s",;|]++[-+.\dn]')
_OCEAN, _LABSPEC = r"(?m)^>>>>>", r"(?m)^#(Acq\. time|AxisUnit)"
# Ocean Insight's Jaz names its columns by letters.
_JAZ = {"W": "Wavelength", "D": "Dark", "R": "Reference", "S": "Sample", "P": "Processed"}
_AXIS_SETTING = r"(?m)^\W*(x\W?units?|x\W?axis( mode| units?)?|axisunit\[1\]|spectro\b)(.*)"
_ORDINATE_SETTING = r"(?m)^\W*(y\W?units?|y\W?axis( mode| units?)?|measuring mode)(.*)"


def read_export(path: Path) -> Table | None:
    """Its spectra, or None if it is laid out as an ordinary table."""
    if not 0 < path.stat().st_size <= LARGEST_BYTES:
        return None
    lines = read_text(path).split("\n")
    if (first := _first_point(lines[:_MOST_SETTINGS])) is None:
        return None
    above = [line for line in lines[:first] if line.strip()]
    settings = "\n".join(above)
    if re.search(_LABSPEC, settings) and re.match(r"\t+-?\d", above[-1]):
        return _labspec_series(path, above[-1], lines[first:], settings)
    separator = find_separator(lines[first : first + 20])
    width = len(_cells(lines[first], separator))
    if not _starts_with_axis(lines[first : first + 10], separator):
        return None
    last = _last_point(lines, first)
    if not re.search(_OCEAN, settings) and _is_table(above, lines[last + 1 :], separator, width):
        return None
    sheet = _sheet(path, lines[: last + 1], first)
    _refuse_cut_short(sheet, settings, "\n".join(lines[last + 1 :]))
    return _spectra(path, *_with_header(sheet, above), settings)


def _is_point(line: str) -> bool:
    return bool(_ONLY_NUMBERS.fullmatch(line) and _SECOND_NUMBER.search(line))


def _first_point(lines: list[str]) -> int | None:
    """A setting may be a line of numbers too, but the lines after it are not."""
    is_point = {n: _is_point(line) for n, line in enumerate(lines) if line.strip()}
    flags = list(is_point.values())
    for place, number in enumerate(is_point):
        following = flags[place : place + 10]
        if flags[place] and sum(following) >= max(FEWEST_CHANNELS, len(following) - 1):
            return number
    return None


def _last_point(lines: list[str], first: int) -> int:
    """Settings may follow too, and a lone line of numbers among those is no point."""
    for number in range(len(lines) - 1, first, -1):
        if _is_point(lines[number]) and any(map(_is_point, lines[max(number - 2, first) : number])):
            return number
    return first


def _cells(line: str, separator: str) -> list[str]:
    cells = line.split() if separator == " " else line.rstrip(f"{separator} ").split(separator)
    return [cell.strip(' \t"') for cell in cells]


def _starts_with_axis(lines: list[str], separator: str) -> bool:
    leads = [_cells(line, separator)[0] for line in lines if _is_point(line)]
    return any(c.starts_evenly for c in find_channels([lead.lstrip("+") for lead in leads]))


def _is_table(above: list[str], below: list[str], separator: str, width: int) -> bool:
    """Whether the lines around the numbers are a table's header and labels, and not settings."""
    if not (rows := [_cells(line, separator) for line in above]):
        return width > 2
    if (names_axis(rows[-1][0]) or _are_units(rows[-1])) and not find_channels(rows[-1]):
        # The header is last. Either settings stand above it, or there are only labels below.
        has_labels = bool(below) and len(_cells(below[0], separator)) == width
        has_empty_column = separator != " " and sum(map(bool, rows[-1])) > width
        return has_labels or has_empty_column or (len(rows) == 1 and len(rows[0]) == width)
    corners = [row[0] for row in rows if len(row) == width]
    has_header = any(names_axis(corner) or names_samples(corner) for corner in corners)
    return has_header or (width > 2 and len(rows[-1]) >= width - 1)


def _are_units(names: Sequence[str]) -> bool:
    return bool(unit_named(names[0].strip("[]() ")))


def _sheet(path: Path, lines: list[str], first: int) -> Sheet:
    for number, line in enumerate(lines[first:], first):
        if line.strip(" \t,;") and not _is_point(line):
            raise InputError(
                f"{path}, row {number + 1}: '{line[:40]}' stands among the spectrum's "
                "points. Correct the row, or if a second spectrum starts there, split the file."
            )
    text = "\n".join([""] * first + lines[first:])
    sheet = numeric_sheet(iter([text.encode()]), str(path), "", lambda names: False)
    if sheet is None or len(sheet.columns) < 2:
        raise InputError(f"{path} has only one column of numbers, and so no wavelengths.")
    return sheet


def _refuse_cut_short(sheet: Sheet, settings: str, ending: str) -> None:
    """A spliced spectrum has more points than pixels, and a trimmed one still has its end mark."""
    stated = re.search(r"(?im)^(number of pixels[^:\n]*:|npoints)\W*(\d+)", settings)
    if stated and len(sheet.lines) < int(stated[2]) and not re.search(_OCEAN, ending):
        raise InputError(
            f"{sheet.source} is cut short: it has {len(sheet.lines)} of its {stated[2]} points."
        )


def _with_header(sheet: Sheet, above: list[str]) -> tuple[Sheet, list[str]]:
    """With its columns' names and units, and any samples' names from the line above those."""
    width = len(sheet.columns)
    upper, lower = (
        next((names for names in splittings(line) if len(names) == width), [""] * width)
        for line in ["", "", *above][-2:]
    )
    if set(lower) <= _JAZ.keys():
        lower = [_JAZ[name] for name in lower]
    if _are_units(lower) and names_axis(upper[0]):
        lower = [f"{name} [{unit.strip('[]')}]" for name, unit in zip(upper, lower, strict=True)]
    if names_axis(lower[0]) or _are_units(lower):
        # Cary repeats the axis for each sample, and has its name above.
        names = [name for name in re.split("[,;\t]", above[-2] if len(above) > 1 else "") if name]
        is_paired = lower[::2] == lower[:1] * len(names) and width == 2 * len(names)
        return replace(sheet, header=lower), names if is_paired and width > 2 else []
    if width > 2:
        raise InputError(
            f"{sheet.source} has {width} columns of numbers and no names for them, so it is not "
            "clear which is the spectrum. Keep two, or add a header such as wavelength,a,b."
        )
    return replace(sheet, header=["", ordinate_in(lower[1]) or "signal"]), []


def _spectra(path: Path, sheet: Sheet, paired: list[str], settings: str) -> Table:
    others = [
        n for n in range(1, len(sheet.columns)) if not paired or not is_background(paired[n // 2])
    ]
    found = find_signals(sheet, 0, others)
    names = [paired[n // 2] for n in found.samples] if paired else found.names
    values = sheet.matrix([found.axis, *found.samples])
    # Detectors may overlap, but an axis that starts again belongs to another spectrum.
    steps = np.diff(values[:, 0])
    if (np.abs(steps) > 0.9 * np.ptp(values[:, 0])).any():
        raise InputError(
            f"{sheet.place(int(np.abs(steps).argmax()) + 1)}: the wavelengths jump. Correct the "
            "row, or if a second spectrum starts there, split the file."
        )
    unit, ordinate = _stated(settings)
    unit, ordinate = found.unit or unit, found.ordinate or ordinate
    return scan_table(path, values[:, 0], values[:, 1:].T, unit, ordinate, names, found.notes)


def _stated(settings: str) -> tuple[str, str]:
    """The axis's unit and the kind of ordinate, if the settings or the program tell them."""
    text = "\n".join(map(plain, settings.split("\n")))
    axes = [re.sub("[=:]", " ", match[0]) for match in re.finditer(_AXIS_SETTING, text)]
    unit = next(filter(None, map(unit_in, reversed(axes))), "")
    if re.search(_OCEAN, settings) and not unit:
        mode = " ".join(axes) or "wavelength"
        unit = "nm" if "wavelength" in mode else "cm-1" if re.search("raman|number", mode) else ""
    if re.search(_LABSPEC, settings):
        return unit, INTENSITY
    return unit, ordinate_in(" ".join(match[0] for match in re.finditer(_ORDINATE_SETTING, text)))


def _labspec_series(path: Path, axis: str, rows: list[str], settings: str) -> Table:
    """A series or a map has a spectrum in each row, behind its time or its coordinates."""
    names = ["position", "y", "z"][: len(axis) - len(axis.lstrip("\t"))]
    text = "\n".join(["\t".join([*names, axis.lstrip("\t")]), *rows])
    if (sheet := named_sheet(iter([text.encode()]), str(path), "\t", ())) is None:
        raise InputError(f"{path} has no spectra.")
    table, (unit, ordinate) = table_from_sheet(sheet, ()), _stated(settings)
    return with_ordinate(replace(table, axis=table.axis.in_unit(unit)), ordinate)
