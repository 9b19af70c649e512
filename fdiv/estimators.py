"""The scikit-learn face of the regularised CNN."""

from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Integral, Real
from typing import Any, Self

import jax
import numpy as np
from flax import nnx
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from fdiv.cnn import CNN, Layout, choose_layout
from fdiv.compiling import map_blocks
from fdiv.losses import Strengths, regression_loss, regression_score
from fdiv.training import train

_FEWEST_GROUPS_TO_VALIDATE = 5
_VALUES_PER_PREDICTION = 2**16


class CNNRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The 1D-CNN of Li, Klein et al. (arXiv:2502.03755), regularised by the f-divergence.

    Targets are standardised, and may be NaN where missing. Spectra are shifted and scaled by one
    number each, so their units don't matter and their shape is kept.

    Args:
        epochs: passes over the training rows.
        batch_size: rows a step.
        weight: w in MSE + w (D - gamma)^2; 0 turns the divergence off.
        target_divergence: gamma.
        scale: the divergence's lambda, in standard deviations of the targets.
        l1: the factor of sum |parameter|.
        l2: weight decay, the factor of sum parameter^2 / 2.
        dropout: the share of activations dropped before each pooling.
        learning_rate: Adadelta's.
        averaging: the share of recent epochs to average the weights over; 0, as in the paper,
            for none. See :func:`fdiv.train`.
        validation_fraction: the share of rows (or groups) set aside to choose the best epoch.
            With 0, or fewer than five groups, all rows train and the last epoch is kept.
        random_state: seeds the weights, the validation split, the batches and dropout.

    Attributes:
        network_: the trained :class:`fdiv.CNN`, from scaled spectra to standardised targets.
        weights_: its parameters and batch-norm statistics as NumPy arrays, by name.
        best_epoch_: the epoch kept, counted from 0.
        loss_curve_: the mean training loss of each epoch.
        validation_curve_: each epoch's mean squared error on standardised validation targets.

    Example:
        >>> spectra = np.random.default_rng(0).normal(size=(64, 20))
        >>> model = CNNRegressor(epochs=2, random_state=0).fit(spectra, spectra[:, :2])
        >>> model.predict(spectra).shape
        (64, 2)
    """

    def __init__(
        self,
        *,
        epochs: int = 500,
        batch_size: int = 16,
        weight: float = 0.01,
        target_divergence: float = 0.02,
        scale: float = 2.0,
        l1: float = 0.0,
        l2: float = 0.0,
        dropout: float = 0.0,
        learning_rate: float = 1.0,
        averaging: float = 0.0,
        validation_fraction: float = 0.1,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.epochs = epochs
        self.batch_size = batch_size
        self.weight = weight
        self.target_divergence = target_divergence
        self.scale = scale
        self.l1 = l1
        self.l2 = l2
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.averaging = averaging
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        on_epoch: Callable[[int, float, float], None] | None = None,
    ) -> Self:
        """Train on (rows, channels) spectra and (rows,) or (rows, targets) labels.

        Args:
            X: the spectra.
            y: the labels; NaN where missing.
            groups: rows with one value stay on one side of the validation split.
            validation: spectra and labels that choose the epoch, in place of that split.
            on_epoch: see :func:`fdiv.train`.
        """
        self.check_parameters()
        random = check_random_state(self.random_state)
        spectra, labels, groups = labelled_rows(self, X, y, groups)
        self.input_mean_, self.input_scale_ = spectra.mean(), spectra.std() or 1.0
        self.target_mean_, self.target_scale_ = np.nanmean(labels, 0), np.nanstd(labels, 0)
        data = self._standardise(spectra, labels)
        held_out = None
        if validation is not None:
            held_out = self._standardise(*labelled_rows(self, *validation, reset=False)[:2])
        elif (aside := self._validation_rows(groups, random)).any():
            held_out, data = (data[0][aside], data[1][aside]), (data[0][~aside], data[1][~aside])

        self.layout_ = choose_layout(spectra.shape[1])
        weights_key, training_key = (jax.random.key(s) for s in random.randint(2**31 - 1, size=2))
        result = train(
            CNN(spectra.shape[1], data[1].shape[1], key=weights_key, layout=self.layout_),
            regression_loss,
            data,
            key=training_key,
            strengths=Strengths(*(getattr(self, name) for name in Strengths._fields)),
            validation=held_out,
            score=None if held_out is None else regression_score,
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            averaging=self.averaging,
            on_epoch=on_epoch,
        )
        state = nnx.to_flat_state(nnx.state(result.network))
        self.weights_ = {_name(path): np.asarray(value[...]) for path, value in state}
        self.best_epoch_ = result.best_epoch
        self.loss_curve_, self.validation_curve_ = result.losses, result.scores
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Labels for (rows, channels) spectra, shaped like those given to ``fit``."""
        check_is_fitted(self)
        spectra = self._scale(validate_data(self, X, reset=False, dtype=float))
        graph, state = nnx.split(self.network_)
        # One batch shape: a single compilation, and a result that never depends on other rows.
        size = int(np.clip(_VALUES_PER_PREDICTION // spectra.shape[1], 1, 256))
        outputs = map_blocks(partial(_apply, graph, state), spectra, size)
        outputs = outputs.reshape(-1, *np.shape(self.target_mean_))
        return outputs.astype(float) * self.target_scale_ + self.target_mean_

    @property
    def network_(self) -> CNN:
        check_is_fitted(self)
        graph, paths = _blueprint(self.n_features_in_, np.size(self.target_mean_), self.layout_)
        weights = {path: jax.device_put(self.weights_[_name(path)]) for path in paths}
        return nnx.merge(graph, nnx.from_flat_state(weights))

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        return ((spectra - self.input_mean_) / self.input_scale_).astype(np.float32)

    def _standardise(
        self, spectra: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        targets = (labels - self.target_mean_) / np.where(self.target_scale_, self.target_scale_, 1)
        return self._scale(spectra), targets.reshape(len(labels), -1).astype(np.float32)

    def _validation_rows(self, groups: np.ndarray, random: np.random.RandomState) -> np.ndarray:
        names = np.unique(groups)
        if len(names) < _FEWEST_GROUPS_TO_VALIDATE:
            return np.zeros(len(groups), bool)
        count = min(int(np.ceil(self.validation_fraction * len(names))), len(names) - 1)
        return np.isin(groups, random.permutation(names)[:count])

    def check_parameters(self) -> None:
        """Raise TypeError or ValueError for a setting that ``fit`` would refuse."""
        for name in ("epochs", "batch_size"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("weight", "l1", "l2"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        for name in ("scale", "learning_rate"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")
        for name in ("dropout", "averaging", "validation_fraction"):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="left")
        check_scalar(self.target_divergence, "target_divergence", Real, min_val=-1, max_val=1)


def labelled_rows(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    reset: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Check a regressor's data, where NaN marks a missing label, and drop rows with no label."""
    label_checks = {"dtype": float, "ensure_2d": False, "ensure_all_finite": "allow-nan"}
    spectra, labels = validate_data(
        estimator, X, y, reset=reset, validate_separately=({"dtype": float}, label_checks)
    )
    groups = np.arange(len(spectra)) if groups is None else np.asarray(groups)
    check_consistent_length(spectra, labels, groups)
    known = ~np.isnan(labels).reshape(len(labels), -1)
    if not (known.any(0).all() if reset else known.any()):
        raise ValueError("Input y contains NaN in every row of a target. Leave that target out.")
    rows = slice(None) if known.all() else known.any(1)
    return spectra[rows], labels[rows], groups[rows]


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


@lru_cache
def _blueprint(channels: int, outputs: int, layout: Layout) -> tuple[Any, list[tuple[Any, ...]]]:
    """The network's structure and the paths of its arrays, without drawing any weights."""
    network = nnx.eval_shape(lambda: CNN(channels, outputs, key=jax.random.key(0), layout=layout))
    graph, state = nnx.split(network)
    return graph, [path for path, _ in nnx.to_flat_state(state)]


@jax.jit(static_argnums=0)
def _apply(graph: Any, state: Any, spectra: jax.Array) -> jax.Array:
    return nnx.merge(graph, state)(spectra)
