"""Figures of an observed spectrum and of its retrieval."""

import logging

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.observations import Observation
from retrieval.transit.retrieving.posterior import Posterior

COLOURS = (BLUE, "#1b9e77", "#7570b3", "#e7298a", "#a6761d", "#666666")
_MOST_IN_CORNER = 9


def observation_figure(observation: Observation) -> Figure:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panel = figure.subplots()
    draw_points(panel, observation, observation.depth)
    finish_axis(panel, observation.wavelength)
    panel.set_ylabel("Transit depth (ppm)")
    text_legend(panel)
    figure.suptitle("The spectrum as it was understood")
    return figure


def fit_figure(posterior: Posterior) -> Figure:
    """The data without their offsets, the model's range, and the residuals."""
    points, binned = posterior.problem.observation, posterior.problem.binned
    figure = Figure(figsize=(10, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    draw_points(top, binned, posterior.aligned)
    low, median, high = 1e6 * np.quantile(posterior.spectra, [0.025, 0.5, 0.975], axis=0)
    # Each instrument has its own line, since they may see different limbs or have different bins.
    for number in range(len(binned.instruments)):
        own, label = binned.instrument == number, None if number else "model, with 95% range"
        top.fill_between(
            binned.wavelength[own], low[own], high[own], color=ORANGE, alpha=0.25, lw=0
        )
        top.plot(binned.wavelength[own], median[own], color=ORANGE, lw=1.2, label=label, zorder=3)
    if len(points) > len(binned):
        limits = top.get_ylim()  # those of the bins, which single points can exceed many times
        depths = 1e6 * (points.depth - posterior.offsets[points.instrument])
        top.plot(points.wavelength, depths, ".", color="#bbbbbb", ms=2, zorder=0, label="points")
        top.set_ylim(limits)
    if (outliers := posterior.outliers).any():
        depths = 1e6 * (points.depth - posterior.offsets[points.instrument])[outliers]
        top.plot(points.wavelength[outliers], depths, "x", color="black", label="outlying")
    text_legend(top)
    top.set_ylabel("Transit depth (ppm)")
    draw_points(bottom, binned, posterior.aligned - 1e-6 * median)
    bottom.axhspan(-posterior.misfit, posterior.misfit, color=GREY, alpha=0.2, linewidth=0)
    bottom.axhline(0, color=ORANGE, linewidth=1)
    bottom.set_ylabel("Residual (ppm)")
    finish_axis(bottom, points.wavelength)
    figure.suptitle("The fit, with offsets removed; the grey band is the extra noise")
    return figure


def corner_figure(posterior: Posterior) -> Figure:
    """The posteriors, alone and in pairs, with 68% and 95% contours.

    If there are too many parameters, the temperature and the best known ones are shown.
    """
    import corner

    widths = pd.Series(posterior.cdfs.std(0), posterior.samples.columns)
    widths = widths.mask(widths.index == TEMPERATURE, 0)
    samples = posterior.samples.loc[:, widths.rank(method="first") <= _MOST_IN_CORNER]
    side = max(4, 1.2 * samples.shape[1] + 1)
    figure = Figure(figsize=(side, side))
    logging.disable(logging.WARNING)  # corner complains of contours that a narrow posterior merges
    try:
        corner.corner(
            samples.to_numpy(),
            fig=figure,
            labels=[posterior.problem.declared[name].label for name in samples],
            color=BLUE,
            levels=(0.68, 0.95),
            smooth=1.0,
            plot_datapoints=False,
            plot_density=False,
            fill_contours=True,
            quantiles=(0.16, 0.5, 0.84),
            max_n_ticks=3,
            labelpad=0.15,
        )
    finally:
        logging.disable(logging.NOTSET)
    figure.subplots_adjust(left=1.05 / side, bottom=1.05 / side, top=1 - 0.5 / side)
    figure.suptitle("The posterior, with 68% and 95% contours")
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
