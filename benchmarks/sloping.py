"""Abundances that change with height in a way that a peer can be given too."""

import numpy as np
from jax import Array

from retrieval.transit.forward.chemistry import FreeChemistry
from retrieval.transit.forward.components import LOG_REFERENCE_PRESSURE, Values


class SlopingChemistry(FreeChemistry):
    """Each gas goes as the pressure to the ``slope``, from its abundance at 1 mbar."""

    slope: float = 0.0

    def mixing_ratios(
        self, values: Values, temperatures: Array, log_pressures: np.ndarray
    ) -> dict[str, Array]:
        factor = 10 ** (self.slope * (log_pressures - LOG_REFERENCE_PRESSURE))
        ratios = super().mixing_ratios(values, temperatures, log_pressures)
        return {gas: ratio * factor for gas, ratio in ratios.items()}
