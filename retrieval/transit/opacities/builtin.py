"""The opacities that come with the package. data/NOTICE has their credit and licence."""

from functools import cache
from importlib.resources import files

import numpy as np

from retrieval.axes import Bins
from retrieval.transit.opacities.ktables import GasTable

SOURCE = "built-in"
GASES = ("H2O", "CO2", "CH4", "CO", "NH3", "SO2")
RESOLUTION = 16
NH3_CAVEAT = "The built-in NH3 absorbs too little, by 0.1 dex at 500 K to 0.35 dex at 2000 K."


@cache
def _arrays() -> dict[str, np.ndarray]:
    with (files(__package__) / "data" / "opacities.npz").open("rb") as file, np.load(file) as npz:
        return dict(npz)


def gas_table(gas: str) -> GasTable:
    edges, *grids = (
        _arrays()[name].astype(float) for name in ("edges", "temperatures", "pressures", "weights")
    )
    temperatures, pressures, weights = grids
    return GasTable(
        gas,
        SOURCE,
        Bins(edges[:-1], edges[1:]),
        temperatures,
        pressures,
        weights,
        lambda bins: 10.0 ** (_arrays()[gas][bins] / 100),
    )


def collision_table(pair: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For H2-H2 or H2-He: µm, K, and (wavelengths, temperatures) in cm^5 per molecule^2."""
    arrays = _arrays()
    return (
        arrays[f"{pair} wavelengths"],
        arrays[f"{pair} temperatures"],
        10.0 ** (arrays[pair] / 100),
    )
