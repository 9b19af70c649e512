"""Error bars for simulated spectra."""

import numpy as np
from scipy import constants

from retrieval.axes import Bins

_STAR_KELVIN = 5800


def photon_errors(bins: Bins, signal: np.ndarray, snr: float) -> np.ndarray:
    """(planets, bins) photon noise from a Sun-like star, through an instrument of flat response.

    Each planet is observed until its ``signal`` is ``snr`` times the error of the median bin, as
    Ariel's survey tiers are defined.
    """
    exponent = 1e6 * constants.value("second radiation constant") / (bins.centres * _STAR_KELVIN)
    errors = (bins.widths / bins.centres**4 / np.expm1(exponent)) ** -0.5
    return np.outer(signal / snr, errors / np.median(errors))
