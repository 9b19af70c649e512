"""Whether a model fits: judged by the stated errors and the opacities', and by nothing fitted."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from retrieval.support.constants import DEVIATIONS_PER_MAD
from retrieval.support.reasons import Reason
from retrieval.transit.observations import Observation
from retrieval.transit.retrieving.verdicts import Doubt

MOST_ERROR_FACTOR, _MOST_STRETCH = 2.0, 5.0
# A point is named beyond 4 standard deviations, and by itself counts for at most 3.
_OUTLYING, _LONE_POINT = 4.0, 3.0
_STRAY = 6.0


class Residuals(NamedTuple):
    """One instrument's data minus the model, in ppm and in order of wavelength.

    Attributes:
        error: (points,) as stated.
        covariance: (points, points) from the opacities.
    """

    instrument: str
    wavelength: np.ndarray
    values: np.ndarray
    error: np.ndarray
    covariance: np.ndarray

    @classmethod
    def by_instrument(
        cls, data: Observation, values: np.ndarray, covariance: np.ndarray
    ) -> list[Self]:
        rows = (data.instrument == number for number in range(len(data.instruments)))
        return [
            cls(
                name,
                data.wavelength[own],
                values[own],
                1e6 * data.error[own],
                covariance[own][:, own],
            )
            for name, own in zip(data.instruments, rows, strict=True)
        ]

    def doubts(self) -> list[Reason]:
        if (factor := self.error_factor()) > MOST_ERROR_FACTOR:
            return [Doubt.ERRORS_TOO_SMALL(instrument=self.instrument, factor=factor)]
        deviations, low, high = self.worst_stretch()
        if deviations > _MOST_STRETCH:
            place = {"instrument": self.instrument, "low": low, "high": high}
            return [Doubt.STRETCH_OFF(deviations=deviations, **place)]
        return []

    def error_factor(self) -> float:
        """What the error bars must be multiplied by for a chi-square of 1 a point. At least 1."""
        variances, basis = eigh(self.covariance / np.outer(self.error, self.error))
        squares = (basis.T @ (self.values / self.error)) ** 2

        def surplus(factor: float) -> float:
            return (squares / (variances.clip(0) + factor**2)).mean() - 1

        return 1.0 if surplus(1) <= 0 else brentq(surplus, 1, 1 + np.sqrt(squares.mean()))

    def worst_stretch(self) -> tuple[float, float, float]:
        """The standard deviations by which any neighbouring points' mean is off, and their ends."""
        covariance = self.covariance + np.diag(self.error**2)
        spread = np.sqrt(covariance.diagonal())
        scores = self.values / spread
        # One point is no stretch, so it counts only as far as a neighbour bears it out.
        most = np.maximum(2 * _borne_out(scores), _LONE_POINT)
        totals = np.append(0, scores.clip(-most, most).cumsum())
        sums = np.pad((covariance / np.outer(spread, spread)).cumsum(0).cumsum(1), (1, 0))
        start, stop = np.triu_indices(len(totals), 1)
        variances = sums[stop, stop] + sums[start, start] - 2 * sums[start, stop]
        deviations = np.abs(totals[stop] - totals[start]) / np.sqrt(variances)
        worst = deviations.argmax()
        low, high = self.wavelength[[start[worst], stop[worst] - 1]].tolist()
        return float(deviations[worst]), low, high


def outlying(scores: np.ndarray, limit: float = _OUTLYING) -> np.ndarray:
    """Booleans for the residuals, in standard deviations, that stand out even from a poor fit's."""
    scatter = max(1.0, DEVIATIONS_PER_MAD * float(np.median(np.abs(scores))))
    return np.abs(scores) > limit * scatter


def stray(scores: np.ndarray) -> np.ndarray:
    """Booleans for those far beyond that, which neither neighbour bears out.

    One such point would raise the fitted noise of all the others, and so waste their precision.
    """
    return outlying(scores, _STRAY) & (3 * _borne_out(scores) < np.abs(scores))


def _borne_out(scores: np.ndarray) -> np.ndarray:
    """How far the farther of each one's neighbours is off in the same direction."""
    padded, sign = np.pad(scores, 1), np.sign(scores)
    return np.asarray(np.maximum(padded[:-2] * sign, padded[2:] * sign))
