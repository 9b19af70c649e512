"""How strong the evidence for a gas is, and how much of it rests on one point."""

from typing import NamedTuple

import numpy as np

from retrieval.transit.forward.extinction import ABSENT_DEX
from retrieval.transit.retrieving.likelihood import Evaluation, Likelihood
from retrieval.transit.retrieving.linearising import linearised, residuals_at

LEAST_LOG_BAYES_FACTOR = 3.0
# In this lowest fraction of its prior, a gas is as good as absent.
_ABSENT = 0.15
# A density there can be estimated from this many effective samples.
_FEWEST_ABSENT = 3


class Evidence(NamedTuple):
    """For one gas.

    Attributes:
        log_bayes_factor: against the same model without it.
        point: the fitted point that supports it most.
        support: how much of the log Bayes factor comes from that point.
    """

    log_bayes_factor: float
    point: int
    support: float


def evidence(
    likelihood: Likelihood, found: Evaluation, name: str, peak: float, effective_size: float
) -> Evidence:
    """From the posterior's samples, with no further fit.

    The Bayes factor is the prior's density over the posterior's where the gas is absent (Savage and
    Dickey). If too few samples get there, Laplace's approximation gives that density from the
    posterior's ``peak`` and from the likelihood that is lost without the gas.
    """
    best = found.cdf[np.argmax(found.log_likelihood)]
    gain, point, gain_without_point = _likelihood_gain(likelihood, best, name)
    absent = float(np.mean(found.cdf[:, likelihood.free.index(name)] < _ABSENT))
    fewest = _FEWEST_ABSENT / effective_size
    log_factor = np.log(_ABSENT / max(absent, fewest))
    if absent < fewest:
        log_factor = max(log_factor, gain - np.log(peak))
    return Evidence(float(log_factor), point, gain - gain_without_point)


def _likelihood_gain(
    likelihood: Likelihood, cdf: np.ndarray, name: str
) -> tuple[float, int, float]:
    """What the gas adds to the log likelihood, its best point, and what it adds without that.

    Without the gas, every other parameter may make up for it, to first order and within its prior.
    """
    model = likelihood.model
    errors = np.zeros((len(model.gases), 1))
    present = residuals_at(likelihood, cdf[None], errors)[0]
    errors[model.gases.index(str(model.declared[name].gas))] = ABSENT_DEX
    absent, precision = linearised(likelihood, cdf, errors)
    chi_square = absent @ precision @ absent - present @ precision @ present
    by_point = ((precision @ absent) ** 2 - (precision @ present) ** 2) / precision.diagonal()
    point, count = int(by_point.argmax()), len(absent)
    # A model without the gas can also raise its extra noise, which softens what it loses.
    gains = count / 2 * np.log1p(np.maximum([chi_square, chi_square - by_point[point]], 0) / count)
    return float(gains[0]), point, float(gains[1])
