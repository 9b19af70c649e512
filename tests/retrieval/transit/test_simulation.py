import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

from retrieval import InputError, read_table
from retrieval.transit import ARIEL, population, read_bins, read_planets, simulate
from retrieval.transit.gases import PAPER_RANGES

PLANETS = """planet,temperature,planet_radius,planet_mass,star_radius
=warm,1130,1.27,0.28,0.94
hot,3500,1.5,2,1.5
puffy,1500,1.5,0.02,1
unweighed,900,1,,1
"""
SYSTEM = ["temperature", "planet_radius", "planet_mass", "star_radius"]


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


@pytest.fixture(scope="module")
def simulation():
    return simulate(1100)


def test_the_default_is_the_papers_set_up_and_labels_fit_their_spectra(simulation):
    table = simulation.table()
    np.testing.assert_allclose(table.axis.centres, ARIEL.centres)
    for gas, limits in PAPER_RANGES.items():
        np.testing.assert_allclose(
            table.columns[f"log_{gas}"].agg(["min", "max"]), limits, atol=0.05
        )
    assert (table.columns.groupby("planet")["temperature"].nunique() == 1).all()
    assert not table.columns.duplicated().any()
    again = simulate(parameters=table.columns).table()
    np.testing.assert_allclose(again.spectra, table.spectra, rtol=1e-7)


def test_a_seed_fixes_the_table_whatever_its_length(simulation):
    long = simulation.table().spectra
    np.testing.assert_array_equal(simulate(40).table().spectra, long[:40])
    assert not np.isin(simulate(40, seed=1).table().spectra, long).all()


def test_noise_has_the_stated_size_and_changes_nothing_else(simulation):
    clean = simulation.table()
    assert (simulate(1100, noise=30).table().spectra - clean.spectra).std() == pytest.approx(
        30e-6, rel=0.02
    )
    noisy = simulate(1100, snr=7).table()
    temperature, radius, mass, star = clean.labels(SYSTEM).T
    height = 3.607e3 * temperature / (24.79 * mass / radius**2)
    error = 2 * radius * 7.1492e7 * 5 * height / (star * 6.957e8) ** 2 / 7
    np.testing.assert_allclose(noisy.columns["noise_ppm"], 1e6 * error, rtol=0.02)
    spread = ((noisy.spectra - clean.spectra) / error[:, None]).std(0)
    assert np.median(spread) == pytest.approx(1, abs=0.05)
    assert spread[-1] > 3 * spread[1]


def test_clouds_only_hide_more():
    cloudy = simulate(50, clouds=True, gases="H2O,so2:-6:-5,K").table()
    clear = simulate(parameters=cloudy.columns[[*SYSTEM, "log_H2O", "log_SO2", "log_K"]]).table()
    assert cloudy.columns["log_SO2"].between(-6, -5).all()
    # The deck's cubic weights overshoot a little where the air below it is opaque already.
    assert (cloudy.spectra >= clear.spectra - 0.002 * np.ptp(clear.spectra, 1, keepdims=True)).all()
    assert np.median(np.ptp(cloudy.spectra, axis=1) / np.ptp(clear.spectra, axis=1)) < 0.98


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "npz"])
def test_every_format_reads_back(simulation, tmp_path, ending):
    simulation.write(tmp_path / f"t.{ending}")
    found, table = read_table(tmp_path / f"t.{ending}"), simulation.table()
    np.testing.assert_array_equal(found.spectra, table.spectra)
    np.testing.assert_array_equal(found.labels(SYSTEM), table.labels(SYSTEM))
    assert list(found.columns["planet"]) == list(table.columns["planet"])
    assert "R = 200 and 100-3000 K" in found.columns["opacity"].iloc[-1]


@pytest.mark.parametrize("ending", ["csv", "npz"])
def test_memory_does_not_grow_with_the_table(tmp_path, ending):
    def peak(count):
        simulation = simulate(count, gases="H2O")
        tracemalloc.start()
        simulation.write(tmp_path / f"t.{ending}")
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    assert peak(4000) > peak(30_000) / 1.5


def test_planets_without_a_spectrum_are_left_out_and_counted(saved, tmp_path):
    simulation = simulate(20, planets=saved(PLANETS), gases="H2O")
    assert sum("Left out 1 of 4 planets" in note for note in simulation.notes) == 3
    simulation.write(tmp_path / "t.csv")
    assert set(pd.read_csv(tmp_path / "t.csv")["planet"]) == {"'=warm"}


@pytest.mark.parametrize(
    "text",
    [
        "Planet Name;Star Radius [Rs];Planet Radius [Rjup];Planet Mass [Mjup];"
        "Planet Temperature [K]\nb;1;1,0;1;1244,8",
        "Name,PLANET_RADIUS,Planet Mass,star_radius,star_temperature,planet_distance\n"
        "b,1,1,1,5772,0.05",
        "planet_ID,star_radius_m,star_temperature,planet_mass_kg,planet_distance,"
        "planet_surface_gravity\nb,6.957e8,5772,1.898e27,0.05,24.786",
    ],
)
def test_each_kind_of_planet_list(saved, text):
    planets = read_planets(saved(text))
    assert planets["planet"].item() == "b"
    np.testing.assert_allclose(planets[SYSTEM], [[1244.8, 1, 1, 1]], rtol=2e-4)


def test_parameters_can_take_their_systems_from_a_list(saved, model):
    table = simulate(
        parameters=saved("planet,LOG_h2o\n=WARM,-3\n", "p.csv"), planets=saved(PLANETS)
    ).table()
    expected = model(dict(zip(SYSTEM, [1130, 1.27, 0.28, 0.94], strict=True)) | {"log_H2O": -3})
    np.testing.assert_allclose(table.spectra[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLANETS, "row 5: planet_mass is blank"),
        (PLANETS.replace(",,", ",1,"), "row 3: this planet is outside the opacities' 100-3000 K"),
        (PLANETS + "Mean,1,1,1,1", "looks like a summary"),
        (PLANETS.replace("star_radius", "rs"), "no column star_radius"),
        (PLANETS.replace("planet,", "H2O,"), "give H2O as log_H2O"),
        (",".join(SYSTEM) + ",cloud_cover\n900,1,1,1,0.5", "nothing without log_cloud_pressure"),
        (",".join(SYSTEM) + ",log_XY\n900,1,1,1,-3", "no opacity for 'XY'"),
    ],
)
def test_bad_parameters_are_placed(saved, text, message):
    with pytest.raises(InputError, match=message):
        simulate(parameters=saved(text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": None}, "either"),
        ({"n": 0}, "from 1 to"),
        ({"noise": -1}, "noise must"),
        ({"gases": "H2O:1e-9:1e-3"}, "log10"),
        ({"gases": "H2O:-3"}, "H2O:-9:-3"),
        ({"bins": pd.DataFrame({"wavelength": [500, 600, 700]})}, "Check their unit"),
        ({"bins": pd.DataFrame({"wave": [1, 2, 3], "dwave": 0.1})}, "width, half_width"),
        ({"planets": population(3).assign(star_radius=1e-3)}, "Were Earths meant"),
    ],
)
def test_bad_requests_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"n": 5} | arguments)


@pytest.mark.parametrize(
    "text",
    [
        "wavelength_um,full_width_um\n1.5,1\n3.5,1\n2.5,1",
        "Wavelength (nm);Half width\n1500;500\n2500;500\n3500;500",
        "low,high\n1,2\n2,3\n3,4",
        "wavelength\n1.5\n2.5\n3.5",
        "lambda\n1,5\n2,5\n3,5",
    ],
)
def test_bins_as_people_give_them(saved, text):
    bins = read_bins(saved(text))
    np.testing.assert_allclose([bins.low, bins.high], [[1, 2, 3], [2, 3, 4]])


def test_bins_beyond_the_opacities_are_dropped_and_counted():
    bins = pd.DataFrame({"wavelength": [0.1, 1, 2, 3, 20], "width": 0.05})
    simulation = simulate(2, bins=bins, gases="H2O")
    assert simulation.table().axis.centres.tolist() == [1, 2, 3]
    assert any("Dropped 2 of 5 bins" in note for note in simulation.notes)


@pytest.mark.parametrize("year", [2022, 2023])
def test_challenge_folders_are_matched_by_planet(tmp_path, year):
    ids = ["2", "10", "13"] if year == 2022 else ["train2", "train10", "train13"]
    order = slice(None, None, -1 if year == 2022 else 1)
    spectra = np.array([[0.01], [0.02], [3.2]]) + 1e-4 * ARIEL.centres
    with h5py.File(tmp_path / "SpectralData.hdf5", "w") as file:
        for name, spectrum in zip(ids, spectra, strict=True):
            file[f"Planet_{name}/instrument_wlgrid"] = ARIEL.centres[order]
            file[f"Planet_{name}/instrument_spectrum"] = spectrum[order]
    systems = {
        "planet_ID": ids,
        "star_radius_m": np.array([1, 2, 3]) * 6.957e8,
        "star_temperature": 5772,
    }
    systems |= {
        "planet_mass_kg": 1.898e27,
        "planet_distance": 0.05,
        "planet_surface_gravity": 24.786,
    }
    pd.DataFrame(systems)[::-1].to_csv(tmp_path / "AuxillaryTable.csv", index=False)
    labels = {"planet_ID": ids, "planet_temp": [900, 1000, 1100], "log_CO": -4, "log_CH4": -5}
    labels |= {"planet_radius": 1.1} if year == 2023 else {}
    (tmp_path / "Ground Truth Package").mkdir()
    pd.DataFrame(labels).iloc[[1, 2, 0]].to_csv(
        tmp_path / "Ground Truth Package/FM_Parameter_Table.csv"
    )

    table = read_table(tmp_path)
    np.testing.assert_array_equal(table.spectra, spectra)
    radius = 1.1 if year == 2023 else 1
    found = table.labels(["temperature", "log_CH4", "star_radius", "planet_radius"])
    np.testing.assert_allclose(found[:2], [[900, -5, 1, radius], [1000, -5, 2, radius]], rtol=1e-3)
    assert np.isnan(found[2, :2]).all()
    assert table.notes[0].endswith(f"planet {ids[2]}")


def test_bins_and_population_resemble_ariels(real_data):
    published = read_bins(real_data / "transit/ariel_52_bins.csv")
    np.testing.assert_allclose([ARIEL.low, ARIEL.high], [published.low, published.high], atol=1e-7)
    targets = read_planets(*sorted((real_data / "transit").glob("Ariel_MCS_*.csv")))
    quantiles = [planets[SYSTEM].quantile([0.1, 0.5, 0.9]) for planets in (population(), targets)]
    np.testing.assert_allclose(*quantiles, rtol=0.25)


@pytest.mark.parametrize(("opacity", "limit"), [(None, 0.06), ("transit/opacity/ariel52", 0.03)])
def test_the_challenges_spectra_can_be_fitted(real_data, opacity, limit):
    from challenge_fits import best_fits

    fits = best_fits(real_data / "transit/ariel_challenge", opacity and real_data / opacity, 25)
    assert fits["residual"].median() < limit
    assert fits["temperature / equilibrium"].median() == pytest.approx(1, abs=0.1)
