"""The transit depth of an atmosphere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field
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
from retrieval.support.reasons import Reason
from retrieval.transit.bins import ARIEL
from retrieval.transit.forward.atmosphere import (
    BOTTOM_BAR,
    LEAST_JEANS,
    TOP_BAR,
    Atmosphere,
    Impossible,
    Rays,
    columns_along,
    radius_ratio,
    ring_areas,
)
from retrieval.transit.forward.components import Component, Domain, Limb, Parameter, Values
from retrieval.transit.forward.composition import Composition
from retrieval.transit.forward.extinction import SLICE_RESOLUTION, Extinction
from retrieval.transit.forward.priors import Pytree
from retrieval.transit.gases import PAPER_RANGES
from retrieval.transit.opacities.ktables import WEIGHTS
from retrieval.transit.opacities.selection import Opacities

_BLOCK = 256


class Transit(NamedTuple):
    """A spectrum, with whether it is one.

    Attributes:
        depth: (bins,) the fraction of the star's light that is blocked.
        excess: (bins,) the atmosphere's part, as a fraction of the 10 bar disc. It keeps the
            precision that float32 loses in ``depth``.
        problem: 0, or the number of an :class:`Impossible`. Then ``depth`` is 0.
    """

    depth: Array
    excess: Array
    problem: Array

    @property
    def valid(self) -> Array:
        return self.problem == 0


class ForwardModel(Pytree):
    """Transit spectra on fixed bins. A pytree: pass it to a jitted function as an argument.

    Its components declare its parameters: see :attr:`declared`. A gas or an aerosol whose
    parameter is left out is absent.

    Example:
        >>> model = ForwardModel.build(gases=["H2O"])
        >>> planet = {"planet_radius": 1.27, "planet_mass": 0.28, "star_radius": 0.94}
        >>> model(planet | {"temperature": [900, 1100], "log_H2O": -3}).shape
        (2, 52)
    """

    extinction: Extinction
    temperatures: Array
    gases: tuple[str, ...] = field(metadata={"static": True})
    composition: Composition

    @classmethod
    def build(
        cls,
        bins: Bins = ARIEL,
        gases: Sequence[str] | Opacities = tuple(PAPER_RANGES),
        opacity: PathLike | None = None,
        top: float = TOP_BAR,
        resolution: float = SLICE_RESOLUTION,
        layers: int | None = None,
        components: Sequence[Component] = (),
    ) -> Self:
        """Tabulate the opacities on the bins.

        Args:
            bins: any, within the opacities' wavelengths.
            gases: their formulas, or their tables already loaded.
            opacity: a folder of tables to use in place of the built-in ones.
            top: the pressure in bar at which the atmosphere ends.
            resolution: the least resolving power of the slices into which bins are cut.
            layers: their number; by default 2.3 for each scale height.
            components: aerosols to add, or a profile, chemistry or star in place of the default.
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
        composition = Composition.of(domain_of(opacities, top), opacities.gases, components)
        temperatures = jnp.asarray(opacities.temperatures)
        return jax.device_put(cls(extinction, temperatures, opacities.gases, composition))

    @property
    def declared(self) -> dict[str, Parameter]:
        return self.composition.declared

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.declared)

    @property
    def top(self) -> float:
        return self.composition.domain.top

    @property
    def least_jeans(self) -> float:
        """The Jeans parameter at 10 bar below which an atmosphere is unbound."""
        return LEAST_JEANS + math.log(BOTTOM_BAR / self.top)

    def transit(self, parameters: Values) -> Transit:
        r"""One spectrum, as a pure function for jit, vmap and grad. Check ``valid`` before use.

        With A_l the area of layer l on the sky and t_l the transmission of its ray,

        .. math::
            depth = \frac{R_p^2}{R_*^2} \Big(1 + \sum_l A_l (1 - t_l)\Big), \quad
            t_l = e^{-\tau_{continuum}} \prod_{gases} \sum_g w_g e^{-N_l X k_g}
        """
        parts, tables = self.composition, self.extinction
        air, rays = parts.atmosphere(parameters), Rays.up_to(self.top, tables.lines.shape[-1])
        valid = air.problem == 0
        values = parts.completed(parameters, valid)
        column, pairs = columns_along(rays, air)

        cooler = jnp.clip(
            (self.temperatures <= air.temperature).sum() - 1, 0, len(self.temperatures) - 2
        )
        low, high = self.temperatures[cooler], self.temperatures[cooler + 1]
        warmth = (air.temperature - low) / (high - low)

        def at_temperature(table: Array | np.ndarray, *index: int) -> Array:
            return (1 - warmth) * table[cooler, *index] + warmth * table[cooler + 1, *index]

        log_pressures = np.log10(BOTTOM_BAR) - rays.edges / np.log(10)
        limb = Limb(jnp.asarray(tables.wavelengths)[:, None], column[None], log_pressures)
        aerosols = [one for one in parts.aerosols if not parts.lacking(one, values)]
        transmission = jnp.exp(
            -jnp.outer(air.hydrogen * tables.rayleigh, column)
            - jnp.outer(at_temperature(tables.collisions), pairs * air.hydrogen**2)
            - sum(aerosol.optical_depth(values, limb) for aerosol in aerosols)
        )
        for gas, ratio in parts.chemistry.mixing_ratios(values).items():
            amount, index = ratio * limb.column, self.gases.index(gas)
            terms = (
                weight * jnp.exp(-amount * at_temperature(tables.lines, index, g))
                for g, weight in enumerate(WEIGHTS.tolist())
            )
            transmission *= reduce(jnp.add, terms)
        for aerosol in aerosols:
            transmission *= 1 - aerosol.hidden(values, limb)
        areas = ring_areas(rays, air)
        blocked = jnp.matmul(1 - transmission, areas, precision="highest")
        excess = jnp.where(valid, jnp.matmul(blocked, tables.binning, precision="highest"), 0)
        return Transit(air.radius_ratio**2 * (1 + excess), excess, air.problem)

    def transits(self, parameters: Values) -> Transit:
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
        """The structures of a table of planets, as NumPy arrays."""
        return jax.device_get(_atmospheres(self.composition, _numeric(parameters)))

    def explain(self, problem: int) -> Reason:
        return list(Impossible)[problem - 1](**self.composition.domain._asdict())


def domain_of(opacities: Opacities, top: float = TOP_BAR) -> Domain:
    coldest, hottest = opacities.temperatures[[0, -1]].tolist()
    return Domain(coldest, hottest, top, BOTTOM_BAR)


def _numeric(parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> dict[str, np.ndarray]:
    """As floats of one shape, without the planets' names."""
    names = [name for name in parameters if name != "planet"]
    arrays = np.broadcast_arrays(*(np.asarray(parameters[name], float) for name in names))
    return dict(zip(names, arrays, strict=True))


_atmospheres = jax.jit(Composition.atmosphere)


def _transits(model: ForwardModel, parameters: Values) -> tuple[Array, Array]:
    transits = model.transits(parameters)
    return transits.excess, transits.problem
