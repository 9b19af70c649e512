"""A conditional density that can be both evaluated and drawn from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array, lax
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm

from fdiv.mlp import MLP


class _Head(NamedTuple):
    """What gives one coordinate's mixture. Stacked, each field has the coordinates first."""

    number: Array
    context: Array  # (..., hidden)
    first: Array
    second: Array
    last: Array
    bias: Array


class AutoregressiveMixture(nnx.Module):
    r"""A density of points given a context, as a chain of one-dimensional Gaussian mixtures.

    .. math::
        q(z \mid c) = \prod_d \sum_k \pi_{dk} N(z_d; \mu_{dk}, \sigma_{dk}^2)

    Each mixture is a perceptron's function of :math:`z_1 \dots z_{d-1}` and of an :class:`MLP`
    of the context, which is computed once however many points are drawn. It starts near the
    standard normal.

    Args:
        features: the length of a context.
        dimensions: of a point.
        key: the random key for the initial weights.
        width: of the MLP.
        depth: its number of blocks.
        hidden: the width of each coordinate's perceptron.
        components: of each mixture.

    Example:
        >>> density = AutoregressiveMixture(3, 2, key=jax.random.key(0), width=8, hidden=4)
        >>> embedding = density.embed(jnp.ones((1, 3)))
        >>> points, log_densities = density.sample(jax.random.key(1), embedding, 5)
        >>> points.shape, log_densities.shape
        ((5, 2), (5,))
    """

    def __init__(
        self,
        features: int,
        dimensions: int,
        *,
        key: Array,
        width: int = 192,
        depth: int = 3,
        hidden: int = 64,
        components: int = 6,
    ) -> None:
        body_key, *keys = jax.random.split(key, 4)
        self.body = MLP(features, dimensions * hidden, key=body_key, width=width, depth=depth)
        shapes = (2 * dimensions, hidden, 1.0), (hidden, hidden, 1.0), (hidden, 3 * components, 0.1)
        self.first, self.second, self.last = (
            nnx.Param(gain / rows**0.5 * jax.random.normal(own, (dimensions, rows, columns), "f4"))
            for own, (rows, columns, gain) in zip(keys, shapes, strict=True)
        )
        starts = jnp.zeros((3, components)).at[1].set(jnp.linspace(-1, 1, components))
        self.bias = nnx.Param(
            jnp.tile(starts.at[2].set(-0.3).astype("f4").ravel(), (dimensions, 1))
        )

    def embed(self, contexts: Array) -> Array:
        """(dimensions, rows, hidden) all that each coordinate's perceptron is told of contexts."""
        return self.body(contexts).reshape(len(contexts), len(self.bias[...]), -1).swapaxes(0, 1)

    def log_density(self, points: Array, embedding: Array) -> Array:
        """(rows,) for (rows, dimensions) points, and the embedding of as many contexts or one."""

        def one(head: _Head, values: Array) -> Array:
            return _log_density(_mixture(head, points), values)

        return jax.vmap(one)(self._heads(embedding), points.T).sum(0)

    def sample(self, key: Array, embedding: Array, count: int) -> tuple[Array, Array]:
        """(count, dimensions) points for one context, and their (count,) log densities."""
        heads, (choosing, moving) = self._heads(embedding), jax.random.split(key)
        shape = len(heads.number), count

        def draw(points: Array, own: tuple[_Head, Array, Array]) -> tuple[Array, Array]:
            head, choice, noise = own
            log_weights, means, scales = mixture = _mixture(head, points)
            chosen = (jnp.exp(log_weights[:, :-1]).cumsum(1) < choice[:, None]).sum(
                1, keepdims=True
            )
            values = jnp.take_along_axis(means + scales * noise[:, None], chosen, 1)[:, 0]
            return points.at[:, head.number].set(values), _log_density(mixture, values)

        randomness = (
            jax.random.uniform(choosing, shape, "f4"),
            jax.random.normal(moving, shape, "f4"),
        )
        points, terms = lax.scan(draw, jnp.zeros(shape[::-1], "f4"), (heads, *randomness))
        return points, terms.sum(0)

    def _heads(self, embedding: Array) -> _Head:
        weights = self.first[...], self.second[...], self.last[...], self.bias[...]
        return _Head(jnp.arange(len(embedding)), embedding, *weights)


def _mixture(head: _Head, points: Array) -> tuple[Array, Array, Array]:
    """(rows, components) log weights, means and scales, from the coordinates before the head's."""
    earlier = jnp.tile(jnp.arange(points.shape[1]) < head.number, 2)
    # For a point in probit space, the second half is near the uniform variable behind it.
    inputs = jnp.concatenate([points, 2 * jnp.tanh(0.85 * points)], axis=1)
    first = jnp.where(earlier[:, None], head.first, 0)
    hidden = head.context + jnp.matmul(inputs, first, precision="highest")
    hidden += jax.nn.silu(jnp.matmul(jax.nn.silu(hidden), head.second, precision="highest"))
    outputs = jnp.matmul(hidden, head.last, precision="highest") + head.bias[None]
    logits, means, log_scales = jnp.split(outputs, 3, axis=1)
    return jax.nn.log_softmax(logits), means, jnp.exp(log_scales.clip(-7, 1))


def _log_density(mixture: tuple[Array, Array, Array], values: Array) -> Array:
    log_weights, means, scales = mixture
    return logsumexp(log_weights + norm.logpdf(values[:, None], means, scales), axis=1)
