"""Running a study: its splits, its two stages of fits, and the choice of strengths."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd

from fdiv.devices import on_cpu
from fdiv.splits import grouped_folds
from retrieval.calibration.screening import screen_splits
from retrieval.calibration.standards import Standards
from retrieval.instruments import Instrument
from retrieval.preprocessing.schemes import find_scheme, scheme_name
from retrieval.regressors.networks import CNN
from retrieval.studies.designs import BASELINE, PLS, UNREGULARISED, Candidate, Design, find_design
from retrieval.studies.fits import FOLDS, SUSPECT, TEST, VALIDATION, Fit, Fits
from retrieval.studies.results import Study, Trial
from retrieval.support.checkpoints import Document, fingerprint
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.outputs import STUDY, check_folder
from retrieval.support.progress import progress_bar
from retrieval.support.running import Failure, Runner, Task, Work, running
from retrieval.tables import Source

_Key = tuple[str, int, int]  # method, run, candidate


def study(
    table: Source,
    targets: str | Sequence[str],
    *,
    design: str | Design = "paper",
    runs: int | None = None,
    epochs: int | None = None,
    network: str | None = None,
    label_noise: float | None = None,
    out: PathLike | None = None,
    labels: pd.DataFrame | PathLike | None = None,
    group: str | None = None,
    scheme: str = "L2",
    log: str | Sequence[str] = (),
    instrument: str | Instrument = "auto",
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    seed: int = 0,
    scheduler: str | None = None,
    at_once: int | None = None,
    announce: Callable[[str], None] | None = None,
    progress: bool = True,
) -> Study:
    """Compare ways to regularise the CNN, and PLS, over repeated 80/10/10 splits of the groups.

    In each run, every method's strengths and epoch are those with the lowest validation error.
    Its training and validation rows are screened for suspects, and its test rows never are.

    Args:
        table, targets, labels, group, log, instrument, keep, drop, seed, progress: as for
            :func:`retrieval.train`.
        design: "paper", "reduced", "quick", "pooled", or your own.
        runs, epochs, network, label_noise: in place of the :class:`Design`'s.
        out: a folder for the tables and for the finished fits, which are never run again.
        scheme: the preprocessing of all methods; by default the paper's.
        scheduler: the address of a Dask cluster to fit on.
        at_once: networks to train under one vmap; by default one on a CPU, and up to 64 for each
            device of an accelerator.
        announce: called with a sentence on the expected duration, before the long work.
    """
    changes: dict[str, Any] = {"runs": runs, "epochs": epochs}
    changes |= {"network": network, "label_noise": label_noise}
    design = replace(find_design(design), **{k: v for k, v in changes.items() if v is not None})
    chosen = find_scheme(scheme := scheme_name(scheme))
    if chosen.chosen:
        raise InputError("A study gives all methods one scheme. Name it, such as L2 or N.")
    if at_once is not None and at_once < 1:
        raise InputError("At least one network must train at once.")
    folder = check_folder(out, STUDY, table, labels)
    standards = Standards.read(table, targets, labels, group, log, instrument, keep, drop)
    folds = np.array(
        [
            grouped_folds(standards.groups, standards.labels, FOLDS, [seed, run])
            for run in range(design.runs)
        ]
    )
    chosen.check_log(standards.log)
    trusted, suspects = screen_splits(standards, folds != TEST)
    folds[~trusted & (folds != TEST)] = SUSPECT
    if design.most_steps is not None and epochs is None:
        batches = math.ceil((folds > VALIDATION).sum(1).mean() / CNN.batch_size)
        design = replace(
            design, epochs=int(np.clip(design.most_steps // batches, 1, design.epochs))
        )
    fits = Fits(standards, folds, chosen, design.epochs, seed, design.network, design.label_noise)
    notes = (*standards.notes, *suspects, f"Design: {design}", f"Scheme: {scheme}")
    threads = joblib.cpu_count() if scheduler is None and on_cpu() else 1
    with running(fits, folder and folder / "cells", scheduler, threads) as runner:
        stages = _Stages(fits, runner, at_once)
        single = {
            (method, run, number): Fit(run, {**UNREGULARISED, **candidate})
            for run in range(design.runs)
            for method, candidates in {BASELINE: [{}], **design.candidates}.items()
            for number, candidate in enumerate(candidates)
        }
        if announce is not None:
            announce(stages.forecast(single, design.fits - len(single)))
        with progress_bar("Studying", design.fits + design.runs, progress) as advance:
            trials = stages.best(Fits.networks, single, advance)
            combined = {
                (method, run, 0): Fit(run, _merged([trials[part, run] for part in parts]))
                for run in range(design.runs)
                for method, parts in design.combined.items()
                if all((part, run) in trials for part in parts)
            }
            trials |= stages.best(Fits.networks, combined, advance)
            baselines = {(PLS, run, 0): Fit(run, {}) for run in range(design.runs)}
            trials |= stages.best(Fits.pls, baselines, advance)
        found = Study(
            standards.targets,
            standards.labels,
            folds == TEST,
            float((folds == TEST).sum() / (folds > VALIDATION).sum()),
            standards.used_axis,
            standards.spectra.mean(0),
            scheme,
            design,
            trials,
            stages.failures,
            notes,
        )
        if not found.methods:
            raise InputError(f"No method could be fitted. {next(iter(stages.failures.values()))}")
        found = replace(found, effects=stages.effects(found.methods, trials))
    if folder is not None:
        found.write_tables(folder)
    return found


def _merged(trials: list[Trial]) -> Candidate:
    merged = dict(UNREGULARISED)
    for trial in trials:
        merged |= trial.strengths
    return merged


class _Stages:
    """Hands fits to the runner, and collects the errors of those that fail."""

    def __init__(self, fits: Fits, runner: Runner, at_once: int | None) -> None:
        self.fits, self.runner = fits, runner
        self.failures: dict[str, str] = {}
        scheme = fits.scheme.transforms[0].name, fits.scheme.logarithmic
        self.data = fingerprint(fits.standards.identity(), scheme, fits.label_noise)
        self.at_once = at_once or self._ask(Fits.capacity, [None], 1)[0]["at_once"]

    def forecast(self, fits: Mapping[_Key, Fit], later: int) -> str:
        """How long these fits will take, with the ``later`` ones that depend on their results."""
        left = [fit for fit in fits.values() if self.runner.kept(self._task(fit)) is None]
        if not left:
            return f"At most {later} fits are left from an earlier run."
        trial = left[: self.at_once * self.runner.slots]
        timings = self._ask(Fits.expected_seconds, trial, self.at_once)
        seconds = np.mean([timing["seconds"] for timing in timings])
        waves = sum(-(-count // (self.at_once * self.runner.slots)) for count in (len(left), later))
        return f"Expected duration: {_duration(waves * seconds)}, for {len(left) + later:,} fits."

    def best(
        self, work: Work, fits: Mapping[_Key, Fit], advance: Callable[[float], None]
    ) -> dict[tuple[str, int], Trial]:
        """By method and run, the candidate with the lowest validation error."""
        tasks = {key: self._task(fit) for key, fit in fits.items()}
        documents: dict[_Key, Document] = {}
        for key, outcome in self.runner.run(work, tasks, 1 if work is Fits.pls else self.at_once):
            if isinstance(outcome, Failure):
                self.failures[f"{key[0]}, run {key[1] + 1}, candidate {key[2] + 1}"] = str(outcome)
            else:
                documents[key] = outcome
            advance(1)
        trials: dict[tuple[str, int], Trial] = {}
        for key, document in sorted(documents.items()):
            strengths = {k: v for k, v in fits[key].strengths.items() if v != UNREGULARISED[k]}
            trial = Trial(strengths, **document)
            if key[:2] not in trials or trial.validation < trials[key[:2]].validation:
                trials[key[:2]] = trial
        for (method, run), trial in list(trials.items()):
            if trial.best_epoch is not None and not np.isfinite(trial.validation):
                self.failures[f"{method}, run {run + 1}"] = "Every candidate diverged at once."
                del trials[method, run]
        return trials

    def effects(
        self, methods: list[str], trials: Mapping[tuple[str, int], Trial]
    ) -> tuple[str, np.ndarray] | None:
        """For the first run's network with the lowest validation error, which is trained again."""
        method = min(methods, key=lambda name: trials[name, 0].validation)
        work: Work = Fits.pls if method == PLS else Fits.networks
        strengths = {} if method == PLS else _merged([trials[method, 0]])
        ((_, outcome),) = self.runner.run(work, {0: self._task(Fit(0, strengths, True))})
        return None if isinstance(outcome, Failure) else (method, outcome["effects"])

    def _task(self, fit: Fit) -> Task:
        key = partial(fingerprint, self.data, self.fits.folds[fit.run], self.fits.seed, fit)
        name = (
            f"cnn_{key(self.fits.epochs, self.fits.network)}" if fit.strengths else f"pls_{key()}"
        )
        return Task(f"run{fit.run + 1}_{name}", fit)

    def _ask(self, work: Work, arguments: Sequence[Any], together: int) -> list[Document]:
        """Run work whose results are not kept, and which must not fail."""
        tasks = {number: Task(None, value) for number, value in enumerate(arguments)}
        documents = []
        for _, outcome in self.runner.run(work, tasks, together):
            if isinstance(outcome, Failure):
                raise InputError(f"A trial fit failed. {outcome}")
            documents.append(outcome)
        return documents


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.95 * size:
            return f"about {seconds / size:.{int(seconds < 10 * size)}f} {unit}"
    return f"about {max(10, round(seconds, -1)):.0f} seconds"
