"""Labelled tables of transit spectra, made a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from retrieval.axes import Axis, Bins
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import listing
from retrieval.support.progress import progress_bar
from retrieval.tables import Table, write_tables
from retrieval.tables.channels import FEWEST_CHANNELS
from retrieval.tables.formats import read_sheet
from retrieval.tables.sheets import Sheet
from retrieval.transit.bins import ARIEL, bins_of, read_bins
from retrieval.transit.forward.atmosphere import SYSTEM
from retrieval.transit.forward.choices import Choices, components_of
from retrieval.transit.forward.composition import Composition
from retrieval.transit.forward.model import ForwardModel, domain_of
from retrieval.transit.opacities.selection import Opacities
from retrieval.transit.simulation.noise import photon_errors
from retrieval.transit.simulation.parameters import (
    Ranges,
    draw,
    gas_ranges,
    gases_in,
    parameters_in,
    ranges_of,
)
from retrieval.transit.simulation.planets import HEADER_NAMES, population, read_planets

MOST_SPECTRA = 10**8
# Draws are seeded by block, so changing this changes every table.
_BLOCK = 1024
_DEPTH_DECIMALS = 12
_LEAST_NOISE = 0.01
_ATMOSPHERES, _NOISE = 1, 2

_Frame: TypeAlias = pd.DataFrame | PathLike


@dataclass(frozen=True, eq=False)
class Simulation:
    """A table of spectra that is computed when asked for. Made by :func:`simulate`.

    Attributes:
        notes: what it assumes and what it leaves out, in sentences.
    """

    model: ForwardModel
    bins: Bins
    count: int
    rows: Callable[[int], pd.DataFrame]  # a block's parameters, by its number
    opacity: str
    noise: float
    snr: float | None
    seed: int
    notes: tuple[str, ...]
    errors: bool = False

    def blocks(self) -> Iterator[Table]:
        for number, start in enumerate(range(0, self.count, _BLOCK)):
            rows = self.rows(number).iloc[: self.count - start]
            depths = self.model(rows)
            if self.noise or self.snr:
                errors = np.full_like(depths, 1e-6 * self.noise)
                if self.snr:
                    air = self.model.atmospheres(rows)
                    five_scale_heights = np.asarray(air.radius_ratio**2 * 10 / air.jeans)
                    errors = np.hypot(
                        errors, photon_errors(self.bins, five_scale_heights, self.snr)
                    )
                depths += np.random.default_rng([self.seed, _NOISE, number]).normal(0, errors)
                rows = rows.assign(noise_ppm=(1e6 * np.median(errors, axis=1)).round(3))
                if self.errors:
                    names = [f"error_{centre:.12g}" for centre in self.bins.centres.round(8)]
                    rows = rows.join(pd.DataFrame(errors.round(_DEPTH_DECIMALS), rows.index, names))
                    rows = rows.join(self._widths(rows.index))
            rows = rows.assign(opacity=self.opacity)
            rows.index = pd.RangeIndex(start + 1, start + 1 + len(rows), name="row")
            yield Table.from_arrays(depths.round(_DEPTH_DECIMALS), self.bins.centres.round(8), rows)

    def _widths(self, index: pd.Index) -> pd.DataFrame:
        """A column for each bin, unless a reader would infer these widths from the centres."""
        centres = self.bins.centres.round(8)
        if np.allclose(bins_of(Axis(centres, "µm")).widths, self.bins.widths, rtol=0.01):
            return pd.DataFrame(index=index)
        names = [f"width_{centre:.12g}" for centre in centres]
        return pd.DataFrame(np.tile(self.bins.widths.round(10), (len(index), 1)), index, names)

    def table(self) -> Table:
        """All of it, in memory."""
        blocks = list(self.blocks())
        return replace(
            blocks[0],
            spectra=np.concatenate([block.spectra for block in blocks]),
            columns=pd.concat([block.columns for block in blocks]),
        )

    def write(self, path: PathLike, progress: bool = True) -> None:
        """As CSV, TSV, Parquet or npz, in memory that does not grow with the table."""
        with progress_bar("Simulating", self.count, progress) as advance:

            def counted() -> Iterator[Table]:
                for block in self.blocks():
                    yield block
                    advance(len(block))

            write_tables(counted(), path)


def simulate(
    n: int | None = None,
    *,
    parameters: _Frame | None = None,
    planets: _Frame | Sequence[PathLike] | None = None,
    opacity: PathLike | None = None,
    bins: Bins | _Frame = ARIEL,
    gases: str | Sequence[str] | Ranges | None = None,
    clouds: bool = False,
    top: float | None = None,
    star_temperature: float | None = None,
    paper: bool = False,
    components: Choices = (),
    noise: float = 0.0,
    snr: float | None = None,
    errors: bool = False,
    seed: int = 0,
) -> Simulation:
    """Set up a table of transit spectra, from the atmosphere that :func:`retrieve` fits.

    Args:
        n: the number of spectra, each of a random planet with a random atmosphere.
        parameters: instead, a table with a row of :class:`ForwardModel`'s parameters for each.
        planets: see :func:`read_planets`; by default :func:`population`. Planets that can have no
            spectrum are left out and counted.
        opacity: a folder of tables to use in place of the built-in ones.
        bins: see :func:`read_bins`. Those beyond the opacities are dropped and counted.
        gases: the gases to draw, perhaps with ranges: "H2O,SO2:-8:-5" or {"SO2": (-8, -5)}.
        clouds: whether to draw a partial cloud deck and a haze as well.
        star_temperature: in K, which weights wide bins. By default it follows from the radius.
        top, paper, components: as for :meth:`ForwardModel.build`. The parameters of the components
            are drawn too.
        noise: Gaussian noise in ppm, alike in all bins.
        snr: photon noise, at this ratio of five scale heights to the median error bar.
        errors: whether to add each bin's error bar as a column, for a survey to read.
        seed: the same seed gives the same table, and a longer table begins with a shorter one.

    Example:
        >>> simulate(3, gases="H2O", noise=20).table().spectra.shape
        (3, 52)
    """
    if (n is None) == (parameters is None):
        raise InputError("Give either the number of spectra (--n) or their --parameters.")
    if n is not None and not 1 <= n <= MOST_SPECTRA:
        raise InputError(f"The number of spectra must be from 1 to {MOST_SPECTRA:,}, not {n:,}.")
    if not 0 <= noise <= 1e6 or not (snr is None or 1e-3 <= snr < np.inf):
        raise InputError("The noise must be from 0 to 1e6 ppm, and the signal-to-noise positive.")
    if 0 < noise < _LEAST_NOISE:
        raise InputError(
            f"The noise is in ppm. Is {noise:g} a fraction? That would be {1e6 * noise:g} ppm."
        )
    if errors and not (noise or snr):
        raise InputError("Error bars need --noise or --snr.")
    if parameters is not None and (clouds or gases is not None):
        raise InputError("With --parameters, the table's own columns set the gases and clouds.")
    bins = bins if isinstance(bins, Bins) else read_bins(bins)
    listed, components = None, components_of(components)
    if planets is not None:
        listed = read_planets(*(planets if isinstance(planets, list | tuple) else [planets]))

    if parameters is None:
        ranges = gas_ranges(gases)
        opacities = Opacities.load(list(ranges), opacity)
    else:
        sheet = read_sheet(parameters, HEADER_NAMES)
        gasless = Composition.of(domain_of(Opacities.load([])), (), bins, components)
        opacities = Opacities.load(gases_in(sheet, gasless), opacity)
    model, bins, notes = _model(
        bins,
        opacities,
        top=top,
        paper=paper,
        components=components_of(components, star_temperature),
    )
    parts = model.composition

    if parameters is None:
        abundances = {one.gas: name for name, one in model.declared.items() if one.gas}
        spans = zip(opacities.gases, ranges.values(), strict=True)
        drawn = {abundances[gas]: span for gas, span in spans if gas in abundances}
        kinds = {type(part) for part in ((*parts.aerosols, *components) if clouds else components)}
        varied = [part for part in parts.parts if type(part) in kinds]
        effects = ranges_of(one for part in varied for one in part.declare(parts.domain))
        drawn |= {name: span for name, span in effects.items() if name not in {*SYSTEM, *drawn}}
        usable, left_out = _usable(
            population(seed=seed) if listed is None else listed, model, drawn
        )
        rows, notes = partial(_drawn_rows, usable, drawn, seed), notes + left_out
    else:
        given, unused = parameters_in(sheet, listed, parts)
        rows, n = partial(_given_rows, _checked(given, sheet, model)), len(given)
        notes += [f"Columns that are not parameters: {listing(unused)}."] if unused else []
    described = " ".join([f"{opacities.describe()}.", *map(str, opacities.caveats())])
    notes = [f"Opacities: {described}", *notes]
    return Simulation(model, bins, n or 0, rows, described, noise, snr, seed, tuple(notes), errors)


def _drawn_rows(planets: pd.DataFrame, ranges: Ranges, seed: int, block: int) -> pd.DataFrame:
    return draw(planets, ranges, _BLOCK, np.random.default_rng([seed, _ATMOSPHERES, block]))


def _given_rows(rows: pd.DataFrame, block: int) -> pd.DataFrame:
    return rows.iloc[block * _BLOCK : (block + 1) * _BLOCK]


def _model(
    bins: Bins, opacities: Opacities, **options: Any
) -> tuple[ForwardModel, Bins, list[str]]:
    """The model on those of the bins that the opacities cover, and what to say about it."""
    covered = opacities.covers(bins)
    where = f"where the opacities ({opacities.wavelength_range()}) have no data"
    if covered.sum() < FEWEST_CHANNELS:
        span = f"{bins.low.min():.3g}-{bins.high.max():.3g} µm"
        raise InputError(f"The bins ({span}) lie {where}. Check their unit.")
    model, notes = ForwardModel.build(bins[covered], opacities, **options), []
    if opacities.unused:
        notes.append(f"In the folder too, but not asked for: {listing(opacities.unused)}.")
    if not covered.all():
        notes.append(f"Dropped {(~covered).sum()} of {len(bins)} bins, {where}.")
    if (slices := len(model.extinction.wavelengths)) < covered.sum():
        notes.append(f"The bins share {slices} computed wavelengths, so neighbours repeat.")
    return model, bins[covered], notes


def _usable(
    planets: pd.DataFrame, model: ForwardModel, drawn: Ranges
) -> tuple[pd.DataFrame, list[str]]:
    """The planets that have a spectrum in pure H2 and He, and so with any heavier gas added.

    Each must have one at both ends of every drawn range that sets its temperatures.
    """
    parts = model.composition
    own = [
        one.name for part in (parts.profile, parts.terminator) for one in part.declare(parts.domain)
    ]
    spans = {name: span for name, span in drawn.items() if name in own}
    lightest = {name: span[0] for name, span in drawn.items() if name in parts.required}
    corners = (dict(zip(spans, ends, strict=True)) for ends in product(*spans.values()))
    cases = (planets.assign(**lightest | corner) for corner in corners)
    problems = np.max([model.problems(case) for case in cases], axis=0)
    notes = [
        f"Left out {count} of {len(planets)} planets: each {model.explain(problem)}."
        for problem, count in zip(*np.unique_counts(problems[problems > 0]), strict=True)
    ]
    if problems.all():
        raise InputError(f"No planet can be simulated. {' '.join(notes)} Check the units.")
    return planets[problems == 0], notes


def _checked(rows: pd.DataFrame, sheet: Sheet, model: ForwardModel) -> pd.DataFrame:
    """Rows were asked for one by one, so none may be left out."""
    order = "planet", *model.composition.required, *model.parameters
    rows = rows[[name for name in dict.fromkeys(order) if name in rows]]
    if (problems := model.problems(rows)).any():
        row = int(problems.astype(bool).argmax())
        raise InputError(f"{sheet.place(row)}: this planet {model.explain(problems[row])}.")
    return rows
