"""Steps as users write them, such as range:1100-2400+snv+d1:15."""

import re
from collections.abc import Callable
from functools import partial

from retrieval.preprocessing.baselines import EMSC, SNIP, AsymmetricBaseline, Detrend
from retrieval.preprocessing.filters import Derivative, SquareRoot
from retrieval.preprocessing.normalising import DivideByLength, DivideBySum, Normalise
from retrieval.preprocessing.ranges import Ranges
from retrieval.preprocessing.scaling import Standardise
from retrieval.preprocessing.steps import Step
from retrieval.support.errors import InputError
from retrieval.support.names import find_name

# For each name, what makes the step and how it is written in full.
STEPS: dict[str, tuple[Callable[..., Step], str]] = {
    "snv": (Normalise, "snv"),
    "msc": (partial(EMSC, 0), "msc"),
    "emsc": (EMSC, "emsc:2"),
    "detrend": (Detrend, "detrend:2"),
    "smooth": (partial(Derivative, 0), "smooth:11:2"),
    "d1": (partial(Derivative, 1), "d1:11:2"),
    "d2": (partial(Derivative, 2), "d2:11:2"),
    "als": (AsymmetricBaseline, "als:1e5:0.01"),
    "snip": (SNIP, "snip:20"),
    "sqrt": (SquareRoot, "sqrt"),
    "total": (DivideBySum, "total"),
    "L2": (DivideByLength, "L2"),
    "standardise": (Standardise, "standardise"),
    "range": (Ranges, "range:1100-1800"),
    "exclude": (partial(Ranges, exclude=True), "exclude:1900-1960"),
}
_NUMBER = r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*"


def split_recipe(text: str) -> list[str]:
    """At each +, but for one in a number such as 1e+5."""
    return [part.strip() for part in re.split(r"\+(?!\d)", text)]


def parse_step(text: str) -> Step:
    """From a name and any settings, parted by colons.

    Example:
        >>> print(parse_step("d1:15"))
        first derivative over 15 channels
    """
    name, *settings = text.split(":")
    make, example = STEPS[name := find_name(name, list(STEPS), "preprocessing step")]
    is_range = name in ("range", "exclude")
    pattern = f"{_NUMBER}-{_NUMBER}" if is_range else _NUMBER
    found = [match.groups() for s in settings if (match := re.fullmatch(pattern, s.lower()))]
    count_suits = bool(settings) if is_range else len(settings) <= example.count(":")
    if len(found) < len(settings) or not count_suits:
        raise InputError(f"Write the step '{text}' like {example}.")
    if is_range:
        return make([list(map(float, ends)) for ends in found])
    numbers = (float(number) for (number,) in found)
    return make(*(int(number) if number.is_integer() else number for number in numbers))
