"""Moving a model to another instrument or season, with a few standards measured there."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fdiv.splits import grouped_folds
from retrieval.calibration import label_spans
from retrieval.calibration.adaptations import REFITTING, NewStandards, adaptations, offset
from retrieval.calibration.examples import Examples
from retrieval.calibration.intervals import in_dex
from retrieval.calibration.model import Model, load
from retrieval.calibration.replicates import group_rows, group_unknowns
from retrieval.calibration.scores import errors
from retrieval.calibration.standards import identities
from retrieval.calibration.suspects import Fault, Suspect, sentinels, suspect_notes
from retrieval.regressors.base import overall
from retrieval.regressors.folds import out_of_fold
from retrieval.support.constants import DEVIATIONS_PER_MAD
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing, snake_case
from retrieval.support.progress import progress_bar
from retrieval.tables import Source, Table
from retrieval.tables.matching import match_rows

FEWEST_SAMPLES, _FOLDS = 5, 5
# A few standards tell methods apart poorly, so one must have this fraction of an offset's error.
_CLEARLY_BETTER = 0.95
# A label is wrong beyond this many standard deviations of the others' errors.
_LIMIT = 8.0


def transfer(
    model: Model | PathLike,
    table: Source,
    *,
    paired: Source | None = None,
    labels: pd.DataFrame | PathLike | None = None,
    group: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Model:
    """A model for the instrument or the season that ``table`` comes from.

    It takes an offset, slope and bias, piecewise direct standardisation or refitting, by their
    errors on held-out standards. The intervals and the flags are set anew from those standards.

    Args:
        model: a model, or its file.
        table: at least five standards, measured on the new instrument.
        paired: the same samples, measured on the old one. They then need no labels.
        labels, group, seed, progress: as for :func:`retrieval.train`.

    Raises:
        InputError: if a table cannot be read, or has too few standards, or labels in another unit.
    """
    old = model if isinstance(model, Model) else load(model)
    samples = old.read(table, labels)
    new, is_predicted, notes = _new_standards(old, samples, paired, group)
    rows = identities(samples, old.targets)
    new, suspects = _screened(old, new, rows)
    usable = ~np.isnan(new.labels).all(1)
    new, rows = new.take(usable), rows[usable]
    counts = _sample_counts(old, new, samples.source)
    label_spans.check_units(old, new, samples.source)

    methods = adaptations(new, old.examples, label_spans.are_narrow(old, new.labels))
    fold = grouped_folds(new.groups, new.labels, _FOLDS, seed)
    with progress_bar("Transferring", len(methods) * _FOLDS, progress) as advance:

        def adapted(name: str, standards: NewStandards) -> Model:
            # One new fit stands for all those that the old model averaged.
            pipelines = old.pipelines[:1] if name == REFITTING else old.pipelines
            return replace(old, pipelines=tuple(methods[name](one, standards) for one in pipelines))

        def tested(name: str) -> np.ndarray:
            def predict(_: int, held: np.ndarray) -> np.ndarray:
                advance(1)
                return adapted(name, new.take(~held)).estimate(new.spectra[held])

            return out_of_fold(predict, fold)

        held_out = np.array([tested(name) for name in methods])
    logged = old.intervals.logged
    squares = (in_dex(held_out, logged) - in_dex(new.labels, logged)) ** 2
    name = list(methods)[_best(squares)]
    # Each fold's method is chosen without it, so that the choice does not flatter the errors.
    fair = out_of_fold(lambda _, held: held_out[_best(squares[:, ~held])][held], fold)
    added = old.intervals.added_variance(new.labels, fair, is_predicted)
    added *= label_spans.narrowness(old, new.labels)

    before = np.sqrt(np.nanmean((old.estimate(new.spectra) - new.labels) ** 2, 0))
    relative = (overall(np.nanmean(one, 0)) / overall(np.nanmean(squares[0], 0)) for one in squares)
    tried = (f"{method} {ratio**0.5:.2f}" for method, ratio in zip(methods, relative, strict=True))
    notes += [
        *suspect_notes(suspects),
        f"Transferred by {name}, with {len(np.unique(new.groups))} standards of {samples.source}.",
        f"Held-out RMSE over an offset's: {'; '.join(tried)}.",
    ]
    listed = pd.DataFrame(new.labels, columns=list(old.targets))
    listed = listed.assign(**rows[["name", "hash"]].reset_index(drop=True))
    found = replace(
        adapted(name, new),
        intervals=old.intervals.widened(added, counts - 1),
        familiarity=old.familiarity.moved(new.spectra, new.groups),
        errors=_errors(old, new.labels, fair, added).assign(rmse_before=before),
        suspects=(*old.suspects, *suspects),
        standards=None
        if old.standards is None
        else pd.concat([old.standards, listed], ignore_index=True),
        reach=old.reach and old.reach.widened(np.sqrt(np.nanmean(squares[0], 0)), logged),
        probe=old.probe and offset(old.probe, new),
        examples=Examples.of(new.spectra, new.labels, new.groups),
    )
    first = (f"Before the transfer: {note}" for note in old.notes if note not in old.warnings())
    return replace(found, notes=(*found.warnings(), *notes, *first))


def _new_standards(
    model: Model, samples: Table, paired: Source | None, group: str | None
) -> tuple[NewStandards, np.ndarray, list[str]]:
    """With (targets,) booleans for the labels that the model itself had to give, and notes."""
    labels, spectra = _labels(samples, model.targets), model.prepared(samples)
    notes = [f"Data: {len(samples)} spectra, {samples.axis}", *samples.notes]
    is_predicted, twins = np.zeros(len(model.targets), bool), None
    present = [
        name
        for name, column in zip(model.targets, labels.T, strict=True)
        if not np.isnan(column).all()
    ]
    if present:
        grouping = group_rows(samples, present, group)
    else:
        grouping = group_unknowns(samples, model.targets, group)
    notes.append(f"Replicates: {grouping}")
    if paired is not None:
        others = model.read(paired)
        wanted = set(map(snake_case, model.targets))
        rows, key, _ = match_rows(
            samples, others.columns.reset_index(drop=True), wanted, others.source
        )
        if (rows < 0).any():
            raise InputError(f"{samples.place(int(rows.argmin()))} has no pair in {others.source}.")
        notes.append(f"Paired {f'by {listing(key)}' if key else 'in order, for want of names'}.")
        twins = model.prepared(others)[rows]
        if np.array_equal(twins, spectra):
            raise InputError("The paired spectra are the same. Give the old instrument's.")
        labels = np.where(np.isnan(labels), _labels(others, model.targets)[rows], labels)
        if (is_predicted := np.isnan(labels).all(0)).any():
            labels = np.where(is_predicted, model.estimate(twins), labels)
            names = listing(np.array(model.targets)[is_predicted])
            notes.append(f"Without labels for {names}, the old instrument's results stand in.")
    return NewStandards(spectra, labels, grouping.groups, twins), is_predicted, notes


def _labels(table: Table, targets: tuple[str, ...]) -> np.ndarray:
    """(rows, targets), blank for a code such as -999 and for a target that the table lacks."""
    labels = np.full((len(table), len(targets)), np.nan)
    for target in table.present(targets):
        column = table.labels([target])[:, 0]
        labels[:, targets.index(target)] = np.where(sentinels(column), np.nan, column)
    return labels


def _screened(
    model: Model, new: NewStandards, rows: pd.DataFrame
) -> tuple[NewStandards, list[Suspect]]:
    """Without the labels that are far from a robust line through the others."""
    from scipy.stats import siegelslopes

    logged, labels, suspects = model.intervals.logged, new.labels.copy(), []
    if (impossible := logged & (labels <= 0)).any():
        row, target = np.argwhere(impossible)[0]
        raise InputError(f"{rows['place'][row]}: {model.targets[target]} must be above 0.")
    values = model.unfloored(new.spectra)
    usual = model.intervals.deviations(np.where(np.isnan(labels), np.nanmedian(values, 0), labels))
    pairs = zip(in_dex(labels, logged).T, in_dex(values, logged).T, strict=True)
    for target, (true, predicted) in enumerate(pairs):
        known = np.flatnonzero(~np.isnan(true))
        if len(np.unique(predicted[known])) < FEWEST_SAMPLES:
            continue
        slope, bias = siegelslopes(true[known], predicted[known])
        misses = np.abs(true - (line := slope * predicted + bias))[known]
        # A few misses can all be small by chance, and the labels' own spread keeps them in scale.
        spread = np.median(np.abs(true[known] - np.median(true[known])))
        least = max(DEVIATIONS_PER_MAD * np.median(misses), spread / 2)
        deviations = misses / np.maximum(usual[known, target], least)
        for row, far in zip(
            known[deviations > _LIMIT], deviations[deviations > _LIMIT], strict=True
        ):
            reason = Fault.WRONG_LABEL(
                target=model.targets[target],
                label=float(labels[row, target]),
                predicted=float(10 ** line[row] if logged[target] else line[row]),
                deviations=float(far),
            )
            suspects.append(Suspect(rows["place"][row], rows["name"][row], reason))
            labels[row, target] = np.nan
    return new._replace(labels=labels), suspects


def _sample_counts(model: Model, new: NewStandards, source: str) -> np.ndarray:
    """(targets,) how many independent samples have each label, which must be enough."""
    counts = np.array([len(np.unique(new.groups[known])) for known in ~np.isnan(new.labels.T)])
    if counts.min() < FEWEST_SAMPLES:
        raise InputError(
            f"{source} has {model.targets[counts.argmin()]} for {counts.min()} independent "
            f"samples, and a transfer needs {FEWEST_SAMPLES}. Add standards, give their values "
            "with --labels, or give the old instrument's spectra of them with --paired."
        )
    return counts


def _best(squares: np.ndarray) -> int:
    """Which method, from (methods, rows, targets) squared errors. The first is an offset."""
    found = np.sqrt([overall(np.nansum(one, 0)) for one in squares])
    found[0] *= _CLEARLY_BETTER
    return int(found.argmin())


def _errors(
    old: Model, labels: np.ndarray, held_out: np.ndarray, added: np.ndarray
) -> pd.DataFrame:
    """R2 is against the spread of the model's own standards, which a few new ones do not show."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = errors(labels, held_out, old.targets)
    scores["r2"] = 1 - scores["rmse"] ** 2 / label_spans.variances(old)
    scores["samples"] = old.errors.get("samples", old.errors["rows"])
    if "lod" in old.errors:
        scores["lod"] = np.hypot(old.errors["lod"], 3.3 * np.sqrt(added))
    return scores
