r"""The opacities' own error, marginalised out of the likelihood.

Each table's error in log10 opacity is a Gaussian process in ln wavelength, with the covariance

.. math::
    K = \sigma^2 (e^{-d / \ell} + e^{-d / 0.3}) + \sigma_{level}^2, \quad d = |\Delta \ln \lambda|

The first term is the error within a band, and the second is that of one band against another.

It has two effects. The part that looks like more or less of the gas shifts the abundance, however
weak the gas is. The rest changes the spectrum's shape. That is linearised about a first fit, with
slopes J, and adds J K J to the data's covariance. The covariance is then held fixed, so no gas can
earn a place in the fit by making the errors larger.
"""

from typing import NamedTuple

import numpy as np

from retrieval.transit.forward.model import ForwardModel
from retrieval.transit.retrieving.likelihood import Likelihood
from retrieval.transit.retrieving.linearising import residuals_at
from retrieval.transit.retrieving.residuals import stray

# The slopes are secants over this many dex on either side, at up to this many points of the first
# fit. With a few dozen, their luck moves a posterior by a fifth of its width.
_STEP, _MOST_POINTS = 0.2, 200
# A spectrum's standard deviation is about this many times the depth of one scale height.
_USUAL_SPREAD = 1.3
# A molecule's bands lie about this far apart in ln wavelength.
_BAND_SPACING = 0.3


class OpacityError(NamedTuple):
    """What the opacities' error does to one fit.

    Attributes:
        covariance: (points, points) in ppm^2, all that it adds to the depths.
        shape_covariance: the same, without what the ``shifts`` stand for.
        shifts: for each fitted abundance, the standard deviation in dex of its shift.
        stray: (points,) 0, or the variance that sets aside a stray point of the first fit.
    """

    covariance: np.ndarray
    shape_covariance: np.ndarray
    shifts: dict[str, float]
    stray: np.ndarray

    @property
    def added(self) -> np.ndarray:
        """What the likelihood adds to the stated errors."""
        return np.asarray(self.shape_covariance + np.diag(self.stray))

    def shared_with(self, free: tuple[str, ...]) -> "OpacityError":
        """For another model of the same data. Shifts need every abundance to be free there too."""
        if self.shifts.keys() <= set(free):
            return self
        return self._replace(shape_covariance=self.covariance, shifts={})


def kernels(model: ForwardModel) -> np.ndarray:
    """(gases, slices, slices) K, in dex^2."""
    logs = np.log(np.asarray(model.extinction.wavelengths, float))
    size, length, level = np.asarray(model.opacity_errors, float).T[..., None, None]
    distances = np.abs(logs[:, None] - logs)
    return size**2 * (np.exp(-distances / length) + np.exp(-distances / _BAND_SPACING)) + level**2


def draws(model: ForwardModel, count: int, random: np.random.Generator) -> np.ndarray:
    """(count, gases, slices) errors in dex, such as the true opacities might have."""
    covariances = kernels(model)
    roots = np.linalg.cholesky(covariances + 1e-10 * np.eye(covariances.shape[-1]))
    normal = random.standard_normal((*roots.shape[:2], count))
    return np.moveaxis(roots @ normal, 2, 0).astype(np.float32)


def shape_draws(likelihood: Likelihood, count: int, random: np.random.Generator) -> np.ndarray:
    """As :func:`draws`, without the part that a fit takes as a shift in the gas's abundance.

    That part is about the mean error over the gas's bands, as they show in planets from the priors.
    """
    model, errors = likelihood.model, draws(likelihood.model, count, random)
    cdfs = random.random((_MOST_POINTS, len(likelihood.free)))
    weights = _over_sides(_slopes(likelihood, cdfs), model) ** 2 + 1e-30
    shifts = (errors * weights).sum(2, keepdims=True) / weights.sum(1, keepdims=True)
    fitted_gases = [model.declared[name].gas for name in likelihood.free if name in model.declared]
    is_fitted = np.array([gas in fitted_gases for gas in model.gases])
    return (errors - is_fitted[:, None] * shifts).astype(np.float32)


def guessed(likelihood: Likelihood) -> Likelihood:
    """With a covariance from the size of the data's features alone, for the first fit."""
    noise, covariances = likelihood.noise, kernels(likelihood.model)
    if not len(covariances):
        return likelihood
    depth, weights = np.asarray(likelihood.depth, float), np.asarray(noise.error, float) ** -2
    instrument = np.asarray(noise.instrument)
    levels = np.bincount(instrument, weights * depth) / np.bincount(instrument, weights)
    variance = np.average((depth - levels[instrument]) ** 2 - 1 / weights, weights=weights)
    # A factor of e in opacity raises the depth by one scale height.
    slope = np.log(10) * np.sqrt(max(variance, 0)) / _USUAL_SPREAD
    slopes = slope * _over_sides(np.asarray(likelihood.binning), likelihood.model)
    return likelihood.correlated(slopes @ np.median(covariances, 0) @ slopes.T)


def fitted(likelihood: Likelihood, cdfs: np.ndarray) -> tuple[Likelihood, OpacityError]:
    """With the covariance about a first fit, whose points have these places in their priors."""
    model, binning = likelihood.model, np.asarray(likelihood.binning, float)
    cdfs = cdfs[:: -(-len(cdfs) // _MOST_POINTS)]
    slopes = _slopes(likelihood, cdfs)
    effects = _over_sides(binning * slopes[:, None], model)
    by_gas = effects @ kernels(model) @ effects.mT
    covariance = by_gas.sum(0)
    shape, shifts = covariance.copy(), {}
    variances = np.asarray(likelihood.noise.error, float) ** 2
    exact = np.zeros((len(model.gases), 1))
    residuals = np.median(np.nan_to_num(residuals_at(likelihood, cdfs, exact)), 0)
    is_stray = stray(residuals / np.sqrt(variances + covariance.diagonal()))
    aside = np.where(is_stray, residuals**2, 0)
    stated = np.diag(variances + aside)
    for name in likelihood.free:
        if (gas := model.declared[name].gas if name in model.declared else None) is None:
            continue
        index = model.gases.index(gas)
        signal = effects[index].sum(1)
        # These weights estimate the abundance best, so the error that they pick up is its shift.
        weights = np.linalg.solve(stated + shape, signal)
        if (information := weights @ signal) > 1e-12:
            # Another gas's shift may have taken some of it already.
            variance = min(weights @ by_gas[index] @ weights, max(weights @ shape @ weights, 0))
            shifts[name] = float(np.sqrt(variance) / information)
            shape -= shifts[name] ** 2 * np.outer(signal, signal)
    error = OpacityError(covariance, shape, shifts, aside)
    return likelihood.correlated(error.added), error


def _over_sides(effects: np.ndarray, model: ForwardModel) -> np.ndarray:
    """Summed over the sides of the limb, which share their opacities."""
    sides = len(model.composition.terminator.names)
    return sum(np.split(effects, sides, -1), np.zeros(()))


def _slopes(likelihood: Likelihood, cdfs: np.ndarray) -> np.ndarray:
    """(gases, slices) the root mean square of the depth's slope, in ppm for each dex of opacity."""
    gases, slices = len(likelihood.model.gases), likelihood.binning.shape[1]
    if not gases:
        return np.empty((0, slices))
    steps = np.kron([[_STEP], [-_STEP]], np.eye(gases))
    errors = np.tile(steps, (len(cdfs), 1))[..., None]
    spectra = likelihood.sliced(np.repeat(cdfs, len(steps), 0), errors)
    more, less = spectra.reshape(len(cdfs), 2, gases, slices).swapaxes(0, 1)
    return np.sqrt((((more - less) / (2 * _STEP)) ** 2).mean(0))
