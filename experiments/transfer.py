"""A maize model moved to two other instruments, against models trained there on every standard.

python experiments/transfer.py FOLDER --out results.jsonl

Each fold tests on a fifth of the samples. The model learns the others on corn_m5, and ten of those,
drawn at random, are the transfer's standards. The methods were designed on corn_mp5 alone.
"""

from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from real_tables import CORN, Row, once, read, with_foreign_peak
from scipy.stats import gmean
from scripts import run

import retrieval
from retrieval.calibration.scores import estimates
from retrieval.support.names import split_names

TARGETS, STANDARDS = split_names(CORN), 10


def tested_rows(fold: int) -> np.ndarray:
    return np.random.default_rng(fold // 5).permutation(80) % 5 == fold % 5


@cache
def trained(folder: Path, name: str, fold: int, model: str) -> retrieval.Model:
    table = read(folder, name).take(~tested_rows(fold))
    return retrieval.train(table, TARGETS, model=model, progress=False)


def trial(folder: Path, name: str, fold: int, model: str, how: str) -> Row:
    table, test = read(folder, name), tested_rows(fold)
    if how == "trained there":
        fitted = trained(folder, name, fold, model)
    else:
        rows = np.random.default_rng(fold).choice(np.flatnonzero(~test), STANDARDS, replace=False)
        paired = read(folder, "corn_m5").take(rows) if how == "paired" else None
        old = trained(folder, "corn_m5", fold, model)
        fitted = retrieval.transfer(old, table.take(rows), paired=paired, progress=False)
    spectra, truth = table.spectra[test], table.labels(TARGETS)[test]
    values, low, high = estimates(result := fitted.predict(spectra), TARGETS)
    peaked = with_foreign_peak(spectra, np.random.default_rng(fold))
    return {
        "squares": ((values - truth) ** 2).mean(0),
        "covered": ((low <= truth) & (truth <= high)).mean(),
        "flagged": result["unfamiliar"].mean(),
        "peaks flagged": fitted.predict(peaked)["unfamiliar"].mean(),
        "notes": fitted.notes[:6],
    }


def main(
    folder: Path,
    out: Annotated[Path, typer.Option(help="Holds the finished trials.")],
    tables: str = "corn_mp5,corn_mp6",
    model: str = "auto",
    folds: int = 5,
) -> None:
    found = {}
    for name, how in product(split_names(tables), ("trained there", "unpaired", "paired")):
        keys = ({"table": name, "fold": n, "model": model, "how": how} for n in range(folds))
        rows = pd.DataFrame([once(out, key, partial(trial, folder, *key.values())) for key in keys])
        rmse = np.sqrt(np.mean(rows["squares"].tolist(), 0))
        found[name, how] = dict(zip(TARGETS, rmse, strict=True)) | {"mean": gmean(rmse)}
        found[name, how] |= rows[["covered", "flagged", "peaks flagged"]].mean().to_dict()
    print(pd.DataFrame(found).T.round(3).to_string())


if __name__ == "__main__":
    run(main, __doc__, tables="corn_mp5", model="pls", folds=2)
