"""What long work shows on standard error."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from tqdm import tqdm

Item = TypeVar("Item")

#: Tracked items pass through it. The service sets it, to stop work whose client has left.
step_guard: ContextVar[Callable[[Iterable[Any]], Iterable[Any]] | None] = ContextVar("step_guard", default=None)


def track(
    items: Iterable[Item], description: str, unit: str, *, show: bool, total: int | None = None
) -> Iterable[Item]:
    """Yield the items. The bar appears on a terminal, once the work has taken a second."""
    bar = tqdm(items, description, total, leave=False, unit=unit, delay=1, disable=None if show else True)
    guard = step_guard.get()
    return cast(Iterable[Item], guard(bar) if guard else bar)


@contextmanager
def work_bar(description: str, total: int, done: int, *, show: bool) -> Iterator[Callable[[float], object]]:
    """A bar for work that goes by uneven steps. It gives the function that moves it on."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
    options: Any = {"leave": False, "delay": 1, "smoothing": 0.02, "disable": None if show else True}
    with tqdm(desc=description, total=total, initial=done, bar_format=layout, **options) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))


@contextmanager
def quiet_logger(name: str) -> Iterator[None]:
    """Only a library's errors are shown during the block."""
    log = logging.getLogger(name)
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
