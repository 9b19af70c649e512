"""How often the posterior's central intervals hold the truth, on spectra drawn from the prior.

python experiments/posterior_coverage.py --out DIR [--count 300]

The planet is WASP-39b, on the opacities' bins from 0.6 to 5 µm, with errors of 60 ppm. It resumes.
As a control, the same is counted for each parameter's exact posterior given the others' true
values. No sampler takes part in that, so it shows the luck of the draws.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.integrate import cumulative_trapezoid
from scipy.stats import binom

from retrieval import transit
from retrieval.support.checkpoints import fingerprint, remembered
from retrieval.transit.opacities.selection import Opacities
from retrieval.transit.retrieving.problem import Problem, Setup
from retrieval.transit.retrieving.solving import PARTICLES
from retrieval.transit.surveys.calibration import with_depths

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
BINS = Opacities.load(["H2O"]).cells(transit.Bins(np.array([0.6]), np.array([5.0])))
ERROR = 60e-6
BLANK = transit.Observation.from_arrays(BINS.centres, BINS.widths, 0.02, ERROR)
PROBLEM = Problem.build(BLANK, Setup.build(BINS), **SYSTEM)
LIKELIHOOD = PROBLEM.likelihood
LEVELS = 0.68, 0.95


def drawn(number: int) -> tuple[np.ndarray, np.ndarray]:
    """The true parameters as shares of their priors, and the depths observed."""
    random = np.random.default_rng(number)
    # Drawn again if retrieve would refuse it. A choice by the data alone leaves coverage as it is.
    while True:
        truth = LIKELIHOOD.evaluate_all(random.random((1, len(LIKELIHOOD.free))))
        spread = np.hypot(ERROR, 1e-6 * truth.parameters["extra_noise"][0])
        depths = random.normal(1e-6 * truth.spectrum[0], spread)
        if np.isfinite(truth.log_likelihood[0]) and 0.01 < np.median(depths) < 0.039:
            return truth.cdf[0], depths


def trial(number: int, particles: int) -> dict[str, Any]:
    """The share of the posterior that lies below each true parameter."""
    shares, depths = drawn(number)
    truth = LIKELIHOOD.values(shares)
    observation = replace(BLANK, depth=depths)
    found = transit.retrieve(observation, **SYSTEM, particles=particles, seed=number)
    ranks = {name: (values < float(truth[name])).mean() for name, values in found.samples.items()}
    return ranks | {"converged": bool(found.sampler.converged)}


def control(number: int) -> dict[str, float]:
    """Likewise, by quadrature along each axis of the sampler's cube, through the truth."""
    truth, depths = drawn(number)
    likelihood = with_depths(PROBLEM, 1e6 * depths).likelihood
    radius = likelihood.free.index("planet_radius")
    # The radius's axis slides with the data.
    slide = likelihood.evaluate_all(truth[None]).cdf[0, radius] - truth[radius]
    truth[radius] = (truth[radius] - slide) % 1
    reach, ranks = np.geomspace(1e-6, 1, 200), {}
    for axis, name in enumerate(likelihood.free):
        cube, own = np.tile(truth, (2 * len(reach), 1)), truth[axis]
        cube[:, axis] = np.concatenate([own * (1 - reach[::-1]), own + (1 - own) * reach])
        logs = likelihood.evaluate_all(cube).log_likelihood.astype(float)
        below = cumulative_trapezoid(np.exp(logs - logs.max()), cube[:, axis])
        ranks[name] = below[len(reach) - 1] / below[-1]
    return ranks


def held(ranks: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({level: ((ranks - 0.5).abs() < level / 2).sum() for level in LEVELS})


def main(
    out: Annotated[Path, typer.Option()], count: int = 300, particles: int = PARTICLES
) -> None:
    ranks = pd.DataFrame(
        remembered(out / f"{n}_{fingerprint(particles)}.zip", partial(trial, n, particles))
        for n in range(count)
    )
    print(f"{ranks.pop('converged').sum()} of {count} fits converged; all are counted.")
    exact = pd.DataFrame(map(control, range(count)))
    table = pd.concat({"retrieve": held(ranks), "control": held(exact)}, axis=1)
    print(table.to_string(), "\nOver all parameters:", *(table.mean() / count).round(3))
    for level in LEVELS:
        low, high = binom.interval(0.95, count, level)
        print(f"At {level}, 95% of counts would lie in {low:.0f}-{high:.0f}.")


if __name__ == "__main__":
    typer.run(main)
