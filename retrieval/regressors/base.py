"""What training and the model file need of a regressor, beyond scikit-learn's interface."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from fdiv.fitting import labelled_rows
from fdiv.splits import grouped_folds
from fdiv.targets import StandardisedTargets
from retrieval.axes import Axis
from retrieval.preprocessing.schemes import Scheme
from retrieval.preprocessing.steps import Chain
from retrieval.regressors.folds import out_of_fold

Advance = Callable[[float], None]  # takes fractions of the work, which add up to 1
Data = tuple[np.ndarray, np.ndarray, np.ndarray]  # spectra, (rows, targets) labels, groups


def no_progress(fraction: float) -> None:
    """An ``Advance`` that shows nothing."""


def part_of(advance: Advance, size: float) -> Advance:
    """For a task that is this fraction of the whole."""
    return lambda fraction: advance(fraction * size)


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A multi-output estimator whose ``fit(X, y, groups)`` takes NaN for a missing label."""

    # The fitted attributes that predict needs: arrays, numbers, or lists and dicts of them.
    stored: ClassVar[tuple[str, ...]]
    # Where fits differ by chance, the average of the folds' fits beats one more on all rows.
    averages_folds: ClassVar[bool] = False
    folds: ClassVar[int] = 5
    # Past this many groups, more than five folds add time and little else.
    many_groups: ClassVar[int] = 500
    # Whether a fit to a large table takes too long to repeat for each fold.
    costly: ClassVar[bool] = True
    # Whether it transforms spectra itself, and so wants them raw unless a scheme is named.
    chooses_transform: ClassVar[bool] = False
    # The most rows on which transforms are ranked.
    trial_rows: ClassVar[int | None] = 4000

    def check_parameters(self) -> None:
        """Raise TypeError or ValueError for a setting that ``fit`` would refuse."""
        raise NotImplementedError

    def suit(self, rows: int) -> Self:
        """Take the settings that ``retrieval.train`` uses on a table of this many rows."""
        return self

    def trains_network(self, rows: int) -> bool:
        """Whether a fit to this many rows is mostly a network's steps, which fill only one core."""
        return False

    def seeded(self, seed: int | None) -> Self:
        """Take a ``random_state``, if it has any use for one."""
        return self.set_params(random_state=seed) if "random_state" in self.get_params() else self

    def brief(self) -> "Regressor":
        """An unfitted, quicker model that ranks transforms as this one would."""
        return clone(self)

    def describe(self, targets: Sequence[str]) -> list[str]:
        """What the fit chose, in sentences."""
        return []

    def cross_predict(self, data: Data, fold: np.ndarray) -> np.ndarray:
        """(rows, targets): each row's prediction by a fit to the other folds."""
        spectra, labels, groups = data

        def predict(_: int, held: np.ndarray) -> np.ndarray:
            if held.all():
                return np.zeros_like(labels)
            # A target with no label in the other folds is filled, to keep the shape.
            known = np.where(np.isnan(labels[~held]).all(0), 0.0, labels[~held])
            return clone(self).fit(spectra[~held], known, groups[~held]).predict(spectra[held])

        return out_of_fold(predict, fold)

    def cross_validate(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each target's mean squared error out of fold, good enough to rank transforms by."""
        rows = sample_rows(y, self.trial_rows or len(y))
        data = X[rows], y[rows], groups[rows]
        predictions = self.brief().cross_predict(data, grouped_folds(data[2], data[1], 2, seed=0))
        return np.nanmean((predictions - data[1]) ** 2, axis=0)

    def fit_transformed(
        self, scheme: Scheme, data: Data, advance: Advance, axis: Axis | None = None
    ) -> Chain:
        """Fit to the scheme's transform that cross-validates best on these rows, and return it."""
        spectra, labels, groups = data
        transforms = [chain.after(scheme.base) for chain in scheme.transforms]
        if self.chooses_transform and scheme.chosen:
            transforms = [scheme.base]
        chains = [chain.fit(spectra, axis) for chain in transforms]

        def error(chain: Chain) -> float:
            errors = self.cross_validate(chain(spectra, axis), labels, groups)
            advance(0.5 / len(chains))
            return overall(errors)

        best, left = (min(chains, key=error), 0.5) if len(chains) > 1 else (chains[0], 1.0)
        self.fit_reporting(best(spectra, axis), labels, groups, part_of(advance, left))
        return best

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        """Fit, and report the progress."""
        self.fit(X, y, groups)
        advance(1.0)
        return self

    def fitted_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: dict[str, Any]) -> Self:
        for name in self.stored:
            setattr(self, name, state[name])
        return self


class StandardisingRegressor(StandardisedTargets, Regressor):
    """Checks its data and standardises the targets, leaving a subclass only the method itself."""

    stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "target_mean_", "target_scale_")

    def _fit(self, spectra: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, spectra: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with one value of ``groups`` stay on one side of any split. NaN is no label."""
        self._fit(*self._standardised(X, y, groups))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        spectra = validate_data(self, X, reset=False, dtype=float)
        return self._restore_targets(self._predict(spectra))

    def _standardised(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Data:
        self.check_parameters()
        spectra, labels, groups = labelled_rows(self, X, y, groups)
        self._fit_targets(labels)
        return spectra, self._standardise_targets(labels), groups


def overall(errors: np.ndarray) -> float:
    """The geometric mean over targets, so that one which nobody can predict does not decide."""
    return float(np.exp(np.log(errors + 1e-150).mean()))


def sample_rows(labels: np.ndarray, most: int) -> np.ndarray:
    """At most this many rows, in order, drawn in turn from those with each target."""
    rank = np.random.default_rng(0).permutation(len(labels))
    turns = np.where(np.isnan(labels), np.inf, rank[:, None]).argsort(0).argsort(0)
    return np.sort(np.where(np.isnan(labels), np.inf, turns).min(1).argsort(kind="stable")[:most])


def check_counts(estimator: Regressor, *names: str, least: int = 1) -> None:
    """Each setting must be None or a whole number."""
    for name in names:
        if (value := getattr(estimator, name)) is not None:
            check_scalar(value, name, Integral, min_val=least)


def check_positive(estimator: Regressor, *names: str) -> None:
    """Each setting must be None or above zero."""
    for name in names:
        if (value := getattr(estimator, name)) is not None:
            check_scalar(value, name, Real, min_val=0, include_boundaries="neither")
