"""The components that users can ask for by name."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from retrieval.support.errors import InputError
from retrieval.support.names import find_name, split_names
from retrieval.transit.forward.aerosols import CloudBand, PatchyCloudDeck
from retrieval.transit.forward.anion import HydrogenAnion
from retrieval.transit.forward.chemistry import FreeChemistry
from retrieval.transit.forward.components import Component
from retrieval.transit.forward.equilibrium import EquilibriumChemistry
from retrieval.transit.forward.limbs import TwoLimbs
from retrieval.transit.forward.profiles import (
    Gradient,
    Guillot,
    Isothermal,
    MadhusudhanSeager,
    TabulatedProfile,
)
from retrieval.transit.forward.spots import SpottedStar
from retrieval.transit.forward.stars import BlackbodyStar
from retrieval.transit.gases import formula_in

Choices = str | Sequence[str | Component]

PROFILES: dict[str, type[Component]] = {
    "isothermal": Isothermal,
    "gradient": Gradient,
    "madhusudhan-seager": MadhusudhanSeager,
    "guillot": Guillot,
}
CHEMISTRIES: dict[str, type[Component]] = {
    "free": FreeChemistry,
    "equilibrium": EquilibriumChemistry,
}
EFFECTS: dict[str, type[Component]] = {
    "patchy-clouds": PatchyCloudDeck,
    "cloud-band": CloudBand,
    "limbs": TwoLimbs,
    "h-minus": HydrogenAnion,
    "spots": SpottedStar,
}


def components_of(choices: Choices, star_temperature: float | None = None) -> tuple[Component, ...]:
    """From objects, and from names with or without commas. Any star gets this temperature in K."""
    named, found = PROFILES | CHEMISTRIES | EFFECTS, []
    for choice in [choices] if isinstance(choices, str) else choices:
        if isinstance(choice, str):
            names = (find_name(name, list(named), "effect") for name in split_names(choice))
            found += [named[name]() for name in names]
        else:
            found.append(choice)
    if star_temperature is None:
        return tuple(found)
    if not 1500 <= star_temperature <= 60_000:
        raise InputError(f"A star's temperature is 1500 to 60,000 K, not {star_temperature:g}.")
    return tuple(
        replace(one, temperature=star_temperature) if isinstance(one, BlackbodyStar) else one
        for one in (BlackbodyStar(), *found)
    )


def component_document(component: Component) -> dict[str, Any]:
    """Its kind and the settings that it was given, as plain values."""
    settings = ((field, getattr(component, field.name)) for field in fields(component))
    given = {field.name: value for field, value in settings if value is not field.default}
    plain = {name: one for name, one in given.items() if isinstance(one, int | float | str | tuple)}
    return {"kind": type(component).__name__, **plain}


def component_from(document: dict[str, Any]) -> Component:
    """The inverse of :func:`component_document`, for the product's own components."""
    own = (PROFILES | CHEMISTRIES | EFFECTS).values()
    kinds = {kind.__name__: kind for kind in (*own, TabulatedProfile, BlackbodyStar)}
    settings = {key: tuple(one) if isinstance(one, list) else one for key, one in document.items()}
    return kinds[find_name(str(settings.pop("kind")), list(kinds), "built-in component")](
        **settings
    )


def components_from_options(
    profile: str | None,
    chemistry: str | None,
    free_gases: Sequence[str] | None,
    effects: Sequence[str] | None,
) -> tuple[Component, ...]:
    """For the commands. A profile is a name, or a file of pressures and temperatures."""
    found: list[Component] = []
    if profile and (Path(profile).suffix or Path(profile).is_file()):
        found.append(TabulatedProfile.read(profile))
    elif profile:
        found.append(PROFILES[find_name(profile, list(PROFILES), "profile")]())
    if chemistry:
        found.append(CHEMISTRIES[find_name(chemistry, list(CHEMISTRIES), "chemistry")]())
    found += components_of(effects or [])
    if free_gases is None:
        return tuple(found)
    if not any(isinstance(one, EquilibriumChemistry) for one in found):
        raise InputError(
            "--free-gases goes with --chemistry equilibrium. Else, all gases are free."
        )
    free = tuple(formula_in(gas) or gas for gas in free_gases if gas.casefold() != "none")
    return *found, EquilibriumChemistry(free=free)
