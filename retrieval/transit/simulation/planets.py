"""Planets to simulate: a statistical population, or a user's list."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.challenge import equilibrium_temperature, read_systems
from retrieval.tables.formats import read_sheet
from retrieval.tables.sheets import Sheet, refuse_summary
from retrieval.transit.forward.atmosphere import SYSTEM, radius_ratio

# Round statistics of the Ariel target list of 2024 (Edwards & Tinetti 2022), in the order of
# SYSTEM. Each class has its share, medians, scatter in dex, and the correlations of temperature
# with the star's radius and of the planet's radius with its mass.
_CLASSES = (
    (0.13, (700, 0.21, 0.02, 0.66), (0.19, 0.17, 0.35, 0.21), 0.6, 0.9),  # sub-Neptunes
    (0.19, (1080, 0.5, 0.09, 1.0), (0.19, 0.13, 0.24, 0.14), 0.7, 0.9),  # Neptunes and Saturns
    (0.68, (1600, 1.28, 1.1, 1.5), (0.13, 0.1, 0.15, 0.16), 0.7, 0.1),  # Jupiters
)
_JUPITERS_DENSITY = 1.24  # g/cm^3
# Each column as this product names it, then as the Ariel target list does.
_NAMES = {
    "planet": ("planet", "planet name", "planet_id", "name", "id"),
    "temperature": ("temperature", "planet temperature [k]", "equilibrium_temperature"),
    "planet_radius": ("planet_radius", "planet radius [rjup]"),
    "planet_mass": ("planet_mass", "planet mass [mjup]"),
    "star_radius": ("star_radius", "star radius [rs]"),
}
HEADER_NAMES = [*_NAMES["planet_radius"], *_NAMES["temperature"], "planet_mass_kg"]


def population(count: int = 5900, seed: int = 0) -> pd.DataFrame:
    """Made-up planets that resemble Ariel's targets; the paper has 5900 of those.

    Returns:
        ``planet``, ``temperature``, ``planet_radius``, ``planet_mass`` and ``star_radius``.
    """
    random = np.random.default_rng(seed)
    weights, *statistics = map(np.array, zip(*_CLASSES, strict=True))
    kind = random.choice(len(weights), count, p=weights)
    medians, scatter, *correlations = (statistic[kind] for statistic in statistics)
    normal = random.standard_normal((4, count))
    for (leader, follower), correlation in zip(((0, 3), (1, 2)), correlations, strict=True):
        normal[follower] = (
            correlation * normal[leader] + np.sqrt(1 - correlation**2) * normal[follower]
        )
    planets = pd.DataFrame((medians * 10 ** (scatter * normal.T)).round(5), columns=SYSTEM)
    planets.insert(0, "planet", [f"synthetic-{seed}-{number + 1}" for number in range(count)])
    return planets


def read_planets(*sources: pd.DataFrame | PathLike) -> pd.DataFrame:
    """The columns of :func:`population` from one list or several, with NaN for what is blank.

    A list is Ariel's target list, the challenge's AuxillaryTable.csv, or has those columns itself.
    In place of ``temperature`` it may have ``star_temperature`` and ``planet_distance`` in au.
    """
    lists: list[pd.DataFrame] = []
    for source in sources:
        sheet = read_sheet(source, HEADER_NAMES)
        planets = systems_in(sheet)
        require_columns(sheet, planets, SYSTEM)
        refuse_earth_units(sheet, planets)
        if "planet" not in planets:
            planets["planet"] = (sum(len(each) for each in lists) + planets.index + 1).astype(str)
        lists.append(planets[list(_NAMES)])
    return pd.concat(lists, ignore_index=True)


def systems_in(sheet: Sheet) -> pd.DataFrame:
    """Those of a planet's columns that the sheet has."""
    refuse_summary(sheet.text(0)[-1], sheet.place(-1))
    planets = read_systems(sheet) if sheet.find("planet_mass_kg") else pd.DataFrame()
    for column, names in _NAMES.items():
        if name := sheet.find(*names):
            planets[column] = sheet.text(name) if column == "planet" else sheet.numbers(name)
    orbit = sheet.find("planet_distance", "semi_major_axis")
    if "temperature" not in planets and orbit and "star_radius" in planets:
        planets["temperature"] = equilibrium_temperature(
            sheet.numbers("star_temperature"), planets["star_radius"], sheet.numbers(orbit)
        )
    return planets


def require_columns(sheet: Sheet, found: pd.DataFrame, names: Sequence[str]) -> None:
    if missing := [name for name in names if name not in found]:
        raise InputError(
            f"{sheet.source} has no column {listing(missing)}. It needs temperature (K), "
            "planet_radius and planet_mass (Jupiters) and star_radius (Suns), but has "
            f"{listing(sheet.header)}."
        )


def refuse_earth_units(sheet: Sheet, planets: pd.DataFrame) -> None:
    """Refuse a list if most of it could not be in Jupiters. A few odd candidates are usual."""
    radius, mass = planets["planet_radius"], planets["planet_mass"]
    density = _JUPITERS_DENSITY * mass / radius**3
    depth = radius_ratio(radius, planets["star_radius"]) ** 2
    # The largest planets known have 2.1 Jupiter radii, and the deepest transit of a dwarf is 17%.
    is_odd = ((radius > 2.3) & (mass > 1)) | (depth > 0.25) | (mass > 80)
    is_odd |= (density < 0.003) | ((density > 40) & (radius < 0.6))
    is_odd &= (radius > 0) & (mass > 0)
    if 2 * is_odd.sum() > density.count():
        row = int(is_odd.argmax())
        raise InputError(
            f"{sheet.place(row)}: a planet of {radius[row]:g} Jupiter radii and {mass[row]:g} "
            f"Jupiter masses has a density of {density[row]:.3g} g/cm^3 and a transit depth of "
            f"{depth[row]:.1%}. Were Earths meant? A Jupiter is 11.21 Earths in radius and 317.8 "
            "in mass."
        )
