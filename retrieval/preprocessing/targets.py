"""Conversions between labels and what a regressor learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from retrieval.support.names import plain


def is_abundance(target: str) -> bool:
    """Whether a label is already a log10, as one named log_H2O is."""
    return plain(target).startswith("log_")


@dataclass(frozen=True, eq=False)
class TargetConversion:
    """Takes logarithms or powers of (rows, targets) labels, and undoes that.

    Attributes:
        logged: (targets,) true where the log10 of the label is learned.
        raised: (targets,) true where 10^label is learned.
        floor: (targets,) the least that is predicted of what is learned.
    """

    logged: np.ndarray
    raised: np.ndarray
    floor: np.ndarray

    @classmethod
    def fit(
        cls, labels: np.ndarray, targets: Sequence[str], log: Sequence[str], logarithmic: bool
    ) -> Self:
        """A ``logarithmic`` scheme logs the targets in ``log``. Any other raises abundances."""
        logged = np.isin(targets, log) & logarithmic
        raised = np.array([is_abundance(name) and not logarithmic for name in targets])
        least = np.nanmin(_convert(labels, log=logged, power=raised), 0)
        return cls(logged, raised, np.where(raised, least, -np.inf))

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        return _convert(labels, log=self.logged, power=self.raised)

    def inverse(self, learned: np.ndarray) -> np.ndarray:
        return _convert(np.maximum(learned, self.floor), log=self.raised, power=self.logged)


def _convert(values: np.ndarray, log: np.ndarray, power: np.ndarray) -> np.ndarray:
    result = values.astype(float)
    result[:, log] = np.log10(values[:, log])
    result[:, power] = 10.0 ** values[:, power].clip(-150, 150)
    return result
