"""Preprocessing and a regressor, fitted together on one set of rows."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from retrieval.axes import Axis
from retrieval.calibration.standards import Standards
from retrieval.preprocessing.schemes import Scheme
from retrieval.preprocessing.steps import Chain
from retrieval.preprocessing.targets import TargetConversion
from retrieval.regressors.base import Advance, Regressor, no_progress


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Maps (rows, channels) spectra on its axis to (rows, targets) labels."""

    spectra: Chain
    targets: TargetConversion
    regressor: Regressor
    axis: Axis

    @classmethod
    def fit(
        cls,
        regressor: Regressor,
        scheme: Scheme,
        standards: Standards,
        advance: Advance = no_progress,
    ) -> Self:
        """Fit the regressor, with the transform that cross-validates best on these rows."""
        targets, axis = standards.conversion(scheme), standards.used_axis
        data = standards.spectra, targets(standards.labels), standards.groups
        chain = regressor.fit_transformed(scheme, data, advance, axis)
        return cls(chain, targets, regressor, axis)

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        return self.targets.inverse(self.regressor.predict(self.features(spectra)))

    def features(self, spectra: np.ndarray) -> np.ndarray:
        return self.spectra(spectra, self.axis)

    def document(self) -> dict[str, Any]:
        return {
            "spectra": self.spectra.document(),
            "targets": asdict(self.targets),
            "settings": self.regressor.get_params(),
            "fitted": self.regressor.fitted_state(),
        }

    @classmethod
    def restore(cls, document: dict[str, Any], kind: type[Regressor], axis: Axis) -> Self:
        regressor = kind(**document["settings"]).restore(document["fitted"])
        targets = TargetConversion(**document["targets"])
        return cls(Chain.restore(document["spectra"]), targets, regressor, axis)
