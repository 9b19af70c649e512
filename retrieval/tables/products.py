"""One observation by ChemCam or SuperCam, as the Planetary Data System has it: many shots."""

import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from retrieval.support.errors import InputError
from retrieval.support.files import check_readable
from retrieval.tables.sheets import Sheet
from retrieval.tables.table import Table

# The first shots clear away dust. Both teams drop this many.
DUST_SHOTS = 5
_SHOT = re.compile(r"shot[ _]?(\d+)", re.IGNORECASE)
_LARGEST_FITS_BYTES = 200 * 10**6


def is_ccs(sheet: Sheet) -> bool:
    """Without its summaries or its name, such a sheet is a table of spectra named shot1 ..."""
    marked = sheet.find("median", "mean") or "ccs" in Path(sheet.source).name.casefold()
    return bool(marked) and any(map(_SHOT.fullmatch, sheet.header[:4]))


def read_ccs(sheet: Sheet, dust_shots: int) -> Table:
    """A ChemCam product of cleaned, calibrated spectra, whose channels are rows."""
    numbered = {int(m[1]): name for name in sheet.header if (m := _SHOT.fullmatch(name))}
    wave = next((name for name in sheet.header if "wave" in name.casefold()), "wave")
    positions = list(map(sheet.position, [wave, *(numbered[n] for n in sorted(numbered))]))
    blocks = [sheet, *sheet.later_blocks(positions)]
    values = np.concatenate([block.matrix(positions) for block in blocks]).T.copy()
    return _averaged(values[1:], values[0], dust_shots, sheet.source, {})


def read_fits(path: Path, dust_shots: int) -> Table:
    """A calibrated SuperCam LIBS product."""
    from astropy.io import fits

    check_readable(path, _LARGEST_FITS_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as parts:

            def columns(name: str) -> np.ndarray:
                return np.array([parts[name].data[n] for n in parts[name].columns.names], float)

            wavelengths, shots = columns("WAVELENGTH")[0], columns("SPECTRA")
            flags = columns("SATURATION") if "SATURATION" in parts else np.zeros((1, 1))
            target = str(parts[0].header.get("TARGETNM") or "")
    except (OSError, LookupError, ValueError, TypeError, AttributeError, fits.VerifyError) as error:
        raise InputError(
            f"{path} is cut short, or is not a calibrated SuperCam LIBS product with the tables "
            f"WAVELENGTH and SPECTRA ({error})."
        ) from error
    table = _averaged(shots, wavelengths, dust_shots, str(path), {"target": [target]})
    if saturated := (flags[dust_shots:] > 0).any(0).sum():
        note = f"{path.name}: {saturated} channels are saturated, so their lines read too low."
        return replace(table, notes=(*table.notes, note))
    return table


def _averaged(
    shots: np.ndarray,
    wavelengths: np.ndarray,
    dust_shots: int,
    source: str,
    columns: dict[str, list[str]],
) -> Table:
    if not 0 <= dust_shots < len(shots):
        raise InputError(
            f"{source} has {len(shots)} shots, and the first {dust_shots} are dropped as dust. "
            "Lower --dust-shots."
        )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nanmean(shots[dust_shots:], 0)
    named = {"sample": [Path(source).stem], **columns}
    table = Table.from_arrays(mean, wavelengths, named, unit="nm", source=source)
    return replace(table, notes=(f"Shots averaged, without the first {dust_shots}.",))
