"""The laboratory spectra of ChemCam and SuperCam, joined to their compositions."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from retrieval.instruments import is_oxide
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike, check_readable
from retrieval.support.names import listing
from retrieval.support.progress import progress_bar
from retrieval.tables import Table, read_table
from retrieval.tables.formats import read_sheet
from retrieval.tables.merging import stack_tables
from retrieval.tables.products import DUST_SHOTS

COMPOSITIONS = "ccam_calibration_compositions.csv"
LIBRARY = "libs_spectral_library_reference.csv"
CCS_ENDING = "_ccs.csv"
_NAMES = ("Target", "Spectrum Name", "Sample Name")
_ENCODING = "latin-1"


def gather(paths: Sequence[PathLike], dust_shots: int = DUST_SHOTS, progress: bool = True) -> Table:
    """Products, or any other tables, as one table on the first one's axis."""
    tables = []
    with progress_bar("Reading", len(paths), progress) as advance:
        for path in paths:
            tables.append(read_table(path, dust_shots=dust_shots))
            advance(1)
    return stack_tables(tables)


def name_key(name: str) -> str:
    """The archive spells a target's name with and without capitals, dashes and spaces."""
    return re.sub(r"[-_\s]", "", name).casefold()


def read_compositions(path: PathLike) -> pd.DataFrame:
    """``sample`` and the oxides in wt%, indexed by the :func:`name_key` of each of its names.

    A name that rows with different compositions share is left out, unless it is one's ``Target``.
    """
    sheet = read_sheet(path, _NAMES)
    rows = pd.DataFrame({name: sheet.numbers(name) for name in sheet.header if is_oxide(name)})
    if not (oxides := list(rows)):
        raise InputError(f"{path} has no oxides, only {listing(sheet.header)}.")
    rows.insert(0, "sample", sheet.text(_NAMES[0]))
    by_column = []
    for column in filter(None, map(sheet.find, _NAMES)):
        named = rows.assign(key=list(map(name_key, sheet.text(column))))
        distinct = named[named["key"] != ""].drop_duplicates(["key", *oxides])
        by_column.append(distinct.drop_duplicates("key", keep=False))
    return pd.concat(by_column).drop_duplicates("key").set_index("key")


def read_chemcam(folder: PathLike, dust_shots: int = DUST_SHOTS, progress: bool = True) -> Table:
    """A row for each ``<target>/*_ccs.csv`` at any depth in the folder, with its composition.

    The folder holds ``ccam_calibration_compositions.csv``. Files without a composition, or that
    cannot be read, are left out and named in the table's notes.
    """
    compositions = read_compositions(Path(folder, COMPOSITIONS))
    files = sorted(f for f in Path(folder).rglob("[!.]*") if f.name.lower().endswith(CCS_ENDING))
    tables: list[Table] = []
    unknown, errors = [], []
    with progress_bar("Reading", len(files), progress) as advance:
        for file in files:
            advance(1)
            if (key := name_key(file.parent.name)) not in compositions.index:
                unknown.append(file.parent.name)
                continue
            try:
                table = read_table(file, dust_shots=dust_shots)
                tables.append(
                    replace(table, columns=compositions.loc[[key]].assign(file=file.name))
                )
            except InputError as error:
                errors.append(f"Left out: {error}")
    # A file that is cut short has fewer channels than the others.
    usual = max((len(table.axis) for table in tables), default=0)
    errors += [f"Left out: {t.source} has only {t.axis}." for t in tables if len(t.axis) < usual]
    tables = [table for table in tables if len(table.axis) == usual]
    if not tables:
        cause = errors[0] if errors else f"Its folders: {listing(dict.fromkeys(unknown))}."
        raise InputError(f"{folder} has no readable CCS file with a composition. {cause}")
    notes = [f"No composition for {listing(dict.fromkeys(unknown))}."] if unknown else []
    table = stack_tables(tables)
    return replace(table, source=str(folder), notes=(*table.notes, *notes, *errors))


def library_header(path: Path) -> tuple[list[str], list[str]]:
    """Each column's kind (meta, comp or wvl) and its name."""
    check_readable(path)
    with path.open(encoding=_ENCODING, newline="") as file:
        rows = [[cell.strip() for cell in row] for row in islice(csv.reader(file), 2)]
    if len(rows) < 2 or "wvl" not in rows[0] or not {"Target_Name", "shift"} <= set(rows[1]):
        raise InputError(f"{path} lacks the two header rows of SuperCam's library.")
    return rows[0], rows[1]


def read_supercam(path: PathLike) -> Table:
    """The library's spectra, without its shifted copies and those that the team marks to remove."""
    from pyarrow import csv as arrow_csv

    kinds, names = library_header(Path(path))
    channels = [str(n) for n, kind in enumerate(kinds) if kind == "wvl"]
    wanted = ("Target_Name", "shift", "Remove_from_all", "file", "distance_mm")
    others = {
        str(n): name
        for n, (kind, name) in enumerate(zip(kinds, names, strict=False))
        if kind == "comp" or name in wanted
    }
    types = dict.fromkeys(others, pa.string()) | dict.fromkeys(channels, pa.float64())
    options = arrow_csv.ReadOptions(
        skip_rows=2,
        column_names=list(map(str, range(len(names)))),
        encoding=_ENCODING,
        block_size=2**25,
    )
    spectra, columns, removed = [], [], 0
    try:
        converting = arrow_csv.ConvertOptions(column_types=types, include_columns=list(types))
        for batch in arrow_csv.open_csv(path, options, convert_options=converting):
            text = batch.select(list(others)).to_pandas().rename(columns=others)
            unshifted = pd.to_numeric(text.pop("shift"), errors="coerce") == 0
            marked = pd.Series(False, text.index)
            if "Remove_from_all" in text:
                marked = text.pop("Remove_from_all").str.strip().str.casefold() == "remove"
            kept, removed = (unshifted & ~marked).to_numpy(), removed + (unshifted & marked).sum()
            values = batch.select(channels).filter(pa.array(kept)).to_tensor(null_to_nan=True)
            spectra.append(np.asarray(values.to_numpy()))
            columns.append(text[kept])
        centres = np.array([names[int(n)] for n in channels], float)
    except (pa.ArrowInvalid, ValueError) as error:
        raise InputError(f"{path} is cut short or damaged: {str(error)[:200]!r}") from error
    if not sum(map(len, spectra)):
        raise InputError(f"{path} has no spectrum with a shift of 0.")
    frame = pd.concat(columns, ignore_index=True).rename(columns={"Target_Name": "sample"})
    frame = frame.loc[:, ~frame.columns.duplicated()]
    table = Table.from_arrays(np.concatenate(spectra), centres, frame, unit="nm", source=str(path))
    return replace(table, notes=(f"Left out {removed} spectra that the team marks to remove.",))
