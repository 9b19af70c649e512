"""Which row of a file of labels belongs to each spectrum. Where that is in doubt, none does."""

import re
from enum import IntEnum
from itertools import product
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.names import listing, snake_case
from retrieval.tables.channels import names_samples
from retrieval.tables.table import Table, is_measured, keys

# As pandas, R and databases name the row numbers that they save.
_SAVED_INDEX = r"|unnamed:_\d+|index|x|row"
_ANY_COUNTER = rf"{_SAVED_INDEX}|#|id|no\.?|nr\.?|number"
_DATE_OR_TIME = r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?:\d\d).*"


class _Column(NamedTuple):
    """A column other than a target, with its :func:`keys`."""

    name: str
    cells: pd.Series
    values: np.ndarray
    distinct: set[str]
    is_prominent: bool  # It is named for samples, or stands first.

    @property
    def identifies(self) -> bool:
        """Whether it names samples, as opposed to a category such as a site."""
        return names_samples(self.name) or 2 * len(self.distinct) > len(self.values)

    @property
    def counts_rows(self) -> bool:
        start = 0 if self.values[0] == "0" else 1
        return all(value == str(n) for n, value in enumerate(self.values, start))

    @property
    def is_row_number(self) -> bool:
        """Whether it counts rows under a name that does not say that they are samples."""
        return bool(re.fullmatch(_ANY_COUNTER, snake_case(self.name))) and self.counts_rows

    @property
    def is_saved_index(self) -> bool:
        return bool(re.fullmatch(_SAVED_INDEX, snake_case(self.name))) and self.counts_rows


class _Evidence(IntEnum):
    """What it shows when two columns share values. Any two files may number their rows alike."""

    CHANCE, SAVED_INDEX, ROW_NUMBERS, NUMBERS, NAMES = range(5)


class _Pair(NamedTuple):
    """A column of the spectra and one of the labels."""

    ours: _Column
    theirs: _Column

    def __str__(self) -> str:
        ours, theirs = (f"'{side.name}'" if side.name else "row number" for side in self)
        return theirs if self.is_named_alike else f"{ours} and {theirs}"

    @property
    def is_named_alike(self) -> bool:
        return snake_case(self.ours.name) == snake_case(self.theirs.name)

    @property
    def shared(self) -> set[str]:
        return self.ours.distinct & self.theirs.distinct

    @property
    def evidence(self) -> _Evidence:
        if any(side.is_saved_index for side in self):
            return _Evidence.SAVED_INDEX
        counting = [side.counts_rows for side in self]
        if self.is_named_alike and self.ours.is_row_number and all(counting):
            return _Evidence.ROW_NUMBERS
        if any(counting) and not self.is_named_alike:
            return _Evidence.ROW_NUMBERS
        shared = self.shared
        are_numbers = all(value.isdigit() for value in shared)
        if not names_samples(self.theirs.name):
            # Dates and weights recur in both files without meaning the same sample.
            are_dates = all(re.fullmatch(_DATE_OR_TIME, value) for value in shared)
            is_partial = len(shared) < 0.9 * min(len(side.distinct) for side in self)
            if is_partial and (are_dates or (are_numbers and not self.theirs.is_prominent)):
                return _Evidence.CHANCE
            if are_dates:
                return _Evidence.ROW_NUMBERS
        return _Evidence.NUMBERS if are_numbers and not self.is_named_alike else _Evidence.NAMES

    def disagrees(self, rows: np.ndarray) -> np.ndarray:
        """The spectra that these rows of labels would give another sample's name."""
        is_listed = pd.Index(self.ours.values).isin(self.shared)
        return (rows >= 0) & is_listed & (self.theirs.values[rows] != self.ours.values)


class Match(NamedTuple):
    """Each spectrum's row of the labels or -1, the table's columns that say so, and a sentence."""

    rows: np.ndarray
    key: tuple[str, ...]
    note: str


def match_rows(table: Table, labels: pd.DataFrame, targets: set[str], source: str) -> Match:
    """Match by the columns that give the best evidence, unless others contradict them."""
    sides = _columns(table.columns, targets), _columns(labels, targets)
    pairs = [_Pair(*columns) for columns in product(*sides)]
    values = labels.loc[:, [not targets or snake_case(name) in targets for name in labels]]
    possible = [pair for pair in pairs if _could_be_key(pair, values)]
    sharing = [pair for pair in possible if pair.shared]
    evidence = max((pair.evidence for pair in sharing), default=_Evidence.SAVED_INDEX)
    _refuse_strangers(possible, evidence, table.source)
    rivals = [pair for pair in sharing if pair.evidence == evidence]
    # A few values in common are a coincidence.
    most = max((len(pair.shared) for pair in rivals), default=0)
    rivals = [pair for pair in rivals if 2 * len(pair.shared) >= most]
    alike = [pair for pair in pairs if pair.is_named_alike and pair.shared]
    # Categories, such as a site and a depth, may name a sample together.
    parts = [pair for pair in alike if not (pair.ours.counts_rows or is_measured(pair.ours.cells))]
    joint = _rows(parts, values) if len(parts) > 1 else None
    if evidence <= _Evidence.ROW_NUMBERS and joint is not None and (joint >= 0).all():
        key, rows, rivals = parts, joint, []
    elif rivals:
        key, rows = _best_key(rivals, parts, values, source)
    elif len(labels) == len(table):
        key, rows = [], np.arange(len(table))
    else:
        raise InputError(
            f"{source} has {len(labels)} rows for {len(table)} spectra, and no sample names to "
            "match them by. Give both files a 'sample' column."
        )
    how = f"by {' with '.join(map(str, key))}" if key else "in order"
    if evidence <= _Evidence.ROW_NUMBERS:
        # The same values in another order prove that one file was sorted.
        rivals += [pair for pair in parts if sorted(pair.ours.values) == sorted(pair.theirs.values)]
    for pair in rivals:
        if (wrong := pair.disagrees(rows)).any():
            raise InputError(
                f"{table.place(int(wrong.argmax()))}: matching {source} {how} gives another row "
                f"than matching it by {pair}. Remove or rename the column that does not name the "
                "samples."
            )
    note = f"Labels: matched {how}" if key else "Labels: matched in order, for want of sample names"
    if (rows < 0).any():
        unmatched = key[0].ours.cells[rows < 0]
        note += f"; none for {len(unmatched)} spectra ({listing(unmatched.unique(), 5)})"
    return Match(rows, tuple(pair.ours.name for pair in key), note)


def _columns(frame: pd.DataFrame, targets: set[str]) -> list[_Column]:
    columns = []
    for n, (name, cells) in enumerate(frame.items()):
        if snake_case(name) not in targets:
            values, is_prominent = keys(cells), n == 0 or names_samples(name)
            columns.append(_Column(name, cells, values, set(values) - {""}, is_prominent))
    return columns


def _refuse_strangers(possible: list[_Pair], evidence: _Evidence, source: str) -> None:
    """Refuse files whose names have nothing in common, even if their row numbers have."""
    sharing = [pair for pair in possible if pair.shared]
    if evidence == _Evidence.CHANCE:
        raise InputError(
            f"{source} and its labels have only some values of {sharing[0]} in common. If those "
            "name the samples, call both columns 'sample', and if not, remove one."
        )
    for pair in possible:
        is_passed_over = pair.is_named_alike and evidence <= _Evidence.ROW_NUMBERS
        if not pair.shared and (not sharing or is_passed_over):
            raise InputError(
                f"No sample of {source} ({listing(pair.ours.cells, 3)}) is in the labels' column "
                f"'{pair.theirs.name}' ({listing(pair.theirs.cells, 3)}). Use the same names in "
                "both files."
            )


def _could_be_key(pair: _Pair, values: pd.DataFrame) -> bool:
    ours, theirs = pair
    if not (ours.distinct and theirs.distinct):
        return False
    if any(is_measured(side.cells) and not side.is_prominent for side in pair):
        # Names such as 1.1 and 1.2 look like measurements, but those seldom all recur.
        return pair.is_named_alike and theirs.identifies and theirs.distinct == pair.shared
    if pair.is_named_alike:
        return theirs.identifies or _rows([pair], values) is not None
    if pair.shared and pair.evidence == _Evidence.NAMES:
        return theirs.identifies
    # Any columns of whole numbers share some by chance.
    return all(
        side.identifies and (side.is_prominent or not "".join(side.distinct).isdigit())
        for side in pair
    )


def _best_key(
    rivals: list[_Pair], parts: list[_Pair], values: pd.DataFrame, source: str
) -> tuple[list[_Pair], np.ndarray]:
    """One pair that gives each sample one set of labels, or else several ``parts`` together."""
    rivals = sorted(rivals, key=lambda pair: (pair.is_named_alike, len(pair.shared)), reverse=True)
    together = [rivals[0], *(pair for pair in parts if pair is not rivals[0])]
    for key in [*([pair] for pair in rivals), together]:
        if (rows := _rows(key, values)) is not None:
            _check_numbering(key[0])
            return key, rows
    _refuse_repeats(rivals[0], values, source)


def _rows(key: list[_Pair], values: pd.DataFrame) -> np.ndarray | None:
    """For each spectrum its row of the labels or -1. None if a sample has rows that differ."""
    wanted, offered = (
        pd.Index(["\0".join(cells) for cells in zip(*(side.values for side in sides), strict=True)])
        for sides in zip(*key, strict=True)
    )
    if wanted.equals(offered) and key[0].theirs.identifies:
        return np.arange(len(wanted))
    rows = _distinct_rows(offered, values)
    rows = rows[offered[rows].isin(wanted) & (key[0].theirs.values[rows] != "")]
    if offered[rows].has_duplicates:
        return None
    return np.append(rows, -1)[offered[rows].get_indexer(wanted)]


def _distinct_rows(names: pd.Index, values: pd.DataFrame) -> np.ndarray:
    cells = [names, *(keys(column) for _, column in values.items())]
    return np.flatnonzero(~pd.DataFrame(dict(enumerate(cells))).duplicated())


def _refuse_repeats(pair: _Pair, values: pd.DataFrame, source: str) -> NoReturn:
    names = pd.Index(pair.theirs.values)
    rows = _distinct_rows(names, values)
    twice = rows[names[rows].duplicated() & names[rows].isin(pair.shared)][0]
    name = pair.theirs.cells.iloc[twice]
    raise InputError(f"{source} gives sample '{name}' different labels. Keep one row for it.")


def _check_numbering(pair: _Pair) -> None:
    """Refuse to take one file's row numbers for the other's sample numbers, where they differ."""
    for counter, other in (pair, pair[::-1]):
        if pair.is_named_alike or not counter.is_row_number:
            continue
        # Another start would shift every label, and fewer samples than rows suggest replicates.
        is_shifted = counter.values[0] == "0" and "0" not in other.distinct
        if is_shifted or (counter is pair.ours and counter.distinct - other.distinct):
            raise InputError(
                f"One file numbers its rows from {counter.values[0]}, and the other has the column "
                f"'{other.name}', which has other numbers. Give both that column, or remove the "
                "row numbers to match them in order."
            )
