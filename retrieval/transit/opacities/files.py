"""Opacity files: TauREx's, petitRADTRANS's and NEMESIS's tables, and POSEIDON's database."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import HDF5_DAMAGE
from retrieval.transit.bins import ARIEL
from retrieval.transit.gases import Species, species_in
from retrieval.transit.opacities.ktables import GasTable

ENDINGS = (".h5", ".hdf5", ".kta")
_NEMESIS_GASES = {
    1: "H2O", 2: "CO2", 5: "CO", 6: "CH4", 9: "SO2", 11: "NH3", 19: "OCS", 23: "HCN", 26: "C2H2",
    36: "H2S", 60: "Na", 61: "K",
}  # fmt: skip
_CM2_PER_UNIT = {"cm2": 1.0, "cm2/molecule": 1.0, "m2": 1e4, "m2/molecule": 1e4}
# ExoMol and petitRADTRANS name a file for its isotopologue, line list and resolving power.
_LINE_LIST = re.compile(r"__(.+?)(?:__|\.)")


class Entry(NamedTuple):
    """A table that is not open yet: its file, its species, and its group if it shares the file."""

    path: Path
    species: Species
    group: str = ""


class _Contents(NamedTuple):
    """A table as its file has it. ``read`` is :attr:`GasTable.read`, on grids in any order."""

    bins: Bins
    temperatures: np.ndarray
    pressures: np.ndarray
    weights: np.ndarray
    read: Callable[[slice], np.ndarray]


def entries_in(path: Path) -> list[Entry]:
    """The tables in a file, from its header alone. A file of something else has none."""
    with _explained(path):
        if _is_nemesis(path):
            gas, isotope = np.memmap(path, "<i4", "r", shape=10)[8:].tolist()
            stated = species_in(_NEMESIS_GASES.get(gas, ""))
            # NEMESIS's isotope 0 is the natural mixture, and 1 the main isotopologue.
            if stated and isotope > 1:
                stated = stated._replace(variant=f"{stated.formula} isotopologue {isotope}")
        else:
            with h5py.File(path) as file:
                if "kcoeff" not in file and "xsecarr" not in file:
                    groups = {
                        name: species_in(name) for name in file if f"{name}/log(sigma)" in file
                    }
                    return [Entry(path, kind, name) for name, kind in groups.items() if kind]
                stated = species_in(_text(file["mol_name"][()])) if "mol_name" in file else None
        named = species_in(path.name)
        # Only the file's name gives the isotopologue and the charge.
        if named and (named.variant or named.natural):
            return [Entry(path, named)]
        if not (species := stated or named):
            raise ValueError("it names no gas: begin its name with the formula, as in H2O.kta")
        return [Entry(path, species)]


def open_table(path: Path) -> GasTable:
    """Read the grids of a file that holds one table, and leave its values on disk."""
    entries = entries_in(path)
    if len(entries) != 1:
        raise InputError(f"{path} holds {len(entries)} opacity tables, not one.")
    return open_entry(entries[0])


def open_entry(entry: Entry) -> GasTable:
    """Read and check a table's grids, put them in ascending order, and leave its values on disk."""
    path = entry.path
    with _explained(path):
        if entry.group:
            contents = _open_poseidon(path, entry.group)
        else:
            contents = _open_kta(path) if _is_nemesis(path) else _open_hdf5(path)
        bins, temperatures, pressures, weights, read = contents
        grids = temperatures, pressures, weights, bins.low
        if len(temperatures) < 2 or not all((np.isfinite(g) & (g > 0)).all() for g in grids):
            raise ValueError("its grids must be positive, with at least two temperatures")
    by_temperature, by_pressure = temperatures.argsort(), pressures.argsort()

    def read_checked(which: slice) -> np.ndarray:
        with _explained(path):
            values = read(which)[:, by_temperature[:, None], by_pressure]
            if not np.isfinite(values).all():
                raise ValueError("some of its values are NaN or infinite")
        return values.clip(0)

    if line_list := _LINE_LIST.search(path.name):
        source = f"{line_list[1]} in {path.name}"
    else:
        source = f"{path.absolute().parent.name}/{path.name}"
    status = path.stat()
    return GasTable(
        entry.species.variant or entry.species.formula,
        source,
        bins,
        temperatures[by_temperature].astype(float),
        pressures[by_pressure].astype(float),
        weights,
        read_checked,
        identity=f"{path.resolve()} {entry.group} {status.st_size} {status.st_mtime_ns}",
    )


def _is_nemesis(path: Path) -> bool:
    return path.suffix.lower() == ".kta"


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except HDF5_DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is no TauREx, petitRADTRANS, POSEIDON or NEMESIS opacity table "
            f"({error})."
        ) from error


def _open_hdf5(path: Path) -> _Contents:
    with h5py.File(path) as file:
        name = "kcoeff" if "kcoeff" in file else "xsecarr"
        shape = file[name].shape
        weights = file["weights"][()] if name == "kcoeff" else np.ones(1)
        unit = _text(file[name].attrs.get("units", "cm2")).replace("^", "").replace(" ", "")
        if unit not in _CM2_PER_UNIT:
            raise ValueError(f"its values are in {unit}, not cm2/molecule")
        pressures, temperatures = _in_unit(file["p"], "bar", "bar"), file["t"][()]
        axis = file["bin_edges" if "bin_edges" in file else "bin_centers"]
        wavelengths = _in_unit(axis, "cm^-1", "um")
    # The "edges" of cross sections are the wavenumbers of their samples.
    sampled = shape[2:3] == wavelengths.shape
    n_bins = len(wavelengths) if sampled else len(wavelengths) - 1
    expected = (len(pressures), len(temperatures), n_bins, len(weights))
    if shape != expected[: 4 if name == "kcoeff" else 3]:
        raise ValueError(f"its grids do not fit {name}'s shape {shape}")
    if sampled:
        bins = _bins_around(wavelengths)
    else:
        bins = Bins(*np.sort([wavelengths[:-1], wavelengths[1:]], axis=0))
    return _Contents(
        bins,
        temperatures,
        pressures,
        weights,
        lambda which: _slab(path, name, which) * _CM2_PER_UNIT[unit],
    )


def _open_poseidon(path: Path, group: str) -> _Contents:
    name = f"{group}/log(sigma)"
    with h5py.File(path) as file:
        grids = [file[group][grid][()].astype(float) for grid in ("log(P)", "T", "nu")]
        if file[name].shape != tuple(map(len, grids)):
            raise ValueError(f"its grids do not fit {name}'s shape {file[name].shape}")
    log_pressures, temperatures, wavenumbers = grids
    return _Contents(
        _bins_around(1e4 / wavenumbers),
        temperatures,
        10**log_pressures,
        np.ones(1),
        lambda which: 10 ** (_slab(path, name, which) + 4),  # from log10 m^2
    )


def _slab(path: Path, name: str, which: slice) -> np.ndarray:
    """(bins, temperatures, pressures, g-points), from an array that has pressure first."""
    with h5py.File(path) as file:
        values = np.moveaxis(file[name][:, :, which], (0, 2), (2, 0))
    return values.reshape(*values.shape[:3], -1)


def _in_unit(dataset: h5py.Dataset, default: str, wanted: str) -> np.ndarray:
    from astropy import units

    with units.add_enabled_units(units.def_unit("atm", 101325 * units.Pa)):
        unit = units.Unit(_text(dataset.attrs.get("units", default)))
        return unit.to(wanted, dataset[()].astype(float), units.spectral())


def _text(value: object) -> str:
    item = np.ravel(np.asarray(value))[0]
    return (item.decode() if isinstance(item, bytes) else str(item)).strip()


def _open_kta(path: Path) -> _Contents:
    words = np.memmap(path, "<f4", "r")
    first_record, count, _, _, _, *sizes = words[:8].view("<i4").tolist()
    n_pressures, n_temperatures, n_weights = sizes
    if min(count, *sizes) < 1 or count > len(words):
        raise ValueError("its header has impossible sizes")
    ends = 10 + np.cumsum([n_weights, n_weights, 2, n_pressures, n_temperatures, count])
    _, weights, _, pressures, temperatures, centres = np.split(
        np.array(words[10 : ends[-1]], float), ends[:-1] - 10
    )
    if words[3] > 0:
        centres = float(words[2]) + float(words[3]) * np.arange(count)
    values = words[first_record - 1 :][: count * n_pressures * n_temperatures * n_weights]
    values = values.reshape(count, n_pressures, n_temperatures, n_weights)
    # The format has no widths, and Ariel's cannot be guessed from its centres.
    is_ariel = count == len(ARIEL) and np.allclose(centres, ARIEL.centres, atol=0.006)
    bins = _without_overlaps(ARIEL) if is_ariel else _bins_around(centres)
    return _Contents(
        bins,
        temperatures,
        pressures,
        weights,
        lambda which: 1e-20 * np.array(values[which], float).swapaxes(1, 2),
    )


def _bins_around(centres: np.ndarray) -> Bins:
    """Bins that reach halfway to their neighbours, in the order in which the centres are given."""
    return Bins.from_centres(centres)[centres.argsort().argsort()]


def _without_overlaps(bins: Bins) -> Bins:
    """Where two neighbours overlap, the narrower one describes the shared part better."""
    low, high = bins.low.copy(), bins.high.copy()
    narrower = bins.widths[:-1] <= bins.widths[1:]
    low[1:] = np.where(narrower, np.maximum(low[1:], bins.high[:-1]), low[1:])
    high[:-1] = np.where(narrower, high[:-1], np.minimum(high[:-1], bins.low[1:]))
    return Bins(low, high)
