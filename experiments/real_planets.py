"""Retrievals of published spectra and of other codes' benchmarks, and the top's effect.

python experiments/real_planets.py FOLDER --out DIR [--only NAME,...]

FOLDER holds the files that are named below. Every setting is the default, but for the effects that
a planet's paper used. With --reports, each fit's files are written in DIR.
"""

import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scripts import run
from trials import run_trials

from retrieval import transit
from retrieval.report.findings import findings_table
from retrieval.report.posterior import write_retrieval
from retrieval.transit.forward.rays import TOP_BAR
from retrieval.transit.retrieving.solving import PARTICLES

SYSTEM = "star_radius", "planet_mass", "planet_radius", "star_temperature"
WASP_39, BARSTOW = (0.939, 0.281, 1.279), (0.781, 1.162, 1.113)
METAL_RICH = {"temperature": 1000, "log_H2O": -1.5, "log_CO": -1.5, "log_CO2": -3, "log_Na": -4}
WASP_17, WASP_107, HAT_P_18 = (1.583, 0.477, 1.932), (0.66, 0.12, 0.94), (0.749, 0.197, 0.995, 4800)
# Each one's files, system and effects.
PLANETS = {
    "wasp39b_prism": (["spectra/wasp39b_prism.csv"], WASP_39, ""),
    "wasp39b_equilibrium": (["spectra/wasp39b_prism.csv"], WASP_39, "equilibrium"),
    "wasp39b_g395h": (["spectra/wasp39b_g395h.tbl"], WASP_39, ""),
    "wasp39b_limbs": (["spectra/wasp39b_morning.txt", "spectra/wasp39b_evening.txt"], WASP_39, ""),
    "wasp17b": (["spectra/wasp17b.txt"], WASP_17, ""),
    "wasp17b_band": (["spectra/wasp17b.txt"], WASP_17, "cloud-band"),
    "wasp107b_band": (["spectra/wasp107b.txt"], WASP_107, "cloud-band"),
    "hatp18b": (["spectra/hatp18b_niriss.csv"], HAT_P_18, ""),
    "hatp18b_spots": (["spectra/hatp18b_niriss.csv"], HAT_P_18, "spots"),
    "k2_18b": (["spectra/k2_18b.txt"], (0.411, 0.0281, 0.211), ""),
    "barstow_clear": (["benchmarks/barstow2020_nemesis_clear.csv"], BARSTOW, ""),
    "barstow_cloudy": (["benchmarks/barstow2020_nemesis_cloudy.csv"], BARSTOW, ""),
    "metal_rich": ([], WASP_39, ""),
}
# These are fitted again with the top a hundred times as high.
RAISED = "wasp39b_prism", "metal_rich"


def metal_rich() -> transit.Observation:
    """A clear planet like WASP-39b, with errors of 50 ppm."""
    bins = transit.Bins.from_centres(np.geomspace(0.55, 5.3, 200))
    model = transit.ForwardModel.build(bins, ["H2O", "CO", "CO2", "Na"], "built-in")
    depths = model(METAL_RICH | dict(zip(SYSTEM, WASP_39, strict=False)))
    observed = np.random.default_rng(0).normal(depths, 50e-6)
    return transit.Observation.from_arrays(bins.centres, bins.widths, observed, 50e-6)


def trial(folder: Path, out: Path | None, name: str, top: float, particles: int) -> dict[str, Any]:
    files, numbers, effects = PLANETS[name]
    system = dict(zip(SYSTEM, numbers, strict=False))
    start, spectra = time.perf_counter(), [folder / file for file in files] or metal_rich()
    if len(files) == 2:
        radii = {key: system[key] for key in ("star_radius", "planet_radius")}
        spectra = transit.read_limbs(*spectra, **radii)
    found = transit.retrieve(
        spectra,
        **system,
        components=effects,
        opacity="built-in",
        top=top,
        particles=particles,
        progress=False,
    )
    seconds = time.perf_counter() - start
    if out is not None:
        write_retrieval(found, out / f"{name}_{top:g}")
    ends = found.all_samples.quantile([0.025, 0.16, 0.5, 0.84, 0.975]).round(2).iterrows()
    table = findings_table(found).assign(**{f"{level:.1%}": row.to_numpy() for level, row in ends})
    cost = f"{seconds:.0f} s, {found.sampler.evaluations:,} evaluations."
    return {
        "text": "\n".join([cost, found.verdict, table.to_string(index=False), *found.notes[-3:-1]]),
        "medians": found.samples.median().to_dict(),
        "deviations": found.samples.std().to_dict(),
    }


def main(
    folder: Path,
    out: Annotated[Path, typer.Option()],
    only: Annotated[str, typer.Option(help="Names, with commas.")] = ",".join(PLANETS),
    reports: bool = False,
    particles: int = PARTICLES,
    jobs: Annotated[int, typer.Option(help="Processes.")] = 1,
) -> None:
    names = only.split(",")
    raised = [(name, TOP_BAR / 100) for name in names if name in RAISED]
    fitted = [(name, TOP_BAR) for name in names] + raised
    cases = [(folder, out if reports else None, name, top, particles) for name, top in fitted]
    fits = dict(zip(fitted, run_trials(trial, cases, out, jobs), strict=True))
    for name in names:
        print(f"\n{name}: {fits[name, TOP_BAR]['text']}")
    for name, top in raised:
        usual, higher = (pd.Series(fits[name, end]["medians"]) for end in (TOP_BAR, top))
        moves = (higher - usual) / pd.Series(fits[name, TOP_BAR]["deviations"])
        print(f"\n{name}: standard deviations by which a top at {top:g} bar moves each median")
        print(moves.round(2).to_string())


if __name__ == "__main__":
    run(main, __doc__, only="barstow_clear", particles=200)
