"""The kinds of component that a transit model is composed of, and how they declare parameters."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array

from retrieval.transit.forward.priors import Prior, Pytree

Values = Mapping[str, Any]

_LARGEST = float(np.finfo(np.float32).max)
FINITE, POSITIVE, ANY = (-_LARGEST, _LARGEST), (1e-37, _LARGEST), (-np.inf, np.inf)


class Parameter(NamedTuple):
    """All that priors, summaries, reports, simulation and surveys know of a parameter.

    Attributes:
        name: in tables and options.
        unit: for people.
        label: for plots.
        prior: the default one, or None for a property of the system, which the user gives.
        limit: the side on which the effect fades away, if any. A posterior that piles up there is
            a limit, which is an answer. On another side it has been cut short.
        bounds: the possible values.
        tabulated: whether the bounds are only those of a table, so that nature can exceed them.
        default: its value if it is left out. Without one, its component or gas is then absent.
        simulated: the range that ``simulate`` draws from, if not the prior's.
        gas: the formula, if this is a gas's abundance.
    """

    name: str
    unit: str
    label: str
    prior: Prior | None = None
    limit: Literal["low", "high", "both"] | None = None
    bounds: tuple[float, float] = FINITE
    tabulated: bool = False
    default: float | None = None
    simulated: tuple[float, float] | None = None
    gas: str | None = None


class Domain(NamedTuple):
    """What a model covers: temperatures in K, and pressures in bar."""

    coldest: float
    hottest: float
    top: float
    bottom: float


class Limb(NamedTuple):
    """The rays that graze a planet, as an aerosol sees them.

    Attributes:
        wavelengths: (slices, 1) in µm.
        column: (1, layers) the molecules of air along each ray, in 1e24 / m^2.
        log_pressures: (layers + 1,) log10 bar at the layers' boundaries, from the bottom up.
    """

    wavelengths: Array
    column: Array
    log_pressures: np.ndarray


class Component(Pytree):
    """One physical effect. Its methods get the values of all the model's parameters, by name."""

    def declare(self, domain: Domain) -> list[Parameter]:
        raise NotImplementedError


class Profile(Component):
    def temperature(self, values: Values) -> Array:
        """In K."""
        raise NotImplementedError


class Chemistry(Component):
    def mixing_ratios(self, values: Values) -> dict[str, Array]:
        """By volume, for each gas that is present. H2 and He fill the rest."""
        raise NotImplementedError


class Aerosol(Component):
    """Override either method, with an array that broadcasts to (slices, layers)."""

    def optical_depth(self, values: Values, limb: Limb) -> Array | float:
        """What it adds along each ray."""
        return 0.0

    def hidden(self, values: Values, limb: Limb) -> Array | float:
        """The fraction of each layer's ring that it blocks entirely."""
        return 0.0


class Star(Component):
    def radius(self, values: Values) -> Array:
        """In Suns."""
        raise NotImplementedError
