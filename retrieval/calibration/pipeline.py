"""Preprocessing and a regressor, fitted together on one set of rows."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from retrieval.axes import Axis
from retrieval.calibration.standards import Standards
from retrieval.preprocessing.schemes import Scheme, find_scheme
from retrieval.preprocessing.standardisation import PiecewiseDirectStandardisation
from retrieval.preprocessing.steps import Chain, SideBySide
from retrieval.preprocessing.targets import TargetConversion
from retrieval.regressors.base import Advance, Data, Regressor, no_progress


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Maps (rows, channels) spectra on its axis to (rows, targets) labels.

    Attributes:
        correction: (2, targets) a slope and a bias for what the regressor gives, after a transfer.
    """

    spectra: Chain
    targets: TargetConversion
    regressor: Regressor
    axis: Axis
    correction: np.ndarray | None = None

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
        return self.targets.inverse(self.learned(spectra))

    def learned(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, targets) the labels as they were learned, which may be as logarithms."""
        values = self.regressor.predict(self.features(spectra))
        if self.correction is None:
            return values
        return np.asarray(self.correction[0] * values + self.correction[1])

    def corrected(self, slopes: np.ndarray, biases: np.ndarray) -> Self:
        """With this applied to what is :meth:`learned`."""
        earlier = (1.0, 0.0) if self.correction is None else self.correction
        return replace(
            self, correction=np.array([slopes * earlier[0], slopes * earlier[1] + biases])
        )

    def standardised(self, new: np.ndarray, old: np.ndarray) -> Self:
        """For another instrument, from the same samples' spectra there and on this one's."""
        first = Chain("PDS", (PiecewiseDirectStandardisation.between(new, old),))
        return replace(self, spectra=self.spectra.after(first))

    def refitted(self, data: Data) -> Self:
        """The same kind of fit, to other rows."""
        chain, regressor = self.spectra, clone(self.regressor)
        scheme = Scheme((chain,))
        if chain.steps and isinstance(chain.steps[-1], SideBySide):
            # PLS chose a treatment for each target, and chooses again.
            scheme = find_scheme(None)._replace(base=replace(chain, steps=chain.steps[:-1]))
        data = data[0], self.targets(data[1]), data[2]
        chain = regressor.fit_transformed(scheme, data, no_progress, self.axis)
        return type(self)(chain, self.targets, regressor, self.axis)

    def features(self, spectra: np.ndarray) -> np.ndarray:
        return self.spectra(spectra, self.axis)

    def document(self) -> dict[str, Any]:
        return {
            "spectra": self.spectra.document(),
            "targets": asdict(self.targets),
            "settings": self.regressor.get_params(),
            "fitted": self.regressor.fitted_state(),
            "correction": self.correction,
        }

    @classmethod
    def restore(cls, document: dict[str, Any], kind: type[Regressor], axis: Axis) -> Self:
        regressor = kind(**document["settings"]).restore(document["fitted"])
        targets = TargetConversion(**document["targets"])
        chain = Chain.restore(document["spectra"])
        return cls(chain, targets, regressor, axis, document["correction"])
