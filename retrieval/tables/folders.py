"""A folder of files as one table, with a row for each spectrum."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from retrieval.axes import Axis, unmeasured_channels
from retrieval.support.errors import InputError, NoSpectraError
from retrieval.support.names import listing
from retrieval.tables.merging import stack_tables
from retrieval.tables.signals import is_background
from retrieval.tables.table import Table

MOST_FILES = 50_000
# A calibration drifts by a channel or two. A file that lacks more was measured in another way.
_MOST_LOST = 0.02


def read_folder(folder: Path, read: Callable[[Path], Table], labels: Path | None) -> Table:
    """Every file in it and below it, but for hidden ones and the ``labels``."""
    tables, errors, backgrounds = {}, {}, []
    for file in _files(folder):
        if labels is not None and labels.exists() and file.samefile(labels):
            continue
        if is_background(file.stem):
            backgrounds.append(file.name)
            continue
        try:
            tables[file] = _with_origin(read(file), file.relative_to(folder))
        except InputError as error:
            errors[file] = error
    if not tables:
        cause = next(iter(errors.values()), "")
        raise InputError(f"{folder} has no file of spectra that can be read. {cause}".strip())
    # Notes and pictures often lie beside the spectra, but no scan may go missing.
    kinds = set(map(_kind, tables))
    for file, fault in errors.items():
        if _kind(file) in kinds and not isinstance(fault, NoSpectraError):
            raise InputError(f"{fault} Repair that file, or move it out of {folder}.") from fault
    table = stack_tables(list(tables.values()), _common_axis(list(tables.values())))
    passed_over = {"darks or references": backgrounds, "no spectra": [f.name for f in errors]}
    notes = [f"Read {len(tables)} files in {folder}."]
    notes += [
        f"Left out, as {why}: {listing(names)}" for why, names in passed_over.items() if names
    ]
    return replace(table, source=str(folder), notes=(*notes, *table.notes))


def _files(folder: Path) -> list[Path]:
    """In the order that people count in: scan2 before scan10."""
    files = []
    for path in folder.rglob("*"):
        is_hidden = any(p.startswith((".", "~$", "__")) for p in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden:
            files.append(path)
        if len(files) > MOST_FILES:
            raise InputError(f"{folder} has over {MOST_FILES:,} files, which is the limit.")
    return sorted(files, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f).casefold()))


def _kind(file: Path) -> str:
    """Its ending. OPUS numbers them."""
    return re.sub(r"^\.\d+$", ".0", file.suffix.lower())


def _with_origin(table: Table, file: Path) -> Table:
    """With its ``file`` and any ``folder``. A lone spectrum is named after its file."""
    origin = {"sample": file.stem} if len(table) == 1 and table.columns.shape[1] <= 1 else {}
    origin["file"] = file.name
    if file.parent.name:
        origin["folder"] = file.parent.as_posix()
    return replace(table, columns=table.columns.assign(**origin))


def _common_axis(tables: list[Table]) -> Axis:
    """The axis that most have, without the few channels that some lack."""
    keys = [table.axis.centres.tobytes() for table in tables]
    by_axis = dict(zip(keys, tables, strict=True))
    usual = by_axis[Counter(keys).most_common(1)[0][0]]
    axis = usual.axis.in_unit(usual.axis.unit or max(table.axis.unit for table in tables))
    lost = np.zeros(len(axis), bool)
    for table in by_axis.values():
        if table.axis.converts_to(axis.unit):
            # Resampling reaches half a step beyond an end, and no further.
            centres = table.axis.in_unit(axis.unit).centres
            ends = centres[[0, -1]] + (centres[[0, -1]] - centres[[1, -2]]) / 2
            lacking = unmeasured_channels(table.axis, axis)
            lacking |= (axis.centres < ends[0]) | (axis.centres > ends[1])
        else:
            lacking = np.ones(len(axis), bool)
        if lacking.sum() > max(2, _MOST_LOST * len(axis)):
            raise InputError(
                f"{table.source} has {table.axis}, but {usual.source} has {axis}. A folder must "
                "hold spectra of one kind: move the others out."
            )
        lost |= lacking
    return axis[~lost]
