"""Writing results and tables for spreadsheets to open."""

import pandas as pd

from retrieval.files import PathLike, replacing
from retrieval.tables.table import Table


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading '."""

    def inert(text: pd.Series) -> pd.Series:
        text = text.astype("str")
        number = pd.to_numeric(text, errors="coerce").notna()
        return text.mask(text.str.match(r"[=@+\-\t\r]") & ~number, "'" + text)

    safe = frame.copy(deep=False)
    for n, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(n, inert(frame.iloc[:, n]))
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, header=inert(pd.Series(frame.columns)).tolist())


def write_table(table: Table, path: PathLike) -> None:
    """Write a table as a CSV file that :func:`retrieval.read_table` reads back."""
    names = [f"{centre:.12g} {table.axis.unit}".strip() for centre in table.axis.centres]
    spectra = pd.DataFrame(table.spectra, index=table.columns.index, columns=names)
    write_csv(pd.concat([table.columns, spectra], axis=1), path)
