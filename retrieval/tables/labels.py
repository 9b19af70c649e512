"""Joining a second file of labels to a table of spectra."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.support.names import snake_case
from retrieval.tables.matching import match_rows
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import Table, keys, with_decimal_points


def join_labels(table: Table, sheet: Sheet, targets: Sequence[str]) -> Table:
    """Add a sheet's columns to a table, by sample name or, if there is none, in order.

    Where both have a value, the sheet's is taken for a target, and the table's for all else.
    """
    table, wanted = table.with_decimal_points(), set(map(snake_case, targets))
    own = {snake_case(name): n for n, name in enumerate(table.columns)}
    labels = pd.DataFrame({n: cells.to_pandas() for n, cells in enumerate(sheet.columns)})
    labels = labels.set_axis(sheet.header, axis=1)
    for target in targets:
        if snake_case(target) not in own or sheet.find(target):
            sheet.numbers(target)  # A fault is reported here, where its row in the file is known.
    labels = with_decimal_points(labels, sheet.mark, sheet.place)
    rows, key, note = match_rows(table, labels, wanted, sheet.source)

    columns, notes = table.columns.copy(), [note]
    for name, column in labels.reindex(rows).set_axis(columns.index).items():
        if (position := own.get(snake_case(name))) is None:
            values = column
            if snake_case(name) in wanted:
                values = np.append(sheet.numbers(name), np.nan)[rows]
            columns.insert(len(columns.columns), name, values, allow_duplicates=True)
            continue
        ours = columns.iloc[:, position]
        first, second = (column, ours) if snake_case(name) in wanted else (ours, column)
        if (gaps := (keys(first) == "") & (keys(second) != "")).any():
            first = first.astype("str").mask(gaps, second.astype("str"))
        columns.isetitem(position, first)
        if snake_case(name) in wanted and (keys(ours) != "").any():
            given = (keys(column) != "").sum()
            notes.append(f"{name}: {given} labels from {sheet.source}, and {gaps.sum()} kept")
    return replace(table, columns=columns, notes=(*table.notes, *notes), label_key=key)
