"""Making one instrument's spectra look like another's."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step

_HALF_WINDOW = 5
# As a fraction of a window's variance. It keeps a few standards' noise out of the coefficients.
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class PiecewiseDirectStandardisation(Step):
    """Each channel is corrected by a linear function of its neighbours (Wang et al. 1991).

    Attributes:
        coefficients: (channels, window).
        offsets: (channels,).
    """

    coefficients: np.ndarray
    offsets: np.ndarray

    description = "piecewise direct standardisation"

    @classmethod
    def between(cls, new: np.ndarray, old: np.ndarray) -> Self:
        """From the same samples on both instruments. The ridge draws toward a plain offset."""
        windows, differences = _windows(new), old - new
        centred = (windows - windows.mean(0)).transpose(1, 0, 2)
        grams = centred.mT @ centred
        ridges = _RIDGE * np.trace(grams, axis1=1, axis2=2) + 1e-300
        grams += ridges[:, None, None] * np.eye(windows.shape[2])
        coefficients = np.linalg.solve(grams, centred.mT @ differences.T[..., None])[..., 0]
        return cls(coefficients, differences.mean(0) - (windows.mean(0) * coefficients).sum(1))

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        corrections = np.einsum("rcw,cw->rc", _windows(spectra), self.coefficients)
        return np.asarray(spectra + corrections + self.offsets)


def _windows(spectra: np.ndarray) -> np.ndarray:
    """(rows, channels, window), with the end channels repeated."""
    padded = np.pad(spectra, ((0, 0), (_HALF_WINDOW, _HALF_WINDOW)), "edge")
    return sliding_window_view(padded, 2 * _HALF_WINDOW + 1, axis=1)
