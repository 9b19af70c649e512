"""A model's components taken together: their parameters, and the atmosphere that they make."""

from collections.abc import Sequence
from dataclasses import field
from functools import reduce
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.transit.forward.aerosols import CloudDeck, Haze
from retrieval.transit.forward.atmosphere import Atmosphere, atmosphere
from retrieval.transit.forward.chemistry import FreeChemistry
from retrieval.transit.forward.components import (
    LOG_REFERENCE_PRESSURE,
    POSITIVE,
    Aerosol,
    Chemistry,
    Component,
    Domain,
    Parameter,
    Profile,
    Star,
    Terminator,
    Values,
)
from retrieval.transit.forward.priors import Pytree
from retrieval.transit.forward.profiles import Gradient
from retrieval.transit.forward.rays import Rays
from retrieval.transit.forward.stars import BlackbodyStar

RADIUS = Parameter("planet_radius", "Jupiters, at 10 bar", "planet radius", bounds=POSITIVE)
MASS = Parameter("planet_mass", "Jupiters", "planet mass", bounds=POSITIVE)
_SINGLE_KINDS = {"profile": Profile, "chemistry": Chemistry, "star": Star, "terminator": Terminator}


class Composition(Pytree):
    """A planet with one component of each kind, and any number of aerosols."""

    domain: Domain = field(metadata={"static": True})
    profile: Profile
    chemistry: Chemistry
    aerosols: tuple[Aerosol, ...]
    star: Star
    terminator: Terminator

    @classmethod
    def of(
        cls, domain: Domain, gases: tuple[str, ...], slices: Bins, components: Sequence[Component]
    ) -> Self:
        """The defaults, to which a new aerosol is added. Another component replaces its kind."""
        aerosols: dict[type, Aerosol] = {CloudDeck: CloudDeck(), Haze: Haze()}
        parts: dict[str, Any] = {
            "profile": Gradient(),
            "chemistry": FreeChemistry(),
            "star": BlackbodyStar(),
            "terminator": Terminator(),
        }
        for component in components:
            slots = [slot for slot, kind in _SINGLE_KINDS.items() if isinstance(component, kind)]
            if isinstance(component, Aerosol):
                kind = CloudDeck if isinstance(component, CloudDeck) else type(component)
                aerosols[kind] = component
            elif slots:
                parts[slots[0]] = component
            else:
                raise InputError(
                    f"{component!r} is no Aerosol, Profile, Chemistry, Star or Terminator."
                )
        result = cls(
            domain,
            aerosols=tuple(one.prepared(gases, slices) for one in aerosols.values()),
            **{slot: one.prepared(gases, slices) for slot, one in parts.items()},
        )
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

    def checked(self, values: Values) -> dict[str, Array]:
        """:meth:`completed`, unless a name is missing or unknown."""
        if missing := [name for name in self.required if name not in values]:
            raise InputError(f"A transit needs {listing(missing)}.")
        if unknown := [name for name in values if name not in self.declared]:
            raise InputError(
                f"Unknown: {listing(unknown)}. This model has {listing(self.declared, 40)}."
            )
        return self.completed(values)

    @property
    def parts(self) -> tuple[Component, ...]:
        return self.profile, self.chemistry, *self.aerosols, self.terminator, self.star

    def describe(self) -> str:
        return "; ".join(part.describe() for part in self.parts)

    def derived(self, values: Values) -> dict[str, Array]:
        """What follows from one planet's parameters: see :meth:`Chemistry.derived`."""
        values = self.completed(values)
        temperature = self.profile.temperatures(values, np.array([LOG_REFERENCE_PRESSURE]))[0]
        return self.chemistry.derived(values, temperature)

    def atmosphere(self, values: Values, rays: Rays) -> Atmosphere:
        """One planet's structure, which says if there is a problem."""
        declared, unsound, beyond_table = self.declared, [], [jnp.array(False)]
        for name, value in self.checked(values).items():
            low, high = declared[name].bounds
            outside = ~((low <= value) & (value <= high))
            if declared[name].tabulated:
                beyond_table.append(outside)
            unsound.append(jnp.isnan(value) if declared[name].tabulated else outside)
        faults = reduce(jnp.logical_or, unsound), reduce(jnp.logical_or, beyond_table)
        safe = self.completed(values, ~(faults[0] | faults[1]))
        temperatures = self.profile.temperatures(safe, rays.log_pressures)
        return atmosphere(
            rays,
            temperatures,
            self.chemistry.mixing_ratios(safe, temperatures, rays.log_pressures),
            safe[RADIUS.name],
            safe[MASS.name],
            self.star.radius(safe),
            faults,
        )

    def _parameters(self) -> list[Parameter]:
        """In the order in which they are reported."""
        parts = self.chemistry, *self.aerosols, self.terminator
        air = [one for part in parts for one in part.declare(self.domain)]
        star = self.star.declare(self.domain)
        return [*self.profile.declare(self.domain), RADIUS, *air, MASS, *star]
