"""How the labels of a transfer's few standards compare with those that the model learned."""

import numpy as np

from retrieval.calibration.adaptations import NewStandards
from retrieval.calibration.model import Model
from retrieval.support.errors import InputError

_MOST_NARROWNESS = 9.0
# Labels are in another unit if they are this many times the size of the model's, or it of theirs.
_OTHER_SIZE = 5.0
# So they are if they span under the first fraction of its spread, and its results over the second.
_HARDLY_VARIED, _WELL_VARIED = 0.05, 0.3
_ERRORS = 3.0


def variances(model: Model) -> np.ndarray:
    """(targets,) of the model's own labels, which files of every format version imply."""
    return np.asarray(model.errors["rmse"] ** 2 / (1 - model.errors["r2"]).clip(lower=1e-12))


def narrowness(model: Model, labels: np.ndarray) -> float:
    """How many times farther the model's standards lie from these ones' centre, as a variance.

    Standards that are alike share an error, which the correction absorbs and so hides.
    """
    if model.standards is None:
        return 1.0
    own = model.standards[list(model.targets)].to_numpy()
    distances = np.nanmean((own - np.nanmean(labels, 0)) ** 2, 0)
    ratios = distances / np.nanvar(labels, 0, ddof=1).clip(1e-150)
    return float(np.clip(ratios.max(), 1, _MOST_NARROWNESS))


def are_narrow(model: Model, labels: np.ndarray) -> np.ndarray:
    """(targets,) whether these labels span under a third of what the model's did."""
    return np.asarray(_MOST_NARROWNESS * np.nanvar(labels, 0) < variances(model))


def check_units(model: Model, new: NewStandards, source: str) -> None:
    """Refuse labels in another unit or column, which a slope would fit without any error."""
    results = np.where(np.isnan(new.labels), np.nan, model.unfloored(new.spectra))
    spreads = np.sqrt(variances(model))
    # Blanks hardly vary either, but then the results differ only by the model's error.
    least_varied = np.maximum(_WELL_VARIED * spreads, _ERRORS * model.errors["rmse"].to_numpy())
    is_varied = np.nanstd(results, 0) > least_varied
    for number, target in enumerate(model.targets):
        labels = new.labels[:, number][~np.isnan(new.labels[:, number])]
        fault = ""
        if is_varied[number] and labels.std() < _HARDLY_VARIED * spreads[number]:
            fault = "which hardly varies, though the spectra do"
        if model.standards is not None:
            own = model.standards[target].dropna().to_numpy()
            least, most = sorted([np.abs(labels).mean(), np.abs(own).mean()])
            is_apart = labels.min() > own.max() or labels.max() < own.min()
            if is_apart and most > _OTHER_SIZE * least:
                fault = f"but the model's standards ran from {own.min():.3g} to {own.max():.3g}"
        if fault:
            raise InputError(
                f"In {source}, {target} runs from {labels.min():.3g} to {labels.max():.3g}, "
                f"{fault}. Check its unit, and that it is the right column."
            )
