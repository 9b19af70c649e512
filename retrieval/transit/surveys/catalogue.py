"""Many planets' spectra on common bins, with their errors and their systems."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.axes import Axis, Bins, unit_in
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.challenge import is_challenge, read_observed
from retrieval.tables.channels import find_channels
from retrieval.tables.columns import role_of
from retrieval.tables.formats import read_sheet
from retrieval.tables.sheets import Sheet
from retrieval.transit.bins import bins_of
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.observations import Observation
from retrieval.transit.observations.units import as_fraction, depth_unit
from retrieval.transit.simulation.planets import HEADER_NAMES, systems_in

SYSTEM = ("star_radius", "planet_mass", "planet_radius")
UNCERTAIN = ("star_radius_error", "planet_mass_error")
MOST_PLANETS, MOST_BINS = 10_000, 2000
_ERROR = re.compile(r"(error|err|sigma|noise|uncertainty)[ _]*(?=\d)", re.IGNORECASE)
# All planets must have the same free parameters, so one without an error gets this share.
_LEAST_ERROR = 1e-4
# The puffiest atmospheres nearly triple the depth that the radius alone gives.
_DEPTH_FACTOR = 4.0


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A survey's input. Nothing about a single planet is checked until it is asked for.

    Attributes:
        planets: ``planet``, a name of its own; ``star_radius``, ``planet_mass`` and
            ``planet_radius``; perhaps ``star_radius_error``, ``planet_mass_error`` and
            ``equilibrium_temperature``.
        depth: (planets, bins) as fractions.
        error: (planets, bins).
    """

    planets: pd.DataFrame
    bins: Bins
    depth: np.ndarray
    error: np.ndarray
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.planets)

    def take(self, rows: np.ndarray | slice) -> "Catalogue":
        planets = self.planets.iloc[rows].reset_index(drop=True)
        return Catalogue(planets, self.bins, self.depth[rows], self.error[rows], self.notes)

    def observation(self, row: int) -> Observation:
        depth, error = self.depth[row], self.error[row]
        if missing := np.isnan(depth + error).sum():
            raise InputError(f"{missing} of its {len(depth)} bins lack a depth or an error.")
        if not (np.abs(depth) < 1).all():
            raise InputError(
                f"Its depth reaches {np.abs(depth).max():.3g}, and a transit's is below 1."
            )
        radii = self.planets[["planet_radius", "star_radius"]].iloc[row]
        ratio = np.median(depth) / radius_ratio(*radii) ** 2
        if not 1 / _DEPTH_FACTOR < ratio < _DEPTH_FACTOR:
            raise InputError(f"Its depth is {ratio:.3g} times what its radius and its star's give.")
        return Observation.from_arrays(self.bins.centres, self.bins.widths, depth, error)

    def system(self, row: int) -> dict[str, float]:
        """As the arguments of :func:`retrieval.transit.retrieve`."""
        values = {name: float(self.planets[name].iloc[row]) for name in SYSTEM}
        if missing := [name for name, value in values.items() if not value > 0]:
            raise InputError(f"It has no positive {listing(missing)}.")
        for name in (name for name in UNCERTAIN if name in self.planets):
            least = _LEAST_ERROR * values[name.removesuffix("_error")]
            values[name] = float(np.fmax(abs(self.planets[name].iloc[row]), least))
        return values


def read_catalogue(source: Catalogue | pd.DataFrame | PathLike) -> Catalogue:
    """From an Ariel challenge folder, or a table with a row for each planet or for each point."""
    if isinstance(source, Catalogue):
        return source
    errors_are_ppm = False
    if not isinstance(source, pd.DataFrame) and is_challenge(Path(source)):
        name = str(source)
        planets, centres, (depth, error) = read_observed(Path(source), "spectrum", "noise")
        bins = bins_of(Axis(centres, "µm"))
    else:
        sheet = read_sheet(source, HEADER_NAMES)
        name = sheet.source
        if "wavelength" in map(role_of, sheet.header):
            planets, bins, depth, error = _by_point(sheet)
        else:
            planets, bins, depth, error = _by_planet(sheet)
            errors_are_ppm = not any(map(_ERROR.match, sheet.header))
    if missing := [column for column in SYSTEM if column not in planets]:
        raise InputError(
            f"{name} gives no {listing(missing)}. Planets are in Jupiters and stars in Suns; a "
            "challenge folder has them in AuxillaryTable.csv."
        )
    if len(planets) > MOST_PLANETS or len(bins) > MOST_BINS:
        raise InputError(f"A survey takes up to {MOST_PLANETS:,} planets on {MOST_BINS:,} bins.")
    planets = planets.reset_index(drop=True)
    repeat = planets.groupby("planet").cumcount()
    planets["planet"] = planets["planet"].where(
        repeat == 0, planets["planet"] + " #" + (repeat + 1).astype(str)
    )
    unit = _unit(planets, depth, name)
    notes = [f"Data: {len(planets)} planets on {len(bins)} bins, depths as {unit}."]
    if errors_are_ppm:
        notes.append("Every bin of a planet has the same error, its noise_ppm.")
    error = as_fraction(error, "ppm" if errors_are_ppm else unit)
    return Catalogue(planets, bins, as_fraction(depth, unit), error, tuple(notes))


def _unit(planets: pd.DataFrame, depth: np.ndarray, source: str) -> str:
    """That of the middle planet, so that a few corrupt ones do not decide."""
    expected = radius_ratio(planets["planet_radius"], planets["star_radius"]).to_numpy() ** 2
    with np.errstate(all="ignore"):
        ratios = pd.DataFrame(depth).median(axis=1).to_numpy() / expected
    if not len(known := np.flatnonzero(np.isfinite(ratios))):
        raise InputError(f"No planet of {source} has both a spectrum and its radii.")
    middle = known[ratios[known].argsort()[len(known) // 2]]
    try:
        return depth_unit(ratios[[middle]] * expected[middle], "", expected[middle], source)
    except InputError:
        raise InputError(
            f"The depths of {source} are {ratios[middle]:.3g} times what the radii give. They must "
            "be fractions, percent or ppm, with planets in Jupiters and stars in Suns."
        ) from None


def _systems(sheet: Sheet) -> pd.DataFrame:
    planets = systems_in(sheet).rename(columns={"temperature": "equilibrium_temperature"})
    planets = planets.reindex(range(len(sheet.lines)))
    for name in filter(sheet.find, UNCERTAIN):
        planets[name] = sheet.numbers(name)
    if "planet" not in planets:
        planets["planet"] = (planets.index + 1).astype(str)
    return planets


def _by_planet(sheet: Sheet) -> tuple[pd.DataFrame, Bins, np.ndarray, np.ndarray]:
    def ascending(names: list[str]) -> tuple[Axis, np.ndarray] | None:
        if not (found := find_channels(names)):
            return None
        order = found[0].centres.argsort()
        axis = Axis(found[0].centres[order], found[0].unit)
        return axis, sheet.matrix(found[0].positions[order].tolist())

    depths = ascending(["" if _ERROR.match(name) else name for name in sheet.header])
    errors = ascending(
        [_ERROR.sub("", name) if _ERROR.match(name) else "" for name in sheet.header]
    )
    if depths is None:
        raise InputError(
            f"{sheet.source} needs a column for each bin, named by its wavelength in µm, or the "
            f"columns wavelength, depth and error. It has {listing(sheet.header)}."
        )
    axis, depth = depths
    if (np.diff(axis.centres) == 0).any():
        raise InputError(f"{sheet.source} has two columns for one wavelength. Keep one.")
    if errors is not None and np.array_equal(errors[0].centres, axis.centres):
        error = errors[1]
    elif not any(map(_ERROR.match, sheet.header)) and sheet.find("noise_ppm"):
        error = sheet.numbers("noise_ppm")[:, None] * np.ones(len(axis))
    else:
        raise InputError(
            f"{sheet.source} needs each bin's error, in a column like error_{axis.centres[0]:g}, "
            "or one for all bins in noise_ppm."
        )
    return _systems(sheet), bins_of(axis), depth, error


def _by_point(sheet: Sheet) -> tuple[pd.DataFrame, Bins, np.ndarray, np.ndarray]:
    def micrometres(name: str, unit: str) -> np.ndarray:
        return Axis(sheet.numbers(name), unit_in(name) or unit).in_unit("µm").centres

    wavelength = next(name for name in sheet.header if role_of(name) == "wavelength")
    names = sheet.text(sheet.find("planet", "planet_id", "name") or "planet")
    points = pd.DataFrame({"planet": names, "centre": micrometres(wavelength, "").round(6)})
    points["depth"], points["error"] = sheet.numbers("depth"), sheet.numbers("error")
    if (wrong := points.duplicated(["planet", "centre"]) | ~(points["centre"] > 0)).any():
        raise InputError(
            f"{sheet.place(int(wrong.argmax()))}: the wavelength is missing or repeated."
        )
    counts = points["centre"].value_counts().sort_index()
    common = counts.index[counts > points["planet"].nunique() / 2]
    if len(common) < 3:
        raise InputError(f"The planets of {sheet.source} are not on common wavelengths.")
    planets = _systems(sheet).assign(planet=names).groupby("planet", sort=False).first()
    depth, error = (
        points.pivot(index="planet", columns="centre", values=name).loc[planets.index, common]
        for name in ("depth", "error")
    )
    bins = bins_of(Axis(common.to_numpy(), "µm"))
    if width := sheet.find("width", "width_um", "width_nm"):
        widths = pd.Series(micrometres(width, unit_in(wavelength))).groupby(points["centre"])
        bins = Bins.from_centres(common, widths.median()[common].to_numpy())
    return planets.reset_index(), bins, depth.to_numpy(), error.to_numpy()
