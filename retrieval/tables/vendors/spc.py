"""Galactic (GRAMS) SPC files."""

import io
import logging
from pathlib import Path

import numpy as np

from retrieval.support.errors import InputError
from retrieval.tables.ordinates import (
    ABSORBANCE,
    INTENSITY,
    KUBELKA_MUNK,
    REFLECTANCE,
    TRANSMITTANCE,
)
from retrieval.tables.scans import parsing, scan_table
from retrieval.tables.table import Table

_NEW_FORMAT = b"K"
_LOG_OFFSET = slice(248, 252)
_UNITS = {"XWAVEN": "cm-1", "XRAMANS": "cm-1", "XUMETR": "µm", "XNMETR": "nm", "XEV": "eV"}
_ORDINATES = {
    **dict.fromkeys(("YABSRB", "YLOGDR"), ABSORBANCE),
    **dict.fromkeys(("YCOUNT", "YINTENS", "YRELINT", "YENERGY", "YEMISN"), INTENSITY),
    "YKMONK": KUBELKA_MUNK,
    "YTRANS": TRANSMITTANCE,
    "YREFLEC": REFLECTANCE,
}


def read_spc(path: Path) -> Table:
    """A row for each subfile."""
    from spc_io import SpcRaw

    logging.getLogger("spc_io").setLevel(logging.ERROR)
    with parsing(path, "a Galactic SPC file"):
        content = bytearray(path.read_bytes())
        if content[1:2] != _NEW_FORMAT:
            raise InputError(
                f"{path} is not in Galactic's SPC format of 1996. Its older one, and Shimadzu's "
                "and EDAX's .spc files, are not read: export it as text or JCAMP-DX."
            )
        # Programs lay out the closing log in ways that the library refuses, and we do not need it.
        end = int.from_bytes(content[_LOG_OFFSET], "little") or len(content)
        content[_LOG_OFFSET] = bytes(4)
        file = SpcRaw.from_bytes_io(io.BytesIO(content[:end]))
        header, subfiles = file.main_header, file.subs
        if header.fytype.YIGRAM:
            raise InputError(f"{path} holds an interferogram, and no spectrum.")
        if not header.ftflgs.TMULTI:
            subfiles[0].header.subexp = header.fexp  # A lone subfile's own exponent is not used.
        if header.ftflgs.TXYXYS:
            centres = subfiles[0].xarray
            if not all(np.array_equal(subfile.xarray, centres) for subfile in subfiles):
                raise InputError(f"{path} has spectra on different axes. Export each on its own.")
        elif header.ftflgs.TXVALS:
            centres = file.xarray
        else:
            centres = np.linspace(header.ffirst, header.flast, header.fnpts)
        spectra = [subfile.yarray for subfile in subfiles]
        unit, ordinate = _UNITS.get(str(header.fxtype), ""), _ORDINATES.get(str(header.fytype), "")
        return scan_table(path, centres, spectra, unit, ordinate)
