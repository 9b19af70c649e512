"""The transit depth of an isothermal atmosphere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from numpy.typing import ArrayLike

from fdiv.compiling import map_blocks, tuned_jit
from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.transit.bins import ARIEL
from retrieval.transit.forward.atmosphere import (
    BOTTOM_BAR,
    LEAST_JEANS,
    PROBLEMS,
    SYSTEM,
    TOP_BAR,
    Atmosphere,
    Parameters,
    Rays,
    atmosphere,
    columns_along,
    mixing_ratio,
    radius_ratio,
    ring_areas,
)
from retrieval.transit.forward.extinction import (
    HAZE_CROSS_SECTION,
    HAZE_WAVELENGTH,
    SLICE_RESOLUTION,
    Extinction,
)
from retrieval.transit.gases import PAPER_RANGES
from retrieval.transit.opacities.ktables import WEIGHTS
from retrieval.transit.opacities.selection import Opacities

AEROSOLS = ("log_cloud_pressure", "cloud_cover", "log_haze", "haze_slope")
_BLOCK = 256


class Transit(NamedTuple):
    """A spectrum, with whether it is one.

    Attributes:
        depth: (bins,) the share of the star's light that is blocked.
        excess: (bins,) the atmosphere's part, as a share of the 10 bar disc. It keeps the
            precision that float32 loses in ``depth``.
        problem: 0, or an index into ``PROBLEMS``. Then ``depth`` is 0 and means nothing.
    """

    depth: Array
    excess: Array
    problem: Array

    @property
    def valid(self) -> Array:
        return self.problem == 0


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ForwardModel:
    """Transit spectra on fixed bins. A pytree: pass it to a jitted function as an argument.

    Parameters, by name:
        temperature: in K.
        planet_radius: at 10 bar, in 71,492 km.
        planet_mass: in Jupiters.
        star_radius: in Suns.
        log_H2O and so on: log10 volume mixing ratios. A gas that is left out is absent.
        log_cloud_pressure: log10 of the top of an opaque deck, in bar. By default there is none.
        cloud_cover: the share of the limb that has the deck; by default all.
        log_haze: log10 of a haze's cross section per molecule of air, relative to H2's Rayleigh
            scattering, at 0.35 µm. By default there is none.
        haze_slope: its power of wavelength; by default -4.

    Example:
        >>> model = ForwardModel.build(gases=["H2O"])
        >>> planet = {"planet_radius": 1.27, "planet_mass": 0.28, "star_radius": 0.94}
        >>> model(planet | {"temperature": [900, 1100], "log_H2O": -3}).shape
        (2, 52)
    """

    extinction: Extinction
    temperatures: Array
    gases: tuple[str, ...] = field(metadata={"static": True})
    top: float = field(metadata={"static": True})

    @classmethod
    def build(
        cls,
        bins: Bins = ARIEL,
        gases: Sequence[str] | Opacities = tuple(PAPER_RANGES),
        opacity: PathLike | None = None,
        top: float = TOP_BAR,
        resolution: float = SLICE_RESOLUTION,
        layers: int | None = None,
    ) -> Self:
        """Tabulate the opacities on the bins.

        Args:
            bins: any, within the opacities' wavelengths.
            gases: their formulas, or their tables already loaded.
            opacity: a folder of tables to use in place of the built-in ones.
            top: the pressure in bar at which the atmosphere ends.
            resolution: the least resolving power of the slices into which bins are cut.
            layers: their number; by default 2.3 for each scale height.
        """
        opacities = gases if isinstance(gases, Opacities) else Opacities.load(gases, opacity)
        if not (covered := opacities.covers(bins)).all():
            raise InputError(
                f"The opacities ({opacities.wavelength_range()}) have no data for the bins at "
                f"{listing(bins.centres[~covered].round(3), 5)} µm."
            )
        if not 1e-12 <= top <= 1e-2:
            raise InputError(
                f"The top of the atmosphere must be at 1e-12 to 0.01 bar, not {top:g}."
            )
        extinction = Extinction.tabulate(opacities, bins, Rays.up_to(top, layers), resolution)
        return jax.device_put(
            cls(extinction, jnp.asarray(opacities.temperatures), opacities.gases, top)
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*SYSTEM, *(f"log_{gas}" for gas in self.gases), *AEROSOLS)

    @property
    def least_jeans(self) -> float:
        """The Jeans parameter at 10 bar below which an atmosphere is unbound."""
        return LEAST_JEANS + math.log(BOTTOM_BAR / self.top)

    def atmosphere(self, parameters: Parameters) -> Atmosphere:
        """The structure for scalars or arrays of parameters, which says if there is a problem."""
        if missing := [name for name in SYSTEM if name not in parameters]:
            raise InputError(f"A transit needs {listing(missing)}.")
        if unknown := [name for name in parameters if name not in self.parameters]:
            raise InputError(
                f"Unknown: {listing(unknown)}. This model has {listing(self.parameters, 40)}."
            )
        return atmosphere(parameters, self.gases, self.temperatures, np.log(BOTTOM_BAR / self.top))

    def transit(self, parameters: Parameters) -> Transit:
        r"""One spectrum, as a pure function for jit, vmap and grad. Check ``valid`` before use.

        With A_l the area of layer l on the sky and t_l the transmission of its ray,

        .. math::
            depth = \frac{R_p^2}{R_*^2} \Big(1 + \sum_l A_l (1 - t_l)\Big), \quad
            t_l = e^{-\tau_{continuum}} \prod_{gases} \sum_g w_g e^{-N_l X k_g}
        """
        air, tables = self.atmosphere(parameters), self.extinction
        rays = Rays.up_to(self.top, tables.lines.shape[-1])
        valid = air.problem == 0
        given = {name: jnp.where(valid, value, 0.0) for name, value in parameters.items()}
        column, pairs = columns_along(rays, air)

        cooler = jnp.clip(
            (self.temperatures <= air.temperature).sum() - 1, 0, len(self.temperatures) - 2
        )
        low, high = self.temperatures[cooler], self.temperatures[cooler + 1]
        warmth = (air.temperature - low) / (high - low)

        def at_temperature(table: Array | np.ndarray, *index: int) -> Array:
            return (1 - warmth) * table[cooler, *index] + warmth * table[cooler + 1, *index]

        scattering = air.hydrogen * tables.rayleigh
        if "log_haze" in given:
            slope = given.get("haze_slope", -4.0) * jnp.log10(tables.wavelengths / HAZE_WAVELENGTH)
            scattering += HAZE_CROSS_SECTION * 10 ** jnp.minimum(given["log_haze"] + slope, 20)
        transmission = jnp.exp(
            -jnp.outer(scattering, column)
            - jnp.outer(at_temperature(tables.collisions), pairs * air.hydrogen**2)
        )
        for index, gas in enumerate(self.gases):
            if f"log_{gas}" in given:
                amount = (column * mixing_ratio(given, gas))[None]
                transmission *= reduce(
                    jnp.add,
                    (
                        weight * jnp.exp(-amount * at_temperature(tables.lines, index, g))
                        for g, weight in enumerate(WEIGHTS.tolist())
                    ),
                )
        areas = ring_areas(rays, air)
        if "log_cloud_pressure" in given:
            deck = (np.log10(BOTTOM_BAR) - given["log_cloud_pressure"]) * np.log(10)
            hidden = jnp.clip((deck - rays.edges[:-1]) / np.diff(rays.edges), 0, 1)
            transmission *= 1 - given.get("cloud_cover", 1.0) * hidden[None]
        blocked = jnp.matmul(1 - transmission, areas, precision="highest")
        excess = jnp.where(valid, jnp.matmul(blocked, tables.binning, precision="highest"), 0)
        return Transit(air.radius_ratio**2 * (1 + excess), excess, air.problem)

    def transits(self, parameters: Parameters) -> Transit:
        """:meth:`transit` for a vector of each parameter. On a CPU it is faster than vmap."""
        on_cpu = jax.default_backend() == "cpu"
        # There a few spectra at a time keep the work in the cache.
        return lax.map(self.transit, parameters, batch_size=8 if on_cpu else _BLOCK)

    def __call__(self, parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> np.ndarray:
        """(..., bins) depths in float64, for parameters that are numbers or arrays of them.

        Raises:
            InputError: if a planet has no spectrum, saying why.
        """
        arrays = _numeric(parameters)
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        flat = {name: array.ravel() for name, array in arrays.items()}
        size = 1 if math.prod(shape) == 1 else _BLOCK
        excess, problems = map_blocks(partial(tuned_jit(_transits, ()), self), flat, size)
        if problems.any():
            row = int(problems.astype(bool).argmax())
            raise InputError(f"The planet at index {row} {self.explain(problems[row])}.")
        ratio = radius_ratio(flat["planet_radius"], flat["star_radius"])
        return (ratio[:, None] ** 2 * (1 + excess.astype(float))).reshape(*shape, -1)

    def atmospheres(self, parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> Atmosphere:
        """:meth:`atmosphere` for a table of planets, as NumPy arrays."""
        return jax.device_get(_atmospheres(self, _numeric(parameters)))

    def explain(self, problem: int) -> str:
        """What is wrong with a planet, as the rest of a sentence about it."""
        low, high = np.asarray(self.temperatures)[[0, -1]]
        return PROBLEMS[problem].replace("temperatures", f"{low:g}-{high:g} K")


def _numeric(parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> dict[str, np.ndarray]:
    """As floats of one shape, without the planets' names."""
    names = [name for name in parameters if name != "planet"]
    arrays = np.broadcast_arrays(*(np.asarray(parameters[name], float) for name in names))
    return dict(zip(names, arrays, strict=True))


_atmospheres = jax.jit(ForwardModel.atmosphere)


def _transits(model: ForwardModel, parameters: Parameters) -> tuple[Array, Array]:
    transits = model.transits(parameters)
    return transits.excess, transits.problem
