"""A study's fits, as the work that a runner hands out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

import fdiv
from retrieval.calibration.importance import band_effects
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.standards import Standards
from retrieval.preprocessing.transforms import SpectrumScaler, TargetScaler
from retrieval.regressors import regressor
from retrieval.studies.designs import Candidate
from retrieval.support.checkpoints import Document
from retrieval.support.running import stop_if_cancelled

TEST, VALIDATION, FOLDS = 0, 1, 10
_MOST_PER_DEVICE = 64
_VALUES_PER_DEVICE = 2**28
_TIMED_EPOCHS = 3


class Fit(NamedTuple):
    run: int
    strengths: Candidate
    explained: bool = False  # whether to find the wavelengths that drive it


@dataclass(frozen=True, eq=False)
class Fits:
    """What all fits share. Each gives its test rows' ``predictions``, and its ``seconds``.

    Attributes:
        folds: (runs, rows) each row's tenth.
        conversions: see :func:`retrieval.preprocessing.transforms.target_conversions`.
    """

    standards: Standards
    folds: np.ndarray
    transform: str
    conversions: tuple[np.ndarray, np.ndarray]
    epochs: int
    seed: int

    def networks(
        self, fits: list[Fit], on_epoch: Callable[..., None] = stop_if_cancelled
    ) -> list[Document]:
        """All at once. They also give their ``best_epoch`` and its ``validation`` error."""
        start, runs = time.perf_counter(), {fit.run for fit in fits}
        scalers = {run: self._scalers(run) for run in runs}

        def scaled(run: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            spectra, targets = scalers[run]
            return spectra(self.standards.spectra[rows]), targets(self.standards.labels[rows])

        training = {run: scaled(run, self.folds[run] > VALIDATION) for run in runs}
        validation = {run: scaled(run, self.folds[run] == VALIDATION) for run in runs}
        # Within a run all methods start from the same weights and see the same batches.
        seeds = [np.random.SeedSequence([self.seed, fit.run]).generate_state(1) for fit in fits]
        models: list[Any] = [
            regressor("cnn", **fit.strengths, epochs=self.epochs, random_state=int(seed[0]))
            for fit, seed in zip(fits, seeds, strict=True)
        ]
        data = ([part[fit.run] for fit in fits] for part in (training, validation))
        fdiv.fit_many(models, *data, on_epoch=on_epoch)
        seconds = (time.perf_counter() - start) / len(fits)
        return [
            self._tested(Pipeline(*scalers[fit.run], model), fit, seconds)
            | {
                "best_epoch": model.best_epoch_,
                "validation": _lowest_validation_error(model),
            }
            for fit, model in zip(fits, models, strict=True)
        ]

    def pls(self, fits: list[Fit]) -> list[Document]:
        """Tuned by cross-validation within the training rows."""
        documents = []
        for fit in fits:
            start, data = time.perf_counter(), self.standards.take(self.folds[fit.run] > VALIDATION)
            fitted = Pipeline.fit(
                regressor("pls"), [self.transform], self.conversions, data, lambda _: None
            )
            documents.append(self._tested(fitted, fit, time.perf_counter() - start))
        return documents

    def capacity(self, _: list[None]) -> list[Document]:
        """How many networks this machine should train at once."""
        each = int(np.clip(_VALUES_PER_DEVICE // self.standards.spectra.size, 1, _MOST_PER_DEVICE))
        on_cpu = jax.default_backend() == "cpu"
        return [{"at_once": 1 if on_cpu else each * jax.local_device_count()}]

    def pace(self, fits: list[Fit]) -> list[Document]:
        """The ``seconds`` that these fits will take at once, from a few epochs once compiled."""
        replace(self, epochs=1).networks(fits)
        times = [time.perf_counter()]
        replace(self, epochs=_TIMED_EPOCHS).networks(
            fits, lambda *_: times.append(time.perf_counter())
        )
        others = (self.epochs - _TIMED_EPOCHS) * float(np.diff(times[1:]).mean())
        return [{"seconds": time.perf_counter() - times[0] + others}] * len(fits)

    def _scalers(self, run: int) -> tuple[SpectrumScaler, TargetScaler]:
        spectra, labels, _ = self.standards.take(self.folds[run] > VALIDATION)
        targets = TargetScaler.fit(labels, *self.conversions)
        return SpectrumScaler.fit(self.transform, spectra), targets

    def _tested(self, pipeline: Pipeline, fit: Fit, seconds: float) -> Document:
        fold, spectra = self.folds[fit.run], self.standards.spectra
        floor = self.standards.floor(fold > VALIDATION)
        predictions = np.maximum(pipeline(spectra[fold == TEST]), floor)
        document = {"predictions": predictions, "seconds": seconds}
        if fit.explained:
            document["effects"] = band_effects(pipeline, spectra, self.standards.used_axis)
        return document


def _lowest_validation_error(network: Any) -> np.ndarray:
    """Infinite if it diverged at once. An array, since JSON has no infinity."""
    errors = network.validation_curve_[np.isfinite(network.loss_curve_)]
    return np.asarray(np.fmin.reduce(errors, initial=np.inf))
