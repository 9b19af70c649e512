"""Transforms of spectra and targets, and the named schemes that combine them.

The six schemes are those of Forestano et al.: S standardises each channel, N normalises each
spectrum, M adds its mean and deviation as features, and L trains on log abundances.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fdiv.compiling import map_blocks
from retrieval.support.errors import InputError
from retrieval.support.names import find_name, plain

_VALUES_PER_BLOCK = 2**16


def _ratio(numerator: Array, denominator: Array) -> Array:
    """0 where the denominator is, with a finite gradient: a blank spectrum stays blank."""
    return jnp.where(denominator == 0, 0, numerator / jnp.where(denominator == 0, 1, denominator))


def _length(vector: Array) -> Array:
    # Scaled first, since squares of photon counts overflow float32.
    peak = jnp.abs(vector).max()
    return peak * jnp.sqrt(jnp.where(peak == 0, 1, (_ratio(vector, peak) ** 2).sum()))


def normalise_with_moments(spectrum: Array) -> Array:
    """(channels,) -> (2 + channels,): the mean m, the deviation s, then (spectrum - m) / s."""
    # Subtracting a channel first is exact, and keeps features far smaller than their offset.
    relative = spectrum - spectrum[0]
    centred = relative - relative.mean()
    deviation = _length(centred) / len(spectrum) ** 0.5
    moments = jnp.stack([spectrum[0] + relative.mean(), deviation])
    return jnp.concatenate([moments, _ratio(centred, deviation)])


def normalise(spectrum: Array) -> Array:
    """One spectrum to zero mean and unit variance; a flat one to zeros."""
    return normalise_with_moments(spectrum)[2:]


def normalise_total(spectrum: Array) -> Array:
    """One spectrum divided by its sum."""
    return _ratio(spectrum, spectrum.sum())


def normalise_l2(spectrum: Array) -> Array:
    """One spectrum divided by its Euclidean length."""
    return _ratio(spectrum, _length(spectrum))


def _unchanged(spectrum: Array) -> Array:
    return spectrum


class Transform(NamedTuple):
    """What is done to each spectrum, which features are then standardised, and what is lost."""

    function: Callable[[Array], Array]
    standardised: slice
    description: str
    ignores_gain: bool = False
    ignores_offset: bool = False


_NONE = slice(0)
TRANSFORMS = {
    "raw": Transform(_unchanged, _NONE, "spectra as given"),
    "S": Transform(_unchanged, slice(None), "each channel standardised"),
    "N": Transform(normalise, _NONE, "each spectrum to zero mean and unit variance", True, True),
    "NM": Transform(normalise_with_moments, slice(2), "N, with each spectrum's mean and deviation"),
    "total": Transform(normalise_total, _NONE, "each spectrum divided by its sum", True),
    "L2": Transform(normalise_l2, _NONE, "each spectrum divided by its length", True),
}


class Scheme(NamedTuple):
    """The transforms to choose among, and whether abundances are learned as logarithms."""

    transforms: tuple[str, ...]
    logarithmic: bool

    @property
    def chosen(self) -> bool:
        return len(self.transforms) > 1

    def __str__(self) -> str:
        own = TRANSFORMS[self.transforms[0]].description
        spectra = "the transform that cross-validates best" if self.chosen else own
        return spectra + ", and no logarithms of the targets" * (not self.logarithmic)


PAPER_SCHEMES = ("S", "SL", "N", "NL", "NM", "NML")
SCHEMES = {
    **{name: Scheme((name.removesuffix("L"),), name.endswith("L")) for name in PAPER_SCHEMES},
    **{name: Scheme((name,), True) for name in ("raw", "total", "L2")},
    "auto": Scheme(("raw", "S", "N", "total", "L2"), True),
}


def scheme_name(name: str) -> str:
    return find_name(name, list(SCHEMES), "scheme")


def find_scheme(name: str | None) -> Scheme:
    """The scheme so named. None, like auto, leaves the targets as given and chooses a transform."""
    return SCHEMES["auto" if name is None else scheme_name(name)]


@contextmanager
def double_precision(backend: str | None = None) -> Iterator[None]:
    """Let JAX use float64, on this backend or the default one. A TPU has none, so the CPU acts."""
    backend = backend or jax.default_backend()
    device = jax.devices("cpu" if backend == "tpu" else backend)[0]
    with jax.enable_x64(True), jax.default_device(device):
        yield


@jax.jit(static_argnums=0)
def _transform_block(function: Callable[[Array], Array], block: Array) -> Array:
    return jax.vmap(function)(block)


def map_spectra(function: Callable[[Array], Array], spectra: np.ndarray) -> np.ndarray:
    """Apply a transform of one spectrum to each row, in float64 and with one compilation."""
    size = max(1, _VALUES_PER_BLOCK // spectra.shape[1])
    with double_precision("cpu"):
        return map_blocks(partial(_transform_block, function), spectra, size)


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation; exactly 0 if it is constant."""
    return np.where(np.nanmax(values, 0) > np.nanmin(values, 0), np.nanstd(values, 0), 0.0)


def _standardise(values: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return (values - mean) / np.where(scale > 0, scale, np.inf)


@dataclass(frozen=True, eq=False)
class SpectrumScaler:
    """A transform with the training rows' mean and deviation of the features it standardises."""

    transform: str
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, transform: str, spectra: np.ndarray) -> Self:
        function, standardised, *_ = TRANSFORMS[transform]
        if standardised == _NONE:
            return cls(transform, np.empty(0), np.empty(0))
        features = map_spectra(function, spectra)[:, standardised]
        return cls(transform, features.mean(0), spread(features))

    def __call__(self, spectra: np.ndarray, axis: object = None) -> np.ndarray:
        """(rows, channels) -> (rows, features). A channel constant in training gives zero."""
        function, standardised, *_ = TRANSFORMS[self.transform]
        features = map_spectra(function, spectra)
        features[:, standardised] = _standardise(features[:, standardised], self.mean, self.scale)
        return features


@dataclass(frozen=True, eq=False)
class TargetScaler:
    """Labels to the standardised values that a regressor learns, and back.

    Attributes:
        logged: (targets,) true where the log10 of the label is learned.
        raised: (targets,) true where 10^label is learned.
        mean: (targets,) of what is learned, over the training rows.
        scale: (targets,) its standard deviation.
        floor: (targets,) the least that is predicted of it.
    """

    logged: np.ndarray
    raised: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    floor: np.ndarray

    @classmethod
    def fit(cls, labels: np.ndarray, logged: np.ndarray, raised: np.ndarray) -> Self:
        values = _convert(labels, log=logged, power=raised)
        floor = np.where(raised, np.nanmin(values, 0), -np.inf)
        return cls(logged, raised, np.nanmean(values, 0), spread(values), floor)

    def __call__(self, labels: np.ndarray) -> np.ndarray:
        values = _convert(labels, log=self.logged, power=self.raised)
        return _standardise(values, self.mean, self.scale)

    def inverse(self, learned: np.ndarray) -> np.ndarray:
        values = np.maximum(learned * self.scale + self.mean, self.floor)
        return _convert(values, log=self.raised, power=self.logged)


def _convert(values: np.ndarray, log: np.ndarray, power: np.ndarray) -> np.ndarray:
    result = values.astype(float)
    result[:, log] = np.log10(values[:, log])
    result[:, power] = 10.0 ** values[:, power].clip(-150, 150)
    return result


def is_abundance(target: str) -> bool:
    """Whether a label is already a log10, as one named log_H2O is."""
    return plain(target).startswith("log_")


def target_conversions(
    targets: Sequence[str], log: Sequence[str], scheme: Scheme
) -> tuple[np.ndarray, np.ndarray]:
    """Which targets are logged, and which raised to a power of ten, before they are learned."""
    if log and not scheme.logarithmic:
        name = scheme.transforms[0]
        raise InputError(f"The scheme {name} takes no logarithms. Use {name}L to log {log[0]}.")
    raised = [is_abundance(name) and not scheme.logarithmic for name in targets]
    return np.isin(targets, log), np.array(raised)
