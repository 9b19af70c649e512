"""A model's components taken together: their parameters, and the atmosphere that they make."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from functools import reduce
from typing import Self

import jax.numpy as jnp
from jax import Array

from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.transit.forward.aerosols import CloudDeck, Haze
from retrieval.transit.forward.atmosphere import Atmosphere, atmosphere
from retrieval.transit.forward.chemistry import FreeChemistry
from retrieval.transit.forward.components import (
    POSITIVE,
    Aerosol,
    Chemistry,
    Component,
    Domain,
    Parameter,
    Profile,
    Star,
    Values,
)
from retrieval.transit.forward.priors import Pytree
from retrieval.transit.forward.profiles import Isothermal
from retrieval.transit.forward.stars import UniformStar

RADIUS = Parameter("planet_radius", "Jupiters, at 10 bar", "planet radius", bounds=POSITIVE)
MASS = Parameter("planet_mass", "Jupiters", "planet mass", bounds=POSITIVE)
_SINGLE_KINDS = {"profile": Profile, "chemistry": Chemistry, "star": Star}


class Composition(Pytree):
    """A planet with one component of each kind, and any number of aerosols."""

    domain: Domain = field(metadata={"static": True})
    profile: Profile
    chemistry: Chemistry
    aerosols: tuple[Aerosol, ...]
    star: Star

    @classmethod
    def of(cls, domain: Domain, gases: tuple[str, ...], components: Sequence[Component]) -> Self:
        """The defaults, to which an aerosol is added. Another component replaces its kind."""
        result = cls(
            domain, Isothermal(), FreeChemistry(gases), (CloudDeck(), Haze()), UniformStar()
        )
        for component in components:
            slots = [slot for slot, kind in _SINGLE_KINDS.items() if isinstance(component, kind)]
            if isinstance(component, Aerosol):
                result = replace(result, aerosols=(*result.aerosols, component))
            elif slots:
                result = replace(result, **dict.fromkeys(slots, component))  # type: ignore[arg-type]
            else:
                raise InputError(f"{component!r} is no Aerosol, Profile, Chemistry or Star.")
        names = [parameter.name for parameter in result._parameters()]
        if len(set(names)) < len(names):
            raise InputError(f"Two components declare the same name, among {listing(names, 40)}.")
        return result

    @property
    def declared(self) -> dict[str, Parameter]:
        return {parameter.name: parameter for parameter in self._parameters()}

    @property
    def required(self) -> list[str]:
        """The parameters that every planet needs."""
        own = [*self.profile.declare(self.domain), RADIUS, MASS, *self.star.declare(self.domain)]
        return [parameter.name for parameter in own if parameter.default is None]

    def lacking(self, aerosol: Aerosol, values: Values) -> list[str]:
        """The parameters for want of which an aerosol is absent."""
        own = aerosol.declare(self.domain)
        return [one.name for one in own if one.default is None and one.name not in values]

    def completed(self, values: Values, keep: Array | bool = True) -> dict[str, Array]:
        """With the defaults. Where ``keep`` is false, a harmless value keeps gradients finite."""
        result = {}
        for name, parameter in self.declared.items():
            if (value := values.get(name, parameter.default)) is not None:
                harmless = min(max(1.0, parameter.bounds[0]), parameter.bounds[1])
                result[name] = jnp.where(keep, jnp.asarray(value, float), harmless)
        return result

    def atmosphere(self, values: Values) -> Atmosphere:
        """The structure for scalars or arrays of values, which says if there is a problem."""
        declared = self.declared
        if missing := [name for name in self.required if name not in values]:
            raise InputError(f"A transit needs {listing(missing)}.")
        if unknown := [name for name in values if name not in declared]:
            raise InputError(
                f"Unknown: {listing(unknown)}. This model has {listing(declared, 40)}."
            )
        unsound, beyond_table = [], [jnp.array(False)]
        for name, value in self.completed(values).items():
            low, high = declared[name].bounds
            outside = ~((low <= value) & (value <= high))
            if declared[name].tabulated:
                beyond_table.append(outside)
            unsound.append(jnp.isnan(value) if declared[name].tabulated else outside)
        faults = reduce(jnp.logical_or, unsound), reduce(jnp.logical_or, beyond_table)
        safe = self.completed(values, ~(faults[0] | faults[1]))
        return atmosphere(
            self.profile.temperature(safe),
            self.chemistry.mixing_ratios(safe),
            safe[RADIUS.name],
            safe[MASS.name],
            self.star.radius(safe),
            math.log(self.domain.bottom / self.domain.top),
            faults,
        )

    def _parameters(self) -> list[Parameter]:
        """In the order in which they are reported."""
        air = [
            one for part in (self.chemistry, *self.aerosols) for one in part.declare(self.domain)
        ]
        star = self.star.declare(self.domain)
        return [*self.profile.declare(self.domain), RADIUS, *air, MASS, *star]
