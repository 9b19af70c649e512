"""Finding the rows that are measurements of one sample."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from retrieval.calibration import twins
from retrieval.calibration.identifiers import identifying_columns, stems
from retrieval.support.errors import InputError
from retrieval.tables.channels import names_samples
from retrieval.tables.table import Table, keys

# Fewer cannot support a 90% interval.
FEWEST_GROUPS = 10
_GROUP_NAME = re.compile(r"(planet|sample|target)([ _-]?(id|name))?", re.IGNORECASE)
# Replicates agree on their labels, but for a few slips; or else the labels hardly differ.
_LEAST_AGREEMENT, _MOST_SCATTER = 0.7, 0.05
_ROOM_FOR_SLIPS = 0.02


class Grouping(NamedTuple):
    """A group number for each row, and what joined rows into groups."""

    groups: np.ndarray
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        if not self.reasons:
            return "each row is its own group"
        return f"{len(np.unique(self.groups))} groups, by {' and '.join(self.reasons)}"

    def joined(self, links: np.ndarray, reason: str) -> "Grouping":
        """With the groups of each of the (2, links) pairs of rows made one."""
        size = self.groups.max() + 1
        graph = coo_array((np.ones(links.shape[1]), self.groups[links]), shape=(size, size))
        count, merged = connected_components(graph, directed=False)
        return Grouping(merged[self.groups], (*self.reasons, reason)) if count < size else self


def group_rows(
    table: Table, targets: Sequence[str], group: str | ArrayLike | None = None
) -> Grouping:
    """Join the rows that are, or may be, measurements of one thing.

    Args:
        table: the rows.
        targets: the table's label columns to be learned.
        group: a column to group by, a value for each row, or "none" for no grouping. By default
            replicates are found. Identical spectra are joined in any case but "none".
    """
    grouping = Grouping(np.arange(len(table)), ())
    if isinstance(group, str) and group.casefold() == "none":
        return grouping
    given = _found_identifiers(table, targets) if group is None else _given(table, group)
    for reason, classes in given:
        grouping = grouping.joined(_links(classes), reason)
    grouping = grouping.joined(_links(_classes(table.spectra + 0.0)), "identical spectra")
    if group is not None:
        return grouping
    compared = _labels_to_compare(table, targets)
    # Different blanks have identical labels too.
    telling = (compared.notna().sum(axis=1) > 1) & (compared.fillna(0) != 0).any(axis=1)
    grouping = grouping.joined(_links(_classes(compared, telling.to_numpy())), "identical labels")
    return _with_unnamed(grouping, table.spectra, table.labels(targets))


def group_unknowns(table: Table, targets: Sequence[str], group: str | None = None) -> Grouping:
    """Join the scans of each sample, where there are no labels to go by.

    Averaging different samples would be wrong, so without a ``group`` this needs either a column
    that names the samples, or names in common and near-identical spectra.
    """
    alone = Grouping(np.arange(len(table)), ())
    if group is not None:
        ((reason, classes),) = _given(table, group)
        return alone.joined(_links(classes), reason)
    columns = identifying_columns(table, targets)
    named = [name for name in columns if names_samples(name)]
    named = [name for name in named if _GROUP_NAME.fullmatch(name)] or named
    # Beside another column of names, one called ID may count each sample's scans.
    if len(named) == 1 and (found := group_unknowns(table, targets, named[0])).reasons:
        return found
    candidates = (
        alone.joined(_links(classes), _reason(str(name), cuts))
        for name, column in columns.items()
        for cuts, classes in enumerate(map(_name_classes, stems(keys(column))))
        if twins.are_near_identical(table.spectra, classes)
    )
    return max(candidates, key=lambda found: found.groups.max(), default=alone)


def _given(table: Table, group: str | ArrayLike) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(group, str):
        name = table.column_name(group)
        yield _reason(name, 0), _name_classes(keys(table.columns[name]))
    elif np.shape(group) != (len(table),):
        raise InputError(f"The groups have the shape {np.shape(group)}, for {len(table)} spectra.")
    else:
        yield "the groups given", _name_classes(keys(pd.Series(np.asarray(group))))


def _found_identifiers(table: Table, targets: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each column, or the start of its names, that marks replicates and no mere category."""
    labels = table.labels(targets)
    if table.label_key:
        # Spectra that were given one row of a file of labels share that assay's error.
        key = np.column_stack([keys(table.columns[name]) for name in table.label_key])
        yield "the rows of the file of labels", _classes(key, (key != "").any(1))
    for name, column in identifying_columns(table, targets).items():
        name, found, least = str(name), [], _LEAST_AGREEMENT
        for cuts, classes in enumerate(map(_name_classes, stems(keys(column)))):
            count, is_name = len(np.unique(classes)), names_samples(name)
            if count == len(table):
                continue
            if cuts == 0 and _GROUP_NAME.fullmatch(name):
                least = max(least, twins.label_agreement(classes, labels) - _ROOM_FOR_SLIPS)
                yield _reason(name, 0), classes
            # A few classes with one label each are more likely the levels of a design.
            elif (agreement := twins.label_agreement(classes, labels)) > least:
                # A shorter stem that agrees less has joined different samples.
                least = max(least, agreement - _ROOM_FOR_SLIPS)
                if count >= FEWEST_GROUPS or (is_name and cuts == 0):
                    found.append((_reason(name, cuts), classes))
            elif (
                least == _LEAST_AGREEMENT
                and count >= FEWEST_GROUPS
                and twins.label_scatter(classes, labels) < _MOST_SCATTER
                and ((is_name and cuts == 0) or twins.are_near_identical(table.spectra, classes))
            ):
                found.append((_reason(name, cuts), classes))
        yield from found[-1:]


def _with_unnamed(grouping: Grouping, spectra: np.ndarray, labels: np.ndarray) -> Grouping:
    """Also join rows with one label and like spectra, among those that are still alone."""
    alone = np.bincount(grouping.groups)[grouping.groups] == 1
    rows = np.flatnonzero(alone & ~np.isnan(labels).all(1))
    # Numbered in the labels' order, so that a table sorted by label can be told from runs.
    classes = np.unique(np.nan_to_num(labels[rows], nan=np.inf), axis=0, return_inverse=True)[1]
    for strict in (False, True):
        links = rows[twins.unnamed_replicates(spectra[rows], classes.ravel(), strict)]
        found = grouping.joined(links, "like spectra with the same labels")
        if found.groups.max() + 1 >= FEWEST_GROUPS:
            break
    return found


def _reason(column: str, cuts: int) -> str:
    return f"the names in '{column}' without their endings" if cuts else f"the column '{column}'"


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


def _classes(values: pd.DataFrame | np.ndarray, eligible: np.ndarray | bool = True) -> np.ndarray:
    """For each eligible row the first row that equals it, and for the others themselves."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(eligible, first[inverse], np.arange(len(values)))


def _name_classes(names: np.ndarray) -> np.ndarray:
    return _classes(names, names != "")


def _links(classes: np.ndarray) -> np.ndarray:
    return np.array([np.arange(len(classes)), classes])
