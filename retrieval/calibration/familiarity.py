"""Whether a spectrum is like those that a model was trained on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fdiv.splits import grouped_folds
from fdiv.treatments import normalise
from retrieval.calibration.intervals import conformal_quantiles
from retrieval.regressors.folds import out_of_fold

Transform = Callable[[np.ndarray], np.ndarray]

_FALSE_ALARMS = 0.02
_EXPLAINED_VARIANCE = 0.9999
_MOST_COMPONENTS = 50
_MOST_ROWS = 5000
_FOLDS = 5
_ROWS_TO_TRY = 8
_MARGIN = 1.5
_RAW_MARGIN = 2.0
# Limits are at most this many times the 95th percentile, so one odd standard cannot lift them.
_MOST_TIMES_USUAL = 3.0
# Differences of normalised spectra below this are rounding, even among noise-free ones.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class Subspace:
    """The principal components of spectra whose own deviation is about 1."""

    centre: np.ndarray
    components: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, spectra: np.ndarray) -> Self:
        centred = spectra - spectra.mean(0)
        wide = centred.shape[1] > len(centred)
        energy, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
        energy, vectors = energy[::-1].clip(0), vectors[:, ::-1]
        needed = np.searchsorted(energy.cumsum(), _EXPLAINED_VARIANCE * energy.sum()) + 1
        # Most dimensions must stay outside, for a foreign feature to show there.
        count = min(needed, _MOST_COMPONENTS, min(centred.shape) // 4)
        count = min(count, (energy > len(centred) * _ROUNDING**2).sum())
        singular = np.sqrt(energy[:count])
        components = centred.T @ vectors[:, :count] / singular if wide else vectors[:, :count]
        return cls(spectra.mean(0), components, singular / np.sqrt(len(centred)))

    def moved(self, spectra: np.ndarray) -> Self:
        """Centred on these few spectra, with the chief ways in which they leave it."""
        centred = spectra - spectra.mean(0)
        more = self.fit(centred - centred @ self.components @ self.components.T)
        components = np.hstack([self.components, more.components])
        return type(self)(spectra.mean(0), components, np.append(self.deviations, more.deviations))

    def distances(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, 2): from the subspace (Q), and within it (Hotelling's T)."""
        centred = spectra - self.centre
        scores = centred @ self.components
        outside = np.sqrt(((centred - scores @ self.components.T) ** 2).mean(1))
        return np.column_stack([outside, np.linalg.norm(scores / self.deviations, axis=1)])


def levels_and_shapes(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(rows, 2) log brightness and the offset relative to it, and the normalised spectra."""
    mean, deviation, shapes = normalise(spectra)
    deviation = deviation.clip(1e-150)
    return np.hstack([np.log(deviation), np.arcsinh(mean / deviation)]), shapes


def held_out_distances(spectra: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Each row's :meth:`Subspace.distances` from the other folds."""
    return out_of_fold(lambda _, held: Subspace.fit(spectra[~held]).distances(spectra[held]), fold)


def usual(distances: np.ndarray) -> np.ndarray:
    """The 90th percentile of each column, as a yardstick that is never 0."""
    return np.quantile(distances, 0.9, axis=0).clip(_ROUNDING)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Limits on how far a spectrum may be from the standards. About 2% of ordinary ones fail.

    Attributes:
        levels: (2,) the standards' median log brightness and relative offset.
        shapes: the subspace of their normalised spectra.
        raw: that of their spectra over the median brightness, if the model depends on brightness.
            It notices a gain that is within the standards' range but does not suit the shape.
        limits: on the two levels, then on the two distances of each subspace.
    """

    levels: np.ndarray
    shapes: Subspace
    raw: Subspace | None
    limits: np.ndarray

    @classmethod
    def fit(
        cls, spectra: np.ndarray, groups: np.ndarray, transforms: Sequence[Transform], seed: int
    ) -> Self:
        """Brightness and offset count only if one of the model's ``transforms`` keeps them."""
        rows = np.random.default_rng(seed).permutation(len(spectra))[:_MOST_ROWS]
        (levels, shapes), groups = levels_and_shapes(spectra[rows]), groups[rows]
        fold = grouped_folds(groups, np.zeros(len(rows)), _FOLDS, seed)
        distances = held_out_distances(shapes, fold)
        worst = (distances / usual(distances)).max(1)
        (bound,) = conformal_quantiles(worst, groups, np.array([1 - _FALSE_ALARMS]))
        if np.isinf(bound):  # too few groups to know the tail
            bound = _MARGIN * worst.max()
        bound = np.clip(bound, 1, _MOST_TIMES_USUAL * max(np.quantile(worst, 0.95), 1))

        # Brightness and offset vary with how a sample was presented, so only a gross change counts.
        few = spectra[rows[:_ROWS_TO_TRY]]
        ignored = [
            all(_are_alike(transform(few), transform(changed)) for transform in transforms)
            for changed in (2 * few, few + few.std())
        ]
        centre, raw = np.median(levels, 0), None
        gross = _MARGIN * _extremes(np.abs(levels - centre))
        limits = [np.where(ignored, np.inf, gross), usual(distances) * bound]
        if not ignored[0]:
            scaled = spectra[rows] / np.exp(centre[0])
            raw = Subspace.fit(scaled)
            limits.append(_RAW_MARGIN * _extremes(held_out_distances(scaled, fold)))
        return cls(centre, Subspace.fit(shapes), raw, np.concatenate(limits))

    @classmethod
    def restore(cls, document: dict[str, Any]) -> Self:
        shapes, raw = (
            Subspace(**document["shapes"]),
            document["raw"] and Subspace(**document["raw"]),
        )
        return cls(document["levels"], shapes, raw, document["limits"])

    def excess(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, 3) multiples of the limits on shape, leverage and brightness. Over 1 fails."""
        times = np.nan_to_num(self._distances(spectra) / self.limits, nan=np.inf)
        # A foreign shape is far from the raw spectra too, which then says nothing of brightness.
        times[(times[:, 2:4] > 1).any(1), 4:] = 0
        return np.column_stack([times[:, 2:4], np.delete(times, [2, 3], axis=1).max(1)])

    def moved(self, spectra: np.ndarray, groups: np.ndarray) -> Self:
        """Centred on another instrument's few standards, with limits that each passes unseen."""
        fold = grouped_folds(groups, np.zeros(len(groups)), _FOLDS, 0)
        distances = out_of_fold(
            lambda _, held: self._centred(spectra[~held])._distances(spectra[held]), fold
        )
        farthest, most = distances.max(0), 2 * _MOST_TIMES_USUAL * np.median(distances, 0)
        needed = np.minimum(_RAW_MARGIN * farthest, np.maximum(most, farthest))
        return replace(self._centred(spectra), limits=np.maximum(self.limits, needed))

    def _centred(self, spectra: np.ndarray) -> Self:
        levels, shapes = levels_and_shapes(spectra)
        centre = np.median(levels, 0)
        raw = self.raw and self.raw.moved(spectra / np.exp(centre[0]))
        return replace(self, levels=centre, shapes=self.shapes.moved(shapes), raw=raw)

    def _distances(self, spectra: np.ndarray) -> np.ndarray:
        """(rows, limits)."""
        levels, shapes = levels_and_shapes(spectra)
        distances = [np.abs(levels - self.levels), self.shapes.distances(shapes)]
        if self.raw is not None:
            distances.append(self.raw.distances(spectra / np.exp(self.levels[0])))
        return np.hstack(distances)


def _are_alike(features: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.abs(features - others).max() <= _ROUNDING * np.ptp(features, axis=0).max())


def _extremes(distances: np.ndarray) -> np.ndarray:
    """Each column's 99th percentile, unless a few rows set that far beyond all the others."""
    most = _MOST_TIMES_USUAL * np.quantile(distances, 0.95, axis=0, method="lower")
    return np.minimum(np.quantile(distances, 0.99, axis=0, method="nearest"), most) + _ROUNDING
