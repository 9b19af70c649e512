import chex
import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from astropy import constants
from astropy import units as u
from astropy.modeling.models import BlackBody
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.line_forests import BANDS
from benchmarks.sloping import SlopingChemistry
from retrieval import InputError
from retrieval.transit import ARIEL, Bins, ForwardModel, simulate
from retrieval.transit.forward.stars import BlackbodyStar, WhiteStar
from retrieval.transit.opacities import builtin

K, AMU, GM = constants.k_B.value, constants.u.value, constants.GM_jup.value
R_JUP, R_SUN = constants.R_jup.value, constants.R_sun.value
MASSES = {"H2O": 18.015, "CO2": 44.009, "CH4": 16.043, "CO": 28.010, "NH3": 17.031}
AIR = (2.016 + 0.17 * 4.0026) / 1.17


def line_by_line(planet, folder, profile=None, slope=0.0):
    """Depths on Ariel's bins by brute force: 300 shells, every wavelength, no k-distribution.

    ``profile`` gives kelvins from log10 bar. Each gas goes as the pressure to the ``slope``.
    """
    levels, radius = np.geomspace(1e6, 1, 301), planet["planet_radius"] * R_JUP
    pressure = np.sqrt(levels[1:] * levels[:-1])
    temperature = (
        profile(np.log10(pressure) - 5) if profile else np.full(300, planet["temperature"])
    )
    ratios = {gas: 10 ** planet[f"log_{gas}"] * (pressure / 100) ** slope for gas in BANDS}
    rest = 1 - sum(ratios.values())
    molecule = AMU * (rest * AIR + sum(ratios[gas] * MASSES[gas] for gas in BANDS))
    density = pressure / (K * temperature)
    steps = K * temperature * -np.diff(np.log(levels)) / (GM * planet["planet_mass"] * molecule)
    edges = 1 / (1 / radius - np.append(0, steps.cumsum()))

    def hats(wanted, nodes):
        return np.transpose([np.interp(wanted, nodes, unit) for unit in np.eye(len(nodes))])

    sigma = 0
    for gas, ratio in ratios.items():
        with h5py.File(folder / f"{gas}.h5") as file:
            wavelength = 1e4 / file["bin_edges"][()]
            by_pressure = hats(np.log(pressure), np.log(1e5 * file["p"][()]))
            weights = by_pressure[:, :, None] * hats(temperature, file["t"][()])[:, None]
            sigma += 1e-4 * ratio[:, None] * np.tensordot(weights, file["xsecarr"][()])
    angstrom = 1e4 * wavelength
    scattering = 8.14e-13 / angstrom**4 + 1.28e-6 / angstrom**6 + 0.17 * 5.484e-14 / angstrom**4
    sigma += 1e-4 * np.outer(rest / 1.17, scattering)
    for pair, share in (("H2-H2", 1), ("H2-He", 0.17)):
        grid, nodes, values = builtin.collision_table(pair)
        pairs = [np.interp(wavelength, grid, column, left=0) for column in values.T]
        sigma += (
            1e-10
            * share
            * ((rest / 1.17) ** 2 * density)[:, None]
            * (hats(temperature, nodes) @ pairs)
        )
    impact = (edges[1:] + edges[:-1]) / 2
    chords = 2 * np.diff(np.sqrt((edges**2 - impact[:, None] ** 2).clip(0)))
    area = radius**2 + np.diff(edges**2) @ -np.expm1(-(chords * density) @ sigma)
    inside = (ARIEL.low[:, None] < wavelength) & (wavelength < ARIEL.high[:, None])
    return (
        (inside * wavelength) @ area / (inside @ wavelength) / (planet["star_radius"] * R_SUN) ** 2
    )


def assert_agree(ours, theirs):
    difference = (ours - theirs) / np.ptp(theirs)
    assert difference.std() < 0.01
    assert abs(difference.mean()) < 0.02


@pytest.fixture(scope="module")
def cases(forests):
    simulation = simulate(6, opacity=forests, seed=3, paper=True)
    rows = simulation.rows(0).drop(columns="planet")[:6].to_dict("records")
    puffy = {"temperature": 900, "planet_radius": 1, "planet_mass": 0.06}
    return simulation.model, [*rows, rows[0] | puffy, rows[1] | {"log_H2O": -1, "log_CO": -1}]


def test_agrees_with_a_line_by_line_integration(cases, forests):
    model, planets = cases
    for planet in planets:
        assert_agree(model(planet), line_by_line(planet, forests))


def test_profiles_and_sloping_abundances_agree_with_it_too(cases, forests):
    model = cases[0].recomposed(ARIEL, [WhiteStar(), SlopingChemistry(slope=0.3)])
    for planet, gradient in zip(cases[1][:3], (0.08, -0.04, 0.05), strict=True):
        planet = planet | {"temperature": 900}

        def profile(logs, gradient=gradient):
            return 900 * 10 ** (gradient * (logs.clip(-6, 0) + 3))

        expected = line_by_line(planet, forests, profile, slope=0.3)
        assert_agree(model(planet | {"temperature_gradient": gradient}), expected)


def test_the_top_no_longer_matters_even_for_a_metal_rich_planet(model, planet):
    planet |= {"log_H2O": -1.2, "log_CO2": -2, "log_Na": -4}
    higher = ForwardModel.build(gases=model.gases, top=1e-12)(planet)
    assert np.std(higher - model(planet)) < 0.001 * np.ptp(higher)


def test_a_wide_bin_is_weighted_by_the_stars_photons(planet):
    planet |= {"log_H2O": -3.5}
    narrow, wide = Bins.from_centres(np.arange(1.01, 2, 0.02)), Bins.from_centres([1.5], 1.0)
    photons = BlackBody(5400 * u.K)(narrow.centres * u.um).value / narrow.centres
    depths = ForwardModel.build(narrow, ["H2O"])(planet)
    found = ForwardModel.build(wide, ["H2O"], components=[BlackbodyStar(5400)])(planet)
    assert found[0] == pytest.approx(np.average(depths, weights=photons), abs=5e-6)
    assert abs(found[0] - depths.mean()) > 30e-6


def test_agrees_with_taurex(cases, forests):
    pytest.importorskip("taurex")
    from benchmarks.taurex_peer import taurex_model

    (model, planets), taurex = cases, taurex_model(forests)
    for planet in planets[:6]:
        assert_agree(model(planet), taurex(planet))


def scale_height(planet):
    gravity = GM * planet["planet_mass"] / (planet["planet_radius"] * R_JUP) ** 2
    return K * planet["temperature"] / (AIR * AMU * gravity)


def altitude(depth, planet):
    """In scale heights above 10 bar."""
    radius = np.sqrt(depth) * planet["star_radius"] * R_SUN
    return (radius - planet["planet_radius"] * R_JUP) / scale_height(planet)


@pytest.mark.parametrize(("log_haze", "slope"), [(2.0, 0.0), (3.3, -4.0)])
def test_a_haze_gives_the_analytic_isothermal_radius(planet, log_haze, slope):
    """z = H (0.5772 + ln tau), for a thin atmosphere whose slant optical depth at 10 bar is tau."""
    planet |= {"planet_mass": 100, "log_haze": log_haze, "haze_slope": slope}
    bins = Bins.from_centres([0.5, 0.55, 0.6], 0.001)
    sigma = 10**log_haze * 6.19e-31 * (bins.centres / 0.35) ** slope
    chord = np.sqrt(2 * np.pi * planet["planet_radius"] * R_JUP * scale_height(planet))
    expected = np.euler_gamma + np.log(sigma * 1e6 / (K * planet["temperature"]) * chord)
    found = altitude(ForwardModel.build(bins, gases=[], top=1e-8)(planet), planet)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_high_deck_is_flat_at_its_pressure_and_partial_cover_is_a_mixture(model, planet):
    cloudy = planet | {"log_cloud_pressure": -4.0}
    jeans, climb = planet["planet_radius"] * R_JUP / scale_height(planet), np.log(1e5)
    np.testing.assert_allclose(
        altitude(model(cloudy), planet), climb / (1 - climb / jeans), atol=0.02
    )
    mixed = model(cloudy | {"cloud_cover": 0.3})
    np.testing.assert_allclose(mixed, 0.3 * model(cloudy) + 0.7 * model(planet), rtol=1e-6)
    np.testing.assert_allclose(model(planet | {"log_cloud_pressure": 2}), model(planet), rtol=1e-7)


@given(st.floats(300, 1900), st.floats(-9, -4), st.floats(-4, 1))
def test_more_absorber_or_heat_deepens_a_transit(model, temperature, log_water, log_cloud):
    planet = {"temperature": temperature, "planet_radius": 1, "planet_mass": 1, "star_radius": 1}
    planet |= {"log_H2O": log_water, "log_cloud_pressure": log_cloud}
    depth = model(planet)
    assert (depth > (R_JUP / R_SUN) ** 2).all()
    assert model(planet | {"log_H2O": log_water + 0.5}).mean() > depth.mean() * (1 - 1e-4)
    assert (model(planet | {"temperature": temperature + 100}) > depth).all()
    # The deck's cubic weights overshoot a little where the air below it is opaque already.
    height = 2 * depth.mean() / model.atmospheres(pd.DataFrame([planet])).jeans[0]
    assert (model(planet | {"log_cloud_pressure": log_cloud - 0.5}) > depth - 0.01 * height).all()


def test_a_retrievals_thick_layers_give_the_spectrum_of_thin_ones(planet):
    cloudy = planet | {"log_H2O": -3, "log_cloud_pressure": np.linspace(-5, 1, 40)}
    thick, thin = (ForwardModel.build(gases=["H2O"], layers=n)(cloudy) for n in (18, 64))
    assert (thick - thin).std(1).max() < 0.002 * np.ptp(thin[-1])


EVERYTHING = {"log_H2O": -2.0, "log_CO2": -4.0, "log_Na": -6.0, "log_cloud_pressure": -1.3}
EVERYTHING |= {
    "cloud_cover": 0.6,
    "log_haze": 1.0,
    "haze_slope": -5.0,
    "temperature_gradient": 0.03,
}


def test_gradients_match_finite_differences(x64, planet):
    model = ForwardModel.build(gases=["H2O", "CO2", "Na"])
    names, values = zip(*(planet | EVERYTHING).items(), strict=True)

    @jax.jit
    def depth(factors):
        return 1e3 * model.transit(dict(zip(names, factors * np.array(values), strict=True))).depth

    chex.assert_numerical_grads(depth, (np.ones(len(names)),), order=1, eps=1e-7, rtol=1e-4)


def test_jitted_vmapped_float32_matches_float64(model, planet):
    def jacobians(model):
        each = jax.jacrev(lambda parameters: model.transit(parameters).excess)
        batch = {name: np.array([1, 1.01]) * value for name, value in (planet | EVERYTHING).items()}
        return jax.tree.map(np.asarray, jax.jit(jax.vmap(each))(batch))

    single = jacobians(model)
    with jax.enable_x64(True):
        double = jacobians(ForwardModel.build(gases=model.gases))
    for name in double:
        np.testing.assert_allclose(
            single[name], double[name], atol=2e-3 * np.abs(double[name]).max() + 1e-12
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"planet_mass": 0.02}, "unbound"),
        ({"planet_mass": 1e-30}, "unbound"),
        ({"star_radius": 0.135}, "larger than its star"),
        ({"temperature": 3001}, "outside the opacities' 100-3000 K"),
        ({"temperature": 99}, "outside the opacities'"),
        ({"planet_radius": 0}, "not positive"),
        ({"log_H2O": np.nan}, "missing"),
        ({"log_H2O": 0}, "add up to 1"),
        ({"cloud_cover": 30}, "outside its range"),
        ({"haze_slope": np.inf}, "missing"),
    ],
)
def test_an_impossible_planet_is_an_error_or_marked_and_never_nan(model, planet, change, message):
    parameters = {name: float(value) for name, value in (planet | EVERYTHING | change).items()}
    with pytest.raises(InputError, match=message):
        model(parameters)
    gradient, transit = depth_gradient(parameters, model)
    assert not transit.valid
    assert not transit.depth.any()
    chex.assert_tree_all_finite(gradient)


@jax.jit
def depth_gradient(parameters, model):
    return jax.grad(lambda p: (jnp.sum((t := model.transit(p)).depth), t), has_aux=True)(parameters)


def test_a_misspelt_parameter_is_not_ignored(model, planet):
    with pytest.raises(InputError, match="Unknown: log_h20"):
        model(planet | {"log_h20": -3})


def test_many_fine_bins_average_to_the_coarse_ones(forests, planet):
    planet |= {"log_H2O": -3.5}
    coarse = Bins.from_centres(np.arange(1.05, 3, 0.1))
    fine = Bins.from_centres(np.arange(1.0005, 3, 0.001))
    wide, narrow = (ForwardModel.build(b, ["H2O"], forests)(planet) for b in (coarse, fine))
    assert_agree(narrow.reshape(20, 100).mean(1), wide)


def test_bins_beyond_the_opacities_are_refused():
    with pytest.raises(InputError, match=r"no data for the bins at 20\.0"):
        ForwardModel.build(Bins.from_centres([1, 2, 20], 0.1))
