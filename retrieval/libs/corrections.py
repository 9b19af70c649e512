"""A factor for each wavelength, such as one between a laboratory and Mars."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fdiv.treatments import divide
from retrieval.axes import Axis, unit_in
from retrieval.preprocessing.steps import Step
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, check_readable
from retrieval.tables import Table
from retrieval.tables.formats import read_numbers

_LARGEST_BYTES = 20 * 10**6


@dataclass(frozen=True, eq=False)
class Correction(Step):
    """Multiplies spectra by its factors, which are interpolated linearly.

    Attributes:
        factors: (points,).
        wavelengths: theirs, ascending; or None for one factor for each channel.
        unit: that of the wavelengths.
        divide: whether to divide by them instead. A factor of 0 then blanks its channel.
    """

    factors: np.ndarray
    wavelengths: np.ndarray | None = None
    unit: str = ""
    divide: bool = False

    @classmethod
    def read(cls, path: PathLike, divide: bool = False) -> Self:
        """From text with the columns wavelength and factor, or factors alone, under any header."""
        check_readable(Path(path), _LARGEST_BYTES)
        sheet = read_numbers(path)
        if (width := len(sheet.columns)) > 2:
            raise InputError(
                f"Each row of {path} needs a wavelength and a factor, or a factor alone."
            )
        values = sheet.matrix(range(width))
        if (wrong := ~(values >= 0).all(1)).any():
            raise InputError(f"{sheet.place(int(wrong.argmax()))}: a value is missing or negative.")
        factors = values[:, -1]
        if width == 1:
            return cls(factors, divide=divide)
        order = np.argsort(values[:, 0])
        if (np.diff(values[order, 0]) == 0).any():
            raise InputError(f"{path} repeats a wavelength. Give each one factor.")
        return cls(factors[order], values[order, 0], unit_in(sheet.remarks), divide)

    @property
    def axis(self) -> Axis | None:
        return None if self.wavelengths is None else Axis(self.wavelengths, self.unit)

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        factors = self.factors
        if self.axis is not None:
            factors = np.interp(axis.centres, self.axis.in_unit(axis.unit).centres, factors)
        return divide(spectra, factors) if self.divide else spectra * factors

    def correct(self, table: Table, needed: Axis | None = None) -> Table:
        """The corrected table. The factors must span ``needed``, by default its whole axis."""
        if self.axis is not None:
            own, wanted = (a.in_unit(table.axis.unit) for a in (self.axis, needed or table.axis))
            low, high = wanted.centres[[0, -1]] + wanted.widths()[[0, -1]] * [1, -1]
            if own.centres[0] > low or own.centres[-1] < high:
                raise InputError(f"The correction ({own}) does not span the spectra ({wanted}).")
        elif len(self.factors) != len(table.axis):
            raise InputError(
                f"There are {len(self.factors)} factors for {table.source}'s {table.axis}. "
                "Give each factor its wavelength."
            )
        return replace(table, spectra=self(table.spectra, table.axis))
