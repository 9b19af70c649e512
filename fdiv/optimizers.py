"""Optimisers and a schedule. Equal settings give the same function, so a loop is compiled once."""

from functools import cache, partial

import jax.numpy as jnp
import optax
from jax import Array

from fdiv.epochs import Optimizer


@cache
def adamw(weight_decay: float) -> Optimizer:
    return partial(optax.adamw, b2=0.99, weight_decay=weight_decay)


@cache
def muon(weight_decay: float) -> Optimizer:
    return partial(optax.contrib.muon, weight_decay=weight_decay, consistent_rms=0.2)


def rise_and_fall(done: Array) -> Array:
    """A schedule that warms up and then falls linearly to zero."""
    return jnp.minimum(0.01 + done / 0.03, 1 - done)
