"""Writers of made-up files in instruments' formats, from the formats' own descriptions."""

import struct

import numpy as np


def opus(x, blocks):
    """``blocks`` are (origin, contents, values), in the order in which they were written."""

    def parameters(values):
        fields = {"DPF": 1, "NPT": len(x), "FXV": x[0], "LXV": x[-1], "CSF": 0.5, "DXU": b"WN\0\0"}
        fields |= {"MXY": 0.5 * float(values.max()), "MNY": 0.5 * float(values.min())}
        content = b""
        for name, value in fields.items():
            kind = 0 if isinstance(value, int) else 2 if isinstance(value, bytes) else 1
            data = value if kind == 2 else struct.pack("<d" if kind else "<i", value)
            content += struct.pack("<4shh", name.encode(), kind, len(data) // 2) + data
        return content + b"END\0\0\0\0\0"

    parts = []
    for origin, contents, values in blocks:
        code, stored = 3 | origin << 2 | contents << 10, (2 * values).astype("<f4")
        parts += [(code, stored.tobytes()), (code | 1 << 4, parameters(stored))]
    directory, start = struct.pack("<3i", 13 << 10, 120, 24), 504
    for code, content in parts:
        directory += struct.pack("<3i", code, len(content) // 4, start)
        start += len(content)
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, 40, len(parts) + 1)
    return header + directory.ljust(480, b"\0") + b"".join(content for _, content in parts)


def omnic(x, spectra, ordinate=17, axis=1):
    entries, body, start = b"", b"", 1024
    for n, values in enumerate(np.atleast_2d(spectra)):
        header = struct.pack("<4xIB3xB3xff", len(x), axis, ordinate, x[0], x[-1]).ljust(212, b"\0")
        title = f"scan {n}".encode().ljust(260, b"\0")
        for key, content in ((2, header), (107, title), (3, values.astype("<f4").tobytes())):
            entries += struct.pack("<BxII6x", key, start + len(body), len(content))
            body += content
    top = b"Spectral Data File".ljust(294, b"\0") + struct.pack("<H8x", len(entries) // 16)
    return (top + entries).ljust(start, b"\0") + body


def spc(x, spectra, ordinate=2, exponent=-128, has_x=False):
    """An exponent of -128 means floats. A lone subfile's own exponent is left at zero."""
    spectra = np.atleast_2d(spectra)
    is_multi = len(spectra) > 1
    fields = 4 * is_multi + 128 * has_x, b"K", exponent, len(x), x[0], x[-1], len(spectra), 1
    content = struct.pack("<BcxbIddIBB", *fields, ordinate).ljust(512, b"\0")
    content += x.astype("<f4").tobytes() * has_x
    for n, values in enumerate(spectra):
        content += struct.pack("<xbH28x", exponent * is_multi, n)
        scaled = values if exponent == -128 else values * 2.0 ** (32 - exponent)
        content += scaled.astype("<f4" if exponent == -128 else "<i4").tobytes()
    return content


def asd(x, counts, white, version=b"as7"):
    header = bytearray(version.ljust(484, b"\0"))
    header[186], header[199] = 1, 2
    struct.pack_into("<ff", header, 191, x[0], x[1] - x[0])
    struct.pack_into("<H", header, 204, len(x))
    reference = struct.pack("<h16xH5s", -(white is not None), 5, b"panel")
    white = np.zeros(len(x)) if white is None else white
    return bytes(header) + counts.tobytes() + reference + white.tobytes()


def jcamp(x, body, form="##XYDATA=(X++(Y..Y))", title="a rock", factor=0.001):
    return (
        f"##TITLE={title}\n##JCAMP-DX=4.24 $$ by us\n##XUNITS=1/CM\n##YUNITS=ABSORBANCE\n"
        f"##YFACTOR={factor}\n##FIRSTX={x[0]}\n##LASTX={x[-1]}\n##NPOINTS={len(x)}\n{form}\n"
        f"{body}\n##END=\n"
    )
