"""A retrieval's figures of its fit and of its posterior."""

import logging

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.report.observations import draw_points, finish_axis, text_legend
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.retrieving.posterior import Posterior

_MOST_IN_CORNER = 9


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
