"""Steps that normalise each spectrum by itself. Their functions take NumPy or JAX arrays."""

import numpy as np

from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """0 where the denominator is 0, with a finite gradient: a blank spectrum stays blank."""
    where = denominator.__array_namespace__().where
    return numerator / where(denominator == 0, np.inf, denominator)


def _length(spectra: np.ndarray) -> np.ndarray:
    # Scaled first, since squares of photon counts overflow float32.
    peak = abs(spectra).max(1, keepdims=True)
    return peak * ((divide(spectra, peak) ** 2).sum(1, keepdims=True) + (peak == 0)) ** 0.5


def normalise(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's (rows, 1) mean m and deviation s, and (spectrum - m) / s."""
    # Subtracting a channel first is exact, and keeps features far smaller than their offset.
    relative = spectra - spectra[:, :1]
    mean = relative.mean(1, keepdims=True)
    centred = relative - mean
    deviation = _length(centred) / spectra.shape[1] ** 0.5
    return spectra[:, :1] + mean, deviation, divide(centred, deviation)


class Normalise(Step):
    description = "each spectrum to zero mean and unit variance"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return normalise(spectra)[2]


class NormaliseWithMoments(Step):
    description = "N, with each spectrum's mean and deviation"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return spectra.__array_namespace__().concat(normalise(spectra), axis=1)

    def axis_after(self, axis: Axis) -> Axis:
        return Axis(np.arange(2 + len(axis)))


class DivideBySum(Step):
    description = "each spectrum divided by its sum"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return divide(spectra, spectra.sum(1, keepdims=True))


class DivideByLength(Step):
    description = "each spectrum divided by its length"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return divide(spectra, _length(spectra))
