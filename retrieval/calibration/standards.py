"""A table's labelled rows, checked and grouped: what training and comparing start from."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from retrieval.axes import Axis
from retrieval.calibration.identifiers import sample_names
from retrieval.calibration.replicates import FEWEST_GROUPS, Grouping, group_rows
from retrieval.calibration.scores import (
    REASON,
    TOTAL,
    detection_column,
    limit_column,
    result_columns,
)
from retrieval.calibration.suspects import Fault, Suspect, sentinels
from retrieval.instruments import Instrument, find_instrument, is_oxide
from retrieval.preprocessing.schemes import RAW, Scheme
from retrieval.preprocessing.steps import Chain
from retrieval.preprocessing.targets import TargetConversion, is_abundance
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import find_name, listing, plain, split_names
from retrieval.support.reasons import Reason
from retrieval.tables import Source, Table, read_table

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
        rows: each one's ``place`` in the table, its sample's ``name``, its spectrum's ``hash``, and
            whether the user said that it must be ``kept``.
        suspects: the labels and rows that have been left out so far.
        ranges: the steps that chose among the table's channels, before all else.
        ordinate: what the spectra's values are, if the table says.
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
    rows: pd.DataFrame
    suspects: tuple[Suspect, ...] = ()
    ranges: Chain = RAW
    ordinate: str = ""

    @classmethod
    def read(
        cls,
        table: Source,
        targets: str | Sequence[str],
        labels: pd.DataFrame | PathLike | None,
        group: str | ArrayLike | None,
        log: str | Sequence[str],
        instrument: str | Instrument,
        keep: str | Sequence[str] = (),
        drop: str | Sequence[str] = (),
        ranges: Chain = RAW,
    ) -> Self:
        """The arguments are those of :func:`retrieval.train`."""
        table = read_table(table, labels, targets=split_names(targets))
        names = _target_names(table, split_names(targets))
        logged = tuple(find_name(name, names, "target") for name in split_names(log))
        if twice := [name for name in logged if is_abundance(name)]:
            raise InputError(f"{twice[0]} is a logarithm already, and cannot be logged again.")
        rows, values, suspects = identities(table, names), table.labels(names), []
        rows["kept"] = _named_rows(rows, keep) if split_names(keep) != ["all"] else True
        values[dropped := _named_rows(rows, drop)] = np.nan
        for name, column in zip(names, values.T, strict=True):
            for row in np.flatnonzero(sentinels(column) & ~rows["kept"]):
                reason = Fault.SENTINEL(target=name, label=float(column[row]))
                suspects.append(Suspect(rows["place"][row], rows["name"][row], reason))
                column[row] = np.nan
        # Grouped before unlabelled rows go, since one of those may be what links two others.
        known = dict(zip(map(table.column_name, names), values.T, strict=True))
        grouping = group_rows(replace(table, columns=table.columns.assign(**known)), names, group)
        for name, column in zip(names, values.T, strict=True):
            _check_labels(table, name, column, name in logged, grouping)
        labelled = ~np.isnan(values).all(1)
        spectra, groups = table.spectra[labelled], grouping.groups[labelled]
        found = find_instrument(instrument, spectra, table.axis)
        spectra = ranges(spectra, table.axis)
        if found is not None:
            spectra = found(spectra, ranges.axis_after(table.axis))
        if (spectra == spectra[0]).all():
            raise InputError(
                f"All the spectra of {table.source} are the same: nothing can be learned."
            )
        blank = (~labelled & ~dropped).sum()
        unlabelled = f" ({blank} more have no label)" if blank else ""
        opacities = stated_opacities(table)
        notes = (
            f"Data: {len(spectra)} spectra{unlabelled}, {table.axis}",
            *table.notes,
            *([f"Dropped, as asked: {listing(rows['place'][dropped])}"] if dropped.any() else []),
            *(f"Opacities: {text}" for text in opacities),
            *([f"Channels: {ranges}"] if ranges.steps else []),
            *([f"Instrument: {found}"] if found else []),
            f"Replicates: {grouping._replace(groups=groups)}",
        )
        data = spectra, values[labelled], groups
        return cls(
            names,
            table.axis,
            *data,
            logged,
            notes,
            found,
            opacities,
            rows[labelled],
            tuple(suspects),
            ranges,
            table.ordinate,
        )

    def __len__(self) -> int:
        return len(self.spectra)

    def subset(self, rows: np.ndarray) -> Self:
        spectra, labels, groups = self.spectra[rows], self.labels[rows], self.groups[rows]
        return replace(
            self, spectra=spectra, labels=labels, groups=groups, rows=self.rows.iloc[rows]
        )

    def labelled(self) -> Self:
        """Without the rows whose labels screening has blanked."""
        blank = np.isnan(self.labels).all(1)
        return self.subset(~blank) if blank.any() else self

    def samples(self) -> np.ndarray:
        """(rows,) the same number for the rows of one group that have the same labels."""
        frame = pd.DataFrame(np.column_stack([self.groups, self.labels]))
        return frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()

    def suspect(self, row: int, reason: Reason) -> Suspect:
        return Suspect(self.rows["place"].iloc[row], self.rows["name"].iloc[row], reason)

    def identity(self) -> list[object]:
        """All that a fit to them depends on, for the key of a stored result."""
        arrays = self.used_axis.centres, self.spectra, self.labels, self.groups
        return [self.targets, self.log, self.opacities, self.rows["kept"].to_numpy(), *arrays]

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
        return used_axis(self.axis, self.ranges, self.instrument)

    def fewest_groups(self) -> int:
        """How many independent samples the rarest target is known for."""
        return min(len(np.unique(self.groups[known])) for known in ~np.isnan(self.labels.T))


def used_axis(axis: Axis, ranges: Chain, instrument: Instrument | None) -> Axis:
    """The channels that are chosen and not masked."""
    axis = ranges.axis_after(axis)
    return instrument.axis_after(axis) if instrument else axis


def spectrum_hashes(table: Table) -> np.ndarray:
    """(rows,) 64-bit hashes of the spectra as read, which ignore digits beyond float32's."""
    rows = np.ascontiguousarray(table.spectra.clip(-1e38, 1e38) + 0.0, "<f4")
    digests = (hashlib.blake2b(row.data, digest_size=8).digest() for row in rows)
    return np.frombuffer(b"".join(digests), "<u8")


def identities(table: Table, targets: Sequence[str]) -> pd.DataFrame:
    """Each row's ``place``, its sample's ``name`` and its spectrum's ``hash``."""
    places = [f"{table.columns.index.name} {number}" for number in table.columns.index]
    names = sample_names(table, targets)
    return pd.DataFrame({"place": places, "name": names, "hash": spectrum_hashes(table)})


def _named_rows(rows: pd.DataFrame, wanted: str | Sequence[str]) -> np.ndarray:
    """Booleans for the rows with these samples' names, or with places such as "row 24"."""
    chosen = np.zeros(len(rows), bool)
    for name in split_names(wanted):
        matches = rows[["name", "place"]].map(plain).eq(plain(name)).any(axis=1).to_numpy()
        if not matches.any():
            examples = " or ".join(f"'{text}'" for text in rows.iloc[0][["name", "place"]] if text)
            raise InputError(f"No standard is named '{name}'. Name one like {examples}.")
        chosen |= matches
    return chosen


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
    extras = [REASON, *map(limit_column, wanted), *map(detection_column, wanted)]
    for names in (columns, [*result_columns(wanted), *extras]):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"'{twice[0]}' would appear twice in the results. Check the targets.")
    return tuple(wanted)


def _check_labels(
    table: Table, name: str, column: np.ndarray, is_logged: bool, grouping: Grouping
) -> None:
    known = ~np.isnan(column)
    if (count := len(np.unique(grouping.groups[known]))) < FEWEST_GROUPS:
        advice = "Add labelled samples, or leave this target out."
        if known.sum() >= FEWEST_GROUPS:
            advice = f"The rows form {grouping}: if that is wrong, set --group."
        raise InputError(
            f"{name} is known for {count} independent samples, and intervals need at least "
            f"{FEWEST_GROUPS}. {advice}"
        )
    if np.ptp(column[known]) == 0:
        raise InputError(f"{name} is {column[known][0]:g} in every row. Leave this target out.")
    if is_logged and (column <= 0).any():
        row = int((column <= 0).argmax())
        raise InputError(
            f"{table.place(row)}: {name} is {column[row]:g}, which has no logarithm. Leave it "
            "blank, enter the detection limit, or don't log this target."
        )
