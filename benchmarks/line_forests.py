"""Made-up cross sections in TauREx's format, for comparing forward models."""

from pathlib import Path

import h5py
import numpy as np
from scipy.signal import fftconvolve

# Where each gas has a band, in µm. The lines in them are random.
BANDS = {
    "H2O": (0.72, 0.94, 1.13, 1.4, 1.9, 2.7, 6.3),
    "CO2": (1.6, 2.0, 2.7, 4.3),
    "CH4": (0.89, 1.15, 1.7, 2.3, 3.3, 7.7),
    "CO": (1.57, 2.35, 4.67),
    "NH3": (1.0, 1.5, 2.0, 2.3, 3.0, 6.1),
}
TEMPERATURES = np.array([300.0, 600, 900, 1200, 1500, 2000])
PRESSURES = np.logspace(-5, 1, 7)


def forest(gas: str, wavenumbers: np.ndarray) -> np.ndarray:
    """(pressures, temperatures, wavenumbers) in cm^2: lines that warm up and broaden."""
    random = np.random.default_rng(list(gas.encode()))
    centres = 1e4 / np.array(BANDS[gas])[:, None]
    peaks = 10 ** (-19.5 - centres / 3500 + random.normal(0, 0.4, centres.shape))
    present = random.random(len(wavenumbers)) < (0.05 if gas == "CO" else 0.5)
    strengths = present * random.lognormal(0, 2, len(wavenumbers))
    lower_kelvin = random.exponential(1500, len(wavenumbers))
    offsets = np.arange(-100, 101)
    values = np.empty((len(PRESSURES), len(TEMPERATURES), len(wavenumbers)))
    for t, temperature in enumerate(TEMPERATURES):
        envelope = (peaks * np.exp(-np.abs(wavenumbers - centres) / (2.5 * temperature**0.5))).sum(
            0
        )
        sticks = strengths * np.exp(lower_kelvin * (1 / 1000 - 1 / temperature))
        for p, pressure in enumerate(PRESSURES):
            width = 0.02 + 0.3 * pressure * (1000 / temperature) ** 0.5
            profile = 1 / (1 + (offsets / width) ** 2)
            values[p, t] = envelope * fftconvolve(sticks, profile / profile.sum(), "same").clip(0)
    return values


def write_forests(
    folder: Path, resolution: int = 15_000, span: tuple[float, float] = (0.3, 50)
) -> None:
    """A file for each gas, on the wavelengths of ExoMolOP's by default."""
    wavenumbers = 1e4 / np.exp(np.arange(*np.log(span), 1 / resolution))[::-1]
    for gas in BANDS:
        with h5py.File(folder / f"{gas}.h5", "w") as file:
            file["bin_edges"], file["t"], file["p"] = wavenumbers, TEMPERATURES, PRESSURES
            file["p"].attrs["units"] = "bar"
            file["mol_name"] = np.array([gas.encode()])
            file["xsecarr"] = forest(gas, wavenumbers)
