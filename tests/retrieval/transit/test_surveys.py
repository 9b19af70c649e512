import threading
from dataclasses import replace
from pathlib import Path

import h5py
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import retrieval
from retrieval import InputError, transit
from retrieval.cli import main
from retrieval.transit.forward.extinction import Extinction
from retrieval.transit.opacities.selection import Opacities
from retrieval.transit.surveys import (
    SurveyModel,
    checking,
    read_catalogue,
    submissions,
    surveying,
    write_submission,
)
from retrieval.transit.surveys.proposal import Proposal

BINS = transit.Bins.from_centres(np.geomspace(1.2, 3.2, 16))
SYSTEMS = pd.DataFrame(
    {
        "planet": ["<b>", "=1+1", "c", "bump", "blank"],
        "temperature": [700, 900, 1100, 1000, 1000],
        "planet_radius": 1.25,
        "planet_mass": [0.3, 0.4, 0.5, 0.4, 0.4],
        "star_radius": 0.94,
        "log_H2O": [-4.5, -5, -11, -4, -4],
    }
)
FIXED = {"log_haze": -9, "haze_slope": -4, "log_cloud_pressure": 1, "extra_noise": 0}
FIXED |= {"temperature_gradient": 0}
OPTIONS = {"gases": "H2O", "priors": FIXED, "simulations": 4000, "epochs": 25, "checks": 60}


@pytest.fixture(scope="module")
def wide():
    table = transit.simulate(parameters=SYSTEMS, bins=BINS, noise=150, errors=True).table()
    depths = pd.DataFrame(table.spectra, columns=table.axis.centres).rename(columns=str)
    depths.iloc[3] += 3e-3 * np.exp(-(((BINS.centres - 2.2) / 0.15) ** 2))
    depths.iloc[4, 5:14] = np.nan
    return table.columns.reset_index(drop=True).join(depths)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("survey")


@pytest.fixture(scope="module")
def found(wide, folder):
    return transit.survey(wide, out=folder, **OPTIONS)


def blank(proposal):
    return replace(proposal, weights=jax.tree.map(np.zeros_like, proposal.weights))


def integrated(problem):
    """The evidence and the posterior of water, on a grid over the two sampled axes."""
    steps, likelihood = (np.arange(100) + 0.5) / 100, problem.likelihood
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    values = likelihood.evaluate(likelihood.cubes(grid))
    weights = np.exp(values.log_likelihood - logsumexp(values.log_likelihood))
    evidence = logsumexp(values.log_likelihood) + np.log(1 / len(weights))
    water = values.parameters["log_H2O"]
    return evidence, weights @ water, np.sqrt(np.cov(water, aweights=weights, ddof=0))


@pytest.mark.parametrize("method", ["importance", "adapted", "tempered", "full sampler"])
def test_each_way_of_checking_matches_integration_on_a_grid(found, method, monkeypatch):
    problem, proposal = found.problems["=1+1"], found.model.proposal
    if method == "adapted":
        misleading = proposal.context(found.problems["<b>"])
        monkeypatch.setattr(Proposal, "context", lambda *_: misleading)
    elif method != "importance":
        proposal = blank(proposal)
        monkeypatch.setattr(checking, "_MOST_ROUNDS", 1)
    if method == "full sampler":
        monkeypatch.setattr(checking, "_STARTING_POINTS", 10**6)
    checked = checking.check(problem, proposal, 240, 0)
    evidence, mean, deviation = integrated(checked.posterior.problem)
    water = checked.posterior.found.parameters["log_H2O"]
    assert checked.method == method
    assert checked.posterior.sampler.log_evidence == pytest.approx(evidence, abs=0.25)
    assert water.mean() == pytest.approx(mean, abs=0.2 * deviation)
    assert water.std() == pytest.approx(deviation, rel=0.2)


def test_a_misfit_is_untrusted_and_a_corrupt_planet_is_skipped(found):
    planets = found.planets.set_index("planet")
    assert planets["trusted"].tolist() == [True, True, True, False, False]
    assert planets["verdict"]["bump"].startswith("Poor fit")
    assert planets["verdict"]["blank"] == "9 of its 16 bins lack a depth or an error."
    assert (planets["effective_samples"][:3] >= 400).all()
    water = found.summary.query("parameter == 'log_H2O'").set_index("planet")
    assert water["constraint"][["<b>", "c"]].tolist() == ["measured", "upper limit"]
    assert found.quartiles["log_H2O_q2"].tolist() == water["p50"].tolist()
    assert found.samples("c")["log_H2O"].between(-12, -1).all()
    np.testing.assert_allclose(found.posterior("c").all_samples, found.samples("c"), rtol=1e-5)


def test_the_network_learns_and_the_checked_intervals_cover(found):
    table = found.model.calibration.set_index(["answer", "level", "parameter"]).sort_index()
    assert table.loc["network", 0.68, "log_H2O"]["width"] < 0.4
    # Over 180 intervals, chance allows these margins 99 times in 100.
    assert table.loc["checked", 0.68]["coverage"].mean() == pytest.approx(0.68, abs=0.09)
    assert table.loc["checked", 0.95]["coverage"].mean() == pytest.approx(0.95, abs=0.04)


def test_a_second_run_trains_and_checks_nothing(found, wide, folder, monkeypatch):
    monkeypatch.delattr(surveying, "train")
    monkeypatch.delattr(Proposal, "draw")
    again = transit.survey(wide[::-1], out=folder, model=folder / "survey.model")
    assert again.fits.keys() == found.fits.keys()
    pd.testing.assert_frame_equal(
        transit.survey(wide, out=folder, **OPTIONS).summary, found.summary
    )


RELEASED = Path(__file__).parents[1] / "released" / "surveys"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.model")), ids=lambda path: path.name)
def test_a_released_network_still_proposes_far_better_than_a_blank_one(wide, path):
    """The files stand for those that users hold. Never write them again."""
    model = SurveyModel.load(path)
    trained, untrained = (
        transit.survey(wide[:2], model=one).planets["efficiency"]
        for one in (model, replace(model, proposal=blank(model.proposal)))
    )
    assert (trained > 0.1).all()
    assert (trained > 4 * untrained).all()


def test_a_network_serves_other_physics_bins_and_priors(found, wide, monkeypatch):
    """Water absorbs ten times as much, the model resolves less, and both ranges have moved."""
    tabulate, cells = Extinction.tabulate, Opacities.cells

    def stronger(*arguments):
        tables = tabulate(*arguments)
        # The columns are tabulated by half decades.
        return tables._replace(lines=tables.lines.take(np.arange(24) + 2, 3, mode="clip"))

    monkeypatch.setattr(Extinction, "tabulate", stronger)
    monkeypatch.setattr(Opacities, "cells", lambda self, bins: cells(self, bins)[1:])
    priors = FIXED | {"log_H2O": (-16, -3), "temperature": (500, 1500)}
    other = transit.survey(wide[1:3], model=found.model, priors=priors, opacity_error=0)
    for name in other.fits:
        evidence, mean, deviation = integrated(other.problems[name])
        assert other.fits[name]["log_evidence"] == pytest.approx(evidence, abs=0.25)
        assert other.samples(name)["log_H2O"].mean() == pytest.approx(mean, abs=0.2 * deviation)
    shift = other.samples("=1+1")["log_H2O"].median() - found.samples("=1+1")["log_H2O"].median()
    assert shift == pytest.approx(-1, abs=0.3)
    assert (other.samples("c")["log_H2O"] < -12).mean() > 0.3


def test_a_cluster_gives_the_same_results_when_it_loses_a_worker(found, wide):
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False}
    with LocalCluster(**options, dashboard_address=None) as cluster, Client(cluster) as client:
        killer = threading.Timer(0.5, client.retire_workers, [[*client.nthreads()][:1]])
        killer.start()
        remote = transit.survey(wide, model=found.model, scheduler=cluster.scheduler_address)
        killer.join()
    pd.testing.assert_frame_equal(remote.summary, found.summary)


def test_planets_on_different_bins_are_each_fitted_on_their_own(found):
    tables = []
    for name, count in (("<b>", 16), ("=1+1", 23)):
        bins = transit.Bins.from_centres(np.geomspace(1.2, 3.2, count))
        system = SYSTEMS[SYSTEMS["planet"] == name]
        depth = transit.simulate(parameters=system, bins=bins).table().spectra[0]
        points = {"wavelength": bins.centres, "depth": depth, "error": 150e-6}
        tables.append(system.loc[system.index.repeat(count)].assign(**points))
    both = transit.survey(pd.concat(tables, ignore_index=True), model=found.model)
    assert [len(problem.observation) for problem in both.problems.values()] == [16, 23]
    assert both.planets["trusted"].all()
    for name, truth in (("<b>", -4.5), ("=1+1", -5)):
        assert both.samples(name)["log_H2O"].median() == pytest.approx(truth, abs=0.4)


def test_a_submission_has_the_challenges_layout(found, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="needs log_CO2"):
        write_submission(found, tmp_path / "a.hdf5", 2022)
    monkeypatch.setitem(submissions.COLUMNS, 2023, ["planet_radius", "log_H2O"])
    write_submission(found, tmp_path / "a.hdf5", 2023)
    with h5py.File(tmp_path / "a.hdf5") as file:
        group = file["Planet_c"]
        assert (group.attrs["ID"], len(file)) == ("c", 4)
        assert group["weights"][:].sum() == pytest.approx(1)
        np.testing.assert_array_equal(group["tracedata"][:, 1], found.samples("c")["log_H2O"])


def test_a_bug_is_not_taken_for_a_bad_planet(found, wide, monkeypatch):
    monkeypatch.setattr(Proposal, "draw", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        transit.survey(wide, model=found.model)


def test_a_model_for_something_else_is_refused(found, wide, folder, tmp_path):
    with pytest.raises(InputError, match="other parameters"):
        transit.survey(wide, model=found.model, gases="CO")
    with pytest.raises(InputError, match="other bins"):
        transit.survey(wide.filter(regex=r"^(?!(error_)?[23]\.)"), model=found.model)
    with pytest.raises(InputError, match="survey --model"):
        retrieval.load(folder / "survey.model")
    replace(found.model, notes=("kept",)).save(tmp_path / "m")
    loaded = SurveyModel.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.calibration, found.model.calibration)
    assert loaded.notes == ("kept",)


def test_the_command_writes_its_files(found, wide, folder, tmp_path, capsys):
    wide.to_csv(source := tmp_path / "planets.txt", index=False, sep=";", decimal=",")
    options = ["--model", folder / "survey.model", "--out", tmp_path, "--detail", "<b>"]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, ["survey", source, *options])))
    assert "3 of 5 planets are trusted." in capsys.readouterr().out
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert " ".join(summary) == "planet parameter p16 p50 p84 upper95 constraint trusted"
    assert summary["planet"].unique().tolist() == ["<b>", "'=1+1", "c", "bump"]
    assert pd.read_parquet(tmp_path / "samples.parquet").shape == (4 * 2000, 5)
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<img"), page.count("<b>")) == (2, 0)
    assert (tmp_path / "row1__b_" / "report.html").exists()


def test_every_layout_and_unit_gives_the_same_catalogue(wide, tmp_path):
    expected = read_catalogue(wide)
    assert np.allclose(expected.error, 150e-6)
    points = SYSTEMS.loc[SYSTEMS.index.repeat(16)].assign(
        **{"Wavelength (nm)": np.tile(1e3 * BINS.centres, 5)},
        Depth=1e6 * expected.depth.ravel(),
        Error=150,
    )
    with h5py.File(tmp_path / "SpectralData.hdf5", "w") as file:
        for row, depth in enumerate(expected.depth):
            parts = {"wlgrid": BINS.centres, "spectrum": depth, "noise": expected.error[row]}
            for part, values in list(parts.items())[: 2 if row == 4 else 3]:
                file[f"Planet_{row}/instrument_{part}"] = values[::-1]
    systems = {"planet_ID": range(5), "star_radius_m": 0.94 * 6.957e8, "star_temperature": 5772}
    systems |= {"planet_mass_kg": 1.9e27, "planet_distance": 0.05, "planet_surface_gravity": 16}
    pd.DataFrame(systems).to_csv(tmp_path / "AuxillaryTable.csv", index=False)
    for source in (wide.filter(regex="^(?!error)"), points.dropna(), tmp_path):
        catalogue = read_catalogue(source)
        np.testing.assert_allclose(catalogue.depth[:4], expected.depth[:4])
        np.testing.assert_allclose(catalogue.error[:4], expected.error[:4])
        np.testing.assert_allclose(catalogue.bins.low, expected.bins.low, rtol=2e-3)
        with pytest.raises(InputError, match="lack a depth"):
            catalogue.observation(4)
    assert read_catalogue(wide.assign(planet="a")).planets["planet"][1] == "a #2"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.filter(regex="^(?!error|noise)"), "needs each bin's error"),
        (lambda frame: frame.drop(columns="planet_mass"), "gives no planet_mass"),
        (lambda frame: frame.assign(planet_radius=0.03), "times what the radii give"),
        (lambda frame: frame.assign(planet_mass=-1), "No planet can be fitted.*planet_mass"),
    ],
)
def test_a_table_that_cannot_be_surveyed_says_why(wide, change, cause):
    with pytest.raises(InputError, match=cause):
        transit.survey(change(wide), gases="H2O")
