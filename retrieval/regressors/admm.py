"""Linear support vector regression for many targets at once, by over-relaxed ADMM.

The residuals r = y - F w - b get a copy z, tied to them with a multiplier u and a penalty rho. The
step for w is then ridge regression, whose matrix F^T F + 1 / rho is the same for every target.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array, lax

from retrieval.regressors.rbf import LowRank, double_precision, pad_rows, product

_RELAXATION = 1.8
_STEPS_PER_ROUND = 20
# The penalty is changed, at the cost of a factorisation, when it is off by more than this factor.
_IMBALANCE = 4.0
_ROUNDING = 2e-6
# The factor only sets the direction of a step, so a margin for rounding costs no accuracy.
_MARGIN = 1e-5


class _Iterate(NamedTuple):
    weights: Array  # (targets, rank)
    intercept: Array  # (targets, 1)
    copy: Array  # (targets, rows), z
    multiplier: Array  # (targets, rows), u, which is the dual coefficient over rho
    steps: Array
    converged: Array


def solve(
    features: LowRank, labels: np.ndarray, price: float, epsilon: float, tol: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """(rank, targets) weights, (targets,) intercepts and the steps taken. NaN is no label."""
    gram, padded = features.gram(), jnp.asarray(pad_rows(labels, np.nan).T.astype(np.float32))
    weights, zeros = (np.zeros((len(padded), n), np.float32) for n in (len(gram), padded.shape[1]))
    state = _Iterate(*jax.device_put((weights, weights[:, :1], zeros, zeros, np.int32(0), False)))
    penalty, factor = price, None
    for start in range(0, max_iter, _STEPS_PER_ROUND):
        factor = _factor(gram, penalty) if factor is None else factor
        settings = np.array([price, epsilon, tol, penalty], np.float32)
        last = min(start + _STEPS_PER_ROUND, max_iter)
        state, sizes = _iterate(features.blocks, factor, padded, len(labels), settings, state, last)
        if state.converged:
            break
        # ADMM converges fastest when u is about as large as z, so the penalty is tuned to that.
        copies, multipliers = np.asarray(sizes)
        if (active := (multipliers > 0) & (copies > 0)).any():
            change = np.exp(np.log(multipliers[active] / copies[active]).mean())
            change = float(np.clip(change, 1e-2, 30 * price / penalty))
            if not 1 / _IMBALANCE < change < _IMBALANCE:
                penalty, factor = penalty * change, None
                state = state._replace(multiplier=state.multiplier / change)
    return np.asarray(state.weights, float).T, np.asarray(state.intercept)[:, 0], int(state.steps)


class _Factor(NamedTuple):
    """The upper Cholesky factor of the system, or else its inverse."""

    upper: Any = None
    inverse: Any = None

    def solve(self, rows: Array) -> Array:
        if self.inverse is None:
            return jax.scipy.linalg.cho_solve((self.upper, False), rows.T).T
        return product(product(rows, self.inverse), self.inverse.T)


def _factor(gram: np.ndarray | Array, penalty: float) -> _Factor:
    if not isinstance(gram, np.ndarray):
        with double_precision():
            return _Factor(inverse=_inverse_factor(gram, penalty))
    system = gram.copy()
    np.fill_diagonal(system, gram.diagonal() * (1 + _MARGIN) + 1 / penalty)
    upper = scipy.linalg.cholesky(system.T, overwrite_a=True, check_finite=False)
    return _Factor(upper=jnp.asarray(upper.astype(np.float32)))


@jax.jit
def _inverse_factor(gram: Array, penalty: float) -> Array:
    """For a GPU, where a triangular solve goes row by row and a product takes all at once."""
    upper = jnp.linalg.cholesky(gram + jnp.diag(gram.diagonal() * _MARGIN + 1 / penalty)).T
    return jax.scipy.linalg.solve_triangular(upper, jnp.eye(len(gram))).astype(jnp.float32)


@jax.jit
def _iterate(
    blocks: list[Array],
    factor: _Factor,
    labels: Array,
    rows: int,
    settings: Array,
    start: _Iterate,
    last: int,
) -> tuple[_Iterate, Array]:
    """Step until converged or ``last``. Also gives the (2, targets) sizes of z and u."""
    price, epsilon, tolerance, penalty = settings
    known, real = ~jnp.isnan(labels), (jnp.arange(labels.shape[1]) < rows)[None]
    labels, count = jnp.nan_to_num(labels), real.sum().astype(labels.dtype)

    def rms(values: Array) -> Array:
        return jnp.sqrt((values**2).sum(1) / count)

    def sizes(state: _Iterate) -> Array:
        return jnp.stack([rms(known * state.copy), rms(state.multiplier)])

    def step(old: _Iterate) -> _Iterate:
        parts = zip(blocks, jnp.split(old.weights, len(blocks), axis=1), strict=True)
        fitted = reduce(jnp.add, (product(block, weights.T) for block, weights in parts))
        residuals = real * (labels - old.intercept - fitted.T)
        gap = residuals - old.copy
        both = old.copy + old.multiplier + _RELAXATION * gap
        multiplier = known * jnp.sign(both) * jnp.clip(jnp.abs(both) - epsilon, 0, price / penalty)
        pull = residuals - both + 2 * multiplier
        slope = jnp.concatenate([product(pull, block) for block in blocks], axis=1)
        move = factor.solve(slope - old.weights / penalty)
        return _Iterate(
            old.weights + move,
            old.intercept + pull.sum(1, keepdims=True) / count,
            both - multiplier,
            multiplier,
            old.steps + 1,
            (rms(gap) < tolerance * sizes(old).min(0) + _ROUNDING).all(),
        )

    end = lax.while_loop(lambda state: ~state.converged & (state.steps < last), step, start)
    return end, sizes(end)
