"""How often the 90% intervals hold the truth in each fifth of the predicted range.

python experiments/intervals.py --planets KNOWN.csv --planets CANDIDATES.csv --model auto
"""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scripts import run
from transit_study import TARGETS

import retrieval
from fdiv.splits import grouped_folds
from retrieval import transit
from retrieval.calibration.error_curves import quantile_bins
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import estimates, limit_column, score
from retrieval.report.tables import error_table


def main(
    planets: Annotated[list[Path] | None, typer.Option(help="Default: made up.")] = None,
    opacity: Path | None = None,
    model: str = "auto",
    group: Annotated[str | None, typer.Option(help="'none' for the random split.")] = None,
    snr: float | None = None,
    n: int = 60_000,
    seed: int = 1,
) -> None:
    table = transit.simulate(
        n, planets=planets, opacity=opacity, paper=True, snr=snr, seed=seed
    ).table()
    labels = table.labels(TARGETS)
    test = grouped_folds(group_rows(table, TARGETS, group).groups, labels, 5, seed=0) == 0
    start = time.perf_counter()
    fitted = retrieval.train(table.take(~test), TARGETS, model=model, group=group)
    print(f"Trained in {time.perf_counter() - start:.0f} s", *fitted.notes, sep="\n")
    print(error_table(fitted).to_string(index=False))

    result = fitted.predict(table.take(test))
    values, low, high = estimates(result, TARGETS)
    held = (low <= labels[test]) & (labels[test] <= high)
    fifths = [
        [100 * inside[rows].mean() for rows in quantile_bins(value, 5)]
        for value, inside in zip(values.T, held.T, strict=True)
    ]
    summary = pd.DataFrame(fifths, TARGETS, [f"fifth {n}, %" for n in range(1, 6)]).round(1)
    summary["limits, %"] = [
        round(100 * np.mean(result.get(limit_column(name), 0)), 1) for name in TARGETS
    ]
    summary["mae"] = score(labels[test], result, TARGETS)["mae"].round(4)
    print(f"\nOn {test.sum()} test rows:\n{summary.to_string()}")


if __name__ == "__main__":
    run(main, __doc__, n=600, model="pls")
