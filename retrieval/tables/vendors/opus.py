"""Bruker OPUS files, which end in a number."""

from pathlib import Path
from typing import Any

from retrieval.support.errors import InputError
from retrieval.support.files import opening
from retrieval.tables.ordinates import (
    ABSORBANCE,
    INTENSITY,
    KUBELKA_MUNK,
    REFLECTANCE,
    TRANSMITTANCE,
)
from retrieval.tables.scans import parsing, scan_table
from retrieval.tables.table import Table

# By the code of a block's contents. A file holds several, and the first of these is read.
_ORDINATES = {
    **dict.fromkeys((4, 15, 16), ABSORBANCE),  # absorbance, log reflectance and ATR
    12: REFLECTANCE,
    5: TRANSMITTANCE,
    6: KUBELKA_MUNK,
    **dict.fromkeys((10, 11, 17), INTENSITY),  # Raman, emission and photoacoustic
    **dict.fromkeys((19, 18), ""),  # the results of arithmetic
    1: INTENSITY,  # the single beam
}
_REFERENCE, _FLOATS = 2, 1
_UNITS = {"WN": "cm-1", "MI": "µm", "NM": "nm"}


def is_opus(path: Path) -> bool:
    return opening(path, 4) == b"\n\n\xfe\xfe"


def read_opus(path: Path) -> Table:
    """The sample's spectrum as it was last processed."""
    from brukeropus import OPUSFile

    with parsing(path, "an OPUS file"):
        file = OPUSFile(path)
        if any(
            entry["start"] + entry["size"] > path.stat().st_size for entry in file.directory.toc
        ):
            raise ValueError("a block lies beyond its end")
        # The library lists the latest blocks first.
        blocks = [data for data in file.iter_all_data() if _is_spectrum(data.block)]
        if not blocks:
            raise InputError(f"{path} holds only references or interferograms, and no sample.")
        data = min(blocks, key=lambda data: _rank(data.block))
        unread = filter(_is_spectrum, [*file.unmatched_data_blocks, *file.parse_error_blocks])
        if any(_rank(block) < _rank(data.block) for block in unread):
            raise ValueError("its spectrum cannot be decoded")
        if data.dxu not in _UNITS or getattr(data, "dpf", _FLOATS) != _FLOATS:
            raise InputError(f"{path} is in a form that is not read. Export it as JCAMP-DX.")
        is_derivative, order = _rank(data.block)
        ordinate = "" if is_derivative else list(_ORDINATES.values())[order]
        note = f"Read the OPUS block '{data.label}'."
        return scan_table(path, data.x, data.y, _UNITS[data.dxu], ordinate, notes=[note])


def _is_spectrum(block: Any) -> bool:
    _, origin, _, contents, _, _ = block.type
    has_values = block.is_data() or block.is_data_series()
    return has_values and origin != _REFERENCE and contents in _ORDINATES


def _rank(block: Any) -> tuple[bool, int]:
    _, _, _, contents, derivative, _ = block.type
    return derivative > 0, list(_ORDINATES).index(contents)
