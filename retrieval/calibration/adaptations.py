"""The ways of adapting a fitted pipeline to another instrument, from the simplest up."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from retrieval.calibration.examples import Examples
from retrieval.calibration.pipeline import Pipeline
from retrieval.preprocessing.standardisation import PiecewiseDirectStandardisation

REFITTING = "refitting"
_FEWEST_TO_REFIT = 15
# Noise flattens a fitted slope by 1 - R2, which narrow standards would not show as an error.
_LEAST_R2_IF_NARROW = 0.95


class NewStandards(NamedTuple):
    """Prepared spectra from the new instrument, and the same samples' from the old if there are."""

    spectra: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    paired: np.ndarray | None

    def take(self, rows: np.ndarray) -> Self:
        paired = None if self.paired is None else self.paired[rows]
        return type(self)(self.spectra[rows], self.labels[rows], self.groups[rows], paired)


Adaptation = Callable[[Pipeline, NewStandards], Pipeline]


def adaptations(
    new: NewStandards, examples: Examples | None, is_narrow: np.ndarray
) -> dict[str, Adaptation]:
    """Those that are possible, by name. The new labels of some targets may span a narrow range."""
    line = partial(slope_and_bias, least_r2=np.where(is_narrow, _LEAST_R2_IF_NARROW, -1))
    found: dict[str, Adaptation] = {"an offset": offset, "slope and bias": line}
    if new.paired is not None:
        found[PiecewiseDirectStandardisation.description] = standardised
    if examples is not None and len(np.unique(examples.groups)) >= _FEWEST_TO_REFIT:
        found[REFITTING] = partial(refitted, examples=examples, every_label=new.labels)
    return found


def offset(pipeline: Pipeline, new: NewStandards) -> Pipeline:
    errors = pipeline.targets(new.labels) - pipeline.learned(new.spectra)
    return pipeline.corrected(np.ones(errors.shape[1]), np.nanmean(errors, 0))


def slope_and_bias(pipeline: Pipeline, new: NewStandards, least_r2: np.ndarray) -> Pipeline:
    """A target whose line fits worse than its ``least_r2`` keeps a slope of 1."""
    labels = pipeline.targets(new.labels)
    values = np.where(np.isnan(labels), np.nan, pipeline.learned(new.spectra))
    centred = values - np.nanmean(values, 0)
    deviations = labels - np.nanmean(labels, 0)
    squares, products = np.nansum(centred**2, 0), np.nansum(centred * deviations, 0)
    is_fitted = (squares > 0) & (products**2 > least_r2 * squares * np.nansum(deviations**2, 0))
    slopes = np.divide(products, squares, np.ones(len(squares)), where=is_fitted)
    return pipeline.corrected(slopes, np.nanmean(labels - slopes * values, 0))


def standardised(pipeline: Pipeline, new: NewStandards) -> Pipeline:
    assert new.paired is not None
    return offset(pipeline.standardised(new.spectra, new.paired), new)


def refitted(
    pipeline: Pipeline, new: NewStandards, examples: Examples, every_label: np.ndarray
) -> Pipeline:
    """To the new standards, and to the old as the new instrument would have seen them.

    An old standard with the labels of a new one, among ``every_label``, is the same sample. It is
    left out, so that it cannot give away a new one that is being tested.
    """
    old, labels = examples.spectra.astype(float), examples.labels
    seen = old + _difference(old, labels, new)
    alike = np.isclose(labels[:, None], every_label, rtol=1e-6, atol=0, equal_nan=True).all(2)
    # Where most labels are shared, as the levels of a designed set are, they identify nothing.
    kept = ~alike.any(1) | (alike.any(1).mean() > 0.5)
    groups = np.append(examples.groups[kept], new.groups + examples.groups.max() + 1)
    data = np.vstack([seen[kept], new.spectra]), np.vstack([labels[kept], new.labels]), groups
    return offset(pipeline.refitted(data), new)


def _difference(old: np.ndarray, labels: np.ndarray, new: NewStandards) -> np.ndarray:
    """(channels,) what the new instrument adds to the old spectra."""
    if new.paired is not None:
        return np.asarray((new.spectra - new.paired).mean(0))
    # The two sets differ in composition too, which the old spectra show the effect of.
    centre = np.nanmean(labels, 0)
    slopes = np.linalg.lstsq(np.nan_to_num(labels - centre), old - old.mean(0), rcond=1e-6)[0]
    expected = old.mean(0) + np.nan_to_num(new.labels - centre).mean(0) @ slopes
    return np.asarray(new.spectra.mean(0) - expected)
