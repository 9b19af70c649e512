"""Figures 1-5 of Forestano et al.: the simulated spectra, and what preprocessing does to them."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from retrieval import Table
from retrieval.calibration.standards import stated_opacities
from retrieval.preprocessing import schemes
from retrieval.report.figures import BLUE
from retrieval.report.page import Section, write_page


def write_data_report(table: Table, targets: list[str], path: Path) -> None:
    system = ["star_radius", "planet_radius", "planet_mass"]
    columns = {name: table.labels([name])[:, 0] for name in system + targets}
    gravity = 24.79 * columns["planet_mass"] / columns["planet_radius"] ** 2
    bodies = {
        "Star's radius (Suns)": columns["star_radius"],
        "Planet's radius (Jupiters)": columns["planet_radius"],
        "Planet's mass (Jupiters)": columns["planet_mass"],
        "Gravity (m/s²)": gravity,
    }
    forms = {
        "Original": table.spectra,
        "Standardised": schemes.STANDARDISED.fit(table.spectra)(table.spectra),
        "Centred": table.spectra - table.spectra.mean(1, keepdims=True),
        "Normalised": schemes.NORMALISED(table.spectra),
    }
    sections = [
        Section("A spectrum (figure 1)", stated_opacities(table), figures=[spectrum(table)]),
        Section("Stars and planets (figure 2)", figures=[histograms(bodies, "Systems", True)]),
        Section(
            "Targets (figure 3)",
            figures=[histograms({name: columns[name] for name in targets}, "Targets", False)],
        ),
        Section("Preprocessing (figure 4)", figures=[preprocessed(table, forms)]),
        Section("Correlations (figure 5)", figures=[correlated(table, targets, forms)]),
    ]
    write_page(path, f"{len(table):,} simulated transit spectra", sections)


def spectrum(table: Table) -> Figure:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    panel = figure.subplots()
    panel.plot(table.axis.centres, 100 * table.spectra[0], ".-", color=BLUE)
    panel.set(xlabel="Wavelength (µm)", ylabel="Transit depth (%)")
    figure.suptitle(f"One atmosphere of {table.columns['planet'].iloc[0]}", parse_math=False)
    return figure


def histograms(columns: dict[str, np.ndarray], title: str, logarithmic: bool) -> Figure:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    for panel, (name, values) in zip(
        figure.subplots(2, len(columns) // 2).ravel(), columns.items(), strict=True
    ):
        spaced = np.geomspace if logarithmic else np.linspace
        panel.hist(values, spaced(values.min(), values.max(), 41), color=BLUE)
        panel.set(xlabel=name, ylabel="Spectra", xscale="log" if logarithmic else "linear")
    figure.suptitle(title)
    return figure


def preprocessed(table: Table, forms: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    for panel, (name, values) in zip(figure.subplots(2, 2).ravel(), forms.items(), strict=True):
        panel.plot(table.axis.centres, values[:5].T)
        panel.set(title=name, xlabel="Wavelength (µm)")
    figure.suptitle("Five spectra in four forms")
    return figure


def correlated(table: Table, targets: list[str], forms: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 10), layout="constrained")
    panels, channels = figure.subplots(2, 2).ravel(), len(table.axis)
    ticks = [*range(0, channels - 2, 10), channels + (len(targets) - 1) / 2]
    names = [*(f"{centre:.1f} µm" for centre in table.axis.centres[:-2:10]), "targets"]
    for panel, (name, values) in zip(panels, forms.items(), strict=True):
        matrix = np.corrcoef(np.hstack([values, table.labels(targets)]).T)
        image = panel.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        panel.set_xticks(ticks, names)
        panel.set_yticks(ticks, names)
        panel.set_title(name)
    figure.colorbar(image, ax=panels, shrink=0.5)
    figure.suptitle(f"Correlations among the channels and {', '.join(targets)}")
    return figure
