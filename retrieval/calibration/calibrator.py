"""All of :func:`retrieval.train` as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from fdiv.targets import KnownLabelsScore
from retrieval.axes import Axis
from retrieval.calibration.intervals import DEFAULT_LEVEL
from retrieval.calibration.scores import estimates
from retrieval.calibration.training import train
from retrieval.instruments import Instrument
from retrieval.preprocessing.steps import Step
from retrieval.support.errors import InputError
from retrieval.tables import Table
from retrieval.tables.channels import find_channels


@dataclass(eq=False, repr=False)
class Calibrator(KnownLabelsScore, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Screens the standards, finds replicates, fits a model and calibrates its intervals.

    ``X`` is an array of spectra or a DataFrame. Where a DataFrame's headers are wavelengths, its
    other columns only identify the samples, as in a table. Otherwise every column is a channel.

    Args:
        model, scheme, log, settings, instrument, keep, drop: as for :func:`retrieval.train`.
        wavelengths: of the channels, in their order. By default the headers', or 0, 1, 2 ...
        random_state: the seed of the folds and of the regressor.

    Attributes:
        model_: the :class:`retrieval.Model`, with its held-out errors and notes. It can be saved.
            Its targets are named as in a Series or DataFrame ``y``, or else y, or y1, y2 ...

    Example:
        >>> spectra = np.random.default_rng(0).normal(size=(30, 8))
        >>> calibrator = Calibrator("pls").fit(spectra, spectra[:, 0] + spectra[:, 1])
        >>> low, high = calibrator.predict_interval(spectra[:3])
        >>> low.shape
        (3,)
    """

    model: str = "auto"
    scheme: str | Sequence[Step] | None = None
    log: str | Sequence[str] = ()
    settings: Mapping[str, Any] | None = None
    instrument: str | Instrument = "auto"
    keep: str | Sequence[str] = ()
    drop: str | Sequence[str] = ()
    wavelengths: ArrayLike | None = None
    random_state: int | None = 0

    # With metadata routing enabled, the groups that split the folds also reach fit.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on (rows, channels) spectra and (rows,) or (rows, targets) labels.

        Args:
            X: the spectra.
            y: the labels; NaN where missing.
            groups: the same value for replicates. By default they are found, as ``train`` does.
        """
        if y is None:
            raise InputError("Calibrator requires y to be passed, but the target y is None.")
        labels = check_array(y, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
        targets = _target_names(y, labels)
        found = find_channels(list(map(str, X.columns)), targets) if hasattr(X, "columns") else []
        self.channels_ = found[0] if len(found) == 1 else None
        spectra, others = self._split(X, reset=True)
        check_consistent_length(spectra, labels, groups)
        if len(spectra) == 1:
            raise InputError("A calibration needs more than 1 sample.")
        self.wavelengths_ = self._wavelengths(spectra.shape[1])
        self.target_shape_ = labels.shape[1:]
        columns = dict(zip(targets, labels.reshape(len(labels), -1).T, strict=True))
        self.model_ = train(
            self._table(spectra, others.assign(**columns)),
            targets,
            model=self.model,
            group=None if groups is None else np.asarray(groups),
            scheme=self.scheme,
            log=self.log,
            settings=self.settings,
            instrument=self.instrument,
            keep=self.keep,
            drop=self.drop,
            seed=self.random_state or 0,
            progress=False,
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Labels, shaped like those given to ``fit``."""
        # The value is the same at every level, and every model supports this one.
        return self._estimates(X, level=0.5)[0]

    def predict_interval(
        self, X: ArrayLike, level: float = DEFAULT_LEVEL
    ) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high ends of intervals that hold the true label this often."""
        _, low, high = self._estimates(X, level)
        return low, high

    def predict_table(self, X: ArrayLike, level: float = DEFAULT_LEVEL) -> pd.DataFrame:
        """All that :meth:`retrieval.Model.predict` gives, with the flags and their reasons."""
        check_is_fitted(self, "model_")
        return self.model_.predict(self._table(*self._split(X, reset=False)), level)

    def _estimates(self, X: ArrayLike, level: float) -> np.ndarray:
        values = estimates(self.predict_table(X, level), self.model_.targets)
        return values.reshape(3, -1, *self.target_shape_)

    def _split(self, X: Any, reset: bool) -> tuple[np.ndarray, pd.DataFrame]:
        """The checked spectra, and the columns that are not channels."""
        if self.channels_ is None:
            spectra = validate_data(self, X, reset=reset, dtype=float)
            return spectra, pd.DataFrame(index=range(len(spectra)))
        # scikit-learn checks names only if they are all text, and headers may be numbers.
        frame = X.rename(columns=str) if isinstance(X, pd.DataFrame) else np.asarray(X)
        validate_data(self, frame, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(frame)
        channels = frame.columns[self.channels_.positions]
        return check_array(frame[channels], dtype=float), frame.drop(columns=channels)

    def _wavelengths(self, count: int) -> np.ndarray:
        if self.wavelengths is not None:
            centres = check_array(self.wavelengths, ensure_2d=False, dtype=float)
        else:
            centres = np.arange(count) if self.channels_ is None else self.channels_.centres
        if centres.shape != (count,) or len(np.unique(centres)) < count:
            raise InputError(f"Each of the {count} channels needs a wavelength of its own.")
        return centres.astype(float)

    def _table(self, spectra: np.ndarray, columns: pd.DataFrame) -> Table:
        """Made directly, since an earlier step may leave fewer features than a spectrum has."""
        order = np.argsort(self.wavelengths_)
        axis = Axis(self.wavelengths_[order], self.channels_.unit if self.channels_ else "")
        rows = pd.RangeIndex(1, len(spectra) + 1, name="row")
        return Table(spectra[:, order], axis, columns.set_axis(rows).rename(columns=str), "X")


def _target_names(y: Any, labels: np.ndarray) -> list[str]:
    names = list(y.columns) if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
    if all(isinstance(name, str) for name in names):
        return list(map(str, names))
    return ["y"] if labels.ndim == 1 else [f"y{n + 1}" for n in range(labels.shape[1])]
