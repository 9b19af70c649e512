"""What a retrieval fits: the data at the opacities' resolution, the model, and the priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import numpy as np

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import split_names
from retrieval.transit.forward.atmosphere import BOTTOM_BAR
from retrieval.transit.forward.components import Component, Parameter
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.forward.noise import Noise
from retrieval.transit.forward.priors import Fixed, Normal, Prior, Uniform
from retrieval.transit.observations import Observation
from retrieval.transit.observations.reading import expected_depth
from retrieval.transit.opacities.alkalis import DOUBLETS
from retrieval.transit.opacities.builtin import GASES
from retrieval.transit.opacities.selection import Opacities
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.priors import Change, choose_priors, measured

# As high as the built-in opacities reach, so that the strongest bands are not flattened.
TOP_BAR = 1e-6
_LAYERS_PER_DECADE = 32 / 7
# Only cells wider than this resolving power are cut, since slices of one would be nearly alike.
_SLICING = 10
_ALKALI_REACH = 1.1  # µm
_FEWEST_POINTS = 2


@dataclass(frozen=True, eq=False)
class Setup:
    """The forward models for one set of bins, which any number of planets can share.

    Attributes:
        usable: (points,) true for those within the opacities' range.
        cells: what the opacities resolve there.
    """

    opacities: Opacities
    usable: np.ndarray
    cells: Bins
    model: ForwardModel
    coarse_model: ForwardModel

    @classmethod
    def build(
        cls,
        bins: Bins,
        gases: str | Sequence[str] | None = None,
        opacity: PathLike | None = None,
        top: float | None = None,
        components: Sequence[Component] = (),
    ) -> Self:
        top = TOP_BAR if top is None else top
        if gases is None:
            gases = [*GASES, *(DOUBLETS if bins.low.min() < _ALKALI_REACH else ())]
        opacities = Opacities.load(split_names(gases), opacity)
        cells = opacities.cells(bins)
        usable = opacities.covers(bins) & (bins.overlaps(cells).sum(1) > 0)
        if usable.sum() < _FEWEST_POINTS:
            raise InputError(
                f"Only {usable.sum()} of the spectrum's points lie within the opacities' "
                f"{opacities.wavelength_range()}, which is too few to fit."
            )
        cells = cells[bins[usable].overlaps(cells).sum(0) > 0]
        build = partial(
            ForwardModel.build,
            cells,
            opacities,
            top=top,
            resolution=_SLICING,
            components=components,
        )
        model = build(layers=round(_LAYERS_PER_DECADE * np.log10(BOTTOM_BAR / top)))
        return cls(opacities, usable, cells, model, build(layers=16))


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
    """

    observation: Observation
    binned: Observation
    likelihood: Likelihood
    declared: dict[str, Parameter]
    priors: dict[str, Prior]
    notes: tuple[str, ...]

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
        system = {
            "planet_radius": Uniform(0.4 * planet_radius, 1.6 * planet_radius),
            "planet_mass": measured("planet_mass", planet_mass, planet_mass_error),
            "star_radius": measured("star_radius", star_radius, star_radius_error),
        }
        expected = expected_depth(star_radius, planet_radius) or 0.0
        opacities, usable = setup.opacities, setup.usable
        kept = observation.take(usable)
        binned, binning = kept.pooled(setup.cells)

        noise = Noise.of(1e6 * binned.error, 1e6 * expected, binned.instrument, binned.instruments)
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
        arrays = jax.tree.map(np.float32, (binning.toarray(), 1e6 * binned.depth, chosen))
        likelihood = Likelihood(free, setup.model, setup.coarse_model, noise, *arrays)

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
        notes.append(" ".join([f"Opacities: {opacities.describe()}.", *opacities.caveats()]))
        return cls(kept, binned, jax.device_put(likelihood), declared, chosen, tuple(notes))

    @property
    def gases(self) -> dict[str, str]:
        """The formula of each fitted abundance, by its parameter."""
        return {name: gas for name in self.likelihood.free if (gas := self.declared[name].gas)}
