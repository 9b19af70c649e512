"""How often the posterior's central intervals hold the truth, on the model's own spectra.

python experiments/posterior_coverage.py --out DIR [--count 300]

The planet is WASP-39b on Ariel's bins, with errors of 60 ppm. Its atmospheres are drawn from the
priors, and its opacities from their stated errors. It resumes.
"""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.stats import binom
from scripts import run
from trials import retrieved, run_trials

from retrieval import transit
from retrieval.transit import ARIEL
from retrieval.transit.forward.noise import Noise
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.solving import PARTICLES
from retrieval.transit.surveys.calibration import simulated

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
LEVELS = 0.68, 0.95


@cache
def template() -> Problem:
    blank = transit.Observation.from_arrays(ARIEL.centres, ARIEL.widths, 0.02, 60e-6)
    return Problem.build(blank, Setup.build(ARIEL, opacity="built-in"), **SYSTEM)


def trial(number: int, particles: int) -> dict[str, Any]:
    """The fraction of the posterior that lies below each true parameter."""
    (planet,), truth = simulated([template()], 1, number)
    found = retrieved(planet.observation, planet.system, particles, number)
    ranks = dict(zip(found.samples, np.mean(found.cdfs < truth, 0).tolist(), strict=True))
    del ranks[Noise.EXTRA]  # It was not drawn from its prior.
    return ranks | {"converged": bool(found.sampler.converged)}


def main(
    out: Annotated[Path, typer.Option()],
    count: int = 300,
    particles: int = PARTICLES,
    jobs: Annotated[int, typer.Option(help="Processes.")] = 1,
) -> None:
    ranks = pd.DataFrame(run_trials(trial, [(n, particles) for n in range(count)], out, jobs))
    print(f"{ranks.pop('converged').sum()} of {count} fits converged; all are counted.")
    table = pd.DataFrame({level: ((ranks - 0.5).abs() < level / 2).sum() for level in LEVELS})
    print(table.to_string(), "\nOver all parameters:", *(table.mean() / count).round(3))
    for level in LEVELS:
        low, high = binom.interval(0.95, count, level)
        print(f"At {level}, 95% of counts would lie in {low:.0f}-{high:.0f}.")


if __name__ == "__main__":
    run(main, __doc__, count=2, particles=200)
