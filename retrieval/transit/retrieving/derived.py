"""Whether a derived number, such as a metallicity, is a measurement, a limit or neither."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from retrieval.transit.retrieving.constraints import Density
from retrieval.transit.retrieving.likelihood import Likelihood

_PRIOR_DRAWS = 4000
# A gas at its prior's ceiling is raised by this fraction of the prior, which by default is a dex.
_RISE = 0.09
# A number depends on that ceiling if it then moves by this many standard deviations.
_MOVED = 0.5


def derived_constraints(
    likelihood: Likelihood,
    cdfs: np.ndarray,
    derived: pd.DataFrame,
    unseen: Collection[str],
    capped: Sequence[str],
) -> dict[str, str]:
    """By each column's ranks among its values under the priors.

    A side is open if only the floor of an ``unseen`` gas's prior closes it, or only the ceiling
    that a ``capped`` gas is piled against.
    """
    from_priors = likelihood.derived(np.random.default_rng(0).random((_PRIOR_DRAWS, cdfs.shape[1])))
    from_raised = likelihood.derived(cdfs + _RISE * np.isin(likelihood.free, capped))
    for gas in unseen:
        likelihood = likelihood.without(gas)
    from_seen, found = likelihood.derived(cdfs), {}
    for name, values in derived.items():
        drawn, bare = np.sort(from_priors[name]), np.median(from_seen[name])
        move, least = np.median(from_raised[name]) - values.median(), _MOVED * values.std()
        density = Density.of(np.searchsorted(drawn, values) / len(drawn))
        sides = bare < drawn[0] or move < -least, bare > drawn[-1] or move > least
        found[name] = density.opened(*sides).constraint
    return found
