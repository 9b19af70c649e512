"""The star that the planet crosses."""

from jax import Array

from retrieval.transit.forward.components import POSITIVE, Domain, Parameter, Star, Values


class UniformStar(Star):
    """A disc without spots."""

    def declare(self, domain: Domain) -> list[Parameter]:
        return [Parameter("star_radius", "Suns", "star radius", bounds=POSITIVE)]

    def radius(self, values: Values) -> Array:
        return values["star_radius"]
