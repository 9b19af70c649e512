"""How observed depths scatter about the model. Everything here is in ppm."""

import re
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.transit.forward.components import Component, Domain, Parameter, Values
from retrieval.transit.forward.priors import LogUniform, Uniform


class Noise(Component):
    """Gaussian errors with extra white noise, and an offset for each instrument after the first.

    Attributes:
        error: (points,) as stated.
        level: the depth that the system's radii give, which scales the priors.
        instrument: (points,) each one's number.
        offset_names: the parameters of the instruments after the first.
    """

    EXTRA: ClassVar[str] = "extra_noise"

    error: Array
    level: float
    instrument: Array
    offset_names: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(
        cls, error: np.ndarray, level: float, instrument: np.ndarray, instruments: Sequence[str]
    ) -> Self:
        names = [re.sub(r"\W+", "_", name) for name in instruments[1:]]
        if len(set(names)) < len(names):
            names = [str(number + 2) for number in range(len(names))]
        offsets = tuple(f"offset_{name}" for name in names)
        return cls(jnp.asarray(error, "f4"), level, jnp.asarray(instrument), offsets)

    def declare(self, domain: Domain) -> list[Parameter]:
        error = float(np.median(self.error))
        reach = _rounded(max(self.level / 10, 10 * error))
        offsets = [
            Parameter(name, "ppm", name.replace("_", " "), Uniform(-reach, reach))
            for name in self.offset_names
        ]
        extra = LogUniform(_rounded(error / 30), _rounded(max(self.level / 3, 10 * error)))
        return [*offsets, Parameter(self.EXTRA, "ppm", "extra noise", extra, "low", (0, np.inf))]

    def offsets(self, values: Values) -> Array:
        """(instruments,)."""
        return jnp.array([0.0, *(values[name] for name in self.offset_names)], "f4")


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
