"""The one runner of long work: resumable, on this machine's cores or on a Dask cluster."""

import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from retrieval.support import devices
from retrieval.support.checkpoints import Document, recalled
from retrieval.support.errors import InputError
from retrieval.support.reasons import Code, Reason
from retrieval.support.store import write_document

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")
_Errors = type[Exception] | tuple[type[Exception], ...]
# Maps what all tasks share, and the arguments of some, to a document for each.
Work = Callable[[Any, list[Any]], list[Document]]

_CONNECTING_SECONDS = 15
_thread = threading.local()


class Task(NamedTuple):
    """A piece of work. Its result is kept under ``name``, which covers all that it depends on."""

    name: str | None
    arguments: Any


class Cause(Code):
    """Why a task failed."""

    BAD_INPUT = "{message}"
    ERROR = "{kind}: {message}"


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of a document."""

    reason: Reason

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        cause = Cause.BAD_INPUT if isinstance(error, InputError) else Cause.ERROR
        return cls(cause(kind=type(error).__name__, message=str(error).partition("\n")[0]))

    def __str__(self) -> str:
        return str(self.reason)


def stop_if_cancelled(*_: Any) -> None:
    """For long work to call now and then, since Ctrl-C reaches only the main thread."""
    if hasattr(_thread, "cancelled") and _thread.cancelled.is_set():
        raise futures.CancelledError


@dataclass(frozen=True, eq=False)
class Runner:
    """Made by :func:`running`. Only this process writes, so workers need no shared disk.

    Attributes:
        folder: where finished tasks are kept.
        slots: how many calls run side by side.
        execute: yields the index and the outcome of each call of the work, as it finishes.
    """

    folder: Path | None
    slots: int
    execute: Callable[[Work, list[list[Any]]], Iterator[tuple[int, list[Document] | Failure]]]

    def kept(self, task: Task) -> Document | None:
        return None if (path := self.path(task)) is None else recalled(path)

    def run(
        self, work: Work, tasks: Mapping[_Key, Task], together: int = 1
    ) -> Iterator[tuple[_Key, Document | Failure]]:
        """Yield each key with its document, or else with its failure.

        Finished tasks come first and are not run again. The others go ``together`` to a call.
        """
        left = []
        for key, task in tasks.items():
            if (document := self.kept(task)) is None:
                left.append(key)
            else:
                yield key, document
        calls = [left[start : start + together] for start in range(0, len(left), together)]
        arguments = [[tasks[key].arguments for key in call] for call in calls]
        for index, outcome in self.execute(work, arguments):
            for number, key in enumerate(calls[index]):
                if isinstance(outcome, Failure):
                    yield key, outcome
                    continue
                if (path := self.path(tasks[key])) is not None:
                    write_document(outcome[number], path)
                yield key, outcome[number]

    def path(self, task: Task) -> Path | None:
        """Where its result is kept, if anywhere."""
        return (
            None if self.folder is None or task.name is None else self.folder / f"{task.name}.zip"
        )


@contextmanager
def running(
    shared: Any,
    folder: Path | None,
    scheduler: str | None = None,
    threads: int = 1,
    tolerated: _Errors = Exception,
) -> Iterator[Runner]:
    """A runner that passes ``shared`` to all work: on a Dask cluster, or else in local threads.

    A ``tolerated`` error becomes its task's :class:`Failure`. Any other stops the whole job.
    """
    worker = _Worker(shared, tolerated)
    if scheduler is not None:
        with _connected(scheduler) as client:
            yield _on_cluster(client, worker, folder)
        return

    def in_turn(work: Work, calls: list[list[Any]]) -> Iterator[tuple[int, Any]]:
        return enumerate(worker.attempt(work, call) for call in calls)

    if threads == 1:
        yield Runner(folder, 1, in_turn)
        return
    cancelled = threading.Event()

    def in_pool(work: Work, calls: list[list[Any]]) -> Iterator[tuple[int, Any]]:
        pending = {pool.submit(worker.attempt, work, call): n for n, call in enumerate(calls)}
        return ((pending.pop(done), done.result()) for done in futures.as_completed(pending))

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        pool = futures.ThreadPoolExecutor(threads, "", setattr, (_thread, "cancelled", cancelled))
        stack.callback(pool.shutdown, cancel_futures=True)
        stack.callback(cancelled.set)
        yield Runner(folder, threads, in_pool)


def side_by_side(jobs: Sequence[Callable[[], _Result]], threads: int) -> list[_Result]:
    """Each job's result, from local threads that use this one's device. Any error stops them."""
    if threads == 1:
        return [job() for job in jobs]
    import jax

    device = jax.default_device.value

    def call(_: None, own: list[Any]) -> list[Any]:
        with jax.default_device(device):
            return [job() for job in own]

    tasks = {number: Task(None, job) for number, job in enumerate(jobs)}
    with running(None, None, threads=threads, tolerated=()) as runner:
        found: dict[int, Any] = dict(runner.run(call, tasks))
    return [found[number] for number in tasks]


# Dask searches tuples and lists for futures and rebuilds them, but leaves these two classes alone.
class _Worker:
    def __init__(self, shared: Any, tolerated: _Errors) -> None:
        self.shared, self.tolerated = shared, tolerated

    def attempt(self, work: Work, arguments: list[Any]) -> list[Document] | Failure:
        try:
            with devices.memory_errors():
                return work(self.shared, arguments)
        except self.tolerated as error:
            return Failure.of(error)


class _Call:
    def __init__(self, work: Work, arguments: list[Any], ranks: dict[str, int]) -> None:
        self.work, self.arguments, self.ranks = work, arguments, ranks

    def run(self, worker: _Worker) -> list[Document] | Failure:
        from distributed import get_worker

        # A worker that joined after the call was made has no rank yet.
        with devices.one_device(self.ranks.get(get_worker().address, os.getpid())):
            return worker.attempt(self.work, self.arguments)


def _ranks(client: Any) -> dict[str, int]:
    """By address, each worker's number among those on its machine."""
    addresses = sorted(client.nthreads())
    machines = groupby(addresses, lambda address: address.rpartition(":")[0])
    return {address: rank for _, own in machines for rank, address in enumerate(own)}


def _device_name(ranks: dict[str, int], dask_worker: Any) -> str:
    with devices.one_device(ranks.get(dask_worker.address, 0)):
        return f"{devices.device_names()[0]} on a Dask worker"


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'spectral-retrieval[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Give its address, such as tcp://host:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=4 * _CONNECTING_SECONDS)
        except TimeoutError:
            raise InputError(f"The scheduler at {address} has no workers. Start some.") from None
        yield client


def _on_cluster(client: Any, worker: _Worker, folder: Path | None) -> Runner:
    from distributed import KilledWorker, as_completed

    # As a task and not scattered, so that the scheduler can make it again if its worker dies.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        remote = client.submit(lambda: worker, pure=False)

    def execute(work: Work, calls: Sequence[list[Any]]) -> Iterator[tuple[int, Any]]:
        ranks = _ranks(client)
        pending = {
            client.submit(_Call(work, call, ranks).run, remote, pure=False, priority=-n): n
            for n, call in enumerate(calls)
        }
        for done in as_completed(list(pending), loop=client.loop):
            try:
                outcome = done.result()
            except KilledWorker as error:
                outcome = Failure.of(error)
            except (futures.CancelledError, OSError, ImportError) as error:
                raise InputError(
                    f"The cluster could not do the work ({Failure.of(error)}). Its workers need "
                    "this release installed. Run the command again: what is finished is kept."
                ) from error
            yield pending.pop(done), outcome

    # A worker that cannot answer fails its first task too, and that error says why.
    names = client.run(_device_name, _ranks(client), on_error="ignore")
    devices.announce(names.values())
    return Runner(folder, sum(client.nthreads().values()), execute)
