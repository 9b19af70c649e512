"""Whether a spectrum is like those that a model was trained on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fdiv.splits import grouped_folds
from retrieval.calibration.intervals import conformal_quantiles
from retrieval.preprocessing.normalising import normalise
from retrieval.preprocessing.steps import Chain, Step
from retrieval.regressors.folds import out_of_fold

_FALSE_ALARMS = 0.02
_EXPLAINED_VARIANCE = 0.9999
_MOST_COMPONENTS = 50
_MOST_ROWS = 5000
_FOLDS = 5
_MARGIN = 1.5
# Differences of normalised spectra below this are rounding, even among noise-free ones.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Subspace:
    """The principal components of normalised spectra, and their usual brightness and offset."""

    centre: np.ndarray
    components: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self:
        # Medians, since one blank spectrum has a log brightness far from all the others.
        centre = np.concatenate([np.median(features[:, :2], 0), features[:, 2:].mean(0)])
        shapes = (features - centre)[:, 2:]
        wide = shapes.shape[1] > len(shapes)
        energy, vectors = np.linalg.eigh(shapes @ shapes.T if wide else shapes.T @ shapes)
        energy, vectors = energy[::-1].clip(0), vectors[:, ::-1]
        needed = np.searchsorted(energy.cumsum(), _EXPLAINED_VARIANCE * energy.sum()) + 1
        # Most dimensions must stay outside, for a foreign feature to show there.
        count = min(needed, _MOST_COMPONENTS, min(shapes.shape) // 4)
        count = min(count, (energy > len(shapes) * _ROUNDING**2).sum())
        singular = np.sqrt(energy[:count])
        components = shapes.T @ vectors[:, :count] / singular if wide else vectors[:, :count]
        return cls(centre, components, singular / np.sqrt(len(shapes)))

    def distances(self, features: np.ndarray) -> np.ndarray:
        """(rows, 4): in brightness, in offset, from the subspace (Q), and within it (T)."""
        centred = features - self.centre
        scores = centred[:, 2:] @ self.components
        outside = np.sqrt(((centred[:, 2:] - scores @ self.components.T) ** 2).mean(1))
        within = np.linalg.norm(scores / self.deviations, axis=1)
        return np.column_stack([np.abs(centred[:, :2]), outside, within])


def _features(spectra: np.ndarray) -> np.ndarray:
    """Log brightness, offset relative to it, then the normalised spectrum."""
    mean, deviation, shapes = normalise(spectra)
    deviation = deviation.clip(1e-150)
    return np.hstack([np.log(deviation), np.arcsinh(mean / deviation), shapes])


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Limits on each of a subspace's distances, which together pass 98% of ordinary spectra."""

    subspace: Subspace
    limits: np.ndarray

    @classmethod
    def fit(
        cls, spectra: np.ndarray, groups: np.ndarray, transforms: Iterable[Chain], seed: int
    ) -> Self:
        """Brightness and offset count only if one of the model's ``transforms`` keeps them."""
        rows = np.random.default_rng(seed).permutation(len(spectra))[:_MOST_ROWS]
        features, groups = _features(spectra[rows]), groups[rows]
        distances = out_of_fold(
            lambda _, held: Subspace.fit(features[~held]).distances(features[held]),
            grouped_folds(groups, np.zeros(len(rows)), _FOLDS, seed),
        )

        # Brightness and offset vary with how a sample was presented, so only a gross change counts.
        used = [chain.steps[0] if chain.steps else Step() for chain in transforms]
        ignored = [all(t.ignores_gain for t in used), all(t.ignores_offset for t in used)]
        extremes = np.quantile(distances[:, :2], 0.99, axis=0, method="nearest")
        gross = np.where(ignored, np.inf, _MARGIN * extremes + _ROUNDING)
        usual = np.quantile(distances[:, 2:], 0.9, axis=0).clip(_ROUNDING)
        worst = (distances[:, 2:] / usual).max(1)
        (bound,) = conformal_quantiles(worst, groups, np.array([1 - _FALSE_ALARMS]))
        if np.isinf(bound):  # too few groups to know the tail
            bound = _MARGIN * worst.max()
        return cls(Subspace.fit(features), np.concatenate([gross, usual * max(bound, 1)]))

    def unfamiliar(self, spectra: np.ndarray) -> np.ndarray:
        """(rows,) booleans."""
        within = self.subspace.distances(_features(spectra)) <= self.limits
        return np.asarray(~within.all(1))
