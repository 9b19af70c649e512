"""Steps that normalise each spectrum by itself. They take NumPy or JAX arrays."""

import numpy as np

from fdiv.treatments import divide, length, normalise
from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step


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
        return divide(spectra, length(spectra))
