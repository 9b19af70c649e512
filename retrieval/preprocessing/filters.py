"""Steps that change what a spectrum's shape stresses."""

from dataclasses import dataclass

import numpy as np

from fdiv.treatments import savitzky_golay
from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step, check_whole
from retrieval.support.errors import InputError


class SquareRoot(Step):
    """Evens out the noise of counts. Negative values give 0."""

    description = "square root"

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return np.sqrt(spectra.clip(0))


@dataclass(frozen=True)
class Derivative(Step):
    """Savitzky-Golay's first or second by channel, which removes baselines; at order 0, smoothing.

    It is that of the least-squares polynomial of this ``degree`` through ``window`` channels. Half
    a window is lost at each end, and on each side of a gap.
    """

    order: int
    window: int = 11
    degree: int = 2

    def __post_init__(self) -> None:
        check_whole(self.order, "A derivative's order", 0, 2)
        check_whole(self.degree, "The polynomial's degree", self.order, 6)
        check_whole(self.window, "A window", max(3, self.degree + 1), 10_001)
        if self.window % 2 == 0:
            raise InputError(f"A window needs an odd number of channels, not {self.window}.")

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        filtered = savitzky_golay(spectra, self.order, self.window, self.degree)
        return filtered.take(self._whole_windows(axis), axis=1)

    def __str__(self) -> str:
        what = ("smoothed", "first derivative", "second derivative")[self.order]
        return f"{what} over {self.window} channels"

    def axis_after(self, axis: Axis) -> Axis:
        return axis[self._whole_windows(axis)]

    def _whole_windows(self, axis: Axis) -> np.ndarray:
        edge = self.window // 2
        kept = np.concatenate([np.arange(s.start + edge, s.stop - edge) for s in axis.segments()])
        if len(kept) < 3:
            raise InputError(f"A window of {self.window} is too wide for the {axis}.")
        return kept
