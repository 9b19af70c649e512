"""Wavelength axes, and moving spectra from one to another."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from retrieval.support.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LENGTHS = {"Å", "nm", "µm"}
_SPELLINGS = {
    "Å": ("å", "ang", "angstrom"),
    "nm": ("nm", "nanometer", "nanometre"),
    "µm": ("μm", "um", "micron", "micrometer", "micrometre"),
    "cm-1": ("cm-1", "cm^-1", "1/cm", "cm⁻¹", "cm**-1"),
    "eV": ("ev",),
    "keV": ("kev",),
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings}
# A step this many times those around it is a gap between detectors, not a wide channel.
_GAP = 3.2
_MUCH_FINER = 4.5


def unit_named(text: str) -> str:
    """The usual symbol of the unit so spelled, or "" if it is not one."""
    return _UNITS.get(re.sub(r"(?<=\w{6})s$", "", text.casefold()), "")


def unit_in(text: str) -> str:
    """The unit that a name such as "Wavelength (nm)" states, or ""."""
    return next(filter(None, map(unit_named, re.split(r"[\s_()\[\],;]+", text))), "")


def convert(values: np.ndarray, unit: str, to: str) -> np.ndarray:
    """Lengths, wavenumbers or photon energies in another such unit."""
    unit, to = (name.replace("µ", "u").replace("Å", "angstrom") for name in (unit, to))
    if unit == to:
        return values
    from astropy import units  # This takes a quarter of a second, which most commands are spared.

    with np.errstate(divide="ignore"):
        return np.asarray(units.Unit(unit).to(to, values, units.spectral()))


@dataclass(frozen=True, eq=False)
class Axis:
    """The channels' centres, ascending, and their unit ("" if unknown)."""

    centres: np.ndarray
    unit: str = ""

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, which: np.ndarray | slice) -> "Axis":
        return Axis(self.centres[which], self.unit)

    def __str__(self) -> str:
        span = f"{self.centres[0]:g} to {self.centres[-1]:g} {self.unit}".strip()
        return f"{len(self)} channels from {span}"

    def converts_to(self, unit: str) -> bool:
        return not (unit and self.unit) or unit == self.unit or {unit, self.unit} <= LENGTHS

    def in_unit(self, unit: str) -> "Axis":
        """The same channels in another unit. An unknown unit is taken to be the other."""
        if not (unit and self.unit) or unit == self.unit:
            return Axis(self.centres, unit or self.unit)
        if not self.converts_to(unit):
            raise InputError(f"The spectra are in {self.unit} but the model is in {unit}.")
        return Axis(convert(self.centres, self.unit, unit), unit)

    def segments(self) -> list[slice]:
        """The runs of channels between gaps."""
        steps = np.diff(self.centres)
        around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 2, "reflect"), 5)
        # The coarser side sets the usual step, so that a change of resolution is no gap.
        usual = np.maximum(around[:, :2].min(1), around[:, 3:].min(1))
        starts = [0, *(np.flatnonzero(steps > _GAP * usual) + 1), len(self)]
        return [slice(*ends) for ends in pairwise(starts)]

    def widths(self) -> np.ndarray:
        """Each channel's full width, taken from its neighbours; 0 for one that has none."""
        runs = [self.centres[segment] for segment in self.segments()]
        return np.concatenate([np.gradient(run) if len(run) > 1 else [0.0] for run in runs])


@dataclass(frozen=True, eq=False)
class Bins:
    """Wavelength intervals in µm, which may overlap or leave gaps."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def from_centres(cls, centres: ArrayLike, widths: ArrayLike | None = None) -> "Bins":
        """Ascending bins of these full widths; by default each reaches halfway to the next."""
        order = np.argsort(centres)
        middle = np.asarray(centres, float)[order]
        if widths is not None:
            half = np.broadcast_to(widths, middle.shape)[order] / 2
            return cls(middle - half, middle + half)
        runs = [middle[segment] for segment in Axis(middle).segments()]
        padded = [np.pad(run, 1, "reflect", reflect_type="odd") for run in runs]
        edges = [(run[1:] + run[:-1]) / 2 for run in padded]
        return cls(np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges]))

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, which: np.ndarray | slice) -> "Bins":
        return Bins(self.low[which], self.high[which])

    @property
    def centres(self) -> np.ndarray:
        return (self.low + self.high) / 2

    @property
    def widths(self) -> np.ndarray:
        return self.high - self.low

    def overlaps(self, other: "Bins") -> "csr_array":
        """(len(self), len(other)): the length in µm that each pair of bins shares."""
        from scipy.sparse import csr_array

        order = np.argsort(other.low)
        # Only a run of the other's bins can touch each of ours.
        first = np.searchsorted(np.maximum.accumulate(other.high[order]), self.low, "right")
        counts = (np.searchsorted(other.low[order], self.high) - first).clip(0)
        rows = np.repeat(np.arange(len(self)), counts)
        columns = order[np.arange(len(rows)) + np.repeat(first - counts.cumsum() + counts, counts)]
        shared = np.minimum(self.high[rows], other.high[columns])
        shared -= np.maximum(self.low[rows], other.low[columns])
        real = shared > 0
        return csr_array((shared[real], (rows[real], columns[real])), (len(self), len(other)))


def matching_channels(source: Axis, target: Axis) -> np.ndarray | None:
    """Where each of the target's channels is in the source, if all are there up to rounding."""
    source = source.in_unit(target.unit)
    nearest = np.searchsorted((source.centres[1:] + source.centres[:-1]) / 2, target.centres)
    widths = source.widths()[nearest]
    close = np.abs(source.centres[nearest] - target.centres) <= 0.01 * widths
    return nearest if close.all() and (target.widths() <= _MUCH_FINER * widths).all() else None


def unmeasured_channels(source: Axis, target: Axis) -> np.ndarray:
    """Which of the target's channels have none of the source's near them, as booleans.

    A shifted grid has one within half a step of each. Interpolation can only guess at the others.
    """
    centres = source.in_unit(target.unit).centres
    nearest = centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, target.centres)]
    reach = np.maximum(0.75 * target.widths(), 1e-4 * np.abs(target.centres))
    return np.abs(nearest - target.centres) > reach


def resample(spectra: np.ndarray, source: Axis, target: Axis) -> np.ndarray:
    """Move (rows, channels) spectra to an axis that theirs covers, by a cubic spline.

    On a similar grid the spline is read at the target's centres, which broadens no line. Where
    the source is much finer it is averaged over each channel, so that narrow lines keep their flux.

    Raises:
        InputError: if a target channel lies beyond the source's channels or in a gap.
    """
    if (channels := matching_channels(source, target)) is not None:
        return spectra[:, channels]
    from scipy.interpolate import CubicSpline

    source = source.in_unit(target.unit)
    source_widths, target_widths = source.widths(), target.widths()
    result = np.empty((len(spectra), len(target)))
    covered = np.zeros(len(target), bool)
    for segment in source.segments():
        centres, widths = source.centres[segment], source_widths[segment]
        low, high = centres[0] - 0.501 * widths[0], centres[-1] + 0.501 * widths[-1]
        inside = (low <= target.centres) & (target.centres <= high)
        if len(centres) < 2 or not inside.any():
            continue
        at = target.centres[inside]
        finer = target_widths[inside] > _MUCH_FINER * np.interp(at, centres, widths)
        # At the ends the window shrinks on both sides, to stay centred.
        half = np.minimum(finer * target_widths[inside] / 2, np.minimum(at - low, high - at))
        half = np.maximum(half, 1e-4 * widths.min())
        for start in range(0, len(spectra), 256):
            rows = slice(start, start + 256)
            flux = CubicSpline(centres, spectra[rows, segment], axis=1).antiderivative()
            result[rows, inside] = (flux(at + half) - flux(at - half)) / (2 * half)
        covered |= inside
    if not covered.all():
        lacking = target.centres[~covered]
        raise InputError(
            f"The spectra ({source}) do not cover the model's axis ({target}): {len(lacking)} "
            f"channels are missing, the first at {lacking[0]:g} and the last at {lacking[-1]:g}. "
            "Check the units, or train on the range that both have."
        )
    return result
