import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from retrieval import regressor
from retrieval.regressors.blending import precision_weights
from retrieval.regressors.evidence import Evidence


@pytest.fixture
def search():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(25, 12)), random.normal(size=25)
    evidence = Evidence(x := x - x.mean(0))
    return evidence, x, y, evidence.start(y)._replace(point=random.normal(0, 0.5, 16))


def test_the_cost_is_minus_the_log_density_of_the_labels(search):
    evidence, x, y, found = search
    settings = evidence.hyperparameters(found)
    density = multivariate_normal(cov=settings.covariance(x) + settings.noise * np.eye(25))
    cost, _ = evidence.cost(found.point, y, prior_mean=found.point)
    assert cost == pytest.approx(-density.logpdf(y) - 25 / 2 * np.log(2 * np.pi))


def test_its_gradient_matches_finite_differences(search):
    evidence, _, y, found = search
    numerical = approx_fprime(found.point, lambda p: evidence.cost(p, y, found.prior_mean)[0], 1e-6)
    np.testing.assert_allclose(
        evidence.cost(found.point, y, found.prior_mean)[1], numerical, atol=1e-4
    )


def test_one_telling_band_among_noisy_ones_is_found():
    random = np.random.default_rng(0)
    x = random.normal(size=(240, 96))
    y = x[:, 30:33].sum(1) + random.normal(0, 0.1, 240)
    ours, pls = (
        regressor(name).fit(x[:40], y[:40]).score(x[40:], y[40:]) for name in ("gp", "pls")
    )
    assert pls < 0.5
    assert ours > 0.95


def test_replicates_do_not_pass_for_a_lack_of_noise():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    x, y = random.normal(size=(40, 20))[groups], random.normal(size=40)[groups]
    model = regressor("gp").fit(x + random.normal(0, 0.01, x.shape), y, groups)
    assert np.sqrt(np.mean(model.residuals_**2)) > 0.8


def test_precision_weights_drop_a_model_that_is_clearly_worse():
    residuals = np.ones((3, 10, 1)) * np.array([1, 1.25, 2])[:, None, None]
    np.testing.assert_allclose(precision_weights(residuals)[:, 0], [0.792, 0.208, 0], atol=1e-3)
