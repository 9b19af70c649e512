"""TauREx 3 in the set-up of Forestano et al., with this product's collision-induced absorption."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from taurex import log
from taurex.cache import CIACache, OpacityCache
from taurex.chemistry import TaurexChemistry
from taurex.cia import CIA
from taurex.contributions import AbsorptionContribution, CIAContribution, RayleighContribution
from taurex.data.profiles.chemistry.gas.arraygas import ArrayGas
from taurex.data.profiles.temperature.temparray import TemperatureArray
from taurex.model import TransmissionModel
from taurex.planet import Planet
from taurex.stellar import BlackbodyStar

from benchmarks.line_forests import BANDS
from retrieval.transit import ARIEL, Bins
from retrieval.transit.opacities import builtin


class _Collisions(CIA):
    def __init__(self, pair: str) -> None:
        super().__init__(pair, pair)
        wavelengths, self._temperatures, values = builtin.collision_table(pair)
        self._wavenumbers, self._values = 1e4 / wavelengths[::-1], 1e-10 * values[::-1]

    wavenumberGrid = property(lambda self: self._wavenumbers)
    temperatureGrid = property(lambda self: self._temperatures)

    def compute_cia(self, temperature: float) -> np.ndarray:
        temperature = np.clip(temperature, *self._temperatures[[0, -1]])
        above = max(np.searchsorted(self._temperatures, temperature), 1)
        low, high = self._temperatures[above - 1 : above + 1]
        return (
            self._values[:, above - 1 : above + 1]
            @ [high - temperature, temperature - low]
            / (high - low)
        )


def taurex_model(folder: Path, slope: float = 0.0) -> Callable[[Mapping[str, float]], np.ndarray]:
    """A function from one planet's parameters to its depths on Ariel's bins.

    Each gas goes as the pressure to the ``slope``, from its abundance at 1 mbar.
    """
    log.disableLogging()
    OpacityCache().clear_cache()
    OpacityCache().set_opacity_path(str(folder))
    pairs = ["H2-H2", "H2-He"]
    CIACache().cia_dict.update({pair: _Collisions(pair) for pair in pairs})
    chemistry = TaurexChemistry(fill_gases=["H2", "He"], ratio=0.17)
    gases = {gas: ArrayGas(gas, np.full(100, 1e-6)) for gas in BANDS}
    for gas in gases.values():
        chemistry.addGas(gas)
    star, profile = BlackbodyStar(5800, 1), TemperatureArray(np.full(100, 1000.0))
    model = TransmissionModel(
        Planet(1, 1),
        star,
        temperature_profile=profile,
        chemistry=chemistry,
        nlayers=100,
        atm_min_pressure=1,
        atm_max_pressure=1e6,
    )
    for part in (AbsorptionContribution(), CIAContribution(pairs), RayleighContribution()):
        model.add_contribution(part)
    model.build()
    # TauREx then skips the wavelengths that no bin needs.
    needed = 1e4 / np.geomspace(ARIEL.high.max(), ARIEL.low.min(), 500)
    overlaps = ARIEL.overlaps(Bins.from_centres(1e4 / model.model(needed)[0]))
    sun, millibars = star.radius, model.pressureProfile / 100

    def spectrum(planet: Mapping[str, float]) -> np.ndarray:
        star._radius, gradient = sun * planet["star_radius"], planet.get("temperature_gradient", 0)
        profile._tp_profile = planet["temperature"] * millibars.clip(max=1000) ** gradient
        model["planet_radius"], model["planet_mass"] = (
            planet["planet_radius"],
            planet["planet_mass"],
        )
        for name, gas in gases.items():
            gas._mix_ratio_array = 10 ** planet[f"log_{name}"] * millibars**slope
        return overlaps @ model.model(needed)[1][::-1] / overlaps.sum(1)

    return spectrum
