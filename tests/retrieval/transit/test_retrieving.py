from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from retrieval import InputError
from retrieval.cli import main
from retrieval.report import posterior as report
from retrieval.sampling.sampler import sample
from retrieval.transit import Bins, ForwardModel, Observation, retrieve
from retrieval.transit.forward.priors import Normal
from retrieval.transit.retrieving.posterior import Density, Doubt
from retrieval.transit.retrieving.problem import Problem, Setup

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
BINS, ERROR = Bins.from_centres(np.geomspace(1.2, 5, 60)), 6e-5
TRUTH = {"temperature": 900, "planet_radius": 1.25, "log_H2O": -4, "log_cloud_pressure": -1}
# Few parameters keep the tests quick, and one set of them compiles once.
SMALL = {"gases": "H2O,CH4", "priors": {"log_haze": -9, "haze_slope": -4}}
fit = partial(retrieve, **SYSTEM, **SMALL, particles=300)


def problem_of(observation, gases=None, **options):
    return Problem.build(observation, Setup.build(observation.bins, gases), **options)


def observed(depths, seed=0, instrument="spectrum"):
    noisy = depths + np.random.default_rng(seed).normal(0, ERROR, 60)
    return Observation.from_arrays(BINS.centres, BINS.widths, noisy, ERROR, instrument)


@pytest.fixture(scope="module")
def depths():
    return ForwardModel.build(BINS, ["H2O"], top=1e-6)(SYSTEM | TRUTH)


@pytest.fixture(scope="module")
def posterior(depths):
    return fit(observed(depths), significance=True)


def test_the_likelihood_is_gaussian_about_the_forward_model_and_keeps_the_prior_uniform(depths):
    observation = observed(depths, instrument=np.where(BINS.centres > 3, "red", "blue"))
    problem = problem_of(observation, **SYSTEM, gases="H2O", planet_mass_error=0.03)
    likelihood, data = problem.likelihood, problem.binned
    found = likelihood.evaluate_all(np.random.default_rng(0).random((4000, len(likelihood.free))))
    drawn = pd.DataFrame(found.parameters)
    assert stats.kstest(drawn["planet_radius"] / 1.279, "uniform", (0.4, 1.2)).pvalue > 0.001
    assert stats.kstest(drawn["planet_mass"], "norm", (0.281, 0.03)).pvalue > 0.001
    assert abs(drawn["planet_radius"].corr(drawn["temperature"])) < 0.06
    best = drawn.iloc[found.log_likelihood.argmax()]
    model = ForwardModel.build(observation.bins, ["H2O"], top=1e-6)
    direct = replace(observation, depth=model(best[list(model.parameters)].to_dict()))
    cells = Bins(data.bins.low, data.bins.high)
    spectrum = found.spectrum[found.log_likelihood.argmax()]
    assert np.abs(spectrum - 1e6 * direct.rebinned(cells).depth).mean() < 15
    expected = stats.norm.logpdf(
        1e6 * data.depth,
        spectrum + best["offset_red"] * data.instrument,
        np.hypot(1e6 * data.error, best["extra_noise"]),
    )
    assert found.log_likelihood.max() == pytest.approx(expected.sum(), abs=0.01)


def test_the_middle_of_the_radius_axis_matches_the_mean_depth(depths):
    problem = problem_of(observed(depths), **SYSTEM, **SMALL)
    cube = np.random.default_rng(0).random((200, len(problem.likelihood.free)))
    cube[:, problem.likelihood.free.index("planet_radius")] = 0.5
    gaps = (
        problem.likelihood.evaluate_all(cube).spectrum.mean(1) - 1e6 * problem.binned.depth.mean()
    )
    assert np.median(np.abs(gaps)) < 40


@pytest.mark.parametrize("low", [2.0, 0.0])
def test_the_sum_over_the_noise_and_its_draws_match_quadrature(depths, low):
    priors = SMALL["priors"] | {"extra_noise": (low, 7000)}
    problem = problem_of(observed(depths), **SYSTEM, gases=SMALL["gases"], priors=priors)
    likelihood, data = problem.likelihood.summed(), problem.binned
    cube = np.random.default_rng(0).uniform(0.3, 0.7, (8, len(likelihood.free)))
    cube[:, likelihood.free.index("planet_radius")] = 0.5
    cube[:, likelihood.free.index("extra_noise")] = shares = np.linspace(0.02, 0.98, 8)
    found = likelihood.evaluate_all(cube, 300)
    prior = stats.loguniform(low, 7000) if low else stats.uniform(0, 7000)
    noise = np.geomspace(low or 1e-3, 7000, 20_000)
    for row, share in enumerate(shares):
        spread = np.hypot(1e6 * data.error, noise[:, None])
        logs = stats.norm.logpdf(1e6 * data.depth, found.spectrum[row], spread).sum(1)
        density = np.exp(logs - found.log_likelihood[row]) * prior.pdf(noise)
        below = integrate.cumulative_trapezoid(density, noise, initial=0)
        assert below[-1] == pytest.approx(1, abs=0.003)
        drawn = found.parameters["extra_noise"][row]
        assert np.interp(drawn, noise, below) == pytest.approx(share, abs=0.003)


def test_a_fixed_noise_is_left_as_it_is(depths):
    problem = problem_of(observed(depths), **SYSTEM, priors={"extra_noise": 0})
    assert not problem.likelihood.summed().sums_noise


def test_features_far_above_the_errors_are_fitted_down_to_them(posterior):
    truth = posterior.problem.likelihood.evaluate_all(posterior.sampler.cube[:1]).spectrum[0]
    precise = truth + np.random.default_rng(0).normal(0, 1, len(truth))
    noise = replace(posterior.problem.likelihood.noise, error=jnp.ones(len(truth), "float32"))
    data = {"depth": jnp.asarray(precise, "float32"), "noise": noise}
    likelihood = replace(posterior.problem.likelihood, **data).summed()
    found = sample(likelihood, len(likelihood.free), 300)
    assert found.converged
    assert np.median(likelihood.evaluate_all(found.cube, 300).spectrum - truth, 0).std() < 1


def test_a_gas_is_measured_and_an_absent_one_is_a_limit(posterior):
    summary = posterior.summary.set_index("parameter")
    assert posterior.trusted
    assert summary["constraint"][["log_H2O", "log_CH4"]].tolist() == ["measured", "upper limit"]
    for name in ("temperature", "planet_radius", "log_H2O"):
        assert 0.005 < (posterior.samples[name] < TRUTH[name]).mean() < 0.995
    factors = posterior.bayes_factors["log_bayes_factor"]
    assert factors["H2O"] > 10
    # Savage and Dickey: for nested models the factor is the prior's density over the posterior's.
    assert factors["CH4"] == pytest.approx(
        -np.log((posterior.samples["log_CH4"] < -9).mean() * 11 / 3), abs=0.6
    )


def test_a_failed_report_leaves_an_earlier_fits_files_together(posterior, tmp_path, monkeypatch):
    for name in report.FILES:
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(report, "write_page", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report.write_retrieval(posterior, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"] * 4


def test_intervals_cover_truths_drawn_from_the_prior(depths):
    blank, random, ranks, stein = observed(depths), np.random.default_rng(0), [], []
    problem = problem_of(blank, **SYSTEM, **SMALL)
    truths = problem.likelihood.evaluate_all(random.random((100, len(problem.likelihood.free))))
    for row in np.flatnonzero(np.abs(np.median(truths.spectrum, 1) / 21_000 - 1) < 0.4)[:12]:
        spread = np.hypot(1e6 * problem.binned.error, truths.parameters["extra_noise"][row])
        data = jnp.asarray(random.normal(truths.spectrum[row], spread), "float32")
        likelihood = replace(problem.likelihood, depth=data).summed()
        cube = sample(likelihood, len(likelihood.free), 300, seed=int(row)).cube
        found = likelihood.evaluate_all(cube, 300)
        ranks += [(found.parameters[n] < truths.parameters[n][row]).mean() for n in likelihood.free]
        # Stein's identity holds for the exact posterior of any data, so no luck of the draw enters.
        stein.append(stein_ratio(likelihood, cube[::12]))
    assert np.mean(stein) == pytest.approx(1, abs=0.1)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


def stein_ratio(likelihood, cube):
    """-E[(z - mean) d log p / dz] along the radius's axis, which is 1 if the width is right."""
    axis = likelihood.free.index("planet_radius")
    step = 0.2 * np.subtract(*np.quantile(cube[:, axis], [0.6, 0.4])) * np.eye(cube.shape[1])[axis]
    above, below = (likelihood.evaluate_all(cube + s, 300).log_likelihood for s in (step, -step))
    slopes = (above - below) / (2 * step[axis])
    return -np.mean(((cube[:, axis] - cube[:, axis].mean()) * slopes)[np.isfinite(slopes)])


def test_a_flat_spectrum_detects_nothing():
    found = fit(observed(0.021))
    assert found.verdict.startswith("The spectrum is consistent with a flat line")
    assert {found.densities[n].constraint for n in ("log_H2O", "log_CH4")} <= {
        "unconstrained",
        "upper limit",
    }


def test_each_reason_for_doubt_comes_first(depths, posterior):
    bump = 2e-3 * np.exp(-(((BINS.centres - 4.3) / 0.2) ** 2))
    assert fit(observed(depths + bump)).verdict.startswith("Poor fit")
    capped = fit(observed(depths), priors=SMALL["priors"] | {"temperature": (300, 750)})
    assert "temperature is piled against the edge of its prior, at 750" in capped.verdict
    assert {doubt.code for doubt in capped.doubts} == {Doubt.PRIOR_EDGE}
    assert capped.trusted
    unsettled = replace(posterior, sampler=posterior.sampler._replace(r_hat=1.2))
    assert unsettled.verdict.startswith("The sampler has not converged")
    few = problem_of(observed(depths).take(BINS.centres < 1.7), **SYSTEM, **SMALL)
    short = replace(posterior, problem=few, spectra=few.binned.depth[None])
    assert "Too few bins" in short.verdict
    assert "retrieval opacity download" in short.verdict


@pytest.mark.parametrize(
    ("distribution", "constraint"),
    [
        (stats.beta(20, 20), "measured"),
        (stats.uniform(0, 0.5), "upper limit"),
        (stats.uniform(0.9, 0.1), "lower limit"),
        (stats.uniform(), "unconstrained"),
        (stats.truncnorm(-2, 8, 0.2, 0.1), "upper limit"),  # the edge has 14% of the peak's density
        (stats.truncnorm(-3, 7, 0.3, 0.1), "measured"),  # and here 1%
    ],
)
def test_a_side_is_closed_below_a_twentieth_of_the_peak(distribution, constraint):
    assert Density.of(distribution.rvs(10_000, random_state=0)).constraint == constraint


def test_a_normal_prior_is_cut_off_at_zero():
    shares = np.array([0.01, 0.5, 0.99])
    expected = stats.truncnorm.ppf(shares, -1, np.inf, 1, 1)
    np.testing.assert_allclose(Normal(1.0, 1.0).quantile(shares), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"temprature": 900}}, "Did you mean 'temperature'"),
        ({"priors": {"temperature": (500, 2500)}}, "within 100 to 2000"),
        ({"priors": {"log_H2O": (-3, -6)}}, "from low to high"),
        ({"gases": "H2O,XeF4"}, "no opacity for 'XeF4'"),
        ({"planet_mass": -1}, "planet mass"),
        ({"planet_mass": 1e-4}, "unbound"),
        ({"planet_radius": 0.3}, "--planet-radius"),
        ({"particles": 5}, "particles"),
    ],
)
def test_bad_requests_are_explained(depths, options, message):
    with pytest.raises(InputError, match=message):
        fit(observed(depths), **options)


def test_the_commands_show_retrieve_and_predict_one_file(depths, tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert stop.value.code == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    data = observed(depths)
    rows = np.column_stack([data.wavelength, data.width / 2, 1e6 * data.depth, 1e6 * data.error])
    np.savetxt("<b>.dat", [*rows, [20, 0.5, 21_000, 500]])
    assert "half widths. Depths in ppm" in run("show <b>.dat --out seen.csv")
    pd.testing.assert_frame_equal(pd.read_csv("seen.csv")[:60], data.frame())
    assert (tmp_path / "seen_shown.png").stat().st_size > 10_000

    output = run(
        "retrieve <b>.dat --star-radius 0.939 --planet-mass 0.281 --planet-radius 1.279 --out fit "
        "--gases h2o,CH4 --prior log_haze=-9 --prior haze_slope=-4 --particles 300"
    )
    assert output.startswith("The model fits")
    assert "Dropped 1 of 61 points" in output
    summary, samples = (pd.read_csv(f"fit/{name}.csv") for name in ("summary", "samples"))
    assert " ".join(summary) == "parameter p16 p50 p84 upper95 constraint"
    np.testing.assert_allclose(summary["p50"], samples.median(), rtol=1e-5)
    page = (tmp_path / "fit" / "report.html").read_text()
    assert page.index("The model fits") < page.index("<h1>") < page.index("star spots")
    assert (page.count("<img"), page.count("<b>")) == (2, 0)

    data.frame().to_csv("bins.csv", columns=["wavelength_um", "width_um"], index=False)
    run("simulate --n 400 --bins bins.csv --gases H2O --out clean.csv")
    run("train clean.csv --targets log_H2O --model pls --scheme NL --out model")
    assert "Rebinned 61 points to 60 bins" in run("predict model <b>.dat --out p.csv")
    assert pd.read_csv("p.csv")["unfamiliar"].tolist() == [True]
