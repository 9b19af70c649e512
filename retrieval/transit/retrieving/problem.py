"""What a retrieval fits: the data at the opacities' resolution, the model, and the priors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import jax.numpy as jnp
import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.names import find_name
from retrieval.transit.forward.atmosphere import radius_ratio
from retrieval.transit.forward.choices import Choices
from retrieval.transit.forward.components import Parameter
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Fixed, Normal, Prior
from retrieval.transit.observations import Observation
from retrieval.transit.observations.limbs import LimbSpectra
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.priors import Change, choose_priors
from retrieval.transit.retrieving.setup import Setup, usable_points
from retrieval.transit.retrieving.systems import system_priors


@dataclass(frozen=True, eq=False)
class Problem:
    """An observation made ready to fit.

    Attributes:
        observation: its points within the opacities' range.
        binned: those averaged to what the opacities resolve; these are fitted.
        likelihood: of ``binned``.
        declared: the parameters, in the order in which they are reported.
        priors: likewise.
        notes: what was read, dropped and assumed, in sentences.
        setup: the models.
        system: the radii and the mass, with their errors, as they were given.
        changes: the user's changes to the priors.
    """

    observation: Observation
    binned: Observation
    likelihood: Likelihood
    declared: dict[str, Parameter]
    priors: dict[str, Prior]
    notes: tuple[str, ...]
    setup: Setup
    system: dict[str, Any]
    changes: Mapping[str, Change]

    @classmethod
    def build(
        cls,
        observation: Observation,
        setup: Setup,
        *,
        star_radius: float,
        planet_mass: float,
        planet_radius: float,
        star_radius_error: float | None = None,
        planet_mass_error: float | None = None,
        priors: Mapping[str, Change] | None = None,
    ) -> Self:
        """See :func:`retrieval.transit.retrieve`."""
        given: dict[str, Any] = {
            "star_radius": star_radius,
            "planet_mass": planet_mass,
            "planet_radius": planet_radius,
            "star_radius_error": star_radius_error,
            "planet_mass_error": planet_mass_error,
        }
        system = system_priors(**given)
        expected, opacities = radius_ratio(planet_radius, star_radius) ** 2, setup.opacities
        usable = usable_points(observation.bins, opacities, setup.cells)
        kept = observation.take(usable)
        binned, binning = kept.pooled(setup.cells)

        sides = np.array(setup.model.composition.terminator.names)
        groups, names = binned.instrument, binned.instruments
        seen = np.ones((len(binned), len(sides)))
        if isinstance(binned, LimbSpectra):
            # Both limbs come from one light curve, so the difference of their levels is real.
            seen, groups, names = np.array(names)[groups, None] == sides, 0 * groups, names[:1]
        noise = Noise.of(1e6 * binned.error, 1e6 * expected, groups, names)
        parameters = [
            *setup.model.declared.values(),
            *noise.declare(setup.model.composition.domain),
        ]
        # What the user has measured of the system is reported last.
        parameters.sort(key=lambda one: isinstance(system.get(one.name), Fixed | Normal))
        declared = {parameter.name: parameter for parameter in parameters}
        chosen = choose_priors(declared, system, priors or {})
        free = tuple(name for name, prior in chosen.items() if not isinstance(prior, Fixed))
        if not free:
            raise InputError("Every parameter is fixed, so there is nothing to fit.")
        model, middle = setup.model, {name: prior.quantile(0.5) for name, prior in chosen.items()}
        photons = model.composition.star.photons(middle, jnp.asarray(model.extinction.wavelengths))
        weights = binning @ np.asarray(model.binning).T * np.asarray(photons)
        weights = np.hstack([side[:, None] * weights for side in seen.T])
        weights /= weights.sum(1, keepdims=True)
        models = setup.model, setup.coarse_model
        likelihood = Likelihood.of(free, models, noise, weights, 1e6 * binned.depth, chosen)

        notes = [*observation.notes]
        if not usable.all():
            notes.append(
                f"Dropped {(~usable).sum()} of {len(usable)} points, beyond the opacities' "
                f"{opacities.wavelength_range()} or in their gaps."
            )
        notes.append(
            f"Fitted {len(kept)} points as {len(binned)} bins, which is what the opacities resolve."
        )
        if noise.offset_names:
            notes.append(f"Offsets are relative to {binned.instruments[0]}.")
        notes.append(
            " ".join([f"Opacities: {opacities.describe()}.", *map(str, opacities.caveats())])
        )
        return cls(
            kept, binned, likelihood, declared, chosen, tuple(notes), setup, given, priors or {}
        )

    def extended(self, components: Choices) -> Self:
        """With these components too. Changes to the priors of parameters that go are dropped."""
        setup = self.setup.extended(components)
        kept = {*setup.model.declared, *self.declared.keys() - self.setup.model.declared.keys()}
        changes = {
            name: change
            for wanted, change in self.changes.items()
            if (name := find_name(wanted, list(self.declared), "parameter")) in kept
        }
        other = self.build(self.observation, setup, **self.system, priors=changes)
        return replace(other, notes=self.notes)

    @property
    def description(self) -> str:
        """The model, in a sentence."""
        model = self.likelihood.model
        return f"Model: H2 and He from 10 to {model.top:g} bar; {model.composition.describe()}."

    @property
    def gases(self) -> dict[str, str]:
        """The formula of each fitted abundance, by its parameter."""
        return {name: gas for name in self.likelihood.free if (gas := self.declared[name].gas)}
