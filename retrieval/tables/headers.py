"""Finding the header and the table among titles, notes and empty rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from retrieval.support.errors import InputError
from retrieval.support.names import plain
from retrieval.tables.numbers import decimal_mark
from retrieval.tables.sheets import TEXT, Sheet, as_text
from retrieval.tables.table import MOST_CHANNELS


def sheet_from_rows(rows: pa.Array, source: str, names: Sequence[str]) -> Sheet | None:
    """From lists of text. A row with one of ``names`` is preferred as the header."""
    cells = pc.utf8_trim_whitespace(rows.flatten())
    starts = np.array(rows.offsets)
    del rows  # as large as the file
    lengths = np.diff(starts)
    # With room for labels beside the channels, whose exact number is checked later.
    if lengths.max(initial=0) > 2 * MOST_CHANNELS:
        raise InputError(
            f"{source} has a row of {lengths.max():,} cells, and the limit is {MOST_CHANNELS:,} "
            "channels."
        )
    is_blank = pc.equal(cells, "").to_numpy(zero_copy_only=False)
    filled = lengths - np.diff(np.searchsorted(np.flatnonzero(is_blank), starts))

    def row(index: int | np.integer) -> list[str]:
        return cells[starts[index] : starts[index + 1]].to_pylist()

    def has_a_name(index: np.integer) -> bool:
        own = cells[starts[index] : starts[index + 1]]
        words = own.filter(pc.match_substring_regex(own, r"[^\d.,eE+-]|^[eE]"))
        return not wanted.isdisjoint(map(plain, words.to_pylist()))

    candidates, wanted = np.flatnonzero(filled >= 2), set(map(plain, names))
    naming = list(filter(has_a_name, np.flatnonzero(filled)[:50])) if wanted else []
    if naming and filled[naming[-1]] == 1:
        # In a lone column an empty row is a missing label.
        body = np.arange(naming[-1], np.flatnonzero(filled)[-1] + 1)
        column = [bool(cell) for cell in row(body[0])].index(True)
        if not any(any(row(i)[:column] + row(i)[column + 1 :]) for i in body):
            name, *values = ("".join(row(index)) for index in body)
            return Sheet(source, [name], [pa.array(values, TEXT)], body[1:] + 1, None)
        filled[body[0]] = 2  # the other column has no name, as when pandas or R saves row names
        candidates = np.flatnonzero(filled >= 2)
    if len(candidates) < 2:
        return None
    # Titles and notes above the header are much narrower than the table.
    usual = np.median(filled[candidates[-20:]][len(candidates[-20:]) // 2 :])
    top = next(index for index in candidates if filled[index] >= min(usual - 1, 0.8 * usual))
    top = next((index for index in naming if filled[index] > 1), top)
    if set(row(top)) <= {"", "meta", "comp", "wvl"} and top < candidates[-1]:
        top = candidates[candidates > top][0]  # PyHAT puts each column's kind above its name
    header = row(top)

    body = np.flatnonzero(filled[top + 1 :]) + top + 1
    last = candidates[-1]
    # Notes below the table come after an empty row or behind a '#'.
    if (below := np.flatnonzero(filled[last:] == 0)).size:
        body = body[body < last + below[0]]
    leads = cells.take(starts[body])
    comment = pc.starts_with(leads, "#").to_numpy(zero_copy_only=False) & (filled[body] < usual / 2)
    # Files pasted together repeat their header.
    like_header = body[pc.equal(leads, header[0]).to_numpy(zero_copy_only=False)]
    body = np.setdiff1d(body[~comment], [index for index in like_header if row(index) == header])
    if not len(body):
        return None
    if (filled[body] == len(header) + 1).any() and (lengths[body] == len(header) + 1).all():
        header = ["", *header]  # R leaves out the name of its row names
    for index in body[lengths[body] > len(header)]:
        if any(row(index)[len(header) :]):
            raise InputError(
                f"{source}, row {index + 1}: {lengths[index]} cells under a header of "
                f"{len(header)}. Put quotes around cells that contain the separator."
            )
    while not header[-1]:
        header.pop()

    firsts, sizes = starts[body], lengths[body]
    columns = [
        cells.take(pa.array(firsts + n, mask=n >= sizes)).fill_null("") for n in range(len(header))
    ]
    kept = [n for n, name in enumerate(header) if name or any(as_text(columns[n]))]
    return Sheet(
        source,
        [header[n] for n in kept],
        [columns[n] for n in kept],
        body + 1,
        decimal_mark(cells[starts[body[0]] :]),
    )
