"""The grids that all built-in tables share."""

import numpy as np
from scipy import constants

from retrieval.transit.opacities.builtin import cells_between

KELVIN_PER_WAVENUMBER = 100 * constants.value("second radiation constant")
CELLS = cells_between(0.3, 14)
TEMPERATURES = np.r_[100:300:50, 300:2000:100, 2000:3001:200].astype(float)
PRESSURES = np.logspace(-6, 1, 15)
# In log10 cm^2. So little absorbs nothing, even in an atmosphere of the pure gas.
FLOOR = -32.0


def log10(cross_sections: np.ndarray) -> np.ndarray:
    return np.log10(np.maximum(cross_sections, 10**FLOOR))
