"""Ways to steer XLA's compiler, each of which leaves the result as it is."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def stored(array: Array) -> Array:
    """The array, computed once, where XLA would compute it again inside each loop that reads it.

    The CPU compiler drops ``lax.optimization_barrier`` before it fuses loops, but never fuses
    across a branch. The other branch is taken only by an array that is NaN already.
    """
    return lax.platform_dependent(
        cpu=lambda: lax.cond(jnp.isnan(array.ravel()[0]), lambda: array * jnp.nan, lambda: array),
        default=lambda: array,
    )


def shortcut(applies: Array, quick: Callable[[], Array], general: Callable[[], Array]) -> Array:
    """``general()``, or on a CPU ``quick()`` where that applies.

    A GPU waits for the host at every branch, which takes longer than the work that it saves.
    """
    return lax.platform_dependent(cpu=lambda: lax.cond(applies, quick, general), default=general)


@jax.custom_vjp
def with_stored_gradient(array: Array) -> Array:
    """The array, with :func:`stored` applied to its gradient."""
    return array


with_stored_gradient.defvjp(lambda array: (array, None), lambda _, gradient: (stored(gradient),))


@jax.custom_jvp
def without_gradient(array: Array) -> Array:
    """Like ``lax.stop_gradient``, which chex's gradient check replaces by an array of ones."""
    return array


without_gradient.defjvps(lambda _, array, __: jnp.zeros_like(array))


def short_factor(size: int) -> int:
    """A length for the axis of :func:`fused_sums` that divides ``size``."""
    return next(factor for factor in (4, 5, 3, 2, 1) if size % factor == 0)


def fused_sums(terms: Sequence[Array], axis: int) -> Array:
    """Each term summed over its first two axes, stacked, in one loop that stores none of them.

    That loop sums over ``axis``, which XLA vectorises only if it is short and not the last.
    """
    zeros = [np.zeros((), term.dtype) for term in terms]
    parts = lax.reduce(list(terms), zeros, lambda a, b: jax.tree.map(lax.add, a, b), (axis,))
    return lax.platform_dependent(
        cpu=lambda: jnp.stack([part.sum(0) for part in parts]),
        default=lambda: jnp.stack(parts).sum(1),  # A GPU would launch a kernel for each sum.
    )
