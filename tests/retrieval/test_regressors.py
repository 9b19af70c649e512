from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.model_selection import PredefinedSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_regressors_train, parametrize_with_checks

import retrieval
from fdiv.splits import grouped_folds
from retrieval import regressor
from retrieval.calibration.scores import score
from retrieval.regressors import REGRESSORS
from retrieval.regressors.base import sample_rows
from retrieval.regressors.blending import blend_weights
from retrieval.regressors.folds import stopping_rows

FEW_TREES = {"settings": {"rf": {"n_estimators": 5}}}
QUICK = {
    **{name: {} for name in ("auto", "kernel", "gp", "svm", "svm-exact", "knn", "dt")},
    "rf": {"n_estimators": 5},
    "vote": FEW_TREES,
    "stack": FEW_TREES,
    "xgb": {"n_estimators": 20, "learning_rate": 0.3, "max_bin": 16},
    "mlp": {"epochs": 100, "width": 32, "depth": 1},
}
LEAST_R2 = {
    "knn": 0.55,
    "dt": 0.65,
    "rf": 0.84,
    "xgb": 0.82,
    "mlp": 0.78,
    "vote": 0.87,
    "stack": 0.9,
}


def curved(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    return x, np.column_stack([np.sin(x[:, 0]) + x[:, 1], x[:, 2] * x[:, 3]])


CHECKED = QUICK | {"pls": {}, "mlp": {"width": 32, "depth": 1}}


# The CNN is checked in fdiv's tests. It takes fit and predict from there unchanged.
@parametrize_with_checks([regressor(n, **CHECKED[n]) for n in REGRESSORS if n != "cnn"])
def test_scikit_learn_checks(estimator, check):
    if isinstance(estimator, REGRESSORS["mlp"]) and check.func is not check_regressors_train:
        # Each number of features costs a compilation, and only that check needs a good fit.
        estimator = clone(estimator).set_params(components=1, epochs=2)
    check(estimator)


@pytest.mark.parametrize("name", QUICK)
def test_each_learns_from_partial_labels_and_survives_saving(name, rocks, new_rocks, tmp_path):
    targets, blank = ["SiO2", "CaO"], np.arange(200) < 60
    table = replace(rocks, columns=rocks.columns.assign(CaO=rocks.columns["CaO"].mask(blank)))
    model = retrieval.train(table, targets, model=name, scheme="N", settings=QUICK[name])
    result = model.predict(new_rocks)
    scores = score(new_rocks.labels(targets), result, targets)
    assert (scores["r2"] > LEAST_R2.get(name, 0.94)).all()
    assert scores["coverage"].between(0.86, 0.97).all()
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(retrieval.load(tmp_path / "model").predict(new_rocks), result)


@pytest.mark.parametrize("name", QUICK)
def test_units_and_offsets_do_not_matter(name):
    x, y = curved(300)

    def r2(x, y):
        return (
            regressor(name, **QUICK[name]).seeded(0).fit(x[:200], y[:200]).score(x[200:], y[200:])
        )

    usual = r2(x, y[:, 0])
    assert usual > 0.6
    assert r2(0.02 + 1e-8 * x, 1e-9 * y[:, 0]) == pytest.approx(usual, abs=0.02)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("knn", KNeighborsRegressor(6, algorithm="ball_tree")),
        ("dt", DecisionTreeRegressor(splitter="random", max_features=3, random_state=0)),
        ("rf", RandomForestRegressor(20, max_features=3, random_state=0)),
    ],
)
def test_stored_arrays_predict_as_scikit_learn_does(name, oracle):
    x, y = map(scale, curved(400))
    leaves = {} if name == "knn" else {"min_samples_leaf": 5, "min_samples_split": 20}
    ours = regressor(name, **leaves, **({"n_estimators": 20} if name == "rf" else {}))
    new, _ = curved(100, seed=1)
    expected = oracle.set_params(**leaves).fit(x, y).predict(new)
    np.testing.assert_allclose(ours.fit(x, y).predict(new), expected, atol=1e-6)


def test_each_booster_stops_on_its_own_among_the_training_rows():
    x, y = curved(600)
    y[:, 1] = np.random.default_rng(1).normal(size=600)
    x, y = scale(x), scale(y)
    found, aside = regressor("xgb").fit(x, y), stopping_rows(np.arange(600), y, 0)
    for target in range(2):
        oracle = xgboost.XGBRegressor(n_estimators=500, learning_rate=0.1, early_stopping_rounds=15)
        oracle.fit(x[~aside], y[~aside, target], eval_set=[(x[aside], y[aside, target])], verbose=0)
        np.testing.assert_allclose(found.predict(x)[:, target], oracle.predict(x), atol=1e-4)
    assert len(found.trees_[1]) < len(found.trees_[0]) / 3


def test_voting_is_the_mean_of_its_members():
    x, y = curved(200)
    members = [regressor(name, **QUICK[name]).fit(x, y) for name in ("svm", "knn", "dt", "rf")]
    expected = np.mean([member.predict(x + 0.1) for member in members], axis=0)
    found = regressor("vote", **FEW_TREES).fit(x, y).predict(x + 0.1)
    assert np.abs(found - expected).mean() < 0.02


def test_stacking_agrees_with_scikit_learns_on_grouped_folds():
    (x, y), groups = curved(400), np.arange(400) // 4
    y, new = y[:, 0], curved(200, seed=1)[0]
    leaves = {"min_samples_leaf": 5}  # smaller ones tie, and rounding then picks the split
    oracle = StackingRegressor(
        [
            ("svm", regressor("svm-exact")),
            ("knn", regressor("knn")),
            ("dt", regressor("dt", **leaves)),
        ],
        regressor("rf", max_features=1.0, **leaves),
        cv=PredefinedSplit(grouped_folds(groups, y, 5, 0)),
    )
    found = regressor("stack", settings={"dt": leaves, "rf": leaves}).fit(x, y, groups).predict(new)
    assert np.abs(found - oracle.fit(x, y).predict(new)).mean() < 0.03 * y.std()


def test_on_a_large_table_auto_tries_a_network_and_keeps_what_wins(monkeypatch):
    monkeypatch.setattr("fdiv.mlp_regressor._MOST_EPOCHS", 20)
    for module in ("auto", "kernel"):
        monkeypatch.setattr(f"retrieval.regressors.{module}.EXACT_ROWS", 300)
    monkeypatch.setattr("retrieval.regressors.kernel._SCREENING_ROWS", 150)
    x, y = curved(600)
    y[:, 1] = x @ np.arange(6.0)
    model = regressor("auto").fit(x[:420], y[:420], np.arange(420) // 3)
    assert model.members_["pls"][2].tolist() == [0, 1]
    assert model.score(x[420:], y[420:]) > 0.999


def test_blending_weighs_by_precision_and_ignores_missing_rows():
    noise = np.random.default_rng(0).normal(size=(3, 20_000, 1)) * [[[1]], [[2]], [[30]]]
    noise[:, ::2] = np.nan
    assert blend_weights(noise)[:, 0].tolist() == [0.8, 0.2, 0]


def test_samples_and_stopping_rows_keep_a_rare_target():
    labels = np.column_stack([np.ones(5000), np.where(np.arange(5000) < 3, 1, np.nan)])
    assert {0, 1, 2} < set(sample_rows(labels, 50))
    for seed in range(10):
        aside = stopping_rows(np.arange(5000) // 5, labels, seed)
        assert not aside[:3].any()
        assert 0.04 < aside.mean() < 0.1
        assert not np.ptp(aside.reshape(-1, 5).astype(int), axis=1).any()
