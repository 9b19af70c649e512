"""Errors, the divergence regulariser and weight penalties. A NaN target is missing."""

import warnings
from collections.abc import Callable
from math import comb
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from fdiv.divergence import divergence
from fdiv.epochs import Batch, Metrics
from fdiv.network import Network, Step
from fdiv.samples import as_floats, replicated

_FEWEST_COMPLETE_ROWS = 4
# Errors below this are penalised as squares, so that the gradient vanishes at an exact fit.
_SMOOTHING = 0.01


class Strengths(NamedTuple):
    """How strongly each regulariser acts; zero turns one off. Changing them never recompiles.

    Attributes:
        l1: the factor of sum |parameter|.
        l2: the factor of sum parameter^2 / 2, which is PyTorch's weight decay.
        dropout: the share of activations dropped.
        weight: w, the factor of (D - gamma)^2.
        target_divergence: gamma.
        scale: the divergence's lambda.
        paired: whether each prediction's own target is left out of its neighbours.
    """

    l1: ArrayLike = 0.0
    l2: ArrayLike = 0.0
    dropout: ArrayLike = 0.0
    weight: ArrayLike = 0.0
    target_divergence: ArrayLike = 0.0
    scale: ArrayLike = 2.0
    paired: ArrayLike = False


def squared_error(predictions: Array, targets: Array) -> Array:
    """The mean of (prediction - target)^2 over the targets that are known; 0 if none is."""
    return _mean_penalty(jnp.square, predictions, targets)


def absolute_error(predictions: Array, targets: Array) -> Array:
    """Like :func:`squared_error`, for the smooth absolute value sqrt(error^2 + 0.01^2) - 0.01."""
    return _mean_penalty(
        lambda e: jnp.sqrt(e**2 + _SMOOTHING**2) - _SMOOTHING, predictions, targets
    )


def _mean_penalty(penalty: Callable[[Array], Array], predictions: Array, targets: Array) -> Array:
    predictions, targets = _matching(predictions, targets)
    known = ~jnp.isnan(targets)
    total = penalty(jnp.where(known, predictions - targets, 0)).sum()
    return total / jnp.maximum(known.sum(dtype=total.dtype), 1)


def _matching(predictions: Array, targets: Array) -> list[Array]:
    predictions, targets = map(replicated, as_floats(predictions, targets))
    if predictions.shape != targets.shape:
        raise ValueError(f"Predictions are {predictions.shape} but targets {targets.shape}.")
    return [predictions, targets]


def divergence_penalty(
    predictions: Array,
    targets: Array,
    weight: ArrayLike,
    target_divergence: ArrayLike,
    scale: ArrayLike = 2.0,
    paired: ArrayLike = False,
) -> Array:
    r"""The regulariser :math:`w (D - \gamma)^2` alone, to add to any loss.

    D is taken over the rows with no missing target. With fewer than four, the penalty is 0.

    Args:
        predictions: (batch, targets).
        targets: (batch, targets), standardised, with NaN where missing.
        weight: w.
        target_divergence: :math:`\gamma`, the divergence to keep between the two.
        scale: see :func:`fdiv.divergence`.
        paired: likewise.

    Example:
        >>> targets = jnp.arange(8.0).reshape(4, 2)
        >>> round(float(divergence_penalty(targets + 100, targets, 8.0, 0.5)), 3)
        2.0
    """
    return _penalty_and_divergence(predictions, targets, weight, target_divergence, scale, paired)[
        0
    ]


def _penalty_and_divergence(
    predictions: Array,
    targets: Array,
    weight: ArrayLike,
    target_divergence: ArrayLike,
    scale: ArrayLike,
    paired: ArrayLike,
) -> tuple[Array, Array]:
    predictions, targets = _matching(predictions, targets)
    if len(targets) < _FEWEST_COMPLETE_ROWS:
        return jnp.zeros((), targets.dtype), jnp.full((), jnp.nan, targets.dtype)
    complete = ~jnp.isnan(targets).reshape(len(targets), -1).any(1)
    enough = complete.sum() >= _FEWEST_COMPLETE_ROWS
    # A discarded D must still be finite, or its gradient would be 0 * NaN.
    rows = complete | ~enough
    filled = jnp.where(jnp.isnan(targets), 0, targets)
    found = divergence(predictions, filled, scale, x_mask=rows, y_mask=rows, paired=paired)
    weight, gamma = (jnp.asarray(value, found.dtype) for value in (weight, target_divergence))
    return jnp.where(enough, weight * (found - gamma) ** 2, 0), jnp.where(enough, found, jnp.nan)


def divergence_loss(
    predictions: Array,
    targets: Array,
    weight: ArrayLike,
    target_divergence: ArrayLike,
    scale: ArrayLike = 2.0,
    paired: ArrayLike = False,
) -> Array:
    """The paper's loss: :func:`squared_error` plus :func:`divergence_penalty`."""
    penalty = divergence_penalty(predictions, targets, weight, target_divergence, scale, paired)
    return squared_error(predictions, targets) + penalty


def warn_if_idle(strengths: Strengths | None, targets: np.ndarray, batch_size: int) -> None:
    """Warn if the divergence has a weight, but almost no batch has the rows that it needs."""
    if strengths is None or not strengths.weight:
        return
    rows, size = len(targets), min(batch_size, len(targets))
    complete = int((~np.isnan(targets)).reshape(rows, -1).all(1).sum())
    too_few = range(min(size + 1, _FEWEST_COMPLETE_ROWS))
    idle = sum(comb(complete, k) * comb(rows - complete, size - k) for k in too_few)
    if (active := 1 - idle / comb(rows, size)) < 0.05:
        warnings.warn(
            f"The divergence acts in {active:.0%} of the batches: it needs {_FEWEST_COMPLETE_ROWS} "
            f"rows with every label, a batch has {size} rows, and {complete} of all {rows} have "
            "every label. Use larger batches or fewer targets, or set weight=0.",
            stacklevel=2,
        )


def weight_penalty(parameters: Any, l1: ArrayLike, l2: ArrayLike) -> Array:
    """l1 * sum |p| + l2 * sum p^2 / 2, over every array of a pytree."""
    flat = jnp.concatenate([leaf.ravel() for leaf in as_floats(*jax.tree.leaves(parameters))])
    l1, l2 = (jnp.asarray(factor, flat.dtype) for factor in (l1, l2))
    # Unlike jnp.abs, this has no slope at zero.
    return (l1 * flat * jnp.sign(flat) + l2 * flat**2 / 2).sum()


def regression_loss(network: nnx.Module, batch: Batch, strengths: Strengths | None) -> Array:
    """:func:`divergence_loss` plus :func:`weight_penalty`, as a loss for :func:`fdiv.train`.

    ``strengths.dropout`` reaches a :class:`fdiv.Network`; any other module keeps its own dropout.
    """
    return regression_terms(network, batch, strengths)[0]


def regression_terms(
    network: nnx.Module, batch: Batch, strengths: Strengths | None
) -> tuple[Array, Metrics]:
    """:func:`regression_loss`, and its ``squared_error`` and ``divergence`` to log."""
    strengths = strengths or Strengths()
    if isinstance(network, Network):
        predictions = network(batch.x, Step(batch.rows, strengths.dropout, batch.key))
    else:
        predictions = network(batch.x)
    predictions, targets = _real_rows(predictions, batch)
    error = squared_error(predictions, targets)
    penalty, found = _penalty_and_divergence(
        predictions,
        targets,
        strengths.weight,
        strengths.target_divergence,
        strengths.scale,
        strengths.paired,
    )
    decay = weight_penalty(nnx.state(network, nnx.Param), strengths.l1, strengths.l2)
    return error + penalty + decay, {"squared_error": error, "divergence": found}


def regression_score(network: nnx.Module, batch: Batch) -> tuple[Array, Array]:
    """The mean squared error and the number of targets behind it, for :func:`fdiv.train`."""
    predictions, targets = _real_rows(network(batch.x), batch)
    return squared_error(predictions, targets), (~jnp.isnan(targets)).sum()


def absolute_loss(network: Network, batch: Batch, dropout: ArrayLike) -> Array:
    """:func:`absolute_error` as a loss for :func:`fdiv.train`, whose strengths are the dropout."""
    predictions = network(batch.x, Step(batch.rows, dropout, batch.key))
    return absolute_error(*_real_rows(predictions, batch))


def absolute_score(network: nnx.Module, batch: Batch) -> tuple[Array, Array]:
    """:func:`absolute_error` and the number of targets behind it, for :func:`fdiv.train`."""
    predictions, targets = _real_rows(network(batch.x), batch)
    return absolute_error(predictions, targets), (~jnp.isnan(targets)).sum()


def _real_rows(predictions: Array, batch: Batch) -> tuple[Array, Array]:
    """Predictions and targets as (batch, targets), with missing targets in the padding rows."""
    predictions, targets = (a.reshape(len(a), -1) for a in as_floats(predictions, batch.y))
    return predictions, jnp.where(batch.rows[:, None], targets, jnp.nan)
