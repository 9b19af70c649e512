"""Sequential Monte Carlo from a mixture to the posterior, which finds what the mixture lacks."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import scipy.special

from retrieval.sampling.mixtures import Mixture
from retrieval.sampling.populations import MOST_STAGES, LogLikelihood, Population
from retrieval.sampling.samples import Samples, r_hat

_KEPT_SWEEPS = 3


class Run(NamedTuple):
    positions: np.ndarray
    log_evidence: float
    autocorrelation: float
    evaluations: int


def pooled(runs: Sequence[Run], count: int) -> Samples:
    """``count`` samples from all these runs, and how well they agree."""
    by_run = np.array([run.positions for run in runs])
    positions = by_run.reshape(-1, by_run.shape[2])
    evidences = [run.log_evidence for run in runs]
    autocorrelation = max(0, *(run.autocorrelation for run in runs))
    disagreement = r_hat(by_run.mean(1), by_run.var(1))
    # This follows from the autocorrelation, unless the runs' means differ by more.
    size = min(
        len(positions) * (1 - autocorrelation) / (1 + autocorrelation),
        len(runs) / max(disagreement**2 - 1, 1e-9),
    )
    thinned = np.linspace(0, len(positions) - 1, count).astype(int)
    return Samples(
        scipy.special.ndtr(positions[thinned]),
        float(scipy.special.logsumexp(evidences) - np.log(len(runs))),
        float(np.std(evidences, ddof=1) / np.sqrt(len(runs))),
        disagreement,
        float(size),
        sum(run.evaluations for run in runs),
    )


def temper(log_likelihood: LogLikelihood, start: Mixture, count: int, seed: list[int]) -> Run:
    """One run, which ends with a few sweeps of its particles through the posterior."""
    run = Population(log_likelihood, start, count, seed)
    power, log_evidence, kept, autocorrelations = 0.0, 0.0, [], []
    for _ in range(MOST_STAGES):
        if power < 1:
            power, gain = run.temper(power)
            log_evidence += gain
        run.move(start, power)
        if power == 1:
            kept.append(run.positions)
            autocorrelations.append(run.autocorrelation)
            if len(kept) == _KEPT_SWEEPS:
                return Run(
                    np.concatenate(kept), log_evidence, fmean(autocorrelations), run.evaluations
                )
    raise FloatingPointError(
        "The sampler did not reach the posterior. Check that the errors are in the data's unit."
    )


def spread(
    log_likelihood: LogLikelihood, guide: Mixture, positions: np.ndarray, seed: list[int]
) -> tuple[np.ndarray, int]:
    """Where these positions get to in a few sweeps through the posterior, and the evaluations."""
    run, visited = Population(log_likelihood, guide, len(positions), seed, positions), []
    for _ in range(_KEPT_SWEEPS):
        run.move(guide, 1.0)
        visited.append(run.positions)
    return np.concatenate(visited), run.evaluations
