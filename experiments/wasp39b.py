"""Section 6 of Forestano et al., its table 2 and figures 7 and 8, beside a posterior.

python experiments/wasp39b.py PRISM.csv MIRI.csv --out DIR [--planets FILE] [--opacity DIR]
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from matplotlib.figure import Figure
from scripts import run
from transit_study import TARGETS

import retrieval
from retrieval import transit
from retrieval.report.figures import BLUE, GREY, ORANGE
from retrieval.report.findings import findings_table
from retrieval.report.page import Section, write_page
from retrieval.report.posterior import write_retrieval

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
# The paper's table 2: its XGBoost, and the retrievals that it quotes.
PUBLISHED = {
    "log_H2O": ("-6.68", "-5.94 ± 0.61 (Tsiaras et al. 2018)"),
    "log_CO2": ("-4.50", "-6.59 to -4.16 (Constantinou et al. 2023)"),
    "log_CH4": ("-7.98", "< -5.3 (Ahrer et al. 2023)"),
    "log_CO": ("-2.80", "-4.25 to -2.58 (Constantinou et al. 2023)"),
    "log_NH3": ("-10.36", "< -6 (Alderson et al. 2023)"),
}


def main(
    spectra: list[Path],
    out: Annotated[Path, typer.Option()],
    planets: Annotated[list[Path] | None, typer.Option(help="Default: made up.")] = None,
    opacity: Path | None = None,
    paper_bins: Annotated[Path | None, typer.Option(help="The paper's 52 depths.")] = None,
    n: int = 105_887,
) -> None:
    observation = transit.read_observation(spectra)
    rebinned = observation.rebinned(transit.ARIEL)
    training, test = (
        transit.simulate(count, planets=planets, opacity=opacity, paper=True, seed=seed).table()
        for seed, count in enumerate((n, 3000))
    )
    model = retrieval.train(training, TARGETS, model="xgb", scheme="NL", group="none")
    answer = model.predict(observation.table(model.axis)).iloc[0]
    posterior = transit.retrieve(observation, **SYSTEM)
    write_retrieval(posterior, out / "posterior")

    findings = findings_table(posterior).set_index("Parameter")
    rows = [
        (
            name,
            f"{answer[name]:.{0 if name == 'temperature' else 2}f}",
            findings["Value"][name] or findings["Constraint"][name],
            *PUBLISHED.get(name, ("", "")),
        )
        for name in TARGETS
    ]
    names = ["Parameter", "Our xgb", "Our posterior", "The paper's xgb", "Literature"]
    table = pd.DataFrame(rows, columns=names)
    remarks = [
        f"Unfamiliar to the xgb, which saw no noise or clouds: {answer['unfamiliar']}.",
        f"The posterior: {posterior.verdict}",
    ]
    theirs = None if paper_bins is None else pd.read_csv(paper_bins)["depth"].to_numpy()
    if theirs is not None:
        theirs = min(theirs, theirs[::-1], key=lambda depths: np.std(depths - rebinned.depth))
        gaps = 1e6 * np.abs(theirs - rebinned.depth)
        remarks.append(
            f"Our rebinning differs from the paper's by a median of {np.median(gaps):.0f} ppm, and "
            f"at most by {gaps.max():.0f} ppm at {rebinned.wavelength[gaps.argmax()]:.2f} µm."
        )
    context = in_context(test, model.predict(test), answer)
    sections = [
        Section("Abundances (table 2)", remarks, table),
        Section("Rebinning (figure 7)", figures=[rebinning(observation, rebinned, theirs)]),
        Section("The prediction among the test spectra's (figure 8)", figures=[context]),
    ]
    write_page(out / "report.html", "WASP-39b", sections)
    print(table.to_string(index=False), *remarks, sep="\n")


def rebinning(
    observed: transit.Observation, rebinned: transit.Observation, theirs: np.ndarray | None
) -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    panel = figure.subplots()
    panel.plot(observed.wavelength, 1e6 * observed.depth, ".", color=BLUE, ms=3, label="observed")
    panel.plot(rebinned.wavelength, 1e6 * rebinned.depth, "d", color=ORANGE, label="rebinned")
    if theirs is not None:
        panel.plot(rebinned.wavelength, 1e6 * theirs, "k+", label="rebinned in the paper")
    panel.set(
        xlabel="Wavelength (µm)", ylabel="Transit depth (ppm)", xlim=(0.4, 8), ylim=(20_000, None)
    )
    panel.legend(frameon=False)
    figure.suptitle("WASP-39b on Ariel's 52 bins")
    return figure


def in_context(test: retrieval.Table, predictions: pd.DataFrame, answer: pd.Series) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    for panel, name in zip(figure.subplots(2, 3).ravel(), TARGETS, strict=True):
        panel.plot(test.labels([name]), predictions[name], ".", color=BLUE, ms=1.5, alpha=0.5)
        panel.axline((answer[name],) * 2, slope=1, color=GREY, linewidth=0.8)
        panel.axhline(answer[name], color=ORANGE, linestyle=":")
        panel.plot(answer[name], answer[name], "*", color=ORANGE, ms=13)
        panel.set(title=name, xlabel="Label", ylabel="Prediction")
    figure.suptitle("xgb on simulated spectra; the star is its answer for WASP-39b")
    return figure


if __name__ == "__main__":
    run(main, __doc__, n=600)
