"""A trained model: predicting with it, saving it and loading it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from retrieval.axes import Axis, resample
from retrieval.calibration.familiarity import Familiarity, Subspace
from retrieval.calibration.intervals import DEFAULT_LEVEL, Intervals
from retrieval.calibration.migrations import migrate
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.scores import TOTAL, limit_column, result_columns
from retrieval.instruments import Instrument
from retrieval.preprocessing.targets import is_abundance
from retrieval.regressors import REGRESSORS
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.progress import progress_bar
from retrieval.support.store import SURVEY_MODEL, read_document, write_document
from retrieval.tables import Source, Table, read_table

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
            model but PLS itself ``rmse_of_pls``.
        notes: how it was trained, in sentences.
        instrument: if any, the masks and the normalisation that come before all else.
        totalled: the targets whose sum is reported as ``total``.
        opacities: for a model of simulated transits, which opacities they were made with.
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

    @property
    def used_axis(self) -> Axis:
        """The channels that are not masked."""
        return self.instrument.axis_after(self.axis) if self.instrument else self.axis

    def prepare(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        """(rows, channels) spectra on :attr:`used_axis`, normalised for any instrument."""
        spectra = resample(spectra, axis, self.used_axis)
        return self.instrument(spectra, self.used_axis) if self.instrument else spectra

    def estimate(self, prepared: np.ndarray) -> np.ndarray:
        """(rows, targets) values for what :meth:`prepare` gives."""
        values = np.mean([pipeline(prepared) for pipeline in self.pipelines], axis=0)
        return np.maximum(values, self.intervals.floor)

    def predict(
        self, spectra: Source | np.ndarray, level: float = DEFAULT_LEVEL, *, progress: bool = False
    ) -> pd.DataFrame:
        """A row for each spectrum, in order.

        Args:
            spectra: anything :func:`retrieval.read_table` takes, on any axis that covers the
                model's, or a (rows, channels) array on the model's own, ascending.
            level: the probability that an interval holds the true label.
            progress: whether to draw a bar on a terminal.

        Returns:
            The columns that name the samples; ``A``, ``A_low`` and ``A_high`` for each target
            ``A``; ``unfamiliar``, true where neither should be trusted; and for each abundance
            ``A_upper_limit``, true where only ``A_high`` is known. Oxides that make
            up a rock also get their ``total``.
        """
        width = self.intervals.half_width(level)
        if isinstance(spectra, np.ndarray | list):
            if np.shape(spectra)[-1:] != (len(self.axis),):
                raise InputError(
                    f"An array must be on the model's {self.axis}, but its shape is "
                    f"{np.shape(spectra)}. Give its wavelengths with Table.from_arrays."
                )
            spectra = Table.from_arrays(spectra, self.axis.centres, source="The array")
        table = read_table(spectra, targets=self.targets)
        size = max(1, _VALUES_PER_BLOCK // len(table.axis))
        values, unfamiliar = np.empty((len(table), len(self.targets))), np.empty(len(table), bool)
        with progress_bar("Predicting", len(table), progress) as advance:
            for start in range(0, len(table), size):
                rows = slice(start, start + size)
                try:
                    block = self.prepare(table.spectra[rows], table.axis)
                except InputError as error:
                    raise InputError(f"{table.source}: {error}") from error
                values[rows] = self.estimate(block)
                unfamiliar[rows] = self.familiarity.unfamiliar(block)
                advance(len(block))
        low, high = self.intervals.around(values, width)
        result = pd.DataFrame(
            np.stack([values, low, high], axis=2).reshape(len(table), -1),
            columns=result_columns(self.targets)[:-1],
        ).assign(unfamiliar=unfamiliar)
        for target, below in zip(self.targets, (values < self.intervals.knee).T, strict=True):
            if is_abundance(target):
                result[limit_column(target)] = below
        if self.totalled:
            result[TOTAL] = result[list(self.totalled)].sum(axis=1)
        samples = table.sample_columns().reset_index(drop=True)
        samples = samples.drop(columns=result.columns, errors="ignore")
        return pd.concat([samples, result], axis=1)

    def save(self, path: PathLike) -> None:
        """Write one file that holds everything needed to predict."""
        parts = {
            "axis": asdict(self.axis),
            "errors": {name: column.to_numpy() for name, column in self.errors.items()},
            "intervals": asdict(self.intervals),
            "familiarity": asdict(self.familiarity),
            "pipelines": [pipeline.document() for pipeline in self.pipelines],
            "instrument": self.instrument and asdict(self.instrument),
        }
        write_document(vars(self) | parts, path)

    @classmethod
    def _from_document(cls, document: dict[str, Any], version: int) -> Self:
        if document["name"] == SURVEY_MODEL:
            raise InputError("That is a survey's network. Give it to 'retrieval survey --model'.")
        if (name := document["name"]) not in REGRESSORS:
            raise InputError(f"This release has no model '{name}'. Upgrade spectral-retrieval.")
        migrate(document, version)
        axis, familiarity = Axis(**document["axis"]), document["familiarity"]
        instrument = document["instrument"] and Instrument(**document["instrument"])
        used = instrument.axis_after(axis) if instrument else axis
        model = cls(
            name,
            tuple(document["targets"]),
            axis,
            tuple(Pipeline.restore(each, REGRESSORS[name], used) for each in document["pipelines"]),
            Intervals(**document["intervals"]),
            Familiarity(Subspace(**familiarity["subspace"]), familiarity["limits"]),
            pd.DataFrame(document["errors"], index=document["targets"]),
            tuple(document["notes"]),
            instrument,
            tuple(document["totalled"]),
            tuple(document["opacities"]),
        )
        # Parts that do not fit together fail here, and not on the user's spectra.
        model.predict(np.arange(len(model.axis)), level=0.5)
        return model


def load(path: PathLike) -> Model:
    """Open a file written by :meth:`Model.save` or ``retrieval train``."""
    return read_document(path, Model._from_document)
