"""How well predictions agree with reference values, in the statistics that laboratories quote."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Agreement(NamedTuple):
    """For one target. Each sample weighs 1, which its replicates share.

    With e = predicted - reference, and without replicates, these are the usual formulas. A figure
    that needs a spread is NaN for a single sample.

    Attributes:
        n: the number of independent samples.
        rmsep: the root mean square of e.
        bias: the mean of e.
        slope: of the least-squares line of predicted against reference.
        sep: the standard deviation of e, with n - 1 degrees of freedom.
        rpd: the standard deviation of the reference values over ``sep``.
        r2: 1 - mean e^2 / the variance of the reference values.
        coverage: the fraction of the intervals that hold their reference value.
        bias_margin: half the width of the bias's 95% confidence interval.
        bias_p: of the two-sided t-test that the bias is zero.
        coverage_p: the chance of so low a coverage, if the intervals keep their level.
    """

    n: int
    rmsep: float
    bias: float
    slope: float
    sep: float
    rpd: float
    r2: float
    coverage: float
    bias_margin: float
    bias_p: float
    coverage_p: float


def agreement(
    reference: np.ndarray, estimates: np.ndarray, groups: np.ndarray, level: float
) -> Agreement:
    """For (rows,) reference values and (3, rows) predictions with their low and high ends."""
    predicted, low, high = estimates
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    n, errors = len(sizes), predicted - reference

    def by_sample(values: np.ndarray) -> np.ndarray:
        return np.bincount(member, values) / sizes

    def mean(values: np.ndarray) -> float:
        return by_sample(values).mean()

    def squared_standard_error(values: np.ndarray) -> float:
        return by_sample(values).var(ddof=1) / n if n > 1 else np.nan

    def variance(values: np.ndarray) -> float:
        """Of one row. The second term makes up for measuring it about an estimated mean."""
        return mean((values - mean(values)) ** 2) + squared_standard_error(values)

    centred = reference - mean(reference)
    spread = mean(centred**2) if np.ptp(reference) > 0 else np.nan
    bias, bias_error = mean(errors), np.sqrt(squared_standard_error(errors))
    coverage, student = mean((low <= reference) & (reference <= high)), stats.t(n - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Agreement(
            n=n,
            rmsep=np.sqrt(mean(errors**2)),
            bias=bias,
            slope=mean(centred * predicted) / spread,
            sep=np.sqrt(variance(errors)),
            rpd=np.sqrt(np.divide(variance(reference), variance(errors))),
            r2=1 - mean(errors**2) / spread,
            coverage=coverage,
            bias_margin=student.ppf(0.975) * bias_error,
            bias_p=2 * student.sf(abs(bias) / bias_error),
            coverage_p=stats.binom.cdf(round(coverage * n), n, level),
        )
