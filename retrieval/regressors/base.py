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
from retrieval.preprocessing.transforms import Scheme, SpectrumScaler, spread
from retrieval.regressors.folds import grouped_folds

Advance = Callable[[float], None]
Data = tuple[np.ndarray, np.ndarray, np.ndarray]  # spectra, (rows, targets) labels, groups


class Regressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A multi-output estimator whose ``fit(X, y, groups)`` takes NaN for a missing label."""

    # The fitted attributes that predict needs: arrays, numbers, or lists and dicts of them.
    stored: ClassVar[tuple[str, ...]]
    # Where fits differ by chance, the average of the folds' fits beats one more on all rows.
    averages_folds: ClassVar[bool] = False
    folds: ClassVar[int] = 5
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

    def transforms(self, scheme: Scheme) -> tuple[str, ...]:
        """The names of those that a fit chooses among."""
        return ("raw",) if self.chooses_transform and scheme.chosen else scheme.transforms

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
        predictions = np.zeros_like(labels)
        for number in np.unique(fold):
            if (others := fold != number).any():
                # A target with no label in them is filled, to keep the shape.
                known = np.where(np.isnan(labels[others]).all(0), 0.0, labels[others])
                fitted = clone(self).fit(spectra[others], known, groups[others])
                predictions[~others] = fitted.predict(spectra[~others])
        return predictions

    def cross_validate(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each target's mean squared error out of fold, good enough to rank transforms by."""
        rows = sample_rows(y, self.trial_rows or len(y))
        data = X[rows], y[rows], groups[rows]
        predictions = self.brief().cross_predict(data, grouped_folds(data[2], data[1], 2, seed=0))
        return np.nanmean((predictions - data[1]) ** 2, axis=0)

    def fit_transformed(
        self, transforms: Sequence[str], data: Data, advance: Advance
    ) -> SpectrumScaler:
        """Fit to the transform that cross-validates best on these same rows, and return it."""
        spectra, labels, groups = data
        scalers = [SpectrumScaler.fit(name, spectra) for name in transforms]
        choosing = 0.5 if len(scalers) > 1 else 0.0

        def error(scaler: SpectrumScaler) -> float:
            errors = self.cross_validate(scaler(spectra), labels, groups)
            advance(choosing / len(scalers))
            return overall(errors)

        best = min(scalers, key=error) if choosing else scalers[0]
        self.fit_reporting(
            best(spectra), labels, groups, lambda share: advance(share * (1 - choosing))
        )
        return best

    def fit_reporting(
        self, X: np.ndarray, y: np.ndarray, groups: np.ndarray, advance: Advance
    ) -> Self:
        """Fit, calling ``advance`` with shares of the work that add up to 1."""
        self.fit(X, y, groups)
        advance(1.0)
        return self

    def fitted_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.stored}

    def restore(self, state: dict[str, Any]) -> Self:
        for name in self.stored:
            setattr(self, name, state[name])
        return self


class StandardisingRegressor(Regressor):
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
        learned = self._predict(validate_data(self, X, reset=False, dtype=float))
        learned = learned.reshape(-1, *np.shape(self.target_mean_))
        return learned * self.target_scale_ + self.target_mean_

    def _standardised(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> Data:
        self.check_parameters()
        spectra, labels, groups = labelled_rows(self, X, y, groups)
        self.target_mean_, self.target_scale_ = np.nanmean(labels, 0), spread(labels)
        labels = (labels - self.target_mean_) / np.where(self.target_scale_, self.target_scale_, 1)
        return spectra, labels.reshape(len(labels), -1), groups


def overall(errors: np.ndarray) -> float:
    """The geometric mean over targets, so that one which nobody can predict does not decide."""
    return float(np.exp(np.log(errors + 1e-150).mean()))


def sample_rows(labels: np.ndarray, most: int) -> np.ndarray:
    """At most this many rows, in order, drawn so that each target has its share of labels."""
    rank = np.random.default_rng(0).permutation(len(labels))
    turns = np.where(np.isnan(labels), np.inf, rank[:, None]).argsort(0).argsort(0)
    return np.sort(np.where(np.isnan(labels), np.inf, turns).min(1).argsort(kind="stable")[:most])


def label_patterns(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows, targets) indices for each set of targets that are known in the same rows."""
    alike: dict[bytes, list[int]] = {}
    for target, known in enumerate(~np.isnan(labels.T)):
        alike.setdefault(known.tobytes(), []).append(target)
    return [(np.flatnonzero(~np.isnan(labels[:, t[0]])), np.array(t)) for t in alike.values()]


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
