"""Instruments with several spectrometers: the channels to mask, and normalising each apart."""

import re
from dataclasses import dataclass

import numpy as np

from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step
from retrieval.support.errors import InputError
from retrieval.support.names import find_name, plain

Ranges = tuple[tuple[float, float], ...]

# Ranges are quoted to 0.001 nm, and axes are written with more digits.
_ROUNDING = 0.002
# An axis is an instrument's if its runs of channels end this near those of the spectrometers.
_NEAR = 2.0
_OXIDE = re.compile(
    r"(Si|Ti|Al|Cr|Fe|Mn|Mg|Ca|Na|K|P|S|Ba|Sr|Pb|Ni|Zn|Cu|Li|Zr|B|V|Rb|Sb|Sn)\d?O\d?"
    r"[ _]?(T|tot)?([ _]*\(?(wt\.? ?)?%\)?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Instrument(Step):
    """The step that prepares its spectra. All ranges are in nm.

    Attributes:
        name: for messages.
        spectrometers: the range of each. Its channels are divided by their sum, after masking.
        masks: ranges whose channels are dropped, as are any outside the spectrometers.
    """

    name: str
    spectrometers: Ranges
    masks: Ranges = ()

    def __post_init__(self) -> None:
        for name in ("spectrometers", "masks"):
            ranges = tuple((float(low), float(high)) for low, high in getattr(self, name))
            object.__setattr__(self, name, ranges)

    def __str__(self) -> str:
        masks = ", ".join(f"{low:g}-{high:g}" for low, high in self.masks)
        masked = f"{masks} nm masked" if masks else "no masks"
        return f"{self.name}; {masked}; each spectrometer divided by its sum"

    def axis(self, channels: int) -> Axis:
        """Like its own, with equally many channels in each spectrometer, evenly spaced."""
        parts = np.array_split(np.arange(channels), len(self.spectrometers))
        runs = [
            np.linspace(*ends, len(n)) for ends, n in zip(self.spectrometers, parts, strict=True)
        ]
        return Axis(np.concatenate(runs).round(3), "nm")

    def kept(self, axis: Axis) -> np.ndarray:
        """(channels,) booleans."""
        masked = _within(axis, self.masks).any(0)
        return np.asarray(_within(axis, self.spectrometers).any(0) & ~masked)

    def axis_after(self, axis: Axis) -> Axis:
        return axis[self.kept(axis)]

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        """(rows, kept channels), summing to 1 in each spectrometer that has any signal."""
        spectra, axis = spectra[:, self.kept(axis)], self.axis_after(axis)
        member = _within(axis, self.spectrometers).argmax(0)
        totals = spectra @ np.eye(len(self.spectrometers))[member]
        return spectra / np.where(totals > 0, totals, np.inf)[:, member]

    def can_normalise(self, spectra: np.ndarray, axis: Axis) -> bool:
        """False for spectra that were centred or differenced, whose sums say nothing."""
        inside = (_within(axis, self.spectrometers) & self.kept(axis)).T.astype(float)
        return bool((np.median(spectra @ inside - 0.3 * np.abs(spectra) @ inside, 0) >= 0).all())

    def matches(self, axis: Axis) -> bool:
        """Whether the axis spans each spectrometer, but for its masked ends, and nothing else."""
        if axis.unit not in ("", "nm", "Å", "µm"):
            return False
        centres = axis.in_unit("nm").centres
        if not _within(axis, self.spectrometers, _NEAR).any(0).all():
            return False
        for low, high in self.spectrometers:
            wanted = Axis(np.linspace(low, high, 100), "nm")
            ends = wanted.centres[self.kept(wanted)][[0, -1]]
            inside = centres[(low - _NEAR <= centres) & (centres <= high + _NEAR)]
            if not len(inside) or inside[0] > ends[0] + _NEAR or inside[-1] < ends[1] - _NEAR:
                return False
        return True


def _within(axis: Axis, ranges: Ranges, margin: float = _ROUNDING) -> np.ndarray:
    """(ranges, channels) booleans."""
    centres, (low, high) = axis.in_unit("nm").centres, np.reshape(ranges, (-1, 2)).T
    return (low[:, None] - margin <= centres) & (centres <= high[:, None] + margin)


# The masks are those of Clegg et al. (2017).
CHEMCAM = Instrument(
    "ChemCam",
    ((240.811, 340.797), (382.138, 469.090), (473.184, 905.574)),
    (
        (240.811, 246.635),
        (338.457, 340.797),
        (382.138, 387.859),
        (473.184, 492.427),
        (849.0, 905.574),
    ),
)
SUPERCAM = Instrument("SuperCam", ((243.789, 341.364), (379.259, 464.542), (537.567, 852.773)))
INSTRUMENTS = {"chemcam": CHEMCAM, "supercam": SUPERCAM}


def find_instrument(wanted: str | Instrument, spectra: np.ndarray, axis: Axis) -> Instrument | None:
    """By name; "auto" is the one whose axis and kind of spectra these are, if any."""
    if isinstance(wanted, str):
        name = find_name(wanted, ["auto", "none", *INSTRUMENTS], "instrument")
        if name not in INSTRUMENTS:
            known = INSTRUMENTS.values() if name == "auto" else ()
            return next(
                (i for i in known if i.matches(axis) and i.can_normalise(spectra, axis)), None
            )
        wanted = INSTRUMENTS[name]
    if wanted.kept(axis).sum() < 3:
        raise InputError(f"The spectra ({axis}) lie outside {wanted.name}'s range, which is in nm.")
    if not wanted.can_normalise(spectra, axis):
        raise InputError(
            "The spectra are not mostly positive, so they cannot be divided by their sums. Give "
            "them as measured, or use --instrument none."
        )
    return wanted


def is_oxide(target: str) -> bool:
    """Whether a label is named like SiO2, FeOT or CaO (wt%)."""
    return _OXIDE.fullmatch(plain(target)) is not None
