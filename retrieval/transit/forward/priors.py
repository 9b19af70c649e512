"""Prior distributions. Their numbers are traced, so that changing one compiles nothing."""

from dataclasses import dataclass, field
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Pytree:
    """Makes each subclass a frozen dataclass that JAX can trace."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))


class Fixed(Pytree):
    value: float

    def __str__(self) -> str:
        return f"fixed at {self.value:.4g}"

    def quantile(self, cdf: Any) -> Array:
        return jnp.asarray(self.value)


class Uniform(Pytree):
    low: float
    high: float

    def __str__(self) -> str:
        return f"uniform, {self.low:.4g} to {self.high:.4g}"

    def quantile(self, cdf: Any) -> Any:
        return self.low + cdf * (self.high - self.low)

    def cdf(self, value: Any) -> Any:
        """Not clipped, so it is outside 0 to 1 for a value outside the range."""
        return (value - self.low) / (self.high - self.low)


class LogUniform(Pytree):
    low: float
    high: float

    def __str__(self) -> str:
        return f"log-uniform, {self.low:.4g} to {self.high:.4g}"

    def quantile(self, cdf: Any) -> Any:
        return self.low * (self.high / self.low) ** cdf


class Normal(Pytree):
    """Cut off at zero."""

    mean: float
    deviation: float

    def __str__(self) -> str:
        return f"normal, {self.mean:.4g} ± {self.deviation:.3g}"

    def quantile(self, cdf: Any) -> Array:
        cut = ndtr(-self.mean / self.deviation)
        return self.mean + self.deviation * ndtri(jnp.clip(cut + cdf * (1 - cut), 1e-7, 1 - 1e-7))


Prior = Fixed | Uniform | LogUniform | Normal
