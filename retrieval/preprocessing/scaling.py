"""Steps that scale each feature by its statistics in the training spectra."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fdiv.targets import spread
from fdiv.treatments import divide
from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step


@dataclass(frozen=True, eq=False)
class Standardise(Step):
    """All features, or the ``leading`` ones, to zero mean and unit variance; constant ones to 0."""

    leading: int | None = None
    mean: np.ndarray = field(default_factory=lambda: np.empty(0))
    scale: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        scaled = divide(spectra[:, : self.leading] - self.mean, self.scale)
        return np.hstack([scaled, spectra[:, len(self.mean) :]])

    def __str__(self) -> str:
        return "those standardised" if self.leading else "each channel standardised"

    def fit(self, spectra: np.ndarray, axis: Axis) -> Self:
        features = spectra[:, : self.leading]
        return replace(self, mean=features.mean(0), scale=spread(features))


@dataclass(frozen=True, eq=False)
class UnitVariance(Step):
    """To a total variance of 1, which the features share equally if ``standardised``."""

    standardised: bool = False
    scale: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return spectra / self.scale

    def __str__(self) -> str:
        return "standardised" if self.standardised else "scaled"

    def fit(self, spectra: np.ndarray, axis: Axis) -> Self:
        deviations = spread(spectra)
        # The floor keeps a nearly constant feature's rounding from being magnified.
        scale = deviations + 1e-3 * deviations.mean() if self.standardised else 1.0
        scale = np.where(deviations > 0, scale, np.inf)
        return replace(self, scale=scale * (np.linalg.norm(deviations / scale) or 1.0))
