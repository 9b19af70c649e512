import pytest

from retrieval.support.errors import InputError
from retrieval.transit.known_planets import find_planet
from retrieval.transit.known_planets.finding import _catalogue

SPELLINGS = {
    "WASP-39 b": [
        "wasp39b",
        "WASP 39 b",
        "Wasp-39B",
        "WASP-039b",
        " wasp_39_b ",
        "WASP\u201339\xa0b",
    ],
    "WASP-3 b": ["wasp3b", "WASP-03 b", "WASP-3"],
    "K2-18 b": ["K2-18b", "k2 18 b", "k218b"],
    "K2-181 b": ["K2-181b", "k2181b"],
    "HD 209458 b": ["HD209458b", "HD-209458"],
    "HAT-P-18 b": ["HAT-P-18", "hatp18b"],
    "HATS-18 b": ["hats18b"],
    "GJ 1214 b": ["Gliese 1214 b", "Gl1214b"],
    "Gliese 12 b": ["GJ 12 b"],
    "TRAPPIST-1 e": ["TRAPPIST1e"],
    "55 Cnc e": ["55 Cancri e", "55cnce", "55 Cnc A e"],
    "pi Men c": ["π Mensae c", "HD 39091 c"],
    "LTT 1445 A b": ["LTT 1445Ab", "LTT 1445 b"],
    "WASP-11 b": ["HAT-P-10b"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_usual_spellings(name):
    assert {find_planet(spelling).name for spelling in SPELLINGS[name]} == {name}


def test_no_planet_is_taken_for_another():
    names = list(_catalogue()["planets"])
    assert len(names) > 6000
    assert [find_planet(name.upper().replace("-", " ")).name for name in names] == names


@pytest.mark.parametrize(
    ("name", "star_radius", "mass", "radius", "mass_tolerance"),
    [
        ("WASP-39b", 0.939, 0.281, 1.279, 0.01),
        ("K2-18b", 0.411, 0.0281, 0.211, 0.01),
        # For these, the archive's default masses are from other papers.
        ("WASP-107b", 0.66, 0.12, 0.94, 0.15),
        ("HAT-P-18b", 0.749, 0.197, 0.995, 0.15),
        ("WASP-17b", 1.583, 0.477, 1.932, 0.65),
    ],
)
def test_values_are_near_the_published_ones(name, star_radius, mass, radius, mass_tolerance):
    planet = find_planet(name)
    assert (planet.star_radius, planet.planet_radius) == pytest.approx((star_radius, radius), 0.06)
    assert planet.planet_mass == pytest.approx(mass, mass_tolerance)


def test_temperatures_and_source():
    planet = find_planet("WASP-39 b")
    assert planet.star_temperature == pytest.approx(5450, abs=100)
    assert planet.equilibrium_temperature == pytest.approx(1150, abs=50)
    assert planet.source == "From the NASA Exoplanet Archive of 2026-10-18, without error bars."


def test_missing_and_doubtful_values():
    assert find_planet("TOI-700 d").planet_mass is None
    assert find_planet("Proxima Centauri b").planet_radius is None
    assert "M sin i" in find_planet("Proxima Centauri b").source
    assert "upper limit" in find_planet("Kepler-62 e").source


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("K2-18", "Which planet.*K2-18 b, K2-18 c"),
        ("WASP-94b", "Which planet.*WASP-94 A b, WASP-94 B b"),
        ("WASP-39 c", r"nearest names: WASP-39 b\."),
        ("WSAP-39b", "nearest names: WASP-39 b"),
        ("", r"no planet named ''\.$"),
    ],
)
def test_an_unclear_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        find_planet(name)
