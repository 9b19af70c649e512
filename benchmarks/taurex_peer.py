"""TauREx 3 in the set-up of Forestano et al., with this product's collision-induced absorption."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from taurex import log
from taurex.cache import CIACache, OpacityCache
from taurex.chemistry import ConstantGas, TaurexChemistry
from taurex.cia import CIA
from taurex.contributions import AbsorptionContribution, CIAContribution, RayleighContribution
from taurex.model import TransmissionModel
from taurex.planet import Planet
from taurex.stellar import BlackbodyStar
from taurex.temperature import Isothermal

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
        above = np.searchsorted(self._temperatures, temperature)
        low, high = self._temperatures[above - 1 : above + 1]
        return (
            self._values[:, above - 1 : above + 1]
            @ [high - temperature, temperature - low]
            / (high - low)
        )


def taurex_model(folder: Path) -> Callable[[Mapping[str, float]], np.ndarray]:
    """A function from one planet's parameters to its depths on Ariel's bins."""
    log.disableLogging()
    OpacityCache().clear_cache()
    OpacityCache().set_opacity_path(str(folder))
    pairs = ["H2-H2", "H2-He"]
    CIACache().cia_dict.update({pair: _Collisions(pair) for pair in pairs})
    chemistry = TaurexChemistry(fill_gases=["H2", "He"], ratio=0.17)
    for gas in BANDS:
        chemistry.addGas(ConstantGas(gas, 1e-6))
    star = BlackbodyStar(5800, 1)
    model = TransmissionModel(
        Planet(1, 1),
        star,
        temperature_profile=Isothermal(1000),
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
    sun = star.radius

    def spectrum(planet: Mapping[str, float]) -> np.ndarray:
        model["T"], star._radius = planet["temperature"], sun * planet["star_radius"]
        model["planet_radius"], model["planet_mass"] = (
            planet["planet_radius"],
            planet["planet_mass"],
        )
        for gas in BANDS:
            model[gas] = 10 ** planet[f"log_{gas}"]
        return overlaps @ model.model(needed)[1][::-1] / overlaps.sum(1)

    return spectrum
