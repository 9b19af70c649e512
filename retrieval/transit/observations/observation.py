"""An observed spectrum, and the two ways of putting it on other bins."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array

from retrieval.axes import Axis, Bins
from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.tables import Table
from retrieval.transit.bins import bins_of

_LEAST_COVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class Observation:
    """Transit depths in order of wavelength. Points may overlap.

    Attributes:
        wavelength: centres in µm.
        width: full widths in µm.
        depth: as a share of the star's light.
        error: its standard deviation.
        instrument: each point's index into ``instruments``.
        instruments: their names. All but the first are fitted with an offset.
        notes: how it was read, in sentences.
    """

    wavelength: np.ndarray
    width: np.ndarray
    depth: np.ndarray
    error: np.ndarray
    instrument: np.ndarray
    instruments: tuple[str, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        wavelength: ArrayLike,
        width: ArrayLike,
        depth: ArrayLike,
        error: ArrayLike,
        instrument: ArrayLike = "spectrum",
    ) -> Self:
        """From vectors in any order, or numbers. ``instrument`` names each point's."""
        *values, names = np.broadcast_arrays(wavelength, width, depth, error, instrument)
        wavelength, width, depth, error = columns = np.array(values, float).reshape(4, -1)
        sound = (width > 0) & (width < 2 * wavelength) & (error > 0) & (np.abs(depth) < 1)
        if not (sound.size and sound.all() and np.isfinite(columns).all()):
            raise InputError(
                "Every point needs a positive wavelength, width and error, and a depth below 1."
            )
        numbers, instruments = pd.factorize(names.ravel().astype(str))
        order = np.argsort(wavelength, kind="stable")
        wavelength, width, depth, error = columns[:, order]
        return cls(wavelength, width, depth, error, numbers[order], tuple(map(str, instruments)))

    def __len__(self) -> int:
        return len(self.depth)

    def __str__(self) -> str:
        return (
            f"{len(self)} points from {self.wavelength[0]:.3g} to {self.wavelength[-1]:.3g} µm, "
            f"median depth {1e6 * np.median(self.depth):,.0f} ppm and error "
            f"{1e6 * np.median(self.error):,.1f} ppm"
        )

    @property
    def bins(self) -> Bins:
        return Bins(self.wavelength - self.width / 2, self.wavelength + self.width / 2)

    def frame(self) -> pd.DataFrame:
        """As ``retrieval show`` writes it. Several instruments add a column that names them."""
        columns = {"wavelength_um": self.wavelength, "width_um": self.width}
        columns |= {"depth": self.depth, "error": self.error}
        if len(self.instruments) > 1:
            columns["instrument"] = np.array(self.instruments)[self.instrument]
        return pd.DataFrame(columns)

    def take(self, points: np.ndarray) -> Self:
        """Some of the points, as booleans, without any instrument that is left with none."""
        used, numbers = np.unique(self.instrument[points], return_inverse=True)
        return replace(
            self,
            wavelength=self.wavelength[points],
            width=self.width[points],
            depth=self.depth[points],
            error=self.error[points],
            instrument=numbers,
            instruments=tuple(self.instruments[number] for number in used),
        )

    def pooled(self, cells: Bins) -> tuple[Self, csr_array]:
        """Each instrument's points averaged within each cell, by inverse variance.

        A point counts once, in the cell that holds most of it, so the results stay independent.

        Returns:
            The averages, and the (averages, cells) matrix that gives the same averages of a
            spectrum that is constant within each cell.
        """
        shared = self.bins.overlaps(cells)
        keys = shared.argmax(axis=1) * len(self.instruments) + self.instrument
        _, first, pool = np.unique(keys, return_index=True, return_inverse=True)
        mean = _normalised(csr_array((self.error**-2.0, (pool, np.arange(len(self))))))
        ends = pd.DataFrame({"low": self.bins.low, "high": self.bins.high}).groupby(pool)
        low, high = ends["low"].min().to_numpy(), ends["high"].max().to_numpy()
        order = np.argsort(low + high, kind="stable")
        mean = mean[order]
        averages = replace(
            self,
            wavelength=(low + high)[order] / 2,
            width=(high - low)[order],
            depth=mean @ self.depth,
            error=np.sqrt(mean**2 @ self.error**2),
            instrument=self.instrument[first[order]],
        )
        return averages, mean @ _normalised(shared)

    def coverage(self, bins: Bins) -> np.ndarray:
        """The share of each bin that was observed."""
        return bins.overlaps(self._observed_pieces()).sum(1) / bins.widths

    def _observed_pieces(self) -> Bins:
        """The observed wavelengths, cut at every point's edges."""
        edges = np.unique([self.bins.low, self.bins.high])
        pieces = Bins(edges[:-1], edges[1:])
        return pieces[pieces.overlaps(self.bins).sum(1) > 0]

    def rebinned(self, bins: Bins) -> Self:
        """The mean depth over the observed part of each bin, which conserves flux.

        Where points overlap they are first averaged by precision, so no wavelength counts twice.
        Bins that share a point have correlated errors.

        Raises:
            InputError: if less than half of a bin was observed.
        """
        coverage = self.coverage(bins)
        if (lacking := coverage < _LEAST_COVERAGE).any():
            raise InputError(
                f"The spectrum ({self.wavelength[0]:.3g}-{self.wavelength[-1]:.3g} µm) covers less "
                f"than half of {lacking.sum()} of the {len(bins)} bins, at "
                f"{listing(bins.centres[lacking].round(2), 6)} µm. Add a spectrum that has them, "
                "train on its own bins ('retrieval simulate --bins'), or use 'retrieval retrieve'."
            )
        pieces = self._observed_pieces()
        sources = pieces.overlaps(self.bins) @ diags_array(1 / (self.error**2 * self.width))
        mean = _normalised(bins.overlaps(pieces)) @ _normalised(sources)
        partly = (coverage < 0.9).sum()
        note = f"Rebinned {len(self)} points to {len(bins)} bins, conserving flux."
        if partly:
            note += f" {partly} of the bins are only partly observed."
        if len(self.instruments) > 1:
            note += " No offset between instruments was fitted."
        values = mean @ self.depth, np.sqrt(mean**2 @ self.error**2)
        result = self.from_arrays(bins.centres, bins.widths, *values, " + ".join(self.instruments))
        return replace(result, notes=(*self.notes, note))

    def table(self, axis: Axis) -> Table:
        """:meth:`rebinned` to a trained model's axis, as a table of one row for it to predict."""
        rebinned = self.rebinned(bins_of(axis))
        columns = {"sample": list(rebinned.instruments)}
        table = Table.from_arrays(rebinned.depth, axis.centres, columns, unit=axis.unit)
        return replace(table, notes=rebinned.notes)


def _normalised(weights: csr_array) -> csr_array:
    return csr_array(diags_array(1 / weights.sum(1)) @ weights)
