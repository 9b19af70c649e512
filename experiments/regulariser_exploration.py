"""Which settings of the divergence do anything? Run before the study, and on none of its rows.

python experiments/regulariser_exploration.py --data DIR --out DIR

It uses other synthetic spectra and splits than regulariser_study.py, and a real table that the
study does not. DIR holds libs/chemcam_compositions.csv and tables/nirsoil.csv. It resumes.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import typer
from regulariser_data import TARGETS, Data, Out, Quick, synthetic

import retrieval
from retrieval.studies import Design, Study
from retrieval.studies.results import STANDARDISED

SEED = 100
# weight, gamma, scale, paired
SETTINGS = [
    (0.01, 0.02, 2, False),
    *product((0.1, 1, 10), (0.02, -0.1, -0.3), (2,), (False,)),
    *product((0.1, 1), (0, -0.5, -1), (0.5,), (False,)),
    (10, -0.1, 8, False),
    *product((1, 10), (0,), (0.5, 2), (True,)),
    *product((1,), (-0.1, 0.05), (2,), (True,)),
]
NAMES = ("weight", "target_divergence", "scale", "paired")
CANDIDATES = {
    f"w {w:g}, gamma {gamma:g}, scale {scale:g}" + ", paired" * paired: [
        dict(zip(NAMES, (w, gamma, scale, paired), strict=True))
    ]
    for w, gamma, scale, paired in SETTINGS
}


def log_ratios(found: Study) -> pd.DataFrame:
    """(runs, methods): the logarithm of the standardised RMSE over the unregularised CNN's."""
    rows = found.runs[found.runs["target"] == STANDARDISED]
    errors = np.log(rows.pivot(index="run", columns="model", values="rmse")[found.methods])
    return errors.sub(errors.pop("none"), axis=0)


def main(data: Data, out: Out, runs: int = 6, quick: Quick = False) -> None:
    """Try 23 settings of the divergence, and print each one's change in the test error."""
    design = Design(runs, 100, CANDIDATES | {"l2 0.001": [{"l2": 1e-3}]})
    if quick:
        design = Design(2, 1, dict(list(CANDIDATES.items())[:2]))
    options = {"design": design, "instrument": "none", "seed": SEED, "announce": print}
    truth, ratios = synthetic(data, "none", SEED).labels(TARGETS), {}
    for noise in ("none", "heavy"):
        found = retrieval.study(synthetic(data, noise, SEED), TARGETS, out=out / noise, **options)
        ratios[f"noise {noise}"] = log_ratios(replace(found, labels=truth))
    soils, targets = retrieval.read_table(data / "tables" / "nirsoil.csv"), ["Nt", "Ciso", "CEC"]
    soils = soils.take(~np.isnan(soils.labels(targets)).any(1))
    ratios["nirsoil"] = log_ratios(retrieval.study(soils, targets, out=out / "soil", **options))
    ratios["all"] = pd.concat(ratios.values())
    table = pd.DataFrame({name: np.expm1(values.mean()) for name, values in ratios.items()})
    table["standard error"] = ratios["all"].sem()
    print("Change in test RMSE from the unregularised CNN's, %:", (100 * table).round(1), sep="\n")


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", None)
    typer.run(main)
