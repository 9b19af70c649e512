"""Whether a posterior is a measurement, a limit or neither."""

from typing import NamedTuple, Self

import numpy as np

_EDGE = 0.02  # This fraction of a prior is its edge.
_CLOSED = 1 / 20


class Density(NamedTuple):
    """A posterior's density over its prior's, at both edges and at its peak."""

    low: float
    high: float
    peak: float

    @classmethod
    def of(cls, cdf: np.ndarray) -> "Density":
        """From samples, each as the prior's cdf there."""
        ordered, tenth = np.sort(cdf), max(1, len(cdf) // 10)
        low, high = (ordered < _EDGE).mean() / _EDGE, (ordered > 1 - _EDGE).mean() / _EDGE
        narrowest = max((ordered[tenth:] - ordered[:-tenth]).min(), 1e-12)
        return cls(low, high, max(0.1 / narrowest, low, high))

    @property
    def constraint(self) -> str:
        """A side is closed if its edge has under a twentieth of the peak's density."""
        closed = (self.low < _CLOSED * self.peak) + 2 * (self.high < _CLOSED * self.peak)
        return ("unconstrained", "lower limit", "upper limit", "measured")[closed]

    def opened(self, low: bool, high: bool) -> Self:
        """With these sides open, whatever the samples show."""
        return self._replace(
            low=self.peak if low else self.low, high=self.peak if high else self.high
        )

    def piled(self, edge: float) -> bool:
        return edge > max(0.3 * self.peak, 2)
