"""The folders of the Ariel data challenges of 2022 and 2023 (Changeat & Yip 2023)."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from retrieval.support import constants
from retrieval.support.errors import InputError
from retrieval.support.files import HDF5_DAMAGE, check_readable, check_size
from retrieval.support.names import listing
from retrieval.tables.formats import read_sheet
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import Table, keys

_SPECTRA = "SpectralData.hdf5"
_SYSTEMS = "AuxillaryTable.csv"
_LABELS = Path("Ground Truth Package", "FM_Parameter_Table.csv")


def is_challenge(path: Path) -> bool:
    """A folder above one counts too, so that the error can point to it."""
    return path.name == _SPECTRA or (path / _SPECTRA).exists() or any(path.glob(f"*/{_SPECTRA}"))


def read_observed(path: Path, *parts: str) -> tuple[pd.DataFrame, np.ndarray, list[np.ndarray]]:
    """Each planet's name and system, the wavelengths, and (planets, bins) for each of ``parts``.

    A part is "spectrum" or "noise". It is NaN for a planet that lacks it on those wavelengths.
    """
    folder = path if path.is_dir() else path.parent
    if not (folder / _SPECTRA).exists():
        inner = listing(file.parent for file in sorted(folder.glob(f"*/{_SPECTRA}")))
        raise InputError(
            f"{folder} is a folder without the Ariel challenge's {_SPECTRA}. Folders in it that "
            f"have one: {inner}."
        )
    planets, wavelengths, arrays = _read_spectra(folder / _SPECTRA, parts)
    columns = pd.DataFrame({"planet": planets}, index=keys(pd.Series(planets)))
    if (folder / _SYSTEMS).exists():
        sheet = read_sheet(folder / _SYSTEMS, ["planet_ID"])
        systems = read_systems(sheet).rename(columns={"temperature": "equilibrium_temperature"})
        columns = columns.join(_by_planet(systems, sheet))
    return columns, wavelengths, arrays


def read_challenge(path: Path) -> Table:
    """The spectra, with each planet's system and any labels under this product's names."""
    columns, wavelengths, (spectra,) = read_observed(path, "spectrum")
    folder, ids = path if path.is_dir() else path.parent, columns.index
    if (lacking := np.isnan(spectra).any(1)).any():
        raise InputError(
            f"{folder / _SPECTRA} has no whole spectrum on the others' wavelengths for planet "
            f"{listing(columns['planet'][lacking])}."
        )
    corrupt = ~((spectra > 0) & (spectra < 1)).all(1)
    if (folder / _LABELS).exists():
        sheet = read_sheet(folder / _LABELS, ["planet_ID"])
        names = [name for name in sheet.header if name.startswith(("planet_", "log_"))]
        labels = pd.DataFrame({name: sheet.numbers(name) for name in names if name != "planet_ID"})
        if "planet_temp" in labels:
            labels.insert(0, "temperature", labels["planet_temp"])
        labels = _by_planet(labels, sheet).reindex(ids)
        labels.loc[corrupt] = np.nan
        columns = columns.assign(**labels)
    table = Table.from_arrays(spectra, wavelengths, columns, unit="µm", source=str(folder))
    if not corrupt.any():
        return table
    note = "Depths outside 0 to 1, so corrupt and never trained on: planet "
    return replace(table, notes=(note + listing(columns["planet"][corrupt]),))


def read_systems(sheet: Sheet) -> pd.DataFrame:
    """An AuxillaryTable.csv in Jupiters and Suns, with the equilibrium ``temperature``."""
    mass, star_radius = sheet.numbers("planet_mass_kg"), sheet.numbers("star_radius_m")
    # The spectra fit the radius that gravity gives. 2022's planet_radius_m is 2.2% smaller, and
    # 2023 has none.
    with np.errstate(all="ignore"):
        radius = np.sqrt(
            constants.GRAVITATIONAL_CONSTANT * mass / sheet.numbers("planet_surface_gravity")
        )
    star_radius = star_radius / constants.SUN_RADIUS
    columns = {
        "planet_radius": radius / constants.JUPITER_RADIUS,
        "planet_mass": mass / constants.JUPITER_MASS,
        "star_radius": star_radius,
        "temperature": equilibrium_temperature(
            sheet.numbers("star_temperature"), star_radius, sheet.numbers("planet_distance")
        ),
    }
    return pd.DataFrame(columns)


def equilibrium_temperature(
    star_temperature: np.ndarray, star_radius: np.ndarray, distance: np.ndarray
) -> np.ndarray:
    """T* sqrt(R* / 2a), with R* in Suns and a in au: no albedo, and heat spread evenly."""
    with np.errstate(all="ignore"):
        ratio = star_radius * constants.SUN_RADIUS / (distance * constants.ASTRONOMICAL_UNIT)
        return star_temperature * np.sqrt(ratio / 2)


def _by_planet(frame: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    index = pd.Index(keys(pd.Series(sheet.text("planet_ID"))))
    if index.has_duplicates:
        raise InputError(f"{sheet.source} lists planet {index[index.duplicated()][0]} twice.")
    return frame.set_axis(index)


def _read_spectra(
    file: Path, parts: Sequence[str]
) -> tuple[list[str], np.ndarray, list[np.ndarray]]:
    import h5py

    def ascending(group: h5py.Group) -> np.ndarray:
        vectors = [group.get(f"instrument_{part}") for part in ("wlgrid", *parts)]
        check_size(file, len(names) * sum(getattr(vector, "nbytes", 0) for vector in vectors))
        with suppress(LookupError, TypeError, ValueError):
            rows = np.array([vector[()] for vector in vectors], float)
            return rows[:, rows[0].argsort()]
        return np.empty((1, 0))

    check_readable(file)
    try:
        with h5py.File(file) as groups:
            names = [name for name in groups if name.startswith("Planet_")]
            names.sort(key=lambda name: (len(name), name))  # 2 before 10
            planets = [ascending(groups[name]) for name in names]
    except InputError:
        raise
    except (AttributeError, *HDF5_DAMAGE) as error:
        raise InputError(f"{file} does not hold the Ariel challenge's spectra: {error}") from error
    if not (sizes := Counter(rows.shape for rows in planets if rows.size)):
        raise InputError(f"{file} has no planet with instrument_{' and instrument_'.join(parts)}.")
    ((shape, _),) = sizes.most_common(1)
    stacked = np.array(
        [rows if rows.shape == shape else np.full(shape, np.nan) for rows in planets]
    )
    wavelengths = np.nanmedian(stacked[:, 0], axis=0)
    stacked[~np.isclose(stacked[:, 0], wavelengths, rtol=1e-4).all(1)] = np.nan
    planet_ids = [name.removeprefix("Planet_") for name in names]
    return planet_ids, wavelengths, list(stacked.swapaxes(0, 1)[1:])
