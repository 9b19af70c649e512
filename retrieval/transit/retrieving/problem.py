"""What a retrieval fits: the data at the opacities' resolution, the model, and the priors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import jax
import numpy as np

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import split_names
from retrieval.tables.table import OPACITY_NOTE
from retrieval.transit.forward.atmosphere import BOTTOM_BAR
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.observations import Observation
from retrieval.transit.observations.reading import expected_depth
from retrieval.transit.opacities.alkalis import DOUBLETS
from retrieval.transit.opacities.builtin import GASES
from retrieval.transit.opacities.selection import Opacities
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.priors import GAS_RANGE, Change, Prior, measured, with_changes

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
    sketch: ForwardModel

    @classmethod
    def build(
        cls, bins: Bins, gases: str | Sequence[str] | None, opacity: PathLike | None, top: float
    ) -> Self:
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
        build = partial(ForwardModel.build, cells, opacities, top=top, resolution=_SLICING)
        sketch = build(layers=16)
        model = build(layers=round(_LAYERS_PER_DECADE * np.log10(BOTTOM_BAR / top)))
        return cls(opacities, usable, cells, model, sketch)

    @cached_property
    def note(self) -> str:
        return OPACITY_NOTE + " ".join([f"{self.opacities.describe()}.", *self.opacities.caveats()])


@dataclass(frozen=True, eq=False)
class Problem:
    """An observation made ready to fit.

    Attributes:
        observation: its points within the opacities' range.
        binned: those averaged to what the opacities resolve; these are fitted.
        likelihood: of ``binned``.
        priors: by parameter, in the order in which they are reported.
        notes: what was read, dropped and assumed, in sentences.
    """

    observation: Observation
    binned: Observation
    likelihood: Likelihood
    priors: dict[str, Prior]
    notes: tuple[str, ...]

    @classmethod
    def build(
        cls,
        observation: Observation,
        *,
        star_radius: float,
        planet_mass: float,
        planet_radius: float,
        star_radius_error: float | None = None,
        planet_mass_error: float | None = None,
        gases: str | Sequence[str] | None = None,
        priors: Mapping[str, Change] | None = None,
        opacity: PathLike | None = None,
        top: float = TOP_BAR,
        setup: Setup | None = None,
    ) -> Self:
        """See :func:`retrieval.transit.retrieve`. A ``setup`` stands for gases, opacity and top."""
        system = {
            "planet_mass": measured("planet_mass", planet_mass, planet_mass_error),
            "star_radius": measured("star_radius", star_radius, star_radius_error),
        }
        expected = expected_depth(star_radius, planet_radius) or 0.0
        setup = setup or Setup.build(observation.bins, gases, opacity, top)
        opacities, usable = setup.opacities, setup.usable
        kept = observation.take(usable)
        binned, binning = kept.pooled(setup.cells)

        offsets = {
            "offset_" + re.sub(r"\W+", "_", name): binned.instrument == number
            for number, name in list(enumerate(binned.instruments))[1:]
        }
        if len(offsets) < len(binned.instruments) - 1:
            offsets = {
                f"offset_{n + 1}": binned.instrument == n for n in range(1, len(binned.instruments))
            }
        level, error = 1e6 * expected, 1e6 * float(np.median(binned.error))
        coldest, hottest = map(float, opacities.temperatures[[0, -1]])
        heights = float(np.log10(setup.model.top)), float(np.log10(BOTTOM_BAR))
        reach = _rounded(max(0.1 * level, 10 * error))
        chosen = {
            "temperature": Prior(max(100.0, coldest), hottest),
            "planet_radius": Prior(0.4 * planet_radius, 1.6 * planet_radius),
            **{f"log_{gas}": Prior(*GAS_RANGE) for gas in opacities.gases},
            "log_cloud_pressure": Prior(*heights),
            "cloud_cover": Prior(1.0, kind="fixed"),
            "log_haze": Prior(-4.0, 8.0),
            "haze_slope": Prior(-8.0, 0.0),
            **dict.fromkeys(offsets, Prior(-reach, reach)),
            "extra_noise": Prior(
                _rounded(error / 30), _rounded(max(level / 3, 10 * error)), "log-uniform"
            ),
            **system,
        }
        limits = {"temperature": (coldest, hottest), "cloud_cover": (0.0, 1.0)}
        limits |= {f"log_{gas}": (-np.inf, 0.0) for gas in opacities.gases}
        limits |= dict.fromkeys(("planet_radius", *system, "extra_noise"), (0.0, np.inf))
        chosen = with_changes(chosen, priors or {}, limits)
        free = tuple(name for name, prior in chosen.items() if prior.kind != "fixed")
        if not free:
            raise InputError("Every parameter is fixed, so there is nothing to fit.")
        arrays = binning.toarray(), 1e6 * binned.depth, 1e6 * binned.error, offsets, chosen
        likelihood = Likelihood(free, setup.model, setup.sketch, *jax.tree.map(np.float32, arrays))
        likelihood = jax.device_put(likelihood)

        notes = [*observation.notes]
        if not usable.all():
            notes.append(
                f"Dropped {(~usable).sum()} of {len(usable)} points, beyond the opacities' "
                f"{opacities.wavelength_range()} or in their gaps."
            )
        notes.append(
            f"Fitted {len(kept)} points as {len(binned)} bins, which is what the opacities resolve."
        )
        notes += [f"Offsets are relative to {binned.instruments[0]}."] if offsets else []
        return cls(kept, binned, likelihood, chosen, (*notes, setup.note))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
