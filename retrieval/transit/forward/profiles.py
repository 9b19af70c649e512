"""Temperature profiles."""

from jax import Array

from retrieval.transit.forward.components import Domain, Parameter, Profile, Values
from retrieval.transit.forward.priors import Uniform


class Isothermal(Profile):
    def declare(self, domain: Domain) -> list[Parameter]:
        prior = Uniform(max(100.0, domain.coldest), domain.hottest)
        bounds = domain.coldest, domain.hottest
        return [Parameter("temperature", "K", "temperature", prior, bounds=bounds, tabulated=True)]

    def temperature(self, values: Values) -> Array:
        return values["temperature"]
