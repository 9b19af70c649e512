"""A fit to first order about one point, for questions that are not worth another retrieval."""

import numpy as np

from retrieval.transit.forward.noise import Noise
from retrieval.transit.retrieving.likelihood import Likelihood

# Slopes are taken over this fraction of each prior.
_STEP = 0.02


def residuals_at(likelihood: Likelihood, cdfs: np.ndarray, opacity_error: np.ndarray) -> np.ndarray:
    """(cdfs, points) in ppm, for (gases, 1) errors in dex. An impossible planet's are NaN."""
    errors = np.broadcast_to(opacity_error, (len(cdfs), *opacity_error.shape))
    spectra = likelihood.sliced(cdfs, errors) @ np.asarray(likelihood.binning, float).T
    offsets = np.zeros((len(cdfs), 1 + len(names := likelihood.noise.offset_names)))
    values = likelihood.values(cdfs.T)
    for number, name in enumerate(names, 1):
        offsets[:, number] = values[name]
    aligned = np.asarray(likelihood.depth) - offsets[:, np.asarray(likelihood.noise.instrument)]
    return np.where(spectra > 0, aligned - spectra, np.nan)


def linearised(
    likelihood: Likelihood, cdf: np.ndarray, opacity_error: np.ndarray, extra: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The residuals there, and their precision when every parameter may move within its prior.

    The ``extra`` noise is by default that point's own.
    """
    steps = np.where(cdf < 0.5, _STEP, -_STEP) * np.eye(len(cdf))
    residuals, *moved = residuals_at(likelihood, np.vstack([cdf, cdf + steps]), opacity_error)
    slopes = np.nan_to_num((moved - residuals) / _STEP)
    extra = float(likelihood.values(cdf)[Noise.EXTRA]) if extra is None else extra
    # A uniform prior on the unit interval has a variance of 1/12.
    covariance = likelihood.gaussian.covariance(extra) + slopes.T @ slopes / 12
    return residuals, np.linalg.inv(covariance)
