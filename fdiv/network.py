"""What a network is told about the training step that calls it."""

from typing import NamedTuple

from flax import nnx
from jax import Array
from jax.typing import ArrayLike


class Step(NamedTuple):
    """One training step.

    Attributes:
        rows: (batch,) booleans, false for the rows that only pad a short batch.
        dropout: the share of activations to drop, in [0, 1).
        key: the step's random key.
    """

    rows: Array
    dropout: ArrayLike
    key: Array


class Network(nnx.Module):
    """A network that takes its dropout rate as a traced value and can ignore padding."""

    def __call__(self, x: Array, step: Step | None = None) -> Array:
        """Map a batch of inputs to outputs: in training if given a step, else for inference."""
        raise NotImplementedError
