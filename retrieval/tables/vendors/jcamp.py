"""JCAMP-DX text (McDonald & Wilks 1988), plain or compressed, of one block or several.

The library jcamp decodes some mixtures of the compressed forms wrongly, so it is not used.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from retrieval.axes import unit_in
from retrieval.support.errors import InputError
from retrieval.support.files import opening
from retrieval.support.names import listing
from retrieval.tables.merging import stack_tables
from retrieval.tables.ordinates import ordinate_in
from retrieval.tables.scans import parsing, scan_table
from retrieval.tables.signals import is_background
from retrieval.tables.table import MOST_CHANNELS, Table
from retrieval.tables.text import read_text

_RECORD = re.compile(r"(?m)^[ \t]*##([^=\n]*)=")
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[Ee][+-]?\d+)?|\?"
_COMPRESSED = r"[@A-Za-s%+-][\d.]*|[\d.]+|\?"
# A letter stands for the sign and first digit of a value, of a difference, or of a repeat count.
_VALUES = dict(zip("ihgfedcba@ABCDEFGHI", map(str, range(-9, 10)), strict=True))
_DIFFERENCES = dict(zip("rqponmlkj%JKLMNOPQR", map(str, range(-9, 10)), strict=True))
_REPEATS = dict(zip("STUVWXYZs", map(str, range(1, 10)), strict=True))

_Block = dict[str, str]


def is_jcamp(path: Path) -> bool:
    """RRUFF's files start alike, but have NAMES where these have a TITLE."""
    return bool(
        re.match(rb"(?is)(\xef\xbb\xbf)?(\s|\$\$[^\n]*)*##\s*(title|jcamp)", opening(path, 999))
    )


def read_jcamp(path: Path) -> Table:
    """A row for each block that is a sample's spectrum."""
    with parsing(path, "JCAMP-DX"):
        blocks = [b for b in _blocks(read_text(path)) if b.keys() & {"XYDATA", "XYPOINTS"}]
        if not blocks:
            raise InputError(
                f"{path} has no XYDATA or XYPOINTS. Tables of peaks and NTUPLES are not read."
            )
        titles = [block.get("TITLE", "").rpartition(":")[2].strip() for block in blocks]
        backgrounds = [title for title in titles if is_background(title)]
        samples = [(t, b) for t, b in zip(titles, blocks, strict=True) if t not in backgrounds]
        if not samples:
            raise InputError(f"{path} holds only a dark or a reference: {listing(backgrounds)}.")
        tables = [
            _table(path, block, [block["TITLE"]] if len(samples) > 1 else [])
            for _, block in samples
        ]
    table = replace(stack_tables(tables), source=str(path))
    notes = [f"Blocks that are not samples: {listing(backgrounds)}"] if backgrounds else []
    return replace(table, notes=(*notes, *table.notes))


def _blocks(text: str) -> list[_Block]:
    """Each block's records, by their labels in capitals and without spaces."""
    parts = _RECORD.split(re.sub(r"\$\$.*", "", text))
    blocks: list[_Block] = [{}]
    for label, value in zip(parts[1::2], parts[2::2], strict=True):
        if (label := re.sub(r"[\s/_-]", "", label.upper())) == "TITLE" and "TITLE" in blocks[-1]:
            blocks.append({})
        blocks[-1][label] = value.strip()
    return blocks


def _table(path: Path, block: _Block, names: list[str]) -> Table:
    def number(label: str, default: str | None = None) -> float:
        if (text := block.get(label, default)) is None:
            raise ValueError(f"it has no {label}")
        return float(text.replace(",", "."))

    if "END" not in block:
        raise ValueError("a block has no END")
    form, _, body = block.get("XYDATA", block.get("XYPOINTS", "")).partition("\n")
    if "++" in form:
        values = _decoded(body)
        centres = np.linspace(number("FIRSTX"), number("LASTX"), len(values))
    elif re.sub(r"[^A-Z]", "", form.upper()) in ("XYXY", "XY"):
        if "." not in body and re.search(r"\d,\d+[,;]? +-?\d+,\d", body.partition("\n")[0]):
            body = _with_decimal_points(body, number("NPOINTS"))
        cells = re.findall(r"[^\s,;()]+", body.replace("?", "nan"))
        centres, values = np.array(cells, float).reshape(-1, 2).T
        centres = centres * number("XFACTOR", "1")
    else:
        raise InputError(f"{path} has its points as {form}, which is not read.")
    if len(values) != number("NPOINTS", None if "++" in form else str(len(values))):
        raise ValueError(f"it has {len(values)} of its {block['NPOINTS']} points")
    if re.search("(?i)interferogram|fid", block.get("DATATYPE", "")):
        raise InputError(f"{path} holds an interferogram, and no spectrum.")
    unit, ordinate = unit_in(block.get("XUNITS", "")), ordinate_in(block.get("YUNITS", ""))
    return scan_table(path, centres, values * number("YFACTOR", "1"), unit, ordinate, names)


def _with_decimal_points(body: str, points: float) -> str:
    """Ocean Insight writes "176,36, 32822,8" in some languages, which would be twice the points."""
    has_commas = len(re.findall(r"[^\s,;]+", body)) > 2 * points
    return re.sub(r"(?<=\d),(?=\d)", ".", body) if has_commas else body


def _decoded(body: str) -> np.ndarray:
    """The ordinates in lines that each start with an abscissa."""
    is_compressed = re.search(r"[@%A-DF-Za-df-s]", body)
    pattern = re.compile(_COMPRESSED if is_compressed else _PLAIN)
    values: list[float] = []
    difference = None
    for line in filter(str.strip, body.split("\n")):
        if pattern.sub("", line).strip(" \t,;"):
            raise ValueError(f"the line '{line[:40]}' is not numbers")
        tokens = pattern.findall(line)[1:]
        # After a difference, the next line starts with the same value again, as a check.
        expected, start = (None, 0) if difference is None else (values.pop(), len(values))
        for token in tokens:
            lead, digits = token[0], token[1:]
            if lead in _REPEATS:
                if len(values) + (count := int(_REPEATS[lead] + digits)) > MOST_CHANNELS:
                    raise ValueError(f"it has over {MOST_CHANNELS:,} points")
                values.extend(values[-1] + (difference or 0) * np.arange(1, count))
            elif lead in _DIFFERENCES:
                difference = float(_DIFFERENCES[lead] + digits)
                values.append(values[-1] + difference)
            else:
                difference = None
                values.append(np.nan if lead == "?" else float(_VALUES.get(lead, lead) + digits))
        if expected is not None and not np.isclose(values[start], expected, rtol=1e-9):
            raise ValueError(f"the line '{line[:40]}' fails its check")
    return np.array(values)
