"""Showing which wavelengths drive each target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from retrieval.axes import Axis
from retrieval.calibration.importance import bands_of
from retrieval.report.figures import BLUE, GREY
from retrieval.report.page import Section
from retrieval.report.tables import three_figures

_NAMED = 4


def importance_section(
    effects: np.ndarray, targets: Sequence[str], axis: Axis, spectrum: np.ndarray, subject: str
) -> Section:
    """For :func:`retrieval.calibration.importance.band_effects`, beside a typical spectrum."""
    ends = np.array([axis.centres[band[[0, -1]]] for band in bands_of(axis)])
    spans = ["-".join(dict.fromkeys(f"{end:.4g}" for end in pair)) for pair in ends]
    rows = [
        [target, *(f"{spans[n]} ({three_figures(own[n])})" for n in np.argsort(-own)[:_NAMED])]
        for target, own in zip(targets, effects.T, strict=True)
    ]
    columns = ["Target", "First", "Second", "Third", "Fourth"][: len(rows[0])]
    text = (
        f"How far the predictions of {subject} move, in each target's own unit, when one band "
        "is replaced by that of the mean spectrum. A target can lean on another element's lines, "
        "where the two go together in these samples. Bands that say the same share their effect."
    )
    legend = "The table has each target's strongest bands, with that change in brackets."
    figure = _figure(effects, targets, axis, spectrum, ends)
    return Section(
        "Which wavelengths matter", [text, legend], pd.DataFrame(rows, columns=columns), [figure]
    )


def _figure(
    effects: np.ndarray, targets: Sequence[str], axis: Axis, spectrum: np.ndarray, ends: np.ndarray
) -> Figure:
    figure = Figure(figsize=(10, 1.9 + 0.85 * len(targets)), layout="constrained")
    top, *panels = figure.subplots(len(targets) + 1, sharex=True)
    for segment in axis.segments():
        top.plot(axis.centres[segment], spectrum[segment], color=GREY, linewidth=0.7)
    top.set_ylabel("Mean\nspectrum")
    top.set_yticks([])
    widths = np.ptp(ends, axis=1) + np.interp(ends.mean(1), axis.centres, axis.widths())
    for panel, target, own in zip(panels, targets, effects.T, strict=True):
        panel.bar(ends.mean(1), own, widths, color=BLUE, edgecolor=BLUE, linewidth=0.4)
        panel.set_ylabel(target, parse_math=False)
    for panel in (top, *panels):
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"Wavelength ({axis.unit})" if axis.unit else "Wavelength or channel")
    figure.suptitle("The effect of each band on each target")
    return figure
