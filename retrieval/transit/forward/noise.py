"""How observed depths scatter about the model. Everything here is in ppm."""

import re
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

from retrieval.transit.forward.components import Component, Domain, Parameter, Values
from retrieval.transit.forward.priors import LogUniform, Prior, Uniform

# The cells are even in the logarithm, and narrower than the posterior for up to 2000 points.
_CELLS = 512
_WIDEST_TO_NARROWEST_CELL = 1e4


class Noise(Component):
    """Gaussian errors, widened in quadrature, and an offset for each instrument after the first.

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

    def variance(self, values: Values) -> Array:
        """(points,)."""
        return self.error**2 + values[self.EXTRA] ** 2

    def log_likelihood(self, residuals: Array, values: Values) -> Array:
        variance = self.variance(values)
        return -(residuals**2 / variance + jnp.log(2 * jnp.pi * variance)).sum() / 2

    def summed(self, residuals: Array, prior: Prior, draw: Array) -> tuple[Array, Array]:
        """The log likelihood summed over the extra noise's prior, and a sample of that noise.

        The uniform ``draw`` picks the sample from the posterior. It is given as the prior's cdf.
        """
        edges = jnp.linspace(0, 1, _CELLS + 1, dtype="f4")
        if isinstance(prior, Uniform):
            edges = (_WIDEST_TO_NARROWEST_CELL**edges - 1) / (_WIDEST_TO_NARROWEST_CELL - 1)
        extra = prior.quantile((edges[1:] + edges[:-1]) / 2)
        variances = self.error[:, None] ** 2 + extra[None] ** 2
        squares = jnp.matmul(residuals**2, 1 / variances, precision="highest")
        logs = jnp.log(jnp.diff(edges)) - (squares + jnp.log(2 * jnp.pi * variances).sum(0)) / 2
        total = logsumexp(logs)
        posterior_cdf = jnp.append(0, jnp.exp(logs - total).cumsum())
        return total, jnp.interp(draw * posterior_cdf[-1], posterior_cdf, edges)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
