"""Where the networks in training live: one alone, or many stacked and split over the devices."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from fdiv.compiling import tuned_jit
from fdiv.devices import usable_devices
from fdiv.epochs import Recipe, run_epoch

_SPLIT = PartitionSpec("networks")


class Single:
    """One network, with no axis of networks to slow it."""

    def join(self, trees: list[Any]) -> Any:
        return jax.device_put(trees[0])

    def split(self, tree: Any) -> list[Any]:
        """Each network's part, as NumPy arrays."""
        return [jax.device_get(tree)]

    def run_epoch(self, *arguments: Any) -> tuple[list[Array], Any]:
        *fixed, orders, epoch = arguments
        return tuned_jit(run_epoch, (0, 1))(*fixed, orders[0], epoch)


class Stacked:
    """Networks along a first axis, padded with repeats so that each device has as many."""

    def __init__(self, count: int) -> None:
        devices = usable_devices()[:count]
        self.count, self.mesh = count, Mesh(devices, ("networks",))
        self.members = np.arange(count + -count % len(devices)) % count

    def join(self, trees: list[Any]) -> Any:
        def stack(*parts: Any) -> Array:
            is_key = jax.dtypes.issubdtype(parts[0].dtype, jax.dtypes.prng_key)
            joined = (jax.numpy if is_key else np).stack([parts[n] for n in self.members])
            return jax.device_put(joined, NamedSharding(self.mesh, _SPLIT))

        return jax.tree.map(stack, *trees)

    def split(self, tree: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(jax.device_get(tree))
        return [jax.tree.unflatten(structure, [a[n] for a in leaves]) for n in range(self.count)]

    def run_epoch(self, *arguments: Any) -> tuple[list[Array], Any]:
        recipe, structure, leaves, inputs, orders, epoch = arguments
        return tuned_jit(_run_epochs, (0, 1, 2))(
            self.mesh, recipe, structure, leaves, inputs, orders[self.members], epoch
        )


def _run_epochs(mesh: Mesh, recipe: Recipe, structure: Any, *arrays: Any) -> Any:
    """Each device vmaps over its own networks, and needs nothing from the others."""
    each = jax.vmap(partial(run_epoch, recipe, structure), (0, 0, 0, None))
    parts = (_SPLIT, _SPLIT, _SPLIT, PartitionSpec())
    return jax.shard_map(each, mesh=mesh, in_specs=parts, out_specs=_SPLIT, check_vma=False)(
        *arrays
    )
