"""Timing a contender and its peer in turns, each in a process of its own."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

# Does some work, and returns the seconds that one unit of it took.
Round = Callable[[], float]


class Case(NamedTuple):
    """Each side is a picklable function that sets up and returns a round."""

    name: str
    ours: Callable[[], Round]
    peer: Callable[[], Round]
    rounds: int = 9


class Measurement(NamedTuple):
    seconds: float  # for one unit of work, the median over warm rounds
    warm_up: float  # what the first round took beyond a warm one: mostly compilation
    peak_bytes: int  # of the whole process, imports included


def repeated(call: Callable[[], object], times: int, wait: Callable[[object], object]) -> Round:
    """A round of back-to-back calls, which ends when ``wait`` has the last result."""

    def run() -> float:
        start = time.perf_counter()
        for _ in range(times):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / times

    return run


def once(work: Callable[[], object], units: int = 1) -> Round:
    """A round of one call, which does that many units of work."""
    run = repeated(work, 1, id)
    return lambda: run() / units


_worker: dict[str, Round] = {}


def _set_up(prepare: Callable[[], Round]) -> None:
    _worker["round"] = prepare()


def _run_round() -> tuple[float, float, int]:
    start = time.perf_counter()
    unit = _worker["round"]()
    elapsed = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return unit, elapsed, peak * (1 if sys.platform == "darwin" else 1024)


def measure(case: Case) -> list[Measurement]:
    """Ours and the peer's. Taking turns gives both the same share of a noisy machine."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, context, _set_up, (prepare,)))
            for prepare in (case.ours, case.peer)
        ]
        rounds: list[list[tuple[float, float, int]]] = [[], []]
        for _ in range(case.rounds + 1):
            for worker, results in zip(workers, rounds, strict=True):
                time.sleep(0.05)  # the other side's threads spin for a while before they sleep
                results.append(worker.submit(_run_round).result())
    measurements = []
    for first, *warm in rounds:
        units, elapsed, peaks = zip(*warm, strict=True)
        warm_up = max(0.0, first[1] - statistics.median(elapsed))
        measurements.append(Measurement(statistics.median(units), warm_up, peaks[-1]))
    return measurements
