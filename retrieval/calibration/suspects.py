"""Standards that are left out, why, and the codes for "missing" that pass for labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from retrieval.support.reasons import Code, Reason

_NINES = [10.0**digits - less for digits in range(2, 10) for less in (1, 0.1, 0.01)]
# -999.25 is the well logs' code.
_CODES = np.array([*(-code for code in _NINES), -999.25, *(code for code in _NINES if code > 998)])


class Fault(Code):
    SENTINEL = "{target} is {label:g}, a code for a missing value"
    WRONG_LABEL = (
        "{target} is {label:g}, but its spectrum says {predicted:.4g} ({deviations:.3g} standard "
        "deviations off)"
    )
    SLIPPED_DECIMAL = (
        "{target} is {label:g}, but its spectrum says {predicted:.4g}: perhaps {mended:g} was meant"
    )
    STRAY_SHAPE = "its spectrum is unlike the others in shape ({times:.3g} times the limit)"
    STRAY_BRIGHTNESS = "its spectrum's brightness or offset is odd ({times:.3g} times the limit)"


class Suspect(NamedTuple):
    """A standard's place in its table, such as "row 24", its sample's name or "", and its fault."""

    place: str
    name: str
    reason: Reason

    def __str__(self) -> str:
        return (
            f"{self.place} ({self.name}): {self.reason}"
            if self.name
            else f"{self.place}: {self.reason}"
        )

    def document(self) -> dict[str, Any]:
        return self._asdict() | {"reason": self.reason.document()}

    @classmethod
    def restore(cls, document: dict[str, Any]) -> Self:
        return cls(document["place"], document["name"], Fault.restore(document["reason"]))


def suspect_notes(suspects: Sequence[Suspect], most: int = 20) -> list[str]:
    """A line for each of the first ``most``. Codes for missing values come last."""
    ordered = sorted(suspects, key=lambda suspect: suspect.reason.code is Fault.SENTINEL)
    more = [f"Suspects: {len(ordered) - most} more."] if len(ordered) > most else []
    return [*(f"Suspect: {suspect}" for suspect in ordered[:most]), *more]


def sentinels(labels: np.ndarray) -> np.ndarray:
    """Booleans for the (rows,) labels that are all nines, like -999, and far from the others.

    They are found by their value, since many rows may have one, and then no fit can tell.
    """
    coded = np.isclose(labels[:, None], _CODES, rtol=1e-7, atol=0).any(1)
    others = labels[~coded & ~np.isnan(labels)]
    if len(others) == 0:
        return np.zeros_like(coded)
    low, high = others.min(), others.max()
    impossible = (labels < 0) & (low >= 0)
    return coded & (impossible | (labels < 2 * low - high) | (labels > 2 * high - low))
