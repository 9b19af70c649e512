"""Build the built-in opacity table from the installed conda-forge package photochem_clima_data.

micromamba create -y -p ./opacity-env -c conda-forge photochem_clima_data=0.3.4
./opacity-env/bin/python tools/build_opacities.py
"""

from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
from photochem_clima_data import DATA_DIR

TABLE = Path(__file__).parents[1] / "retrieval" / "transit/opacities/data" / "opacities.npz"
GASES = ("H2O", "CO2", "CH4", "CO", "NH3", "SO2")
# NH3's vibrational modes in cm^-1, each as often as it is degenerate.
NH3_MODES = np.array([3337, 950, 3444, 3444, 1627, 1627])
SECOND_RADIATION_CONSTANT = 1.438777  # cm K


def vibrational_partition(temperatures: np.ndarray) -> np.ndarray:
    exponents = -SECOND_RADIATION_CONSTANT * NH3_MODES / temperatures[:, None]
    return 1 / (1 - np.exp(exponents)).prod(1)


def centidex(log10: np.ndarray, floor: float) -> np.ndarray:
    """Rounded to 0.01 dex, far finer than the data's accuracy, so that it compresses."""
    return np.round(100 * np.maximum(log10, floor)).astype(np.int16)


def main() -> None:
    arrays = {"source": np.array(f"photochem_clima_data {version('photochem_clima_data')}")}
    for gas in GASES:
        with h5py.File(Path(DATA_DIR) / "kdistributions" / f"{gas}.h5") as file:
            edges, temperatures, log_pressures = (
                file[n][()] for n in ("wavelengths", "T", "log10P")
            )
            bins = np.flatnonzero((edges[1:] > 0.3) & (edges[:-1] < 14))
            warm, shallow = temperatures >= 100, log_pressures <= 1
            log_k = file["log10k"][()][bins][:, warm][:, :, shallow]  # (bin, T, P, g)
            grids = {
                "edges": edges[bins[0] : bins[-1] + 2],
                "temperatures": temperatures[warm],
                "pressures": 10.0 ** log_pressures[shallow],
                "weights": file["weights"][()],
            }
        for name, grid in grids.items():
            np.testing.assert_array_equal(arrays.setdefault(name, grid), grid)
        if gas == "NH3":
            # HITRAN lists NH3's lines at 296 K, and lacks the hot bands that take over their flux.
            hot_bands = vibrational_partition(grids["temperatures"])
            hot_bands /= vibrational_partition(np.array([296.0]))
            log_k = log_k + np.log10(hot_bands)[:, None, None]
        arrays[gas] = centidex(log_k, -40)
    for pair in ("H2-H2", "H2-He"):
        with h5py.File(Path(DATA_DIR) / "CIA" / f"{pair}.h5") as file:
            arrays[f"{pair} wavelengths"] = file["wavelengths"][()]
            arrays[f"{pair} temperatures"] = file["T"][()]
            arrays[pair] = centidex(file["log10xs"][()], -60)
    np.savez_compressed(TABLE, **arrays)
    print(f"Wrote {TABLE}: {TABLE.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
