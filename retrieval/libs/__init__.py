"""Laser-induced breakdown spectroscopy of rocks."""
