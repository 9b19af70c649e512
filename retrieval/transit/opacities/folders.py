"""Finding each gas's table in a folder that was laid out for another code."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import platformdirs

from retrieval.support.errors import InputError
from retrieval.support.names import listing
from retrieval.support.reasons import Reason
from retrieval.transit.gases import species_in
from retrieval.transit.opacities.caveats import Caveat
from retrieval.transit.opacities.files import ENDINGS, Entry, entries_in, open_entry
from retrieval.transit.opacities.ktables import GasTable

# petitRADTRANS keeps collisions, clouds, chemistry and stars beside its line opacities.
_OTHER_KINDS = re.compile(r"\.(cia|co|chem|star)table\.")
_RESOLUTION = re.compile(r"[._]R_?([1-9]\d*(?:e\+?\d{1,2})?)(?![^\W_])")
_USUAL_RESOLUTION = 1000


def download_folder() -> Path:
    """Where downloaded tables are kept: in the user's data, or in what RETRIEVAL_DATA names."""
    default = platformdirs.user_data_dir("spectral-retrieval")
    return Path(os.environ.get("RETRIEVAL_DATA") or default) / "opacities"


class Folder(NamedTuple):
    """The tables under a folder by formula, and the error from each file that is unreadable."""

    entries: dict[str, list[Entry]]
    unreadable: dict[Path, InputError]

    @classmethod
    def scan(cls, path: Path) -> Self:
        """Read the headers of a file, or of all under a folder, which may be absent or empty."""
        entries, unreadable = defaultdict(list), {}
        for file in [path] if path.is_file() else _candidates(path):
            try:
                found = entries_in(file)
            except InputError as error:
                unreadable[file] = error
                # If its gas is asked for, the damage must be reported and not worked around.
                found = [Entry(file, species)] if (species := species_in(file.name)) else []
            for entry in found:
                entries[entry.species.formula].append(entry)
        return cls(dict(entries), unreadable)

    @classmethod
    def named(cls, path: Path) -> Self:
        """:meth:`scan` for a path that the user gave, which must hold a table."""
        if not path.exists():
            raise InputError(f"{path} is not a folder of opacity tables, nor the word 'built-in'.")
        folder = cls.scan(path)
        if folder.entries:
            return folder
        if folder.unreadable:
            raise next(iter(folder.unreadable.values()))
        raise InputError(
            f"{path} has no opacity table ({listing(ENDINGS)}). 'retrieval opacity download' "
            "fetches some."
        )

    @property
    def gases(self) -> list[str]:
        return [gas for gas in self.entries if self._ordinary(gas)]

    def _ordinary(self, gas: str) -> list[Entry]:
        return [entry for entry in self.entries[gas] if not entry.species.variant]

    def variants(self, gas: str) -> list[str]:
        """The names of the gas's ions and rare isotopologues that have tables."""
        return sorted({entry.species.variant for entry in self.entries.get(gas, [])} - {""})

    def open(self, gas: str) -> tuple[GasTable, list[Reason]]:
        """The gas's best table that opens, with a caveat if there was a choice."""
        entries = sorted(self._ordinary(gas), key=_merit, reverse=True)
        errors = []
        for entry in entries:
            try:
                table = open_entry(entry)
            except InputError as error:
                errors.append(error)
                continue
            if len(entries) == 1:
                return table, []
            return table, [Caveat.SEVERAL_TABLES(count=len(entries), gas=gas, used=table.source)]
        raise errors[0]

    def caveats(self) -> list[Reason]:
        if not self.unreadable:
            return []
        return [Caveat.UNREADABLE_FILES(files=listing((p.name for p in self.unreadable), 3))]


def _merit(entry: Entry) -> tuple[bool, float, str]:
    """Like petitRADTRANS, prefer the main isotopologue at R = 1000. Finer beats coarser.

    Of equals the last by name wins, which is the latest version of POSEIDON's database.
    """
    stated = _RESOLUTION.search(entry.path.name)
    finer_by = math.log(float(stated[1]) / _USUAL_RESOLUTION) if stated else 0
    closeness = 1 / (1 + finer_by) if finer_by >= 0 else finer_by
    return not entry.species.natural, closeness, entry.path.name


def _candidates(folder: Path) -> Iterator[Path]:
    """Files that may hold tables. Links are followed, and each file comes once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            wanted = path.suffix.lower() in ENDINGS and not _OTHER_KINDS.search(name)
            if wanted and not name.startswith(".") and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path
