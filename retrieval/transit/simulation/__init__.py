"""Labelled tables of made-up transit spectra."""
