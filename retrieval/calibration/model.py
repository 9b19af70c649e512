"""A trained model: predicting with it, saving it and loading it."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from retrieval.axes import Axis, resample
from retrieval.calibration.examples import Examples
from retrieval.calibration.familiarity import Familiarity
from retrieval.calibration.flags import Reach, flags_of, interpolation_errors
from retrieval.calibration.identifiers import identifying_columns, merged_identifiers
from retrieval.calibration.intervals import DEFAULT_LEVEL, Intervals, in_dex
from retrieval.calibration.migrations import migrate
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.replicates import Grouping, group_unknowns
from retrieval.calibration.scores import (
    REASON,
    TOTAL,
    detection_column,
    limit_column,
    result_columns,
)
from retrieval.calibration.standards import used_axis
from retrieval.calibration.suspects import Suspect
from retrieval.instruments import Instrument, is_oxide
from retrieval.preprocessing.schemes import RAW
from retrieval.preprocessing.steps import Chain
from retrieval.preprocessing.targets import is_abundance
from retrieval.regressors import REGRESSORS
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.progress import progress_bar
from retrieval.support.store import SURVEY_MODEL, read_document, write_document
from retrieval.tables import Source, Table, read_table
from retrieval.tables.ordinates import in_ordinate
from retrieval.tables.products import DUST_SHOTS

_VALUES_PER_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class Model:
    """Spectra in, labels with intervals out. Made by :func:`retrieval.train`.

    Attributes:
        name: the kind of regressor.
        targets: the labels that it predicts.
        axis: the channels that it was trained on.
        pipelines: the fits whose predictions are averaged.
        intervals: their calibration.
        familiarity: what tells unfamiliar spectra.
        errors: each target's held-out ``rows``, ``rmse``, ``mae`` and ``r2``, and for any
            model but PLS itself ``rmse_of_pls``. Also ``samples``, how many of those rows are
            independent; ``rmse_with_suspects``, if screening left any out; and ``lod``, if a
            target has a limit of detection. After a transfer they are the new instrument's, with
            ``rmse_before`` it.
        notes: how it was trained, in sentences.
        instrument: if any, the masks and the normalisation that come before all else.
        totalled: the targets whose sum is reported as ``total``.
        opacities: for a model of simulated transits, which opacities they were made with.
        suspects: the standards that were left out, and why.
        standards: for each row that was used, its sample's ``name``, its spectrum's ``hash`` and
            its labels. This and the rest are None in the files of format versions 1 to 3.
        reach: what tells a prediction beyond the standards.
        probe: the linear model that it asks too, unless the model is one itself.
        examples: the standards' prepared spectra, or a sample of them.
        ranges: the steps that choose among the channels. New spectra need only those.
        ordinate: what its spectra's values are, such as "absorbance", if the standards said.
    """

    name: str
    targets: tuple[str, ...]
    axis: Axis
    pipelines: tuple[Pipeline, ...]
    intervals: Intervals
    familiarity: Familiarity
    errors: pd.DataFrame
    notes: tuple[str, ...]
    instrument: Instrument | None = None
    totalled: tuple[str, ...] = ()
    opacities: tuple[str, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    standards: pd.DataFrame | None = None
    reach: Reach | None = None
    probe: Pipeline | None = None
    examples: Examples | None = None
    ranges: Chain = RAW
    ordinate: str = ""

    @property
    def used_axis(self) -> Axis:
        """The channels that are chosen and not masked."""
        return used_axis(self.axis, self.ranges, self.instrument)

    @property
    def detection_limits(self) -> dict[str, float]:
        """By target, for those whose standards reach down to blanks."""
        return dict(self.errors["lod"].dropna()) if "lod" in self.errors else {}

    @property
    def uninformative(self) -> list[str]:
        """The targets that it predicts no better than their mean does, as far as can be told."""
        # One useless predictor explains 4 / samples of the variance by chance one time in twenty.
        chance = 4 / self.errors.get("samples", self.errors["rows"])
        return list(self.errors.index[self.errors["r2"] < np.maximum(chance, 0.05)])

    def warnings(self) -> list[str]:
        """What a user must read before any of its results."""
        if not (targets := self.uninformative):
            return []
        scores = ", ".join(f"{name} (R2 {self.errors['r2'][name]:.2f})" for name in targets)
        return [f"No better than the mean, on held-out rows: {scores}. Don't rely on it."]

    def read(
        self,
        source: Source,
        labels: pd.DataFrame | PathLike | None = None,
        dust_shots: int = DUST_SHOTS,
    ) -> Table:
        """:func:`retrieval.read_table`, with the values converted to the model's ordinate."""
        table = read_table(source, labels, targets=self.targets, dust_shots=dust_shots)
        if table.ordinate and not self.ordinate:
            note = f"Check that the standards were {table.ordinate} too: their table did not say."
            return replace(table, notes=(*table.notes, note))
        return in_ordinate(table, self.ordinate)

    def prepare(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        """(rows, channels) spectra on :attr:`used_axis`, normalised for any instrument."""
        spectra = resample(spectra, axis, self.used_axis)
        return self.instrument(spectra, self.used_axis) if self.instrument else spectra

    def prepared(self, table: Table, rows: slice = slice(None)) -> np.ndarray:
        """:meth:`prepare` for a table's rows, naming the table in any error."""
        try:
            return self.prepare(table.spectra[rows], table.axis)
        except InputError as error:
            raise InputError(f"{table.source}: {error}") from error

    def estimate(self, prepared: np.ndarray) -> np.ndarray:
        """(rows, targets) values for what :meth:`prepare` gives."""
        return np.maximum(self.unfloored(prepared), self.intervals.floor)

    def unfloored(self, prepared: np.ndarray) -> np.ndarray:
        """:meth:`estimate`, with any negative amounts left as they are."""
        return np.mean([pipeline(prepared) for pipeline in self.pipelines], axis=0)

    def predict(
        self,
        spectra: Source | np.ndarray,
        level: float = DEFAULT_LEVEL,
        *,
        per_sample: bool | str | Grouping = False,
        progress: bool = False,
    ) -> pd.DataFrame:
        """A row for each spectrum, in order.

        Args:
            spectra: anything :func:`retrieval.read_table` takes, on any axis that covers the
                model's, or a (rows, channels) array on the model's own, ascending.
            level: the probability that an interval holds the true label.
            per_sample: whether to give a row for each sample instead, with the mean of its
                ``spectra``. It may name the column that marks them; else they are found.
            progress: whether to draw a bar on a terminal.

        Returns:
            The columns that identify the samples; ``A``, ``A_low`` and ``A_high`` for each target
            ``A``; ``unfamiliar``, true where neither should be trusted; for each abundance
            ``A_upper_limit``, true where only ``A_high`` is known; ``A_below_lod`` where there is
            a limit of detection; for the oxides of a rock their ``total``; and
            ``unfamiliar_reason``, which is "none" for the others.
        """
        self.intervals.half_width(level)  # Refuses a level before the work.
        if isinstance(spectra, np.ndarray | list):
            if np.shape(spectra)[-1:] != (len(self.axis),):
                raise InputError(
                    f"An array must be on the model's {self.axis}, but its shape is "
                    f"{np.shape(spectra)}. Give its wavelengths with Table.from_arrays."
                )
            spectra = Table.from_arrays(spectra, self.axis.centres, source="The array")
        table = self.read(spectra)
        if per_sample is True or isinstance(per_sample, str):
            column = None if per_sample is True else per_sample
            per_sample = group_unknowns(table, self.targets, column)
        predictions, excess = self._scan(table, progress)
        samples, counts = identifying_columns(table, self.targets), np.ones(len(table), int)
        if per_sample:
            groups = pd.factorize(per_sample.groups)[0]
            counts = np.bincount(groups)
            predictions = np.array([pd.DataFrame(p).groupby(groups).mean() for p in predictions])
            excess = pd.DataFrame(excess).groupby(groups).max().to_numpy()
            samples = merged_identifiers(samples, groups).assign(spectra=counts)
        result = self._results(predictions, excess, counts, level, table.axis)
        samples = samples.drop(columns=result.columns, errors="ignore").reset_index(drop=True)
        return pd.concat([samples, result], axis=1)

    def _scan(self, table: Table, progress: bool) -> tuple[np.ndarray, np.ndarray]:
        """The (models, rows, targets) values of the model and any probe, and the rows' excess."""
        size, predictions, excess = max(1, _VALUES_PER_BLOCK // len(table.axis)), [], []
        with progress_bar("Predicting", len(table), progress) as advance:
            for start in range(0, len(table), size):
                block = self.prepared(table, slice(start, start + size))
                probed = [self.probe(block)] if self.probe else []
                predictions.append([self.unfloored(block), *probed])
                excess.append(self.familiarity.excess(block))
                advance(len(block))
        return np.concatenate(predictions, axis=1), np.concatenate(excess)

    def _results(
        self,
        predictions: np.ndarray,
        excess: np.ndarray,
        counts: np.ndarray,
        level: float,
        axis: Axis,
    ) -> pd.DataFrame:
        raw, floor = predictions[0], self.intervals.floor
        beyond = self.reach.beyond(predictions) if self.reach else np.zeros_like(raw)
        values = np.maximum(raw, floor)
        margins, moved = self.intervals.margins(values, level, counts), self._interpolation(axis)
        interpolated = np.where(moved > self.intervals.margins(values, DEFAULT_LEVEL), moved, 0)
        margins = np.hypot(margins, ndtri(0.5 + level / 2) * moved)
        # That the standards were never negative does not prove that nothing is, but for an oxide.
        doubtful = [self.reach is not None and not is_oxide(target) for target in self.targets]
        is_negative = doubtful & (raw < floor) & ((raw + margins < floor) | (beyond < 0))
        values = np.where(is_negative & (beyond < 0), raw, values)
        low, high = self.intervals.around(values, margins)
        if self.reach is not None:
            stretched = self.reach.stretched(values, np.array([low, high]))
            low, high = np.where(self.intervals.logged, [low, high], stretched)
        low = np.where(is_negative, np.minimum(low, raw - margins), np.maximum(low, floor))

        unfamiliar = (excess > 1).any(1) | beyond.any(1) | interpolated.any(1)
        result = pd.DataFrame(
            np.stack([values, low, high], axis=2).reshape(len(values), -1),
            columns=result_columns(self.targets)[:-1],
        ).assign(unfamiliar=unfamiliar)
        for target, below in zip(self.targets, (values < self.intervals.knee).T, strict=True):
            if is_abundance(target):
                result[limit_column(target)] = below
        for target, limit in self.detection_limits.items():
            result[detection_column(target)] = result[target] < limit
        if self.totalled:
            result[TOTAL] = result[list(self.totalled)].sum(axis=1)
        reasons = np.full(len(values), "none", object)
        for row in np.flatnonzero(unfamiliar):
            flags = flags_of(self.targets, excess[row], beyond[row], interpolated[row])
            reasons[row] = "; ".join(map(str, flags))
        return result.assign(**{REASON: reasons})

    def _interpolation(self, axis: Axis) -> np.ndarray:
        """Each target's error from the channels that this axis lacks, in its intervals' units."""
        if self.examples is None:
            return np.zeros(1)

        def estimate(spectra: np.ndarray) -> np.ndarray:
            return in_dex(self.unfloored(spectra), self.intervals.logged)

        return interpolation_errors(estimate, self.examples.few(), self.used_axis, axis)

    def save(self, path: PathLike) -> None:
        """Write one file that holds everything needed to predict."""
        parts = {
            "axis": asdict(self.axis),
            "errors": _arrays(self.errors),
            "intervals": asdict(self.intervals),
            "familiarity": asdict(self.familiarity),
            "pipelines": [pipeline.document() for pipeline in self.pipelines],
            "instrument": self.instrument and asdict(self.instrument),
            "suspects": [suspect.document() for suspect in self.suspects],
            "standards": None if self.standards is None else _arrays(self.standards),
            "reach": self.reach and asdict(self.reach),
            "examples": self.examples and asdict(self.examples),
            "probe": self.probe and self.probe.document(),
            "ranges": self.ranges.document(),
        }
        write_document(vars(self) | parts, path)

    @classmethod
    def _from_document(cls, document: dict[str, Any], version: int) -> Self:
        if document["name"] == SURVEY_MODEL:
            raise InputError("That is a survey's network. Give it to 'retrieval survey --model'.")
        if (name := document["name"]) not in REGRESSORS:
            raise InputError(f"This release has no model '{name}'. Upgrade spectral-retrieval.")
        migrate(document, version)
        axis = Axis(**document["axis"])
        instrument = document["instrument"] and Instrument(**document["instrument"])
        ranges = Chain.restore(document["ranges"])
        used = used_axis(axis, ranges, instrument)
        model = cls(
            name,
            tuple(document["targets"]),
            axis,
            tuple(Pipeline.restore(each, REGRESSORS[name], used) for each in document["pipelines"]),
            Intervals(**document["intervals"]),
            Familiarity.restore(document["familiarity"]),
            pd.DataFrame(document["errors"], index=document["targets"]),
            tuple(document["notes"]),
            instrument,
            tuple(document["totalled"]),
            tuple(document["opacities"]),
            tuple(map(Suspect.restore, document["suspects"])),
            document["standards"] and pd.DataFrame(document["standards"]),
            document["reach"] and Reach(**document["reach"]),
            document["probe"] and Pipeline.restore(document["probe"], REGRESSORS["pls"], used),
            document["examples"] and Examples(**document["examples"]),
            ranges,
            ordinate=document["ordinate"],
        )
        # Parts that do not fit together fail here, and not on the user's spectra.
        try:
            model.predict(np.arange(len(model.axis)), level=0.5)
        except InputError as error:
            raise ValueError(error) from error
        return model


def _arrays(frame: pd.DataFrame) -> dict[str, Any]:
    """Its columns as a model file holds them: numbers as arrays, and text as lists."""
    return {
        str(name): column.to_numpy() if column.dtype.kind in "fiu" else column.tolist()
        for name, column in frame.items()
    }


def load(path: PathLike) -> Model:
    """Open a file written by :meth:`Model.save` or ``retrieval train``."""
    return read_document(path, Model._from_document)
