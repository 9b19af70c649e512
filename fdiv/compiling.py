"""Compiling once, with the XLA settings that suit long chains of elementwise work on a CPU."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np

# Other backends ignore both.
_OPTIONS = {
    # By default XLA leaves half of each AVX-512 register unused.
    "xla_cpu_prefer_vector_width": 512,
    # Running operations side by side keeps more activations alive than the cache holds.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


@cache
def tuned_jit(function: Callable[..., Any], static_argnums: tuple[int, ...]) -> Callable[..., Any]:
    """The jitted function, which cannot be called from inside another jit."""
    options = {name: value for name, value in _OPTIONS.items() if _is_known(name, value)}
    return jax.jit(function, static_argnums=static_argnums, compiler_options=options)


def map_blocks(function: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """Apply a jitted function to a pytree of rows in blocks of one size, so it compiles once.

    The last block is filled with repeats of its own rows. The results are NumPy arrays.
    """
    leaves, structure = jax.tree.flatten(rows)
    count = len(leaves[0])
    results = []
    for start in range(0, count, size):
        block = [np.resize(leaf[start : start + size], (size, *leaf.shape[1:])) for leaf in leaves]
        results.append(function(jax.tree.unflatten(structure, block)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


@cache
def _is_known(name: str, value: Any) -> bool:
    """XLA retires options without notice, and a lost one should cost only speed."""
    try:
        jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
