from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from retrieval.transit import Bins, Doubt, Observation
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.gaussian import Gaussian
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.residuals import Residuals, outlying
from retrieval.transit.retrieving.setup import Setup

BINS = Bins.from_centres(np.geomspace(1.2, 5, 40))
SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
FIXED = {"log_haze": -9, "haze_slope": -4, "log_cloud_pressure": 1, "temperature": 1000}
FIXED |= {"temperature_gradient": 0}


@pytest.fixture(scope="module")
def likelihood():
    blank = Observation.from_arrays(BINS.centres, BINS.widths, 0.021, 5e-5)
    return Problem.build(blank, Setup.build(BINS, "H2O,CO2"), **SYSTEM, priors=FIXED).likelihood


def test_the_linearised_covariance_is_that_of_spectra_with_drawn_opacities(likelihood):
    cdfs = np.tile([0.48, 0.75, 0.6, 0.5], (2000, 1))
    errors = opacity_error.draws(likelihood.model, len(cdfs), np.random.default_rng(0))
    drawn = np.cov((likelihood.sliced(cdfs, errors) @ np.asarray(likelihood.binning).T).T)
    fitted, found = opacity_error.fitted(likelihood, cdfs)
    assert np.linalg.norm(found.covariance - drawn) < 0.12 * np.linalg.norm(drawn)
    assert (np.asarray(fitted.gaussian.variances) > 0).all()


def test_an_error_of_the_level_alone_is_a_shift_of_the_abundance(likelihood):
    model = replace(likelihood.model, opacity_errors=np.float32([[0, 1, 0.2], [0, 1, 0.1]]))
    cdfs = np.tile([0.48, 0.75, 0.6, 0.5], (20, 1))
    _, found = opacity_error.fitted(replace(likelihood, model=model), cdfs)
    assert found.shifts == pytest.approx({"log_H2O": 0.2, "log_CO2": 0.1}, rel=1e-3)
    assert np.abs(found.shape_covariance).max() < 1e-3 * found.covariance.max()


def test_integrating_a_term_out_is_giving_it_a_wide_normal_prior():
    random, wide = np.random.default_rng(0), 1e5
    root, design = 30 * random.standard_normal((40, 3)), random.random((40, 2))
    covariance, residuals = root @ root.T + 50**2 * np.eye(40), random.normal(300, 80, 40)
    total = covariance + 20**2 * np.eye(40) + wide**2 * design @ design.T
    expected = stats.multivariate_normal(cov=total).logpdf(residuals) + np.log(2 * np.pi * wide**2)
    found = Gaussian.of(covariance, design).log_likelihoods(np.float32(residuals), np.float32([20]))
    assert found[0] == pytest.approx(expected, abs=0.01)


def residuals_of(values, covariance=0.0):
    count = len(values)
    wavelengths = np.geomspace(1, 5, count)
    return Residuals(
        "x", wavelengths, values, np.ones(count), covariance + np.zeros((count, count))
    )


def codes(values, covariance=0.0):
    return [doubt.code for doubt in residuals_of(values, covariance).doubts()]


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_is_poor_by_the_stated_errors_alone(seed):
    noise, places = np.random.default_rng(seed).standard_normal(200), np.arange(200)
    band = 2.5 * ((places >= 90) & (places < 110))
    assert codes(noise) == codes(noise + 15 * (places == 7)) == []
    assert np.flatnonzero(outlying(noise + 15 * (places == 7))).tolist() == [7]
    assert residuals_of(3 * noise).error_factor() == pytest.approx(3 * np.mean(noise**2) ** 0.5)
    assert codes(3 * noise) == [Doubt.ERRORS_TOO_SMALL]
    assert codes(noise + band) == [Doubt.STRETCH_OFF]
    # The same band is no misfit if the opacities may be wrong in just that way.
    assert codes(noise + band, np.outer(band, band)) == []
