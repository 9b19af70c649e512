"""The user's changes to the default priors."""

from collections.abc import Mapping, Sequence

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.names import find_name
from retrieval.transit.forward.components import Parameter
from retrieval.transit.forward.priors import Fixed, LogUniform, Prior, Uniform

Change = float | tuple[float, float]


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


def choose_priors(
    declared: Mapping[str, Parameter], system: Mapping[str, Prior], changes: Mapping[str, Change]
) -> dict[str, Prior]:
    """Each parameter's: the user's change, or else the system's, or else its default."""
    priors = {name: one.prior or system[name] for name, one in declared.items()}
    for wanted, change in changes.items():
        name = find_name(wanted, list(priors), "parameter")
        ends = [float(end) for end in np.atleast_1d(change)]
        lowest, highest = declared[name].bounds
        if not (np.isfinite(ends).all() and len(ends) <= 2 and (np.diff(ends) > 0).all()):
            raise InputError(f"The prior of {name} must be a number, or run from low to high.")
        # A range may begin at zero for a parameter that must be positive.
        if ends[0] < round(lowest, 30) or ends[-1] > highest:
            raise InputError(f"The prior of {name} must lie within {lowest:g} to {highest:g}.")
        if len(ends) == 1:
            priors[name] = Fixed(*ends)
        elif isinstance(priors[name], LogUniform) and ends[0] > 0:
            priors[name] = LogUniform(*ends)
        else:
            priors[name] = Uniform(*ends)
    return priors
