"""Labelled spectra, read and written."""

from retrieval.tables.reading import Source, read_table
from retrieval.tables.table import Table
from retrieval.tables.writing import write_csv, write_table, write_tables

__all__ = ["Source", "Table", "read_table", "write_csv", "write_table", "write_tables"]
