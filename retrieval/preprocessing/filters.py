"""Steps that change what a spectrum's shape stresses."""

from dataclasses import dataclass

import numpy as np

from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step


class SquareRoot(Step):
    """Evens out the noise of counts. Negative values give 0."""

    description = "square root"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return np.sqrt(spectra.clip(0))


@dataclass(frozen=True)
class Derivative(Step):
    """Savitzky-Golay's first or second, which removes baselines. Half a window is lost each end."""

    order: int
    window: int

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        from scipy.ndimage import convolve1d
        from scipy.signal import savgol_coeffs

        taps, edge = savgol_coeffs(self.window, 2, self.order), self.window // 2
        return convolve1d(spectra, taps, axis=1)[:, edge:-edge]

    def __str__(self) -> str:
        return f"{'first' if self.order == 1 else 'second'} derivative over {self.window} channels"

    def axis_after(self, axis: Axis) -> Axis:
        return axis[self.window // 2 : -(self.window // 2)]
