"""The named chains of steps, and the schemes that choose among them.

Six schemes are those of Forestano et al.: S standardises each channel, N normalises each
spectrum, M adds its mean and deviation as features, and L trains on log abundances.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from retrieval.preprocessing import normalising
from retrieval.preprocessing.ranges import Ranges
from retrieval.preprocessing.recipes import STEPS, parse_step, split_recipe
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
    """The transforms to choose among, and whether abundances are learned as logarithms.

    Attributes:
        base: the steps that the user named, which come before whichever transform is chosen.
    """

    transforms: tuple[Chain, ...]
    logarithmic: bool = True
    base: Chain = RAW

    @property
    def chosen(self) -> bool:
        return len(self.transforms) > 1

    def __str__(self) -> str:
        text = str(self.transforms[0])
        if self.chosen:
            before = f"{self.base}, then " if self.base.steps else ""
            text = f"{before}the transform that cross-validates best"
        return text if self.logarithmic else f"{text}, and no logarithms of the targets"

    def split_ranges(self) -> tuple[Chain, "Scheme"]:
        """The steps at its start that only choose channels, and the scheme without them."""
        first = self.base if self.chosen else self.transforms[0]
        ranges = tuple(takewhile(lambda step: isinstance(step, Ranges), first.steps))
        rest = replace(first, steps=first.steps[len(ranges) :])
        scheme = self._replace(base=rest) if self.chosen else self._replace(transforms=(rest,))
        return Chain("ranges", ranges), scheme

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
    """A scheme's own spelling, or steps as they were written once they are found to be right."""
    if re.search("[+:]", name):
        return recipe(name).name
    return find_name(name, list(SCHEMES | STEPS), "scheme")


def find_scheme(wanted: str | Sequence[Step] | None) -> Scheme:
    """By name, or of some steps as a list or as text. None is auto, which chooses a transform."""
    if wanted is not None and not isinstance(wanted, str):
        return Scheme((Chain("custom", tuple(wanted)),))
    if (name := "auto" if wanted is None else scheme_name(wanted)) in SCHEMES:
        return SCHEMES[name]
    if name.endswith("+auto"):
        return SCHEMES["auto"]._replace(base=recipe(name.removesuffix("+auto")))
    return Scheme((recipe(name),))


def recipe(text: str) -> Chain:
    """The chain of steps joined by +."""
    parts = split_recipe(text.lower())
    steps = parts[:-1] if parts[-1] == "auto" else parts
    return Chain("+".join(parts), tuple(map(parse_step, steps)))


# What a chemometrician would try for PLS.
TREATMENTS = (
    RAW,
    *map(recipe, ("standardise", "snv", "msc", "snv+detrend")),
    *(recipe(f"{snv}d{order}:{n}") for snv in ("", "snv+") for order in (1, 2) for n in (11, 25)),
    *map(recipe, ("d1:11+snv", "d2:11+snv")),
)
