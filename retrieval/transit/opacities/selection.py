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
from retrieval.support.downloads import cache_folder
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, replacing
from retrieval.support.names import listing, plain
from retrieval.transit.opacities import alkalis, builtin
from retrieval.transit.opacities.files import ENDINGS, open_table
from retrieval.transit.opacities.ktables import GasTable, reduce_table

# Part of every cache key: raise it when reduce_table's results change.
_CACHE_VERSION = 1
# The highest resolving power of cells. A retrieval's time is proportional to it.
_MAX_RESOLUTION = 100


@dataclass(frozen=True, eq=False)
class Opacities:
    """A table for each gas, and the temperatures in K at which all are sampled."""

    tables: tuple[GasTable, ...]
    temperatures: np.ndarray
    unused: tuple[str, ...] = ()  # other gases that the folder has

    @classmethod
    def load(cls, gases: Sequence[str], folder: PathLike | None = None) -> Self:
        """Each gas from the folder if it is there, and otherwise from the package.

        The folder's tables, if any is used, set the range of temperatures.
        """
        offered = {} if folder is None else _tables_in(Path(folder))
        tables = tuple(_choose(gas, offered) for gas in gases)
        if len({table.gas for table in tables}) < len(tables):
            raise InputError(f"A gas is named twice among {listing(gases)}.")
        deciding = [table for table in tables if table.identity] or [builtin.gas_table("H2O")]
        # The collision table adds nodes every 100 K, so one coarse table cannot coarsen the rest.
        grids = [table.temperatures for table in deciding] + [builtin.collision_table("H2-H2")[1]]
        nodes = np.unique(np.concatenate(grids))
        lowest = max(table.temperatures[0] for table in deciding)
        highest = min(table.temperatures[-1] for table in deciding)
        if lowest >= highest:
            raise InputError(f"The tables in {folder} have no range of temperatures in common.")
        unused = tuple(gas for gas in offered if all(table.gas != gas for table in tables))
        return cls(tables, nodes[(lowest <= nodes) & (nodes <= highest)], unused)

    @property
    def gases(self) -> tuple[str, ...]:
        return tuple(table.gas for table in self.tables)

    def covers(self, bins: Bins) -> np.ndarray:
        """Which bins every gas, and collision-induced absorption, has data for."""
        within = bins.high <= builtin.collision_table("H2-H2")[0][-1]
        return np.all([within, *(table.covers(bins) for table in self.tables)], axis=0)

    def cells(self, bins: Bins) -> Bins:
        """What the opacities resolve over these bins: the coarsest table's own, or else R = 100.

        The user's tables decide, if any is used.
        """
        deciding = [table for table in self.tables if table.identity] or [builtin.gas_table("H2O")]
        low, high = bins.low.min(), bins.high.max()
        within = [t.bins[(t.bins.high > low) & (t.bins.low < high)] for t in deciding]
        cells = min(within, key=len)
        if len(cells) > 1.5 * (count := int(_MAX_RESOLUTION * np.log(high / low)) + 1):
            edges = np.geomspace(low, high, count + 1)
            cells = Bins(edges[:-1], edges[1:])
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

    def caveats(self) -> list[str]:
        """Where a table is held at its last value, or is known to be off."""
        ranges = {table.gas: table.temperatures for table in self.tables}
        ranges["collision-induced absorption"] = builtin.collision_table("H2-H2")[1]
        held = defaultdict(list)
        for name, temperatures in ranges.items():
            if temperatures[0] > self.temperatures[0]:
                held[f"below {temperatures[0]:g} K"].append(name)
            if temperatures[-1] < self.temperatures[-1]:
                held[f"above {temperatures[-1]:g} K"].append(name)
        for table in self.tables:
            if table.pressures[-1] < 9.9:
                held[f"above {table.pressures[-1]:g} bar"].append(table.gas)
            if table.pressures[0] > 1.1e-5:
                held[f"below {table.pressures[0]:g} bar"].append(table.gas)
        notes = [
            f"Held at the last value {where}: {listing(names)}." for where, names in held.items()
        ]
        if any(table.gas == "NH3" and not table.identity for table in self.tables):
            notes.append(builtin.NH3_CAVEAT)
        return notes


def _describe(table: GasTable) -> str:
    if table.identity:
        resolution = float(f"{np.median(table.bins.centres / table.bins.widths):.2g}")
    elif table.source == builtin.SOURCE:
        resolution = builtin.RESOLUTION
    else:
        return table.source
    low, high = table.temperatures[[0, -1]]
    return f"{table.source} (R = {resolution:g} and {low:g}-{high:g} K)"


def _tables_in(folder: Path) -> dict[str, dict[Path, GasTable]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of opacity tables.")
    offered: dict[str, dict[Path, GasTable]] = defaultdict(dict)
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in ENDINGS:
            table = open_table(path)
            offered[table.gas][path] = table
    if not offered:
        raise InputError(
            f"{folder} has no opacity table ({listing(ENDINGS)}). 'retrieval opacity download' "
            "fetches some."
        )
    return offered


def _choose(gas: str, offered: dict[str, dict[Path, GasTable]]) -> GasTable:
    known = dict.fromkeys([*offered, *builtin.GASES, *alkalis.DOUBLETS])
    name = next((name for name in known if plain(name) == plain(gas)), None)
    if name is None:
        raise InputError(
            f"There is no opacity for '{gas}', only for {listing(known, 30)}. Give a folder that "
            "has its table with --opacity."
        )
    if name not in offered:
        return builtin.gas_table(name) if name in builtin.GASES else alkalis.gas_table(name)
    if len(offered[name]) > 1:
        raise InputError(f"Keep one table of {name} in the folder, not {listing(offered[name])}.")
    return next(iter(offered[name].values()))


def reduced(table: GasTable, bins: Bins) -> np.ndarray:
    """:func:`reduce_table`, done once for each file and set of bins."""
    if not table.identity:
        return reduce_table(table, bins)
    key = f"{_CACHE_VERSION} {table.identity}".encode() + np.r_[bins.low, bins.high].tobytes()
    path = cache_folder() / "reduced" / f"{table.gas}-{hashlib.sha256(key).hexdigest()[:24]}.npy"
    # A cache that cannot be read or written costs only time.
    with suppress(OSError, ValueError, EOFError):
        return np.load(path)
    values = reduce_table(table, bins)
    with suppress(OSError), replacing(path) as temporary:
        np.save(temporary, values)
    return values
