"""Transit spectra of exoplanet atmospheres."""

from retrieval.axes import Bins
from retrieval.transit.bins import ARIEL, read_bins
from retrieval.transit.forward import ForwardModel
from retrieval.transit.planets import population, read_planets
from retrieval.transit.simulation import Simulation, simulate

__all__ = [
    "ARIEL",
    "Bins",
    "ForwardModel",
    "Simulation",
    "population",
    "read_bins",
    "read_planets",
    "simulate",
]
