"""Opacity files: TauREx cross sections, petitRADTRANS k-tables and NEMESIS k-tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import HDF5_DAMAGE
from retrieval.transit.bins import ARIEL
from retrieval.transit.gases import formula_in
from retrieval.transit.opacities.ktables import GasTable

ENDINGS = (".h5", ".hdf5", ".kta")
_NEMESIS_GASES = {1: "H2O", 2: "CO2", 5: "CO", 6: "CH4", 9: "SO2", 11: "NH3", 60: "Na"}
_CM2_PER_UNIT = {"cm2": 1.0, "cm2/molecule": 1.0, "m2": 1e4, "m2/molecule": 1e4}


def open_table(path: Path) -> GasTable:
    """Read a file's grids, and leave its values on disk."""
    with _explained(path):
        return _open_kta(path) if path.suffix.lower() == ".kta" else _open_hdf5(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except HDF5_DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is no TauREx, petitRADTRANS or NEMESIS opacity table ({error})."
        ) from error


def _open_hdf5(path: Path) -> GasTable:
    from astropy import units

    with h5py.File(path) as file:
        name = "kcoeff" if "kcoeff" in file else "xsecarr"
        shape = file[name].shape
        weights = file["weights"][()] if name == "kcoeff" else np.ones(1)
        unit = _text(file[name].attrs.get("units", "cm2")).replace("^", "").replace(" ", "")
        if unit not in _CM2_PER_UNIT:
            raise ValueError(f"its values are in {unit}, not cm2/molecule")
        with units.add_enabled_units(units.def_unit("atm", 101325 * units.Pa)):
            bar = units.Unit(_text(file["p"].attrs.get("units", "bar"))).to("bar")
        pressures, temperatures = file["p"][()] * bar, file["t"][()]
        wavelengths = 1e4 / file["bin_edges"][()].astype(float)
        gas = formula_in(_text(file["mol_name"][()])) if "mol_name" in file else None
    # TauREx's "edges" are the wavenumbers of its samples.
    sampled = len(wavelengths) == shape[2]
    n_bins = len(wavelengths) if sampled else len(wavelengths) - 1
    expected = (len(pressures), len(temperatures), n_bins, len(weights))
    if shape != expected[: len(shape)]:
        raise ValueError(f"its grids do not fit {name}'s shape {shape}")
    if sampled:
        bins = _bins_around(wavelengths)
    else:
        bins = Bins(*np.sort([wavelengths[:-1], wavelengths[1:]], axis=0))

    def read(which: slice) -> np.ndarray:
        with h5py.File(path) as file:
            values = np.moveaxis(file[name][:, :, which], (0, 2), (2, 0))
        return values.reshape(*values.shape[:3], -1) * _CM2_PER_UNIT[unit]

    return _checked_table(path, gas, bins, temperatures, pressures, weights, read)


def _text(value: object) -> str:
    item = np.ravel(np.asarray(value))[0]
    return (item.decode() if isinstance(item, bytes) else str(item)).strip()


def _open_kta(path: Path) -> GasTable:
    words = np.memmap(path, "<f4", "r")
    first_record, count, _, _, _, *sizes, gas, _ = words[:10].view("<i4").tolist()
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
    return _checked_table(
        path,
        _NEMESIS_GASES.get(gas),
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


def _checked_table(
    path: Path,
    gas: str | None,
    bins: Bins,
    temperatures: np.ndarray,
    pressures: np.ndarray,
    weights: np.ndarray,
    read: Callable[[slice], np.ndarray],
) -> GasTable:
    """Check what was read, and put its grids in ascending order."""
    if (gas := gas or formula_in(path.name)) is None:
        raise ValueError("it names no gas: begin its name with the formula, as in H2O.kta")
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

    status = path.stat()
    return GasTable(
        gas,
        path.parent.resolve().name,
        bins,
        temperatures[by_temperature].astype(float),
        pressures[by_pressure].astype(float),
        weights,
        read_checked,
        identity=f"{path.resolve()} {status.st_size} {status.st_mtime_ns}",
    )
