"""The transit depth of an atmosphere."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from numpy.typing import ArrayLike

from fdiv.compiling import map_blocks, quick_jit, tuned_jit
from fdiv.devices import on_cpu, rows_per_call
from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.support.reasons import Reason
from retrieval.transit.bins import ARIEL
from retrieval.transit.forward.atmosphere import (
    Atmosphere,
    Impossible,
    least_jeans,
    paths_through,
    radius_ratio,
)
from retrieval.transit.forward.choices import Choices, components_of
from retrieval.transit.forward.components import Domain, Limb, Parameter, Values
from retrieval.transit.forward.composition import RADIUS, Composition
from retrieval.transit.forward.extinction import SLICE_RESOLUTION, Extinction, slice_bins
from retrieval.transit.forward.priors import Pytree
from retrieval.transit.forward.profiles import TEMPERATURE
from retrieval.transit.forward.rays import (
    BOTTOM_BAR,
    PAPER_TOP_BAR,
    TOP_BAR,
    Rays,
    rays_up_to,
    span_of,
)
from retrieval.transit.forward.stars import WhiteStar
from retrieval.transit.gases import PAPER_RANGES
from retrieval.transit.opacities.selection import Opacities

# On a CPU, this many spectra at a time keep the work in the cache.
_BATCH = 5
_BLOCK = 64 * _BATCH
# On an accelerator, a spectrum needs room for about this many (layers, slices) arrays.
_ARRAYS, _MOST_ON_ACCELERATOR = 16, 2**14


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
    # (slices, bins) the fraction of each bin's width that lies in each slice.
    binning: np.ndarray
    gases: tuple[str, ...] = field(metadata={"static": True})
    composition: Composition
    # For each gas, its table's error, correlation length and level error.
    opacity_errors: Array

    @classmethod
    def build(
        cls,
        bins: Bins = ARIEL,
        gases: Sequence[str] | Opacities = tuple(PAPER_RANGES),
        opacity: PathLike | None = None,
        top: float | None = None,
        resolution: float = SLICE_RESOLUTION,
        layers: int | None = None,
        components: Choices = (),
        paper: bool = False,
    ) -> Self:
        """Tabulate the opacities on the bins.

        Args:
            bins: any, within the opacities' wavelengths.
            gases: their formulas, or their tables already loaded.
            opacity: a folder of tables to use in place of the built-in ones.
            top: the pressure in bar at which the atmosphere ends; by default 1e-10.
            resolution: the least resolving power of the slices into which bins are cut.
            layers: their number; by default 32, or more for a higher top.
            components: effects by name, such as "guillot,spots", or as objects. An aerosol is
                added, and a profile, chemistry, star or terminator replaces the default.
            paper: for the set-up of Forestano et al.: a top at 1e-5 bar, and bins as plain means.
        """
        opacities = gases if isinstance(gases, Opacities) else Opacities.load(gases, opacity)
        if not (covered := opacities.covers(bins)).all():
            raise InputError(
                f"The opacities ({opacities.wavelength_range()}) have no data for the bins at "
                f"{listing(bins.centres[~covered].round(3), 5)} µm."
            )
        if top is None:
            top = PAPER_TOP_BAR if paper else TOP_BAR
        rays = rays_up_to(top, layers)
        slices, binning = slice_bins(bins, resolution)
        chosen = *([WhiteStar()] if paper else []), *components_of(components)
        composition = Composition.of(domain_of(opacities, top), opacities.gases, slices, chosen)
        extinction = Extinction.tabulate(opacities, slices, rays)
        errors = [(t.error, t.correlation_length, t.level_error) for t in opacities.tables]
        stated = jnp.array(errors, "f4").reshape(-1, 3)
        return jax.device_put(cls(extinction, binning, opacities.gases, composition, stated))

    def recomposed(
        self, bins: Bins, components: Choices, resolution: float = SLICE_RESOLUTION
    ) -> Self:
        """With other components, and the same tables. Give the bins that it was built for."""
        parts = self.gases, slice_bins(bins, resolution)[0], components_of(components)
        composition = Composition.of(self.composition.domain, *parts)
        return replace(self, composition=jax.device_put(composition))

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
    def temperatures(self) -> Array:
        """In K, at which the opacities are tabulated."""
        return jnp.asarray(self.extinction.temperatures)

    @property
    def layers(self) -> int:
        return int(self.extinction.lines.shape[2])

    @property
    def rays(self) -> Rays:
        return rays_up_to(self.top, self.layers)

    @property
    def least_jeans(self) -> float:
        """The Jeans parameter at 10 bar below which an atmosphere is unbound."""
        return least_jeans(span_of(self.top))

    def spectra_per_call(self, cpu: int, most: int) -> int:
        """``cpu`` on a CPU, and on an accelerator as many as fit, up to ``most``."""
        working_bytes = _ARRAYS * 4 * self.layers * len(self.binning)
        return rows_per_call(working_bytes, cpu=cpu, most=most)

    def transit(self, parameters: Values) -> Transit:
        """One spectrum, as a pure function for jit, vmap and grad. Check ``valid`` before use."""
        sliced = self.sliced(parameters)
        values = self.composition.completed(parameters, sliced.valid)
        photons = self.composition.star.photons(values, jnp.asarray(self.extinction.wavelengths))
        sums = jnp.stack([photons * sliced.excess.mean(0), photons])
        excess = jnp.divide(*jnp.matmul(sums, self.binning, precision="highest"))
        disc = radius_ratio(values[RADIUS.name], self.composition.star.radius(values)) ** 2
        return Transit(jnp.where(sliced.valid, disc, 0) * (1 + excess), excess, sliced.problem)

    def sliced(self, parameters: Values, opacity_error: Array | None = None) -> Transit:
        r"""(sides, slices) the spectrum before binning, as if each side of the limb were all of it.

        With A_l the area of layer l on the sky, t_l the transmission of its ray, and c the star's
        contamination,

        .. math::
            depth = \frac{R_p^2}{R_*^2} \Big(1 + \sum_l A_l (1 - t_l)\Big) (1 + c)

        Args:
            opacity_error: (gases, slices or 1) dex to add to the opacities.
        """
        parts = self.composition
        sides = parts.terminator.sides(parts.checked(parameters))

        def side(values: Values) -> tuple[Array, Array, Array]:
            air, blocked, areas = self.blocked(values, opacity_error)
            return air.radius_ratio, jnp.matmul(areas, blocked, precision="highest"), air.problem

        ratios, excess, problems = jax.vmap(side)(jax.tree.map(lambda *v: jnp.stack(v), *sides))
        valid = (problem := problems.max()) == 0
        contamination = jnp.atleast_2d(parts.star.contamination(parts.completed(parameters, valid)))
        excess = jnp.where(valid, excess + contamination * (1 + excess), 0)
        return Transit(jnp.where(valid, ratios[0], 0) ** 2 * (1 + excess), excess, problem)

    def blocked(
        self, parameters: Values, opacity_error: Array | None = None
    ) -> tuple[Atmosphere, Array, Array]:
        """One side's atmosphere, 1 - t for (layers, slices), and the (layers,) areas."""
        parts, rays = self.composition, self.rays
        air = parts.atmosphere(parameters, rays)
        values = parts.completed(parameters, air.problem == 0)
        present = np.flatnonzero([gas in air.ratios for gas in self.gases])
        paths = paths_through(rays, air, [self.gases[index] for index in present])
        wavelengths = jnp.asarray(self.extinction.wavelengths)
        limb = Limb(wavelengths[None], paths.air.amount[:, None], rays.log_pressures[:, None])
        aerosols = [one for one in parts.aerosols if not parts.lacking(one, values)]
        depth = self.extinction.optical_depth(rays, paths, present, opacity_error)
        transmission = jnp.exp(-depth - sum(one.optical_depth(values, limb) for one in aerosols))
        for aerosol in aerosols:
            transmission *= 1 - aerosol.hidden(values, limb)
        return air, 1 - transmission, paths.areas

    def transits(self, parameters: Values) -> Transit:
        """:meth:`transit` for a vector of each parameter. On a CPU it is faster than vmap."""
        temperatures = self.composition.checked(parameters)[TEMPERATURE]
        return map_planets(
            self.transit, temperatures * jnp.ones_like(parameters[RADIUS.name]), parameters
        )

    def __call__(self, parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> np.ndarray:
        """(..., bins) depths in float64, for parameters that are numbers or arrays of them.

        Raises:
            InputError: if a planet has no spectrum, saying why.
        """
        arrays = _numeric(parameters)
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        flat = {name: array.ravel() for name, array in arrays.items()}
        size = 1 if math.prod(shape) == 1 else self.spectra_per_call(_BLOCK, _MOST_ON_ACCELERATOR)
        excess, problems = map_blocks(partial(tuned_jit(_transits, ()), self), flat, size)
        if problems.any():
            row = int(problems.astype(bool).argmax())
            raise InputError(f"The planet at index {row} {self.explain(problems[row])}.")
        ratio = radius_ratio(flat["planet_radius"], flat["star_radius"])
        return (ratio[:, None] ** 2 * (1 + excess.astype(float))).reshape(*shape, -1)

    def atmospheres(self, parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> Atmosphere:
        """The structures of a table of planets, as NumPy arrays with a row for each."""
        rows = {name: array.ravel() for name, array in _numeric(parameters).items()}
        return map_blocks(partial(quick_jit(_atmospheres), self), rows, _BLOCK)

    def problems(self, parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> np.ndarray:
        """For each of a table's planets: 0 if it has a spectrum, or a number to :meth:`explain`."""
        rows = self.composition.checked(_numeric(parameters))
        return np.max(
            [self.atmospheres(side).problem for side in self.composition.terminator.sides(rows)],
            axis=0,
        )

    def explain(self, problem: int) -> Reason:
        return list(Impossible)[problem - 1](**self.composition.domain._asdict())


def map_planets(function: Callable[..., Any], temperatures: Array, *rows: Any) -> Any:
    """As vmap, for a function of one planet that computes its spectrum, but faster on a CPU."""
    if not on_cpu():
        return jax.vmap(function)(*rows)
    # In order of temperature, the opacities that the planets need stay in the cache. The last ones
    # are repeated to fill a batch, since a remainder would be compiled apart.
    order = jnp.argsort(temperatures)
    size = min(_BATCH, len(order))
    filled = jnp.pad(order, (0, -len(order) % size), "edge")
    ordered = jax.tree.map(lambda values: jnp.asarray(values)[filled], rows)
    found = lax.map(lambda row: function(*row), ordered, batch_size=size)
    return jax.tree.map(lambda values: values[jnp.argsort(order)], found)


def domain_of(opacities: Opacities, top: float = TOP_BAR) -> Domain:
    coldest, hottest = opacities.temperatures[[0, -1]].tolist()
    return Domain(coldest, hottest, top, BOTTOM_BAR)


def _numeric(parameters: Mapping[str, ArrayLike] | pd.DataFrame) -> dict[str, np.ndarray]:
    """As floats of one shape, without the planets' names."""
    names = [name for name in parameters if name != "planet"]
    arrays = np.broadcast_arrays(*(np.asarray(parameters[name], float) for name in names))
    return dict(zip(names, arrays, strict=True))


def _atmospheres(model: ForwardModel, parameters: Values) -> Atmosphere:
    return jax.vmap(partial(model.composition.atmosphere, rays=model.rays))(parameters)


def _transits(model: ForwardModel, parameters: Values) -> tuple[Array, Array]:
    transits = model.transits(parameters)
    return transits.excess, transits.problem
