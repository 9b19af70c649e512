"""Testing a model on an independent set of samples, after the practice of ASTM E1655."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from retrieval.axes import matching_channels
from retrieval.calibration.agreement import Agreement, agreement
from retrieval.calibration.identifiers import sample_names
from retrieval.calibration.intervals import DEFAULT_LEVEL
from retrieval.calibration.model import Model, load
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import estimates
from retrieval.calibration.standards import spectrum_hashes
from retrieval.calibration.suspects import sentinels
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing, plain
from retrieval.support.outputs import VALIDATION, check_folder
from retrieval.support.reasons import Code, Reason
from retrieval.tables import Source, Table, write_csv

SCORES = ["target", "n", "rmsep", "bias", "slope", "sep", "rpd", "r2", "coverage"]
SIGNIFICANCE = 0.05
_FEWEST_SAMPLES = 20
_GROSS_DEVIATIONS = 5
# Fewer labels than this often agree by chance.
_LABELS_THAT_IDENTIFY = 3


class Finding(Code):
    """What a validation warns of."""

    NOT_INDEPENDENT = (
        "Not an independent test: {count} of the {samples} samples were among the model's "
        "standards ({names}). They flatter these scores."
    )
    NO_SKILL = "{target}: the predictions are no better than the mean of the reference values."
    BIAS = "{target}: the bias of {bias:+.3g} is significant (p = {p:.2g})."
    COVERAGE = "{target}: the {level:.0%} intervals hold only {coverage:.0%} of the references."
    GROSS_ERRORS = "{target}: far larger errors than the rest for {names}. Check those samples."
    FEW_SAMPLES = "{target}: a validation needs {fewest} independent samples, and this has {n}."


@dataclass(frozen=True, eq=False)
class Validation:
    """What :func:`retrieval.validate` found. The arrays have an entry for each row of the table.

    Attributes:
        targets: those of the model's that have reference values.
        references: (rows, targets), NaN where missing.
        results: what the model predicted.
        places: where each row is in the table, such as "row 24".
        names: each row's sample name, or else its place.
        groups: the same number for replicates.
        among_standards: true for the samples that the model was trained on.
        notes: what was read and how it was grouped, in sentences.
    """

    model: Model
    level: float
    targets: tuple[str, ...]
    references: np.ndarray
    results: pd.DataFrame
    places: np.ndarray
    names: np.ndarray
    groups: np.ndarray
    among_standards: np.ndarray
    notes: tuple[str, ...]

    @property
    def scores(self) -> pd.DataFrame:
        """The columns target, n, rmsep, bias, slope, sep, rpd, r2 and coverage."""
        return self.statistics()[SCORES]

    def statistics(self, rows: np.ndarray | bool = True) -> pd.DataFrame:
        """Each target's :class:`Agreement`, on all rows or on those marked true."""
        values, found = estimates(self.results, self.targets), []
        for n, target in enumerate(self.targets):
            if (used := rows & ~np.isnan(self.references[:, n])).any():
                arrays = self.references[used, n], values[:, used, n], self.groups[used]
                found.append((target, *agreement(*arrays, self.level)))
        return pd.DataFrame(found, columns=["target", *Agreement._fields])

    @property
    def residuals(self) -> np.ndarray:
        """(rows, targets) predicted minus reference."""
        return estimates(self.results, self.targets)[0] - self.references

    @cached_property
    def gross_errors(self) -> np.ndarray:
        """(rows, targets) true for an error far beyond both the other rows' and its interval."""
        _, low, high = estimates(self.results, self.targets)
        gaps = np.abs(self.residuals - np.nanmedian(self.residuals, 0))
        deviation = stats.median_abs_deviation(self.residuals, scale="normal", nan_policy="omit")
        return (gaps > _GROSS_DEVIATIONS * deviation) & (gaps > high - low)

    @property
    def predictions(self) -> pd.DataFrame:
        """What ``predict`` gives, with ``A_reference``, ``A_residual`` and ``among_standards``."""
        added = {}
        for n, target in enumerate(self.targets):
            added[f"{target}_reference"] = self.references[:, n]
            added[f"{target}_residual"] = self.residuals[:, n]
        return self.results.assign(**added, among_standards=self.among_standards)

    @cached_property
    def warnings(self) -> tuple[Reason, ...]:
        """Each is a :class:`Finding`. There are none if the model passed every check."""
        return tuple(self._findings())

    def _findings(self) -> Iterator[Reason]:
        if (seen := self.among_standards).any():
            count, samples = len(set(self.groups[seen])), len(set(self.groups))
            yield Finding.NOT_INDEPENDENT(count=count, samples=samples, names=self._named(seen))
        for row, gross in zip(self.statistics().itertuples(), self.gross_errors.T, strict=True):
            if row.r2 <= 0:
                yield Finding.NO_SKILL(target=row.target)
            if row.bias_p < SIGNIFICANCE:
                yield Finding.BIAS(target=row.target, bias=row.bias, p=row.bias_p)
            if row.coverage_p < SIGNIFICANCE:
                yield Finding.COVERAGE(target=row.target, level=self.level, coverage=row.coverage)
            if gross.any():
                yield Finding.GROSS_ERRORS(target=row.target, names=self._named(gross))
            if row.n < _FEWEST_SAMPLES:
                yield Finding.FEW_SAMPLES(target=row.target, n=row.n, fewest=_FEWEST_SAMPLES)

    def _named(self, rows: np.ndarray) -> str:
        return listing(dict.fromkeys(self.names[rows]), most=6)


def validate(
    model: Model | PathLike,
    table: Source,
    *,
    labels: pd.DataFrame | PathLike | None = None,
    group: str | None = None,
    level: float = DEFAULT_LEVEL,
    out: PathLike | None = None,
    progress: bool = True,
) -> Validation:
    """Predict samples whose reference values are known, and measure the agreement.

    Every row with a reference value counts, flagged or not. Replicates count as one sample.

    Args:
        model: a model, or its file.
        table, labels, group, progress: as for :func:`retrieval.train`.
        level: that of the intervals whose coverage is measured.
        out: a folder for ``scores.csv`` and ``predictions.csv``.

    Raises:
        InputError: if the table cannot be read, or has no reference value for any target.
    """
    folder = check_folder(out, VALIDATION, model, table, labels)
    fitted = model if isinstance(model, Model) else load(model)
    samples = fitted.read(table, labels)
    targets = _referenced_targets(samples, fitted.targets)
    references = samples.labels(targets)
    coded = np.column_stack([sentinels(column) for column in references.T])
    references[coded] = np.nan
    blanked = dict(zip(map(samples.column_name, targets), references.T, strict=True))
    samples = replace(samples, columns=samples.columns.assign(**blanked))
    grouping = group_rows(samples, targets, group)
    results = fitted.predict(samples, level, progress=progress)
    names = sample_names(samples, fitted.targets)
    places = np.array([f"{samples.columns.index.name} {n}" for n in samples.columns.index])
    notes = [f"Data: {len(samples)} spectra, {samples.axis}", *samples.notes]
    notes.append(f"Replicates: {grouping}")
    if matching_channels(samples.axis, fitted.used_axis) is None:
        notes.append(f"Resampled to the model's {fitted.axis}.")
    if coded.any():
        notes.append(f"Codes such as -999 count as blank, in {listing(places[coded.any(1)])}.")
    if missing := [target for target in fitted.targets if target not in targets]:
        notes.append(f"Not validated, for lack of reference values: {listing(missing)}.")
    if fitted.standards is None:
        seen = np.zeros(len(samples), bool)
        notes.append("This model does not list its standards, so independence was not checked.")
    else:
        rows = pd.DataFrame(references, columns=targets)
        seen = _seen_before(rows, names, spectrum_hashes(samples), fitted.standards)
    found = Validation(
        model=fitted,
        level=level,
        targets=targets,
        references=references,
        results=results,
        places=places,
        names=np.where(names == "", places, names),
        groups=grouping.groups,
        among_standards=np.isin(grouping.groups, grouping.groups[seen]),
        notes=tuple(notes),
    )
    if folder is not None:
        write_csv(found.scores, Path(folder, "scores.csv"))
        write_csv(found.predictions, Path(folder, "predictions.csv"))
    return found


def _referenced_targets(table: Table, targets: Sequence[str]) -> tuple[str, ...]:
    present = table.present(targets)
    if known := tuple(name for name in present if not np.isnan(table.labels([name])).all()):
        return known
    raise InputError(
        f"{table.source} has no reference values for {listing(targets)}. Its other columns: "
        f"{listing(table.columns)}. If they are in a second file, give it with --labels."
    )


def _seen_before(
    references: pd.DataFrame, names: np.ndarray, hashes: np.ndarray, standards: pd.DataFrame
) -> np.ndarray:
    """(rows,) true for a standard's spectrum, for its name with a label, or for all its labels.

    A name alone proves nothing, since each batch may number its samples from 1.
    """

    def matches(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
        return pd.MultiIndex.from_frame(ours).isin(pd.MultiIndex.from_frame(theirs))

    def keys(labels: pd.DataFrame, names: np.ndarray) -> pd.DataFrame:
        """The labels to six figures, and the name without a replicate's number, as in R01_2."""
        stems = pd.Series(map(plain, names)).str.replace(r"(?<=\d)[ _.-]\w{1,2}$", "", regex=True)
        texts = labels.map("{:.6g}".format).to_numpy()
        return pd.DataFrame(texts).assign(name=stems)

    ours = keys(references, names)
    theirs = keys(standards[references.columns], standards["name"].to_numpy())
    seen = pd.Series(hashes).isin(standards["hash"]).to_numpy(copy=True)
    for n, known in enumerate(references.notna().to_numpy().T):
        seen |= known & (names != "") & matches(ours[["name", n]], theirs[["name", n]])
    distinctive = (references.fillna(0) != 0).sum(axis=1).to_numpy() >= _LABELS_THAT_IDENTIFY
    return seen | (distinctive & matches(ours.drop(columns="name"), theirs.drop(columns="name")))
