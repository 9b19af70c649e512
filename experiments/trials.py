"""Many independent fits, run side by side and kept, so that a script resumes."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from retrieval.support.checkpoints import fingerprint, remembered
from retrieval.transit import Bins, Observation, Posterior
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.solving import solve


@cache
def _setup(low: bytes, high: bytes, **options: Any) -> Setup:
    return Setup.build(Bins(np.frombuffer(low), np.frombuffer(high)), opacity="built-in", **options)


def retrieved(
    observation: Observation, system: dict[str, float], particles: int, seed: int, **options: Any
) -> Posterior:
    """As ``retrieve`` with the built-in opacities, tabulated once for each set of bins."""
    bins = observation.bins
    setup = _setup(bins.low.tobytes(), bins.high.tobytes(), **options)
    return solve(Problem.build(observation, setup, **system), particles, seed)


def run_trials(
    trial: Callable[..., dict[str, Any]], cases: Iterable[tuple[Any, ...]], out: Path, jobs: int
) -> list[dict[str, Any]]:
    """The trial's result for each case's arguments, from this many processes."""
    paths = {case: out / f"{fingerprint(trial.__name__, str(case))}.zip" for case in cases}
    tasks = (delayed(remembered)(path, partial(trial, *case)) for case, path in paths.items())
    return Parallel(jobs)(tasks)
