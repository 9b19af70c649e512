"""Models times schemes on one table."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fdiv.splits import grouped_folds
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.screening import screen_splits
from retrieval.calibration.standards import Standards
from retrieval.comparison.results import Cell, Comparison, Result
from retrieval.instruments import Instrument
from retrieval.preprocessing.schemes import PAPER_SCHEMES, find_scheme, scheme_name
from retrieval.regressors import REGRESSORS, model_name
from retrieval.regressors.base import Regressor
from retrieval.regressors.ensembles import KINDS, Ensemble
from retrieval.regressors.folds import out_of_fold
from retrieval.regressors.settings import PAPER_SETTINGS, checked_settings, suited
from retrieval.support.checkpoints import Document, fingerprint
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import split_names
from retrieval.support.outputs import COMPARISON, check_folder
from retrieval.support.progress import progress_bar
from retrieval.support.running import Failure, Task, running
from retrieval.tables import Source, write_csv

PAPER_MODELS = ("pls", "svm", "knn", "dt", "rf", "vote", "stack", "xgb")
FOLDS = 5
# Below this, one fifth of the rows is too few to rank models by.
_ENOUGH_FOR_ONE_FOLD = 2000

Settings = Mapping[str, Mapping[str, Any]]


def compare(
    table: Source,
    targets: str | Sequence[str],
    *,
    models: str | Sequence[str] = PAPER_MODELS,
    schemes: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    labels: pd.DataFrame | PathLike | None = None,
    group: str | None = None,
    log: str | Sequence[str] = (),
    settings: Settings | None = None,
    paper: bool = False,
    folds: int | None = None,
    instrument: str | Instrument = "auto",
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    seed: int = 0,
    scheduler: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Train each model under each scheme on 80% of the groups, and test it on the others.

    Each fold's training rows are screened as :func:`retrieval.train` screens them. Test rows play
    no part in that, and all of them are scored.

    Args:
        table, targets, labels, group, instrument, keep, drop, seed, progress: as for
            :func:`retrieval.train`.
        models: their names; by default the eight of Forestano et al.
        schemes: by default their six, or the three without L if nothing has a logarithm.
        out: a folder for ``scores.csv`` and the finished cells, which are never run again.
        log: the targets that the schemes with logarithms learn as logarithms.
        settings: by model, such as ``{"svm": {"C": 10}}``. Ensembles take their members'.
        paper: whether to start from the paper's hyperparameters, and not from ones that suit the
            table.
        folds: how many of the five folds to test; by default one, and all under 2000 rows.
        scheduler: the address of a Dask cluster to fit on.

    Returns:
        The results. A cell that raised an error is in ``failures``, and is tried again next time.
    """
    names = list(dict.fromkeys(map(model_name, split_names(models))))
    wanted = (
        None if schemes is None else list(dict.fromkeys(map(scheme_name, split_names(schemes))))
    )
    if not names or wanted == []:
        raise InputError("Name at least one model and one scheme.")
    if folds is not None and not 1 <= folds <= FOLDS:
        raise InputError(f"There are {FOLDS} folds to test, not {folds}.")
    chosen = _all_settings(settings or {}, paper)
    folder = check_folder(out, COMPARISON, table, labels)
    standards = Standards.read(table, targets, labels, group, log, instrument, keep, drop)
    if wanted is None:
        has_logarithms = standards.abundances.any() or standards.log
        wanted = [name for name in PAPER_SCHEMES if has_logarithms or not name.endswith("L")]
    fold = grouped_folds(standards.groups, standards.labels, FOLDS, seed)
    folds = folds or (1 if len(standards) >= _ENOUGH_FOR_ONE_FOLD else FOLDS)
    trusted, suspects = screen_splits(standards, fold != np.arange(folds)[:, None])
    grid = _Grid(standards, fold, trusted, chosen, seed)

    split = (
        f"{(fold < folds).sum()} rows, in {folds} of {FOLDS} folds; each fit learns from the rest"
    )
    notes = (*standards.notes, *suspects, f"Tested: {split}", *_settings_notes(chosen, paper))
    cells = [Cell(model, scheme) for model in names for scheme in wanted]
    comparison = Comparison(standards.targets, standards.labels[fold < folds], cells, notes)
    fits = grid.fit(cells, folder, scheduler, progress)
    for cell in cells:
        own = [fits[cell, number] for number in range(folds)]
        if failures := [fit for fit in own if isinstance(fit, Failure)]:
            comparison.failures[cell] = str(failures[0])
        else:
            comparison.results[cell] = grid.result(cell, own)
    if folder is not None and comparison.results:
        write_csv(comparison.scores, folder / "scores.csv")
    return comparison


def _all_settings(given: Settings, paper: bool) -> dict[str, dict[str, Any]]:
    named = {model_name(name): values for name, values in given.items()}
    base = PAPER_SETTINGS if paper else {}
    merged = {
        name: checked_settings(name, {**base.get(name, {}), **named.get(name, {})})
        for name in REGRESSORS
    }
    for name, kind in REGRESSORS.items():
        if issubclass(kind, Ensemble):
            if merged[name]:
                raise InputError(f"{name} takes the settings of {', '.join(KINDS)}. Set those.")
            merged[name] = {"settings": {member: merged[member] for member in KINDS}}
    return merged


def _settings_notes(settings: Settings, paper: bool) -> Iterator[str]:
    if paper:
        yield "Hyperparameters: those of Forestano et al."
    for name, values in settings.items():
        changed = values != (PAPER_SETTINGS.get(name, {}) if paper else {})
        if changed and not issubclass(REGRESSORS[name], Ensemble):
            yield f"Settings of {name}: {', '.join(f'{k}={v}' for k, v in values.items())}"


@dataclass(frozen=True, eq=False)
class _Grid:
    """Fits cells one fold at a time. A fit is a document of ``learned`` and ``seconds``.

    What is kept is the regressor's own output, before the targets' conversion is undone, since that
    is what an ensemble blends.
    """

    standards: Standards
    fold: np.ndarray
    trusted: np.ndarray  # (tested folds, rows) the rows that each learns from
    settings: Settings
    seed: int

    @property
    def tested(self) -> int:
        return len(self.trusted)

    def fit(
        self, cells: list[Cell], folder: Path | None, scheduler: str | None, progress: bool
    ) -> dict[tuple[Cell, int], Any]:
        """By cell and fold, the fit or its error. Ensembles wait for their members."""
        data = fingerprint(self.standards.identity(), self.fold)
        blends = {cell: members for cell in cells if (members := self._members(cell))}
        bases = [
            cell for cell in dict.fromkeys(chain(cells, *blends.values())) if cell not in blends
        ]
        fits: dict[tuple[Cell, int], Any] = {}
        with (
            running(self, folder and folder / "cells", scheduler) as runner,
            progress_bar(
                "Comparing", (len(bases) + len(blends)) * self.tested, progress
            ) as advance,
        ):
            for stage in (bases, blends):
                tasks = {}
                for cell, number in product(stage, range(self.tested)):
                    members = [fits[member, number] for member in blends.get(cell, [])]
                    if failures := [fit for fit in members if isinstance(fit, Failure)]:
                        fits[cell, number] = failures[0]
                        continue
                    settings = self._model(cell, number).get_params()
                    key = fingerprint(data, cell, settings, self.trusted[number], number, self.seed)
                    name = re.sub(r"[^\w-]", "_", f"{cell.model}_{cell.scheme:.40}_{key}")
                    tasks[cell, number] = Task(name, (cell, number, members))
                for finished, fit in runner.run(_Grid._train_each, tasks):
                    fits[finished] = fit
                    advance(1)
        return fits

    def result(self, cell: Cell, fits: list[Document]) -> Result:
        def predict(number: int, _: np.ndarray) -> np.ndarray:
            training = self.standards.subset(self.trusted[number])
            values = training.conversion(find_scheme(cell.scheme)).inverse(fits[number]["learned"])
            return np.maximum(values, training.floor())

        predictions = out_of_fold(predict, self.fold, self.tested)
        seconds = float(np.mean([fit["seconds"] for fit in fits]))
        return Result(predictions[self.fold < self.tested], seconds)

    def _model(self, cell: Cell, number: int) -> Regressor:
        rows = (self.fold != number).sum()
        return suited(cell.model, self.settings[cell.model], rows).seeded(self.seed)

    def _members(self, cell: Cell) -> list[Cell]:
        """The cells whose fits an ensemble can reuse: none if it must choose a transform."""
        model = self._model(cell, 0)
        if not isinstance(model, Ensemble) or find_scheme(cell.scheme).chosen:
            return []
        return [cell._replace(model=name) for name in model.members]

    def _train_each(self, tasks: list[tuple[Cell, int, list[Document]]]) -> list[Document]:
        return [self._train(*task) for task in tasks]

    def _train(self, cell: Cell, number: int, members: list[Document]) -> Document:
        model, scheme = self._model(cell, number), find_scheme(cell.scheme)
        training, start = self.standards.subset(self.trusted[number]), time.perf_counter()
        spectra, axis = training.spectra, training.used_axis
        if isinstance(model, Ensemble) and members:
            features = scheme.transforms[0].fit(spectra, axis)(spectra, axis)
            model.fit_blend(
                (features, training.conversion(scheme)(training.labels), training.groups)
            )
            seconds = time.perf_counter() - start + sum(member["seconds"] for member in members)
            learned = model.blend(np.array([member["learned"] for member in members]))
        else:
            chain = Pipeline.fit(model, scheme, training).spectra
            seconds = time.perf_counter() - start
            learned = model.predict(chain(self.standards.spectra[self.fold == number], axis))
        if not np.isfinite(learned).all():
            raise FloatingPointError("some predictions are not finite")
        return {"learned": learned, "seconds": seconds}
