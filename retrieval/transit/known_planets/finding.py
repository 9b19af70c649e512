"""Looking a planet up."""

import difflib
import gzip
import json
import math
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from retrieval.support import constants
from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.transit.known_planets.spelling import spelling_key

# The archive's upper limits are not marked in our source. A planet without a giant's radius in
# Jupiters, and denser than this in g/cm^3, very likely has one for its mass.
_SMALLEST_GIANT, _DOUBTFUL_DENSITY = 0.65, 15.0


class KnownPlanet(NamedTuple):
    """A catalogue's values, or None where it has none.

    Attributes:
        name: the archive's.
        star_radius: in Suns.
        planet_mass: in Jupiters.
        planet_radius: in Jupiters.
        star_temperature: in K.
        equilibrium_temperature: in K, with no albedo, and the heat spread over the whole planet.
        source: where they come from and any doubt about the mass, in sentences for the user.
    """

    name: str
    star_radius: float | None
    planet_mass: float | None
    planet_radius: float | None
    star_temperature: float | None
    equilibrium_temperature: float | None
    source: str


@cache
def _catalogue() -> dict[str, Any]:
    return json.loads(gzip.decompress((files(__package__) / "data/planets.json.gz").read_bytes()))


def find_planet(name: str) -> KnownPlanet:
    """By its name or an alias, however spelt, or by the name of a star that has only one.

    Example:
        >>> find_planet("wasp39b")[:4]
        ('WASP-39 b', 0.939, 0.281, 1.279)
    """
    catalogue = _catalogue()
    meant = [name] if name in catalogue["planets"] else catalogue["keys"].get(spelling_key(name))
    if not meant:
        raise InputError(f"The catalogue has no planet named '{name}'.{_hint(spelling_key(name))}")
    if len(meant) > 1:
        raise InputError(f"Which planet do you mean by '{name}'? The choices: {listing(meant)}.")
    star_radius, mass, radius, star_temperature, temperature, least = catalogue["planets"][meant[0]]
    source = f"From the NASA Exoplanet Archive of {catalogue['date']}, without error bars."
    source += _doubt(mass, radius, least)
    return KnownPlanet(meant[0], star_radius, mass, radius, star_temperature, temperature, source)


def _hint(key: str) -> str:
    keys = _catalogue()["keys"]
    # With a wrong letter, the star's own planets are the likeliest.
    same_star = key[-1:].isalpha() and key[:-1] in keys
    near = [key[:-1]] if same_star else difflib.get_close_matches(key, keys, 4, 0.75)
    names = dict.fromkeys(name for one in near for name in keys[one])
    return f" The nearest names: {listing(names, 8)}." if names else ""


def _doubt(mass: float | None, radius: float | None, least: bool) -> str:
    if mass and least:
        return " The mass is a minimum, M sin i."
    if not (mass and radius and radius < _SMALLEST_GIANT):
        return ""
    if (density := density_of(mass, radius)) > _DOUBTFUL_DENSITY:
        return f" The mass may be an upper limit: it makes a density of {density:.0f} g/cm^3."
    return ""


def density_of(mass: float, radius: float) -> float:
    """In g/cm^3, from Jupiters."""
    volume = 4 / 3 * math.pi * (radius * constants.JUPITER_RADIUS) ** 3
    return mass * constants.JUPITER_MASS / volume / 1000
