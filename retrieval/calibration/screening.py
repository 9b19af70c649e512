"""Finding the standards whose labels or spectra are wrong, so that they do no harm."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fdiv.targets import label_patterns
from retrieval.calibration.residuals import distances_in_views, robust_residuals
from retrieval.calibration.standards import Standards
from retrieval.calibration.strays import stray_excess
from retrieval.calibration.suspects import Fault, Suspect, suspect_notes
from retrieval.preprocessing.schemes import find_scheme
from retrieval.regressors.base import sample_rows
from retrieval.regressors.pls import PLS
from retrieval.support.reasons import Reason

# Real errors have heavy tails, so a label is wrong only beyond this many standard deviations.
_LIMIT = 6.0
# Fewer will do if moving the decimal point brings the label within the second number of them,
# and within a factor of two of its prediction.
_LIMIT_IF_SLIPPED, _MENDED = 4.0, 2.5
_LIMIT_FOR_OTHER_LABELS = 3.0
_SLIPS = np.array([0.001, 0.01, 0.1, 10, 100, 1000])
# An error below this fraction of the labels' spread is harmless, however precise the others are.
_HARMLESS = 0.1
# In a large table an error counts only if its square is this fraction of the sum of all squares.
_LEAST_INFLUENCE = 0.05
_FEWEST_SAMPLES, _SAMPLES_PER_BATCH = 10, 300
_MOST_ROWS_TO_VOUCH = 1000


def screen(standards: Standards) -> Standards:
    """The same rows, with the suspects named and their doubtful labels blank.

    Simulated transits are exact, and are not screened. Nor are the rows that the user keeps.
    """
    if standards.opacities or standards.rows["kept"].all():
        return standards
    standards = _without_codes(standards)
    samples = standards.samples()
    faults = dict(_strays(standards, samples))
    blank = np.zeros(standards.labels.shape, bool)
    blank[list(faults)] = True
    rows = np.setdiff1d(np.arange(len(standards)), list(faults))
    for row, reason, targets in _wrong_labels(standards.subset(rows), samples[rows]):
        faults[rows[row]], blank[rows[row]] = reason, targets
    blank[standards.rows["kept"].to_numpy()] = False
    found = (standards.suspect(row, faults[row]) for row in sorted(faults) if blank[row].any())
    labels = np.where(blank, np.nan, standards.labels)
    return replace(standards, labels=labels, suspects=(*standards.suspects, *found))


def screen_splits(standards: Standards, training: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Screen each split's training rows by themselves, so that no test row is seen or dropped.

    Args:
        standards: all the rows.
        training: (splits, rows) booleans.

    Returns:
        Those booleans without each split's suspects, and notes that name them all.
    """
    trusted = training.copy()
    suspects: dict[str, Suspect] = {}
    for rows in trusted:
        given = standards.subset(rows)
        blanked = screen(given)
        rows[rows.copy()] = (np.isnan(blanked.labels) == np.isnan(given.labels)).all(1)
        suspects |= {suspect.place: suspect for suspect in blanked.suspects}
    notes = suspect_notes(list(suspects.values()))
    if (trusted != training).any():
        notes.append(
            "No fit learns from the suspects that its training rows show, but they are scored "
            "where they are test rows. Correct them, or leave them out with --drop."
        )
    return trusted, notes


def _without_codes(standards: Standards) -> Standards:
    """Blank a value such as 0 or -1 that several rows share, if it stands for "not measured".

    It lies far from all the other labels, and unlike a true blank's, its spectra do not. Such rows
    would vouch for each other in the search for wrong labels.
    """
    labels, suspects = standards.labels.copy(), list(standards.suspects)
    for name, column in zip(standards.targets, labels.T, strict=True):
        for value in (np.nanmin(column), np.nanmax(column)):
            coded, others = column == value, (column != value) & ~np.isnan(column)
            if not 1 < coded.sum() < others.sum() or len(set(column[others])) < _FEWEST_SAMPLES:
                continue
            low, high = column[others].min(), column[others].max()
            gap = value - np.clip(value, low, high)
            if abs(gap) < high - low and not (value < 0 <= low and value % 1 == 0):
                continue
            seen = _linear_model(standards.subset(others), column[others])(standards.spectra[coded])
            if np.median((value - seen) / gap) > 0.75:
                rows = np.flatnonzero(coded & ~standards.rows["kept"].to_numpy())
                reason = Fault.SENTINEL(target=name, label=float(value))
                suspects += [standards.suspect(int(row), reason) for row in rows]
                column[rows] = np.nan
    return replace(standards, labels=labels, suspects=tuple(suspects))


def _linear_model(standards: Standards, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    rows = sample_rows(labels.reshape(len(labels), -1), _MOST_ROWS_TO_VOUCH)
    model = PLS(max_components=10)
    return model.fit(standards.spectra[rows], labels[rows], standards.groups[rows]).predict


def _strictness(samples: np.ndarray) -> float:
    """What the limits are multiplied by: a few samples say little, and many dilute an error."""
    count = len(np.unique(samples))
    return max(1 + (_FEWEST_SAMPLES / count) ** 2, (_LEAST_INFLUENCE * count) ** 0.5 / _LIMIT)


def _strays(standards: Standards, samples: np.ndarray) -> Iterator[tuple[int, Reason]]:
    excess = stray_excess(standards.spectra, samples) / _strictness(samples)
    far = (excess > 1).any(1)
    if not far.any() or np.isnan(standards.labels[~far]).all(0).any():
        return
    for row in np.flatnonzero(far)[~_are_rare(standards, far)]:
        shape, brightness = map(float, excess[row])
        if shape > 1:
            yield row, Fault.STRAY_SHAPE(times=shape)
        else:
            yield row, Fault.STRAY_BRIGHTNESS(times=brightness)


def _are_rare(standards: Standards, far: np.ndarray) -> np.ndarray:
    """Which of the ``far`` spectra are so because their samples are, as a blank's or an ore's is.

    Such a sample has an extreme label, and a linear model of the others sees that in its spectrum.
    """
    others = standards.subset(~far)
    low, centre, high = np.nanquantile(others.labels, [0.03, 0.5, 0.97], axis=0, method="nearest")
    # A wrong label among the others must not spoil the model.
    tamed = others.labels.clip(2 * low - high, 2 * high - low)
    labels, predicted = standards.labels[far], _linear_model(others, tamed)(standards.spectra[far])
    error, reach = np.abs(predicted - labels), np.abs(labels - centre)
    confirmed = ((labels <= low) | (labels >= high)) & (error < 0.5 * reach)
    # A spectrum of another shape may upset the model, but a stray upsets it far more.
    contradicted = error > np.maximum(reach, high - low)
    # Only a blank can have no spectrum at all.
    is_dead = (np.ptp(standards.spectra[far], axis=1) == 0) & (labels > low).any(1)
    return np.asarray((confirmed.sum(1) > contradicted.sum(1)) & ~is_dead)


def _wrong_labels(
    standards: Standards, samples: np.ndarray
) -> Iterator[tuple[int, Reason, np.ndarray]]:
    """Rows, the worst fault of each, and booleans for the labels that it loses.

    Replicates are judged as one sample, by their mean spectrum.
    """
    conversion, strictness = standards.conversion(find_scheme(None)), _strictness(samples)
    _, first, samples = np.unique(samples, return_index=True, return_inverse=True)
    spectra = pd.DataFrame(standards.spectra).groupby(samples).mean().to_numpy()
    labels = standards.labels[first]
    learned = conversion(labels)
    predicted, deviation = _batched_residuals(spectra, learned, _LIMIT * strictness)
    deviations = np.abs(learned - predicted) / deviation.clip(1e-150)
    doubtful = (deviations > _LIMIT_IF_SLIPPED * strictness) & _matters(learned, predicted)
    # A model falls short of the extremes, and few labels there show by how much.
    low, high = np.nanquantile(predicted, [0.1, 0.9], axis=0)
    outward = np.where(learned > predicted, predicted > high, predicted < low)
    limits = _LIMIT * strictness * np.where(outward, 2, 1)
    faults: dict[int, Reason] = {}
    for sample, target in sorted(np.argwhere(doubtful), key=lambda cell: deviations[*cell]):
        cell, name = (sample, target), standards.targets[target]
        label = float(labels[cell])
        guess = float(conversion.inverse(predicted[[sample]])[0, target])
        values = {"target": name, "label": label, "predicted": guess}
        slips = _SLIPS[(label * _SLIPS / 2 < guess) != (label * _SLIPS * 2 < guess)]
        misfits = np.abs(conversion(np.outer(slips, labels[sample]))[:, target] - predicted[cell])
        if (misfits < _MENDED * deviation[cell]).any():
            faults[sample] = Fault.SLIPPED_DECIMAL(**values, mended=float(label * slips[0]))
        elif deviations[cell] > limits[cell]:
            faults[sample] = Fault.WRONG_LABEL(**values, deviations=float(deviations[cell]))
    for sample, reason in faults.items():
        # One label that is off is a slip, but several suggest that the spectrum is another's.
        off = deviations[sample] > _LIMIT_FOR_OTHER_LABELS
        lost = off if off.sum() == 1 else np.ones_like(off)
        yield from ((int(row), reason, lost) for row in np.flatnonzero(samples == sample))


def _batched_residuals(spectra: np.ndarray, labels: np.ndarray, limit: float) -> np.ndarray:
    """(2, samples, targets) predictions and deviations, in batches that keep the cost linear."""
    found = np.full((2, *labels.shape), np.nan)
    order = np.random.default_rng(0).permutation(len(labels))
    for rows, targets in label_patterns(labels[order]):
        if len(rows) >= _FEWEST_SAMPLES - 2:
            for batch in np.array_split(order[rows], -(-len(rows) // _SAMPLES_PER_BATCH)):
                cells = np.ix_(batch, targets)
                residuals = robust_residuals(
                    distances_in_views(spectra[batch]), labels[cells], limit
                )
                found[0][cells], found[1][cells] = residuals
    return found


def _matters(labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """False for a harmless error, and for a label beyond the others whose spectrum is so too.

    A model falls short when it extrapolates, so there it need only go a quarter of the way.
    """
    known = pd.DataFrame(np.where(np.isnan(labels), np.nan, predicted))
    matters = np.abs(labels - predicted) > _HARMLESS * known.std().to_numpy()
    for sign in (1, -1):
        # The edge is the second most extreme prediction, since wrong labels would move their own.
        edge = (sign * known).apply(lambda column: column.nlargest(2).min()).to_numpy()
        beyond, seen = sign * labels - edge, sign * predicted - edge
        matters &= ~((beyond > seen) & (seen > 0.25 * beyond) & (seen > 0))
    return np.asarray(matters)
