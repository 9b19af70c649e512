import jax
import numpy as np
import pytest
from astropy import units
from astropy.modeling.models import BlackBody

from retrieval.axes import Bins
from retrieval.transit import ForwardModel
from retrieval.transit.forward.spots import SpottedStar

MICRONS = np.array([0.45, 0.7, 1.05, 1.4, 1.65, 4.0, 10.0])
QUIET = {"star_radius": 0.7, "spot_cover": 0.0, "facula_cover": 0.0}
QUIET |= {"spot_cooling": 0.2, "facula_warming": 0.05}


def contamination(temperature, microns=MICRONS, **values):
    star = SpottedStar(temperature).prepared((), Bins.from_centres(microns, microns / 30))
    return np.asarray(jax.jit(SpottedStar.contamination)(star, QUIET | values), float)


def test_beyond_the_table_the_contrasts_are_those_of_blackbodies():
    spot, quiet, facula = (BlackBody(t * units.K)(MICRONS * units.um) for t in (8e3, 1e4, 1.05e4))
    expected = quiet / (0.7 * quiet + 0.1 * spot + 0.2 * facula) - 1
    found = contamination(1e4, spot_cover=0.1, facula_cover=0.2)
    np.testing.assert_allclose(found, expected.value, atol=1e-6)


@pytest.mark.parametrize("temperature", [3000, 4000, 5800])
def test_a_spot_obeys_stefans_law(temperature):
    microns = np.geomspace(0.2, 50, 400)
    deepening = contamination(temperature, microns, spot_cover=0.5, spot_cooling=0.1)
    contrast = 2 / (1 + deepening) - 1
    star = SpottedStar().prepared((), Bins.from_centres(microns))
    fluxes = np.exp(jax.jit(star._log_fluxes)(np.array([temperature], "f4"))[0]) / microns**4
    assert np.average(contrast, weights=fluxes) == pytest.approx(0.9**4, rel=0.01)


def test_spots_deepen_the_blue_most_and_faculae_do_the_opposite():
    spots, faculae = contamination(4800, spot_cover=0.1), contamination(4800, facula_cover=0.1)
    assert 0.1 / 0.9 > spots[0] > spots[2] > spots[-1] > 0
    assert faculae[0] < faculae[2] < faculae[-1] < 0


def test_an_m_dwarfs_spots_mimic_water():
    _, _, before, water, after, _, _ = contamination(3200, spot_cover=0.1)
    assert water > max(before, after)


def test_the_temperature_is_by_default_a_dwarfs():
    np.testing.assert_allclose(
        contamination(None, spot_cover=0.1), contamination(4500, spot_cover=0.1), rtol=1e-4
    )


def test_finite_with_its_gradient_at_the_extremes():
    star = SpottedStar(1500.0).prepared((), Bins.from_centres([0.1, 0.3, 1, 100], 0.01))
    values = dict.fromkeys(QUIET, 0.5)
    value, slopes = jax.jit(jax.value_and_grad(lambda v: star.contamination(v).sum()))(values)
    assert np.isfinite([value, *slopes.values()]).all()


def test_in_a_model(planet):
    model = ForwardModel.build(Bins.from_centres(MICRONS, 1e-3), ["H2O"], components="spots")
    planet |= {"star_radius": 0.7, "log_H2O": -4, "spot_cooling": 0.2}
    quiet, spotted = model(planet | {"spot_cover": [0, 0.1]})
    assert "spot_cover" not in model.composition.required
    np.testing.assert_allclose(spotted / quiet - 1, contamination(None, spot_cover=0.1), rtol=0.05)
