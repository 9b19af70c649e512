"""How often a survey's intervals hold the truth, on planets simulated from its own priors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from retrieval.support.errors import InputError
from retrieval.support.running import Failure
from retrieval.transit.forward.noise import Noise
from retrieval.transit.retrieving import opacity_error
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.solving import IMPOSSIBLE
from retrieval.transit.surveys.problems import Planet

_DRAWS = 40
_DEPTH_FACTOR = 2.0


def simulated(
    problems: Sequence[Problem], count: int, seed: int
) -> tuple[list[Planet], np.ndarray]:
    """Planets with these systems and errors, and their truths as the priors' cdfs.

    Their noise is as stated, so that they tell as much as real ones, and their opacities are off by
    the stated errors.

    A draw is kept if its depth is within a factor of
    2 of the real planet's, since the data tell that much, and so coverage is left as it is.
    """
    random, made, truths = np.random.default_rng([seed, count]), [], []
    for _ in range(20 * count):
        problem = problems[int(random.integers(len(problems)))]
        likelihood, binned = problem.likelihood, problem.binned
        cdfs = random.random((_DRAWS, len(likelihood.free)))
        cdfs[:, np.equal(likelihood.free, Noise.EXTRA)] = 0
        sliced = likelihood.sliced(cdfs, opacity_error.draws(likelihood.model, _DRAWS, random))
        spectra = sliced @ np.asarray(likelihood.binning).T
        ratio = np.median(spectra, 1) / np.median(1e6 * binned.depth)
        for row in np.flatnonzero((ratio > 1 / _DEPTH_FACTOR) & (ratio < _DEPTH_FACTOR))[:1]:
            values = likelihood.values(cdfs[row])
            offsets = likelihood.noise.offsets(values)[binned.instrument]
            spread = np.hypot(1e6 * binned.error, values[Noise.EXTRA])
            made.append(with_depths(problem, random.normal(spectra[row] + offsets, spread)))
            truths.append(cdfs[row])
        if len(made) == count:
            return made, np.array(truths)
    raise InputError(IMPOSSIBLE)


def with_depths(problem: Problem, ppm: np.ndarray) -> Planet:
    """Its planet, with other depths in the fitted bins."""
    return Planet(replace(problem.binned, depth=1e-6 * ppm), problem.system)


def coverage(documents: Sequence[Any], truths: np.ndarray, free: Sequence[str]) -> pd.DataFrame:
    """For each ``answer`` ("checked" or "network"), ``level`` and ``parameter``, over ``planets``:

    the ``coverage`` of the central interval, and its median ``width`` as a fraction of the prior.
    """
    done = [row for row, document in enumerate(documents) if not isinstance(document, Failure)]
    rows = []
    for number, answer in enumerate(("checked", "network") if done else ()):
        ends = np.array([documents[row]["ends"][number] for row in done]).swapaxes(0, 1)
        for level, low, high in ((0.68, ends[1], ends[2]), (0.95, ends[0], ends[3])):
            held = ((low <= truths[done]) & (truths[done] <= high)).mean(0)
            widths = np.median(high - low, 0)
            rows += [
                (answer, level, *own, len(done)) for own in zip(free, held, widths, strict=True)
            ]
    columns = ["answer", "level", "parameter", "coverage", "width", "planets"]
    # The extra noise was not drawn from its prior, so its intervals promise nothing.
    return pd.DataFrame([row for row in rows if row[2] != Noise.EXTRA], columns=columns)
