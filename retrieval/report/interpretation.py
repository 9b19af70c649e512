"""Figures of what a retrieval says between and beneath the data."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from retrieval.report.figures import GREY, ORANGE
from retrieval.report.observations import COLOURS, draw_points, finish_axis, text_legend
from retrieval.transit.retrieving.interpreting import Interpretation
from retrieval.transit.retrieving.posterior import Posterior

_LIMB_COLOURS = {"morning": COLOURS[0], "evening": COLOURS[1]}
# A gas is drawn if it stands this far above the continuum, as a fraction of the whole amplitude.
_VISIBLE = 0.03


def spectrum_figure(posterior: Posterior, found: Interpretation) -> Figure:
    """The model at the opacities' resolution, with its 68% and 95% ranges, behind the data."""
    figure, panel = _spectrum_panel(posterior)
    for limb, own in found.fine.groupby("limb", sort=False):
        colour = _LIMB_COLOURS.get(str(limb), ORANGE)
        for level in ("95", "68"):
            low, high = 1e6 * own[f"low{level}"], 1e6 * own[f"high{level}"]
            panel.fill_between(own["wavelength_um"], low, high, color=colour, alpha=0.2, lw=0)
        label = f"{limb} model" if limb in _LIMB_COLOURS else "model"
        panel.plot(own["wavelength_um"], 1e6 * own["median"], color=colour, lw=0.9, label=label)
    text_legend(panel)
    figure.suptitle("The model spectrum, with its 68% and 95% ranges")
    return figure


def contributions_figure(posterior: Posterior, found: Interpretation) -> Figure:
    """The best fit, and the same atmosphere with each gas alone."""
    figure, panel = _spectrum_panel(posterior, "#bbbbbb")
    depths = 1e6 * found.contributions.set_index("wavelength_um")
    gases = depths.drop(columns=["all", "none"])
    is_visible = gases.sub(depths["none"], axis=0).max() > _VISIBLE * np.ptp(depths["all"])
    for gas in gases.columns[is_visible]:
        panel.plot(depths[gas], lw=1, label=gas, zorder=3)
    panel.plot(depths["none"], color=GREY, lw=1, ls="--", label="H2, He and aerosols", zorder=3)
    panel.plot(depths["all"], color="black", lw=0.7, label="all", zorder=3)
    text_legend(panel, ncols=4)
    figure.suptitle("Each gas's contribution to the best fit")
    return figure


def profile_figure(found: Interpretation) -> Figure:
    """The temperature against pressure, beside the pressure that each wavelength probes."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
    for limb, own in found.profile.groupby("limb", sort=False):
        colour, pressure = _LIMB_COLOURS.get(str(limb), ORANGE), own["pressure_bar"]
        for level in ("95", "68"):
            ends = own[f"low{level}"], own[f"high{level}"]
            left.fill_betweenx(pressure, *ends, color=colour, alpha=0.2, lw=0)
        left.plot(own["median"], pressure, color=colour, label=str(limb))
    if found.profile["limb"].nunique() > 1:
        left.legend(frameon=False)
    right.plot(found.probed["wavelength_um"], found.probed["pressure_bar"], color=GREY, lw=0.9)
    for panel in (left, right):
        panel.axhspan(*probed_range(found.probed), color=GREY, alpha=0.12, lw=0)
        panel.spines[["top", "right"]].set_visible(False)
    levels = found.profile["pressure_bar"]
    left.set(yscale="log", ylim=(levels.max(), levels.min()))
    left.set(xlabel="Temperature (K)", ylabel="Pressure (bar)")
    finish_axis(right, found.probed["wavelength_um"].to_numpy())
    figure.suptitle("The temperature, and where the best fit turns opaque (shaded)")
    return figure


def probed_range(probed: pd.DataFrame) -> tuple[float, float]:
    """In bar: the pressures between which 90% of the wavelengths turn opaque."""
    low, high = probed["pressure_bar"].quantile([0.05, 0.95])
    return low, high


def _spectrum_panel(posterior: Posterior, colour: str | None = None) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    panel, data = figure.subplots(), posterior.problem.binned
    draw_points(panel, data, posterior.aligned, colour)
    finish_axis(panel, data.wavelength)
    panel.set_ylabel("Transit depth (ppm)")
    return figure, panel
