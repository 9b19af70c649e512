"""Compiling once, with the XLA settings that suit the work on a CPU."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jax
import numpy as np

from fdiv.devices import on_cpu

# These suit long chains of elementwise work. Other backends ignore both.
_FAST_TO_RUN = {
    # By default XLA leaves half of each AVX-512 register unused.
    "xla_cpu_prefer_vector_width": 512,
    # Running operations side by side keeps more activations alive than the cache holds.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}
# These halve the time to compile, and may double the time to run.
_FAST_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}


@cache
def tuned_jit(function: Callable[..., Any], static_argnums: tuple[int, ...]) -> Callable[..., Any]:
    """The jitted function, which cannot be called from inside another jit."""
    return jax.jit(function, static_argnums=static_argnums, compiler_options=_known(_FAST_TO_RUN))


@cache
def quick_jit(
    function: Callable[..., Any], static_argnums: tuple[int, ...] = ()
) -> Callable[..., Any]:
    """Likewise, for a function that is run so little that compiling it takes longer."""
    return jax.jit(function, static_argnums=static_argnums, compiler_options=quick_options())


def quick_options() -> dict[str, Any]:
    return _known(_FAST_TO_COMPILE) if on_cpu() else {}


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


def _known(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if _is_known(name, value)}


@cache
def _is_known(name: str, value: Any) -> bool:
    """XLA retires options without notice, and a lost one should cost only speed."""
    try:
        jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
