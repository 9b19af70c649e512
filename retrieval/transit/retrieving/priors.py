"""What is believed of each parameter before the data: its range, and the user's changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri

from retrieval.support.errors import InputError
from retrieval.support.names import find_name

GAS_RANGE = (-12.0, -1.0)
Change = float | tuple[float, float]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """A distribution. Its numbers are traced, so that changing them compiles nothing.

    Attributes:
        first: the low end; for "normal" the mean; for "fixed" the value.
        second: the high end; for "normal" the standard deviation.
        kind: "uniform", "log-uniform", "normal" (cut off at zero) or "fixed".
    """

    first: float
    second: float = 0.0
    kind: str = field(default="uniform", metadata={"static": True})

    def __str__(self) -> str:
        if self.kind == "fixed":
            return f"fixed at {self.first:.4g}"
        if self.kind == "normal":
            return f"normal, {self.first:.4g} ± {self.second:.3g}"
        return f"{self.kind}, {self.first:.4g} to {self.second:.4g}"

    def at(self, share: Array) -> Array:
        """The value with this share of the prior below it."""
        if self.kind == "normal":
            cut = ndtr(-self.first / self.second)
            return self.first + self.second * ndtri(
                jnp.clip(cut + share * (1 - cut), 1e-7, 1 - 1e-7)
            )
        if self.kind == "log-uniform":
            return self.first * (self.second / self.first) ** share
        return self.first + share * (self.second - self.first)


def measured(name: str, value: float, error: float | None) -> Prior:
    """For a property of the system, which is fitted only if it has an error."""
    if not 0 < value < np.inf or not 0 <= (error or 0) < np.inf:
        raise InputError(f"The {name.replace('_', ' ')} and its error must be positive numbers.")
    return Prior(value, error, "normal") if error else Prior(value, kind="fixed")


def parse_changes(texts: Sequence[str]) -> dict[str, Change]:
    """From NAME=LOW:HIGH for a range, and NAME=VALUE to fix a parameter."""
    changes: dict[str, Change] = {}
    for text in texts:
        name, _, values = text.partition("=")
        try:
            low, *high = map(float, values.split(":", 1))
        except ValueError:
            raise InputError(
                f"Give a prior as temperature=500:1500, or temperature=900 to fix it, not '{text}'."
            ) from None
        changes[name] = (low, high[0]) if high else low
    return changes


def with_changes(
    priors: Mapping[str, Prior],
    changes: Mapping[str, Change],
    limits: Mapping[str, tuple[float, float]],
) -> dict[str, Prior]:
    """``limits`` holds what is possible for the parameters that have such limits."""
    result = dict(priors)
    for wanted, change in changes.items():
        name = find_name(wanted, list(priors), "parameter")
        ends = [float(end) for end in np.atleast_1d(change)]
        lowest, highest = limits.get(name, (-np.inf, np.inf))
        if not (np.isfinite(ends).all() and len(ends) <= 2 and (np.diff(ends) > 0).all()):
            raise InputError(f"The prior of {name} must be a number, or run from low to high.")
        if ends[0] < lowest or ends[-1] > highest:
            raise InputError(f"The prior of {name} must lie within {lowest:g} to {highest:g}.")
        if len(ends) == 1:
            result[name] = Prior(ends[0], kind="fixed")
        else:
            logarithmic = priors[name].kind == "log-uniform" and ends[0] > 0
            result[name] = Prior(ends[0], ends[1], "log-uniform" if logarithmic else "uniform")
    return result
