"""From a sheet to a table, whether its spectra run along its rows or down its columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.support.errors import InputError, NoSpectraError
from retrieval.support.names import listing, plain
from retrieval.tables.channels import (
    FEWEST_CHANNELS,
    Channels,
    axis_column,
    find_channels,
    names_samples,
)
from retrieval.tables.numbers import NUMBER, TEXT
from retrieval.tables.ordinates import ordinate_in, with_ordinate
from retrieval.tables.scans import names_after
from retrieval.tables.sheets import Sheet, as_text, refuse_summary
from retrieval.tables.signals import Signals, find_signals
from retrieval.tables.table import Table


def has_spectra(sheet: Sheet, targets: Sequence[str]) -> bool:
    axis = axis_column(sheet := _with_header(sheet), targets)
    return bool(find_channels(sheet.header if axis is None else sheet.text(axis), targets))


def table_from_sheet(sheet: Sheet, targets: Sequence[str]) -> Table:
    sheet = _with_header(sheet)
    if (axis := axis_column(sheet, targets)) is None:
        names, channels, spectra, columns = _from_rows(sheet, targets)
        unit, ordinate = channels.unit, ordinate_in(" ".join(channels.affixes))
        said: tuple[str, ...] = ()
    else:
        # Nameless columns in front of the wavelengths are saved row numbers.
        others = [n for n, name in enumerate(sheet.header) if n != axis and (name or not axis)]
        signals = find_signals(sheet, axis, others)
        names, channels, spectra, columns = _from_columns(sheet, signals, targets)
        unit, ordinate, said = channels.unit or signals.unit, signals.ordinate, signals.notes
    table = Table.from_arrays(spectra, channels.centres, columns, unit=unit, source=sheet.source)
    if len(table) > 2 and len(columns.columns):
        refuse_summary(str(columns.iloc[-1, 0]), table.place(-1))
    # A mistyped wavelength turns its channel into a label.
    between = np.setdiff1d(np.arange(*channels.positions[[0, -1]]), channels.positions)
    strays = np.setdiff1d(np.flatnonzero(channels.includes(names, targets)), channels.positions)
    reasons = {"though among them": between, "being off their axis": strays}
    notes = tuple(
        f"Not read as channels, {reason}: {listing(names[n] for n in positions)}"
        for reason, positions in reasons.items()
        if len(positions)
    )
    return with_ordinate(replace(table, mark=sheet.mark, notes=(*said, *notes)), ordinate)


def _with_header(sheet: Sheet) -> Sheet:
    """An instrument's export may have none, and then its first point was taken for one."""
    if not all(re.fullmatch(NUMBER, name) for name in sheet.header):
        return sheet
    down, across = (
        find_channels([sheet.header[0], *sheet.text(0)[:20]]),
        find_channels(sheet.header),
    )
    if not any(channels.starts_evenly for channels in down):
        return sheet
    if any(channels.starts_evenly for channels in across):
        return sheet
    header = ["wavelength", *names_after(sheet.source, len(sheet.header) - 1)]
    columns = [
        pa.concat_arrays([pa.array([first], TEXT), cells.cast(TEXT)])
        for first, cells in zip(sheet.header, sheet.columns, strict=True)
    ]
    return replace(
        sheet, header=header, columns=columns, lines=np.r_[sheet.lines[0] - 1, sheet.lines]
    )


# The names that the channels are among, the channels, the spectra, and all else about each.
_Parts = tuple[list[str], Channels, np.ndarray, pd.DataFrame]


def _from_rows(sheet: Sheet, targets: Sequence[str]) -> _Parts:
    channels = _channels(sheet.header, targets, sheet.source, "header")
    positions = channels.positions.tolist()
    others = sorted(set(range(len(sheet.header))) - set(positions))
    # A bytearray grows in place, where joining arrays would hold the spectra twice.
    values, lines, cells = bytearray(), [], []
    for block in chain([sheet], sheet.later_blocks(positions)):
        values += block.matrix(positions).data
        lines.append(block.lines)
        cells.append([block.columns[n] for n in others])
    series = [pa.chunked_array(parts).to_pandas() for parts in zip(*cells, strict=True)]
    columns = pd.DataFrame(dict(enumerate(series)), index=range(sum(map(len, lines))))
    columns.index = pd.Index(np.concatenate(lines), name="row")
    columns.columns = pd.Index([sheet.header[n] for n in others], dtype="str")
    spectra = np.frombuffer(values).reshape(-1, len(positions))
    if not any(name and (names_samples(name) or name in targets) for name in columns):
        _refuse_headerless(channels.centres, spectra, sheet.source)
    return sheet.header, channels, spectra, columns


def _refuse_headerless(centres: np.ndarray, spectra: np.ndarray, source: str) -> None:
    """Without a header, the first spectrum would pass for the wavelengths."""
    rows, steps = spectra[:100], np.diff(centres)
    if np.allclose(steps, steps[0], rtol=0.02):
        return
    mean = rows.mean(0)
    is_near = np.abs(centres - mean) <= 2 * np.ptp(rows, axis=0) + 0.2 * np.ptp(mean)
    if is_near.mean() > 0.9 and np.ptp(mean) > 0 and np.corrcoef(centres, mean)[0, 1] > 0.9:
        raise InputError(
            f"{source}: its first row looks like the other rows, and not like wavelengths. Add a "
            "header with the wavelength of each column."
        )


def _from_columns(sheet: Sheet, signals: Signals, targets: Sequence[str]) -> _Parts:
    axis, samples = signals.axis, signals.samples
    first = _channels(sheet.text(axis), targets, sheet.source, "first column")
    names, values, labels = [], bytearray(), []
    for block in chain([sheet], sheet.later_blocks(samples)):
        names += (own := block.text(axis))
        is_channel = first.includes(own, targets)
        values += block.matrix(samples, is_channel).data
        if not is_channel.all():
            cells = [as_text(block.columns[n].filter(pa.array(~is_channel))) for n in samples]
            labels.append(pd.DataFrame(cells, columns=np.array(own, object)[~is_channel]))
    spectra = np.frombuffer(values).reshape(-1, len(samples)).T
    channels = _channels(names, targets, sheet.source, "first column")
    numbered = np.flatnonzero(first.includes(names, targets))
    if (is_stray := ~np.isin(numbered, channels.positions)).any():
        labels.append(
            pd.DataFrame(spectra[:, is_stray], columns=np.take(names, numbered[is_stray]))
        )
        spectra = spectra[:, ~is_stray]
    columns = pd.concat([pd.DataFrame(index=range(len(samples))), *labels], axis=1)
    columns.index = pd.RangeIndex(2, len(samples) + 2, name="column")
    if "sample" not in map(plain, columns):
        columns.insert(0, "sample", signals.names or names_after(sheet.source, len(samples)))
    return names, channels, spectra, columns


def _channels(names: Sequence[str], targets: Sequence[str], source: str, where: str) -> Channels:
    found = find_channels(names, targets)
    if len(found) > 1:
        sets = " and ".join(f"'{names[channels.positions[0]]}'" for channels in found)
        raise InputError(f"{source} has several sets of channels, from {sets}. Keep one.")
    if not found:
        raise NoSpectraError(
            f"{source} has no spectra: its {where} needs at least {FEWEST_CHANNELS} channels named "
            f"by number, like 850, 850 nm or x_001, but reads {listing(n[:30] for n in names)}."
        )
    return found[0]
