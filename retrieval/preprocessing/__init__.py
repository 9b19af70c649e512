"""Chainable steps on spectra, and conversions of targets."""

from retrieval.preprocessing.steps import Chain, Step

__all__ = ["Chain", "Step"]
