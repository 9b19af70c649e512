"""A residual multilayer perceptron."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from fdiv.fusion import shortcut
from fdiv.network import Network, Step


class MLP(Network):
    """Maps (batch, features) to (batch, outputs) through blocks h + silu(silu(h) A + a) B + b.

    Args:
        features: the length of an input.
        outputs: the number of targets.
        key: the random key for the initial weights.
        width: the length of h.
        depth: the number of blocks.

    Example:
        >>> MLP(52, 6, key=jax.random.key(0))(jnp.ones((2, 52))).shape
        (2, 6)
    """

    def __init__(
        self, features: int, outputs: int, *, key: Array, width: int = 128, depth: int = 3
    ) -> None:
        # Small gains start each block near the identity, and the output near zero.
        layers = (
            (features, width, 1.0),
            *((width, width, gain) for _ in range(depth) for gain in (1.0, 0.3)),
            (width, outputs, 0.1),
        )
        kernels, biases = _initial_weights(key, layers)
        self.kernels = nnx.List(map(nnx.Param, kernels))
        self.biases = nnx.List(map(nnx.Param, biases))

    def __call__(self, x: Array, step: Step | None = None) -> Array:
        def layer(number: int, inputs: Array) -> Array:
            product = jnp.matmul(inputs, self.kernels[number][...], precision="highest")
            return product + self.biases[number][...][None]

        hidden = layer(0, x)
        for number in range(1, len(self.kernels) - 1, 2):
            inner = jax.nn.silu(layer(number, jax.nn.silu(hidden)))
            hidden += layer(number + 1, inner if step is None else _drop(inner, step, number))
        return layer(-1, jax.nn.silu(hidden))


def _drop(activations: Array, step: Step, layer: int) -> Array:
    rate = jnp.asarray(step.dropout, activations.dtype)

    def draw() -> Array:
        key = jax.random.fold_in(step.key, layer)
        kept = jax.random.uniform(key, activations.shape, rate.dtype) >= rate
        return kept.astype(rate.dtype) / (1 - rate)

    return activations * shortcut(rate == 0, lambda: jnp.ones_like(activations), draw)


@jax.jit(static_argnums=1)
def _initial_weights(
    key: Array, layers: tuple[tuple[int, int, float], ...]
) -> tuple[list[Array], list[Array]]:
    """From one draw, since each further one would add to the compilation."""
    draws = jax.random.normal(key, (sum(rows * columns for rows, columns, _ in layers),), "float32")
    kernels, start = [], 0
    for rows, columns, gain in layers:
        kernel = draws[start : (start := start + rows * columns)].reshape(rows, columns)
        kernels.append(kernel * (gain / rows**0.5))
    return kernels, [jnp.zeros(columns, "float32") for _, columns, _ in layers]
