"""Several tables as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.axes import matching_channels, resample, unmeasured_channels
from retrieval.support.errors import InputError
from retrieval.support.names import listing, snake_case
from retrieval.tables.table import Table


def stack_tables(tables: Sequence[Table]) -> Table:
    """One under another, on the first one's axis. The notes say what that changed."""
    first, spectra = tables[0], []
    notes = [note for table in tables for note in table.notes]
    for table in tables:
        spectra.append(_on_axis_of(first, table))
        centres = table.axis.in_unit(first.axis.unit).centres
        margins = first.axis.widths()[[0, -1]]
        low, high = first.axis.centres[[0, -1]] + margins * [-0.5, 0.5]
        if matching_channels(table.axis, first.axis) is None:
            notes.append(f"Resampled to the channels of {first.source}.")
            cut = ((centres < low) | (centres > high)).sum()
        else:
            cut = len(table.axis) - len(first.axis)
        if cut:
            notes.append(f"Left out {cut} channels of {table.source}, which {first.source} lacks.")
    columns = stack_columns([table.with_decimal_points().columns for table in tables])
    axis = first.axis
    stacked = Table.from_arrays(np.concatenate(spectra), axis.centres, columns, unit=axis.unit)
    return replace(stacked, notes=tuple(dict.fromkeys(notes)))


def _on_axis_of(first: Table, table: Table) -> np.ndarray:
    if (lacking := unmeasured_channels(table.axis, first.axis)).any():
        raise InputError(
            f"{table.source} lacks {lacking.sum()} of the channels of {first.source}, at "
            f"{listing((f'{centre:g}' for centre in first.axis.centres[lacking]), 5)}. Put it "
            "first, to keep only its channels, or leave it out."
        )
    return resample(table.spectra, table.axis, first.axis)


def stack_columns(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One under another. Names that differ in case or spacing are one column, spelled as first.

    A column that is text in any frame becomes text in all.
    """
    # Where one frame has both CO and Co, only the spelling tells them apart.
    by_frame = (Counter(map(snake_case, set(frame))) for frame in frames)
    exact = {key for counts in by_frame for key, count in counts.items() if count > 1}
    positions: dict[tuple[str, int], int] = {}
    spellings: dict[int, str] = {}
    numbered = []
    for frame in frames:
        keys = [name if snake_case(name) in exact else snake_case(name) for name in frame]
        repeats = [keys[:n].count(key) for n, key in enumerate(keys)]
        own = [positions.setdefault(key, len(positions)) for key in zip(keys, repeats, strict=True)]
        spellings = dict(zip(own, frame, strict=True)) | spellings
        numbered.append(frame.set_axis(own, axis=1))
    stacked = pd.concat(numbered, ignore_index=True).sort_index(axis=1)
    mixed = {n: "str" for n, kind in stacked.dtypes.items() if pd.api.types.is_object_dtype(kind)}
    return stacked.astype(mixed).rename(columns=spellings)
