"""Steps that remove a baseline, or the effects of scattering."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fdiv.treatments import divide
from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step, check_whole
from retrieval.support.errors import InputError

_MOST_ORDER = 10
_REWEIGHTINGS = 10


def _polynomials(axis: Axis, order: int) -> np.ndarray:
    """(channels, order + 1) Legendre polynomials over the axis, which are well conditioned."""
    position = np.interp(axis.centres, axis.centres[[0, -1]], [-1, 1])
    return np.polynomial.legendre.legvander(position, order)


@dataclass(frozen=True)
class Detrend(Step):
    """Subtracts each spectrum's least-squares polynomial in the wavelength."""

    order: int = 2

    def __post_init__(self) -> None:
        check_whole(self.order, "A trend's order", 0, _MOST_ORDER)

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        basis = _polynomials(axis, self.order)
        return np.asarray(spectra - (spectra @ np.linalg.pinv(basis).T) @ basis.T)

    def __str__(self) -> str:
        return f"a trend of order {self.order} removed"


@dataclass(frozen=True, eq=False)
class EMSC(Step):
    """Extended multiplicative scatter correction, which at order 0 is plain MSC.

    A spectrum is fitted as b times the mean training spectrum plus a polynomial p in the
    wavelength, and becomes (spectrum - p) / b.
    """

    order: int = 2
    reference: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        check_whole(self.order, "EMSC's order", 0, _MOST_ORDER)

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        basis = _polynomials(axis, self.order)
        reference = divide(self.reference, size := np.abs(self.reference).max(keepdims=True))
        fitted = spectra @ np.linalg.pinv(np.column_stack([reference, basis])).T
        return divide(spectra - fitted[:, 1:] @ basis.T, divide(fitted[:, :1], size))

    def __str__(self) -> str:
        return f"EMSC of order {self.order}" if self.order else "multiplicative scatter correction"

    def fit(self, spectra: np.ndarray, axis: Axis) -> Self:
        return replace(self, reference=spectra.mean(0))


@dataclass(frozen=True)
class AsymmetricBaseline(Step):
    """Subtracts a smooth curve under the peaks, as for fluorescence in Raman spectra.

    The curve z minimises sum w (y - z)^2 + stiffness * sum (second differences of z)^2, where w is
    ``asymmetry`` above the curve and 1 minus that below it: asymmetric least squares.
    """

    stiffness: float = 1e5
    asymmetry: float = 0.01

    def __post_init__(self) -> None:
        if not (0 < self.stiffness <= 1e10 and 1e-4 <= self.asymmetry <= 1 - 1e-4):
            raise InputError(
                "A baseline needs a stiffness above 0 and up to 1e10, and an asymmetry from 0.0001 "
                "to 0.9999."
            )

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return np.hstack([[y - self._baseline(y) for y in spectra[:, s]] for s in axis.segments()])

    def __str__(self) -> str:
        return f"a baseline of stiffness {self.stiffness:g} removed"

    def _baseline(self, values: np.ndarray) -> np.ndarray:
        from scipy.linalg import solveh_banded

        if len(values) < 3:
            return values
        # The diagonal and the two bands below it of D^T D, where D takes second differences.
        bands = ([1, 4, 1], [-2, -2, 0], [1, 0, 0])
        penalty = self.stiffness * np.array(
            [np.convolve(np.ones(len(values) - 2), b) for b in bands]
        )
        weights = np.ones(len(values))
        for _ in range(_REWEIGHTINGS):
            system = np.vstack([penalty[0] + weights, penalty[1:]])
            curve = solveh_banded(system, weights * values, lower=True, check_finite=False)
            weights = np.where(values > curve, self.asymmetry, 1 - self.asymmetry)
        return np.asarray(curve)


@dataclass(frozen=True)
class SNIP(Step):
    """Subtracts the continuum of an X-ray spectrum, found by clipping peaks up to this half-width.

    For each distance from ``width`` channels down to 1, a channel of the continuum is lowered to
    the mean of the two at that distance.
    """

    width: int = 20

    def __post_init__(self) -> None:
        check_whole(self.width, "SNIP's width", 1, 10_000)

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        continuum = spectra.astype(float)
        for segment in axis.segments():
            run = continuum[:, segment]
            for reach in range(min(self.width, (run.shape[1] - 1) // 2), 0, -1):
                mean = (run[:, : -2 * reach] + run[:, 2 * reach :]) / 2
                run[:, reach:-reach] = np.minimum(run[:, reach:-reach], mean)
        return spectra - continuum

    def __str__(self) -> str:
        return f"the continuum under peaks of +/- {self.width} channels removed"
