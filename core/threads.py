"""Work on several threads, with its results in order."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Past this many, Python's own share of the work is the limit.
_MOST_THREADS = 16

_warning_filters = threading.RLock()


def usable_threads() -> int:
    """A launcher that shares a machine out, such as Ray, says each process's share in OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(_MOST_THREADS, cores, max(1, int(share)) if share.isdecimal() else cores)


def in_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


def map_on_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int = 0) -> Iterator[Result]:
    """Unlike `Executor.map`, it runs only a little ahead of its reader."""
    threads = threads or usable_threads()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def without_warnings() -> Iterator[None]:
    """For short blocks. Two threads inside `catch_warnings` at once would leave warnings off for good."""
    with _warning_filters, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def without_warnings_for_long() -> Iterator[None]:
    """Other threads' short blocks may run meanwhile."""
    with ExitStack() as stack:
        with _warning_filters:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            yield
        finally:
            with _warning_filters:
                stack.close()
