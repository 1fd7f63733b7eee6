"""Passing areas through a model on Ray Data. Each worker reads the rasters itself."""

from __future__ import annotations

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from ..classifiers.viewers import Viewer
from ..core.arrays import Indices
from ..core.errors import InputError, RskgError, first_line
from .areas import Areas, gdal_environment
from .runners import BATCH, LocalRunner, Seen

LOCAL = "local"

_MOST_A_TASK = 16 * BATCH

# A worker's process outlives its tasks, so each model is loaded once there. Actors would load it for every
# round of the fast path, and would hold the cores that reading needs.
_received: dict[str, Any] = {}


class RayRunner:
    def __init__(self, areas: Areas, device: str) -> None:
        import ray

        self._areas, self._viewers = ray.put(areas), dict[int, Any]()
        resources = ray.cluster_resources()
        self._uses_gpus = bool(resources.get("GPU")) and device != "cpu"
        self._cores = int(resources.get("CPU", 1))

    def run(self, viewer: Viewer, numbers: Indices) -> Iterator[Seen]:
        import ray

        if not len(numbers):
            return
        if id(viewer) not in self._viewers:
            self._viewers[id(viewer)] = ray.put(viewer)
        size = int(np.clip(len(numbers) // (2 * self._cores * BATCH) * BATCH, BATCH, _MOST_A_TASK))
        jobs = [{"numbers": numbers[start : start + size]} for start in range(0, len(numbers), size)]
        gpu: dict[str, Any] = {"num_gpus": 1, "max_calls": 0} if self._uses_gpus and not viewer.uses_one_thread else {}
        references = {"areas": [self._areas], "viewer": [self._viewers[id(viewer)]]}
        results = ray.data.from_items(jobs, override_num_blocks=len(jobs)).flat_map(
            _see, fn_kwargs=references, num_cpus=1, **gpu
        )
        for row in results.iter_rows():
            outcome = pickle.loads(row["outcome"])
            if isinstance(outcome, RskgError):
                raise outcome
            yield outcome


def _see(job: dict[str, Any], **references: list[Any]) -> list[dict[str, bytes]]:
    import ray

    areas, viewer = references["areas"], references["viewer"]
    if areas[0].hex() not in _received:
        _received.clear()
    for reference in (*areas, *viewer):
        if reference.hex() not in _received:
            _received[reference.hex()] = ray.get(reference)
    runner = LocalRunner(_received[areas[0].hex()])
    outcomes: list[Seen | RskgError]
    try:
        with gdal_environment(runner.areas.sheets):
            outcomes = list(runner.run(_received[viewer[0].hex()], np.array(job["numbers"])))
    except RskgError as error:  # sent back as it is, since Ray would bury it in a traceback
        outcomes = [error]
    return [{"outcome": pickle.dumps(outcome)} for outcome in outcomes]


@contextmanager
def connected(address: str) -> Iterator[None]:
    """To a cluster, or to a Ray of its own with `local`. A program that has already started Ray keeps it."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError as error:
        raise InputError("Ray isn't installed. In rskg's folder, run: pip install '.[ray]'") from error
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        options = stack.enter_context(_on_loopback()) if address == LOCAL else {}
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Can't join the Ray cluster at {address} ({first_line(error)}).") from error
        stack.callback(ray.shutdown)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield


@contextmanager
def _on_loopback() -> Iterator[dict[str, Any]]:
    """The options and settings under which a local Ray sends nothing beyond this machine.

    Ray's API server asks the cloud providers' metadata addresses where it runs, even with the dashboard and usage
    statistics off. No option stops that, so the server is never started. If a later Ray renames what is patched
    here, this fails before Ray starts.
    """
    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),  # the same, for Ray's own processes
    ):
        # With a TPU attached, Ray would ask Google's metadata address about it.
        yield {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "resources": {"TPU": 0}}
