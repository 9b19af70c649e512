"""Which wavelengths a model's predictions depend on, for any model."""

from collections.abc import Callable

import numpy as np

from retrieval.axes import Axis

_MOST_BANDS = 250
_MOST_ROWS = 24
_VALUES_PER_CALL = 2**22


def bands_of(axis: Axis) -> list[np.ndarray]:
    """Runs of about equally many channels, of which none crosses a gap."""
    size, channels = -(-len(axis) // _MOST_BANDS), np.arange(len(axis))
    runs = [channels[segment] for segment in axis.segments()]
    return [band for run in runs for band in np.array_split(run, -(-len(run) // size))]


def band_effects(
    predict: Callable[[np.ndarray], np.ndarray], spectra: np.ndarray, axis: Axis
) -> np.ndarray:
    """(bands, targets): the rms change in predictions when a band is made ordinary.

    The band is replaced by the mean spectrum's, at each spectrum's own brightness. So a line that
    never varies has no effect, and lines that say the same share theirs.
    """
    rows = spectra[np.random.default_rng(0).permutation(len(spectra))[:_MOST_ROWS]]
    mean = spectra.mean(0)
    ordinary = np.abs(rows).sum(1, keepdims=True) / np.abs(spectra).sum(1).mean() * mean
    before, bands, effects = predict(rows), bands_of(axis), []
    step = max(1, _VALUES_PER_CALL // rows.size)
    for start in range(0, len(bands), step):
        changed = np.repeat(rows[None], len(bands[start : start + step]), axis=0)
        for copy, band in zip(changed, bands[start:], strict=False):
            copy[:, band] = ordinary[:, band]
        after = predict(changed.reshape(-1, len(axis))).reshape(len(changed), len(rows), -1)
        effects.append(np.sqrt(((after - before) ** 2).mean(1)))
    return np.concatenate(effects)
