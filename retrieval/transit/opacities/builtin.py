"""The opacities that come with the package. data/NOTICE has their credit and licence."""

from functools import cache
from importlib.resources import files

import numpy as np

from retrieval.axes import Bins
from retrieval.transit.opacities.ktables import WEIGHTS, GasTable

SOURCE = "built-in"
RESOLUTION = 200
_FIRST_EDGE = 0.3  # µm
# Each gas's error, correlation_length and level_error, from experiments/opacity_accuracy.py.
ERRORS = {
    "H2O": (0.12, 0.008, 0.09),
    "CO2": (0.23, 0.015, 0.3),
    "CH4": (0.1, 0.03, 0.02),
    "CO": (0.09, 0.005, 0.1),
    "NH3": (0.19, 0.13, 0.02),
    "SO2": (0.3, 0.09, 0.14),
    "H2S": (0.51, 0.33, 0.03),
    "HCN": (0.71, 0.17, 0.58),
    "C2H2": (0.84, 0.09, 0.61),
    "OCS": (0.3, 0.09, 0.14),  # No table tests it. SO2 has the same kind of model.
}
GASES = tuple(ERRORS)
# Their band models lack many weak bands, which matter in a hot gas.
STRONG_BANDS_ONLY = ("NH3", "SO2", "H2S", "HCN", "C2H2", "OCS")


def cells_between(low: float, high: float) -> Bins:
    """The cells of the built-in grid, continued as far as needed, that span a range in µm."""
    first, last = RESOLUTION * np.log(np.array([low, high]) / _FIRST_EDGE)
    steps = np.arange(np.floor(first + 1e-6), np.ceil(last - 1e-6) + 1)
    edges = _FIRST_EDGE * np.exp(steps / RESOLUTION)
    return Bins(edges[:-1], edges[1:])


@cache
def _array(file_name: str, name: str) -> np.ndarray:
    path = files(__package__) / "data" / f"{file_name}.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return arrays[name]


def gas_table(gas: str) -> GasTable:
    def read(which: slice) -> np.ndarray:
        # The file has 100 log10 k as steps along temperature, which compress well.
        centidex = _array(gas, "steps")[which].cumsum(1, dtype=np.float32)
        return np.exp(np.float32(np.log(10) / 100) * centidex)

    cells = cells_between(*_array(gas, "wavelengths"))
    grids = _array(gas, "temperatures"), _array(gas, "pressures"), WEIGHTS
    return GasTable(gas, SOURCE, cells, *grids, read, "", *ERRORS[gas])


def collision_table(pair: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For H2-H2 or H2-He: µm, K, and (wavelengths, temperatures) in cm^5 per molecule^2."""
    values = 10.0 ** (_array(pair, "centidex") / 100)
    return _array(pair, "wavelengths"), _array(pair, "temperatures"), values
