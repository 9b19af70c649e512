"""Several tables as one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.axes import Axis, matching_channels, resample, unmeasured_channels
from retrieval.support.errors import InputError
from retrieval.support.names import listing, snake_case
from retrieval.tables.ordinates import in_ordinate
from retrieval.tables.table import Table


def stack_tables(tables: Sequence[Table], axis: Axis | None = None) -> Table:
    """One under another, on this axis or the first one's. The notes say what that changed."""
    first = tables[0]
    axis, owner = (first.axis, first.source) if axis is None else (axis, "the others")
    stating = next((table for table in tables if table.ordinate), first)
    tables = [in_ordinate(table, stating.ordinate, stating.source) for table in tables]
    notes = [note for table in tables for note in table.notes]
    spectra, resampled, cuts = [], [], defaultdict(list)
    low, high = axis.centres[[0, -1]] + axis.widths()[[0, -1]] * [-0.5, 0.5]
    for table in tables:
        spectra.append(_on_axis(table, axis, owner))
        if matching_channels(table.axis, axis) is None:
            resampled.append(table.source)
            centres = table.axis.in_unit(axis.unit).centres
            cuts[((centres < low) | (centres > high)).sum()].append(table.source)
        else:
            cuts[len(table.axis) - len(axis)].append(table.source)
    if resampled:
        notes.append(f"Resampled {listing(resampled, 3)} to the channels of {owner}.")
    notes += [
        f"Left out {cut} channels of {listing(sources, 3)}, to match {owner}."
        for cut, sources in cuts.items()
        if cut
    ]
    columns = stack_columns([table.with_decimal_points().columns for table in tables])
    stacked = Table.from_arrays(np.concatenate(spectra), axis.centres, columns, unit=axis.unit)
    return replace(stacked, notes=tuple(dict.fromkeys(notes)), ordinate=stating.ordinate)


def _on_axis(table: Table, axis: Axis, owner: str) -> np.ndarray:
    if not table.axis.converts_to(axis.unit):
        raise InputError(f"{table.source} is in {table.axis.unit}, and {owner} in {axis.unit}.")
    if (lacking := unmeasured_channels(table.axis, axis)).any():
        raise InputError(
            f"{table.source} lacks {lacking.sum()} of the channels of {owner}, at "
            f"{listing((f'{centre:g}' for centre in axis.centres[lacking]), 5)}. Put it "
            "first, to keep only its channels, or leave it out."
        )
    return resample(table.spectra, table.axis, axis)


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
