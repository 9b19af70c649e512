"""Gases in chemical equilibrium, from a table that FastChem made. See data/chemistry/NOTICE."""

from dataclasses import field, replace
from functools import cache, reduce
from importlib.resources import files
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.axes import Bins
from retrieval.support.names import find_name, listing
from retrieval.transit.forward.chemistry import SOLAR_CARBON, SOLAR_OXYGEN, FreeChemistry, abundance
from retrieval.transit.forward.components import (
    LOG_REFERENCE_PRESSURE,
    Chemistry,
    Domain,
    Parameter,
    Values,
)
from retrieval.transit.forward.priors import Uniform

SOLAR_C_TO_O = SOLAR_CARBON / SOLAR_OXYGEN
# As much of this as makes the molecular weight right stands for all the gases that are not listed.
# It is N2, spelt so that it is never given N2's opacity.
BALLAST = "NN"
STEP = 0.004  # dex

METALLICITY = Parameter(
    "log_metallicity", "log10 times solar", "log metallicity", Uniform(-1.0, 3.0), "low", (-1, 3)
)._replace(default=0.0)
C_TO_O = Parameter(
    "c_to_o", "by number", "C/O", Uniform(0.1, 1.5), "low", (0.1, 1.5), default=SOLAR_C_TO_O
)
# Light makes far more SO2 than equilibrium does.
_PHOTOCHEMICAL = ("SO2",)
# Helium is always left over. Interpolation must not take its room.
_MOST_TABULATED = 0.97
# Rows are filled out with absent gases, to the width of a processor's vectors.
_ROW_WIDTH, _ABSENT = 16, round(-20 / STEP)


class _Table(NamedTuple):
    gases: list[str]
    # The log10 metallicity, ln C/O, log10 bar and -1 / K.
    nodes: list[np.ndarray]
    # (nodes, 16) log10 mixing ratios, in units of STEP.
    rows: np.ndarray


@cache
def _table() -> _Table:
    path = files(__package__) / "data/chemistry/equilibrium.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        # The file has steps from one metallicity to the next, which compress well.
        values = arrays["steps"].cumsum(1, dtype=np.int16)
        rows = np.full((values[0].size, _ROW_WIDTH), _ABSENT, np.int16)
        rows[:, : len(values)] = values.reshape(len(values), -1).T
        return _Table(arrays["gases"].tolist(), [arrays[f"nodes_{i}"] for i in range(4)], rows)


class EquilibriumChemistry(Chemistry):
    """Each level has the gases that its temperature and pressure leave after condensation.

    The metallicity scales all elements heavier than helium, and then C/O sets the carbon. Beyond
    100-3000 K and 1e-10 to 10 bar, the abundances at the table's edge hold.

    Attributes:
        free: gases that are well mixed instead, each with an abundance of its own. So is any gas
            that the table lacks. They dilute the rest.
    """

    free: tuple[str, ...] = field(default=_PHOTOCHEMICAL, metadata={"static": True})
    # The model's other gases.
    balanced: tuple[str, ...] = field(default=(), metadata={"static": True})
    rows: Any = field(default=None, repr=False)

    def describe(self) -> str:
        exceptions = f", but for {listing(self.free)}" if self.free else ""
        return f"gases in chemical equilibrium{exceptions}"

    def prepared(self, gases: tuple[str, ...], slices: Bins) -> Self:
        wanted = [gas for gas in self.free if gas in gases or gas not in _PHOTOCHEMICAL]
        chosen = [find_name(gas, gases, "gas of this model") for gas in wanted]
        balanced = tuple(gas for gas in gases if gas in _table().gases and gas not in chosen)
        free = tuple(gas for gas in gases if gas not in balanced)
        return replace(self, free=free, balanced=balanced, rows=_table().rows)

    def declare(self, domain: Domain) -> list[Parameter]:
        return [METALLICITY, C_TO_O, *FreeChemistry(self.free).declare(domain)]

    def mixing_ratios(
        self, values: Values, temperatures: Array, log_pressures: np.ndarray
    ) -> dict[str, Array]:
        free = FreeChemistry(self.free).mixing_ratios(values, temperatures, log_pressures)
        columns = {gas: i for i, gas in enumerate(_table().gases) if gas not in self.free}
        ratios = jnp.exp(
            np.log(10) * STEP * self._interpolated(values, temperatures, log_pressures)
        )
        crowding = jnp.maximum(ratios.sum(1, keepdims=True) / _MOST_TABULATED, 1)
        ratios *= jnp.maximum(1 - sum(free.values()), 1e-6) / crowding
        return {gas: ratios[:, column] for gas, column in columns.items()} | free

    def declare_derived(self) -> list[Parameter]:
        return [
            abundance(gas)._replace(unit="log10 mixing ratio, at 1 mbar", prior=None)
            for gas in self.balanced
        ]

    def derived(self, values: Values, temperature: Array) -> dict[str, Array]:
        level = jnp.atleast_1d(temperature), np.array([LOG_REFERENCE_PRESSURE])
        ratios = self.mixing_ratios(values, *level)
        return {abundance(gas).name: jnp.log10(ratios[gas][0]) for gas in self.balanced}

    def _interpolated(
        self, values: Values, temperatures: Array, log_pressures: np.ndarray
    ) -> Array:
        """(levels, gases) from the 16 rows around each level."""
        planet = jnp.asarray(values[METALLICITY.name]), jnp.log(values[C_TO_O.name])
        point = *planet, jnp.asarray(log_pressures), -1 / jnp.maximum(temperatures, 1)
        index, weights = jnp.zeros((1, 1), int), jnp.ones((1, 1))
        for x, nodes in zip(point, _table().nodes, strict=True):
            # Summing ramps finds the place among the nodes without a search, which compiles slowly.
            ramps = (jnp.reshape(x, (-1, 1)) - nodes[None, :-1]) / np.diff(nodes)[None]
            place = ramps.clip(0, 1).sum(1, keepdims=True)
            pair = place.astype(int).clip(0, len(nodes) - 2) + np.arange(2)[None]
            fractions = (place - pair[:, ::-1]) * np.array([[-1, 1]])
            index = (index[:, :, None] * len(nodes) + pair[:, None]).reshape(-1, 2 * index.shape[1])
            weights = (weights[:, :, None] * fractions[:, None]).reshape(index.shape)
        # On a CPU, a term for each corner is several times faster than one gather and a reduction.
        rows = jnp.asarray(self.rows)
        corners = (
            rows.at[corner].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for corner in index.T
        )
        return reduce(jnp.add, (weights[:, i, None] * one for i, one in enumerate(corners)))
