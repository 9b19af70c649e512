"""Joining a second file of labels to a table of spectra."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.names import listing, snake_case
from retrieval.tables.channels import names_samples
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import Table, keys


def join_labels(table: Table, sheet: Sheet, targets: Sequence[str]) -> Table:
    """Add a sheet's columns to a table, by sample name or, if the sheet has none, in order."""
    labels = pd.DataFrame({n: cells.to_pandas() for n, cells in enumerate(sheet.columns)})
    wanted = {snake_case(target) for target in targets}
    for n, name in enumerate(sheet.header):
        if snake_case(name) in wanted:
            # Parsed here, where this file's own decimal mark and row numbers are known.
            labels[n] = sheet.numbers(name)
    labels.columns = pd.Index(sheet.header)
    own = {snake_case(name) for name in table.columns}
    for target in targets:
        if snake_case(target) not in own:
            sheet.position(target)

    if (pair := _key_columns(table, labels, wanted)) is not None:
        rows = _match(keys(pair[0]), pair[1], labels, wanted, sheet.source)
        note = f"Labels: matched by '{pair[1].name}'"
        if (rows < 0).any():
            unmatched = pair[0][rows < 0]
            note += f"; none for {len(unmatched)} spectra ({listing(unmatched.unique(), 5)})"
    elif len(labels) == len(table):
        rows, note = np.arange(len(table)), "Labels: matched in order, for want of sample names"
    else:
        raise InputError(
            f"{sheet.source} has {len(labels)} rows for {len(table)} spectra, and no sample names "
            "to match them by. Give both files a 'sample' column."
        )
    joined = labels.reindex(rows).set_axis(table.columns.index)
    # The labels file wins for the targets, and the spectra's file for all else.
    replaced = wanted & {snake_case(name) for name in sheet.header}
    kept = table.columns.loc[:, [snake_case(name) not in replaced for name in table.columns]]
    added = joined.loc[:, [snake_case(name) not in own - replaced for name in joined]]
    return replace(table, columns=pd.concat([kept, added], axis=1), notes=(*table.notes, note))


def _key_columns(
    table: Table, labels: pd.DataFrame, targets: set[str]
) -> tuple[pd.Series, pd.Series] | None:
    """The columns of the spectra and of the labels that name the samples, if both have one."""
    ours = [column for name, column in table.columns.items() if snake_case(name) not in targets]
    theirs = [column for name, column in labels.items() if snake_case(name) not in targets]
    samples = [column for _, column in table.sample_columns().items()]
    named = [column for column in theirs if names_samples(column.name)]
    if not named and snake_case(labels.columns[0]) not in targets:
        named = [labels.iloc[:, 0]]
    pairs = [(a, b) for a in ours for b in named if snake_case(a.name) == snake_case(b.name)]
    # A nameless column is usually a saved row number, which says nothing about the sample.
    pairs = [pair for pair in pairs if pair[0].name] or [(a, b) for a in samples for b in named]
    pairs = [(a, b) for a, b in pairs if a.name and b.name] or pairs
    if not pairs:
        return None

    def shared(pair: tuple[pd.Series, pd.Series]) -> int:
        return len((set(keys(pair[0])) & set(keys(pair[1]))) - {""})

    best = max(pairs, key=shared)
    if shared(best) == 0:
        raise InputError(
            f"No sample of {table.source} ({listing(best[0], 3)}) is in the labels' column "
            f"'{best[1].name}' ({listing(best[1], 3)}). Use the same names in both files."
        )
    for nameless, other in (best, best[::-1]):
        numbers = keys(nameless)
        counts_rows = np.array_equal(numbers, np.arange(len(numbers)).astype(str))
        # Rows numbered from 0 against samples numbered from 1 would shift every label.
        if counts_rows and other.name and not nameless.name and "0" not in keys(other):
            raise InputError(
                f"One file numbers its rows from 0, and the other has the column '{other.name}'. "
                f"Give both that column, or remove the row numbers to match them in order."
            )
    return best


def _match(
    wanted: np.ndarray, names: pd.Series, labels: pd.DataFrame, targets: set[str], source: str
) -> np.ndarray:
    """For each wanted name its row of the labels, or -1."""
    offered = keys(names)
    if np.array_equal(wanted, offered):
        return np.arange(len(wanted))
    values = labels.loc[:, [not targets or snake_case(name) in targets for name in labels]]
    distinct = ~values.set_index(offered).reset_index(names="").duplicated().to_numpy()
    rows = np.flatnonzero(distinct & np.isin(offered, wanted) & (offered != ""))
    index = pd.Index(offered[rows])
    if index.has_duplicates:
        twice = names.iloc[rows[index.duplicated()][0]]
        raise InputError(f"{source} gives sample '{twice}' different labels. Keep one row for it.")
    return np.append(rows, -1)[index.get_indexer(wanted)]
