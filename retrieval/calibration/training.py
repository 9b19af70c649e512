"""From a labelled table to a calibrated model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count
from numpy.typing import ArrayLike
from sklearn.base import clone

from fdiv.devices import on_cpu
from fdiv.splits import grouped_folds
from retrieval.calibration.error_curves import detection_limit
from retrieval.calibration.examples import Examples
from retrieval.calibration.familiarity import Familiarity
from retrieval.calibration.flags import Reach
from retrieval.calibration.intervals import Intervals
from retrieval.calibration.model import Model
from retrieval.calibration.pipeline import Pipeline
from retrieval.calibration.replicates import FEWEST_GROUPS
from retrieval.calibration.scores import errors
from retrieval.calibration.screening import screen
from retrieval.calibration.standards import Standards
from retrieval.calibration.suspects import suspect_notes
from retrieval.instruments import Instrument
from retrieval.preprocessing.schemes import Scheme, find_scheme
from retrieval.preprocessing.steps import Chain, Step
from retrieval.regressors import model_name
from retrieval.regressors.base import Regressor, overall
from retrieval.regressors.folds import out_of_fold
from retrieval.regressors.settings import checked_settings, suited
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.support.progress import progress_bar
from retrieval.support.running import side_by_side, stop_if_cancelled
from retrieval.tables import Source

# Past this many rows, more than five folds add time and nothing else.
_MANY_ROWS = 1000
# Past this many rows and that many groups, one fold calibrates well enough.
_LARGE_TABLE, _MANY_GROUPS = 10_000, 500
_GROUPS_TO_CALIBRATE = 300
# Past this many rows, a costly model's folds are tested only until they hold that many groups.
_MIDDLING_TABLE, _ENOUGH_TESTED_GROUPS = 2000, 400
# Each fit holds several copies of its spectra, so those that run at once have at most this many.
_VALUES_AT_ONCE = 2**25


class _Plan(NamedTuple):
    """Each row's fold, how many of the folds are held out in turn, and whether to fit again."""

    fold: np.ndarray
    tested: int
    refit: bool

    def __str__(self) -> str:
        held = self.fold < self.tested
        if self.tested == 1 and not self.refit:
            return f"fitted to {(~held).sum()} rows and calibrated on the other {held.sum()}"
        if not held.all():
            return f"refitted on all rows after calibrating on {held.sum()} held-out ones"
        what = "refitted on all rows after" if self.refit else "the average of its"
        return f"{what} {self.tested} cross-validation fits"


def train(
    table: Source,
    targets: str | Sequence[str],
    *,
    model: str = "auto",
    labels: pd.DataFrame | PathLike | None = None,
    group: str | ArrayLike | None = None,
    scheme: str | Sequence[Step] | None = None,
    log: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    instrument: str | Instrument = "auto",
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    seed: int = 0,
    progress: bool = True,
) -> Model:
    """Screen the standards, fit a model, and calibrate it by grouped cross-validation.

    All but the screening, the choice of transform included, is redone within each fold, so the
    held-out errors and the intervals owe nothing to the rows that they are measured on. Suspects
    are predicted too, for an error that includes them. Tuned PLS is tested on the same rows.

    Args:
        table: anything :func:`retrieval.read_table` takes.
        targets: the labels to learn, as a list or as "A,B".
        model: the regressor's name.
        labels: a second file or DataFrame that holds the labels.
        group: the column that marks replicates, a value for each row, or "none". By default they
            are found.
        scheme: the preprocessing, as a name, as steps such as "snv+d1:15", or as a list of steps.
            By default it is cross-validated.
        log: the targets to learn as logarithms.
        settings: for the regressor, such as ``{"epochs": 100}``.
        instrument: "chemcam", "supercam", "none" or your own, whose masks and normalisation
            become part of the model. By default it is told from the axis.
        keep: samples' names, or places such as "row 24", that are never suspects; or "all".
        drop: likewise, rows to leave out.
        seed: for the folds and the regressor.
        progress: whether to draw a bar on a terminal.

    Raises:
        InputError: if the table or an argument cannot be used.
    """
    name, (ranges, chosen_scheme) = model_name(model), find_scheme(scheme).split_ranges()
    settings = checked_settings(name, settings or {})
    given = Standards.read(table, targets, labels, group, log, instrument, keep, drop, ranges)
    chosen_scheme.check_log(given.log)
    blanked = screen(given)
    standards, trusted = blanked.labelled(), ~np.isnan(blanked.labels).all(1)
    _check_enough(standards)
    template = suited(name, settings, len(standards))
    plan = _plan(template, given, seed)
    pipelines, unfloored = _cross_fit(
        template, chosen_scheme, blanked, plan, seed, f"Training {name}", progress
    )
    held_out, logged = np.maximum(unfloored, standards.floor()), pipelines[0].targets.logged
    scores, predictions, probe = _scores(blanked, unfloored), [unfloored[trusted]], None
    if len(blanked.suspects) > len(given.suspects):
        scores["rmse_with_suspects"] = _tested_errors(given, held_out)["rmse"]
    if name != "pls":
        pls, tuned = suited("pls", {}, len(standards)), find_scheme(None)
        (probe, *_), baseline = _cross_fit(
            pls,
            tuned._replace(logarithmic=chosen_scheme.logarithmic),
            blanked,
            plan._replace(refit=False),
            seed,
            "Comparing with pls",
            progress,
        )
        floored = np.maximum(baseline, standards.floor())
        scores["rmse_of_pls"] = _tested_errors(blanked, floored)["rmse"]
        predictions.append(baseline[trusted])
    transforms = [pipeline.spectra for pipeline in pipelines]
    own_choice = template.chooses_transform and chosen_scheme.chosen
    features = [pipeline.features for pipeline in pipelines]
    notes = (
        *standards.notes,
        *_screening_notes(standards),
        *([f"First: {chosen_scheme.base}"] if own_choice and chosen_scheme.base.steps else []),
        *([] if own_choice else [_transform_note(transforms, chosen_scheme.chosen)]),
        f"Model: {name}, {plan}",
        *pipelines[0].regressor.describe(standards.targets),
        *([] if name == "pls" else [_verdict(scores)]),
    )
    used = standards.rows[["name", "hash"]].reset_index(drop=True)
    fitted = Model(
        name,
        standards.targets,
        standards.axis,
        tuple(pipelines),
        Intervals.calibrate(standards, held_out[trusted], logged, seed),
        Familiarity.fit(standards.spectra, standards.groups, features, seed),
        scores,
        notes,
        standards.instrument,
        standards.totalled,
        standards.opacities,
        standards.suspects,
        pd.DataFrame(standards.labels, columns=list(standards.targets)).assign(**used),
        Reach.fit(standards, np.array(predictions), logged),
        probe,
        Examples.of(standards.spectra, standards.labels, standards.groups),
        ranges,
        ordinate=standards.ordinate,
    )
    return replace(fitted, notes=(*fitted.warnings(), *notes))


def _screening_notes(standards: Standards) -> list[str]:
    if not standards.suspects:
        return []
    advice = (
        "Suspects are left out, and codes such as -999 count as blank. Correct them, or use "
        "--keep NAME for one that is right."
    )
    return [*suspect_notes(standards.suspects), advice]


def _check_enough(standards: Standards) -> None:
    # One group fewer than a table must have still supports a 90% interval.
    constant = np.nanmax(standards.labels, 0) == np.nanmin(standards.labels, 0)
    if standards.fewest_groups() < FEWEST_GROUPS - 1 or constant.any():
        raise InputError(
            "Too few different standards are left without the suspects. Correct those, add "
            f"samples, or use --keep. The suspects: {listing(standards.suspects, 5)}."
        )


def _tested_errors(standards: Standards, held_out: np.ndarray) -> pd.DataFrame:
    tested = np.where(np.isnan(held_out), np.nan, standards.labels)
    return errors(tested, held_out, standards.targets)


def _scores(standards: Standards, unfloored: np.ndarray) -> pd.DataFrame:
    """The held-out errors, how many samples they rest on, and any limits of detection."""
    floor, samples = standards.floor(), standards.samples()
    scores = _tested_errors(standards, np.maximum(unfloored, floor))
    tested = ~np.isnan(standards.labels + unfloored)
    scores["samples"] = [len(np.unique(samples[rows])) for rows in tested.T]
    limits = [
        detection_limit(true, predicted, samples)
        if least == 0 and name not in standards.log
        else np.nan
        for name, true, predicted, least in zip(
            standards.targets, standards.labels.T, unfloored.T, floor, strict=True
        )
    ]
    return scores if np.isnan(limits).all() else scores.assign(lod=limits)


def _plan(template: Regressor, standards: Standards, seed: int) -> _Plan:
    groups, rarest = standards.groups, standards.fewest_groups()
    if template.costly and len(standards) > _LARGE_TABLE and rarest > _MANY_GROUPS:
        folds = int(np.clip(rarest // _GROUPS_TO_CALIBRATE, 5, 8))
        return _Plan(grouped_folds(groups, standards.labels, folds, seed), 1, False)
    many = len(np.unique(groups)) > template.many_groups or (
        template.costly and len(groups) > _MANY_ROWS
    )
    folds = 5 if many else template.folds
    fold = grouped_folds(groups, standards.labels, folds, seed)
    if template.costly and len(standards) > _MIDDLING_TABLE and not template.averages_folds:
        return _Plan(fold, min(folds, -(-folds * _ENOUGH_TESTED_GROUPS // rarest)), True)
    return _Plan(fold, folds, not template.averages_folds)


def _cross_fit(
    template: Regressor,
    scheme: Scheme,
    standards: Standards,
    plan: _Plan,
    seed: int,
    title: str,
    progress: bool,
) -> tuple[list[Pipeline], np.ndarray]:
    """The fits to keep, and each row's unfloored prediction by one that never saw it, or NaN."""
    folds = np.unique(plan.fold)[: plan.tested].tolist()
    with progress_bar(title, plan.tested + plan.refit, progress) as advance:

        def report(fraction: float) -> None:
            stop_if_cancelled()
            advance(fraction)

        def fit(rows: Standards, number: int) -> Pipeline:
            regressor = clone(template).seeded(seed * 100 + number)
            return Pipeline.fit(regressor, scheme, rows.labelled(), report)

        def test(number: int) -> tuple[Pipeline | None, np.ndarray]:
            """The fit, unless a refit will replace it, and its predictions for its fold."""
            held = plan.fold == number
            pipeline = fit(standards.subset(~held), number)
            return None if plan.refit else pipeline, pipeline(standards.spectra[held])

        jobs: list[Callable[[], Any]] = [partial(test, number) for number in folds]
        if plan.refit:
            jobs.append(partial(fit, standards, plan.tested))
        results = side_by_side(jobs, _threads(template, standards, len(jobs)))
    kept = [results.pop()] if plan.refit else [pipeline for pipeline, _ in results]
    by_fold = dict(zip(folds, results, strict=True))
    return kept, out_of_fold(lambda number, _: by_fold[number][1], plan.fold, plan.tested)


def _threads(template: Regressor, standards: Standards, fits: int) -> int:
    """How many fits run at once. Other models than networks use all the cores by themselves."""
    if not (template.trains_network(len(standards)) and on_cpu()):
        return 1
    return min(fits, cpu_count(), max(_VALUES_AT_ONCE // standards.spectra.size, 1))


def _verdict(scores: pd.DataFrame) -> str:
    ratio = overall(scores["rmse"].to_numpy()) / overall(scores["rmse_of_pls"].to_numpy())
    advice = " PLS has the lower error on this table: consider --model pls." if ratio > 1 else ""
    return f"Held-out RMSE: {ratio:.2f} of tuned PLS's (geometric mean over targets).{advice}"


def _transform_note(transforms: list[Chain], chosen: bool) -> str:
    counts = Counter(f"{chain.name} ({chain})" for chain in transforms)
    parts = [
        f"{text} in {count} of {len(transforms)} fits" if len(counts) > 1 else text
        for text, count in counts.most_common()
    ]
    return f"Transform{', chosen by cross-validation' if chosen else ''}: {'; '.join(parts)}"
