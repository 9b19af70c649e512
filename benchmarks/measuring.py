"""Timing a contender and its peer in turns, each in a process of its own."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

# Does some work, and returns the seconds that one unit of it took.
Round = Callable[[], float]


class Case(NamedTuple):
    """Each side is a picklable function that sets up and returns a round."""

    name: str
    ours: Callable[[], Round]
    peer: Callable[[], Round] | None
    rounds: int = 9
    compiled_peer: Callable[[], Round] | None = None


class Measurement(NamedTuple):
    seconds: float  # for one unit of work, the median over warm rounds
    cold: float  # the whole first round
    warm_up: float  # what that took beyond a warm one: mostly compilation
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


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss starts from that of the parent process.
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _run_round() -> tuple[float, float, int]:
    start = time.perf_counter()
    unit = _worker["round"]()
    return unit, time.perf_counter() - start, peak_bytes()


def measure(case: Case) -> list[Measurement]:
    """Ours and any peers'. Taking turns gives all the same share of a noisy machine."""
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, context, _set_up, (prepare,)))
            for prepare in filter(None, (case.ours, case.peer, case.compiled_peer))
        ]
        rounds: list[list[tuple[float, float, int]]] = [[] for _ in workers]
        for _ in range(case.rounds + 1):
            for worker, results in zip(workers, rounds, strict=True):
                time.sleep(0.05)  # the other side's threads spin for a while before they sleep
                results.append(worker.submit(_run_round).result())
    measurements = []
    for first, *warm in rounds:
        units, elapsed, peaks = zip(*warm, strict=True)
        warm_up = max(0.0, first[1] - statistics.median(elapsed))
        measurements.append(Measurement(statistics.median(units), first[1], warm_up, peaks[-1]))
    return measurements


def command_line(description: str | None, quick: str) -> argparse.ArgumentParser:
    """The arguments that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="keep only the cases whose names contain one")
    parser.add_argument("--quick", action="store_true", help=quick)
    return parser


def print_table(heads: str, rows: Iterable[str]) -> None:
    """As Markdown, each row as soon as it is measured. Cells are parted by bars."""
    for number, row in enumerate(rows):
        if number == 0:
            print(f"\n| {heads} |\n|---|{'--:|' * heads.count('|')}")
        print(f"| {row} |", flush=True)
