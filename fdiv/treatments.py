"""The usual treatments of spectra, by name, for the CNN's input and its linear path."""

from collections.abc import Callable
from functools import partial

import numpy as np

_FEWEST_TO_NORMALISE = 6


def _normalised(spectra: np.ndarray) -> np.ndarray:
    centred = spectra - spectra.mean(1, keepdims=True)
    return centred / np.maximum(centred.std(1, keepdims=True), 1e-300)


def _derivative(spectra: np.ndarray, order: int, window: int) -> np.ndarray:
    """Savitzky and Golay's. Near the ends, where the window does not fit, it is held constant."""
    from scipy.signal import savgol_filter

    edge = window // 2
    inner = savgol_filter(spectra, window, 2, order, mode="nearest")[:, edge:-edge]
    return np.pad(inner, ((0, 0), (edge, edge)), "edge")


# Each step, and the fewest channels that it suits.
_STEPS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], int]] = {
    "raw": (lambda spectra: spectra, 1),
    "snv": (_normalised, _FEWEST_TO_NORMALISE),
    "sqrt": (lambda spectra: np.sign(spectra) * np.sqrt(np.abs(spectra)), 1),
    **{
        f"d{order}:{window}": (partial(_derivative, order=order, window=window), 2 * window)
        for order in (1, 2)
        for window in (11, 25)
    },
}
TREATMENTS = (*_STEPS, *(f"{step}+snv" for step in _STEPS if step not in ("raw", "snv")))


def treated(spectra: np.ndarray, treatment: str) -> np.ndarray:
    """(rows, channels) after one of ``TREATMENTS``. Each row's result depends on no other."""
    for step in treatment.split("+"):
        spectra = _STEPS[step][0](spectra)
    return spectra


def fewest_channels(treatment: str) -> int:
    return max(_STEPS[step][1] for step in treatment.split("+"))
