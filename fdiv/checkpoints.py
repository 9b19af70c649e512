"""All that training needs to go on, as named NumPy arrays that ``numpy.savez`` can store."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from fdiv.epochs import State

# An epoch's loss, score and metrics.
Record = tuple[Any, Any, dict[str, Any]]
_METRIC = "metrics/"


def plain(leaf: Array) -> Array:
    """A random key as its integers, and any other array as it is."""
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def like(template: Array, values: Any) -> Any:
    """The inverse of :func:`plain`."""
    if _is_key(template):
        return jax.random.wrap_key_data(values, impl=jax.random.key_impl(template))
    return values.view(template.dtype)  # NumPy's files forget the name of bfloat16.


def leaf_names(state: State) -> list[str]:
    paths = (path for path, _ in jax.tree.leaves_with_path(state))
    return [jax.tree_util.keystr(path, simple=True, separator="/") for path in paths]


def curves(history: list[Record]) -> dict[str, np.ndarray]:
    losses, scores, metrics = zip(*history, strict=True)
    named = {_METRIC + name: [one[name] for one in metrics] for name in metrics[0]}
    named |= {"losses": list(losses), "scores": list(scores)}
    return {name: np.array(values, float) for name, values in named.items()}


def metrics_of(checkpoint: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {n.removeprefix(_METRIC): checkpoint[n] for n in checkpoint if n.startswith(_METRIC)}


def restored(checkpoint: Mapping[str, Any], fresh: State) -> tuple[list[Any], list[Record]]:
    """The leaves of the state, which must be shaped like a fresh one, and the epochs so far."""
    names, metrics = leaf_names(fresh), metrics_of(checkpoint)
    stored = {name for name in checkpoint if not name.startswith(_METRIC)}
    leaves, wrong = [], sorted(stored ^ {*names, "losses", "scores"})
    for name, leaf in zip(names, jax.tree.leaves(fresh), strict=True) if not wrong else ():
        values, wanted = np.asarray(checkpoint[name]), plain(leaf)
        if (values.shape, values.itemsize) == (wanted.shape, wanted.dtype.itemsize):
            leaves.append(like(leaf, values))
        else:
            wrong.append(name)
    if wrong:
        raise ValueError(
            f"The checkpoint is not from this network and optimizer: they differ in '{wrong[0]}'."
        )
    pairs = enumerate(zip(checkpoint["losses"], checkpoint["scores"], strict=True))
    return leaves, [(*pair, {name: m[n] for name, m in metrics.items()}) for n, pair in pairs]


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
