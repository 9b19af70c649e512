"""How often a spectrum with no features gives a trusted, measured gas.

python experiments/false_detections.py --out DIR [--count 200]

The planet is WASP-39b, on three sets of bins, with errors of 30 to 300 ppm. The noise is Gaussian,
or else has either one to three spikes of 4 to 10 standard deviations or Student's tails.
"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scripts import run
from trials import retrieved, run_trials

from retrieval import transit
from retrieval.transit.retrieving.solving import PARTICLES

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
DEPTH, DEGREES_OF_FREEDOM = 0.0196, 3
BINS = (
    transit.ARIEL,
    transit.Bins.from_centres(np.geomspace(2.9, 5.1, 57)),
    transit.Bins.from_centres(np.geomspace(0.6, 5.2, 110)),
)


def drawn(noise: str, number: int) -> transit.Observation:
    random, bins = np.random.default_rng([number, len(noise)]), BINS[number % len(BINS)]
    error, scores = 30e-6 * 10 ** random.random(), random.standard_normal(len(bins))
    if noise == "outliers" and number % 2:
        scores = random.standard_t(DEGREES_OF_FREEDOM, len(bins))
    elif noise == "outliers":
        spikes = random.choice(len(bins), random.integers(1, 4), replace=False)
        scores[spikes] += random.uniform(4, 10, len(spikes))
    return transit.Observation.from_arrays(bins.centres, bins.widths, DEPTH + error * scores, error)


def trial(noise: str, number: int, particles: int) -> dict[str, Any]:
    found = retrieved(drawn(noise, number), SYSTEM, particles, number)
    constraints = {found.constraints[name] for name in found.problem.gases}
    detected = bool(constraints & {"measured", "lower limit"})
    return {
        "noise": noise,
        "number": number,
        "verdict": found.verdict,
        "trusted": found.trusted,
        "tentative": "tentative" in constraints,
        "detected": detected,
        "trusted and detected": found.trusted and detected,
    }


def main(
    out: Annotated[Path, typer.Option()],
    count: int = 200,
    first: Annotated[int, typer.Option(help="The first spectrum's number.")] = 0,
    particles: int = PARTICLES,
    jobs: Annotated[int, typer.Option(help="Processes.")] = 1,
) -> None:
    numbers = range(first, first + count)
    cases = [(noise, n, particles) for n in numbers for noise in ("Gaussian", "outliers")]
    fits = pd.DataFrame(run_trials(trial, cases, out, jobs))
    fits.to_csv(out / "verdicts.csv", index=False)
    print(f"Of {count} spectra each. A detected gas is measured, or has a lower limit.")
    print(fits.drop(columns=["number", "verdict"]).groupby("noise").sum().to_string())


if __name__ == "__main__":
    run(main, __doc__, count=2, particles=200)
