"""Encoding areas on Ray Data. Each task reads the rasters itself, and only features come back.

On CPUs a task also runs the encoder. Where there are GPUs, each has one long-lived worker, and the tasks only read:
a task that asked for a GPU would hold it while reading, and keep the others from starting.
"""

import logging
import os
import pickle
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from ..core.errors import InputError, RskgError, first_line
from ..encoders.interface import Encoded, Encoder, Preprocessed, encode_chips, encode_preprocessed, read_and_preprocess
from .areas import AreaReader, Areas, gdal_environment
from .remote import forget_downloads

LOCAL = "local"
_GPU_DEVICE = "cuda"
_FEWEST_A_TASK = 16
_MOST_A_TASK = 256
_TASKS_A_GPU = 16

# A process outlives its tasks, so each encoder is loaded once there. Actors would load it for every round of the
# fast path, and would hold the cores that reading needs.
_received: dict[str, Any] = {}


class RayRunner:
    def __init__(self, areas: Areas, device: str) -> None:
        import ray

        resources = ray.cluster_resources()
        self._areas = ray.put(areas)
        self._cores = int(resources.get("CPU", 1))
        self._openers: dict[Encoder, dict[str, Any]] = {}
        options = {"num_gpus": 1, "num_cpus": 0, "max_restarts": -1, "max_task_retries": 3}
        worker: Any = ray.remote(_GpuWorker).options(**options, max_concurrency=_TASKS_A_GPU)
        # A worker on a busy GPU would hold up its share of the map. If all are busy, one worker waits.
        gpus = max(1, int(ray.available_resources().get("GPU", 0))) if resources.get("GPU") and device != "cpu" else 0
        self._workers = [worker.remote() for _ in range(gpus)]

    def __call__(self, encoder: Encoder, items: Iterable[int]) -> Iterator[Encoded]:
        import ray

        if not len(numbers := np.fromiter(items, np.int64)):
            return
        if encoder not in self._openers:
            self._openers[encoder] = {
                "cpu": ray.put(encoder.opener("cpu")),
                "gpu": ray.put(encoder.opener(_GPU_DEVICE)),
            }
        size = int(np.clip(len(numbers) // (2 * self._cores), _FEWEST_A_TASK, _MOST_A_TASK))
        jobs = [{"job": n, "numbers": numbers[at : at + size]} for n, at in enumerate(range(0, len(numbers), size))]
        shared = {"areas": self._areas, "workers": self._workers, **self._openers[encoder]}
        dataset: Any = ray.data.from_items(jobs, override_num_blocks=len(jobs))
        dataset.context.execution_options.preserve_order = True
        for row in dataset.map(_encode_job, fn_kwargs={"shared": shared}, num_cpus=1).iter_rows():
            outcome = pickle.loads(row["outcome"])
            if isinstance(outcome, RskgError):
                raise outcome
            yield from outcome

    def close(self) -> None:
        """Ray keeps handles of its own, so the workers would go on holding the GPUs that the next map needs."""
        import ray

        for worker in self._workers:
            ray.kill(worker)


def _encode_job(job: dict[str, Any], shared: dict[str, Any]) -> dict[str, bytes]:
    import ray

    if shared["areas"].hex() not in _received:  # a new map
        _received.clear()
        forget_downloads(_once(shared["areas"]).scenes)
    areas, numbers, workers = _once(shared["areas"]), list(job["numbers"]), shared["workers"]
    outcome: list[Encoded] | RskgError
    try:
        encoder = _once(shared["cpu"], is_opener=True)
        with gdal_environment(areas.scenes), closing(AreaReader(areas)) as read:
            if workers:
                chips = read_and_preprocess(encoder, numbers, read)
                outcome = ray.get(workers[job["job"] % len(workers)].encode.remote([shared["gpu"]], chips))
            else:
                outcome = list(encode_chips(encoder, numbers, read))
    except RskgError as error:  # sent back as it is, since Ray would bury it in a traceback
        outcome = error
    return {"outcome": pickle.dumps(outcome)}


class _GpuWorker:
    """It takes several tasks' chips at once, which its encoder gathers into large batches."""

    def __init__(self) -> None:
        self._loading = threading.Lock()

    def encode(self, opener: list[Any], chips: Preprocessed) -> list[Encoded] | RskgError:
        try:
            with self._loading:
                encoder = _once(opener[0], is_opener=True)
            return encode_preprocessed(encoder, chips)
        except RskgError as error:
            return error


def _once(reference: Any, *, is_opener: bool = False) -> Any:
    import ray

    if reference.hex() not in _received:
        _received[reference.hex()] = ray.get(reference)() if is_opener else ray.get(reference)
    return _received[reference.hex()]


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
