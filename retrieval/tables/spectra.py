"""From a sheet to a table, whether its spectra run along its rows or down its columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.axes import unit_in
from retrieval.support.errors import InputError
from retrieval.support.names import listing, plain
from retrieval.tables.channels import FEWEST_CHANNELS, Channels, axis_column, find_channels
from retrieval.tables.sheets import Sheet, as_text, refuse_summary
from retrieval.tables.table import Table


def has_spectra(sheet: Sheet, targets: Sequence[str]) -> bool:
    axis = axis_column(sheet, targets)
    return bool(find_channels(sheet.header if axis is None else sheet.text(axis), targets))


def table_from_sheet(sheet: Sheet, targets: Sequence[str]) -> Table:
    if (axis := axis_column(sheet, targets)) is None:
        names, channels, spectra, columns = _from_rows(sheet, targets)
    else:
        names, channels, spectra, columns = _from_columns(sheet, axis, targets)
    unit = channels.unit or ("" if axis is None else unit_in(sheet.header[axis]))
    table = Table.from_arrays(spectra, channels.centres, columns, unit=unit, source=sheet.source)
    if len(table) > 2 and len(columns.columns):
        refuse_summary(str(columns.iloc[-1, 0]), table.place(-1))
    # A mistyped wavelength turns its channel into a label.
    between = np.setdiff1d(np.arange(*channels.positions[[0, -1]]), channels.positions)
    note = f"Not read as channels, though among them: {listing(names[n] for n in between)}"
    return replace(table, mark=sheet.mark, notes=(note,) if len(between) else ())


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
    return sheet.header, channels, np.frombuffer(values).reshape(-1, len(positions)), columns


def _from_columns(sheet: Sheet, axis: int, targets: Sequence[str]) -> _Parts:
    # Nameless columns in front of the wavelengths are saved row numbers.
    samples = [n for n, name in enumerate(sheet.header) if n != axis and (name or not axis)]
    if not samples:
        raise InputError(f"{sheet.source} has wavelengths but no spectra.")
    first = _channels(sheet.text(axis), targets, sheet.source, "first column")
    names, values, labels = [], bytearray(), []
    for block in chain([sheet], sheet.later_blocks(samples)):
        names += (own := block.text(axis))
        is_channel = first.includes(own, targets)
        values += block.matrix(samples, is_channel).data
        if not is_channel.all():
            cells = [as_text(block.columns[n].filter(pa.array(~is_channel))) for n in samples]
            labels.append(pd.DataFrame(cells, columns=np.array(own, object)[~is_channel]))
    columns = pd.concat([pd.DataFrame(index=range(len(samples))), *labels], axis=1)
    columns.index = pd.RangeIndex(2, len(samples) + 2, name="column")
    if "sample" not in map(plain, columns):
        columns.insert(0, "sample", [sheet.header[n] for n in samples])
    spectra = np.frombuffer(values).reshape(-1, len(samples)).T
    return names, _channels(names, targets, sheet.source, "first column"), spectra, columns


def _channels(names: Sequence[str], targets: Sequence[str], source: str, where: str) -> Channels:
    found = find_channels(names, targets)
    if len(found) > 1:
        sets = " and ".join(f"'{names[channels.positions[0]]}'" for channels in found)
        raise InputError(f"{source} has several sets of channels, from {sets}. Keep one.")
    if not found:
        raise InputError(
            f"{source} has no spectra: its {where} needs at least {FEWEST_CHANNELS} channels named "
            f"by number, like 850, 850 nm or x_001, but reads {listing(n[:30] for n in names)}."
        )
    return found[0]
