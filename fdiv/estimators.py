"""The networks as scikit-learn estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from sklearn.utils import check_scalar

from fdiv.cnn import CNN, choose_layout
from fdiv.epochs import Optimizer
from fdiv.fitting import NetworkRegressor
from fdiv.losses import Strengths, absolute_loss, absolute_score, regression_loss, regression_score
from fdiv.mlp import MLP

_MLP_STEPS = 12_000
_MLP_MOST_EPOCHS = 150
# Small inputs start the network nearly linear, from where it overfits less.
_MLP_INPUT_SIZE = 0.15
# On noisy labels the best epoch comes while the rate is high, and an average is steadier.
_MLP_AVERAGING = 0.05


@dataclass(kw_only=True, eq=False, repr=False)
class CNNRegressor(NetworkRegressor):
    """The 1D-CNN of Li, Klein et al. (arXiv:2502.03755), regularised by the f-divergence.

    Targets are standardised, and may be NaN where missing. Spectra are shifted and scaled by one
    number each, so their units don't matter and their shape is kept.

    Args:
        epochs: passes over the training rows.
        batch_size: rows a step.
        weight: w in MSE + w (D - gamma)^2; 0 turns the divergence off.
        target_divergence: gamma.
        scale: the divergence's lambda, in standard deviations of the targets.
        paired: whether each prediction's own target is left out of its neighbours.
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
        metrics_: each epoch's mean ``squared_error`` and ``divergence`` on its training batches.
        validation_curve_: each epoch's mean squared error on standardised validation targets.

    Example:
        >>> spectra = np.random.default_rng(0).normal(size=(64, 20))
        >>> model = CNNRegressor(epochs=2, random_state=0).fit(spectra, spectra[:, :2])
        >>> model.predict(spectra).shape
        (64, 2)
    """

    epochs: int = 500
    batch_size: int = 16
    weight: float = 1.0
    target_divergence: float = -0.1
    scale: float = 2.0
    paired: bool = False
    l1: float = 0.0
    l2: float = 0.0
    dropout: float = 0.0
    learning_rate: float = 1.0
    averaging: float = 0.0
    validation_fraction: float = 0.1
    random_state: int | np.random.RandomState | None = None

    def check_parameters(self) -> None:
        for name in ("epochs", "batch_size"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        for name in ("weight", "l1", "l2"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        for name in ("scale", "learning_rate"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")
        for name in ("dropout", "averaging", "validation_fraction"):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="left")
        check_scalar(self.paired, "paired", (Integral, np.bool_), min_val=0, max_val=1)
        check_scalar(self.target_divergence, "target_divergence", Real, min_val=-1, max_val=1)

    def _fit_scaling(self, spectra: np.ndarray) -> None:
        self.input_mean_, self.input_scale_ = spectra.mean(), spectra.std() or 1.0
        self.layout_ = choose_layout(spectra.shape[1])

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        return ((spectra - self.input_mean_) / self.input_scale_).astype(np.float32)

    def _architecture(self) -> tuple[Callable[..., CNN], dict[str, Any]]:
        return CNN, {"channels": self.n_features_in_, "layout": self.layout_}

    def _recipe(self, rows: int) -> dict[str, Any]:
        return {
            "loss": regression_loss,
            "score": regression_score,
            "strengths": Strengths(*(getattr(self, name) for name in Strengths._fields)),
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "learning_rate": self.learning_rate,
            "averaging": self.averaging,
        }


@dataclass(kw_only=True, eq=False, repr=False)
class MLPRegressor(NetworkRegressor):
    """A residual :class:`fdiv.MLP` on principal components, trained for the absolute error.

    Each component is divided by the square root of its deviation and squashed by asinh: whitening
    in full would let the faintest ones drown the rest. The optimiser is Muon, at a rate that warms
    up and then falls linearly to zero.

    Args:
        epochs: by default as many as make 12,000 steps, and at most 150.
        batch_size: by default about a 32nd of the rows, from 32 to 512.
        width: of each layer.
        depth: the number of residual blocks.
        components: the most principal components to keep.
        learning_rate: at its peak.
        weight_decay: decoupled from the loss, as AdamW's is.
        dropout: the share of activations dropped in each block.
        validation_fraction: see :class:`CNNRegressor`, also for the attributes.
        random_state: seeds the weights, the validation split, the batches and dropout.

    Example:
        >>> spectra = np.random.default_rng(0).normal(size=(64, 20))
        >>> model = MLPRegressor(epochs=2, random_state=0).fit(spectra, spectra[:, 0])
        >>> model.predict(spectra).shape
        (64,)
    """

    epochs: int | None = None
    batch_size: int | None = None
    width: int = 128
    depth: int = 3
    components: int = 64
    learning_rate: float = 0.01
    weight_decay: float = 0.05
    dropout: float = 0.0
    validation_fraction: float = 0.05
    random_state: int | np.random.RandomState | None = None

    def check_parameters(self) -> None:
        for name in ("epochs", "batch_size"):
            if (value := getattr(self, name)) is not None:
                check_scalar(value, name, Integral, min_val=1)
        for name, most in (("width", 4096), ("depth", 64), ("components", None)):
            check_scalar(getattr(self, name), name, Integral, min_val=1, max_val=most)
        check_scalar(self.weight_decay, "weight_decay", Real, min_val=0)
        rate = self.learning_rate
        check_scalar(rate, "learning_rate", Real, min_val=0, include_boundaries="neither")
        for name in ("dropout", "validation_fraction"):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="left")

    def _fit_scaling(self, spectra: np.ndarray) -> None:
        from sklearn.decomposition import PCA

        self.input_mean_ = spectra.mean(0)
        count = min(self.components, spectra.shape[1])
        # Of one shape however few the rows, so that folds share a compilation.
        self.projection_ = np.zeros((spectra.shape[1], count))
        if np.ptp(spectra, axis=0).any():
            pca = PCA(min(count, len(spectra)), random_state=0).fit(spectra - self.input_mean_)
            variances = pca.explained_variance_.clip(1e-14 * pca.explained_variance_[0])
            scales = variances**-0.25
            scales *= _MLP_INPUT_SIZE / np.sqrt((scales**2 * variances).mean())
            self.projection_[:, : len(scales)] = pca.components_.T * scales

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        return np.arcsinh((spectra - self.input_mean_) @ self.projection_).astype(np.float32)

    def _architecture(self) -> tuple[Callable[..., MLP], dict[str, Any]]:
        features = self.projection_.shape[1]
        return MLP, {"features": features, "width": self.width, "depth": self.depth}

    def _recipe(self, rows: int) -> dict[str, Any]:
        batch_size = self.batch_size or 2 ** int(np.clip(np.log2(rows / 32), 5, 9))
        epochs = min(_MLP_MOST_EPOCHS, -(-_MLP_STEPS * batch_size // rows))
        return {
            "loss": absolute_loss,
            "score": absolute_score,
            "strengths": self.dropout,
            "epochs": self.epochs or epochs,
            "batch_size": batch_size,
            "optimizer": muon(self.weight_decay),
            "learning_rate": self.learning_rate,
            "schedule": rise_and_fall,
            "averaging": _MLP_AVERAGING,
        }


@cache
def muon(weight_decay: float) -> Optimizer:
    """The same function for the same decay, so that the loop is compiled once."""
    return partial(optax.contrib.muon, weight_decay=weight_decay, consistent_rms=0.2)


def rise_and_fall(done: Array) -> Array:
    """A schedule that warms up and then falls linearly to zero."""
    return jnp.minimum(0.01 + done / 0.03, 1 - done)
