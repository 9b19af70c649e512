"""What the atmosphere is made of."""

from dataclasses import field

import numpy as np
from jax import Array

from retrieval.transit.forward.components import Chemistry, Domain, Parameter, Values
from retrieval.transit.forward.priors import Uniform


def abundance(gas: str) -> Parameter:
    prior, bounds = Uniform(-12.0, -1.0), (-np.inf, 0.0)
    return Parameter(
        f"log_{gas}", "log10 mixing ratio", f"log {gas}", prior, "low", bounds, gas=gas
    )


class FreeChemistry(Chemistry):
    """Each gas is well mixed, with an abundance of its own."""

    gases: tuple[str, ...] = field(metadata={"static": True})

    def declare(self, domain: Domain) -> list[Parameter]:
        return [abundance(gas) for gas in self.gases]

    def mixing_ratios(self, values: Values) -> dict[str, Array]:
        names = {gas: abundance(gas).name for gas in self.gases}
        return {gas: 10 ** values[name] for gas, name in names.items() if name in values}
