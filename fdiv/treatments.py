"""The usual treatments of spectra, and their names for the CNN's input and its linear path."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

_FEWEST_TO_NORMALISE = 6


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where the denominator is 0, with a finite gradient: a blank spectrum stays blank."""
    where = denominator.__array_namespace__().where
    return numerator / where(denominator == 0, np.inf, denominator)


def length(spectra: np.ndarray) -> np.ndarray:
    """(rows, 1) each one's Euclidean length."""
    # Scaled first, since squares of photon counts overflow float32.
    peak = abs(spectra).max(1, keepdims=True)
    return peak * ((divide(spectra, peak) ** 2).sum(1, keepdims=True) + (peak == 0)) ** 0.5


def normalise(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's (rows, 1) mean m and deviation s, and (spectrum - m) / s, in NumPy or JAX."""
    # Subtracting a channel first is exact, and keeps features far smaller than their offset.
    relative = spectra - spectra[:, :1]
    mean = relative.mean(1, keepdims=True)
    centred = relative - mean
    deviation = length(centred) / spectra.shape[1] ** 0.5
    return spectra[:, :1] + mean, deviation, divide(centred, deviation)


def savitzky_golay(spectra: np.ndarray, order: int, window: int, degree: int = 2) -> np.ndarray:
    """The derivative of a polynomial through each window. Half a window at each end is not one."""
    from scipy.ndimage import correlate1d

    fit = np.linalg.pinv(np.vander(np.linspace(-1, 1, window), degree + 1, True))
    weights = fit[order] * math.factorial(order) / (window // 2) ** order
    # SciPy takes half the time for weights that are exactly even or odd.
    return correlate1d(spectra, (weights + (-1) ** order * weights[::-1]) / 2, axis=1)


def _derivative(spectra: np.ndarray, order: int, window: int) -> np.ndarray:
    """Near the ends, where the window does not fit, it is held constant."""
    edge = window // 2
    inner = savitzky_golay(spectra, order, window)[:, edge:-edge]
    return np.pad(inner, ((0, 0), (edge, edge)), "edge")


# Each step, and the fewest channels that it suits.
_STEPS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], int]] = {
    "raw": (lambda spectra: spectra, 1),
    "snv": (lambda spectra: normalise(spectra)[2], _FEWEST_TO_NORMALISE),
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
