"""A model's errors beside tuned PLS's on real tables, with its coverage and its flags.

python experiments/calibration.py FOLDER --out results.jsonl

Each table is tested on its own split, where a column gives one, and otherwise on one of five
grouped folds. --folds N tests that many folds as well. `auto` was designed without cassava, dough,
raman_pufa and xrf_rocks. Finished trials are kept in the output file.
"""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from real_tables import TARGETS, Row, once, read, with_foreign_peak
from scipy.stats import gmean
from scripts import run

import retrieval
from fdiv.splits import grouped_folds
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import estimates
from retrieval.calibration.screening import screen
from retrieval.calibration.standards import Standards
from retrieval.support.names import split_names


def trial(folder: Path, name: str, split: int, model: str) -> Row:
    """Split 0 is the table's own if it has one. The others are folds."""
    table, targets = read(folder, name), split_names(TARGETS[name])
    labels = table.labels(targets)
    test = grouped_folds(group_rows(table, targets).groups, labels, 5, seed=1000) == split % 5
    if split == 0 and "split" in table.columns:
        test = (table.columns["split"] == "test").to_numpy()
    training, spectra, truth = table.take(~test), table.spectra[test], labels[test]

    start = time.process_time()
    fitted = retrieval.train(training, targets, model=model, progress=False)
    seconds = time.process_time() - start
    standards, start = (
        Standards.read(training, targets, None, None, (), "auto"),
        time.process_time(),
    )
    screen(standards)
    screening = time.process_time() - start
    pls = retrieval.train(training, targets, model="pls", progress=False)

    result = fitted.predict(spectra)
    values, low, high = estimates(result, targets)
    peaked = with_foreign_peak(spectra, np.random.default_rng(split))
    return {
        "labels": (~np.isnan(truth)).sum(0),
        "squares": np.nansum((values - truth) ** 2, axis=0),
        "squares of pls": np.nansum((estimates(pls.predict(spectra), targets)[0] - truth) ** 2, 0),
        "covered": ((low <= truth) & (truth <= high)).sum(0),
        "spectra": len(spectra),
        "flagged": result["unfamiliar"].sum(),
        "peaks flagged": fitted.predict(peaked)["unfamiliar"].sum(),
        "seconds": seconds,
        "screening": screening,
    }


def summary(rows: list[Row]) -> Row:
    """Of one table's trials."""
    total = {key: np.sum([row[key] for row in rows], 0) for key in list(rows[0])[3:]}
    rmse, baseline = (np.sqrt(total[k] / total["labels"]) for k in ("squares", "squares of pls"))
    return {
        "ratio": gmean(rmse / baseline),
        "covered": total["covered"].sum() / total["labels"].sum(),
        "flagged": total["flagged"] / total["spectra"],
        "peaks flagged": total["peaks flagged"] / total["spectra"],
        "CPU seconds": total["seconds"] / len(rows),
        "screening adds": total["screening"] / (total["seconds"] - total["screening"]),
        "rmse": " ".join(f"{value:.3g}" for value in rmse),
        "rmse of pls": " ".join(f"{value:.3g}" for value in baseline),
    }


def main(
    folder: Path,
    out: Annotated[Path, typer.Option(help="Holds the finished trials.")],
    tables: str = ",".join(TARGETS),
    model: str = "auto",
    folds: int = 0,
) -> None:
    found = {}
    for name in split_names(tables):
        keys = ({"table": name, "split": split, "model": model} for split in range(1 + folds))
        found[name] = summary([once(out, k, partial(trial, folder, *k.values())) for k in keys])
    frame = pd.DataFrame(found.values(), list(found))
    print(frame.round(3).to_string())
    print(f"RMSE over tuned PLS's, as a geometric mean: {gmean(frame['ratio']):.3f}")
    print(f"Coverage, as a mean over the tables: {frame['covered'].mean():.1%}")


if __name__ == "__main__":
    run(main, __doc__, tables="gasoline", model="pls")
