"""Each named model at three sizes: a fit to transit spectra, then as many predictions."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Case, Round, measure, once
from retrieval.cli.options import MODELS
from retrieval.support.names import split_names

HEADS = "Model | Rows | Cold, s | Warm, s | Peak, MB | Peer, s | Ratio | Peer's peak, MB"
SIZES = 200, 2000, 20_000
# Their time grows with the square of the rows or faster, to many minutes at the largest size.
_SMALL_ONLY = ("svm-exact", "gp")
_PEER_SMALL_ONLY = ("svm", "vote", "stack", "kernel")
# The peers of PLS and the CNN are in the first table, and no peer has the other three.
_NO_PEER = ("pls", "cnn", "auto", "gp", "mlp")


def _file() -> Path:
    return Path(os.environ["RETRIEVAL_CACHE"], "estimators.npz")


def _write_data() -> None:
    from sklearn.preprocessing import scale

    from retrieval import transit

    table = transit.simulate(2 * max(SIZES), noise=5, seed=11).table()
    labels = table.labels([name for name in table.columns if name.startswith(("temp", "log_"))])
    np.savez(_file(), x=scale(table.spectra, axis=1), y=scale(labels))


def _round(model: Any, rows: int) -> Round:
    with np.load(_file()) as data:
        x, y = data["x"], data["y"]
    return once(lambda: model.fit(x[:rows], y[:rows]).predict(x[-rows:]))


def ours(name: str, rows: int) -> Round:
    import retrieval

    return _round(retrieval.regressor(name).suit(rows), rows)


def peer(name: str, rows: int) -> Round:
    """scikit-learn or XGBoost with our settings, on every core where it can be."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn import ensemble
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.svm import SVR
    from sklearn.tree import DecisionTreeRegressor

    # This process would otherwise wait five minutes at its exit for joblib's idle workers.
    Finalize(None, lambda: get_reusable_executor(reuse=True).shutdown(), exitpriority=100)
    each, shrink = partial(MultiOutputRegressor, n_jobs=-1), (rows / 48_000) ** 0.5
    leaves = {"min_samples_leaf": max(1, round(13 * shrink))}
    leaves["min_samples_split"] = max(2, round(48 * shrink))
    forest = partial(ensemble.RandomForestRegressor, 115, **leaves)
    members = {
        "svm": SVR(C=500, gamma=0.028, cache_size=500),
        "knn": KNeighborsRegressor(6),
        "dt": DecisionTreeRegressor(splitter="random", max_features=0.56, **leaves),
        "rf": forest(max_features=0.52),
    }
    # A quarter of our ridges, and one view of the spectrum where we try a dozen.
    grid = {"gamma": np.array([0.002, 0.015, 0.1, 0.5]) / 52, "alpha": np.logspace(-7, -1, 4)}
    peers = members | {
        "svm": each(members["svm"]),
        "svm-exact": each(members["svm"]),
        "rf": forest(max_features=0.52, n_jobs=-1),
        "vote": each(ensemble.VotingRegressor(list(members.items()))),
        "stack": each(ensemble.StackingRegressor(list(members.items())[:3], forest())),
        "kernel": GridSearchCV(KernelRidge(kernel="rbf"), grid, n_jobs=-1),
    }
    return _round(_StoppedBoosters() if name == "xgb" else peers[name], rows)


class _StoppedBoosters:
    """One for each target, stopped by the share of rows that ours sets aside."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> "_StoppedBoosters":
        from xgboost import XGBRegressor

        aside = len(x) // np.clip(len(x) // 300, 7, 20)
        booster = partial(XGBRegressor, n_estimators=500, eta=0.1, early_stopping_rounds=15)
        self.boosters = [
            booster().fit(x[aside:], t[aside:], eval_set=[(x[:aside], t[:aside])], verbose=False)
            for t in y.T
        ]
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([booster.predict(x) for booster in self.boosters])


def rows(is_wanted: Callable[[str], bool]) -> Iterator[str]:
    for name in split_names(MODELS):
        for size in SIZES[: 2 if name in _SMALL_ONLY else None]:
            if not is_wanted(f"model {name}, {size} rows"):
                continue
            if not _file().exists():
                _write_data()
            alone = name in _NO_PEER or (name in _PEER_SMALL_ONLY and size == max(SIZES))
            sides = partial(ours, name, size), None if alone else partial(peer, name, size)
            own, *others = measure(Case(name, *sides, rounds=1))
            beside = [
                f"{other.seconds:.3g} | {other.seconds / own.seconds:.1f}x "
                f"| {other.peak_bytes / 1e6:.0f}"
                for other in others
            ]
            yield (
                f"{name} | {size:,} | {own.cold:.3g} | {own.seconds:.3g} "
                f"| {own.peak_bytes / 1e6:.0f} | {''.join(beside) or ' | | '}"
            )
