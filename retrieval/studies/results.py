"""What a study found, and the tables made from it."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from retrieval.axes import Axis
from retrieval.calibration.scores import errors
from retrieval.comparison.results import Cell, Comparison, Result
from retrieval.studies.designs import BASELINE, DIVERGENCE, Candidate, Design
from retrieval.studies.statistics import PairedTest, paired_test
from retrieval.support.files import PathLike
from retrieval.tables import write_csv

FILES = ("scores.csv", "runs.csv", "tests.csv", "choices.csv")
OVERALL, STANDARDISED = "(overall)", "(standardised)"


class Trial(NamedTuple):
    """A method's chosen fit in one run. PLS has no validation error and no epoch."""

    strengths: Candidate
    predictions: np.ndarray
    seconds: float
    best_epoch: int | None = None
    validation: float = np.inf


@dataclass(frozen=True, eq=False)
class Study:
    """What :func:`retrieval.study` found.

    Beside the targets, tables have ``(overall)``, which pools their squared errors as they are,
    and ``(standardised)``, which first divides each by its labels' standard deviation.

    Attributes:
        labels: (rows, targets).
        tested: (runs, rows) booleans.
        overlap: the number of test rows over that of training rows.
        trials: by method and run.
        failures: the error of each fit that has no result.
        effects: a method, and :func:`band_effects` of its first run's fit.
    """

    targets: tuple[str, ...]
    labels: np.ndarray
    tested: np.ndarray
    overlap: float
    axis: Axis
    mean_spectrum: np.ndarray
    scheme: str
    design: Design
    trials: dict[tuple[str, int], Trial]
    failures: dict[str, str]
    notes: tuple[str, ...]
    effects: tuple[str, np.ndarray] | None = None

    @property
    def methods(self) -> list[str]:
        """Those with a result in every run."""
        runs = range(self.design.runs)
        return [m for m in self.design.methods if all((m, run) in self.trials for run in runs)]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The columns model, run, target, mae, rmse, r2 and train_seconds, on test rows."""
        spread, frames = np.nanstd(self.labels, 0), {}
        for method in self.methods:
            for run, rows in enumerate(self.tested):
                trial = self.trials[method, run]
                # A run may test no label of a rare target, or only one.
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    frame = errors(self.labels[rows], trial.predictions, self.targets)
                frame = frame.drop(columns="rows").replace(-np.inf, np.nan)
                gaps = trial.predictions - self.labels[rows]
                for name, pooled in ((OVERALL, gaps), (STANDARDISED, gaps / spread)):
                    frame.loc[name, "rmse"] = np.sqrt(np.nanmean(pooled**2))
                    frame.loc[name, "mae"] = np.nanmean(np.abs(pooled))
                frame = frame[["mae", "rmse", "r2"]].assign(train_seconds=round(trial.seconds, 3))
                frames[method, run + 1] = frame
        return pd.concat(frames, names=["model", "run", "target"]).reset_index()

    @property
    def scores(self) -> pd.DataFrame:
        """The means of :attr:`runs`, in the columns of a comparison's scores."""
        means = self.runs.drop(columns="run").groupby(["model", "target"], sort=False).mean()
        frame = means.reset_index()
        frame.insert(1, "scheme", self.scheme)
        return frame

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Paired tests of RMSE: the columns model, against, target, and those of ``PairedTest``.

        Every method meets the unregularised CNN, the divergence meets all that do not include it,
        and a combination meets its parts. A negative difference favours ``model``.
        """
        rmse = self.runs.pivot(index="run", columns=["model", "target"], values="rmse")
        pairs = [(method, BASELINE) for method in self.methods]
        pairs += [(DIVERGENCE, m) for m in self.methods if DIVERGENCE not in m.split("+")]
        pairs += [(m, part) for m in self.methods for part in m.split("+")]
        rows = [
            {"model": method, "against": other, "target": target}
            | paired_test(
                (rmse[method, target] - rmse[other, target]).to_numpy(), self.overlap
            )._asdict()
            for method, other in dict.fromkeys(pairs)
            if method != other and {method, other} <= set(self.methods)
            for target in (*self.targets, OVERALL, STANDARDISED)
        ]
        return pd.DataFrame(rows, columns=["model", "against", "target", *PairedTest._fields])

    @property
    def choices(self) -> pd.DataFrame:
        """For each network: model, run, its strengths as text, best_epoch and validation_mse."""
        rows = [
            (
                method,
                run + 1,
                " ".join(f"{name}={value:g}" for name, value in trial.strengths.items()),
                trial.best_epoch + 1,
                float(trial.validation),
            )
            for method in self.methods
            for run in range(self.design.runs)
            if (trial := self.trials[method, run]).best_epoch is not None
        ]
        columns = ["model", "run", "strengths", "best_epoch", "validation_mse"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def comparison(self) -> Comparison:
        """All runs' test rows together, for a comparison's curves and figures."""
        results = {}
        for method in self.methods:
            trials = [self.trials[method, run] for run in range(self.design.runs)]
            predictions = np.concatenate([trial.predictions for trial in trials])
            seconds = float(np.mean([trial.seconds for trial in trials]))
            results[Cell(method, self.scheme)] = Result(predictions, seconds)
        labels = np.concatenate([self.labels[rows] for rows in self.tested])
        return Comparison(self.targets, labels, list(results), self.notes, results)

    def write_tables(self, folder: PathLike) -> None:
        tables = self.scores, self.runs, self.tests, self.choices
        for name, table in zip(FILES, tables, strict=True):
            write_csv(table, Path(folder, name))
