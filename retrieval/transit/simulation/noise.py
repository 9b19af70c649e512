"""Error bars for simulated spectra."""

import numpy as np

from retrieval.axes import Bins
from retrieval.transit.forward.stars import blackbody_photons

_STAR_KELVIN = 5800


def photon_errors(bins: Bins, signal: np.ndarray, snr: float) -> np.ndarray:
    """(planets, bins) photon noise from a Sun-like star, through an instrument of flat response.

    Each planet is observed until its ``signal`` is ``snr`` times the error of the median bin, as
    Ariel's survey tiers are defined.
    """
    errors = (bins.widths * np.asarray(blackbody_photons(bins.centres, _STAR_KELVIN))) ** -0.5
    return np.outer(signal / snr, errors / np.median(errors))
