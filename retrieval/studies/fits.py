"""A study's fits, as the work that a runner hands out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import fdiv
from fdiv.devices import on_cpu, rows_per_call, usable_devices
from retrieval.calibration.importance import band_effects
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.standards import Standards
from retrieval.preprocessing.schemes import Scheme
from retrieval.regressors import regressor
from retrieval.studies.designs import NETWORKS, Candidate
from retrieval.support.checkpoints import Document
from retrieval.support.running import stop_if_cancelled

SUSPECT, TEST, VALIDATION, FOLDS = -1, 0, 1, 10
_MOST_PER_DEVICE = 64
_TIMED_EPOCHS = 3


class Fit(NamedTuple):
    run: int
    strengths: Candidate
    explained: bool = False  # whether to find the wavelengths that drive it


class _Prepared(NamedTuple):
    """A run's preprocessed spectra and labels, and what joins a network to that preprocessing."""

    training: tuple[np.ndarray, np.ndarray]
    validation: tuple[np.ndarray, np.ndarray]
    groups: np.ndarray
    pipeline: Callable[[Any], Pipeline]


@dataclass(frozen=True, eq=False)
class Fits:
    """What all fits share. Each gives its test rows' ``predictions``, and its ``seconds``.

    Attributes:
        folds: (runs, rows) the tenth that each row falls in: TEST, VALIDATION or a later one to
            train on. A row that the run leaves out is a SUSPECT.
    """

    standards: Standards
    folds: np.ndarray
    scheme: Scheme
    epochs: int
    seed: int
    network: str
    label_noise: float

    def networks(
        self, fits: list[Fit], on_epoch: Callable[..., None] = stop_if_cancelled
    ) -> list[Document]:
        """Train them all at once. Each also gives its ``best_epoch`` and ``validation`` error."""
        start = time.perf_counter()
        runs = {run: self._prepared(run) for run in {fit.run for fit in fits}}
        prepared = [runs[fit.run] for fit in fits]
        # Within a run all methods start from the same weights and see the same batches.
        seeds = [np.random.SeedSequence([self.seed, fit.run]).generate_state(1) for fit in fits]
        settings = {**NETWORKS[self.network], "epochs": self.epochs}
        models: list[Any] = [
            regressor("cnn", **settings, **fit.strengths, random_state=int(seed[0]))
            for fit, seed in zip(fits, seeds, strict=True)
        ]
        training, validation = [p.training for p in prepared], [p.validation for p in prepared]
        fdiv.fit_many(models, training, validation, [p.groups for p in prepared], on_epoch=on_epoch)
        seconds = (time.perf_counter() - start) / len(fits)
        return [
            self._tested(run.pipeline(model), fit, seconds)
            | {"best_epoch": model.best_epoch_, "validation": _lowest_validation_error(model)}
            for fit, run, model in zip(fits, prepared, models, strict=True)
        ]

    def pls(self, fits: list[Fit]) -> list[Document]:
        """Tuned by cross-validation within the training rows."""
        documents = []
        for fit in fits:
            start = time.perf_counter()
            training = self._noisy(fit.run).subset(self.folds[fit.run] > VALIDATION)
            fitted = Pipeline.fit(regressor("pls"), self.scheme, training)
            documents.append(self._tested(fitted, fit, time.perf_counter() - start))
        return documents

    def capacity(self, _: list[None]) -> list[Document]:
        """How many networks this machine should train at once."""
        rows, channels = self.standards.spectra.shape
        # The rows are padded to at most twice as many, and a step holds about 4 kB a channel.
        each = rows_per_call(channels * (8 * rows + 4096), cpu=1, most=_MOST_PER_DEVICE)
        return [{"at_once": 1 if on_cpu() else each * len(usable_devices())}]

    def expected_seconds(self, fits: list[Fit]) -> list[Document]:
        """The ``seconds`` that these fits will take at once, from a few epochs once compiled."""
        replace(self, epochs=1).networks(fits)
        times = [time.perf_counter()]
        replace(self, epochs=_TIMED_EPOCHS).networks(
            fits, lambda *_: times.append(time.perf_counter())
        )
        others = (self.epochs - _TIMED_EPOCHS) * float(np.diff(times[1:]).mean())
        return [{"seconds": time.perf_counter() - times[0] + others}] * len(fits)

    def _noisy(self, run: int) -> Standards:
        """With the run's label noise, which for a target that is logged is in the logarithm."""
        if not self.label_noise:
            return self.standards
        conversion = self.standards.conversion(self.scheme)
        values = conversion(self.standards.labels)
        size = self.label_noise * np.nanstd(values[self.folds[run] > VALIDATION], 0)
        noisy = np.random.default_rng([self.seed, run, 1]).normal(values, size)
        return replace(self.standards, labels=conversion.inverse(noisy))

    def _prepared(self, run: int) -> _Prepared:
        noisy, fold, axis = self._noisy(run), self.folds[run], self.standards.used_axis
        training, validation = noisy.subset(fold > VALIDATION), noisy.subset(fold == VALIDATION)
        chain = self.scheme.transforms[0].fit(training.spectra, axis)
        targets = training.conversion(self.scheme)
        return _Prepared(
            (chain(training.spectra, axis), targets(training.labels)),
            (chain(validation.spectra, axis), targets(validation.labels)),
            training.groups,
            partial(Pipeline, chain, targets, axis=axis),
        )

    def _tested(self, pipeline: Pipeline, fit: Fit, seconds: float) -> Document:
        fold, spectra = self.folds[fit.run], self.standards.spectra
        floor = self.standards.subset(fold > VALIDATION).floor()
        predictions = np.maximum(pipeline(spectra[fold == TEST]), floor)
        document = {"predictions": predictions, "seconds": seconds}
        if fit.explained:
            document["effects"] = band_effects(pipeline, spectra, self.standards.used_axis)
        return document


def _lowest_validation_error(network: Any) -> np.ndarray:
    """Infinite if it diverged at once. An array, since JSON has no infinity."""
    errors = network.validation_curve_[np.isfinite(network.loss_curve_)]
    return np.asarray(np.fmin.reduce(errors, initial=np.inf))
