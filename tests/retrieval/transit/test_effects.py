"""Profiles, limbs, the cloud band and H-, each against its source's own formula or figures."""

import numpy as np
import pandas as pd
import pytest

from retrieval import InputError, transit
from retrieval.transit import ARIEL, TabulatedProfile
from retrieval.transit.forward import choices
from retrieval.transit.forward.anion import photodetachment
from retrieval.transit.forward.chemistry import FreeChemistry
from retrieval.transit.forward.profiles import Guillot, MadhusudhanSeager

LOGS = np.linspace(1, -10, 45)


def test_guillots_profile_is_his_equation_29(planet):
    values = planet | {"log_kappa": -2.0, "log_gamma": -0.4, "internal_temperature": 300.0}
    gravity = 24.79 * planet["planet_mass"] / planet["planet_radius"] ** 2
    tau, gamma, irradiation = 1e-3 * 1e5 * 10**LOGS / gravity, 10**-0.4, 2**0.5 * 1130
    decay = (gamma / 3**0.5 - 1 / (gamma * 3**0.5)) * np.exp(-gamma * tau * 3**0.5)
    fourth = 0.75 * 300**4 * (2 / 3 + tau)
    fourth += 0.75 * irradiation**4 / 4 * (2 / 3 + 1 / (gamma * 3**0.5) + decay)
    np.testing.assert_allclose(Guillot().temperatures(values, LOGS), fourth**0.25, rtol=1e-3)


@pytest.mark.parametrize("second", [-5.0, -1.0])
def test_madhusudhan_and_seagers_layers_obey_their_equations(second):
    values = {"temperature": 1200.0, "alpha_1": 0.6, "alpha_2": 0.9}
    values |= {"log_pressure_1": -2.5, "log_pressure_2": second, "log_pressure_3": 0.0}
    kelvins = pd.Series(np.array(MadhusudhanSeager().temperatures(values, LOGS)), LOGS)
    assert kelvins[-3] == pytest.approx(1200)
    assert kelvins[1] == kelvins[0]
    upper = 0.6 * np.sqrt(kelvins[-2.5:-7] - kelvins[-7]) / np.log(10)
    np.testing.assert_allclose(upper, upper.index + 7, atol=1e-3)
    lower = kelvins[0:-2.5]
    assert np.ptp(lower - (np.log(10) * (lower.index - second) / 0.9) ** 2) < 0.01


def test_a_users_profile_is_read_and_gives_the_same_spectrum(model, planet, tmp_path):
    kelvins = 1130 * 10 ** (0.05 * (LOGS.clip(-6, 0) + 3))
    frame = pd.DataFrame({"Pressure (bar)": 10**LOGS, "Temperature (K)": kelvins})
    frame.to_csv(path := tmp_path / "profile.csv", sep=";", decimal=",", index=False)
    own = model.recomposed(ARIEL, choices.components_from_options(str(path), None, None, None))
    expected = model(planet | {"log_H2O": -3, "temperature_gradient": 0.05})
    del planet["temperature"]
    assert np.ptp(own(planet | {"log_H2O": -3}) - expected) < 1e-6
    frame.assign(**{"Pressure (bar)": 1e5 * 10**LOGS}).to_csv(path, index=False)
    with pytest.raises(InputError, match="Are they in Pa"):
        TabulatedProfile.read(path)


def test_two_limbs_are_the_mean_of_two_planets(model, planet):
    planet |= {"log_H2O": -3.5, "log_cloud_pressure": -2.0}
    both = model.recomposed(ARIEL, "limbs")(
        planet | {"evening_warming": 300, "evening_clearing": 2}
    )
    each = model(planet | {"temperature": [980, 1280], "log_cloud_pressure": [-3, -1]})
    np.testing.assert_allclose(both, each.mean(0), rtol=1e-6)


def test_a_cloud_band_and_the_anion_absorb_where_they_should(model, planet):
    model, planet = model.recomposed(ARIEL, "cloud-band,h-minus"), planet | {"log_haze": -20}
    clear = model(planet)
    band = model(planet | {"log_band": -23, "band_centre": 3.1, "band_width": 0.1}) - clear
    assert ARIEL.centres[(band + clear).argmax()] == pytest.approx(3.1, abs=0.1)
    assert band[ARIEL.centres < 1.7].max() < 1e-7
    anion = model(planet | {"log_H_minus": -8}) - clear
    assert anion[ARIEL.low > 1.65].max() < 1e-8 < 1e-3 < anion[ARIEL.high < 1.4].min()
    # Wishart (1979) gives a peak of 3.99e-17 cm^2 at 0.85 µm.
    assert photodetachment(np.float32(0.85)) == pytest.approx(39.9, rel=0.01)


def test_solar_gases_give_a_solar_metallicity_and_ratio():
    # With He/H2 = 0.17, all the carbon is in CO and the rest of the oxygen is in H2O.
    carbon, oxygen = 2 / 1.17 * 2.88e-4, 2 / 1.17 * 4.90e-4
    values = {"log_CO": np.log10(carbon), "log_H2O": np.log10(oxygen - carbon), "log_Na": -3}
    found = FreeChemistry(("H2O", "CO", "Na")).derived(values, 1000.0)
    assert found == pytest.approx({"log_metallicity": 0, "c_to_o": 0.588}, abs=0.003)


@pytest.mark.parametrize("name", [*choices.PROFILES, *choices.CHEMISTRIES, *choices.EFFECTS])
def test_every_choice_can_be_written_down_and_read_back(name):
    for component in choices.components_of(name, star_temperature=4800):
        document = choices.component_document(component)
        assert vars(choices.component_from(document)) == vars(component)


def test_all_effects_together_are_simulated():
    names = "guillot,equilibrium," + ",".join(choices.EFFECTS)
    table = transit.simulate(300, gases="H2O,SO2", components=names, bins=ARIEL[::4]).table()
    drawn = "log_gamma c_to_o log_SO2 cloud_cover band_width spot_cover evening_warming log_H_minus"
    assert (table.columns[drawn.split()].std() > 0).all()
    assert "log_H2O" not in table.columns
    assert ((table.spectra > 0) & (table.spectra < 1)).all()
