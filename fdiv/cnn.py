"""The one-dimensional convolutional network of Li, Klein et al. (arXiv:2502.03755)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from fdiv.blocks import Block, InputBlock
from fdiv.network import Network, Step

FEATURES = (32, 16, 8)
_FEWEST_POSITIONS = 4
_LARGEST_UNSEEN_SHARE = 0.02


class Layout(NamedTuple):
    """The sizes that depend on a spectrum's length.

    Attributes:
        taps: the length of each convolution kernel.
        pool: the size and stride of each pooling window.
        padding: copies of the last channel appended to the spectrum.
        positions: the length of what reaches the linear layer.
    """

    taps: int
    pool: int
    padding: int
    positions: int


def choose_layout(channels: int) -> Layout:
    """The paper's kernel and pooling of 5, shrunk until four positions reach the linear layer.

    Pooling discards an incomplete last window. Where that would hide over 2% of the spectrum,
    padding completes the window instead.
    """
    for taps, pool in [(5, 5), (5, 4), (5, 3), (5, 2), (5, 1), (3, 1)]:
        stride = pool ** len(FEATURES)
        margin = (taps - 1) * sum(pool**depth for depth in range(len(FEATURES)))
        positions, unseen = divmod(channels - margin, stride)
        if positions < _FEWEST_POSITIONS:
            continue
        if unseen > _LARGEST_UNSEEN_SHARE * channels:
            return Layout(taps, pool, stride - unseen, positions + 1)
        return Layout(taps, pool, 0, positions)
    return Layout(taps=1, pool=1, padding=0, positions=channels)


class CNN(Network):
    """Three blocks of convolution, batch norm, ReLU, dropout and max-pooling, then a linear layer.

    Maps (batch, channels) spectra to (batch, outputs). Weights start uniform within
    1 / sqrt(fan-in), as in the paper's PyTorch network. It starts in evaluation mode. After
    ``train()`` it normalises by each batch and updates its running statistics, as Flax's layers do.

    Args:
        channels: the length of a spectrum.
        outputs: the number of targets.
        key: the random key for the initial weights.
        layout: by default, :func:`choose_layout` of ``channels``.
        dtype: of the weights and the arithmetic.

    Example:
        >>> network = CNN(6094, 9, key=jax.random.key(0))
        >>> network(jnp.ones((2, 6094))).shape
        (2, 9)
    """

    def __init__(
        self,
        channels: int,
        outputs: int,
        *,
        key: Array,
        layout: Layout | None = None,
        dtype: DTypeLike = jnp.float32,
    ) -> None:
        self.channels = channels
        self.use_running_average = True  # the attribute that train() and eval() set
        self.layout = layout = layout or choose_layout(channels)
        shapes: list[tuple[int, ...]] = [
            (layout.taps, *pair) for pair in zip((1, *FEATURES), FEATURES, strict=False)
        ]
        shapes.append((layout.positions * FEATURES[-1], outputs))
        first, *others, head = _initial_weights(key, tuple(shapes), dtype)
        self.blocks = nnx.List(
            [InputBlock(first, layout.pool), *(Block(kernel, layout.pool) for kernel in others)]
        )
        self.kernel = nnx.Param(head)
        self.bias = nnx.Param(jnp.zeros(outputs, dtype))

    def __call__(self, x: Array, step: Step | None = None) -> Array:
        if x.ndim != 2 or x.shape[1] != self.channels:
            raise ValueError(f"Expected spectra of shape (batch, {self.channels}), not {x.shape}.")
        taps, pool, padding, positions = self.layout
        batch, length = len(x), self.channels + padding
        finite = jnp.isfinite(x).all(1, keepdims=True)
        # Each spectrum is lengthened until no block's pooling windows straddle two.
        extra = padding + -length % pool ** len(FEATURES)
        x = jnp.pad(x.astype(self.kernel.dtype), ((0, 0), (0, extra)), mode="edge").reshape(-1, 1)
        rows = jnp.ones(batch, bool) if step is None else step.rows
        training = step is not None or not self.use_running_average
        for index, block in enumerate(self.blocks):
            length -= taps - 1
            real = rows[:, None] & (jnp.arange(len(x) // batch) < length)[None]
            weights = real.ravel().astype(x.dtype) / (rows.sum(dtype=x.dtype) * length)
            block_step = step and step._replace(key=jax.random.fold_in(step.key, index))
            x = block(x, weights if training else None, block_step)
            length //= pool
        flat = x.reshape(batch, -1)[:, : positions * FEATURES[-1]]
        outputs = jnp.matmul(flat, self.kernel[...], precision="highest") + self.bias[...][None]
        # NaN never wins a pooling window, so it would otherwise pass for a number.
        return jnp.where(finite, outputs, jnp.nan)


class CorrectingCNN(Network):
    """A :class:`CNN` that corrects another model's predictions, which follow each spectrum.

    Maps (batch, channels + outputs) to (batch, outputs). ``gain`` is the size of each correction.
    """

    def __init__(self, channels: int, outputs: int, *, key: Array, layout: Layout) -> None:
        self.cnn = CNN(channels, outputs, key=key, layout=layout)
        self.gain = nnx.Variable(jnp.ones(outputs, jnp.float32))

    def __call__(self, x: Array, step: Step | None = None) -> Array:
        spectra, predictions = jnp.split(x, [self.cnn.channels], axis=1)
        return predictions + self.gain[...][None] * self.cnn(spectra, step)


@jax.jit(static_argnums=(1, 2))
def _initial_weights(
    key: Array, shapes: tuple[tuple[int, ...], ...], dtype: DTypeLike
) -> list[Array]:
    # One draw for all layers, since each call of the generator is compiled separately.
    sizes = [math.prod(shape) for shape in shapes]
    draws = jax.random.uniform(key, (sum(sizes),), dtype, -1, 1)
    return [
        part.reshape(shape) / math.sqrt(math.prod(shape[:-1]))
        for part, shape in zip(jax.lax.split(draws, sizes), shapes, strict=True)
    ]
