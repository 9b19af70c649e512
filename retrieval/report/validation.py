"""The report of a validation, for a laboratory to file."""

import hashlib
from collections.abc import Iterator, Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.calibration.scores import REASON, estimates
from retrieval.calibration.validation import Validation
from retrieval.report.figures import BLUE, GREY, ORANGE, parity_figure
from retrieval.report.model import suspects_section
from retrieval.report.page import Section, write_page
from retrieval.report.tables import ERRORS_LEGEND, error_table, three_figures
from retrieval.support.files import PathLike
from retrieval.tables.formats import file_of

_MOST_LISTED = 200
_DEFINITIONS = (
    "A residual is predicted minus reference. RMSEP is their root mean square, the bias their mean "
    "and SEP their standard deviation, all in the target's units. The bias comes with its 95% "
    "confidence interval and the p of a t-test. The slope is that of predicted against reference, "
    "and RPD is the standard deviation of the reference values over SEP. Replicates share the "
    "weight of one sample, and n counts samples. The reference method's own error is included."
)


def summary(validation: Validation) -> str:
    """The outcome in a sentence or two."""
    count = len(validation.warnings)
    text = f"This validation has {count} warning{'s' if count > 1 else ''}."
    if count == 0:
        text = "Neither a significant bias nor a shortfall of coverage was found."
    if validation.among_standards.any():
        text = f"Not an independent test. {text}"
    if flagged := validation.results["unfamiliar"].sum():
        text += f" The model flags {flagged} of {len(validation.results)} spectra as unfamiliar."
    return text


def scores_table(statistics: pd.DataFrame, level: float) -> pd.DataFrame:
    """:meth:`Validation.statistics` as text."""
    columns = {
        "Target": statistics["target"],
        "n": statistics["n"],
        "RMSEP": statistics["rmsep"].map(three_figures),
        "Bias": statistics["bias"].map(three_figures),
        "+/-": statistics["bias_margin"].map(three_figures),
        "p": statistics["bias_p"].map("{:.3f}".format).replace("0.000", "<0.001"),
        "Slope": statistics["slope"].map("{:.3f}".format),
        "SEP": statistics["sep"].map(three_figures),
        "RPD": statistics["rpd"].map("{:.1f}".format),
        "R2": statistics["r2"].map("{:.3f}".format),
        f"In {100 * level:g}% interval": statistics["coverage"].map("{:.0%}".format),
    }
    return pd.DataFrame(columns).replace("nan", "-")


def residuals_figure(validation: Validation) -> Figure:
    """Against the reference value, which shows curvature, and in order, which shows drift."""
    count = len(validation.targets)
    figure = Figure(figsize=(10, 0.9 + 2.1 * count), layout="constrained")
    panels = figure.subplots(count, 2, sharey="row", squeeze=False)
    flagged = validation.results["unfamiliar"].to_numpy()
    order = np.arange(1, len(flagged) + 1)
    for n, target in enumerate(validation.targets):
        residuals = validation.residuals[:, n]
        along = {"Reference": validation.references[:, n], "Spectrum, in the table's order": order}
        for panel, (name, x) in zip(panels[n], along.items(), strict=True):
            panel.axhline(0, color=GREY, linewidth=0.8)
            panel.plot(x[~flagged], residuals[~flagged], ".", color=BLUE, label="familiar")
            panel.plot(x[flagged], residuals[flagged], "x", color=ORANGE, label="unfamiliar")
            panel.set_xlabel(name)
            panel.spines[["top", "right"]].set_visible(False)
        panels[n, 0].set_ylabel(target, parse_math=False)
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("Residuals: predicted minus reference")
    return figure


def write_validation(
    validation: Validation, path: PathLike, files: Mapping[str, Path | None] | None = None
) -> None:
    """Write the page. It records the name and the checksum of each of the ``files``, by role."""
    title = f"Validation of a model of {', '.join(validation.targets)}"
    sections = [*_results(validation), *_provenance(validation, files or {})]
    alarming = bool(validation.warnings)
    write_page(path, title, sections, summary(validation), alarming, command="validate")


def _results(validation: Validation) -> Iterator[Section]:
    if validation.warnings:
        yield Section("Warnings", list(map(str, validation.warnings)))
    yield Section("Scores", [_DEFINITIONS], scores_table(validation.statistics(), validation.level))
    title = f"Predicted against reference, with {100 * validation.level:g}% intervals"
    parity = parity_figure(validation.references, validation.results, validation.targets, title)
    yield Section("Predictions and residuals", figures=[parity, residuals_figure(validation)])

    unfamiliar = validation.results["unfamiliar"].to_numpy()
    flagged = unfamiliar | validation.among_standards | validation.gross_errors.any(1)
    if not flagged.any():
        yield Section("Flagged samples", ["There are none."])
        return
    text = f"{flagged.sum()} of the {len(flagged)} spectra are flagged. The scores include them."
    if flagged.sum() > _MOST_LISTED:
        text += f" The first {_MOST_LISTED} follow, and predictions.csv has all."
    yield Section("Flagged samples", [text], _flagged_table(validation, flagged))
    # Rows with gross errors stay, since choosing rows by their error would flatter the model.
    kept = ~(unfamiliar | validation.among_standards)
    if not kept.all() and len(statistics := validation.statistics(kept)):
        heading = "Scores without unfamiliar spectra and former standards"
        yield Section(heading, table=scores_table(statistics, validation.level))


def _flagged_table(validation: Validation, flagged: np.ndarray) -> pd.DataFrame:
    rows, predicted = [], estimates(validation.results, validation.targets)[0]
    for row in np.flatnonzero(flagged)[:_MOST_LISTED]:
        reasons = []
        if validation.among_standards[row]:
            reasons.append("among the standards")
        if validation.results["unfamiliar"].iloc[row]:
            reasons.append(f"unfamiliar: {validation.results[REASON].iloc[row]}")
        for n in np.flatnonzero(validation.gross_errors[row]):
            reasons.append(
                f"gross error: {validation.targets[n]} is predicted as {predicted[row, n]:.4g}, "
                f"but its reference is {validation.references[row, n]:.4g}"
            )
        rows.append((validation.places[row], validation.names[row], "; ".join(reasons)))
    return pd.DataFrame(rows, columns=["Place", "Sample", "Why"])


def _provenance(validation: Validation, files: Mapping[str, Path | None]) -> Iterator[Section]:
    model, references = validation.model, pd.DataFrame(validation.references)
    ranges = {
        "Target": validation.targets,
        "Lowest reference": references.min().map(three_figures).tolist(),
        "Highest reference": references.max().map(three_figures).tolist(),
    }
    if model.standards is not None:
        labels = model.standards[list(validation.targets)]
        ranges["Lowest standard"] = labels.min().map(three_figures).tolist()
        ranges["Highest standard"] = labels.max().map(three_figures).tolist()
    scope = "The scores speak only for the range that these reference values span."
    yield Section("The validation set", [*validation.notes, scope], pd.DataFrame(ranges))
    notes = [*model.notes, f"Its errors in training follow. {ERRORS_LEGEND}"]
    yield Section("What the model was made from", notes, error_table(model))
    yield from suspects_section(model)

    record = [
        f"Made on {datetime.now().astimezone():%Y-%m-%d at %H:%M %Z} by spectral-retrieval "
        f"{version('spectral-retrieval')}.",
        *(f"{role}: {path}{_checksum(path)}" for role, path in files.items() if path is not None),
        "Analyst: ______________________   Approved by: ______________________   Date: __________",
    ]
    yield Section("Record", record)


def _checksum(path: Path) -> str:
    if not (file := file_of(path)).is_file():
        return ""
    with file.open("rb") as stream:
        return f" (SHA-256 {hashlib.file_digest(stream, 'sha256').hexdigest()})"
