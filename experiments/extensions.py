"""Whether the default model is biased by a profile, and whether comparisons find what is there.

python experiments/extensions.py guillot --out DIR [--count 50]
python experiments/extensions.py preferences --out DIR [--count 50] [--strong 3]

Both use made-up planets on Ariel's bins. The errors are a 40th of the amplitude in the first, and
by default a 200th in the second.
"""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import typer
from foreign_opacities import LEVELS, RANGES, planet_of
from scripts import run
from trials import retrieved, run_trials

from retrieval import transit
from retrieval.transit import ARIEL
from retrieval.transit.retrieving.detection import LEAST_LOG_BAYES_FACTOR
from retrieval.transit.retrieving.solving import PARTICLES

# Each extension's parameters when its effect is strong.
STRONG = {
    "guillot": {"log_kappa": -0.5, "log_gamma": 1.0},
    "madhusudhan-seager": {"alpha_1": 2.0, "alpha_2": 0.3, "log_pressure_1": -3.5}
    | {"log_pressure_2": -3.5, "log_pressure_3": 1.0},
    "equilibrium": {"log_metallicity": 0.0, "c_to_o": 0.55},
    "patchy-clouds": {"log_cloud_pressure": -4.5, "cloud_cover": 0.6, "log_haze": 3.0},
    "cloud-band": {"log_band": -22.5, "band_centre": 5.0, "band_width": 0.2},
    "spots": {"spot_cover": 0.15, "spot_cooling": 0.2},
    "limbs": {"evening_warming": 900.0, "evening_clearing": 5.5, "log_cloud_pressure": -2.0},
    "h-minus": {"log_H_minus": -7.5},
}
Folder, Jobs = Annotated[Path, typer.Option()], Annotated[int, typer.Option(help="Processes.")]


@cache
def model_with(effect: str) -> transit.ForwardModel:
    if effect:
        return model_with("").recomposed(ARIEL, effect)
    return transit.ForwardModel.build(ARIEL, list(RANGES), "built-in")


def fitted(
    number: int, effect: str, values: dict[str, float], particles: int, ratio: float = 40
) -> tuple[dict[str, float], transit.Posterior]:
    """A planet that has this effect, or none, and its default retrieval."""
    random, model = np.random.default_rng(number), model_with(effect)
    truth = planet_of(model_with(""), number, random) | values
    depths = model({name: value for name, value in truth.items() if name in model.declared})
    error = np.ptp(depths) / ratio
    noisy = random.normal(depths, error)
    observation = transit.Observation.from_arrays(ARIEL.centres, ARIEL.widths, noisy, error)
    system = {name: truth[name] for name in ("star_radius", "planet_mass", "planet_radius")}
    return truth, retrieved(observation, system, particles, number)


def guillot_trial(number: int, particles: int) -> dict[str, Any]:
    """The fraction of the posterior that lies below each true abundance."""
    random, declared = np.random.default_rng([number, 1]), model_with("guillot").declared
    shape = {name: random.uniform(*declared[name].simulated) for name in ("log_kappa", "log_gamma")}
    truth, found = fitted(number, "guillot", shape, particles)
    return {
        gas: float((found.samples[f"log_{gas}"] < truth[f"log_{gas}"]).mean()) for gas in RANGES
    }


def preference_trial(number: int, effect: str, particles: int, ratio: float) -> dict[str, Any]:
    """Log Bayes factors: of the effect that the planet has, or of every one if it has none."""
    _, plain = fitted(number, effect, STRONG.get(effect, {}), particles, ratio)
    plain.options["particles"] = particles
    table = transit.compare_models(plain, effect or list(STRONG), progress=False).table
    return table.set_index("model")["log_bayes_factor"].drop("plain").to_dict()


def guillot(out: Path, count: int, particles: int, jobs: int) -> None:
    """The coverage of default retrievals of planets that have Guillot's profile."""
    cases = [(number, particles) for number in range(count)]
    ranks = pd.DataFrame(run_trials(guillot_trial, cases, out, jobs))
    held = pd.DataFrame({level: ((ranks - 0.5).abs() < level / 2).mean() for level in LEVELS})
    held.loc["all"] = held.mean()
    print(held.round(3).to_string())


def preferences(
    out: Path, count: int, strong: int, ratio: float, particles: int, jobs: int
) -> None:
    """How often each extension has a log Bayes factor of 3 or more."""
    groups = {
        "strong": [(2 * n, effect, particles, ratio) for effect in STRONG for n in range(strong)],
        "absent": [(100 + n, "", particles, ratio) for n in range(count)],
    }
    for name, cases in groups.items():
        factors = pd.DataFrame(run_trials(preference_trial, cases, out, jobs), columns=[*STRONG])
        table = factors.agg(["count", "min", "max"]).round(1)
        table.loc["preferred"] = (factors >= LEAST_LOG_BAYES_FACTOR).sum()
        print(f"Where it is {name}:\n{table.T.to_string()}", flush=True)


def main(
    experiment: Literal["guillot", "preferences"],
    out: Folder,
    count: Annotated[int, typer.Option(help="Planets with a profile, or with no extension.")] = 50,
    strong: Annotated[int, typer.Option(help="Planets that have each extension.")] = 3,
    ratio: Annotated[float, typer.Option(help="Of the amplitude to the errors.")] = 200,
    particles: int = PARTICLES,
    jobs: Jobs = 1,
) -> None:
    if experiment == "guillot":
        guillot(out, count, particles, jobs)
    else:
        preferences(out, count, strong, ratio, particles, jobs)


if __name__ == "__main__":
    run(main, __doc__, count=1, strong=1, particles=200)
