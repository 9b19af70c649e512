"""Many planets' spectra, with their errors and their systems."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.axes import Axis, Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.tables.challenge import is_challenge, read_observed
from retrieval.tables.channels import FEWEST_CHANNELS
from retrieval.tables.sheets import Sheet
from retrieval.transit.bins import bins_of
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.observations import Observation
from retrieval.transit.observations.columns import names_a_spectrum
from retrieval.transit.observations.converting import (
    Options,
    convert_wavelengths,
    depths_to_fractions,
)
from retrieval.transit.observations.points import read_points
from retrieval.transit.observations.screening import check_values, usable_rows, without_failed_fits
from retrieval.transit.observations.units import as_fraction, depth_unit, depth_unit_in, spelled
from retrieval.transit.observations.wide import read_rows, read_wide
from retrieval.transit.simulation.planets import HEADER_NAMES, systems_in

SYSTEM = ("star_radius", "planet_mass", "planet_radius")
UNCERTAIN = ("star_radius_error", "planet_mass_error")
MOST_PLANETS, MOST_BINS = 10_000, 2000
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
        depth: (planets, bins) as fractions, and NaN where a planet has no usable point.
        error: likewise.
        grids: (bins,) where planets have bins of their own, the number of each bin's set.
    """

    planets: pd.DataFrame
    bins: Bins
    depth: np.ndarray
    error: np.ndarray
    notes: tuple[str, ...] = ()
    grids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.planets)

    def take(self, rows: np.ndarray | slice) -> "Catalogue":
        planets = self.planets.iloc[rows].reset_index(drop=True)
        return replace(self, planets=planets, depth=self.depth[rows], error=self.error[rows])

    def bins_of_planet(self, row: int) -> np.ndarray:
        """Booleans for the bins that it was observed in, usably or not."""
        if self.grids is None:
            return np.ones(len(self.bins), bool)
        return np.asarray(self.grids == self.grids[np.isnan(self.depth[row]).argmin()])

    def observation(self, row: int) -> Observation:
        """Its usable points, screened as :func:`retrieval.transit.read_observation` does."""
        points = {"wavelength": self.bins.centres, "width": self.bins.widths}
        points |= {"depth": self.depth[row], "error": self.error[row]}
        rows = pd.DataFrame(points).dropna().assign(instrument="", order="")
        count = int(self.bins_of_planet(row).sum())
        if 2 * (missing := count - len(rows)) > count:
            raise InputError(f"{missing} of its {count} bins lack a depth or an error.")
        depth = rows["depth"].to_numpy()
        if not (np.abs(depth) < 1).all():
            raise InputError(
                f"Its depth reaches {np.abs(depth).max():.3g}, and a transit's is below 1."
            )
        radii = self.planets[["planet_radius", "star_radius"]].iloc[row]
        ratio = np.median(depth) / radius_ratio(*radii) ** 2
        if not 1 / _DEPTH_FACTOR < ratio < _DEPTH_FACTOR:
            raise InputError(f"Its depth is {ratio:.3g} times what its radius and its star's give.")
        check_values(rows, "Its spectrum", lambda n: f"At {self.bins.centres[n]:.4g} µm")
        rows, _ = without_failed_fits(rows)
        return Observation.from_arrays(*(rows[name].to_numpy() for name in points))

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
    if not isinstance(source, pd.DataFrame) and (
        is_challenge(path := Path(source)) or path.is_dir()
    ):
        planets, centres, (depth, error) = read_observed(path, "spectrum", "noise")
        found = _in_fractions(planets, bins_of(Axis(centres, "µm")), depth, error, "", str(source))
    else:
        sheet = read_rows(
            source if isinstance(source, pd.DataFrame) else Path(source), HEADER_NAMES
        )
        if names_a_spectrum(sheet.header):
            found = _by_point(sheet)
        else:
            found = _in_fractions(_systems(sheet), *read_wide(sheet), sheet.source)
    if len(found) > MOST_PLANETS or (found.grids is None and len(found.bins) > MOST_BINS):
        raise InputError(f"A survey takes up to {MOST_PLANETS:,} planets on {MOST_BINS:,} bins.")
    planets = found.planets.reset_index(drop=True)
    planets["planet"] = _unique(planets["planet"].tolist())
    notes = [f"Data: {len(found)} planets on {len(found.bins)} bins.", *found.notes]
    own = np.array([found.bins_of_planet(row) for row in range(len(found))])
    if (gaps := np.isnan(found.depth + found.error) & own).any():
        lacking = listing(planets["planet"][gaps.any(1)], 5)
        notes.append(f"Bins without a usable point: {gaps.sum()}, of planet {lacking}.")
    return replace(found, planets=planets, notes=(" ".join(notes),))


def _unique(names: list[str]) -> list[str]:
    """A repeated name gets the lowest number that makes it no other planet's."""
    taken = set(names)
    unique: dict[str, None] = {}
    for name in names:
        if name in unique:
            name = next(new for n in count(2) if (new := f"{name} #{n}") not in taken)
            taken.add(name)
        unique[name] = None
    return list(unique)


def _in_fractions(
    planets: pd.DataFrame,
    bins: Bins,
    depth: np.ndarray,
    error: np.ndarray,
    error_unit: str,
    source: str,
) -> Catalogue:
    unit = _unit(planets, pd.DataFrame(depth).median(axis=1).to_numpy(), "", source)
    notes = [f"Depths {spelled(unit)}."]
    if error_unit:
        notes.append("Every bin of a planet has the same error, its noise_ppm.")
    depth, error = as_fraction(depth, unit), as_fraction(error, error_unit or unit)
    return Catalogue(planets, bins, depth, error, tuple(notes))


def _unit(planets: pd.DataFrame, levels: np.ndarray, stated: str, source: str) -> str:
    """The unit of the middle planet's median depth, so that a few corrupt ones do not decide."""
    if missing := [column for column in SYSTEM if column not in planets]:
        raise InputError(
            f"{source} gives no {listing(missing)}. Planets are in Jupiters and stars in Suns; a "
            "challenge folder has them in AuxillaryTable.csv."
        )
    expected = radius_ratio(planets["planet_radius"], planets["star_radius"]).to_numpy() ** 2
    with np.errstate(all="ignore"):
        ratios = (as_fraction(levels, stated) if stated else levels) / expected
    if not len(known := np.flatnonzero(np.isfinite(ratios))):
        raise InputError(f"No planet of {source} has both a spectrum and its radii.")
    middle = known[ratios[known].argsort()[len(known) // 2]]
    try:
        return depth_unit(levels[[middle]], stated, expected[middle], source)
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


def _by_point(sheet: Sheet) -> Catalogue:
    """The steps of :func:`retrieval.transit.read_observation`, on all planets at once."""
    names = sheet.text(sheet.find("planet", "planet_id", "name") or "planet")
    planets = _systems(sheet).assign(planet=names).groupby("planet", sort=False).first()
    rows, columns, notes = read_points(sheet)
    if (rows.groupby(np.array(names))["instrument"].nunique() > 1).any():
        notes.append("No offset between instruments is fitted.")
    rows["planet"] = names
    # Wavelengths that agree to six figures are one bin, whatever their unit.
    rows["bin"] = np.log(rows["wavelength"].where(rows["wavelength"] > 0)).round(6)
    observed = rows["planet"][rows["bin"].notna()].nunique()
    is_common = 2 * rows.groupby("bin")["planet"].transform("nunique") > observed
    # A planet with points at wavelengths that most others lack keeps all its bins to itself.
    apart = rows["planet"].isin(rows["planet"][~is_common & rows["bin"].notna()])
    rows["grid"] = pd.factorize(rows["planet"].where(apart), use_na_sentinel=False)[0]
    rows["bin"] = rows.groupby(["grid", "bin"]).ngroup()
    # Points that are left out still tell where their neighbours' bins end.
    placed = rows.dropna(subset=["bin", *rows.columns.intersection(["width"])])
    rows, dropped = usable_rows(rows, sheet)
    if (wrong := rows.duplicated(["planet", "bin"]) | rows["bin"].isna()).any():
        raise InputError(
            f"{sheet.place(wrong.idxmax())}: the wavelength is repeated or impossible."
        )
    placed = pd.concat([rows, placed[~placed["bin"].isin(rows["bin"])]])
    if rows["bin"].nunique() * len(planets) > MOST_PLANETS * MOST_BINS:
        raise InputError(f"The planets of {sheet.source} have too many different bins. Split it.")
    grids, options = [], Options("", "", "", "", usual_widths="full")
    for _, own in placed.groupby("grid"):
        grid = own.groupby("bin").median(numeric_only=True)
        grid = grid.join(own.groupby("bin")[["instrument", "order"]].first())
        if len(grid) >= FEWEST_CHANNELS:
            notes.append(convert_wavelengths(grid, columns, sheet.remarks, options, sheet.source))
            grids.append(grid)
    if not grids:
        raise InputError(f"No planet of {sheet.source} has {FEWEST_CHANNELS} usable points.")
    grid, notes = pd.concat(grids).sort_values("wavelength"), list(dict.fromkeys(notes))
    stated = "ratio" if "ratio" in columns else depth_unit_in(columns["depth"])
    levels = rows.groupby("planet")["depth"].median().reindex(planets.index).to_numpy()
    depths_to_fractions(rows, columns, unit := _unit(planets, levels, stated, sheet.source))
    depth, error = (
        rows.pivot(index="planet", columns="bin", values=name).reindex(
            planets.index, columns=grid.index
        )
        for name in ("depth", "error")
    )
    bins = Bins.from_centres(grid["wavelength"].to_numpy(), grid["width"].to_numpy())
    notes += [f"Depths {spelled(unit)}.", *dropped]
    sets = grid["grid"].to_numpy() if len(grids) > 1 else None
    arrays = depth.to_numpy(), error.to_numpy()
    return Catalogue(planets.reset_index(), bins, *arrays, tuple(notes), sets)
