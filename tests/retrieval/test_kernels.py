import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from fdiv.ridge import leave_groups_out
from retrieval import regressor, transit
from retrieval.regressors import rbf
from retrieval.regressors.rbf import LowRank, double_precision, kernel_sum


@pytest.fixture(scope="module")
def planets():
    table = transit.simulate(3500).table()
    return scale(table.spectra, axis=1), scale(table.labels(["temperature", "log_H2O"]))


def test_low_rank_features_reproduce_the_kernel_and_expand_on_their_pivots(planets):
    x = planets[0][:2000]
    features = LowRank.fit(x, 0.028, 0, 1536, seed=0)
    centred = np.concatenate(features.blocks, axis=1)[:2000].astype(float)
    values = centred + features.means
    np.testing.assert_allclose(values @ values.T, rbf_kernel(x, gamma=0.028), atol=2e-4)
    np.testing.assert_allclose(features.gram(), centred.T @ centred, atol=1e-3)
    weights = np.random.default_rng(0).normal(0, 10, (1536, 2))
    coefficients, offset = features.expansion(weights)
    expanded = kernel_sum(x, x[features.pivots.ravel()], 0.028, coefficients) + offset
    np.testing.assert_allclose(expanded, centred @ weights, atol=1e-3)


def test_the_fast_svm_reaches_scikit_learns_objective_and_errors(planets):
    (x, y), n = planets, 1500
    found = regressor("svm").fit(x[:n], y[:n])
    assert found.gamma_ == pytest.approx(0.028)

    def objective(centres, coefficients, fitted, labels):
        norm = coefficients @ rbf_kernel(centres, gamma=0.028) @ coefficients
        return norm / 2 + 500 * (np.abs(labels - fitted) - 0.1).clip(0).sum()

    for target, (labels, ours) in enumerate(zip(y.T, found.predict(x).T, strict=True)):
        spread = labels[:n].std()
        labels, ours = labels / spread, ours / spread
        svr = SVR(C=500, epsilon=0.1, gamma=0.028).fit(x[:n], labels[:n])
        exact = svr.predict(x)
        best = objective(svr.support_vectors_, svr.dual_coef_[0], exact[:n], labels[:n])
        reached = objective(found.centres_, found.coefficients_[:, target], ours[:n], labels[:n])
        assert 0.9 * best < reached < 1.01 * best  # libsvm stops a little short too
        assert np.abs(ours - labels)[n:].mean() < 1.03 * np.abs(exact - labels)[n:].mean()


def test_the_gpus_way_to_the_svm_gives_the_cpus_predictions(planets, monkeypatch):
    (x, y), found = planets, []
    monkeypatch.setattr(rbf, "_FEWEST_KERNELS_FOR_A_GPU", 1)
    for on_gpu in (False, True):
        monkeypatch.setattr(rbf, "on_gpu", lambda on_gpu=on_gpu: on_gpu)
        found.append(regressor("svm").fit(x[:1500], y[:1500]).predict(x[-200:]))
    assert 0 < np.abs(found[1] - found[0]).mean() < 2e-3


@pytest.mark.parametrize(("price", "epsilon"), [(0.1, 0.3), (10, 0), (500, 0.1)])
def test_both_svms_agree_with_missing_labels_and_repeated_rows(planets, price, epsilon):
    x, y = (np.repeat(part[:150], 2, axis=0) for part in planets)
    y[::3, 0] = np.nan
    fast, exact = (
        regressor(name, C=price, epsilon=epsilon).fit(x, y).predict(planets[0])
        for name in ("svm", "svm-exact")
    )
    assert np.abs(fast - exact).mean() < 0.01


@pytest.mark.parametrize("price", [500, 1e6])
def test_the_solver_converges_where_the_price_is_far_from_binding(price):
    x = np.random.default_rng(0).normal(size=(400, 6))
    data, fold = (x, np.sin(x[:, :1]) + x[:, 1:2], np.arange(400)), np.arange(400) % 3
    fast, exact = (regressor(n, C=price).cross_predict(data, fold) for n in ("svm", "svm-exact"))
    assert np.abs(fast - exact).mean() < 0.01


def test_one_masked_fit_predicts_each_fold_as_a_fit_without_it_does(planets):
    x, y = (part[:300] for part in planets)
    data, fold = (x, y, np.arange(300)), np.arange(300) % 3
    svm = regressor("svm", tol=3e-4)
    fast, exact = (model.cross_predict(data, fold) for model in (svm, regressor("svm-exact")))
    assert np.abs(fast - exact).mean() < 0.01
    changed = y.copy()
    changed[fold == 0] = y[fold == 0][::-1]
    again = svm.cross_predict((x, changed, data[2]), fold)
    np.testing.assert_allclose(again[fold == 0], fast[fold == 0], atol=0.03)


@given(st.integers(0, 1000), st.integers(2, 30))
def test_leaving_groups_out_in_closed_form_equals_refitting(seed, count):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(30, 3)), random.normal(size=(30, 2))
    groups = np.r_[0, 1, random.integers(count, size=28)]
    duals, residuals = leave_groups_out(rbf_kernel(x, gamma=0.3), y, groups, np.array([5, 0.01]))
    oracle = KernelRidge(0.01, kernel="rbf", gamma=0.3)
    expected = cross_val_predict(oracle, x, y, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(y - residuals[1], expected, atol=1e-8)
    np.testing.assert_allclose(duals[1], oracle.fit(x, y).dual_coef_, atol=1e-7)


def test_more_rows_help_through_all_three_ways_of_fitting(planets, monkeypatch):
    monkeypatch.setattr("retrieval.regressors.kernel._SCREENING_ROWS", 150)
    monkeypatch.setattr("retrieval.regressors.kernel.EXACT_ROWS", 500)
    (x, y), errors = planets, []
    for rows in (120, 400, 1500):
        model = regressor("kernel", max_rank=512).fit(x[:rows], y[:rows])
        errors.append(np.sqrt(((model.predict(x[2500:]) - y[2500:]) ** 2).mean()))
        assert np.sqrt(np.nanmean(model.residuals_**2)) == pytest.approx(errors[-1], rel=0.4)
    assert errors[0] > errors[1] > errors[2]


def test_a_derivative_is_chosen_where_baselines_wander():
    random, position = np.random.default_rng(0), np.linspace(-1, 1, 100)
    y = random.normal(size=80)
    baselines = random.normal(0, 30, (80, 8)) @ np.cos(np.outer(np.arange(8) / 2, position + 1))
    x = (
        baselines
        + np.outer(y, np.exp(-((position / 0.05) ** 2)))
        + random.normal(0, 0.01, (80, 100))
    )
    model = regressor("kernel").fit(x[:50], y[:50])
    assert "derivative" in model.describe(["y"])[0]
    assert model.score(x[50:], y[50:]) > 0.99


@pytest.mark.parametrize(
    ("backend", "platforms", "device"),
    [("gpu", "cuda", None), ("tpu", "tpu", None), ("tpu", "tpu,cpu", "cpu"), ("tpu", "", "cpu")],
)
def test_the_cpu_is_asked_for_only_on_a_tpu_and_where_allowed(
    backend, platforms, device, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": platforms})
    with double_precision():
        assert jax.config.jax_default_device == device
        assert jax.config.jax_enable_x64
