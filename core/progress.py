"""Progress bars, on standard error."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar, cast

from tqdm import tqdm

Item = TypeVar("Item")


def track(
    items: Iterable[Item], description: str, unit: str, *, show: bool, total: int | None = None
) -> Iterable[Item]:
    """Yield the items. The bar appears on a terminal, once the work has taken a second."""
    bar = tqdm(items, description, total, leave=False, unit=unit, delay=1, disable=None if show else True)
    return cast(Iterable[Item], bar)
