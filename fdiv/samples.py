"""What every estimator of the divergence shares: its input check and its normalisation."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

_Array = TypeVar("_Array", jax.Array, np.ndarray)


def as_point_sets(x: _Array, y: _Array) -> tuple[_Array, _Array]:
    """Return both samples as (points, dimensions); a vector is a set of points on a line."""
    x, y = (sample[:, None] if sample.ndim == 1 else sample for sample in (x, y))
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1]:
        raise ValueError(
            f"x and y must be (points, dimensions) with the same dimensions, not {x.shape} and "
            f"{y.shape}. Use jax.vmap for a batch of sets."
        )
    if x.size == 0 or y.size == 0:
        raise ValueError(f"x and y each need at least one point, not {x.shape} and {y.shape}.")
    return x, y


def as_floats(*values: ArrayLike) -> list[jax.Array]:
    """In one type of at least 32 bits, since narrower sums overflow and unsigned ones wrap."""
    arrays = [jnp.asarray(value) for value in values]
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.promote_types(jnp.result_type(*arrays, float), jnp.float32)
    return [array.astype(dtype) for array in arrays]


def replicated(array: jax.Array) -> jax.Array:
    """Whole on every device, if it is sharded explicitly: each point meets all the others."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec()))


def divergence_from_cut(cut: ArrayLike, n_x: ArrayLike, n_y: ArrayLike) -> ArrayLike:
    """D = 1 - t / (2 a (1 - a) n), for t cut edges among n points of which a share a are in x."""
    return 1 - cut * (1 / n_x + 1 / n_y) / 2
