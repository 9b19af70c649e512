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
        from scipy.ndimage import correlate1d

        # The least-squares parabola's coefficient of x^order, times order!, which is the order.
        edge = self.window // 2
        fit = np.linalg.pinv(np.vander(np.arange(-edge, edge + 1), 3, increasing=True))
        return correlate1d(spectra, self.order * fit[self.order], axis=1)[:, edge:-edge]

    def __str__(self) -> str:
        return f"{'first' if self.order == 1 else 'second'} derivative over {self.window} channels"

    def axis_after(self, axis: Axis) -> Axis:
        return axis[self.window // 2 : -(self.window // 2)]
