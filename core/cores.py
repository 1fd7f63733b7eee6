"""Giving each core a batch of its own, which is faster than having all the cores share each matrix product."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_SOFT_PAUSE = 1

_starting = threading.Lock()


def map_on_cores(work: Callable[[Batch], Result], batches: Sequence[Batch], cores: int) -> list[Result]:
    """Too few batches to fill the cores run on the calling thread, with all of torch's own threads."""
    # Once the main thread has ended, pools take no more work.
    if cores == 1 or len(batches) < cores or not threading.main_thread().is_alive():
        return list(map(work, batches))
    with _starting:
        workers = _workers(cores)
    return list(workers.map(work, batches))


@cache
def _workers(count: int) -> ThreadPoolExecutor:
    shared, all_started = torch.get_num_threads(), threading.Barrier(count)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(1)
        all_started.wait()

    workers = ThreadPoolExecutor(count, "rskg-core")
    try:
        list(workers.map(keep_to_one_core, range(count)))
    finally:
        all_started.abort()  # after Ctrl-C, those that did start would wait for good
        torch.set_num_threads(shared)  # threads that start later take the number that was set last
    return workers


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)  # a forked process has none of the threads


def release_helper_threads() -> None:
    """For a thread that has loaded models and will leave running them to others. OpenMP keeps helpers for each
    thread that has used torch. Once they outnumber the cores, it puts them to sleep between operations, and a
    model takes a fifth longer."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(_SOFT_PAUSE)
