"""Tables stored as NumPy archives."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from retrieval.axes import unit_in
from retrieval.support.errors import InputError
from retrieval.support.files import check_readable
from retrieval.support.names import listing, plain
from retrieval.tables.table import Table

_SPECTRA = ("spectra", "x", "intensity", "intensities", "flux", "depth")
_AXIS = ("wave", "wl", "wvl", "axis")
_LABELS = ("y", "labels", "targets")
_NAMES = ("target_names", "label_names", "names", "targets")


def read_npz(path: Path, targets: Sequence[str]) -> Table:
    """Spectra as a matrix, an optional axis, and labels as vectors or as a named matrix."""
    check_readable(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive}
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or past the limit of memory: {error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not an npz file of plain numbers and strings: {error}"
        ) from error
    wanted = {plain(target) for target in targets}

    def pop(ndim: int, kinds: str, beginnings: tuple[str, ...]) -> tuple[str, np.ndarray | None]:
        for name, array in arrays.items():
            named = plain(name).startswith(beginnings) and plain(name) not in wanted
            if named and array.ndim == ndim and array.dtype.kind in kinds:
                return name, arrays.pop(name)
        return "", None

    held = listing(f"{name} {array.shape}" for name, array in arrays.items())
    _, matrix = pop(2, "fiu", _LABELS)
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    if len(matrices) > 1:
        matrices = [name for name in matrices if plain(name) in _SPECTRA]
    if len(matrices) != 1 or arrays[matrices[0]].dtype.kind not in "fiu":
        raise InputError(f"{path} needs one matrix of numbers named 'spectra', but holds {held}.")
    spectra = arrays.pop(matrices[0])
    axis_name, axis = pop(1, "fiu", _AXIS)
    if axis is not None and len(axis) == len(spectra) != spectra.shape[1]:
        spectra = spectra.T
    if matrix is not None:
        _, names = pop(1, "US", _NAMES)
        names = np.arange(matrix.shape[1]).astype(str) if names is None else names.astype(str)
        if matrix.shape != (len(spectra), len(names)):
            raise InputError(f"{path}: the labels do not fit the spectra and names in {held}.")
        arrays |= {
            f"y{name}" if name.isdigit() else str(name): column
            for name, column in zip(names, matrix.T, strict=True)
        }
    columns = {
        name: array.astype(str) if array.dtype.kind == "S" else array
        for name, array in arrays.items()
        if array.shape == (len(spectra),)
    }
    return Table.from_arrays(spectra, axis, columns, unit=unit_in(axis_name), source=str(path))
