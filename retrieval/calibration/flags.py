"""Why a prediction should not be relied on, and by how much."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from retrieval.axes import Axis, resample, unmeasured_channels
from retrieval.calibration.intervals import in_dex
from retrieval.calibration.standards import Standards
from retrieval.support.reasons import Code, Reason

# Of ordinary samples, over both ends of all the targets.
_FALSE_ALARMS = 0.015
_SAMPLES_IN_TAIL = 6
# What lies past the labels of an interval, up to its half-width, is added this many times more.
_STRETCH = 2


class Flag(Code):
    SHAPE = "shape {times:.3g} times the limit"
    LEVERAGE = "leverage {times:.3g} times the limit"
    BRIGHTNESS = "brightness {times:.3g} times the limit"
    ABOVE = "{target} beyond the standards: {by:.3g} above the highest"
    BELOW = "{target} beyond the standards: {by:.3g} below the lowest"
    INTERPOLATED = "missing channels move {target} by about {by:.3g}"


@dataclass(frozen=True, eq=False)
class Reach:
    """How far beyond the standards' labels a prediction may lie.

    Many models level off there. So a linear one is asked too, and each has its own limits.

    Attributes:
        ends: (2, targets) the lowest and the highest label.
        limits: (models, 2, targets) the lowest and the highest ordinary prediction.
    """

    ends: np.ndarray
    limits: np.ndarray

    @classmethod
    def fit(cls, standards: Standards, held_out: np.ndarray, logged: np.ndarray) -> Self:
        """From (models, rows, targets) held-out predictions, before any floor.

        The tails of those are taken to be exponential, so a limit lies close to a sharp end of
        the range and further from a sparse one.
        """
        ends = np.array([np.nanmin(standards.labels, 0), np.nanmax(standards.labels, 0)])
        predicted = np.where(np.isnan(standards.labels), np.nan, in_dex(held_out, logged))
        tail = np.clip(_SAMPLES_IN_TAIL / (standards.samples().max() + 1), 0.02, 0.3)
        steps = max(np.log(tail * 2 * len(logged) / _FALSE_ALARMS), 0)
        sides = []
        for sign, end in zip((-1, 1), in_dex(ends, logged), strict=True):
            start = np.nanquantile(sign * predicted, 1 - tail, axis=1)
            length = np.nanmean((sign * predicted - start[:, None]).clip(0), axis=1) / tail
            sides.append(sign * np.maximum(start + steps * length, sign * end))
        # However sparse the low end, an amount that is clearly negative is beyond it.
        error = np.sqrt(np.nanmean((held_out - standards.labels) ** 2, axis=1))
        negative = np.nanmin(predicted, axis=1).clip(max=0) - 2 * error
        is_amount = (standards.floor() == 0) & ~logged
        # An amount too small to assay is often left blank, and such standards are ordinary too.
        lowest = np.minimum(np.maximum(sides[0], negative), np.nanquantile(held_out, 0.005, axis=1))
        sides[0] = np.where(is_amount, lowest, sides[0])
        limits = np.stack(sides, axis=1)
        return cls(ends, _from_dex(limits, logged))

    def widened(self, errors: np.ndarray, logged: np.ndarray) -> Self:
        """For predictions with (targets,) larger rms errors, which are in dex where ``logged``."""
        limits = in_dex(self.limits, logged) + np.outer([-1, 1], errors)
        return replace(self, limits=_from_dex(limits, logged))

    def beyond(self, predictions: np.ndarray) -> np.ndarray:
        """(rows, targets): how far above (+) or below (-) the labels, or 0 within the limits."""
        outside = (predictions < self.limits[:, :1]) | (predictions > self.limits[:, 1:])
        distances = np.where(outside, predictions - predictions.clip(*self.ends), 0)
        return np.where(outside[0], distances[0], distances[-1])

    def stretched(self, values: np.ndarray, interval: np.ndarray) -> np.ndarray:
        """(2, rows, targets) low and high ends, moved further out where they pass the labels.

        No standard shows how far off a prediction can be on that side, and models level off.
        """
        past = interval - interval.clip(*self.ends)
        half_widths = interval - values
        outward = past * half_widths > 0
        return interval + _STRETCH * outward * np.where(
            abs(past) < abs(half_widths), past, half_widths
        )


def _from_dex(values: np.ndarray, logged: np.ndarray) -> np.ndarray:
    return np.where(logged, 10 ** np.where(logged, values, 0), values)


def interpolation_errors(
    estimate: Callable[[np.ndarray], np.ndarray], examples: np.ndarray, own: Axis, given: Axis
) -> np.ndarray:
    """(targets,) the rms change in the examples' estimates if they had only the given channels."""
    if not (lacking := unmeasured_channels(given, own)).any():
        return np.zeros(1)
    from scipy.interpolate import CubicSpline

    given = given.in_unit(own.unit)
    coarse = CubicSpline(own.centres, examples, axis=1)(given.centres.clip(*own.centres[[0, -1]]))
    degraded = np.where(lacking, resample(coarse, given, own), examples)
    return np.sqrt(((estimate(degraded) - estimate(examples)) ** 2).mean(0))


def flags_of(
    targets: Sequence[str], excess: np.ndarray, beyond: np.ndarray, interpolated: np.ndarray
) -> list[Reason]:
    """One row's, from its three multiples of the spectral limits and each target's distances."""
    spectral = zip((Flag.SHAPE, Flag.LEVERAGE, Flag.BRIGHTNESS), excess, strict=True)
    reasons = [flag(times=float(times)) for flag, times in spectral if times > 1]
    for target, by, moved in zip(targets, beyond, interpolated, strict=True):
        if by:
            reasons.append((Flag.ABOVE if by > 0 else Flag.BELOW)(target=target, by=float(abs(by))))
        if moved:
            reasons.append(Flag.INTERPOLATED(target=target, by=float(moved)))
    return reasons
