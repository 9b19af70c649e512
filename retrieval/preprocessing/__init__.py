"""Chainable steps on spectra, and conversions of targets."""
