"""Work on a stream of items in threads, for libraries that release Python's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = min(4, os.cpu_count() or 1)


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[tuple[_Item, _Result]]:
    """Each item with its result, in order. Unlike ``Executor.map``, it holds few at a time."""
    pending: deque[tuple[_Item, Future[_Result]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > _THREADS:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        for item, future in pending:
            yield item, future.result()
