"""The separate spectra of a planet's morning and evening limbs."""

from dataclasses import replace
from typing import Any

import numpy as np

from retrieval.support.errors import InputError
from retrieval.transit.observations.observation import Observation
from retrieval.transit.observations.reading import Spectrum, expected_depth, read_observation


class LimbSpectra(Observation):
    """Its instruments are "morning" and "evening". Each depth is as if its limb went all around."""


def read_limbs(
    morning: Spectrum,
    evening: Spectrum,
    *,
    star_radius: float,
    planet_radius: float,
    **options: Any,
) -> LimbSpectra:
    """Each file has its limb's own depth, about half of the planet's, or else twice that.

    The options are those of :func:`read_observation`.
    """
    whole = float(expected_depth(star_radius, planet_radius) or 0)
    # This radius gives a depth between a half and the whole, so that either passes its check.
    options |= {"star_radius": star_radius, "planet_radius": planet_radius / 2**0.25}
    parts = [read_observation(one, **options) for one in (morning, evening)]
    if any(len(part.instruments) > 1 for part in parts):
        raise InputError("Each limb's spectrum must come from one instrument.")
    if np.array_equal(parts[0].depth, parts[1].depth):
        raise InputError("The morning and the evening have the same spectrum. Give two files.")
    wavelength, width, depth, error = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("wavelength", "width", "depth", "error")
    )
    factor = 2 if np.median(depth) < whole / 2**0.5 else 1
    names = np.repeat(["morning", "evening"], list(map(len, parts)))
    notes = [note for part in parts for note in part.notes]
    notes += (
        ["Each limb's depth is about half of the planet's, and was doubled."] if factor > 1 else []
    )
    both = LimbSpectra.from_arrays(wavelength, width, factor * depth, factor * error, names)
    return replace(both, notes=tuple(notes))
