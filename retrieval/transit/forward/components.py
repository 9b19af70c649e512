"""The kinds of component that a transit model is composed of, and how they declare parameters."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.axes import Bins
from retrieval.transit.forward.priors import Prior, Pytree

Values = Mapping[str, Any]

# In log10 bar. A transit sees about this deep, so quantities that vary with height are quoted here.
LOG_REFERENCE_PRESSURE = -3.0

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
        wavelengths: (1, slices) in µm.
        column: (layers, 1) the molecules of air along each ray, in 1e24 / m^2.
        log_pressures: (layers + 1, 1) log10 bar at the layers' boundaries, from the bottom up.
    """

    wavelengths: Array
    column: Array
    log_pressures: np.ndarray


class Component(Pytree):
    """One physical effect. Its methods get the values of all the model's parameters, by name."""

    def declare(self, domain: Domain) -> list[Parameter]:
        raise NotImplementedError

    def describe(self) -> str:
        """A phrase for reports, such as "a grey cloud deck"."""
        return type(self).__name__

    def prepared(self, gases: tuple[str, ...], slices: Bins) -> Self:
        """For a model that has these gases' opacities, and is computed on these wavelengths."""
        return self


class Profile(Component):
    """Each has the parameter ``temperature``, which scales it."""

    def temperatures(self, values: Values, log_pressures: np.ndarray) -> Array:
        """In K, at each of these (levels,) pressures in log10 bar."""
        raise NotImplementedError


class Chemistry(Component):
    def mixing_ratios(
        self, values: Values, temperatures: Array, log_pressures: np.ndarray
    ) -> dict[str, Array]:
        """By volume, each a number or (levels,). H2 and He fill the rest.

        A gas without an opacity adds only its weight.
        """
        raise NotImplementedError

    def declare_derived(self) -> list[Parameter]:
        """What follows from the parameters, and is reported beside them."""
        return []

    def derived(self, values: Values, temperature: Array) -> dict[str, Array]:
        """Those quantities, given the temperature at 1 mbar."""
        return {}


class Aerosol(Component):
    """Override either method, with an array that broadcasts to (layers, slices)."""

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

    def photons(self, values: Values, wavelengths: Array) -> Array:
        """Its light for each µm, in any unit, by which a wide bin's wavelengths are weighted."""
        return jnp.ones_like(wavelengths)

    def contamination(self, values: Values) -> Array | float:
        """(slices,) the fraction by which its spots and faculae deepen a transit."""
        return 0.0


class Terminator(Component):
    """The ring of air that a transit sees, as equal parts. This one is the same all around."""

    def declare(self, domain: Domain) -> list[Parameter]:
        return []

    def describe(self) -> str:
        return "the same all around the limb"

    @property
    def names(self) -> tuple[str, ...]:
        return ("limb",)

    def sides(self, values: Values) -> list[Values]:
        """The values of the model's parameters in each part."""
        return [values]
