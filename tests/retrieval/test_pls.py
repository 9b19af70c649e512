from itertools import product

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

from fdiv.splits import grouped_folds
from retrieval import regressor
from retrieval.preprocessing.schemes import TREATMENTS, find_scheme
from retrieval.regressors.base import no_progress


def smooth_spectra(rows, channels):
    """Nearly collinear, as near-infrared spectra are, with some labels missing."""
    random = np.random.default_rng(0)
    x = 100 + random.normal(size=(rows, channels)).cumsum(1).cumsum(1)
    y = scale(np.diff(x)[:, [3, -5]]) + random.normal(0, 0.1, (rows, 2))
    y[::4, 1] = np.nan
    return x, y


@pytest.mark.parametrize("components", [1, 5, 30])
@pytest.mark.parametrize("shape", [(60, 300), (200, 40)])
def test_coefficients_match_scikit_learn_on_each_targets_rows(shape, components):
    x, y = smooth_spectra(*shape)
    found = regressor("pls", n_components=components).fit(x, y).predict(x + 1)
    for target, known in enumerate(~np.isnan(y.T)):
        expected = PLSRegression(components, scale=False).fit(x[known], y[known, target])
        np.testing.assert_allclose(found[:, target], expected.predict(x + 1), atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 300), (200, 40)])
def test_components_are_those_that_a_grouped_grid_search_finds(shape):
    x, y = smooth_spectra(*shape)
    groups = np.arange(len(x)) // 3
    model = regressor("pls", max_components=12).fit(x, y, groups)
    fold = grouped_folds(groups, y, 5, 0)
    for target, known in enumerate(~np.isnan(y.T)):
        labels, cv = y[known, target], PredefinedSplit(fold[known])
        errors = [
            np.mean(
                (cross_val_predict(PLSRegression(n, scale=False), x[known], labels, cv=cv) - labels)
                ** 2
            )
            for n in range(1, 13)
        ]
        assert model.n_components_[target] == np.argmin(errors) + 1


def test_each_target_takes_the_treatment_and_components_that_cross_validate_best():
    x, y = smooth_spectra(40, 60)
    x = x * np.random.default_rng(0).uniform(0.7, 1.3, (40, 1)) + 5
    y = np.column_stack([y[:, 0], x.mean(1) + 0.01 * y[:, 0]])
    groups, model = np.arange(40) // 2, regressor("pls", max_components=3, cv=2)
    chain = model.fit_transformed(find_scheme(None), (x, y, groups), no_progress)
    cv, treated = PredefinedSplit(grouped_folds(groups, y, 2, 0)), {}
    for treatment, count in product(TREATMENTS, (1, 2, 3)):
        treated[treatment.name, count] = PLSRegression(count, scale=False), treatment.fit(x)(x)
    assert len(TREATMENTS) == 15
    assert len(set(model.treatments_)) == 2
    for target, labels in enumerate(y.T):
        errors = {k: labels - cross_val_predict(*v, labels, cv=cv) for k, v in treated.items()}
        best = min(errors, key=lambda key: (errors[key] ** 2).sum())
        assert (model.treatments_[target], model.n_components_[target]) == best
        np.testing.assert_allclose(model.residuals_[:, target], errors[best], atol=1e-6)
        peer, features = treated[best]
        expected = peer.fit(features, labels).predict(features)
        np.testing.assert_allclose(model.predict(chain(x))[:, target], expected, atol=1e-6)


def test_components_beyond_the_rank_give_least_squares():
    x, y = smooth_spectra(200, 12)
    x, y = scale(x, axis=1), y[:, 0]
    model = regressor("pls", n_components=12).fit(x, y)
    expected = np.linalg.lstsq(x - x.mean(0), y - y.mean(), rcond=1e-9)[0]
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 * np.abs(expected).max())
