"""MATLAB files: plain matrices, structures, and Eigenvector's dataset objects."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from retrieval.axes import unit_in
from retrieval.support.errors import InputError
from retrieval.support.files import check_size
from retrieval.support.names import find_name, listing, plain
from retrieval.tables.channels import FEWEST_CHANNELS
from retrieval.tables.formats import file_of, part_named
from retrieval.tables.merging import stack_tables
from retrieval.tables.ordinates import ordinate_in, with_ordinate
from retrieval.tables.scans import names_after, parsing
from retrieval.tables.table import Table

_SPLIT = r"(?i)[_.]?(cal(ib(rat(ion|e))?)?|train(ing)?|val(id(at(ion|e))?)?|test)(?![a-z])[_.]?"
_AXIS = r"(?i)wav|wl|wn|lambda|axis|freq|shift|var|nm|cm"
_LABELS = r"(?i)(^|[_.])(y|labels?|targets?|conc\w*|prop\w*)($|[_.\d])"


class _Variable(NamedTuple):
    """Numbers or text, with what a dataset object says of its rows and columns."""

    name: str
    values: np.ndarray
    row_names: Sequence[str] = ()
    column_names: Sequence[str] = ()
    axis: np.ndarray | None = None
    axis_name: str = ""

    @property
    def is_matrix(self) -> bool:
        return self.values.ndim == 2 and self.values.dtype.kind == "f"

    @property
    def split(self) -> str:
        """The part of its name that says "calibration", "test" or the like."""
        return found[1].casefold() if (found := re.search(_SPLIT, self.name)) else ""

    @property
    def stem(self) -> str:
        return re.sub(_SPLIT, "", self.name) or self.name


def read_matlab(path: Path, targets: Sequence[str]) -> Table:
    """The matrix that the path names or else the largest, with all that has a row for each."""
    from pymatreader import read_mat, whosmat

    with parsing(file := file_of(path), "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        check_size(file, sum(8 * np.prod(shape, dtype=float) for _, shape, _ in whosmat(file)))
        variables = sorted(_variables(read_mat(file)), key=lambda variable: variable.name)
    matrices = {
        v.name: v for v in variables if v.is_matrix and max(v.values.shape) >= FEWEST_CHANNELS
    }
    if not matrices:
        held = listing(f"{v.name} {v.values.shape}" for v in variables)
        raise InputError(f"{file} has no matrix of spectra. It holds {held}.")
    if wanted := part_named(path):
        chosen = [matrices[find_name(wanted, list(matrices), "matrix")]]
    else:
        usable = [v for v in matrices.values() if v.name not in targets] or matrices.values()
        largest = max(usable, key=lambda v: (not re.search(_LABELS, v.stem), v.values.size))
        chosen = [v for v in matrices.values() if v.stem == largest.stem]
    tables = [_table(spectra, variables, f"{file}#{spectra.name}") for spectra in chosen]
    table = replace(stack_tables(tables), source=str(path))
    note = f"Read {listing(v.name for v in chosen)} from {file}."
    others = [n for n, v in matrices.items() if len(table.axis) in v.values.shape]
    if not wanted and (others := [n for n in others if n not in [v.name for v in chosen]]):
        note += f" It also has {listing(others)}: to read one, give {file}#{others[0]}."
    return replace(table, notes=(note, *table.notes))


def _variables(contents: Mapping[str, Any], prefix: str = "") -> Iterator[_Variable]:
    for name, value in contents.items():
        if name.startswith("__"):
            continue
        if not isinstance(value, dict):
            if (values := _array(value)).size > 1:
                yield _Variable(prefix + name, values)
        elif {"data", "label", "axisscale"} <= value.keys():
            yield _dataset(prefix + name, value)
        else:
            yield from _variables(value, f"{prefix}{name}.")


def _dataset(name: str, fields: Mapping[str, Any]) -> _Variable:
    """Its labels and scales are cells with a row for each dimension: the entries, then a name."""

    def first_set(cell: Any) -> np.ndarray:
        # A dataset may have several sets of labels or scales, which adds a level of cells.
        return _array(cell[0] if isinstance(cell, list) and cell else cell)

    rows, columns = (np.atleast_1d(first_set(cells[0])).tolist() for cells in fields["label"][:2])
    axis, axis_name = map(first_set, fields["axisscale"][1][:2])
    scale = axis if axis.size else None
    return _Variable(name, _array(fields["data"]), rows, columns, scale, str(axis_name))


def _array(value: Any) -> np.ndarray:
    """Floats, or trimmed text. Anything else is empty."""
    if isinstance(value, list) and not all(map(np.isscalar, value)):
        return np.empty(0)
    values = np.asarray(value)
    if values.dtype.kind in "fiub":
        return values.astype(float)
    return np.char.strip(values) if values.dtype.kind == "U" else np.empty(0)


def _table(spectra: _Variable, variables: list[_Variable], source: str) -> Table:
    others = [v for v in variables if v is not spectra and v.split in ("", spectra.split)]
    values, axis, axis_name = spectra.values, spectra.axis, spectra.axis_name
    if axis is None:
        scales = [(v, centres) for v in others if (centres := _as_axis(v)) is not None]
        scales = [(v, centres) for v, centres in scales if len(centres) in values.shape]
        # A sorted label or a sample's number rises too, so a name counts, and then the direction.
        scales.sort(key=lambda s: (not re.search(_AXIS, s[0].name), len(s[1]) != values.shape[1]))
        if scales and (re.search(_AXIS, scales[0][0].name) or len(scales[0][1]) == values.shape[1]):
            scale, axis = scales[0]
            axis_name, others = scale.name, [v for v in others if v is not scale]
            values = values if len(axis) == values.shape[1] else values.T
        else:
            lengths = {len(v.values) for v in others if re.search(_LABELS, v.stem)}
            values = (
                values.T if values.shape[1] in lengths and len(values) not in lengths else values
            )
    rows, channels = values.shape
    is_turned = values is not spectra.values
    columns: dict[str, Any] = {"split": spectra.split} if spectra.split else {}
    if len(spectra.row_names) == rows:
        columns["sample"] = spectra.row_names
    for variable in others:
        # Labels usually run the way that the spectra do.
        may_turn = is_turned or bool(
            re.search(_LABELS, variable.stem) and not variable.column_names
        )
        if may_turn and len(variable.values) != rows:
            variable = variable._replace(values=variable.values.T)
        columns |= _columns(variable, others, rows, channels)
    frame = pd.DataFrame(columns or {"sample": names_after(source, rows)}, index=range(rows))
    table = Table.from_arrays(values, axis, frame, unit=unit_in(axis_name), source=source)
    notes = ("It has no wavelengths, so the channels are numbered.",) if axis is None else ()
    return with_ordinate(replace(table, notes=notes), ordinate_in(spectra.name))


def _as_axis(variable: _Variable) -> np.ndarray | None:
    """Its values, if they are numbers that rise or fall throughout, even as text."""
    if variable.values.ndim != 1 or re.search(_LABELS, variable.stem):
        return None
    centres = pd.to_numeric(variable.values, errors="coerce").astype(float)
    steps = np.diff(centres)
    return centres if (steps > 0).all() or (steps < 0).all() else None


def _columns(
    variable: _Variable, others: list[_Variable], rows: int, channels: int
) -> dict[str, np.ndarray]:
    """The labels that it holds, if it has an entry for each row and is not spectra itself."""
    values, name = variable.values, variable.stem.rpartition(".")[2]
    if values.shape == (rows,):
        return {(*variable.column_names, name)[0]: values}
    if not variable.is_matrix or len(values) != rows:
        return {}
    if (count := values.shape[1]) >= channels or variable.axis is not None:
        return {}
    texts = [v for v in others if v.values.dtype.kind == "U" and v.values.shape == (count,)]
    texts = [v for v in texts if re.search("name|label|lbl", plain(v.name)) and count != rows]
    names = variable.column_names or (texts[0].values.tolist() if len(texts) == 1 else [])
    if len(set(names)) != count:
        names = [f"{name}{n + 1}" for n in range(count)]
    return dict(zip(names, values.T, strict=True))
