"""The one training loop: any Flax NNX network, any loss, strengths as traced values."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from fdiv.compiling import tuned_jit
from fdiv.devices import usable_devices
from fdiv.epochs import (
    Inputs,
    Loss,
    Optimizer,
    Recipe,
    Rows,
    Schedule,
    Score,
    run_epoch,
    start,
    variables,
)
from fdiv.losses import regression_loss, warn_if_idle

_Module = TypeVar("_Module", bound=nnx.Module)
_Data = tuple[ArrayLike, ArrayLike]
_SPLIT = PartitionSpec("networks")


class Job(NamedTuple):
    """One network to train, with the arguments of :func:`train` that may differ between many."""

    network: Any
    data: _Data
    key: Array
    strengths: Any = None
    validation: _Data | None = None


class Training(NamedTuple, Generic[_Module]):
    """A trained network and how it got there.

    Attributes:
        network: as it was after ``best_epoch``, in evaluation mode.
        best_epoch: counted from 0. The lowest validation score, or without validation the last.
        losses: (epochs,) mean training loss.
        scores: (epochs,) validation score; NaN without validation.
    """

    network: _Module
    best_epoch: int
    losses: np.ndarray
    scores: np.ndarray


def train(
    network: _Module,
    loss: Loss,
    data: _Data,
    *,
    key: Array,
    strengths: Any = None,
    validation: _Data | None = None,
    score: Score | None = None,
    epochs: int = 500,
    batch_size: int = 16,
    optimizer: Optimizer = optax.adadelta,
    learning_rate: float = 1.0,
    schedule: Schedule | None = None,
    averaging: float = 0.0,
    on_epoch: Callable[[int, float, float], None] | None = None,
) -> Training[_Module]:
    """Minimise a loss over shuffled batches and keep the best validation epoch.

    Every row is used once an epoch. The defaults are those of Li, Klein et al.

    Args:
        network: any NNX module. It is not modified.
        loss: ``loss(network, batch, strengths)``, a scalar that ignores padding rows.
        data: inputs and targets, rows first.
        key: the random key for shuffling and for ``batch.key``.
        strengths: any pytree of numbers for the loss. New values, like a new key or learning
            rate, reuse the compiled loop.
        validation: inputs and targets that choose the epoch to keep.
        score: ``score(network, batch)`` gives a mean to minimise and the count behind it.
            Needed with ``validation``.
        epochs: passes over the data.
        batch_size: rows a step.
        optimizer: maps the learning rate to an Optax transformation, as ``optax.adam`` does; or
            is a transformation itself, such as ``optax.adam(1e-3)``.
        learning_rate: passed to ``optimizer``, or else a factor of that transformation's steps.
        schedule: maps the share of the steps taken so far to a factor of the learning rate.
        averaging: if above 0, what is scored and kept is a moving average of the network over
            about this last share of the epochs so far, and not the network itself.
        on_epoch: called with each finished epoch's number, loss and score.

    Raises:
        FloatingPointError: if the loss or the score stops being finite.
    """

    def report(epoch: int, losses: np.ndarray, scores: np.ndarray) -> None:
        _check_finite(epoch, losses.item(), 0.0 if score is None else scores.item())
        if on_epoch is not None:
            on_epoch(epoch, losses.item(), scores.item())

    return train_many(
        [Job(network, data, key, strengths, validation)],
        loss,
        score=score,
        epochs=epochs,
        batch_size=batch_size,
        optimizer=optimizer,
        learning_rate=learning_rate,
        schedule=schedule,
        averaging=averaging,
        on_epoch=report,
    )[0]


def train_many(
    jobs: Sequence[Job],
    loss: Loss,
    *,
    score: Score | None = None,
    epochs: int = 500,
    batch_size: int = 16,
    optimizer: Optimizer = optax.adadelta,
    learning_rate: float = 1.0,
    schedule: Schedule | None = None,
    averaging: float = 0.0,
    on_epoch: Callable[[int, np.ndarray, np.ndarray], None] | None = None,
) -> list[Training]:
    """:func:`train` for networks of one shape, all at once: vmapped, and split over the devices.

    That suits an accelerator. A CPU is faster with one network on each core.
    ``on_epoch`` gets (jobs,) losses and scores. A network whose loss stops being finite raises
    nothing, and keeps its best epoch until then.
    """
    if epochs < 1 or batch_size < 1:
        raise ValueError(f"epochs and batch_size must be positive, not {epochs} and {batch_size}.")
    if any((job.validation is None) != (score is None) for job in jobs):
        raise ValueError("Give validation and score together, or neither.")
    if loss is regression_loss:
        for job in jobs:
            warn_if_idle(job.strengths, np.asarray(job.data[1]), batch_size)
    networks = [nnx.clone(job.network) for job in jobs]
    networks[0].train()
    training_graph = nnx.graphdef(networks[0])
    for network in networks:
        network.eval()
    rows = _padded([job.data for job in jobs])
    held_out = [None] * len(jobs) if score is None else _padded([job.validation for job in jobs])
    batch_size = min(batch_size, _power_of_two(max(int(part.size) for part in rows)))
    graphs = training_graph, nnx.graphdef(networks[0])
    recipe = Recipe(*graphs, loss, score, optimizer, schedule, batch_size)

    states = [start(*variables(network), optimizer, learning_rate) for network in networks]
    structure, given = jax.tree.structure(states[0]), []
    for job, job_rows, job_held_out in zip(jobs, rows, held_out, strict=True):
        numbers = job.strengths, learning_rate, averaging, epochs * -(-job_rows.size // batch_size)
        numbers = jax.tree.map(lambda value: np.asarray(value, float), numbers)
        given.append(Inputs._make([job_rows, job_held_out, *numbers, job.key]))
    layout = _Single() if len(jobs) == 1 else _Stacked(len(jobs))
    leaves, inputs = layout.join([jax.tree.leaves(state) for state in states]), layout.join(given)
    shufflers = [np.random.default_rng(np.asarray(jax.random.key_data(job.key))) for job in jobs]
    orders = np.zeros((len(jobs), len(rows[0].x)), np.int32)
    history = np.empty((epochs, len(jobs), 2))
    for epoch in range(epochs):
        for order, shuffler, job_rows in zip(orders, shufflers, rows, strict=True):
            order[: job_rows.size] = shuffler.permutation(int(job_rows.size))
        leaves, history[epoch] = layout.run_epoch(recipe, structure, leaves, inputs, orders, epoch)
        if on_epoch is not None:
            on_epoch(epoch, *history[epoch].T)

    results = []
    for number, (network, part) in enumerate(zip(networks, layout.split(leaves), strict=True)):
        state = jax.tree.unflatten(structure, part)
        nnx.update(network, *state.best)
        results.append(Training(network, int(state.best_epoch), *history[:, number].T))
    return results


class _Single:
    """One network, with no axis of networks to slow it."""

    def join(self, trees: list[Any]) -> Any:
        return jax.device_put(trees[0])

    def split(self, leaves: list[Array]) -> list[list[Array]]:
        return [leaves]

    def run_epoch(self, *arguments: Any) -> tuple[list[Array], Any]:
        *fixed, orders, epoch = arguments
        return tuned_jit(run_epoch, (0, 1))(*fixed, orders[0], epoch)


class _Stacked:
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

    def split(self, leaves: list[Array]) -> list[list[Array]]:
        leaves = jax.device_put(leaves, self.mesh.devices[0])
        return [list(own) for own in zip(*leaves, strict=True)][: self.count]

    def run_epoch(self, *arguments: Any) -> tuple[list[Array], Any]:
        recipe, structure, leaves, inputs, orders, epoch = arguments
        leaves, record = tuned_jit(_run_epochs, (0, 1, 2))(
            self.mesh, recipe, structure, leaves, inputs, orders[self.members], epoch
        )
        return leaves, np.asarray(record)[: self.count]


def _run_epochs(mesh: Mesh, recipe: Recipe, structure: Any, *arrays: Any) -> Any:
    """Each device vmaps over its own networks, and needs nothing from the others."""
    each = jax.vmap(partial(run_epoch, recipe, structure), (0, 0, 0, None))
    parts = (_SPLIT, _SPLIT, _SPLIT, PartitionSpec())
    return jax.shard_map(each, mesh=mesh, in_specs=parts, out_specs=_SPLIT, check_vma=False)(
        *arrays
    )


def _check_finite(epoch: int, loss: float, score: float) -> None:
    if not np.isfinite([loss, score]).all():
        what = "validation score" if np.isfinite(loss) else "training loss"
        raise FloatingPointError(
            f"The {what} is not finite in epoch {epoch + 1}. Lower the learning rate or the "
            "regularisers' strengths, and check that the data are finite and standardised."
        )


def _padded(data: Sequence[Any]) -> list[Rows]:
    """All padded to one round size, so that data sets of similar sizes share a compilation."""
    pairs = [(np.asarray(x), np.asarray(y)) for x, y in data]
    for x, y in pairs:
        if len(x) != len(y) or len(x) == 0:
            raise ValueError(f"Inputs and targets need the same rows, not {len(x)} and {len(y)}.")
    spare = min(1024, 2**23 // pairs[0][0][0].size) if len(pairs) == 1 else 0
    capacity = max(spare, *(_power_of_two(len(x)) for x, _ in pairs))

    def pad(array: np.ndarray) -> Any:
        padded = np.zeros((capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded

    return [Rows(pad(x), pad(y), np.array(len(x), np.int32)) for x, y in pairs]


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
