"""What a sampler gives back."""

from typing import NamedTuple

import numpy as np

# The diagnostics compare this many independent parts, and each gives a population of samples.
RUNS = 4


class Samples(NamedTuple):
    """Equally weighted points of the posterior, with the evidence and how far to trust both.

    Attributes:
        cube: (samples, dimensions).
        log_evidence: natural.
        log_evidence_error: the standard error, from the runs' spread.
        r_hat: the worst dimension's deviation over all runs against that within one.
        effective_size: how many independent samples these are worth, in the worst dimension.
        evaluations: of the likelihood.
    """

    cube: np.ndarray
    log_evidence: float
    log_evidence_error: float
    r_hat: float
    effective_size: float
    evaluations: int

    @property
    def converged(self) -> bool:
        return self.r_hat < 1.05 and self.effective_size >= 200 and self.log_evidence_error < 0.5


def r_hat(means: np.ndarray, variances: np.ndarray) -> float:
    """Gelman and Rubin's statistic in the worst dimension, from (runs, dimensions) moments."""
    return float(np.sqrt(1 + (means.var(0, ddof=1) / variances.mean(0)).max()))
