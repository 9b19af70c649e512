r"""An H2/He atmosphere in hydrostatic balance, and how much of it each ray passes through.

With gravity falling as 1 / r^2, the radius at the height x = ln(10 bar / P) is R / (1 - f), where

.. math::
    f(x) = \int_0^x \frac{dx}{j}, \quad j = \frac{G M m}{k T R}

R is the radius at 10 bar, and j (1 - f) is the Jeans parameter at that height.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.constants import atomic_mass
from scipy.constants import k as boltzmann

from retrieval.support import constants
from retrieval.support.reasons import Code
from retrieval.transit.forward.rays import BOTTOM_BAR, PAPER_TOP_BAR, Rays
from retrieval.transit.gases import molar_mass

HELIUM_TO_HYDROGEN = 0.17
SYSTEM = ("temperature", "planet_radius", "planet_mass", "star_radius")
# An atmosphere boils off if its Jeans parameter is below 2 at 1e-5 bar, or at a lower top.
_LEAST_JEANS, _BOUND_SPAN = 2.0, math.log(BOTTOM_BAR / PAPER_TOP_BAR)
# Higher up, a puffy one escapes where its Jeans parameter falls to this, and is taken to end there.
_ESCAPING_JEANS = 10.0
_LEAST_RATIO, _MOST_RISE = 1e-30, 0.9


class Impossible(Code):
    """Why a planet has no spectrum, as the rest of a sentence about it. They count from 1."""

    UNSOUND = "has a value that is missing, not positive, or outside its range"
    BEYOND_TABLE = "is outside the opacities' {coldest:g}-{hottest:g} K"
    OVERFULL = "has mixing ratios that add up to 1 or more"
    UNBOUND = "has an unbound atmosphere, too hot for its gravity"
    TOO_LARGE = "is larger than its star"


class Atmosphere(NamedTuple):
    """One planet's atmosphere.

    Attributes:
        temperature: (levels,) in K.
        ratios: by volume, of H2 and of each other gas but He. Each is a number, or (levels,).
        radius: at 10 bar, in m.
        radius_ratio: that over the star's.
        scale_height: (levels,) 1 / j.
        jeans: the radius over the mean scale height up to 1e-5 bar, at the gravity of 10 bar.
        span: x where it ends.
        problem: 0, or the number of an :class:`Impossible`. Then the rest are harmless stand-ins.
    """

    temperature: Array
    ratios: dict[str, Array]
    radius: Array
    radius_ratio: Array
    scale_height: Array
    jeans: Array
    span: Array
    problem: Array


class Column(NamedTuple):
    """(layers,) how much of something lies along each ray, and its mean temperature there in K."""

    amount: Array
    temperature: Array


class Paths(NamedTuple):
    """What the rays pass through.

    Attributes:
        air: in 1e24 molecules / m^2.
        hydrogen: likewise.
        gases: likewise, as (gases, layers).
        pairs: the integral of H2's number density squared, in 1e48 / m^5.
        areas: (layers,) each one's area on the sky, as a fraction of the 10 bar disc's.
    """

    air: Column
    hydrogen: Column
    gases: Column
    pairs: Column
    areas: Array


def radius_ratio(planet_radius: Any, star_radius: Any) -> Any:
    """From Jupiters and Suns."""
    return constants.JUPITER_RADIUS / constants.SUN_RADIUS * planet_radius / star_radius


def apparent_radius(depth: Any, star_radius: Any) -> Array:
    """In Jupiters, of the disc that makes a depth in ppm."""
    return jnp.sqrt(1e-6 * depth) / radius_ratio(1.0, star_radius)


def hydrogen_ratio(ratios: Mapping[str, Array]) -> Array:
    """H2's mixing ratio, when it and He fill what these gases leave."""
    return (1 - sum(ratios.values(), jnp.zeros(()))) / (1 + HELIUM_TO_HYDROGEN)


def least_jeans(span: float) -> float:
    """The ``jeans`` below which an atmosphere that ends at x = ``span`` is unbound."""
    return _LEAST_JEANS + min(span, _BOUND_SPAN)


def atmosphere(
    rays: Rays,
    temperature: Array,
    ratios: Mapping[str, Array],
    radius: Array,
    mass: Array,
    star_radius: Array,
    faults: tuple[Array, Array],
) -> Atmosphere:
    """From Jupiters and Suns. ``faults`` are the first two of :class:`Impossible`."""
    hydrogen = hydrogen_ratio(ratios)
    ratios = {**ratios, "H2": hydrogen}
    every_gas = {**ratios, "He": hydrogen * HELIUM_TO_HYDROGEN}
    molecule = sum(ratio * (molar_mass(gas) or 0) for gas, ratio in every_gas.items())
    # Constants are combined first, in float64: their products leave float32's range.
    binding = constants.GRAVITATIONAL_CONSTANT * constants.JUPITER_MASS * atomic_mass / boltzmann
    local_jeans = binding / constants.JUPITER_RADIUS * mass * molecule / (temperature * radius)
    # The floor is far past unbound. It keeps the gradients of an impossible planet finite.
    scale_height = 1 / jnp.maximum(local_jeans, 1)
    top, bound = rays.levels[-1], min(rays.levels[-1], _BOUND_SPAN)
    jeans = bound / _steps(rays, scale_height, bound).sum()
    room = (1 - _summed(_steps(rays, scale_height, top))) / scale_height - _ESCAPING_JEANS
    end = jnp.clip((rays.levels + jnp.maximum(room, 0)).min(), bound, top)
    ratio = radius_ratio(radius, star_radius)
    unbound = ~(jeans >= least_jeans(top))
    too_large = ~(ratio < 1 - _steps(rays, scale_height, end).sum())
    every_fault = [*faults, jnp.any(hydrogen <= 0), unbound, too_large]
    problem = jnp.select(every_fault, range(1, len(Impossible) + 1))
    values = temperature, ratios, radius * constants.JUPITER_RADIUS, ratio, scale_height, jeans, end
    stand_ins = 1000.0, dict.fromkeys(ratios, 0.1), constants.JUPITER_RADIUS, 0.0, 1e-3, 1e3, top
    safe = jax.tree.map(lambda own, other: jnp.where(problem == 0, own, other), values, stand_ins)
    return Atmosphere._make([*safe, problem])


def paths_through(rays: Rays, air: Atmosphere, gases: Sequence[str]) -> Paths:
    r"""The integrals along the rays, for these of the atmosphere's gases.

    With the radius b at a ray's lowest point, and e = 1 - b / r where it has climbed by u,

    .. math::
        \int n \, ds = \frac{2 b^2}{R} \int \frac{n \, du}{j (1 - e)^2 \sqrt{e (2 - e)}}
    """

    def along(profile: Array, matrix: np.ndarray = rays.at_points) -> Array:
        return jnp.tensordot(profile, matrix, 1, precision="highest")

    steps = _steps(rays, air.scale_height, air.span)
    # These are R / r at the bottom, at the top and in the middle of each layer.
    below = 1 - _summed(steps)[:-1]
    above, middle = below - steps, (below - steps / 2)[None]
    # Gas fades out over one scale height past the end, so that the depth has no steps.
    room = air.span + 1 - (rays.heights[None] + rays.climbs)
    slope = along(air.scale_height, rays.over_climbs) / middle
    rise = (slope * (rays.climbs + jnp.minimum(room, 0))).clip(0, _MOST_RISE)
    curved = along(air.scale_height) / ((middle * (1 - rise)) ** 2 * jnp.sqrt(slope * (2 - rise)))
    temperature = along(air.temperature)
    pressure = BOTTOM_BAR * 1e5 * np.exp(-rays.heights[None] - rays.climbs)
    density = pressure / boltzmann / 1e24 / temperature
    molecules = 2 * np.pi**0.5 * rays.weights * air.radius * room.clip(0, 1) * curved * density

    def column(weights: Array) -> Column:
        amount = weights.sum(0)
        return Column(amount, (weights * temperature).sum(0) / jnp.maximum(amount, 1e-18))

    def column_of(ratio: Array, weights: Array, whole: Column) -> Column:
        if ratio.ndim == 0:
            return whole._replace(amount=ratio * whole.amount)
        return column(weights * jnp.exp(along(jnp.log(jnp.maximum(ratio, _LEAST_RATIO)))))

    whole, pairs = column(molecules), molecules * density
    ratios = jnp.array(jnp.broadcast_arrays(*(air.ratios[gas] for gas in gases)))
    return Paths(
        whole,
        column_of(air.ratios["H2"], molecules, whole),
        jax.vmap(lambda ratio: column_of(ratio, molecules, whole))(ratios),
        column_of(air.ratios["H2"] ** 2, pairs, column(pairs)),
        # This is the difference of two squared radii, in a form that float32 does not cancel.
        steps * (below + above) / (below * above) ** 2,
    )


def _steps(rays: Rays, scale_height: Array, end: Array | float) -> Array:
    """(layers,) what each adds to f, up to x = ``end``."""
    thickness = jnp.clip(end - rays.levels[:-1], 0, rays.levels[1])
    return thickness * (scale_height[1:] + scale_height[:-1]) / 2


def _summed(steps: Array) -> Array:
    """(levels,) the sum of the steps below each. On a CPU this product is faster than cumsum."""
    return jnp.matmul(np.tri(len(steps) + 1, len(steps), -1), steps, precision="highest")
