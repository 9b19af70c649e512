"""Opacity tables: their sources, their files and their reduction to k-tables."""
