"""A table's spectra as they were understood."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from retrieval.axes import LENGTHS
from retrieval.calibration.identifiers import sample_names
from retrieval.report.figures import BLUE
from retrieval.tables import Table

_MOST_DRAWN, _MOST_NAMED = 200, 8


def table_figure(table: Table, target: str | None = None) -> Figure:
    """All on one panel, coloured by a label if one is given. Gaps in the axis are left open."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panel = figure.subplots()
    drawn = table.take(np.unique(np.linspace(0, len(table) - 1, _MOST_DRAWN).round().astype(int)))
    gaps = [segment.start for segment in table.axis.segments()[1:]]
    centres = np.insert(table.axis.centres, gaps, np.nan)
    spectra = np.insert(drawn.spectra, gaps, np.nan, axis=1)
    if target is None and len(drawn) <= _MOST_NAMED:
        lines = panel.plot(centres, spectra.T, linewidth=0.9)
        if any(names := sample_names(drawn, ())):
            legend = panel.legend(lines, [name[:40] for name in names], frameon=False)
            for text in legend.get_texts():
                text.set_parse_math(False)
    else:
        curves = [np.column_stack([centres, spectrum]) for spectrum in spectra]
        bundle = LineCollection(curves, linewidths=0.6, alpha=0.6, colors=None if target else BLUE)
        panel.add_collection(bundle)
        panel.autoscale()
        if target is not None:
            bundle.set_array(drawn.labels([target])[:, 0])
            bundle.set_cmap(bundle.get_cmap().with_extremes(bad="#cccccc"))
            figure.colorbar(bundle).set_label(target, parse_math=False)
    panel.set_xlabel(_axis_label(table.axis.unit))
    panel.set_ylabel(table.ordinate[:1].upper() + table.ordinate[1:] or "Value (kind not stated)")
    panel.spines[["top", "right"]].set_visible(False)
    count = (
        f"{len(drawn)} of the {len(table):,}" if len(drawn) < len(table) else f"The {len(table)}"
    )
    many = f"{count} spectra as they were understood"
    figure.suptitle(many if len(table) > 1 else "The spectrum as it was understood")
    return figure


def _axis_label(unit: str) -> str:
    if unit in LENGTHS:
        return f"Wavelength ({unit})"
    return {"": "Channel (unit not stated)", "cm-1": "Wavenumber (cm⁻¹)"}.get(
        unit, f"Energy ({unit})"
    )
