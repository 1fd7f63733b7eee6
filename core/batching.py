"""Merging the work that several threads want done at the same time into one batch."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """A lone caller never waits for company. While one batch runs, the next gathers, with an item from each
    caller in turn, so that a large job doesn't hold up a small one."""

    def __init__(self, work: Callable[[list[Item]], Iterable[Result]], size: int) -> None:
        self._work = work
        self.size = size
        self._callers: deque[deque[tuple[Item, Future[Result]]]] = deque()
        self._changed, self._is_working = threading.Condition(), False

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        futures = [Future[Result]() for _ in items]
        with self._changed:
            if items:
                self._callers.append(deque(zip(items, futures, strict=True)))
        while futures and (batch := self._take(futures[-1])):
            try:
                for (_, future), result in zip(batch, self._work([item for item, _ in batch]), strict=True):
                    future.set_result(result)
            except BaseException as error:
                for future in (future for _, future in batch if not future.done()):
                    future.set_exception(error)
                if not isinstance(error, Exception):
                    raise
            finally:
                with self._changed:
                    self._is_working = False
                    self._changed.notify_all()
        return [future.result() for future in futures]

    def _take(self, last: Future[Result]) -> list[tuple[Item, Future[Result]]]:
        """The next batch for this thread to run, or none once its own work is done."""
        batch: list[tuple[Item, Future[Result]]] = []
        with self._changed:
            self._changed.wait_for(lambda: last.done() or not self._is_working)
            while not last.done() and self._callers and len(batch) < self.size:
                batch.append((waiting := self._callers.popleft()).popleft())
                if waiting:
                    self._callers.append(waiting)
            self._is_working = self._is_working or bool(batch)
        return batch
