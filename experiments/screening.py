"""What accidents among the standards do to a calibration, on real tables.

python experiments/screening.py FOLDER --out results.jsonl --model pls --scheme raw

Each trial trains on four fifths of a table's samples and tests on the rest. Finished trials are
kept in the output file, and a second run does only the others. The screening was designed without
glass, raman_pufa, soil_mir and wheat.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from real_tables import TARGETS, Row, once, read, with_foreign_peak
from scripts import run

import retrieval
from fdiv.splits import grouped_folds
from retrieval import Table
from retrieval.calibration.replicates import group_rows
from retrieval.calibration.scores import estimates
from retrieval.calibration.screening import screen
from retrieval.calibration.standards import Standards
from retrieval.support.names import split_names

ACCIDENTS = ("times ten", "a tenth", "-999", "stray")
NAMINGS = ("ID", "suffix", "runs", "shuffled")
SCANS, MOST_SAMPLES_SCANNED = 3, 80


class Trials:
    """The trials of one table and one of its five folds."""

    def __init__(self, folder: Path, name: str, fold: int, options: Row) -> None:
        self.folder, self.name, self.fold = folder, name, fold
        self.options = options | {"progress": False}
        self.targets = split_names(TARGETS[name])
        self.table = read(folder, name)
        self.labels = self.table.labels(self.targets)
        self.groups = group_rows(self.table, self.targets).groups
        self.test = grouped_folds(self.groups, self.labels, 5, seed=2000) == fold
        self.training = self.table.take(~self.test)

    def train(self, table: Table, **options: Any) -> retrieval.Model:
        return retrieval.train(table, self.targets, **self.options, **options)

    def tested(self, model: retrieval.Model) -> Row:
        spectra, labels = self.table.spectra[self.test], self.labels[self.test]
        result = model.predict(spectra)
        values, low, high = estimates(result, self.targets)
        peaked = with_foreign_peak(spectra, np.random.default_rng(self.fold))
        inside, known = (low <= labels) & (labels <= high), ~np.isnan(labels)
        top = labels >= np.nanquantile(self.labels, 0.8, axis=0)
        return {
            "rmse": np.sqrt(np.nanmean((values - labels) ** 2, axis=0)).tolist(),
            "covered": [inside.sum(), known.sum()],
            "top covered": [inside[top].sum(), top.sum()],
            "ordinary flagged": [result["unfamiliar"].sum(), len(result)],
            "peaks flagged": [model.predict(peaked)["unfamiliar"].sum(), len(result)],
        }

    def clean(self) -> Row:
        start = time.process_time()
        model = self.train(self.training)
        seconds = time.process_time() - start
        standards = Standards.read(self.training, self.targets, None, None, (), "auto")
        start = time.process_time()
        screen(standards)
        screening = time.process_time() - start
        row = self.tested(model)
        unscreened = self.tested(self.train(self.training, keep="all")) if model.suspects else row
        return row | {
            "unscreened rmse": unscreened["rmse"],
            "clean named": [len(model.suspects), len(standards)],
            "screening time": [screening, seconds - screening],
        }

    def spoil(self, accident: str) -> tuple[Table, set[str]]:
        """The training rows with one to three accidents, and the places of those."""
        random = np.random.default_rng([self.fold, ACCIDENTS.index(accident)])
        table, labels = self.training, self.labels[~self.test]
        spectra, count = table.spectra.copy(), 1 + (self.fold + ACCIDENTS.index(accident)) % 3
        # Ten times a zero is no accident.
        rows = random.choice(np.flatnonzero((labels > 0).any(1)), count, replace=False)
        for row in rows:
            target = random.choice(np.flatnonzero(labels[row] > 0))
            if accident == "stray":
                spectra[row] = self.stray(spectra[row], random)
            else:
                factor = {"times ten": 10, "a tenth": 0.1}.get(accident)
                labels[row, target] = labels[row, target] * factor if factor else -999
        columns = table.columns.assign(**dict(zip(self.targets, labels.T, strict=True)))
        places = {f"row {number}" for number in columns.index[rows]}
        return replace(table, spectra=spectra, columns=columns), places

    def stray(self, spectrum: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Another material's scan at this brightness, noise, a dead scan, or one in percent."""
        other = read(self.folder, "tecator" if self.name == "gasoline" else "gasoline").spectra[0]
        other = np.interp(np.linspace(0, len(other) - 1, len(spectrum)), range(len(other)), other)
        shapes = (other - other.mean()) / other.std(), random.normal(size=len(spectrum))
        kinds = [
            *(spectrum.mean() + spectrum.std() * s for s in shapes),
            0 * spectrum,
            100 * spectrum,
        ]
        return kinds[random.integers(len(kinds))]

    def spoiled(self, accident: str) -> Row:
        table, places = self.spoil(accident)
        model = self.train(table)
        named = places & {suspect.place for suspect in model.suspects}
        row = self.tested(model)
        return {
            "rmse": row["rmse"],
            "spoiled named": [len(named), len(places)],
            "peaks flagged after accidents": row["peaks flagged"],
        }

    def scanned(self, naming: str) -> tuple[Table, np.ndarray]:
        """Training samples as three scans each, which differ in gain and noise; and the truth."""
        random = np.random.default_rng(self.fold)
        first = np.unique(self.groups[~self.test], return_index=True)[1]
        sample = np.repeat(random.permutation(first)[:MOST_SAMPLES_SCANNED], SCANS)
        sample = random.permutation(sample) if naming == "shuffled" else sample
        columns = dict(zip(self.targets, self.labels[~self.test][sample].T, strict=True))
        if naming == "ID":
            columns["ID"] = sample
        if naming == "suffix":
            columns["file"] = [f"R{s}_{row % SCANS + 1}.csv" for row, s in enumerate(sample)]
        spectra = rescanned(self.training.spectra[sample], random)
        return Table.from_arrays(spectra, self.table.axis.centres, columns), sample

    def replicates(self, naming: str) -> Row:
        # One target, since several identical labels would give the replicates away.
        target = self.fold % len(self.targets)
        name, (table, sample) = self.targets[target], self.scanned(naming)
        table = replace(table, columns=table.columns.filter([name, "ID", "file"]))
        known = table.columns[name].notna().to_numpy()
        groups = pd.Series(group_rows(table, [name]).groups[known])
        whole = groups.groupby(sample[known]).nunique() == 1
        model = retrieval.train(table, name, **self.options)
        truth = self.labels[self.test, target]
        result = model.predict(rescanned(self.table.spectra[self.test], np.random.default_rng(0)))
        inside = (result[f"{name}_low"] <= truth) & (truth <= result[f"{name}_high"])
        return {
            "samples kept whole": [whole.sum(), len(whole)],
            "covered with replicates": [inside.sum(), (~np.isnan(truth)).sum()],
        }

    def beyond(self) -> Row:
        """Trained on the lower two thirds of one target's range, and tested on its top tenth."""
        if self.fold >= len(self.targets):
            return {}
        name, labels = self.targets[self.fold], self.labels[:, self.fold]
        cut, start = np.nanmin(labels) + np.ptp(labels[~np.isnan(labels)]) * np.array([2 / 3, 0.9])
        model = retrieval.train(self.table.take(labels <= cut), name, **self.options)
        result, truth = model.predict(self.table.spectra[labels >= start]), labels[labels >= start]
        inside = (result[f"{name}_low"] <= truth) & (truth <= result[f"{name}_high"])
        return {"top tenth flagged or covered": [(inside | result["unfamiliar"]).sum(), len(truth)]}

    def all(self) -> Iterator[tuple[str, Callable[[], Row]]]:
        yield "clean", self.clean
        yield from ((accident, partial(self.spoiled, accident)) for accident in ACCIDENTS)
        naming = NAMINGS[(self.fold + list(TARGETS).index(self.name)) % len(NAMINGS)]
        yield "replicates", partial(self.replicates, naming)
        yield "beyond", self.beyond


def rescanned(spectra: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """With a gain of 0.3%, and noise of half the size of the spectra's second differences."""
    noise = 0.5 * np.median(np.abs(np.diff(spectra - spectra.mean(0), 2)))
    return spectra * random.normal(1, 0.003, (len(spectra), 1)) + random.normal(
        0, noise, spectra.shape
    )


def summary(rows: list[Row]) -> pd.DataFrame:
    """By table and for all: each count as a percentage, and the geometric mean of each ratio."""
    counts, ratios = [], []
    clean = {(row["table"], row["fold"]): row for row in rows if row["trial"] == "clean"}
    for row in rows:
        for table in (row["table"], "all"):
            pairs = {k: v for k, v in row.items() if isinstance(v, list) and "rmse" not in k}
            counts += [(table, key, *pair) for key, pair in pairs.items()]
            if "rmse" in row and (row["table"], row["fold"]) in clean:
                is_clean = row["trial"] == "clean"
                base = (
                    row["unscreened rmse"] if is_clean else clean[row["table"], row["fold"]]["rmse"]
                )
                key = "RMSE over unscreened" if is_clean else "RMSE spoiled over clean"
                ratios.append((table, key, np.log(np.divide(row["rmse"], base)).mean()))
    sums = (
        pd.DataFrame(counts, columns=["table", "what", "part", "whole"])
        .groupby(["what", "table"])
        .sum()
    )
    logs = pd.DataFrame(ratios, columns=["table", "what", "log"]).groupby(["what", "table"])["log"]
    worst = logs.max().rename(lambda what: f"{what}, worst", level=0)
    figures = (
        (100 * sums["part"] / sums["whole"]).round(1),
        np.exp(pd.concat([logs.mean(), worst])).round(2),
    )
    return pd.concat(figures).unstack()


def main(
    folder: Path,
    out: Annotated[Path, typer.Option(help="Holds the finished trials.")],
    tables: str = ",".join(TARGETS),
    model: str = "auto",
    scheme: str = "auto",
    folds: int = 5,
    trials: Annotated[str, typer.Option(help="Such as clean,beyond. Default: all.")] = "",
) -> None:
    rows, options = [], {"model": model, "scheme": scheme}
    for fold, name in product(range(folds), split_names(tables)):
        for trial, work in Trials(folder, name, fold, options).all():
            if not trials or trial in split_names(trials):
                rows.append(
                    once(out, {"table": name, "fold": fold, "trial": trial} | options, work)
                )
    print(summary(rows).to_string())


if __name__ == "__main__":
    run(main, __doc__, tables="gasoline", model="pls", folds=1)
