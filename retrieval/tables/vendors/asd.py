"""ASD FieldSpec and LabSpec files, of versions 1 to 8.

The one kept library writes a log into the working folder when it is imported, so it is not used.
"""

import re
import struct
from pathlib import Path

import numpy as np

from retrieval.support.files import opening
from retrieval.tables.ordinates import INTENSITY, REFLECTANCE, TRANSMITTANCE
from retrieval.tables.scans import parsing, scan_table
from retrieval.tables.table import Table

# The version, the kind of data, the first wavelength and the step, the number format, the channels.
_HEADER = struct.Struct("<3s183xB4xffB4xH278x")
# Whether a white reference was taken, and the length of the text in front of it.
_REFERENCE_HEADER = struct.Struct("<h16xH")
_FORMATS = {0: "<f4", 2: "<f8"}
_RAW, _REFLECTED, _TRANSMITTED, _ABSORBED = 0, 1, 6, 8


def is_asd(path: Path) -> bool:
    """Older programs end these files in a number."""
    start = opening(path, _HEADER.size)
    return bool(re.match(rb"ASD|as[2-8d]", start)) and bytes(8) in start


def read_asd(path: Path) -> Table:
    """The sample's counts over the white reference's, if one was taken."""
    with parsing(path, "an ASD file"):
        content = path.read_bytes()
        version, kind, first, step, number_format, count = _HEADER.unpack_from(content)
        values = np.frombuffer(content, _FORMATS[number_format], count, _HEADER.size)
        centres = first + step * np.arange(count)
        ratio = TRANSMITTANCE if kind == _TRANSMITTED else REFLECTANCE
        if version == b"ASD":  # Version 1 holds the result itself.
            ordinate = {_RAW: INTENSITY, _REFLECTED: ratio, _TRANSMITTED: ratio}.get(kind, "")
            return scan_table(path, centres, values, "nm", ordinate)
        offset = _HEADER.size + values.nbytes
        has_reference, length = _REFERENCE_HEADER.unpack_from(content, offset)
        offset += _REFERENCE_HEADER.size + length
        reference = np.frombuffer(content, values.dtype, count, offset)
        if not has_reference or kind not in (_RAW, _REFLECTED, _TRANSMITTED, _ABSORBED):
            note = "Read as raw counts, with no white reference or calibration."
            return scan_table(path, centres, values, "nm", INTENSITY, notes=[note])
        note = "Divided by the white reference."
        return scan_table(path, centres, values / reference, "nm", ratio, notes=[note])
