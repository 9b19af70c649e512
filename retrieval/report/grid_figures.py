"""Figures of a comparison, of the kinds that Forestano et al. draw."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from retrieval.calibration.error_curves import correlations
from retrieval.comparison.results import Cell, Comparison
from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.report.tables import three_figures

_MOST_POINTS = 2500
_PANEL, _LEFT, _TOP, _BOTTOM = 1.85, 0.95, 0.75, 0.6  # inches


def overview_figure(comparison: Comparison) -> Figure:
    """Each cell's error and training time, models down and schemes across."""
    ranking = comparison.ranking
    models, schemes = (list(dict.fromkeys(names)) for names in zip(*comparison.cells, strict=True))
    size = max(8, 3 + 1.3 * len(schemes)), 1.4 + 0.38 * len(models)
    figure = Figure(figsize=size, layout="constrained")
    titles = {"error": "Error, as a multiple of the best", "train_seconds": "Seconds to train"}
    for panel, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        grid = ranking.pivot(index="model", columns="scheme", values=column)
        grid = grid.reindex(index=models, columns=schemes).clip(lower=1e-3)
        _matrix(panel, grid, three_figures, cmap="YlOrRd", norm=LogNorm(), alpha=0.5)
        panel.set_title(title)
    figure.suptitle("Models and schemes")
    return figure


def correlation_figure(comparison: Comparison, cells: Sequence[Cell]) -> Figure:
    """The true targets' correlations, then those of each cell's predictions with them."""
    shown = {"true labels": comparison.labels}
    shown |= {str(cell): comparison.results[cell].predictions for cell in cells}
    columns, side = min(len(shown), 3), max(3.2, 1.3 + 0.42 * len(comparison.targets))
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(side * columns, side * rows + 0.5), layout="constrained")
    for number, (name, values) in enumerate(shown.items()):
        panel = figure.add_subplot(rows, columns, number + 1)
        matrix = correlations(comparison.labels, values).round(2) + 0.0
        frame = pd.DataFrame(matrix, comparison.targets, comparison.targets)
        _matrix(panel, frame, "{:.2f}".format, cmap="RdBu_r", vmin=-1, vmax=1, alpha=0.55)
        panel.tick_params("x", rotation=90)
        panel.set_title(name)
    figure.suptitle("Correlations of predictions (down) with labels (across)")
    return figure


def scatter_figure(comparison: Comparison, cells: Sequence[Cell]) -> Figure:
    """Predictions against labels, coloured by the absolute error, with each knee."""
    title = f"Predictions under {cells[0].scheme}; yellow is an error of a quarter of the range"
    figure, panels = _grid(comparison, cells, title, "Label", "Prediction")
    knees, step = comparison.knees, -(-len(comparison.labels) // _MOST_POINTS)
    for number, target in enumerate(comparison.targets):
        true = comparison.labels[:, number]
        low, high = np.nanmin(true), np.nanmax(true)
        span = high - low or 1.0
        ends = (low - 0.1 * span, high + 0.1 * span)
        for panel, cell in zip(panels[:, number], cells, strict=True):
            predicted = comparison.results[cell].predictions[::step, number]
            colours = np.abs(predicted - true[::step]) / span
            size = 2 if len(predicted) > 500 else 9
            # A prediction beyond the frame is drawn on it, so that none goes unseen.
            points = true[::step], predicted.clip(*ends), size, colours
            panel.scatter(*points, vmin=0, vmax=0.25, linewidths=0, clip_on=False)
            panel.plot(ends, ends, color=GREY, linewidth=0.6)
            if target in knees and np.isfinite(knees.loc[cell, target]):
                panel.axhline(knees.loc[cell, target], color=ORANGE, linewidth=0.8, linestyle="--")
            panel.set(xlim=ends, ylim=ends)
    return figure


def curve_figure(comparison: Comparison, cells: Sequence[Cell], along: str) -> Figure:
    """The mean absolute error and its deviation, in bins of the "true" or "predicted" value."""
    title = f"Absolute error under {cells[0].scheme}, in bins of the {along} value"
    names = ("Label", "Error") if along == "true" else ("Error", "Prediction")
    figure, panels = _grid(comparison, cells, title, *names)
    for column, target in zip(panels.T, comparison.targets, strict=True):
        curves = [comparison.curve(cell, target, along) for cell in cells]
        every = pd.concat(curves)
        margin = 0.05 * np.ptp(every["value"]) or 1.0
        values = every["value"].min() - margin, every["value"].max() + margin
        errors = 0, 1.05 * (every["mean_error"] + every["error_spread"]).max() or 1.0
        for panel, curve in zip(column, curves, strict=True):
            value, mean, spread = curve.to_numpy().T
            if along == "true":
                panel.errorbar(value, mean, spread, fmt=".", color=BLUE, elinewidth=0.7)
                panel.set(xlim=values, ylim=errors)
            else:
                panel.errorbar(mean, value, xerr=spread, fmt=".", color=BLUE, elinewidth=0.7)
                panel.set(xlim=errors, ylim=values)
    return figure


def _grid(
    comparison: Comparison, cells: Sequence[Cell], title: str, across: str, up: str
) -> tuple[Figure, np.ndarray]:
    """A row for each model and a column for each target, by fixed margins, which draw fastest."""
    width = _LEFT + max(_PANEL * len(comparison.targets), 6)
    height = _TOP + _BOTTOM + (_PANEL - 0.45) * len(cells) * (1.5 if width < 7 else 1)
    figure = Figure(figsize=(width, height))
    margins = {"left": _LEFT / width, "top": 1 - _TOP / height, "bottom": _BOTTOM / height}
    panels = figure.subplots(
        len(cells),
        len(comparison.targets),
        squeeze=False,
        gridspec_kw={**margins, "right": 0.99, "wspace": 0.35, "hspace": 0.12},
    )
    for panel in panels.ravel():
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8, labelbottom=panel in panels[-1])
        panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.yaxis.set_major_locator(MaxNLocator(3))
    for top, bottom, target in zip(panels[0], panels[-1], comparison.targets, strict=True):
        top.set_title(target, fontsize="medium", parse_math=False)
        bottom.set_xlabel(across)
    for panel, cell in zip(panels[:, 0], cells, strict=True):
        panel.set_ylabel(f"{cell.model}\n{up}")
    figure.suptitle(title, y=1 - 0.1 / height)
    return figure, panels


def _matrix(panel: Axes, frame: pd.DataFrame, text: Callable[[float], str], **style: Any) -> None:
    panel.imshow(frame.to_numpy(), aspect="auto", **style)
    for (row, column), value in np.ndenumerate(frame.to_numpy()):
        label = "failed" if np.isnan(value) else text(value)
        panel.text(column, row, label, ha="center", va="center", fontsize=8.5)
    panel.set_xticks(range(frame.shape[1]), frame.columns, parse_math=False)
    panel.set_yticks(range(len(frame)), frame.index, parse_math=False)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
