"""Figures of spectra and predictions. None touches pyplot's global state."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.calibration.scores import estimates
from retrieval.support.files import PathLike, replacing
from retrieval.tables import Table

BLUE, ORANGE, GREY = "#1f6fb2", "#d95f02", "#777777"


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    # A PDF names its maker, by which a later run knows that it may replace the file.
    metadata = {"Creator": "spectral-retrieval"} if kind == "pdf" else None
    figure.savefig(image := io.BytesIO(), format=kind, dpi=110, metadata=metadata)
    return image.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    # Drawn in memory, since a full disk makes Matplotlib's PDF writer fail in other ways.
    content = figure_bytes(figure, Path(path).suffix[1:] or "png")
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def spectra_figure(table: Table, names: Sequence[str], title: str) -> Figure:
    """A few spectra, one above another, each with its name."""
    figure = Figure(figsize=(11, 1.3 * len(table) + 0.9), layout="constrained")
    panels = figure.subplots(len(table), sharex=True, squeeze=False)[:, 0]
    for panel, spectrum, name in zip(panels, table.spectra, names, strict=True):
        panel.plot(table.axis.centres, spectrum, color=BLUE, linewidth=0.7)
        panel.set_title(name, loc="right", fontsize="medium", pad=2, parse_math=False)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"Wavelength ({table.axis.unit})" if table.axis.unit else "Channel")
    figure.supylabel("Intensity", fontsize="medium")
    figure.suptitle(title)
    return figure


def parity_figure(
    labels: np.ndarray, predictions: pd.DataFrame, targets: Sequence[str], title: str
) -> Figure:
    """Predictions with their intervals against (rows, targets) labels, a panel for each target."""
    columns = min(len(targets), 4)
    rows = -(-len(targets) // columns)
    figure = Figure(figsize=(2.75 * columns, 2.75 * rows + 0.7), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    by_target = np.moveaxis(estimates(predictions, targets), 2, 0)
    for panel, label, name, estimate in zip(panels, labels.T, targets, by_target, strict=False):
        value, low, high = estimate
        inside, outside = (low <= label) & (label <= high), (label < low) | (high < label)
        for shown, colour, legend in (
            (inside, BLUE, "interval holds the reference"),
            (outside, ORANGE, "interval misses it"),
        ):
            panel.vlines(label[shown], low[shown], high[shown], colour, alpha=0.35, linewidth=0.8)
            panel.plot(label[shown], value[shown], ".", color=colour, markersize=4, label=legend)
        panel.axline((np.nanmean(label),) * 2, slope=1, color=GREY, linewidth=0.8)
        panel.set_title(name, parse_math=False)
        panel.set_xlabel("Reference")
        panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[::columns]:
        panel.set_ylabel("Prediction")
    for panel in panels[len(targets) :]:
        panel.remove()
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        frameon=False,
        markerscale=2,
    )
    figure.suptitle(title)
    return figure
