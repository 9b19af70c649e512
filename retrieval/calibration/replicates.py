"""Finding the rows that are measurements of one sample."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retrieval.support.errors import InputError
from retrieval.tables.channels import names_samples
from retrieval.tables.table import Table, keys

_GROUP_NAME = re.compile(r"(planet|sample|target)([ _-]?(id|name))?", re.IGNORECASE)


class Grouping(NamedTuple):
    """A group number for each row, and what joined rows into groups."""

    groups: np.ndarray
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        if not self.reasons:
            return "each row is its own group"
        return f"{len(np.unique(self.groups))} groups, by {' and '.join(self.reasons)}"


def group_rows(table: Table, targets: Sequence[str], group: str | None = None) -> Grouping:
    """Join the rows that are, or may be, measurements of one thing.

    Args:
        table: the rows.
        targets: the table's label columns to be learned.
        group: a column to group by, or "none" for no grouping. By default rows are joined by a
            planet, sample or target column, and by having several labels and all the same.
            Identical spectra are joined in either case.
    """
    if group is not None and group.casefold() == "none":
        return Grouping(np.arange(len(table)), ())
    if group is None:
        names = [name for name in table.columns if _GROUP_NAME.fullmatch(name)]
        names = [name for name in names if name not in map(table.column_name, targets)]
    else:
        names = [table.column_name(group)]
    links = {}
    for name in names:
        values = keys(table.columns[table.column_name(name)])
        links[f"the column '{name}'"] = _first_alike(pd.DataFrame(values), values != "")
    links["identical spectra"] = _first_alike(pd.DataFrame(table.spectra + 0.0))
    if group is None:
        labels = _labels_to_compare(table, targets)
        links["identical labels"] = _first_alike(labels, labels.notna().sum(axis=1).to_numpy() > 1)

    rows = np.arange(len(table))
    groups, reasons, edges = rows, [], []
    for reason, first in links.items():
        edges.append(first)
        ends = (np.tile(rows, len(edges)), np.concatenate(edges))
        graph = coo_array((np.ones(len(ends[0])), ends), shape=(len(rows), len(rows)))
        count, joined = connected_components(graph, directed=False)
        if count <= groups.max():
            groups = joined
            reasons.append(reason)
    return Grouping(groups, tuple(reasons))


def _labels_to_compare(table: Table, targets: Sequence[str]) -> pd.DataFrame:
    """The targets; one alone proves nothing, so it is compared along with other measured values."""
    labels = pd.DataFrame(table.labels(targets))
    if len(targets) == 1:
        target = labels[0]
        tied = target.duplicated(keep=False) & target.notna()
        for name in table.columns.columns.difference([table.column_name(targets[0])]):
            with suppress(InputError):
                other = pd.Series(table.labels([name])[:, 0])
                # A shot or row number differs between all replicates, and must not part them.
                agrees = pd.concat([target, other], axis=1)[tied].dropna().duplicated().any()
                if agrees and not names_samples(name) and (other.dropna() % 1).any():
                    labels[len(labels.columns)] = other
    return labels


def _first_alike(frame: pd.DataFrame, eligible: np.ndarray | bool = True) -> np.ndarray:
    """For each eligible row the first row that equals it, and for the others themselves."""
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(eligible, first[inverse], np.arange(len(frame)))
