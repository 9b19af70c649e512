"""The results of a comparison, and the tables made from them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from retrieval.calibration.error_curves import error_curve, knee, spurious_correlation
from retrieval.calibration.scores import errors
from retrieval.preprocessing.targets import is_abundance
from retrieval.regressors.base import overall


class Cell(NamedTuple):
    model: str
    scheme: str

    def __str__(self) -> str:
        return f"{self.model} with {self.scheme}"


class Result(NamedTuple):
    """(test rows, targets) predictions, and the seconds of one fit, with those of any members."""

    predictions: np.ndarray
    seconds: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """What :func:`retrieval.compare` found.

    Attributes:
        targets: their names.
        labels: (test rows, targets), NaN where missing.
        cells: all that were asked for.
        notes: the data, the split and the settings, in sentences.
        results: by (model, scheme).
        failures: the error of each cell that has no result.
    """

    targets: tuple[str, ...]
    labels: np.ndarray
    cells: list[Cell]
    notes: tuple[str, ...]
    results: dict[Cell, Result] = field(default_factory=dict)
    failures: dict[Cell, str] = field(default_factory=dict)

    @property
    def finished(self) -> list[Cell]:
        return [cell for cell in self.cells if cell in self.results]

    @property
    def scores(self) -> pd.DataFrame:
        """The columns model, scheme, target, mae, rmse, r2 and train_seconds."""
        frames = {
            cell: self._errors(cell)[["mae", "rmse", "r2"]].assign(
                train_seconds=round(self.results[cell].seconds, 3)
            )
            for cell in self.finished
        }
        return pd.concat(frames, names=["model", "scheme", "target"]).reset_index()

    @property
    def ranking(self) -> pd.DataFrame:
        """A row for each cell, best first.

        ``error`` is the geometric mean of the targets' mean absolute errors, as a multiple of the
        best cell's. ``spurious`` is :func:`spurious_correlation`.
        """
        rows = [
            (
                *cell,
                overall(self._errors(cell)["mae"].to_numpy()),
                spurious_correlation(self.labels, self.results[cell].predictions),
                self.results[cell].seconds,
            )
            for cell in self.finished
        ]
        frame = pd.DataFrame(
            rows, columns=["model", "scheme", "error", "spurious", "train_seconds"]
        )
        frame["error"] /= frame["error"].min()
        return frame.sort_values("error", kind="stable", ignore_index=True)

    @property
    def knees(self) -> pd.DataFrame:
        """Each cell's :func:`knee` for each target named ``log_*``."""
        gases = [(n, name) for n, name in enumerate(self.targets) if is_abundance(name)]
        rows = [
            [knee(self.labels[:, n], self.results[cell].predictions[:, n]) for n, _ in gases]
            for cell in self.finished
        ]
        index = pd.MultiIndex.from_tuples(self.finished, names=Cell._fields)
        return pd.DataFrame(rows, index, [name for _, name in gases])

    def curve(self, cell: Cell, target: str, along: str = "true") -> pd.DataFrame:
        """A cell's :func:`error_curve`, along "true" or "predicted"."""
        number = self.targets.index(target)
        true, predicted = self.labels[:, number], self.results[cell].predictions[:, number]
        return error_curve({"true": true, "predicted": predicted}[along], predicted - true)

    def _errors(self, cell: Cell) -> pd.DataFrame:
        return errors(self.labels, self.results[cell].predictions, self.targets)
