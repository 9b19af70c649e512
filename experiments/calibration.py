"""Errors beside tuned PLS's, coverage and unfamiliar flags, by five grouped outer folds.

python experiments/calibration.py TABLE --targets A,B --model auto
"""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scipy.stats import gmean

import retrieval
from fdiv.splits import grouped_folds
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import score
from retrieval.support.names import split_names


def with_foreign_peak(spectra: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A Gaussian anywhere, a fifth of the range high and 2% of the axis wide at half height."""
    position = np.linspace(0, 1, spectra.shape[1]) - random.uniform(0.02, 0.98, (len(spectra), 1))
    return spectra + np.ptp(spectra, axis=1, keepdims=True) / 5 * 0.5 ** ((position / 0.01) ** 2)


def shifted(spectra: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each moved by 2% of the axis, up or down."""
    channels = np.arange(spectra.shape[1])
    shifts = random.choice([-0.02, 0.02], len(spectra)) * len(channels)
    return np.array(
        [np.interp(channels + by, channels, s) for s, by in zip(spectra, shifts, strict=True)]
    )


def main(
    path: Path, targets: Annotated[str, typer.Option()], model: str = "auto", splits: int = 5
) -> None:
    names = split_names(targets)
    table = retrieval.read_table(path, targets=names)
    labels, groups = table.labels(names), group_rows(table, names).groups
    truths, results, baselines, flags, seconds = [], [], [], [], []
    for split in range(splits):
        test = grouped_folds(groups, labels, 5, seed=1000 + split // 5) == split % 5
        start = time.perf_counter()
        fitted = retrieval.train(table.take(~test), names, model=model, seed=split)
        seconds.append(time.perf_counter() - start)
        spectra, random = table.spectra[test], np.random.default_rng(split)
        truths.append(labels[test])
        results.append(fitted.predict(spectra))
        pls = retrieval.train(table.take(~test), names, model="pls", seed=split)
        baselines.append(pls.predict(spectra))
        altered = spectra, with_foreign_peak(spectra, random), shifted(spectra, random)
        flags.append([fitted.predict(version)["unfamiliar"] for version in altered])

    summary = score(np.concatenate(truths), pd.concat(results), names)
    summary["rmse_of_pls"] = score(np.concatenate(truths), pd.concat(baselines), names)["rmse"]
    print(f"{path.name}, {model}, {splits} splits, {np.median(seconds):.1f} s each")
    print(summary.round(3))
    print(f"RMSE over PLS's: {gmean(summary['rmse'] / summary['rmse_of_pls']):.3f}")
    print(f"Coverage of all labels: {np.average(summary['coverage'], weights=summary['rows']):.1%}")
    print(
        "Flagged: {:.1%} ordinary, {:.1%} with a peak, {:.1%} shifted".format(
            *np.hstack(flags).mean(1)
        )
    )


if __name__ == "__main__":
    typer.run(main)
