"""Labelled spectra, read and written."""

from retrieval.tables.reading import READERS, Reader, Source, has_ending, read_table
from retrieval.tables.table import Table
from retrieval.tables.writing import write_csv, write_table, write_tables

__all__ = [
    "READERS",
    "Reader",
    "Source",
    "Table",
    "has_ending",
    "read_table",
    "write_csv",
    "write_table",
    "write_tables",
]
