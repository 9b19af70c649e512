import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from retrieval import InputError
from retrieval.cli import main
from retrieval.report import posterior as report
from retrieval.sampling.sampler import sample
from retrieval.support.outputs import RETRIEVAL
from retrieval.transit import Bins, Doubt, ForwardModel, Observation, Remark, retrieve
from retrieval.transit.forward.priors import Normal
from retrieval.transit.retrieving.posterior import Density
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.solving import solve
from retrieval.transit.surveys.calibration import simulated

SYSTEM = {"star_radius": 0.939, "planet_mass": 0.281, "planet_radius": 1.279}
BINS, ERROR = Bins.from_centres(np.geomspace(1.2, 5, 60)), 6e-5
TRUTH = {"temperature": 900, "planet_radius": 1.25, "log_H2O": -4, "log_cloud_pressure": -1}
# Few parameters keep the tests quick, and one set of them compiles once.
SMALL = {"gases": "H2O,CH4", "priors": {"log_haze": -9, "haze_slope": -4}}
fit = partial(retrieve, **SYSTEM, **SMALL, particles=200)


def problem_of(observation, gases=None, **options):
    return Problem.build(observation, Setup.build(observation.bins, gases), **options)


def observed(depths, seed=0, instrument="spectrum"):
    noisy = depths + np.random.default_rng(seed).normal(0, ERROR, 60)
    return Observation.from_arrays(BINS.centres, BINS.widths, noisy, ERROR, instrument)


@pytest.fixture(scope="module")
def depths():
    return ForwardModel.build(BINS, ["H2O"])(SYSTEM | TRUTH)


@pytest.fixture(scope="module")
def posterior(depths):
    return fit(observed(depths), significance=True)


def test_c_to_o_is_only_a_limit_when_no_carbon_is_seen(posterior):
    names = "log_H2O", "log_CH4", "c_to_o", "log_metallicity"
    expected = ["measured", "upper limit", "upper limit", "measured"]
    assert [posterior.constraints[name] for name in names] == expected


def test_the_metallicity_is_only_a_limit_when_water_is_beyond_its_prior():
    steam = TRUTH | {"temperature": 1500, "log_H2O": -0.7}
    found = fit(observed(ForwardModel.build(BINS, ["H2O"])(SYSTEM | steam)))
    assert found.constraints["log_H2O"] == found.constraints["log_metallicity"] == "lower limit"


def test_the_radius_offset_and_noise_are_integrated_out_as_by_quadrature(depths):
    observation = observed(
        depths + 2e-4 * (red := BINS.centres > 3), instrument=np.where(red, "red", "blue")
    )
    fixed = SMALL["priors"] | {name: TRUTH[name] for name in ("temperature", "log_cloud_pressure")}
    fixed |= {"temperature_gradient": 0, "extra_noise": (2, 7000)}
    problem = problem_of(observation, **SYSTEM, gases="H2O", priors=fixed)
    likelihood, data = problem.likelihood.summed(), problem.binned
    assert [likelihood.free[axis] for axis in likelihood.sampled] == ["log_H2O"]
    water = np.full((4000, 1), 8 / 11)
    found = likelihood.evaluate(likelihood.cubes(water, np.random.default_rng(0)))

    radii, offsets = np.linspace(1.2465, 1.2535, 141), np.linspace(80, 320, 61)
    noises = np.geomspace(2, 7000, 200)
    model = ForwardModel.build(BINS, ["H2O"], layers=likelihood.model.layers)
    spectra = model(SYSTEM | TRUTH | {"planet_radius": radii})
    residuals = 1e6 * (data.depth - spectra[:, None]) - offsets[:, None] * data.instrument
    variances = (1e6 * ERROR) ** 2 + noises**2
    logs = -((residuals**2).sum(2)[..., None] / variances + 60 * np.log(2 * np.pi * variances)) / 2
    cell = np.ptp(radii[:2]) / (1.2 * 1.279) * np.ptp(offsets[:2]) / (2 * 2000) / 199
    assert str(problem.priors["offset_red"]) == "uniform, -2000 to 2000"
    assert found.log_likelihood == pytest.approx(logsumexp(logs) + np.log(cell), abs=0.15)
    grids = np.meshgrid(radii, offsets, noises, indexing="ij")
    for name, grid in zip(("planet_radius", "offset_red", "extra_noise"), grids, strict=True):
        mean = (softmax(logs) * grid).sum()
        deviation = np.sqrt((softmax(logs) * (grid - mean) ** 2).sum())
        assert found.parameters[name].mean() == pytest.approx(mean, abs=0.3 * deviation)
        assert found.parameters[name].std() == pytest.approx(deviation, rel=0.08)


def test_a_fixed_noise_is_left_as_it_is(depths):
    problem = problem_of(observed(depths), **SYSTEM, priors={"extra_noise": 0})
    assert not problem.likelihood.summed().sums_noise


def test_features_far_above_the_errors_are_fitted_down_to_them(posterior):
    truth = posterior.found.spectrum[0]
    precise = truth + np.random.default_rng(0).normal(0, 1, len(truth))
    noise = replace(posterior.problem.likelihood.noise, error=jnp.ones(len(truth), "float32"))
    data = {"depth": jnp.asarray(precise, "float32"), "noise": noise}
    likelihood = replace(posterior.problem.likelihood, **data).correlated(0.0)
    found = sample(likelihood, len(likelihood.sampled), 200)
    assert found.converged
    spectra = likelihood.evaluate(likelihood.cubes(found.cube)).spectrum
    assert np.median(spectra - truth, 0).std() < 1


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
    for name in RETRIEVAL:
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(report, "write_page", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report.write_retrieval(posterior, tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"] * len(RETRIEVAL)


def test_intervals_cover_truths_drawn_from_the_prior(depths):
    """The spectra are made with opacities that are off by their stated errors."""
    ranks, stein = [], []
    example = problem_of(observed(depths), **SYSTEM, **SMALL)
    planets, truths = simulated([example], 5, 0)
    for seed, (planet, truth) in enumerate(zip(planets, truths, strict=True)):
        problem = Problem.build(planet.observation, example.setup, **SYSTEM, priors=SMALL["priors"])
        found = solve(problem, 200, seed)
        # The last parameter is the extra noise, which these planets lack.
        ranks += list((found.cdfs < truth).mean(0)[:-1])
        # Stein's identity holds for the exact posterior of any data, so no luck of the draw enters.
        stein.append(stein_ratio(found.problem.likelihood, found.sampler.cube[::3]))
    assert np.mean(stein) == pytest.approx(1, abs=0.1)
    assert stats.kstest(ranks, "uniform").pvalue > 0.01


def stein_ratio(likelihood, cube):
    """-E[(z - mean) d log p / dz] over the probit axes, which is 1 if the widths are right."""
    points, ratios = stats.norm.ppf(cube), []
    for axis, step in enumerate(0.05 * np.diag(points.std(0))):
        moved = (likelihood.cubes(stats.norm.cdf(points + s)) for s in (step, -step))
        above, below = (likelihood.evaluate(one).log_likelihood for one in moved)
        slopes = (above - below) / (2 * step[axis]) - points[:, axis]
        centred = points[:, axis] - points[:, axis].mean()
        ratios.append(-np.mean((centred * slopes)[np.isfinite(slopes)]))
    return np.median(ratios)


def test_a_flat_spectrum_detects_nothing():
    found = fit(observed(0.021))
    assert found.verdict.startswith("The spectrum is consistent with a flat line")
    assert {found.densities[n].constraint for n in ("log_H2O", "log_CH4")} <= {
        "unconstrained",
        "upper limit",
    }


def test_each_reason_for_doubt_comes_first(depths, posterior):
    bump = 2e-3 * np.exp(-(((BINS.centres - 4.3) / 0.2) ** 2))
    assert solve(problem_of(observed(depths + bump), **SYSTEM, **SMALL), 200, 0).verdict.startswith(
        "Poor fit"
    )
    capped = fit(observed(depths), priors=SMALL["priors"] | {"temperature": (300, 750)})
    assert "temperature is piled against the edge of its prior, at 750" in capped.verdict
    assert {doubt.code for doubt in capped.doubts} == {Doubt.PRIOR_EDGE}
    assert capped.trusted
    unsettled = replace(posterior, sampler=posterior.sampler._replace(r_hat=1.2))
    assert unsettled.verdict.startswith("The sampler has not converged")


def test_too_few_bins_are_a_doubt(posterior, monkeypatch):
    monkeypatch.setattr("retrieval.transit.retrieving.posterior._SPARE_BINS", 60)
    assert [doubt.code for doubt in replace(posterior).doubts] == [Doubt.TOO_FEW_BINS]


@pytest.mark.parametrize("deviations", [5, 12])
def test_no_detection_hangs_on_one_point(deviations):
    spiked = 0.021 + deviations * ERROR * (np.arange(60) == (point := 43))
    found = fit(observed(spiked))
    assert {found.constraints[name] for name in ("log_H2O", "log_CH4")}.isdisjoint(
        {"measured", "lower limit"}
    )
    assert np.flatnonzero(found.outliers).tolist() == [point]
    assert Remark.OUTLIERS in {remark.code for remark in found.remarks}
    assert f"{BINS.centres[point]:.4g} µm" in found.verdict


def test_a_stray_point_costs_the_others_none_of_their_precision(depths, posterior):
    found = fit(observed(depths - 30 * ERROR * (np.arange(60) == 20)))
    assert found.trusted
    assert Remark.SET_ASIDE(places=f"{BINS.centres[20]:.4g}") in found.remarks
    water, clean = (one.samples["log_H2O"] for one in (found, posterior))
    assert water.median() == pytest.approx(clean.median(), abs=0.3 * clean.std())
    assert water.std() == pytest.approx(clean.std(), rel=0.25)
    assert found.misfit < 1e6 * ERROR


def test_the_opacities_error_widens_an_abundance_by_what_is_reported(depths, posterior):
    exact = fit(observed(depths), opacity_error=0)
    assert exact.opacity_widths["log_H2O"] == 0
    widths = [one.samples["log_H2O"].std() for one in (exact, posterior)]
    share = posterior.opacity_widths["log_H2O"]
    assert 0.09 < share < widths[1]
    assert widths[1] == pytest.approx(np.hypot(widths[0], share), rel=0.25)


def test_the_evidence_from_the_samples_is_near_that_from_a_second_fit():
    weak = ForwardModel.build(BINS, ["H2O", "CH4"])(SYSTEM | TRUTH | {"log_CH4": -6.9})
    found = fit(observed(weak), significance=True)
    estimated = replace(found, bayes_factors=None).evidences["log_CH4"].log_bayes_factor
    refitted = found.bayes_factors["log_bayes_factor"]["CH4"]
    assert 2 < refitted < 20
    assert estimated == pytest.approx(refitted, rel=0.3, abs=1)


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
        ({"priors": {"temperature": (500, 3500)}}, "within 100 to 3000"),
        ({"priors": {"log_H2O": (-3, -6)}}, "from low to high"),
        ({"gases": "H2O,XeF4"}, "no opacity for 'XeF4'"),
        ({"planet_mass": -1}, "planet mass"),
        ({"planet_mass": 1e-4}, "unbound"),
        ({"planet_mass": 3.8, "planet_radius": 0.16}, "1,15. g/cm.3. Is the mass in Earths"),
        ({"planet_mass": 90}, "Is the mass in Earths"),
        ({"planet_radius": 14.3}, "Is it in Earths"),
        ({"planet_mass": None}, "Give --planet-mass, or --planet with its name"),
        ({"components": "spot"}, "Did you mean 'spots'"),
        ({"star_temperature": 5.4}, "1500 to 60,000 K"),
        ({"planet_radius": 0.7}, "--planet-radius"),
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
        "--gases h2o,CH4 --prior log_haze=-9 --prior haze_slope=-4 --particles 200"
    )
    assert re.sub("^Device: .*\n", "", output).startswith("The model fits")
    assert "Dropped 1 of 61 points" in output
    summary, samples = (pd.read_csv(f"fit/{name}.csv") for name in ("summary", "samples"))
    assert " ".join(summary) == "parameter p16 p50 p84 upper95 constraint"
    np.testing.assert_allclose(summary["p50"], samples.median(), rtol=1e-5)
    page = (tmp_path / "fit" / "report.html").read_text()
    assert page.index("The model fits") < page.index("<h1>") < page.index("Star spots")
    assert (page.count("<img"), page.count("<b>")) == (5, 0)

    assert {file.name for file in (tmp_path / "fit").iterdir()} == RETRIEVAL.keys() - {
        "significance.csv",
        "models.csv",
        "model_summaries.csv",
    }
    result = json.loads((tmp_path / "fit" / "result.json").read_text())
    assert result["trusted"] is True
    assert result["parameters"]["log_H2O"]["p50"] == pytest.approx(samples["log_H2O"].median())
    with h5py.File("fit/posterior.nc") as file:
        np.testing.assert_allclose(file["posterior/c_to_o"][()].ravel(), samples["c_to_o"], 1e-5)
    assert (
        r"log H2O & log10 mixing ratio & uniform, -12 to -1 & $-"
        in Path("fit/table.tex").read_text()
    )
    fitted, fine = (pd.read_csv(f"fit/{name}.csv") for name in ("spectrum", "fine_spectrum"))
    finer = Observation.from_arrays(fine["wavelength_um"], fine["width_um"], fine["median"], 1)
    assert len(fine) > 4 * len(fitted)
    assert np.std(finer.rebinned(BINS).depth - fitted["median"]) < 0.02 * np.ptp(depths)
    run("rerun fit --out fit")
    np.testing.assert_allclose(pd.read_csv("fit/samples.csv").median(), samples.median(), rtol=1e-3)

    data.frame().to_csv("bins.csv", columns=["wavelength_um", "width_um"], index=False)
    run("simulate --n 400 --bins bins.csv --gases H2O --out clean.csv")
    run("train clean.csv --targets log_H2O --model pls --scheme NL --out model")
    assert "Rebinned 61 points to 60 bins" in run("predict model <b>.dat --out p.csv")
    assert pd.read_csv("p.csv")["unfamiliar"].tolist() == [True]
