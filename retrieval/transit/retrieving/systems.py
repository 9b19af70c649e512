"""The user's measurements of a planet and its star: whether they can be true, and their priors."""

from typing import Any, NamedTuple

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.transit.forward.priors import Fixed, Normal, Prior, Uniform
from retrieval.transit.known_planets import find_planet
from retrieval.transit.known_planets.finding import density_of

EARTH_MASSES_PER_JUPITER, _EARTH_RADII_PER_JUPITER = 317.83, 11.209
# In Jupiters: deuterium burns above the first mass and hydrogen above the second.
HEAVIEST_PLANET, _HEAVIEST_BROWN_DWARF = 13.0, 85.0
_SMALLEST_BROWN_DWARF, _LARGEST_PLANET = 0.65, 3.0
# In g/cm^3. Pure iron at 30 Earth masses has about 30.
_DENSEST_PLANET = 40.0


class System(NamedTuple):
    """In Suns, Jupiters and K, with a note of what came from the catalogue."""

    star_radius: float
    planet_mass: float
    planet_radius: float
    star_temperature: float | None
    notes: tuple[str, ...]


def system_of(
    planet: str | None,
    star_radius: float | None,
    planet_mass: float | None,
    planet_radius: float | None,
    star_temperature: float | None,
) -> System:
    """The given values, and the others from the catalogue. An impossible system is refused."""
    units = {"star_radius": "Suns", "planet_mass": "Jupiters", "planet_radius": "Jupiters"}
    units["star_temperature"] = "K"
    values: dict[str, Any] = dict(
        zip(units, (star_radius, planet_mass, planet_radius, star_temperature), strict=True)
    )
    notes, advice = [], "or --planet with its name"
    if planet is not None:
        known = find_planet(planet)
        taken = {name: getattr(known, name) for name in units if values[name] is None}
        values |= taken
        said = [
            f"{name.replace('_', ' ')} {value:g} {units[name]}"
            for name, value in taken.items()
            if value is not None
        ]
        notes = [f"Taken for {known.name}: {listing(said)}. {known.source}"]
        advice = f"which the catalogue lacks for {known.name}"
    if missing := [name for name in list(units)[:3] if values[name] is None]:
        options = listing("--" + name.replace("_", "-") for name in missing)
        raise InputError(f"Give {options}, {advice}.")
    _refuse_impossible(values["planet_mass"], values["planet_radius"])
    return System(**values, notes=tuple(notes))


def system_priors(
    star_radius: float,
    planet_mass: float,
    planet_radius: float,
    star_radius_error: float | None,
    planet_mass_error: float | None,
) -> dict[str, Prior]:
    """In Suns and Jupiters. The mass and the star's radius are fitted only if they have errors."""
    priors = {
        "planet_radius": Uniform(0.4 * planet_radius, 1.6 * planet_radius),
        "planet_mass": _measured("planet mass", planet_mass, planet_mass_error),
        "star_radius": _measured("star radius", star_radius, star_radius_error),
    }
    _refuse_impossible(planet_mass, planet_radius)
    return priors


def _measured(name: str, value: float, error: float | None) -> Prior:
    if not 0 < value < np.inf or not 0 <= (error or 0) < np.inf:
        raise InputError(f"The {name} and its error must be positive numbers.")
    return Normal(value, error) if error else Fixed(value)


def _refuse_impossible(mass: float, radius: float) -> None:
    _measured("planet mass", mass, None)
    _measured("planet radius", radius, None)
    if radius > _LARGEST_PLANET:
        raise InputError(
            f"No planet has a radius of {radius:g} Jupiters. Is it in Earths? That would be "
            f"{radius / _EARTH_RADII_PER_JUPITER:.3g} Jupiters."
        )
    density = density_of(mass, radius)
    too_dense = density > _DENSEST_PLANET and radius < _SMALLEST_BROWN_DWARF
    if too_dense or mass > _HEAVIEST_BROWN_DWARF:
        raise InputError(
            f"No planet has a mass of {mass:g} and a radius of {radius:g} Jupiters, which make a "
            f"density of {density:,.0f} g/cm^3. Is the mass in Earths? That would be "
            f"{mass / EARTH_MASSES_PER_JUPITER:.3g} Jupiters."
        )
