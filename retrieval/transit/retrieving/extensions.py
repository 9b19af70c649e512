"""The effects that a model lacks, and a quick guess at which of them a poor fit needs."""

import numpy as np

from retrieval.support.reasons import Reason
from retrieval.transit.forward.choices import CHEMISTRIES, EFFECTS, PROFILES
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.retrieving.linearising import linearised, residuals_at
from retrieval.transit.retrieving.posterior import Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.verdicts import Remark

_DRAWS = 800
# Each draw's effect may be scaled up by this much, since the draws are sparse.
_MOST_SCALE = 2.0
# To be named, an extension must take this much from the chi-square, and this fraction of it.
_LEAST_GAIN, _LEAST_FRACTION = 20.0, 0.1


def extensions_of(problem: Problem) -> list[str]:
    """The names of the components that would make another model of it."""
    present = [type(part) for part in problem.likelihood.model.composition.parts]
    named = PROFILES | CHEMISTRIES | EFFECTS
    return [name for name, kind in named.items() if kind not in present]


def advice_for(posterior: Posterior) -> Reason:
    """Which effect takes most from the best fit's residuals, to first order in its parameters."""
    problem, random = posterior.problem, np.random.default_rng(0)
    likelihood, exact = problem.likelihood, np.zeros((len(problem.likelihood.model.gases), 1))
    best = posterior.found.cdf[np.argmax(posterior.found.log_likelihood)]
    residuals, precision = linearised(likelihood, best, exact, extra=0.0)
    # One model with every effect needs one compilation. Each effect is then varied by itself.
    names = [name for name in extensions_of(problem) if name in EFFECTS]
    extended = problem.extended(names)
    free, domain = extended.likelihood.free, likelihood.model.composition.domain
    places = dict(zip(likelihood.free, best, strict=True))
    start = [places.get(one, _idle_place(extended, one)) for one in free]
    gains = {}
    for name in names:
        own = {one.name for one in EFFECTS[name]().declare(domain)} - places.keys()
        cdfs = np.where([one in own for one in free], random.random((_DRAWS, len(free))), start)
        effects = np.nan_to_num(residuals - residuals_at(extended.likelihood, cdfs, exact))
        pulls, sizes = effects @ precision @ residuals, (effects @ precision * effects).sum(1)
        scales = (pulls / (sizes + 1e-12)).clip(0, _MOST_SCALE)
        gains[name] = (2 * scales * pulls - scales**2 * sizes).max()
    least = max(_LEAST_GAIN, _LEAST_FRACTION * residuals @ precision @ residuals)
    if max(gains.values(), default=0) < least:
        return Remark.NO_EXTENSION()
    return Remark.TRY_EXTENSION(name=max(gains, key=gains.__getitem__))


def _idle_place(problem: Problem, name: str) -> float:
    """The place in its prior at which a parameter has no effect: its default, or else the least."""
    prior, default = problem.priors[name], problem.declared[name].default
    return prior.cdf(default) if isinstance(prior, Uniform) and default is not None else 0.0
