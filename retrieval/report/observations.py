"""Drawing an observed transit spectrum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from retrieval.report.figures import BLUE
from retrieval.transit.observations import Observation

COLOURS = (BLUE, "#1b9e77", "#7570b3", "#e7298a", "#a6761d", "#666666")


def observation_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panel = figure.subplots()
    draw_points(panel, observation, observation.depth)
    finish_axis(panel, observation.wavelength)
    panel.set_ylabel("Transit depth (ppm)")
    text_legend(panel)
    figure.suptitle("The spectrum as it was understood")
    return figure


def draw_points(
    panel: Axes, observation: Observation, depths: np.ndarray, colour: str | None = None
) -> None:
    for number, name in enumerate(observation.instruments):
        own = observation.instrument == number
        panel.errorbar(
            observation.wavelength[own],
            1e6 * depths[own],
            1e6 * observation.error[own],
            observation.width[own] / 2,
            fmt="o",
            color=colour or COLOURS[number % len(COLOURS)],
            markersize=3 if own.sum() < 500 else 1,
            elinewidth=0.8 if own.sum() < 500 else 0.15,
            # A name that starts with _ would be left out of the legend.
            label=None if colour else f" {name}",
        )
    panel.spines[["top", "right"]].set_visible(False)


def text_legend(panel: Axes, ncols: int = 1) -> None:
    """A legend in which users' names stay text."""
    for text in panel.legend(frameon=False, ncols=ncols).get_texts():
        text.set_parse_math(False)


def finish_axis(panel: Axes, wavelengths: np.ndarray) -> None:
    panel.set_xlabel("Wavelength (µm)")
    if wavelengths[-1] > 3 * wavelengths[0]:
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
        panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.xaxis.set_minor_formatter(NullFormatter())
