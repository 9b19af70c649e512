"""The chains of preprocessing steps that the kernel models choose among."""

from itertools import product

import numpy as np

from retrieval.axes import Axis
from retrieval.preprocessing.filters import Derivative, SquareRoot
from retrieval.preprocessing.scaling import UnitVariance
from retrieval.preprocessing.schemes import BY_SUM, NORMALISED, RAW, recipe
from retrieval.preprocessing.steps import Chain

_WINDOWS = (7, 21)
_FEWEST_TO_NORMALISE = 6


def has_totals(spectra: np.ndarray) -> bool:
    """Whether dividing by its sum makes sense for a spectrum, as it does not for a centred one."""
    return bool((spectra.sum(1) >= 0.5 * np.abs(spectra).sum(1)).all())


def suits(chain: Chain, axis: Axis) -> bool:
    """Whether any derivative in it keeps at least half of the channels."""
    window = max((step.window for step in chain.steps if isinstance(step, Derivative)), default=1)
    runs = axis.segments() if 1 < window <= len(axis) else [slice(0, len(axis))]
    return 2 * sum(max(run.stop - run.start - window + 1, 0) for run in runs) >= len(axis)


def band_views(spectra: np.ndarray) -> list[Chain]:
    """Those that suit these spectra, for a model that weighs their bands itself."""
    names = ["snv", "detrend+snv", "d1", "d1+snv", "d2+snv"]
    names += ["sqrt"] if has_totals(spectra) else []
    axis = Axis(np.arange(spectra.shape[1]))
    # Normalising and detrending leave too little of a handful of channels.
    chains = map(recipe, names if len(axis) >= _FEWEST_TO_NORMALISE else [])
    return [RAW, *(chain for chain in chains if suits(chain, axis))]


def views_of(spectra: np.ndarray) -> list[Chain]:
    """Those that suit these spectra. Each ends at a total variance of 1."""
    views = [(chain, even) for chain in (RAW, NORMALISED) for even in (False, True)]
    if has_totals(spectra):
        views += [(BY_SUM, False), (BY_SUM.then(SquareRoot()), False)]
    windows = [window for window in _WINDOWS if 3 * window <= spectra.shape[1]]
    for chain, order, window in product((RAW, NORMALISED), (1, 2), windows):
        derived = chain.then(Derivative(order, window))
        views.append((derived, False))
        if window == windows[-1]:
            views.append((derived, True))
    return [chain.then(UnitVariance(standardised)) for chain, standardised in views]
