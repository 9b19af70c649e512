"""Fresh training spectra at every step: mixtures of the real ones, with an instrument's faults."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from fdiv.epochs import Batch, Metrics
from fdiv.losses import Strengths, regression_terms


class Augmentation(NamedTuple):
    """The strengths of :func:`augmented_terms`.

    Attributes:
        mixing: the standard deviation of a, in x_i + a (x_j - x_k).
        faults: (faults, features) what one standard deviation of each adds to an input.
    """

    strengths: Strengths
    mixing: ArrayLike
    faults: ArrayLike


def fault_shapes(mean: np.ndarray) -> np.ndarray:
    """(4, channels) an offset, a slope, a gain and a shift of this spectrum, each of unit rms."""
    shift = np.diff(mean, prepend=mean[0]) + np.diff(mean, append=mean[-1])
    shapes = np.array([np.ones_like(mean), np.linspace(-1, 1, len(mean)), mean, shift])
    return shapes / np.maximum(np.sqrt((shapes**2).mean(1, keepdims=True)), 1e-300)


def augmented(batch: Batch, mixing: ArrayLike, faults: ArrayLike) -> Batch:
    """Half of the rows are mixed, labels and all, as Beer's law allows. Every row gets faults.

    A mixture lacks any label that one of its parts does, so the other half keep rare labels in use.
    """
    key, rows, faults = jax.random.fold_in(batch.key, 2**31), len(batch.x), jnp.asarray(faults)
    draws = jax.random.uniform(key, (3 + len(faults), rows), batch.x.dtype, 1e-4, 1 - 1e-4)
    added, taken = (draws[:2] * rows).astype(int)
    amount = ndtri(draws[2]) * jnp.asarray(mixing, draws.dtype)
    amount = jnp.where(np.arange(rows) % 2 == 1, amount, 0)[:, None]

    def mixed(values: Array) -> Array:
        return values + jnp.where(amount == 0, 0, amount * (values[added] - values[taken]))

    errors = jnp.matmul(ndtri(draws[3:].T), faults.astype(draws.dtype), precision="highest")
    return batch._replace(x=mixed(batch.x) + errors, y=mixed(batch.y))


def augmented_terms(
    network: nnx.Module, batch: Batch, augmentation: Augmentation
) -> tuple[Array, Metrics]:
    """:func:`fdiv.regression_terms` on an :func:`augmented` batch."""
    strengths, mixing, faults = augmentation
    return regression_terms(network, augmented(batch, mixing, faults), strengths)
