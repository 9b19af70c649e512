"""A survey's model beside retrieve, on a catalogue's planets and on fresh simulated ones.

python experiments/survey_checks.py SOURCE MODEL --out DIR

SOURCE is what 'retrieval survey' takes, and MODEL a survey.model for its bins. Results are kept in
DIR, so time only a run that starts with none.
"""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.stats import ks_2samp
from scripts import run

from retrieval.support.checkpoints import fingerprint, recalled, remembered
from retrieval.support.running import Failure
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.solving import PARTICLES, solve
from retrieval.transit.surveys import SurveyModel, read_catalogue
from retrieval.transit.surveys.calibration import coverage, simulated, with_depths
from retrieval.transit.surveys.fitting import Checker
from retrieval.transit.surveys.problems import Planet, problems_of

SEED = 2
FOREIGNERS = 20


def retrieved(problem: Problem) -> dict[str, Any]:
    start = time.perf_counter()
    found = solve(problem, PARTICLES, SEED)
    return {"samples": found.all_samples.to_numpy(), "seconds": time.perf_counter() - start}


def with_foreign_band(problem: Problem) -> Planet:
    """A band at 2.2 µm, twice as tall as the spectrum's range and 20 times its median error."""
    data = problem.binned
    height = max(2 * np.ptp(data.depth), 20 * np.median(data.error))
    band = height * np.exp(-((np.log(data.wavelength / 2.2) / 0.06) ** 2))
    return with_depths(problem, 1e6 * (data.depth + band))


def beside_retrieve(planets: list[Planet], checker: Checker, compared: int, out: Path) -> list:
    """Check all planets, and retrieve some that are evenly spaced among them."""
    start = time.perf_counter()
    fits = checker.run(planets, out, "Checking", True)
    seconds = (time.perf_counter() - start) / len(planets)
    done = pd.DataFrame(fit for fit in fits if not isinstance(fit, Failure))
    print(f"{len(done)} of {len(planets)} fitted, in {seconds:.2f} s each with any compilation.")
    print(done["method"].value_counts().to_dict(), f"{done['trusted'].sum()} trusted.")
    print(f"Median efficiency of the network's draws: {done['efficiency'].median():.1%}")

    scores, times = [], []
    for row in np.arange(compared) * len(planets) // compared:
        path = out / f"retrieved_{fingerprint(planets[row].observation.depth)}.zip"
        reference = remembered(path, partial(retrieved, checker.problems.of(planets[row])))
        ours = recalled(fits[row]["samples"])["samples"]
        scores.append(1000 * (1 - ks_2samp(ours, reference["samples"])[0].mean()))
        times.append(reference["seconds"])
    print(f"Score against retrieve: {np.mean(scores):.0f}, and {min(scores):.0f} for the worst.")
    warm, error = np.mean(times), np.std(times, ddof=1) / compared**0.5
    print(f"A warm retrieve takes {warm:.1f} ± {error:.1f} s: {warm / seconds:.0f} times as long.")
    return fits


def main(
    source: Path,
    model: Path,
    out: Annotated[Path, typer.Option()],
    count: Annotated[int, typer.Option(help="Planets to simulate from the priors.")] = 1000,
    compared: Annotated[int, typer.Option(help="Of those, to retrieve as well.")] = 30,
    own: Annotated[int, typer.Option(help="Of the source's planets, to retrieve as well.")] = 10,
    every: Annotated[int, typer.Option(help="Check only one in this many of them.")] = 1,
    opacity: Path | None = None,
) -> None:
    fitted, catalogue = SurveyModel.load(model), read_catalogue(source)
    setup = Setup.build(
        catalogue.bins, fitted.options.get("gases"), opacity, fitted.options.get("top")
    )
    problems, real, _ = problems_of(catalogue, setup, fitted.options.get("priors"))
    checker = Checker(fitted.proposal, problems, PARTICLES, SEED)
    retrieved(real[-1])  # compiles

    print(f"The planets of {source}:")
    beside_retrieve(list(problems.planets.values())[::every], checker, own, out)
    if not count:
        return
    print("Planets simulated from the priors, with those systems and errors:")
    planets, truths = simulated(real, count, SEED)
    fits = beside_retrieve(planets, checker, compared, out)
    table = coverage(fits, truths, real[0].likelihood.free)
    print(table.pivot(index="parameter", columns=["answer", "level"], values="coverage").round(3))

    pairs = zip(planets, fits, strict=True)
    sound = [planet for planet, fit in pairs if not isinstance(fit, Failure) and fit["trusted"]]
    changed = [with_foreign_band(problems.of(planet)) for planet in sound[:FOREIGNERS]]
    foreign = checker.run(changed, out, "Foreign", True)
    trusted = sum(not isinstance(fit, Failure) and fit["trusted"] for fit in foreign)
    print(f"Given a band that the model lacks, {trusted} of {len(foreign)} trusted ones stay so.")


if __name__ == "__main__":
    run(main, __doc__, count=0, own=2, every=100)
