"""A survey's planets, each made ready to fit only when it is needed, so memory stays flat."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from retrieval.support.errors import InputError
from retrieval.transit.observations import Observation
from retrieval.transit.retrieving.priors import Change
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.surveys.catalogue import Catalogue

_MOST_EXAMPLES = 400


class Planet(NamedTuple):
    """All that sets one planet apart, which is little enough to send to a worker."""

    observation: Observation
    system: dict[str, Any]

    def identity(self) -> list[Any]:
        """For a fingerprint."""
        data = self.observation
        return [data.bins.low, data.bins.high, data.depth, data.error, self.system]


@dataclass(frozen=True, eq=False)
class Problems(Mapping[str, Problem]):
    """By the planet's name. Each is built anew when it is asked for."""

    planets: dict[str, Planet]
    setup: Setup
    priors: Mapping[str, Change] | None

    def __getitem__(self, name: str) -> Problem:
        return self.of(self.planets[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.planets)

    def __len__(self) -> int:
        return len(self.planets)

    def of(self, planet: Planet) -> Problem:
        return Problem.build(planet.observation, self.setup, **planet.system, priors=self.priors)


def problems_of(
    catalogue: Catalogue, setup: Setup, priors: Mapping[str, Change] | None
) -> tuple[Problems, list[Problem], dict[str, str]]:
    """The planets, up to 400 sound ones as examples, and what is wrong with any that are left out.

    A planet that is no example may still turn out to be unsound when it is fitted.
    """
    problems, skipped = Problems({}, setup, priors), {}
    examples: list[Problem] = []
    wanted = set(np.linspace(0, len(catalogue) - 1, _MOST_EXAMPLES).round())
    for row, name in enumerate(catalogue.planets["planet"]):
        try:
            system = catalogue.system(row)
            planet = Planet(catalogue.observation(row), system)
            if row in wanted or not examples:
                examples.append(problems.of(planet))
            problems.planets[name] = planet
        except InputError as error:
            skipped[name] = str(error)
    return problems, examples, skipped
