import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fdiv import CNNRegressor, fitting

RANDOM = np.random.default_rng(0)
Y = RANDOM.uniform(1, 2, (150, 2))
X = Y @ np.exp(-((np.arange(52) - np.array([[10], [45]])) ** 2) / 8) + RANDOM.normal(
    0, 0.01, (150, 52)
)


def fitted(x=X, y=Y, **settings):
    return CNNRegressor(**{"weight": 1.0, "epochs": 3, "random_state": 0} | settings).fit(
        x[:120], y[:120]
    )


@parametrize_with_checks([CNNRegressor(epochs=15)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_learns_in_any_units_when_no_row_has_every_label():
    labels = 1e6 + 100 * Y
    sparse = np.where(np.arange(150)[:, None] % 2 == np.arange(2), np.nan, labels)
    with pytest.warns(UserWarning, match="0 of all 108 have every label"):
        model = fitted(1e12 * X, sparse, epochs=80)
    assert r2_score(labels[120:], model.predict(1e12 * X[120:])) > 0.85


@pytest.mark.parametrize(
    "setting",
    [
        {"l1": 0.01},
        {"l2": 0.01},
        {"dropout": 0.1},
        {"weight": 5.0},
        {"target_divergence": 0.9},
        {"scale": 0.1},
        {"random_state": 1},
        {"l1": 0.01, "l2": 0.01, "dropout": 0.1, "weight": 0.0},
    ],
)
def test_each_setting_changes_a_fit_that_is_otherwise_repeatable(setting):
    reference = fitted().predict(X)
    np.testing.assert_array_equal(fitted().predict(X), reference)
    assert np.abs(fitted(**setting).predict(X) - reference).max() > 1e-4


def test_groups_stay_on_one_side_of_the_validation_split(monkeypatch):
    sides, train = [], fitting.train

    def spy(network, loss, data, **options):
        sides.extend({tuple(row) for row in y} for _, y in (data, options["validation"]))
        return train(network, loss, data, **options)

    monkeypatch.setattr(fitting, "train", spy)
    groups = np.arange(120) % 30
    CNNRegressor(epochs=1).fit(X[groups], Y[groups], groups)
    assert [len(side) for side in sides] == [27, 3]
    assert sides[0].isdisjoint(sides[1])


def test_given_validation_rows_choose_the_epoch():
    model = CNNRegressor(epochs=5).fit(X[:120], Y[:120], validation=(X[120:], Y[120:]))
    error = (((model.predict(X[120:]) - Y[120:]) / Y[:120].std(0)) ** 2).mean()
    assert error == pytest.approx(model.validation_curve_.min(), rel=1e-4)


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"dropout": 1.0}, {"weight": -1}, {"scale": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fitted(**setting)


@pytest.mark.parametrize(
    ("batch_size", "missing", "idle"),
    [(3, 0, True), (16, 120, True), (16, 117, True), (16, 60, False)],
)
def test_a_divergence_that_cannot_act_says_so(batch_size, missing, idle, recwarn):
    labels = Y.copy()
    labels[np.arange(missing), np.arange(missing) % 2] = np.nan
    fitted(y=labels, batch_size=batch_size, epochs=1, weight=0.0)
    assert not recwarn
    fitted(y=labels, batch_size=batch_size, epochs=1, weight=100.0)
    assert ["acts in 0% of the batches" in str(w.message) for w in recwarn] == [True] * idle
