"""Convolution, batch norm, ReLU, dropout and max-pooling, arranged to move little memory.

Each block first finds the winning position of every pooling window, then evaluates and
differentiates that position alone.

The batch's spectra lie end to end, so activations are (position, feature): XLA's CPU loops stop
vectorising when a reshape is fused into them. Positions that straddle two spectra hold junk, which
has no weight in the batch statistics and which the network drops at the end.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

from fdiv.fusion import (
    fused_sums,
    short_factor,
    shortcut,
    stored,
    with_stored_gradient,
    without_gradient,
)
from fdiv.network import Step

_MOMENTUM = 0.9
_EPSILON = 1e-5


class Block(nnx.Module):
    """One block of the CNN. It has no convolution bias, which batch norm would cancel."""

    def __init__(self, kernel: Array, pool: int) -> None:
        features = kernel.shape[-1]
        self.pool = pool
        self.kernel = nnx.Param(kernel)  # (taps, features in, features out)
        self.scale = nnx.Param(jnp.ones(features, kernel.dtype))
        self.bias = nnx.Param(jnp.zeros(features, kernel.dtype))
        self.mean = nnx.BatchStat(jnp.zeros(features, kernel.dtype))
        self.variance = nnx.BatchStat(jnp.ones(features, kernel.dtype))

    def __call__(self, x: Array, weights: Array | None, step: Step | None) -> Array:
        """(positions, in) -> (positions / pool, out).

        In training, ``weights`` are those of the positions in the batch statistics. A ``step`` adds
        dropout, and faster gradients that serve only the reverse mode.
        """
        convolved = _convolve(x, self.kernel[...])
        if step is not None:
            convolved = with_stored_gradient(convolved)
        mean, gain = self._normalisation(weights, partial(_moments, convolved))
        bias = self.bias[...][None]
        windows = convolved.reshape(-1, self.pool, convolved.shape[1])
        winner = _winner(
            lambda: [(windows[:, at] - mean) * gain + bias for at in range(self.pool)], step
        )
        gate = jnp.where(winner >= 0, _rescaling(step, x), 0)
        return ((_take(windows, winner) - mean) * gain + bias) * gate

    def _normalisation(
        self, weights: Array | None, moments: Callable[[Array], tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        """Batch norm's mean and gain; training also updates the running statistics."""
        mean, variance = self.mean[...], self.variance[...]
        if weights is not None:
            mean, variance = moments(stored(weights))
            for running, batch in ((self.mean, mean), (self.variance, variance)):
                running[...] = _MOMENTUM * running[...] + (1 - _MOMENTUM) * batch
        return mean[None], (self.scale[...] * lax.rsqrt(variance + _EPSILON))[None]


class InputBlock(Block):
    """The block on the spectrum itself, which never stores its convolution.

    With one input feature, the batch statistics follow from the covariance of input patches, so
    normalisation folds into the kernel.
    """

    def __call__(self, x: Array, weights: Array | None, step: Step | None) -> Array:
        kernel = self.kernel[...][:, 0]
        taps, positions = len(kernel), len(x)
        signal = jnp.pad(x[:, 0], (0, taps - 1))
        mean, gain = self._normalisation(weights, partial(_patch_moments, signal, kernel))
        # Dropout's rescaling is positive, so it commutes with pooling and the ReLU.
        rescale = _rescaling(step, x)
        folded = kernel * gain * rescale
        shift = (self.bias[...][None] - mean * gain) * rescale
        # samples[k] is the input k channels after the start of each window.
        samples = jnp.stack(
            [signal[k : k + positions : self.pool] for k in range(self.pool + taps - 1)]
        )[:, :, None]
        winner = _winner(
            lambda: [_respond(samples[at : at + taps], folded, shift) for at in range(self.pool)],
            step,
        )
        pooled = _winning_response if step is None else _trained_winning_response
        return pooled(samples, folded, shift, winner)


def _respond(patch: Array | list[Array], kernel: Array, shift: Array) -> Array:
    return sum((value * tap[None] for value, tap in zip(patch, kernel, strict=True)), shift)


def _winning_patch(samples: Array, taps: int, winner: Array) -> list[Array]:
    pool = len(samples) - taps + 1
    return [_choose([samples[k + at] for at in range(pool)], winner) for k in range(taps)]


def _winning_response(samples: Array, kernel: Array, shift: Array, winner: Array) -> Array:
    response = _respond(_winning_patch(samples, len(kernel), winner), kernel, shift)
    return response * (winner >= 0).astype(response.dtype)


def _winning_response_backward(inputs: tuple[Array, ...], gradient: Array) -> tuple[Any, ...]:
    """All the kernel's gradients in one fused pass; autodiff would store an activation per tap."""
    samples, kernel, shift, winner = inputs
    (by_samples,) = jax.vjp(lambda s: _winning_response(s, kernel, shift, winner), samples)[1](
        gradient
    )
    short = short_factor(len(winner))
    samples = samples.reshape(len(samples), -1, short, 1)
    winner, gradient = (array.reshape(-1, short, array.shape[1]) for array in (winner, gradient))
    gradient = jnp.where(winner >= 0, gradient, 0)
    terms = [gradient * value for value in _winning_patch(samples, len(kernel), winner)]
    sums = fused_sums([*terms, gradient], axis=1)
    return by_samples, sums[:-1], sums[-1:], None


_trained_winning_response = jax.custom_vjp(_winning_response)
_trained_winning_response.defvjp(
    lambda *inputs: (_winning_response(*inputs), inputs), _winning_response_backward
)


def _convolve(x: Array, kernel: Array) -> Array:
    """One matrix product and a shifted sum: XLA's CPU convolutions are slow in loops and vmap."""
    products = jnp.matmul(x, jnp.concatenate(list(kernel), axis=1), precision="highest")
    by_tap = jnp.split(products, len(kernel), axis=1)
    return reduce(jnp.add, (jnp.pad(tap[k:], ((0, k), (0, 0))) for k, tap in enumerate(by_tap)))


def _moments(x: Array, weights: Array) -> tuple[Array, Array]:
    """Each feature's weighted mean and variance, in two passes for offset data."""
    mean = (x * weights[:, None]).sum(0)
    # The variance about any fixed centre is exact, and spares the backward pass a reduction.
    centre = without_gradient(mean)
    return mean, ((x - centre[None]) ** 2 * weights[:, None]).sum(0) - (mean - centre) ** 2


def _patch_moments(signal: Array, kernel: Array, weights: Array) -> tuple[Array, Array]:
    """The moments of a signal convolved with a (taps, features) kernel, without convolving."""
    # A patch is its first value and the steps from it: on smooth spectra the covariance of the
    # values themselves is so near singular that float32 loses the variance of a derivative.
    taps, shape = len(kernel), (short_factor(len(weights)), -1)
    first, *later = (signal[k : k + len(weights)].reshape(shape) for k in range(taps))
    centre = jnp.matmul(signal[: len(weights)], weights, precision="highest")
    patch = [first - centre, *(value - first for value in later)]
    rows, columns = np.tril_indices(taps)
    terms = patch + [patch[i] * patch[j] for i, j in zip(rows, columns, strict=True)]
    sums = fused_sums([term * weights.reshape(shape) for term in terms], axis=0)
    index = np.empty((taps, taps), int)
    index[rows, columns] = index[columns, rows] = np.arange(taps, len(terms))
    mean = sums[:taps, None]
    covariance = sums[index] - mean * mean.T
    kernel = kernel.at[0].set(kernel.sum(0))
    variance = (jnp.matmul(covariance, kernel, precision="highest") * kernel).sum(0)
    return (mean * kernel).sum(0) + centre * kernel[0], jnp.maximum(variance, 0)


def _winner(candidates: Callable[[], list[Array]], step: Step | None) -> Array:
    """Each window's first largest candidate that is positive and not dropped, or else -1."""

    def search(dropping: Step | None) -> Array:
        values = list(map(without_gradient, candidates()))
        best, winner = jnp.zeros_like(values[0]), jnp.full(values[0].shape, -1, jnp.int8)
        for at, value in enumerate(values):
            wins = value > best
            if dropping is not None:
                wins &= survivors(dropping, value.shape, at, len(values))
            best, winner = jnp.where(wins, value, best), jnp.where(wins, at, winner)
        return winner

    if step is None:
        return search(None)
    return shortcut(jnp.asarray(step.dropout) == 0, partial(search, None), partial(search, step))


def survivors(step: Step, shape: tuple[int, ...], at: int, pool: int) -> Array:
    """Which activations at one position of each pooling window survive dropout.

    A keyed hash of the index (MurmurHash3's finaliser) fuses into the pooling loop, whereas
    jax.random would take longer than the rest of the step.
    """
    words = jax.random.key_data(step.key)
    window, feature = (lax.broadcasted_iota(jnp.uint32, shape, axis) for axis in range(2))
    bits = (window * pool + at) * shape[1] + feature + words[0]
    bits = (bits ^ (bits >> 16) ^ words[1]) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits >= (jnp.asarray(step.dropout) * 2.0**32).astype(jnp.uint32)


def _choose(options: Sequence[Array], winner: Array) -> Array:
    chosen = options[0]
    for at, option in enumerate(options[1:], 1):
        chosen = jnp.where(winner == at, option, chosen)
    return chosen


@jax.custom_jvp
def _take(windows: Array, winner: Array) -> Array:
    return _choose([windows[:, at] for at in range(windows.shape[1])], winner)


@_take.defjvp
def _take_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    # A masked sum transposes into one select; slices would transpose into a pad for each.
    windows, winner = primals
    wins = winner[:, None] == lax.broadcasted_iota(jnp.int8, windows.shape, 1)
    return _take(windows, winner), jnp.where(wins, tangents[0], 0).sum(1)


def _rescaling(step: Step | None, like: Array) -> Array:
    """The factor that keeps an activation's mean unchanged by dropout."""
    return 1 / (1 - jnp.asarray(0 if step is None else step.dropout, like.dtype))
