"""The step that chooses or leaves out ranges of the axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retrieval.axes import Axis
from retrieval.preprocessing.steps import Step
from retrieval.support.errors import InputError

_FEWEST_CHANNELS = 3


@dataclass(frozen=True, eq=False)
class Ranges(Step):
    """Keeps the channels between any pair of ``ends``, in the axis's unit; or all but those."""

    ends: Sequence[Sequence[float]]
    exclude: bool = False

    def __call__(self, spectra: np.ndarray, axis: Axis) -> np.ndarray:
        return spectra[:, self._kept(axis)]

    def __str__(self) -> str:
        spans = " and ".join(f"{min(pair):g} to {max(pair):g}" for pair in self.ends)
        return f"without {spans}" if self.exclude else f"only {spans}"

    def axis_after(self, axis: Axis) -> Axis:
        return axis[self._kept(axis)]

    def _kept(self, axis: Axis) -> np.ndarray:
        low, high = np.sort(self.ends).T[..., None]
        inside = (low <= axis.centres) & (axis.centres <= high)
        kept = inside.any(0) != self.exclude
        if not inside.any(1).all() or kept.sum() < _FEWEST_CHANNELS:
            raise InputError(
                f"'{self}' does not suit the {axis}. Each range must hold a channel, and at least "
                f"{_FEWEST_CHANNELS} must be left."
            )
        return np.asarray(kept)
