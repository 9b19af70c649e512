"""The convolutional network as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from sklearn.utils import check_scalar

from fdiv.augmentation import Augmentation, augmented_terms, fault_shapes
from fdiv.cnn import CNN, CorrectingCNN, choose_layout
from fdiv.fitting import NetworkRegressor
from fdiv.losses import Strengths, regression_loss, regression_score, warn_if_idle
from fdiv.optimizers import adamw, rise_and_fall
from fdiv.ridge import LinearPath
from fdiv.treatments import TREATMENTS, fewest_channels, treated

_STEPS, _FEWEST_EPOCHS = 1000, 10
_ADAMW_RATE, _ADAMW_DECAY = 0.01, 0.5
# An output of 1 corrects the linear path by this many times its own error.
_CORRECTION = 0.3


@dataclass(kw_only=True, eq=False, repr=False)
class CNNRegressor(NetworkRegressor):
    """The 1D-CNN of Li, Klein et al. (arXiv:2502.03755), regularised by the f-divergence.

    Targets are standardised, and may be NaN where missing. Spectra are shifted and scaled by one
    number each, so their units don't matter and their shape is kept. The defaults are the paper's
    network and training. The settings from ``optimizer`` to ``averaging`` are additions to them.

    Args:
        epochs: passes over the training rows. None is as many as make 1000 steps, and at least 10.
        batch_size: rows a step.
        weight: w in MSE + w (D - gamma)^2; 0, the default, turns the divergence off.
        target_divergence: gamma.
        scale: the divergence's lambda, in standard deviations of the targets.
        paired: whether each prediction's own target is left out of its neighbours.
        l1: the factor of sum |parameter|.
        l2: weight decay, the factor of sum parameter^2 / 2.
        dropout: the share of activations dropped before each pooling.
        learning_rate: a factor on the optimiser's usual rate, which for Adadelta is 1.
        optimizer: "adadelta", or "adamw" at a rate that warms up and then falls to zero.
        treatment: of the spectra, such as "snv" or the derivative "d1:11+snv", after which each
            channel is centred. "auto" is the one on which ridge regression does best.
        linear_path: whether the network only corrects an average of ridge regressions on all the
            treatments. It learns from the errors that they make on groups that were left out.
        mixing: the standard deviation of a, in the mixtures x_i + a (x_j - x_k) that are learned.
        jitter: the size of random offsets, slopes, gains and shifts, against the spectra's spread.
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

    epochs: int | None = 500
    batch_size: int = 16
    weight: float = 0.0
    target_divergence: float = -0.1
    scale: float = 2.0
    paired: bool = False
    l1: float = 0.0
    l2: float = 0.0
    dropout: float = 0.0
    learning_rate: float = 1.0
    optimizer: str = "adadelta"
    treatment: str | None = None
    linear_path: bool = False
    mixing: float = 0.0
    jitter: float = 0.0
    averaging: float = 0.0
    validation_fraction: float = 0.1
    random_state: int | np.random.RandomState | None = None

    def check_parameters(self) -> None:
        if self.epochs is not None:
            check_scalar(self.epochs, "epochs", Integral, min_val=1)
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        choices = {"optimizer": ("adadelta", "adamw"), "treatment": (None, "auto", *TREATMENTS)}
        for name, known in choices.items():
            if getattr(self, name) not in known:
                raise ValueError(f"{name} must be one of {known}, not {getattr(self, name)!r}.")
        for name in ("weight", "l1", "l2", "mixing", "jitter"):
            check_scalar(getattr(self, name), name, Real, min_val=0)
        for name in ("scale", "learning_rate"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")
        for name in ("dropout", "averaging", "validation_fraction"):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="left")
        for name in ("paired", "linear_path"):
            check_scalar(getattr(self, name), name, (Integral, np.bool_), min_val=0, max_val=1)
        check_scalar(self.target_divergence, "target_divergence", Real, min_val=-1, max_val=1)

    def _fit_inputs(
        self, spectra: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        self.treatment_, channels = self.treatment or "raw", spectra.shape[1]
        self.linear_: LinearPath | None = None
        if self.linear_path or self.treatment == "auto":
            path, left_out = LinearPath.fit(spectra, targets, groups)
            self.linear_ = path if self.linear_path else None
            self.treatment_ = path.best if self.treatment == "auto" else self.treatment_
        if channels < (fewest := fewest_channels(self.treatment_)):
            raise ValueError(f"{self.treatment_} needs {fewest} channels, not {channels}.")
        features = treated(spectra, self.treatment_)
        self.input_mean_ = features.mean(None if self.treatment is None else 0)
        self.input_scale_ = (features - self.input_mean_).std() or 1.0
        self.layout_, self.faults_ = choose_layout(channels), fault_shapes(features.mean(0))
        if self.mixing or self.jitter:
            warn_if_idle(self._strengths(), targets, self.batch_size)
        return self._inputs(features, [left_out] if self.linear_path else [])

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        linear = [] if self.linear_ is None else [self.linear_(spectra)]
        return self._inputs(treated(spectra, self.treatment_), linear)

    def _inputs(self, features: np.ndarray, linear: list[np.ndarray]) -> np.ndarray:
        scaled = (features - self.input_mean_) / self.input_scale_
        return np.hstack([scaled, *linear], dtype=np.float32)

    def _architecture(self) -> tuple[Callable[..., nnx.Module], dict[str, Any]]:
        kind = CNN if self.linear_ is None else CorrectingCNN
        return kind, {"channels": self.n_features_in_, "layout": self.layout_}

    def _initial_network(self, data: tuple[np.ndarray, np.ndarray], key: Array) -> nnx.Module:
        network = super()._initial_network(data, key)
        if isinstance(network, CorrectingCNN):
            errors = data[1] - data[0][:, self.n_features_in_ :]
            network.gain[...] = jnp.asarray(_CORRECTION * np.sqrt(np.nanmean(errors**2, 0)))
        return network

    def _strengths(self) -> Strengths:
        return Strengths(*(getattr(self, name) for name in Strengths._fields))

    def _epochs(self, rows: int) -> int:
        return self.epochs or max(_FEWEST_EPOCHS, _STEPS // -(-rows // self.batch_size))

    def _recipe(self, rows: int) -> dict[str, Any]:
        recipe = {
            "loss": regression_loss,
            "score": regression_score,
            "strengths": self._strengths(),
            "epochs": self._epochs(rows),
            "batch_size": self.batch_size,
            "learning_rate": self.learning_rate,
            "averaging": self.averaging,
        }
        if self.optimizer == "adamw":
            recipe |= {"optimizer": adamw(_ADAMW_DECAY), "schedule": rise_and_fall}
            recipe["learning_rate"] = _ADAMW_RATE * self.learning_rate
        if self.mixing or self.jitter:
            # The linear path's predictions follow each spectrum, and get no faults.
            linear = 0 if self.linear_ is None else len(self.linear_.intercept)
            faults = np.pad(self.jitter * self.faults_, ((0, 0), (0, linear)))
            strengths = Augmentation(self._strengths(), self.mixing, faults)
            recipe |= {"loss": augmented_terms, "strengths": strengths}
        return recipe
