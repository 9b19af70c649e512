"""Joining a second file of labels to a table of spectra."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from retrieval.support.names import snake_case
from retrieval.tables.channels import names_samples
from retrieval.tables.matching import match_rows
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import Table, keys, with_decimal_points

# What a program or its user adds to the name of a sample's file: a count, a letter or a time.
_SCAN_ENDING = re.compile(r"([ _.-]+((rep|r|scan)?[ _-]?\d+|[a-z])| ?\(\d+\)|(?<=\D)\d{5})$")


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
    if {"sample", "file"} <= set(table.columns):
        table = _named_as_in(labels, table, wanted)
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


def _named_as_in(labels: pd.DataFrame, table: Table, targets: set[str]) -> Table:
    """With files such as S01_1 and S01_2 given to the sample S01, if the labels have only that."""
    listed = {
        _unpadded(key): str(cell)
        for n, (name, cells) in enumerate(labels.items())
        if snake_case(name) not in targets and (n == 0 or names_samples(name))
        for key, cell in zip(keys(cells), cells, strict=True)
        if key
    }

    def shortened(name: str) -> str:
        while _unpadded(name) not in listed and _SCAN_ENDING.search(name):
            name = _SCAN_ENDING.sub("", name)
        return name

    own, notes = list(keys(table.columns["sample"])), table.notes
    if set(own) <= {key for _, cells in labels.items() for key in keys(cells)}:
        return table
    if not any(_unpadded(name) in listed for name in own):
        own = list(map(shortened, own))
        if any(_unpadded(name) in listed for name in own):
            notes = (*notes, "Samples: named by their files, without the numbers of the scans")
    written = zip(own, table.columns["sample"], strict=True)
    samples = [listed.get(_unpadded(name), as_written) for name, as_written in written]
    return replace(table, columns=table.columns.assign(sample=samples), notes=notes)


def _unpadded(name: str) -> str:
    """A spreadsheet drops the zeros in front of a number."""
    return str(int(name)) if name.isdecimal() else name
