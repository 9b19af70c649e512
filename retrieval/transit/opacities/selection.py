"""Choosing a table for each gas, and saying what those tables can and cannot do."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from retrieval.axes import Bins
from retrieval.support.caches import cache_folder
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import listing, plain, snake_case
from retrieval.support.reasons import Reason
from retrieval.transit.gases import formula_in
from retrieval.transit.opacities import alkalis, builtin
from retrieval.transit.opacities.caveats import Caveat
from retrieval.transit.opacities.folders import Folder, download_folder
from retrieval.transit.opacities.ktables import FINE_WEIGHTS, WEIGHTS, GasTable, reduce_table

# Part of every cache key: raise it when reduce_table's results change.
_CACHE_VERSION = 2


@dataclass(frozen=True, eq=False)
class Opacities:
    """A table for each gas, and the temperatures in K at which all are sampled."""

    tables: tuple[GasTable, ...]
    temperatures: np.ndarray
    unused: tuple[str, ...] = ()  # other gases that the folder has
    folder_caveats: tuple[Reason, ...] = ()
    origin: str = "built-in"  # what loads the same tables again

    @classmethod
    def load(cls, gases: Sequence[str], folder: PathLike | None = None) -> Self:
        """Each gas from the folder if it is there, and otherwise from the package.

        By default the folder is the one that ``retrieval opacity download`` fills. The word
        "built-in" asks for the package's tables alone. The folder's tables, if any is used, set the
        range of temperatures.
        """
        if folder is None:
            offered = Folder.scan(download_folder())
        elif snake_case(str(folder)) in ("built_in", "builtin"):
            offered = Folder({}, {})
        else:
            offered = Folder.named(Path(folder))
        chosen = [_choose(gas, offered) for gas in gases]
        tables = tuple(table for table, _ in chosen)
        if len({table.gas for table in tables}) < len(tables):
            raise InputError(f"A gas is named twice among {listing(gases)}.")
        deciding = _deciding(tables)
        # The collision table adds nodes every 100 K, so one coarse table cannot coarsen the rest.
        grids = [table.temperatures for table in deciding] + [builtin.collision_table("H2-H2")[1]]
        nodes = np.unique(np.concatenate(grids))
        lowest = max(table.temperatures[0] for table in deciding)
        highest = min(table.temperatures[-1] for table in deciding)
        if lowest >= highest:
            sources = listing(table.source for table in deciding)
            raise InputError(f"These tables have no range of temperatures in common: {sources}.")
        unused = tuple(gas for gas in offered.gases if all(table.gas != gas for table in tables))
        caveats = [caveat for _, found in chosen for caveat in found] + offered.caveats()
        from_files = any(table.identity for table in tables)
        origin = str(Path(folder or download_folder()).resolve()) if from_files else "built-in"
        nodes = nodes[(lowest <= nodes) & (nodes <= highest)]
        return cls(tables, nodes, unused, tuple(caveats), origin)

    @property
    def gases(self) -> tuple[str, ...]:
        return tuple(table.gas for table in self.tables)

    def covers(self, bins: Bins) -> np.ndarray:
        """Which bins every gas, and collision-induced absorption, has data for."""
        within = bins.high <= builtin.collision_table("H2-H2")[0][-1]
        return np.all([within, *(table.covers(bins) for table in self.tables)], axis=0)

    def cells(self, bins: Bins) -> Bins:
        """What the opacities resolve over these bins: the coarsest table's own, or else R = 200.

        The user's tables decide, if any is used.
        """
        low, high = bins.low.min(), bins.high.max()
        within = [t.bins[(t.bins.high > low) & (t.bins.low < high)] for t in _deciding(self.tables)]
        cells, finest = min(within, key=len), builtin.cells_between(low, high)
        # A retrieval's time is proportional to the number of cells.
        if len(cells) > 1.5 * len(finest):
            cells = finest
        return cells[self.covers(cells)]

    def wavelength_range(self) -> str:
        tables = self.tables or [builtin.gas_table("H2O")]
        low, high = max(t.bins.low.min() for t in tables), min(t.bins.high.max() for t in tables)
        return f"{low:.3g}-{high:.3g} µm"

    def describe(self) -> str:
        """One line: where each gas is from, at what resolution, and for what temperatures."""
        sources = defaultdict(list)
        for table in self.tables:
            sources[_describe(table)].append(table.gas)
        parts = [f"{' '.join(gases)} from {source}" for source, gases in sources.items()]
        return "; ".join(parts) or "no gas"

    def caveats(self) -> list[Reason]:
        """Where a table is held at its last value, is known to be off, or was one of several."""
        ranges = {table.gas: table.temperatures for table in self.tables}
        ranges["collision-induced absorption"] = builtin.collision_table("H2-H2")[1]
        held = defaultdict(list)
        for name, temperatures in ranges.items():
            if temperatures[0] > self.temperatures[0]:
                held[Caveat.HELD_BELOW_TEMPERATURE, temperatures[0]].append(name)
            if temperatures[-1] < self.temperatures[-1]:
                held[Caveat.HELD_ABOVE_TEMPERATURE, temperatures[-1]].append(name)
        for table in self.tables:
            if table.pressures[-1] < 9.9:
                held[Caveat.HELD_ABOVE_PRESSURE, table.pressures[-1]].append(table.gas)
            # Below about 1e-5 bar lines have their Doppler widths, so holding a table is exact.
            if table.pressures[0] > 1.1e-5:
                held[Caveat.HELD_BELOW_PRESSURE, table.pressures[0]].append(table.gas)
        caveats = [
            code(limit=float(limit), gases=", ".join(names))
            for (code, limit), names in held.items()
        ]
        built_in = [table.gas for table in self.tables if table.source == builtin.SOURCE]
        if modelled := [gas for gas in built_in if gas in builtin.STRONG_BANDS_ONLY]:
            caveats.append(Caveat.STRONG_BANDS_ONLY(gases=", ".join(modelled)))
        return [*caveats, *self.folder_caveats]


def _deciding(tables: Sequence[GasTable]) -> list[GasTable]:
    """The tables that set the grids: the user's, if any is used."""
    return [table for table in tables if table.identity] or [builtin.gas_table("H2O")]


def _describe(table: GasTable) -> str:
    if table.source == alkalis.SOURCE:
        return table.source
    resolution = float(f"{np.median(table.bins.centres / table.bins.widths):.2g}")
    low, high = table.temperatures[[0, -1]]
    return f"{table.source} (R = {resolution:,.0f} and {low:g}-{high:g} K)"


def _choose(gas: str, offered: Folder) -> tuple[GasTable, list[Reason]]:
    known = dict.fromkeys([*offered.gases, *builtin.GASES, *alkalis.DOUBLETS])
    alike = [name for name in known if plain(name) == plain(gas)]
    # Letter case is forgiven, unless it makes another formula: Cs is not CS.
    typed = gas.strip()
    if formula_in(typed) == typed or len(alike) > 1:
        alike = [name for name in alike if name == formula_in(typed)]
    if not alike:
        raise InputError(
            f"There is no opacity for '{gas}', only for {listing(known, 30)}. Give a folder that "
            "has its table with --opacity."
        )
    name = alike[0]
    if name in offered.gases:
        return offered.open(name)
    table = builtin.gas_table(name) if name in builtin.GASES else alkalis.gas_table(name)
    if variants := offered.variants(name):
        return table, [Caveat.ONLY_VARIANTS(gas=name, variants=listing(variants))]
    return table, []


def reduced(table: GasTable, bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """:func:`reduce_table` with its g-points' weights, done once for each file and set of bins."""
    if not table.identity:
        return reduce_table(table, bins), WEIGHTS
    key = f"{_CACHE_VERSION} {table.identity}".encode() + np.r_[bins.low, bins.high].tobytes()
    path = cache_folder() / "reduced" / f"{table.gas}-{hashlib.sha256(key).hexdigest()[:24]}.npy"
    # A cache that cannot be read or written costs only time.
    with suppress(OSError, ValueError, EOFError):
        return np.load(path), FINE_WEIGHTS
    values = reduce_table(table, bins, FINE_WEIGHTS)
    with suppress(OSError), replacing(path) as temporary:
        np.save(temporary, values)
    return values, FINE_WEIGHTS
