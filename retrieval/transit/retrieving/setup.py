"""The forward models for one set of bins, which any number of planets can share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from retrieval.axes import Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import split_names
from retrieval.transit.forward.choices import Choices, components_of
from retrieval.transit.forward.components import Component
from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.forward.rays import TOP_BAR, span_of
from retrieval.transit.opacities.alkalis import DOUBLETS
from retrieval.transit.opacities.selection import Opacities

GASES = ("H2O", "CO2", "CH4", "CO", "NH3", "SO2")
# Sodium and potassium are fitted if there are data below this many µm.
_ALKALI_REACH = 1.1
_FEWEST_POINTS = 2
_COARSE_CELLS, _COARSE_LAYERS = 16, 12
# In scale heights. Layers this thick err by under a tenth of what the opacities do.
_LAYER_THICKNESS = 1.45


@dataclass(frozen=True, eq=False)
class Setup:
    """Made once, since tabulating the opacities takes seconds.

    Attributes:
        cells: what both the opacities and the data resolve. They do not overlap.
        model: on those cells.
        coarse_model: on a few of them, with few layers.
        components: those that were asked for.
        star_temperature: in K, if it was given.
    """

    opacities: Opacities
    cells: Bins
    model: ForwardModel
    coarse_model: ForwardModel
    components: tuple[Component, ...]
    star_temperature: float | None

    @classmethod
    def build(
        cls,
        bins: Bins,
        gases: str | Sequence[str] | None = None,
        opacity: PathLike | None = None,
        top: float | None = None,
        components: Choices = (),
        opacity_error: float = 1.0,
        star_temperature: float | None = None,
    ) -> Self:
        """See :func:`retrieval.transit.retrieve`."""
        if not 0 <= opacity_error <= 10:
            raise InputError(f"The opacity error is a factor from 0 to 10, not {opacity_error:g}.")
        if gases is None:
            gases = [*GASES, *(DOUBLETS if bins.low.min() < _ALKALI_REACH else ())]
        chosen = components_of(components, star_temperature)
        opacities = Opacities.load(split_names(gases), opacity)
        finest = opacities.cells(bins)
        usable = bins[usable_points(bins, opacities, finest)]
        cells = _cells(usable, finest)
        cells = cells[opacities.covers(cells)]
        build = partial(ForwardModel.build, gases=opacities, top=top, components=chosen)
        model = build(cells, layers=_layers(TOP_BAR if top is None else top))
        errors = model.opacity_errors * np.array([[opacity_error, 1, opacity_error]], "f4")
        models = (
            replace(model, opacity_errors=errors),
            build(_few(cells), resolution=1, layers=_COARSE_LAYERS),
        )
        return cls(opacities, cells, *models, chosen, star_temperature)

    def extended(self, components: Choices) -> Self:
        """With these components too, which tabulates nothing."""
        chosen = components_of(
            [*self.components, *components_of(components)], self.star_temperature
        )
        model = self.model.recomposed(self.cells, chosen)
        coarse_model = self.coarse_model.recomposed(_few(self.cells), chosen, resolution=1)
        return replace(self, model=model, coarse_model=coarse_model, components=chosen)

    def finest_model(self) -> tuple[Bins, ForwardModel]:
        """On all that the opacities resolve, from the data's first wavelength to its last."""
        bins = self.opacities.cells(self.cells)
        build = partial(ForwardModel.build, top=self.model.top, layers=self.model.layers)
        return bins, build(bins, self.opacities, components=self.components)


def usable_points(bins: Bins, opacities: Opacities, cells: Bins) -> np.ndarray:
    """Booleans for the bins within the opacities' range."""
    usable = opacities.covers(bins) & (bins.overlaps(cells).sum(1) > 0)
    if usable.sum() < _FEWEST_POINTS:
        raise InputError(
            f"Only {usable.sum()} of the spectrum's points lie within the opacities' "
            f"{opacities.wavelength_range()}, which is too few to fit."
        )
    return usable


def _layers(top: float) -> int:
    return max(_COARSE_LAYERS, math.ceil(span_of(top) / _LAYER_THICKNESS))


def _few(cells: Bins) -> Bins:
    places = (np.arange(_COARSE_CELLS) + 0.5) / _COARSE_CELLS
    return cells[np.unique((places * len(cells)).astype(int))]


def _cells(bins: Bins, finest: Bins) -> Bins:
    """The data's own bins where they are wider than the ``finest`` cells, and else those cells."""
    overlaps = bins.overlaps(finest)
    is_narrow = bins.widths < 0.9 * finest.widths[overlaps.argmax(axis=1)]
    pooling, wide = finest[overlaps[is_narrow].sum(0) > 0], bins[~is_narrow]
    edges = np.unique(np.concatenate([pooling.low, pooling.high, wide.low, wide.high]))
    # Where bins overlap, or nearly meet, a sliver would cost as much as a cell and add nothing.
    least, kept = np.interp(edges, finest.centres, finest.widths) / 2, [edges[0]]
    for edge, gap in zip(edges[1:], least[1:], strict=True):
        if edge - kept[-1] >= gap:
            kept.append(edge)
    pieces = Bins(np.array(kept[:-1]), np.array(kept[1:]))
    return pieces[
        pieces.overlaps(bins).sum(1) > 0.01 * np.minimum(pieces.widths, bins.widths.min())
    ]
