"""A table's labelled rows, checked and grouped: what training and comparing start from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from retrieval.axes import Axis
from retrieval.calibration.replicates import Grouping, group_rows
from retrieval.calibration.scores import TOTAL, limit_column, result_columns
from retrieval.instruments import Instrument, find_instrument, is_oxide
from retrieval.preprocessing.schemes import Scheme
from retrieval.preprocessing.targets import TargetConversion, is_abundance
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import find_name, listing, plain, split_names
from retrieval.tables import Source, Table, read_table

# Fewer cannot support a 90% interval.
_FEWEST_GROUPS = 10
_MOST_OF_A_ROCK = 90  # wt%
_MOST_OPACITIES = 5


@dataclass(frozen=True, eq=False)
class Standards:
    """Spectra with at least one label each.

    Attributes:
        targets: as the user spelled them, since they name the columns of the results.
        labels: (rows, targets), NaN where missing.
        groups: (rows,) the same number for replicates.
        log: the targets to learn as logarithms.
        notes: what was read and how it was grouped, in sentences.
        instrument: if any, what ``spectra`` were masked and normalised for. ``axis`` is the
            table's own, with the masked channels.
        opacities: see :func:`stated_opacities`.
    """

    targets: tuple[str, ...]
    axis: Axis
    spectra: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    log: tuple[str, ...]
    notes: tuple[str, ...]
    instrument: Instrument | None
    opacities: tuple[str, ...]

    @classmethod
    def read(
        cls,
        table: Source,
        targets: str | Sequence[str],
        labels: pd.DataFrame | PathLike | None,
        group: str | None,
        log: str | Sequence[str],
        instrument: str | Instrument,
    ) -> Self:
        """The arguments are those of :func:`retrieval.train`."""
        table = read_table(table, labels, targets=split_names(targets))
        names = _target_names(table, split_names(targets))
        logged = tuple(find_name(name, names, "target") for name in split_names(log))
        if twice := [name for name in logged if is_abundance(name)]:
            raise InputError(f"{twice[0]} is a logarithm already, and cannot be logged again.")
        values = table.labels(names)
        # Grouped before unlabelled rows go, since one of those may be what links two others.
        grouping = group_rows(table, names, group)
        for name, column in zip(names, values.T, strict=True):
            _check_labels(table, name, column, name in logged, grouping)
        labelled = ~np.isnan(values).all(1)
        spectra, groups = table.spectra[labelled], grouping.groups[labelled]
        if (found := find_instrument(instrument, spectra, table.axis)) is not None:
            spectra = found(spectra, table.axis)
        if (spectra == spectra[0]).all():
            raise InputError(
                f"All the spectra of {table.source} are the same: nothing can be learned."
            )
        unlabelled = f" ({(~labelled).sum()} more have no label)" if not labelled.all() else ""
        opacities = stated_opacities(table)
        notes = (
            f"Data: {len(spectra)} spectra{unlabelled}, {table.axis}",
            *table.notes,
            *(f"Opacities: {text}" for text in opacities),
            *([f"Instrument: {found}"] if found else []),
            f"Replicates: {grouping._replace(groups=groups)}",
        )
        values = values[labelled]
        return cls(names, table.axis, spectra, values, groups, logged, notes, found, opacities)

    def __len__(self) -> int:
        return len(self.spectra)

    def subset(self, rows: np.ndarray) -> Self:
        spectra, labels, groups = self.spectra[rows], self.labels[rows], self.groups[rows]
        return replace(self, spectra=spectra, labels=labels, groups=groups)

    def identity(self) -> list[object]:
        """All that a fit to them depends on, for the key of a stored result."""
        arrays = self.used_axis.centres, self.spectra, self.labels, self.groups
        return [self.targets, self.log, *arrays]

    def conversion(self, scheme: Scheme) -> TargetConversion:
        return TargetConversion.fit(self.labels, self.targets, self.log, scheme.logarithmic)

    @property
    def abundances(self) -> np.ndarray:
        """(targets,) true for those that are a log10 already."""
        return np.array([is_abundance(target) for target in self.targets])

    def floor(self) -> np.ndarray:
        """(targets,) 0 for an amount, else -infinity.

        An amount is never negative here, or is an oxide that is so only by its noise.
        """
        negative = (self.labels < 0).sum(0)
        amounts = (negative == 0) | (self.oxides & (3 * negative < (self.labels >= 0).sum(0)))
        return np.where(amounts & ~self.abundances, 0, -np.inf)

    @property
    def oxides(self) -> np.ndarray:
        return np.array([is_oxide(target) for target in self.targets])

    @property
    def totalled(self) -> tuple[str, ...]:
        """The oxides, if their sum means something: for an instrument, or most of a rock."""
        whole = np.nanmean(self.labels[:, self.oxides], 0).sum() > _MOST_OF_A_ROCK
        named = [target for target in self.targets if is_oxide(target)]
        is_free = TOTAL not in map(plain, self.targets)
        return tuple(named) if len(named) > 1 and is_free and (whole or self.instrument) else ()

    @property
    def used_axis(self) -> Axis:
        """The channels of ``spectra``."""
        return self.instrument.axis_after(self.axis) if self.instrument else self.axis

    def fewest_groups(self) -> int:
        """How many independent samples the rarest target is known for."""
        return min(len(np.unique(self.groups[known])) for known in ~np.isnan(self.labels.T))


def stated_opacities(table: Table) -> tuple[str, ...]:
    """What a table of simulated transits says of its opacities, which limit a model of it."""
    # A laboratory's table may have a label of the same name, but it has no planets.
    if not {"opacity", "planet_radius"} <= set(table.columns):
        return ()
    stated = table.columns[["opacity"]].stack().dropna().unique()
    return tuple(str(text) for text in stated[:_MOST_OPACITIES] if text)


def _target_names(table: Table, wanted: list[str]) -> tuple[str, ...]:
    if not wanted:
        raise InputError(f"Name at least one target. The columns: {listing(table.columns)}.")
    columns = [table.column_name(name) for name in wanted]
    for names in (columns, [*result_columns(wanted), *map(limit_column, wanted)]):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"'{twice[0]}' would appear twice in the results. Check the targets.")
    return tuple(wanted)


def _check_labels(
    table: Table, name: str, column: np.ndarray, is_logged: bool, grouping: Grouping
) -> None:
    known = ~np.isnan(column)
    if (count := len(np.unique(grouping.groups[known]))) < _FEWEST_GROUPS:
        advice = "Add labelled samples, or leave this target out."
        if known.sum() >= _FEWEST_GROUPS:
            advice = f"The rows form {grouping}: if that is wrong, set --group."
        raise InputError(
            f"{name} is known for {count} independent samples, and intervals need at least "
            f"{_FEWEST_GROUPS}. {advice}"
        )
    if np.ptp(column[known]) == 0:
        raise InputError(f"{name} is {column[known][0]:g} in every row. Leave this target out.")
    if is_logged and (column <= 0).any():
        row = int((column <= 0).argmax())
        raise InputError(
            f"{table.place(row)}: {name} is {column[row]:g}, which has no logarithm. Leave it "
            "blank, enter the detection limit, or don't log this target."
        )
