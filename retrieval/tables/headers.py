"""Finding the header and the table among titles, notes and empty rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError
from retrieval.support.threads import in_threads
from retrieval.tables.columns import words
from retrieval.tables.numbers import MISSING, NUMBER, TEXT, decimal_mark
from retrieval.tables.sheets import Sheet
from retrieval.tables.text import Rows, decoded, find_separator, parse_columns, split_rows

_MOST_TITLE_ROWS = 50
# A comment fills a line, follows a number or is a remark in words. "visit #1" and a spreadsheet's
# "#DIV/0!" are none.
_HASH = r"#(?!N/A|[A-Z/0]+[!?]).*"
_COMMENT = rf"(?m)^[ \t]*{_HASH}|((?<![^\s,;|]){NUMBER}(?<=\d)) *{_HASH}|[ \t]# +[^\d\n].*"


def named_sheet(
    blocks: Iterator[bytes], source: str, separator: str, names: Sequence[str]
) -> Sheet | None:
    """The table under a header, which is a row with one of ``names`` or else the first wide one."""
    lines = decoded(next(blocks, b"")).split("\n")
    # Of the comments on top, only the last can be a header, as numpy.savetxt writes it.
    if comments := next((n for n, line in enumerate(lines) if not re.match("#[ A-Za-z]", line)), 0):
        lines[:comments] = [""] * (comments - 1) + [lines[comments - 1][1:]]
    wanted = set(map(words, names))
    separator = separator or find_separator(lines)
    if separator == "," and _is_lone_column(lines, wanted):
        separator = ";"
    rows = split_rows("\n".join(lines), separator, source)
    filled = rows.count_true(pc.not_equal(rows.cells, ""))

    def has_a_name(index: np.integer) -> bool:
        texts = rows.row(index).filter(pc.match_substring_regex(rows.row(index), r"\pL\pL|^\pL"))
        return not wanted.isdisjoint(map(words, texts.to_pylist()))

    naming = list(filter(has_a_name, np.flatnonzero(filled)[:_MOST_TITLE_ROWS])) if wanted else []
    if naming and filled[naming[-1]] == 1:
        # In a lone column an empty row is a missing label.
        body = np.arange(naming[-1] + 1, np.flatnonzero(filled)[-1] + 1)
        header = rows.row(naming[-1]).to_pylist()
        lone = rows.column(header.index(max(header)), body)
        if filled[body].sum() == len(lone.filter(pc.not_equal(lone, ""))):
            return Sheet(source, [max(header)], [lone], body + 1, None)
        filled[naming[-1]] = 2  # The other column is nameless, as when R saves row names.
    if len(wide := np.flatnonzero(filled >= 2)) < 2:
        return None
    # Titles and notes above the header are much narrower than the table.
    usual = np.median(filled[wide[max(len(wide) // 2, len(wide) - 10) :]])
    top = next(index for index in wide if filled[index] >= min(usual - 1, 0.8 * usual))
    top = next((index for index in naming if filled[index] > 1), top)
    if set(rows.row(top).to_pylist()) <= {"", "meta", "comp", "wvl"} and top < wide[-1]:
        top = wide[wide > top][0]  # PyHAT puts each column's kind above its name.
    written = header = rows.row(top).to_pylist()
    if not len(body := _body(rows, top + 1, written, usual)):
        return None
    if (filled[body] == len(header) + 1).any() and (rows.lengths[body] == len(header) + 1).all():
        header = ["", *header]  # R leaves out the name of its row names.
    sheet, kept = _sheet(rows, body, header, source)
    length, rows_above = int(np.median(rows.lengths[body])), len(filled)

    def later_blocks(numeric: Sequence[int]) -> Iterator[Sheet]:
        floats, above = {kept[n] for n in numeric} - {0}, rows_above
        types = [pa.float64() if n in floats else TEXT for n in range(length)]
        parse = partial(
            _plain_block, separator=separator, types=types, header=header, mark=sheet.mark
        )
        for text, columns in in_threads(parse, blocks):
            if columns:
                count = len(columns[0])
                lines = above + 1 + np.arange(count)
                yield replace(sheet, columns=[columns[n] for n in kept], lines=lines)
            else:
                rows = split_rows(decoded(text), separator, source)
                body, count = _body(rows, 0, written, usual), len(rows.lengths)
                _refuse_long_rows(rows, body, len(header), source, above)
                yield replace(sheet, columns=rows.columns(kept, body), lines=above + 1 + body)
            above += count

    return replace(sheet, later_blocks=later_blocks)


def _is_lone_column(lines: list[str], wanted: set[str]) -> bool:
    """Whether a wanted name stands alone above plain numbers, whose commas are then decimal."""
    heads = enumerate(lines[:_MOST_TITLE_ROWS] if wanted else [])
    tops = [n for n, line in heads if "," not in line and words(line) in wanted]
    return bool(tops) and all(
        "," not in line or re.fullmatch(NUMBER, line.strip()) for line in lines[tops[-1] + 1 :]
    )


def _body(rows: Rows, first: int | np.integer, header: list[str], usual: float) -> np.ndarray:
    """The rows of data from ``first`` on. They usually have this many filled cells."""
    filled = rows.count_true(pc.not_equal(rows.cells, ""))
    body = np.flatnonzero(filled[first:]) + first
    # Notes below the table come after an empty row, behind a '#' or as Markdown's fence.
    last = np.flatnonzero(filled >= 2).max(initial=0)
    if (empty := np.flatnonzero(filled[last:] == 0)).size:
        body = body[body < last + empty[0]]
    leads = rows.column(0, body)
    comment = np.array(pc.match_substring_regex(leads, "^(#|```)")) & (
        filled[body] < max(usual / 2, 2)
    )
    # Files that were pasted together repeat their header.
    suspects = body[np.array(pc.equal(leads, header[0]))]
    return np.setdiff1d(body[~comment], [n for n in suspects if rows.row(n).to_pylist() == header])


def _plain_block(
    text: bytes, separator: str, types: list[pa.DataType], header: list[str], mark: str | None
) -> list[pa.Array] | None:
    """Nearly all of a large file is even rows of plain numbers, which Arrow converts at once."""
    with suppress(pa.ArrowInvalid):
        columns = parse_columns(text, separator, types, mark or ".")
        texts = [n for n, kind in enumerate(types) if kind is TEXT]
        for n in texts:
            columns[n] = pc.utf8_trim_whitespace(columns[n])
        repeats_header = pc.any(pc.equal(columns[0], header[0])).as_py()
        hides_quote = any(pc.any(pc.starts_with(columns[n], '"')).as_py() for n in texts)
        if len(columns) == len(header) and not (repeats_header or hides_quote):
            return columns
    return None


def _sheet(rows: Rows, body: np.ndarray, header: list[str], source: str) -> tuple[Sheet, list[int]]:
    """These rows as a sheet, and the positions of its columns: those with a name or a value."""
    _refuse_long_rows(rows, body, len(header), source)
    columns = rows.columns(range(len(header)), body)
    kept = [n for n, name in enumerate(header) if name or pc.max(columns[n]).as_py()]
    mark = decimal_mark(rows.cells[rows.offsets[body[0]] : rows.offsets[body[-1] + 1]])
    return Sheet(
        source, [header[n] for n in kept], [columns[n] for n in kept], body + 1, mark
    ), kept


def _refuse_long_rows(
    rows: Rows, body: np.ndarray, width: int, source: str, above: int = 0
) -> None:
    for index in body[rows.lengths[body] > width]:
        if any(rows.row(index)[width:].to_pylist()):
            raise InputError(
                f"{source}, row {above + index + 1}: {len(rows.row(index))} cells under a header "
                f"of {width}. Put quotes around cells that contain the separator."
            )


def numeric_sheet(
    blocks: Iterator[bytes], source: str, separator: str, is_header: Callable[[list[str]], bool]
) -> Sheet | None:
    """The rows of numbers, under the nearest line above them that ``is_header`` accepts, if any."""
    text = decoded(b"".join(blocks))
    bare = re.sub(_COMMENT, r"\1", text) if "#" in text else text
    data = [line for line in bare.split("\n") if re.search(r"\d", line)]
    found = find_separator(data)
    # Tabs part cells, of which some may be empty, unless they only pad as spaces do.
    is_padded = found == "\t" and re.search(r"\d +-?\d", "\n".join(data[-5:]))
    if not separator and (found == " " or is_padded):
        separator, bare = " ", re.sub(r"(?m)^ +| +$", "", bare.replace("\t", " "))
    rows = split_rows(bare, separator or found, source)
    is_number = pc.match_substring_regex(rows.cells, f"^{NUMBER}%?$")
    numbers, filled = rows.count_true(is_number), rows.count_true(pc.not_equal(rows.cells, ""))
    known = rows.count_true(pc.invert(pc.is_in(pc.utf8_lower(rows.cells), pa.array(MISSING))))
    if not (is_data := numbers >= np.maximum(1, known / 2)).any():
        return None
    # A title may hold a number or two, but is narrower than the table or starts with a word.
    width = int(np.median(rows.lengths[is_data]) + 0.5)
    leads = rows.cells.take(rows.offsets[:-1])
    is_whole = np.array(pc.match_substring_regex(leads, f"^({NUMBER}$|#)"))
    is_whole &= filled >= np.median(filled[is_data])
    is_whole |= numbers >= min(np.median(numbers[is_data]), 3)
    first, last = np.flatnonzero(is_data & is_whole)[0], np.flatnonzero(is_data)[-1]
    if first > 1 and numbers[first - 1] >= 2 and is_header(rows.row(first - 2).to_pylist()):
        first -= 1  # The first row has a slip in it.
    # Between those, two numbers make a row of data with a slip in it, which must be reported.
    body = first + np.flatnonzero((is_data | (numbers >= 2))[first : last + 1])
    for index in body[(rows.lengths[body] < width) & (numbers[body] > 1)]:
        raise InputError(
            f"{source}, row {index + 1}: {len(rows.row(index))} cells where others have {width}."
        )
    sheet, kept = _sheet(rows, body, [""] * width, source)
    remarks = text.split("\n", first)[:first]
    choices = (names for line in reversed(remarks) for names in splittings(line))
    fitting = (names for names in choices if len(names) in (width, len(kept)))
    header = next(filter(is_header, fitting), sheet.header)
    header = [header[n] for n in kept] if len(header) == width else header
    return replace(sheet, header=header, remarks="\n".join(remarks))


def splittings(line: str) -> Iterator[list[str]]:
    """A header in a comment seldom has the separator of the rows under it."""
    line = re.sub(r"(?i)^[#! ]*((format|columns?)\s*:)? *", "", line).rstrip(" ")
    before_a_unit = r"(?![(\[]\S{1,10}[)\]](\s|$))"
    for separator in (",", ";", "\t", r"\|", r'"\s+"', r"\s{2,}", rf"\s+{before_a_unit}", r"\s+"):
        names = [name.strip(' "') for name in re.sub(separator, "\0", line).split("\0")]
        yield names
        yield [name for name in names if name]
