"""The ways of looking at a spectrum that kernel ridge chooses among."""

from itertools import product
from typing import NamedTuple

import numpy as np

from retrieval.preprocessing.transforms import TRANSFORMS, map_spectra, spread

_WINDOWS = (7, 21)


class View(NamedTuple):
    """A transform, then perhaps a square root or a derivative, then perhaps standardising."""

    transform: str
    root: bool = False  # evens out the noise of counts
    derivative: int = 0  # Savitzky-Golay, which removes baselines
    window: int = 0
    standardised: bool = False

    def __str__(self) -> str:
        order = ("", "first", "second")[self.derivative]
        step = f"{order} derivative over {self.window} channels of " if order else ""
        return "standardised " * self.standardised + "root of " * self.root + step + self.transform

    def scale(self, training: np.ndarray) -> np.ndarray:
        """(features,) divisors that give the training rows a total variance of 1."""
        deviations = spread(self(training))
        # The floor keeps a nearly constant feature's rounding from being magnified.
        scale = deviations + 1e-3 * deviations.mean() if self.standardised else 1.0
        scale = np.where(deviations > 0, scale, np.inf)
        return scale * (np.linalg.norm(deviations / scale) or 1.0)

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, features), before scaling."""
        if self.transform != "raw":
            spectra = map_spectra(TRANSFORMS[self.transform].function, spectra)
        if self.root:
            spectra = np.sqrt(spectra.clip(0))
        if self.derivative:
            from scipy.ndimage import convolve1d
            from scipy.signal import savgol_coeffs

            taps, edge = savgol_coeffs(self.window, 2, self.derivative), self.window // 2
            spectra = convolve1d(spectra, taps, axis=1)[:, edge:-edge]
        return spectra


def has_totals(spectra: np.ndarray) -> bool:
    """Whether dividing by its sum makes sense for a spectrum, as it does not for a centred one."""
    return bool((spectra.sum(1) >= 0.5 * np.abs(spectra).sum(1)).all())


def views_of(spectra: np.ndarray) -> list[View]:
    """Those that suit these spectra."""
    views = [View("raw"), View("raw", standardised=True), View("N"), View("N", standardised=True)]
    if has_totals(spectra):
        views += [View("total"), View("total", root=True)]
    windows = [window for window in _WINDOWS if 3 * window <= spectra.shape[1]]
    for transform, derivative, window in product(("raw", "N"), (1, 2), windows):
        views.append(View(transform, derivative=derivative, window=window))
        if window == windows[-1]:
            views.append(views[-1]._replace(standardised=True))
    return views
