"""Preprocessing and a regressor, fitted together on one set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from retrieval.preprocessing.transforms import SpectrumScaler, TargetScaler
from retrieval.regressors.base import Advance, Data, Regressor


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Maps (rows, channels) spectra to (rows, targets) labels."""

    spectra: SpectrumScaler
    targets: TargetScaler
    regressor: Regressor

    @classmethod
    def fit(
        cls,
        regressor: Regressor,
        transforms: Sequence[str],
        conversions: tuple[np.ndarray, np.ndarray],
        data: Data,
        advance: Advance,
    ) -> Self:
        """Fit with the transform that cross-validates best on these same rows.

        Args:
            regressor: unfitted; it becomes part of the result.
            transforms: the names to choose among.
            conversions: see :func:`retrieval.preprocessing.transforms.target_conversions`.
            data: spectra, labels and groups.
            advance: called with shares of the work that add up to 1.
        """
        spectra, labels, groups = data
        targets = TargetScaler.fit(labels, *conversions)
        scaler = regressor.fit_transformed(transforms, (spectra, targets(labels), groups), advance)
        return cls(scaler, targets, regressor)

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return self.targets.inverse(self.regressor.predict(self.spectra(spectra)))
