"""One epoch of training, as a pure function that can be compiled and vmapped."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array, lax


class Batch(NamedTuple):
    """What a loss sees of the data.

    Attributes:
        x: inputs, batch first.
        y: targets, batch first.
        rows: (batch,) booleans. A short batch is filled with repeats of its own rows, marked
            false, so that one compiled step serves all batches.
        key: a random key for this step.
    """

    x: Array
    y: Array
    rows: Array
    key: Array


Metrics = dict[str, Array]
Loss = Callable[[Any, Batch, Any], Array | tuple[Array, Metrics]]
Score = Callable[[Any, Batch], tuple[Array, Array]]
Optimizer: TypeAlias = Callable[[Any], optax.GradientTransformation] | optax.GradientTransformation
Schedule = Callable[[Array], Array]


class Recipe(NamedTuple):
    """Everything whose change needs a new compilation."""

    training_graph: nnx.GraphDef
    evaluation_graph: nnx.GraphDef
    loss: Loss
    score: Score | None
    optimizer: Optimizer
    schedule: Schedule | None
    batch_size: int


class State(NamedTuple):
    parameters: Any
    buffers: Any  # all that is not learned by gradient, such as batch-norm statistics
    optimizer: Any
    steps: Array
    average: tuple[Any, Any]  # of the parameters and buffers, over epochs
    best: tuple[Any, Any]  # the average after the best epoch
    best_epoch: Array
    best_score: Array


class Rows(NamedTuple):
    """A data set padded to a round size, so that the folds of a table share a compilation."""

    x: Array
    y: Array
    size: Any


class Inputs(NamedTuple):
    """What one network's training is given, and which stays the same in every epoch."""

    rows: Rows
    held_out: Rows | None
    strengths: Any
    learning_rate: Array
    averaging: Array
    all_steps: Array
    key: Array


def variables(network: nnx.Module) -> tuple[Any, ...]:
    """The network's parameters, and the rest of its state."""
    return nnx.state(network, nnx.Param, ...)


def _at_rate(optimizer: Optimizer, rate: Any) -> optax.GradientTransformation:
    if isinstance(optimizer, optax.GradientTransformation):
        return optax.chain(optimizer, optax.scale(rate))
    return optimizer(rate)


@jax.jit(static_argnums=2)
def start(parameters: Any, buffers: Any, optimizer: Optimizer, learning_rate: float) -> State:
    fresh, both = _at_rate(optimizer, learning_rate).init(parameters), (parameters, buffers)
    zero = jnp.zeros((), jnp.int32)
    return State(*both, fresh, zero, both, both, zero, jnp.zeros(()) + jnp.inf)


def run_epoch(
    recipe: Recipe, structure: Any, leaves: list[Array], inputs: Inputs, order: Array, epoch: Array
) -> tuple[list[Array], tuple[Array, Array, Metrics]]:
    """One pass over the rows in the given order: the new state, and its loss, score and metrics.

    The state comes as ``leaves``, since plain lists cross the jit boundary far faster than NNX's
    own containers.
    """
    key = jax.random.fold_in(inputs.key, epoch)

    def objective(parameters: Any, buffers: Any, batch: Batch) -> tuple[Array, Any]:
        network = nnx.merge(recipe.training_graph, parameters, buffers, copy=True)
        found = recipe.loss(network, batch, inputs.strengths)
        loss, metrics = found if isinstance(found, tuple) else (found, {})
        return loss, (metrics, variables(network)[1])

    def learn(carry: tuple[Any, ...], batch: Batch) -> tuple[tuple[Any, ...], Any]:
        parameters, buffers, moments, steps = carry
        (loss, (metrics, buffers)), gradient = jax.value_and_grad(objective, has_aux=True)(
            parameters, buffers, batch
        )
        done = steps.astype(float) / inputs.all_steps
        factor = 1 if recipe.schedule is None else recipe.schedule(done)
        optimizer = _at_rate(recipe.optimizer, inputs.learning_rate * factor)
        with jax.numpy_dtype_promotion("standard"):  # Optax's Muon fails under "strict".
            updates, moments = optimizer.update(gradient, moments, parameters)
        parameters = optax.apply_updates(parameters, updates)
        rows = batch.rows.sum()
        counts = {name: jnp.where(jnp.isnan(value), 0, rows) for name, value in metrics.items()}
        return (parameters, buffers, moments, steps + 1), ((loss, metrics), (rows, counts))

    old = structure.unflatten(leaves)
    learned, (loss, metrics) = _sweep(learn, old[:4], inputs.rows, order, recipe.batch_size, key)
    # The old average counts for more as the epochs pass, so that it spans a fixed share of them.
    memory = 1 - 1 / (1 + inputs.averaging * epoch)

    def blend(new: Array, old: Array) -> Array:
        is_float = jnp.issubdtype(new.dtype, jnp.floating)
        return new + memory.astype(new.dtype) * (old - new) if is_float else new

    average = jax.tree.map(blend, learned[:2], old.average)
    score, improves = jnp.full_like(loss, jnp.nan), jnp.isfinite(loss)
    if inputs.held_out is not None and (scorer := recipe.score) is not None:

        def evaluate(_: None, batch: Batch) -> tuple[None, tuple[Array, Array]]:
            network = nnx.merge(recipe.evaluation_graph, *average, copy=True)
            return None, scorer(network, batch)

        in_order = jnp.arange(len(inputs.held_out.x))
        _, score = _sweep(evaluate, None, inputs.held_out, in_order, recipe.batch_size, key)
        improves &= score <= old.best_score
    best = jax.tree.map(
        lambda new, kept: lax.select(improves, new, kept),
        (average, jnp.asarray(epoch, jnp.int32), score.astype(old.best_score.dtype)),
        (old.best, old.best_epoch, old.best_score),
    )
    return jax.tree.leaves((*learned, average, *best)), (loss, score, metrics)


def _sweep(
    visit: Callable[[Any, Batch], tuple[Any, tuple[Any, Any]]],
    state: Any,
    rows: Rows,
    order: Array,
    batch_size: int,
    key: Array,
) -> tuple[Any, Any]:
    """Carry a state through the batches, and pool the (means, counts) that each visit returns."""
    slots = jnp.arange(batch_size)

    @jax.jit  # so that finding the results' structure and running the loop share one trace
    def step(index: Array, state: Any) -> tuple[Any, Any]:
        first = index * batch_size
        left = rows.size - first
        chosen = order[first + slots % left]
        batch = Batch(rows.x[chosen], rows.y[chosen], slots < left, jax.random.fold_in(key, index))
        state, pooled = visit(state, batch)
        means, counts = jax.tree.map(lambda value: jnp.asarray(value, float), pooled)
        sums = jax.tree.map(lambda m, count: jnp.where(count > 0, m * count, 0), means, counts)
        return state, (sums, counts)

    def body(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, terms = step(index, carry[0])
        return state, jax.tree.map(jnp.add, carry[1], terms)

    first = jnp.zeros((), rows.size.dtype)
    zeros = jax.tree.map(lambda s: jnp.zeros(s.shape), jax.eval_shape(step, first, state)[1])
    state, totals = lax.fori_loop(first, -(-rows.size // batch_size), body, (state, zeros))
    return state, jax.tree.map(jnp.divide, *totals)
