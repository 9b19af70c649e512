"""The named chains of steps, and the schemes that choose among them.

Six schemes are those of Forestano et al.: S standardises each channel, N normalises each
spectrum, M adds its mean and deviation as features, and L trains on log abundances.
"""

from collections.abc import Sequence
from typing import NamedTuple

from retrieval.preprocessing import normalising
from retrieval.preprocessing.scaling import Standardise
from retrieval.preprocessing.steps import Chain, Step
from retrieval.support.errors import InputError
from retrieval.support.names import find_name

RAW = Chain("raw")
STANDARDISED = Chain("S", (Standardise(),))
NORMALISED = Chain("N", (normalising.Normalise(),))
WITH_MOMENTS = Chain("NM", (normalising.NormaliseWithMoments(), Standardise(leading=2)))
BY_SUM = Chain("total", (normalising.DivideBySum(),))
BY_LENGTH = Chain("L2", (normalising.DivideByLength(),))


class Scheme(NamedTuple):
    """The transforms to choose among, and whether abundances are learned as logarithms."""

    transforms: tuple[Chain, ...]
    logarithmic: bool = True

    @property
    def chosen(self) -> bool:
        return len(self.transforms) > 1

    def __str__(self) -> str:
        text = "the transform that cross-validates best" if self.chosen else str(self.transforms[0])
        return text if self.logarithmic else f"{text}, and no logarithms of the targets"

    def check_log(self, log: Sequence[str]) -> None:
        """Refuse targets to be logged, if it takes no logarithms."""
        if log and not self.logarithmic:
            name = self.transforms[0].name
            raise InputError(f"The scheme {name} takes no logarithms. Use {name}L to log {log[0]}.")


PAPER_SCHEMES = ("S", "SL", "N", "NL", "NM", "NML")
SCHEMES = {
    **{
        chain.name + ending: Scheme((chain,), logarithmic=ending == "L")
        for chain in (STANDARDISED, NORMALISED, WITH_MOMENTS)
        for ending in ("", "L")
    },
    **{chain.name: Scheme((chain,)) for chain in (RAW, BY_SUM, BY_LENGTH)},
    "auto": Scheme((RAW, STANDARDISED, NORMALISED, BY_SUM, BY_LENGTH)),
}


def scheme_name(name: str) -> str:
    return find_name(name, list(SCHEMES), "scheme")


def find_scheme(wanted: str | Sequence[Step] | None) -> Scheme:
    """By name, or of some steps. None is auto, which chooses a transform."""
    if wanted is None or isinstance(wanted, str):
        return SCHEMES["auto" if wanted is None else scheme_name(wanted)]
    return Scheme((Chain("custom", tuple(wanted)),))
