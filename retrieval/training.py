"""From a labelled table to a calibrated model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from retrieval.errors import InputError, listing, split_names
from retrieval.familiarity import Familiarity
from retrieval.files import PathLike
from retrieval.model import Model
from retrieval.pipeline import Pipeline
from retrieval.preprocessing import TRANSFORMS, find_scheme, is_abundance, target_conversions
from retrieval.progress import progress_bar
from retrieval.regressors import model_name, regressor
from retrieval.scores import errors, result_columns
from retrieval.splits import Grouping, group_rows, grouped_folds
from retrieval.tables import Source, Table, read_table
from retrieval.uncertainty import Intervals

# Fewer cannot support a 90% interval.
_FEWEST_GROUPS = 10
# Past this many groups, more than five folds add time and nothing else.
_MANY_GROUPS = 500


def train(
    table: Source,
    targets: str | Sequence[str],
    *,
    model: str = "cnn",
    labels: pd.DataFrame | PathLike | None = None,
    group: str | None = None,
    scheme: str | None = None,
    log: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Model:
    """Fit a model, and calibrate it by grouped cross-validation.

    Everything, the choice of transform included, is redone within each fold, so the held-out
    errors and the intervals owe nothing to the rows that they are measured on.

    Args:
        table: anything :func:`retrieval.read_table` takes.
        targets: the labels to learn, as a list or as "A,B".
        model: the regressor's name.
        labels: a second file or DataFrame that holds the labels.
        group: the column that marks replicates, or "none". By default they are found.
        scheme: the preprocessing. By default the spectra's is chosen by cross-validation.
        log: the targets to learn as logarithms.
        settings: for the regressor, such as ``{"epochs": 100}``.
        seed: for the folds and the regressor.
        progress: whether to draw a bar on a terminal.

    Raises:
        InputError: if the table or an argument cannot be used.
    """
    name, chosen_scheme = model_name(model), find_scheme(scheme)
    settings = _checked_settings(name, settings or {})
    table = read_table(table, labels, targets=split_names(targets))
    names = _target_names(table, split_names(targets))
    conversions = logged, _ = target_conversions(names, split_names(log), chosen_scheme)
    values = table.labels(names)
    # Grouped before unlabelled rows go, since one of those may be what links two others.
    grouping = group_rows(table, names, group)
    _check_labels(table, names, values, logged, grouping)
    labelled = ~np.isnan(values).all(1)
    spectra, values, groups = table.spectra[labelled], values[labelled], grouping.groups[labelled]
    if (spectra == spectra[0]).all():
        raise InputError(f"All the spectra of {table.source} are the same: nothing can be learned.")

    template = regressor(name, **regressor(name).suit(len(spectra)).get_params() | settings)
    folds = 5 if len(np.unique(groups)) > _MANY_GROUPS else template.folds
    fold = grouped_folds(groups, values, folds, seed)
    held_out = np.empty_like(values)
    fits = folds + (not template.averages_folds)
    with progress_bar(f"Training {name}", fits, progress) as advance:

        def fit(rows: np.ndarray | slice, number: int) -> Pipeline:
            fresh = clone(template).set_params(random_state=seed * 100 + number)
            data = spectra[rows], values[rows], groups[rows]
            return Pipeline.fit(fresh, chosen_scheme.transforms, conversions, data, advance)

        pipelines = [fit(fold != number, number) for number in range(folds)]
        for number, pipeline in enumerate(pipelines):
            held_out[fold == number] = pipeline(spectra[fold == number])
        if not template.averages_folds:
            pipelines = [fit(slice(None), folds)]

    amounts = ~(values < 0).any(0) & ~np.array([is_abundance(target) for target in names])
    floor = np.where(amounts, 0, -np.inf)
    held_out = np.maximum(held_out, floor)
    transforms = Counter(pipeline.spectra.transform for pipeline in pipelines)
    unlabelled = f" ({(~labelled).sum()} more have no label)" if not labelled.all() else ""
    notes = (
        f"Data: {len(spectra)} spectra{unlabelled}, {table.axis}",
        *table.notes,
        *table.opacity_notes(),
        f"Replicates: {grouping._replace(groups=groups)}",
        _transform_note(transforms, chosen=scheme is None),
        f"Model: {name}, "
        + ("the average of its" if template.averages_folds else "refitted on all rows after")
        + f" {folds} cross-validation fits",
    )
    return Model(
        name,
        names,
        table.axis,
        tuple(pipelines),
        Intervals.calibrate(values, held_out, groups, logged, floor),
        Familiarity.fit(spectra, groups, transforms, seed),
        errors(values, held_out, names),
        notes,
    )


def _checked_settings(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """As plain numbers, which the model file can hold."""
    plain = {key: np.asarray(value).tolist() for key, value in settings.items()}
    if "random_state" in plain:
        raise InputError("Each fold has a random_state of its own. Set the seed instead.")
    try:
        regressor(name, **plain).check_parameters()
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from error
    return plain


def _target_names(table: Table, wanted: list[str]) -> tuple[str, ...]:
    """The targets as the user spelled them, since those name the columns of the results."""
    if not wanted:
        raise InputError(f"Name at least one target. The columns: {listing(table.columns)}.")
    columns = [table.column_name(name) for name in wanted]
    for names in (columns, result_columns(tuple(wanted))):
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"'{twice[0]}' would appear twice in the results. Check the targets.")
    return tuple(wanted)


def _check_labels(
    table: Table, names: Sequence[str], values: np.ndarray, logged: np.ndarray, grouping: Grouping
) -> None:
    for name, column, is_logged in zip(names, values.T, logged, strict=True):
        known = ~np.isnan(column)
        if (count := len(np.unique(grouping.groups[known]))) < _FEWEST_GROUPS:
            advice = "Add labelled samples, or leave this target out."
            if known.sum() >= _FEWEST_GROUPS:
                advice = f"The rows form {grouping}: if that is wrong, set --group."
            raise InputError(
                f"{name} is known for {count} independent samples, and intervals need at least "
                f"{_FEWEST_GROUPS}. {advice}"
            )
        if np.ptp(column[known]) == 0:
            raise InputError(f"{name} is {column[known][0]:g} in every row. Leave this target out.")
        if is_logged and (column <= 0).any():
            row = int((column <= 0).argmax())
            raise InputError(
                f"{table.place(row)}: {name} is {column[row]:g}, which has no logarithm. Leave it "
                "blank, enter the detection limit, or don't log this target."
            )


def _transform_note(transforms: Counter[str], chosen: bool) -> str:
    parts = [
        f"{name} ({TRANSFORMS[name].description})"
        + (f" in {count} of {transforms.total()} fits" if len(transforms) > 1 else "")
        for name, count in transforms.most_common()
    ]
    return f"Transform{', chosen by cross-validation' if chosen else ''}: {'; '.join(parts)}"
