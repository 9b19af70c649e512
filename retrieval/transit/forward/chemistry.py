"""What the atmosphere is made of."""

from dataclasses import field, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.axes import Bins
from retrieval.support.names import listing
from retrieval.transit.forward.atmosphere import hydrogen_ratio
from retrieval.transit.forward.components import Chemistry, Domain, Parameter, Values
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.gases import atoms_in

# The Sun's atoms of carbon and oxygen for each of hydrogen (Asplund et al. 2021).
SOLAR_CARBON, SOLAR_OXYGEN = 10 ** (8.46 - 12), 10 ** (8.69 - 12)


def abundance(gas: str) -> Parameter:
    prior, bounds = Uniform(-12.0, -1.0), (-np.inf, 0.0)
    return Parameter(
        f"log_{gas}", "log10 mixing ratio", f"log {gas}", prior, "low", bounds, gas=gas
    )


class FreeChemistry(Chemistry):
    """Each gas is well mixed, with an abundance of its own."""

    gases: tuple[str, ...] = field(default=(), metadata={"static": True})

    def describe(self) -> str:
        return "well-mixed gases"

    def prepared(self, gases: tuple[str, ...], slices: Bins) -> Self:
        return replace(self, gases=gases)

    def declare(self, domain: Domain) -> list[Parameter]:
        return [abundance(gas) for gas in self.gases]

    def mixing_ratios(
        self, values: Values, temperatures: Array, log_pressures: np.ndarray
    ) -> dict[str, Array]:
        return self._ratios(values)

    def declare_derived(self) -> list[Parameter]:
        carbon, oxygen = ([gas for gas in self.gases if atoms_in(gas, atom)] for atom in "CO")
        basis = f"from {listing(dict.fromkeys(oxygen + carbon))}"
        metallicity = Parameter("log_metallicity", f"log10 solar, {basis}", "log metallicity")
        ratio = Parameter("c_to_o", basis, "C/O")
        return [metallicity, ratio][: bool(carbon) + bool(oxygen)]

    def derived(self, values: Values, temperature: Array) -> dict[str, Array]:
        """The metallicity is (C + O) / H against the Sun's, in these gases alone."""
        ratios = self._ratios(values)
        ratios |= {"H2": jnp.maximum(hydrogen_ratio(ratios), 0)}
        carbon, oxygen, hydrogen = (
            sum(atoms_in(gas, atom) * ratio for gas, ratio in ratios.items()) + 1e-30
            for atom in "COH"
        )
        metallicity = jnp.log10((carbon + oxygen) / hydrogen / (SOLAR_CARBON + SOLAR_OXYGEN))
        names = (parameter.name for parameter in self.declare_derived())
        return dict(zip(names, (metallicity, jnp.divide(carbon, oxygen)), strict=False))

    def _ratios(self, values: Values) -> dict[str, Array]:
        names = {gas: abundance(gas).name for gas in self.gases}
        return {gas: 10 ** values[name] for gas, name in names.items() if name in values}
