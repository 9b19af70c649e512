"""The kernel exp(-gamma |a - b|^2): exactly, and as low-rank features for large tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.metrics.pairwise import euclidean_distances

from fdiv.compiling import map_blocks
from fdiv.devices import rows_per_call, usable_devices

_VALUES_PER_PREDICTION = 2**20
# NumPy takes about as long for this many kernels as a GPU takes to compile them.
_FEWEST_KERNELS_FOR_A_GPU = 2**26
_BLOCK = 512
_MOST_FEATURE_BYTES = 2**31
# An eigenvalue of the pivots' kernel matrix that is smaller than this is rounding error.
_SMALLEST_EIGENVALUE = 1e-10

product = partial(jnp.matmul, precision="highest")


@contextmanager
def double_precision() -> Iterator[None]:
    """Let JAX use float64. A TPU only emulates it, so the CPU acts if JAX_PLATFORMS allows."""
    on_cpu = jax.default_backend() == "tpu" and "cpu" in (
        jax.config.values["jax_platforms"] or "cpu"
    )
    with jax.enable_x64(True), jax.default_device("cpu" if on_cpu else jax.default_device.value):
        yield


def on_gpu() -> bool:
    """Only a GPU is faster in float64 than the host's own linear algebra."""
    return usable_devices()[0].platform == "gpu"


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Both are shifted to a point of b, since |a|^2 - 2 a.b + |b|^2 loses digits to a large offset.
    return euclidean_distances(a - b[0], b - b[0], squared=True)


def kernel_sum(
    spectra: np.ndarray, centres: np.ndarray, gamma: float, coefficients: np.ndarray
) -> np.ndarray:
    """(rows, targets): the kernels to the centres, times (centres, targets) coefficients."""
    if len(centres) == 0:
        return np.zeros((len(spectra), coefficients.shape[1]))
    spectra, centres = spectra - centres[0], centres - centres[0]
    right = np.column_stack([2 * centres, -(centres**2).sum(1), -np.ones(len(centres))]).T * gamma
    left = np.column_stack([spectra, np.ones(len(spectra)), (spectra**2).sum(1)])
    if len(left) * len(centres) >= _FEWEST_KERNELS_FOR_A_GPU and on_gpu():
        size = rows_per_call(16 * len(centres), cpu=1, most=8192)
        with double_precision():
            summed = partial(_weighted_kernels, *jax.device_put((right, coefficients)))
            return map_blocks(summed, left, size)
    blocks = np.array_split(left, -(-len(left) * len(centres) // _VALUES_PER_PREDICTION))
    return np.concatenate([np.exp((block @ right).clip(max=0)) @ coefficients for block in blocks])


@dataclass(frozen=True, eq=False)
class LowRank:
    """Features F with F F^T close to the kernel matrix, by randomly pivoted Cholesky.

    Each block draws its pivots in proportion to what the earlier blocks leave of the diagonal
    (Chen, Epperly, Tropp & Webber, arXiv:2207.06503), so rare spectra get centres of their own.

    Attributes:
        blocks: each (padded rows, width) in float32, centred, and zero in the padding.
        means: (rank,) what centring took from each feature.
        pivots: (blocks, width) the rows that are centres.
        mixings: each (width, width), from a block's leftover kernels to its features.
        at_pivots: each (rank, width), a block's features at every pivot, before centring.
    """

    blocks: list[Array]
    means: np.ndarray
    pivots: np.ndarray
    mixings: list[np.ndarray]
    at_pivots: list[np.ndarray]

    @classmethod
    def fit(
        cls, spectra: np.ndarray, gamma: float, tolerance: float, max_rank: int, seed: int | None
    ) -> Self:
        """Add blocks until one explains less than ``tolerance`` of the mean diagonal."""
        count, random = len(spectra), np.random.default_rng(seed)
        padded = pad_rows(spectra - spectra.mean(0))
        real = np.arange(len(padded)) < count
        width = min(_BLOCK, len(padded), max_rank)
        most = max(1, min(max_rank, _MOST_FEATURE_BYTES // (4 * len(padded))) // width)
        blocks: list[Array] = []
        diagonal, pivots, mixings = real.astype(float), [], []
        with double_precision():
            points = jnp.asarray(padded * gamma**0.5)
            for _ in range(most):
                size = min(width, int(np.count_nonzero(diagonal)))
                drawn = random.choice(
                    len(diagonal), size, replace=False, p=diagonal / diagonal.sum()
                )
                pivots.append(chosen := np.resize(drawn, width))
                if not blocks:
                    first, mixing, explained = _whiten(_kernels(points, real, chosen), chosen, 0.0)
                    block, after_first = first.astype(jnp.float32), diagonal - np.asarray(explained)
                else:
                    # What the first block leaves is small enough for float32 to hold it well.
                    leftover = _residual_kernels(points, real, first, chosen)
                    for earlier in blocks[1:]:
                        leftover = _subtract_block(leftover, earlier, chosen)
                    rounding = 1e-6 * after_first[chosen].max()
                    block, mixing, explained = _whiten(leftover, chosen, rounding)
                blocks.append(block)
                mixings.append(np.asarray(mixing, float))
                diagonal = diagonal - np.asarray(explained)
                diagonal[diagonal < _SMALLEST_EIGENVALUE] = 0
                if min(diagonal.sum(), np.asarray(explained).sum()) < tolerance * count:
                    break
            every = np.concatenate(pivots)
            at_pivots = [_rows(block, every) for block in (first, *blocks[1:])]
            means = []
            for number in range(len(blocks)):  # one at a time, to hold only one copy
                blocks[number], mean = _centre(blocks[number], real)
                means.append(mean)
        return cls(blocks, np.concatenate(means), np.array(pivots), mixings, at_pivots)

    def gram(self) -> np.ndarray | Array:
        """F^T F, to float32's precision. A GPU keeps it, and has time for float64."""
        if on_gpu():
            with double_precision():
                return _gram(self.blocks)
        width = self.pivots.shape[1]
        gram = np.empty((self.pivots.size,) * 2)
        parts = [slice(start, start + width) for start in range(0, len(gram), width)]
        with double_precision():
            for i, a in enumerate(self.blocks):
                for j, b in enumerate(self.blocks[: i + 1]):
                    gram[parts[i], parts[j]] = inner = np.asarray(_inner(a, b))
                    gram[parts[j], parts[i]] = inner.T
        return gram

    def expansion(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """F times (rank, targets) weights, as coefficients of the pivots' kernels and an offset."""
        width = self.pivots.shape[1]
        coefficients = np.zeros(weights.shape)
        for number in reversed(range(len(self.blocks))):
            start, end = number * width, (number + 1) * width
            later = self.at_pivots[number][end:].T @ coefficients[end:]
            coefficients[start:end] = self.mixings[number] @ (weights[start:end] - later)
        return coefficients, -self.means @ weights


def pad_rows(values: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """To a round number of rows, so that the folds of a table mostly share a compilation."""
    step = max(128, 2 ** (len(values).bit_length() - 5))
    return np.pad(values, ((0, -len(values) % step), (0, 0)), constant_values=fill)


def _rows(block: Array, chosen: np.ndarray) -> np.ndarray:
    """NumPy reads a CPU's array in place, but would fetch the whole of a GPU's."""
    return np.asarray(block[chosen]) if on_gpu() else np.asarray(block)[chosen]


@jax.jit
def _weighted_kernels(right: Array, coefficients: Array, left: Array) -> Array:
    return product(jnp.exp(jnp.minimum(product(left, right), 0)), coefficients)


@jax.jit
def _gram(blocks: list[Array]) -> Array:
    features = jnp.concatenate(blocks, axis=1).astype(jnp.float64)
    return product(features.T, features)


@jax.jit
def _kernels(points: Array, real: Array, pivots: Array) -> Array:
    squares = (points**2).sum(1)
    exponent = 2 * product(points, points[pivots].T) - squares[:, None] - squares[pivots][None]
    return jnp.exp(jnp.minimum(exponent, 0)) * real[:, None]


@jax.jit
def _residual_kernels(points: Array, real: Array, first: Array, pivots: Array) -> Array:
    """The kernels to the pivots, less what the first block of features explains."""
    return (_kernels(points, real, pivots) - product(first, first[pivots].T)).astype(jnp.float32)


@jax.jit(donate_argnums=0)
def _subtract_block(leftover: Array, block: Array, pivots: Array) -> Array:
    return leftover - product(block, block[pivots].T)


@jax.jit
def _whiten(leftover: Array, pivots: Array, rounding: Array) -> tuple[Array, Array, Array]:
    values, vectors = jnp.linalg.eigh(leftover[pivots].astype(jnp.float64))
    kept = values > jnp.maximum(rounding, _SMALLEST_EIGENVALUE)
    mixing = (vectors / jnp.sqrt(jnp.where(kept, values, jnp.inf))[None]).astype(leftover.dtype)
    features = product(leftover, mixing)
    return features, mixing, (features**2).sum(1)


@jax.jit
def _centre(block: Array, real: Array) -> tuple[Array, Array]:
    mean = block.astype(jnp.float64).sum(0) / real.sum()
    return ((block - mean[None]) * real[:, None]).astype(block.dtype), mean


@jax.jit
def _inner(a: Array, b: Array) -> Array:
    return product(a.T, b)
