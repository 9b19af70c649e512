"""Tables of many planets, and lists of planets."""

import numpy as np
import pandas as pd
import pytest

from retrieval import InputError, read_table, write_table
from retrieval.transit import read_observation, read_planets
from retrieval.transit.surveys.catalogue import read_catalogue

W = np.linspace(1, 2.1, 12)
D = 0.0193 + 1e-4 * np.sin(9 * W)
SYSTEM = {"star_radius": 0.94, "planet_mass": 0.28, "planet_radius": 1.27}
PLAIN = {"wavelength": W, "depth": D, "error": 5e-5}
WIDE = pd.DataFrame([{"planet": "a", **SYSTEM}]).assign(
    **{f"error_{w:g}": 5e-5 for w in W}, **{f"{w:g}": d for w, d in zip(W, D, strict=True)}
)


def points(*planets):
    frames = (pd.DataFrame(SYSTEM | own).assign(planet=f"p{n}") for n, own in enumerate(planets))
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(
    "columns",
    [
        PLAIN | {"width": 0.1, "flag": np.arange(12) == 4},
        PLAIN | {"half_width": 0.02},
        PLAIN | {"full_width": 0.03, "depth": np.where(W[3] == W, np.nan, D)},
        PLAIN | {"width": 0.05, "error": np.where(W[3] == W, 1e-9, 5e-5)},
        {"wl_min": W - 0.01, "wl_max": W + 0.01, "depth (%)": 100 * D, "error (ppm)": 50},
        {"wave": 1e3 * W, "rp/rs": D**0.5, "err_low": -1e-4, "err_high": 2e-4},
        {"wavenumber": 1e4 / W, "transit_depth": 1e6 * D, "uncertainty": 50},
    ],
    ids=range(7),
)
def test_a_survey_reads_a_planet_as_a_retrieval_does(columns):
    alone = read_observation(points(columns), star_radius=0.94, planet_radius=1.27)
    found = read_catalogue(points(columns, columns)).observation(1)
    pd.testing.assert_frame_equal(found.frame(), alone.frame())


def test_a_flag_or_an_extra_wavelength_concerns_one_planet_only():
    flagged = PLAIN | {"flag": 1 * (W[4] == W)}
    longer = {"wavelength": [*W, 3.6, 4.5], "depth": [*D, 0.02, 0.02], "error": 5e-5}
    catalogue = read_catalogue(points(flagged, longer))
    np.testing.assert_allclose(catalogue.observation(0).depth, np.delete(D, 4))
    np.testing.assert_allclose(catalogue.observation(1).depth, longer["depth"])
    np.testing.assert_allclose(catalogue.observation(0).bins.widths, 0.1)
    with pytest.raises(InputError, match="several planets"):
        read_observation(points(PLAIN, PLAIN))


def test_a_faulty_planet_is_refused_alone():
    faulty = [PLAIN | {"error": 5e-5 * (W > 1)}, PLAIN | {"flag": 1 * (W > 1.25)}]
    catalogue = read_catalogue(points(PLAIN, *faulty))
    assert len(catalogue.observation(0)) == 12
    for row, message in ((1, "At 1 µm: the error must be positive"), (2, "9 of its 12 bins lack")):
        with pytest.raises(InputError, match=message):
            catalogue.observation(row)


def test_repeated_names_never_become_another_planets():
    names = ["a", "a", "a #2", "a", "a #2"]
    found = read_catalogue(WIDE.loc[[0] * 5].assign(planet=names)).planets["planet"]
    assert found.tolist() == ["a", "a #3", "a #2", "a #4", "a #2 #2"]


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "npz"])
def test_a_simulated_row_is_an_observation(tmp_path, ending):
    table = read_table(WIDE.assign(**{f"width_{w:g}": 0.02 for w in W}))
    write_table(table, path := tmp_path / f"one.{ending}")
    expected = np.broadcast_arrays(W, 0.02, D, 5e-5)
    for found in (read_observation(path), read_catalogue(path).observation(0)):
        np.testing.assert_allclose(found.frame().T, expected)
    write_table(table.take([0, 0]), path)
    with pytest.raises(InputError, match=r"2 planets\. Keep one row"):
        read_observation(path)


def test_one_error_for_all_bins_is_in_ppm_whatever_the_depths_are_in():
    table = WIDE.filter(regex="^(?!error)").assign(noise_ppm=50)
    np.testing.assert_allclose(read_observation(table).error, 5e-5)
    with pytest.raises(InputError, match="needs each bin's error"):
        read_observation(table.drop(columns="noise_ppm"))


@pytest.mark.parametrize(
    ("star", "mass", "radius"),
    [(0.41, 8.6, 2.6), (0.12, 1.4, 1.1), (0.41, 8.6, 0.23), (0.95, 0.027, 2.6), (1, 300, 1.2)],
)
def test_a_list_in_earths_is_refused_and_one_odd_candidate_is_not(star, mass, radius):
    odd = {"star_radius": star, "planet_mass": mass, "planet_radius": radius}
    with pytest.raises(InputError, match="Were Earths meant"):
        read_planets(pd.DataFrame([odd, odd, SYSTEM]).assign(temperature=900))
    assert len(read_planets(pd.DataFrame([odd, SYSTEM, SYSTEM]).assign(temperature=900))) == 3
