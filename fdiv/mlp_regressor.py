"""The multilayer perceptron as a scikit-learn estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from fdiv.fitting import NetworkRegressor
from fdiv.losses import absolute_loss, absolute_score
from fdiv.mlp import MLP
from fdiv.optimizers import muon, rise_and_fall

_STEPS = 12_000
_MOST_EPOCHS = 150
# Small inputs start the network nearly linear, from where it overfits less.
_INPUT_SIZE = 0.15
# On noisy labels the best epoch comes while the rate is high, and an average is steadier.
_AVERAGING = 0.05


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

    def _fit_inputs(
        self, spectra: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        from sklearn.decomposition import PCA

        self.input_mean_ = spectra.mean(0)
        count = min(self.components, spectra.shape[1])
        # Of one shape however few the rows, so that folds share a compilation.
        self.projection_ = np.zeros((spectra.shape[1], count))
        if np.ptp(spectra, axis=0).any():
            pca = PCA(min(count, len(spectra)), random_state=0).fit(spectra - self.input_mean_)
            variances = pca.explained_variance_.clip(1e-14 * pca.explained_variance_[0])
            scales = variances**-0.25
            scales *= _INPUT_SIZE / np.sqrt((scales**2 * variances).mean())
            self.projection_[:, : len(scales)] = pca.components_.T * scales
        return self._scale(spectra)

    def _scale(self, spectra: np.ndarray) -> np.ndarray:
        return np.arcsinh((spectra - self.input_mean_) @ self.projection_).astype(np.float32)

    def _architecture(self) -> tuple[Callable[..., MLP], dict[str, Any]]:
        features = self.projection_.shape[1]
        return MLP, {"features": features, "width": self.width, "depth": self.depth}

    def _recipe(self, rows: int) -> dict[str, Any]:
        batch_size = self.batch_size or 2 ** int(np.clip(np.log2(rows / 32), 5, 9))
        epochs = min(_MOST_EPOCHS, -(-_STEPS * batch_size // rows))
        return {
            "loss": absolute_loss,
            "score": absolute_score,
            "strengths": self.dropout,
            "epochs": self.epochs or epochs,
            "batch_size": batch_size,
            "optimizer": muon(self.weight_decay),
            "learning_rate": self.learning_rate,
            "schedule": rise_and_fall,
            "averaging": _AVERAGING,
        }
