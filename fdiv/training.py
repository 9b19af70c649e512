"""The one training loop: any Flax NNX network, any loss, strengths as traced values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
import optax
from flax import nnx
from jax import Array
from numpy.typing import ArrayLike

from fdiv import checkpoints
from fdiv.epochs import (
    Inputs,
    Loss,
    Optimizer,
    Recipe,
    Rows,
    Schedule,
    Score,
    State,
    start,
    variables,
)
from fdiv.losses import regression_loss, regression_terms, warn_if_idle
from fdiv.placement import Single, Stacked

_Module = TypeVar("_Module", bound=nnx.Module)
_Data = tuple[ArrayLike, ArrayLike]


class Job(NamedTuple):
    """One network to train, with the arguments of :func:`train` that may differ between many."""

    network: Any
    data: _Data
    key: Array
    strengths: Any = None
    validation: _Data | None = None
    resume: "Training | Mapping[str, Any] | None" = None


class Training(NamedTuple, Generic[_Module]):
    """A trained network and how it got there.

    Attributes:
        network: as it was after ``best_epoch``, in evaluation mode.
        best_epoch: counted from 0. The lowest validation score, or without validation the last.
        losses: (epochs,) mean training loss.
        scores: (epochs,) validation score; NaN without validation.
        metrics: by name, the (epochs,) means of what the loss logs. :func:`fdiv.regression_loss`
            logs ``squared_error`` and ``divergence``.
        checkpoint: the curves and the state after the last epoch, the optimiser's included, as
            named NumPy arrays.
    """

    network: _Module
    best_epoch: int
    losses: np.ndarray
    scores: np.ndarray
    metrics: dict[str, np.ndarray]
    checkpoint: dict[str, np.ndarray]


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
    callback: Callable[[Training[_Module]], bool | None] | None = None,
    resume: Training[_Module] | Mapping[str, Any] | None = None,
) -> Training[_Module]:
    """Minimise a loss over shuffled batches and keep the best validation epoch.

    Every row is used once an epoch. The defaults are those of Li, Klein et al.

    Args:
        network: any NNX module. It is not modified.
        loss: ``loss(network, batch, strengths)``, a scalar that ignores padding rows; or that and
            a dict of scalars to log, in which NaN leaves a batch out of the epoch's mean.
        data: inputs and targets, rows first.
        key: the random key for shuffling and for ``batch.key``.
        strengths: any pytree of numbers for the loss. New values, like a new key or learning
            rate, reuse the compiled loop.
        validation: inputs and targets that choose the epoch to keep.
        score: ``score(network, batch)`` gives a mean to minimise and the count behind it.
            Needed with ``validation``.
        epochs: passes over the data, counting those before ``resume``.
        batch_size: rows a step.
        optimizer: maps the learning rate to an Optax transformation, as ``optax.adam`` does; or
            is a transformation itself, such as ``optax.adam(1e-3)``.
        learning_rate: passed to ``optimizer``, or else a factor of that transformation's steps.
        schedule: maps the share of the steps taken so far to a factor of the learning rate.
        averaging: if above 0, what is scored and kept is a moving average of the network over
            about this last share of the epochs so far, and not the network itself.
        on_epoch: called with each finished epoch's number, loss and score.
        callback: called with the result so far after each epoch. Returning true stops training.
        resume: an earlier result, or its ``checkpoint``, to go on from. With the same other
            arguments, the outcome is that of training that never stopped.

    Raises:
        FloatingPointError: if the loss or the score stops being finite.
    """

    def report(epoch: int, losses: np.ndarray, scores: np.ndarray) -> None:
        _check_finite(epoch, losses.item(), 0.0 if score is None else scores.item())
        if on_epoch is not None:
            on_epoch(epoch, losses.item(), scores.item())

    return train_many(
        [Job(network, data, key, strengths, validation, resume)],
        loss,
        score=score,
        epochs=epochs,
        batch_size=batch_size,
        optimizer=optimizer,
        learning_rate=learning_rate,
        schedule=schedule,
        averaging=averaging,
        on_epoch=report,
        callback=None if callback is None else lambda results: callback(results[0]),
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
    callback: Callable[[list[Training]], bool | None] | None = None,
) -> list[Training]:
    """:func:`train` for networks of one shape, all at once: vmapped, and split over the devices.

    That suits an accelerator. A CPU is faster with one network on each core.
    ``on_epoch`` gets (jobs,) losses and scores, and ``callback`` a list of results. A network
    whose loss stops being finite raises nothing, and keeps its best epoch until then.
    """
    if epochs < 1 or batch_size < 1:
        raise ValueError(f"epochs and batch_size must be positive, not {epochs} and {batch_size}.")
    if any((job.validation is None) != (score is None) for job in jobs):
        raise ValueError("Give validation and score together, or neither.")
    loss = regression_terms if loss is regression_loss else loss
    if loss is regression_terms:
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
    starts, histories = zip(*map(_starting_point, jobs, states), strict=True)
    if len(done := {len(history) for history in histories}) > 1:
        raise ValueError(f"Jobs must resume from one epoch, not from {sorted(done)}.")
    placement = Single() if len(jobs) == 1 else Stacked(len(jobs))
    leaves, inputs = placement.join(list(starts)), placement.join(given)

    def results() -> list[Training]:
        parts = placement.split([checkpoints.plain(leaf) for leaf in leaves])
        return list(map(partial(_result, states[0]), networks, parts, histories))

    shufflers = [np.random.default_rng(np.asarray(jax.random.key_data(job.key))) for job in jobs]
    orders = np.zeros((len(jobs), len(rows[0].x)), np.int32)
    for epoch in range(epochs):
        for order, shuffler, job_rows in zip(orders, shufflers, rows, strict=True):
            order[: job_rows.size] = shuffler.permutation(int(job_rows.size))
        if epoch < len(histories[0]):  # Its order is drawn even so, to keep the later ones.
            continue
        leaves, records = placement.run_epoch(recipe, structure, leaves, inputs, orders, epoch)
        for history, record in zip(histories, placement.split(records), strict=True):
            history.append(record)
        if on_epoch is not None:
            on_epoch(epoch, *np.array([history[-1][:2] for history in histories], float).T)
        if callback is not None and callback(results()):
            break
    return results()


def _starting_point(job: Job, fresh: State) -> tuple[list[Any], list[checkpoints.Record]]:
    if job.resume is None:
        return jax.tree.leaves(fresh), []
    given = job.resume
    return checkpoints.restored(given.checkpoint if isinstance(given, Training) else given, fresh)


def _result(
    fresh: State, network: nnx.Module, arrays: list[np.ndarray], history: list[checkpoints.Record]
) -> Training:
    templates, structure = jax.tree.flatten(fresh)
    state = jax.tree.unflatten(structure, map(checkpoints.like, templates, arrays))
    network = nnx.clone(network)
    nnx.update(network, *jax.device_put(state.best))
    curves = checkpoints.curves(history)
    return Training(
        network,
        int(state.best_epoch),
        curves["losses"],
        curves["scores"],
        checkpoints.metrics_of(curves),
        dict(zip(checkpoints.leaf_names(fresh), arrays, strict=True)) | curves,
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
