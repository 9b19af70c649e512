"""Thermo OMNIC's files of one spectrum (.spa) or of a group (.spg)."""

import logging
from pathlib import Path
from typing import IO

from retrieval.axes import unit_named
from retrieval.support.errors import InputError
from retrieval.support.files import opening
from retrieval.tables.ordinates import ordinate_in
from retrieval.tables.scans import parsing, scan_table
from retrieval.tables.table import Table


def read_omnic(path: Path) -> Table:
    from spectrochempy_omnic import OMNICReader

    class Reader(OMNICReader):
        @staticmethod
        def _readbtext(file: IO[bytes], position: int, size: int | None) -> str:
            # The library would look for the end of a damaged file's history for ever.
            return "" if size is None else OMNICReader._readbtext(file, position, size)

    logging.getLogger("spectrochempy-omnic").setLevel(logging.ERROR)
    with parsing(path, "an OMNIC file"):
        if opening(path, 18) != b"Spectral Data File":
            raise ValueError("it does not start as one")
        scans = Reader(path.read_bytes(), suffix=path.suffix)
        if not scans.x_units:
            raise InputError(f"{path} holds an interferogram, or has an axis of an unknown kind.")
        # The library gives this title to every kind that it does not know.
        stated = "" if scans.title == "intensity" else f"{scans.title} {scans.units}"
        titles = [title.partition("\n")[0] for title in scans.y_labels[1]]
        names = titles if len(titles) > 1 else []
        unit = unit_named(scans.x_units)
        return scan_table(path, scans.x, scans.data, unit, ordinate_in(stated), names)
