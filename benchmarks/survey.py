"""A survey beside retrieve, on a catalogue's planets and on fresh simulated ones.

SOURCE is what 'retrieval survey' takes. Results are kept in the folder, so time only a run that
starts with none.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from retrieval import transit
from retrieval.support.checkpoints import fingerprint, recalled, remembered
from retrieval.support.running import Failure
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import PARTICLES, solve
from retrieval.transit.retrieving.verdicts import Doubt
from retrieval.transit.surveys import read_catalogue
from retrieval.transit.surveys.calibration import coverage, simulated, with_depths
from retrieval.transit.surveys.fitting import Checker
from retrieval.transit.surveys.problems import Planet, problems_of

SEED = 2
COMPARED, FOREIGNERS = 10, 10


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


def checked(planets: list[Planet], checker: Checker, out: Path) -> tuple[list[Any], float]:
    """Each planet's result, and the seconds that one took."""
    start = time.perf_counter()
    fits = checker.run(planets, out, "Checking", True)
    seconds = (time.perf_counter() - start) / len(planets)
    done = pd.DataFrame(fit for fit in fits if not isinstance(fit, Failure))
    at_edge = [
        any(Doubt.restore(doubt).code is Doubt.TABLE_EDGE for doubt in doubts)
        for doubts in done["doubts"]
    ]
    in_range = done[~np.array(at_edge)]
    print(f"{len(done)} of {len(planets)} fitted, in {seconds:.2f} s each:", end=" ")
    print(done["method"].value_counts().to_dict())
    print(f"In the opacities' range, {in_range['trusted'].sum()} of {len(in_range)} are trusted.")
    print(f"The median efficiency of the network's draws is {done['efficiency'].median():.1%}.")
    print(f"The mean number of evaluations is {done['evaluations'].mean():,.0f}.", flush=True)
    return fits, seconds


def beside_retrieve(pairs: list[tuple[Planet, Any]], checker: Checker, out: Path) -> float:
    """Retrieve planets that were checked, compare the answers, and give the seconds for one."""
    scores, gaps, times = [], [], []
    for planet, fit in pairs:
        path = out / f"retrieved_{fingerprint(planet.observation.depth)}.zip"
        reference = remembered(path, partial(retrieved, checker.problems.of(planet)))
        ours, theirs = recalled(fit["samples"])["samples"], reference["samples"]
        scores.append(1000 * (1 - ks_2samp(ours, theirs)[0].mean()))
        gaps.append(np.abs(np.median(ours, 0) - np.median(theirs, 0)) / theirs.std(0))
        times.append(reference["seconds"])
    print(f"Score against retrieve: {np.mean(scores):.0f}, and {min(scores):.0f} for the worst.")
    print(f"Medians differ by {np.mean(gaps):.2f} deviations, and at most by {np.max(gaps):.2f}.")
    error = np.std(times, ddof=1) / len(times) ** 0.5
    print(f"A warm retrieve takes {np.mean(times):.1f} ± {error:.1f} s.")
    return float(np.mean(times))


def main(source: Path, out: Path, model: Path | None, simulated_count: int, quick: bool) -> None:
    catalogue, start = read_catalogue(source), time.perf_counter()
    effort = {"simulations": 2**14, "epochs": 2} if quick else {}
    # This trains on planets from all over the catalogue, and compiles. The rest are new to it.
    sample = catalogue.take(slice(0, None, max(len(catalogue) // (2 if quick else 40), 1)))
    first = transit.survey(sample, out=out, model=model, checks=0, **effort)
    print(f"Training and {len(sample)} planets took {time.perf_counter() - start:.0f} s.")
    problems, examples, _ = problems_of(catalogue, first.problems.setup, first.problems.priors)
    checker = Checker(first.model.proposal, problems, PARTICLES, SEED)

    planets = list(problems.planets.values())[: 4 if quick else None]
    fits, seconds = checked(planets, checker, out)
    pairs = [pair for pair in zip(planets, fits, strict=True) if not isinstance(pair[1], Failure)]
    retrieved(examples[-1])  # compiles
    warm = beside_retrieve(pairs[:: -(-len(pairs) // (2 if quick else COMPARED))], checker, out)
    print(f"The survey is {warm / seconds:.1f} times as fast.", flush=True)
    if quick:
        return

    print("\nPlanets simulated from the priors, with those systems and errors:")
    planets, truths = simulated(examples, simulated_count, SEED)
    fits, _ = checked(planets, checker, out)
    table = coverage(fits, truths, examples[0].likelihood.free)
    table = table.pivot(index="parameter", columns=["answer", "level"], values="coverage")
    print(table.round(3), table.mean().round(3), sep="\n")

    sound = [planet for planet, fit in pairs if fit["trusted"]][:FOREIGNERS]
    changed = [with_foreign_band(problems.of(planet)) for planet in sound]
    foreign = checker.run(changed, out, "Foreign", True)
    trusted = sum(not isinstance(fit, Failure) and fit["trusted"] for fit in foreign)
    print(f"Given a band that the model lacks, {trusted} of {len(foreign)} trusted ones stay so.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--model", type=Path, help="a survey.model, in place of training")
    parser.add_argument("--simulated-count", type=int, default=300, help="planets, for coverage")
    parser.add_argument("--quick", action="store_true", help="a token training, and four planets")
    main(**vars(parser.parse_args()))
