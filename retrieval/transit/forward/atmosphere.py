"""An isothermal H2/He atmosphere in hydrostatic balance, and the rays that graze it.

Height is measured in x = ln(10 bar / P). With gravity falling as 1 / r^2, the radius there is
R / (1 - x / j), where j = G M m / (k T R) is the Jeans parameter at the 10 bar radius R.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.constants import atomic_mass
from scipy.constants import k as boltzmann

from retrieval.support import constants
from retrieval.support.reasons import Code
from retrieval.transit.gases import molar_mass

BOTTOM_BAR, TOP_BAR = 10.0, 1e-5
HELIUM_TO_HYDROGEN = 0.17
SYSTEM = ("temperature", "planet_radius", "planet_mass", "star_radius")
# Below this Jeans parameter at its top, an atmosphere boils off.
LEAST_JEANS = 2.0
# The integrand over height is smooth on a scale height, so the midpoint rule converges fast.
_LAYERS_PER_SCALE_HEIGHT = 2.3
_RAY_POINTS = 12


class Impossible(Code):
    """Why a planet has no spectrum, as the rest of a sentence about it. They count from 1."""

    UNSOUND = "has a value that is missing, not positive, or outside its range"
    BEYOND_TABLE = "is outside the opacities' {coldest:g}-{hottest:g} K"
    OVERFULL = "has mixing ratios that add up to 1 or more"
    UNBOUND = "has an unbound atmosphere, too hot for its gravity"
    TOO_LARGE = "is larger than its star"


class Rays(NamedTuple):
    """A ray through the middle of each layer, and points along it. The same for every planet.

    Attributes:
        edges: (layers + 1,) x at the layers' boundaries.
        heights: (layers,) x at each ray's lowest point.
        climbs: (layers, points) how far x has risen from there.
        weights: (layers, points) integrate f(climb) / sqrt(pi climb) up to the top.
    """

    edges: np.ndarray
    heights: np.ndarray
    climbs: np.ndarray
    weights: np.ndarray

    @classmethod
    def up_to(cls, top: float, layers: int | None = None) -> "Rays":
        span = math.log(BOTTOM_BAR / top)
        edges = np.linspace(0, span, (layers or math.ceil(_LAYERS_PER_SCALE_HEIGHT * span)) + 1)
        heights = (edges[1:] + edges[:-1]) / 2
        nodes, weights = np.polynomial.legendre.leggauss(_RAY_POINTS)
        reach = np.sqrt(span - heights)[:, None]
        return cls(edges, heights, (reach * (nodes + 1) / 2) ** 2, reach * weights / np.pi**0.5)


class Atmosphere(NamedTuple):
    """One planet's atmosphere, or arrays of them.

    Attributes:
        temperature: in K.
        radius: at 10 bar, in m.
        radius_ratio: that over the star's.
        jeans: the radius over the scale height, at 10 bar.
        hydrogen: H2's volume mixing ratio.
        problem: 0, or the number of an :class:`Impossible`. Then the rest are harmless stand-ins.
    """

    temperature: Array
    radius: Array
    radius_ratio: Array
    jeans: Array
    hydrogen: Array
    problem: Array


def radius_ratio(planet_radius: Any, star_radius: Any) -> Any:
    """From Jupiters and Suns."""
    return constants.JUPITER_RADIUS / constants.SUN_RADIUS * planet_radius / star_radius


def apparent_radius(depth: Any, star_radius: Any) -> Array:
    """In Jupiters, of the disc that makes a depth in ppm."""
    return jnp.sqrt(1e-6 * depth) / radius_ratio(1.0, star_radius)


def atmosphere(
    temperature: Array,
    ratios: Mapping[str, Array],
    radius: Array,
    mass: Array,
    star_radius: Array,
    span: float,
    faults: tuple[Array, Array],
) -> Atmosphere:
    """One that ends at x = ``span``. ``faults`` are the first two of :class:`Impossible`."""
    hydrogen = (1 - sum(ratios.values(), jnp.zeros(()))) / (1 + HELIUM_TO_HYDROGEN)
    ratios = {**ratios, "H2": hydrogen, "He": hydrogen * HELIUM_TO_HYDROGEN}
    molecule = sum(ratio * (molar_mass(gas) or 0) for gas, ratio in ratios.items())
    # Constants are combined first, in float64: their products leave float32's range.
    binding = constants.GRAVITATIONAL_CONSTANT * constants.JUPITER_MASS * atomic_mass / boltzmann
    jeans = binding / constants.JUPITER_RADIUS * mass * molecule / (temperature * radius)
    ratio = radius_ratio(radius, star_radius)
    unbound, too_large = ~(jeans - span >= LEAST_JEANS), ~(ratio < 1 - span / jeans)
    every_fault = jnp.broadcast_arrays(*faults, hydrogen <= 0, unbound, too_large)
    problem = jnp.select(every_fault, range(1, len(Impossible) + 1))
    values = (temperature, radius * constants.JUPITER_RADIUS, ratio, jeans, hydrogen)
    stand_ins = (1000.0, constants.JUPITER_RADIUS, 0.0, 1e3, 0.5)
    safe = [jnp.where(problem == 0, a, b) for a, b in zip(values, stand_ins, strict=True)]
    return Atmosphere._make([*safe, problem])


def columns_along(rays: Rays, air: Atmosphere) -> tuple[Array, Array]:
    r"""Each ray's integrals of the number density n and of n^2, in 1e24 / m^2 and 1e48 / m^5.

    With radius b, density n_b and Jeans parameter j_b at a ray's lowest point, and e = u / j_b,

    .. math::
        \int n^p ds = n_b^p b \sqrt{2 / j_b} \int \frac{e^{-p u} du}{\sqrt{u (1 - e/2)} (1 - e)^2}
    """
    jeans = air.jeans - rays.heights
    rise = rays.climbs / jeans[:, None]
    curved = rays.weights / ((1 - rise) ** 2 * jnp.sqrt(1 - rise / 2))
    length = air.radius * air.jeans / jeans * jnp.sqrt(2 * jnp.pi / jeans)
    density = BOTTOM_BAR * 1e5 / boltzmann / 1e24 * jnp.exp(-rays.heights) / air.temperature
    thinning = jnp.exp(-rays.climbs)
    return (
        density * length * (curved * thinning).sum(1),
        density**2 * length * (curved * thinning**2).sum(1),
    )


def ring_areas(rays: Rays, air: Atmosphere) -> Array:
    """(layers,) each layer's area on the sky, as a fraction of the 10 bar disc's."""
    below, above = air.jeans - rays.edges[:-1], air.jeans - rays.edges[1:]
    # The difference of two squared radii, in a form that float32 does not cancel.
    return (
        (air.jeans / below) * (air.jeans / above) * jnp.diff(rays.edges) * (1 / below + 1 / above)
    )
