"""Small tables of two overlapping bands on a baseline, of which the first band follows `fat`."""

from dataclasses import replace

import numpy as np

import retrieval
from retrieval import Table

WAVES = np.arange(880, 1030, 10)
BANDS = np.exp(-(((WAVES - np.array([[930], [975]])) / [[16], [24]]) ** 2))


def spectra_of(fat, seed=0, noise=0.004):
    random = np.random.default_rng(seed)
    amounts = np.column_stack([0.02 * np.asarray(fat), random.uniform(0.1, 0.4, len(fat))])
    baseline = random.normal(0.5, 0.01, (len(fat), 1))
    return baseline + amounts @ BANDS + random.normal(0, noise, (len(fat), len(WAVES)))


def mixtures(count=60, low=5, high=25, seed=0, fat=None):
    fat = np.random.default_rng([seed, 1]).uniform(low, high, count) if fat is None else fat
    columns = {"sample": [f"s{n}" for n in range(len(fat))], "fat": fat}
    return Table.from_arrays(spectra_of(fat, seed), WAVES, columns)


def with_columns(table, **columns):
    return replace(table, columns=table.columns.assign(**columns))


def train(table, targets="fat", **options):
    return retrieval.train(table, targets, **{"model": "pls", "scheme": "raw"} | options)


def covered(result, truth, target="fat"):
    truth = np.asarray(truth)
    return ((result[f"{target}_low"] <= truth) & (truth <= result[f"{target}_high"])).to_numpy()
