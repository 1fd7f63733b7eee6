"""Running a network on a CPU through OpenVINO, which is faster there than torch and starts in a tenth of the time."""

import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.devices import wanted_precision
from ..core.threads import in_chunks, usable_threads

# With int8 weights, this many inputs share a scale. Fewer were slower, and more were less exact and no faster.
_INT8_GROUP = 128

_importing = threading.RLock()


@contextmanager
def without_telemetry() -> Iterator[None]:
    """For importing OpenVINO's tools. They report each use to Intel, unless they can't import the module for that."""
    with _importing:
        is_blocked = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
        try:
            yield
        finally:
            if is_blocked:
                sys.modules.pop("openvino_telemetry", None)


@cache
def openvino() -> Any:
    with without_telemetry():
        import openvino

        # OpenVINO deadlocks if two threads pass it their first arrays at once.
        openvino.Tensor(np.zeros(1), shared_memory=True).data.copy()
    return openvino


@cache
def core() -> Any:
    return openvino().Core()


def cpu_precision() -> str:
    """bfloat16 on processors with instructions for it, unless `$RSKG_PRECISION` says otherwise."""
    if (chosen := wanted_precision()) in ("float32", "int8"):
        return chosen
    return "bfloat16" if _has_bfloat16() else "float32"


def _has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoRuntime:
    """A model of a fixed batch size. Each core runs batches of its own, which is faster than sharing every matrix
    product between the cores. An input that comes alone does share them, to be answered sooner."""

    def __init__(self, model: Any, precision: str, *, always_shares: bool = False) -> None:
        self._model = model
        self._always_shares = always_shares
        self._batch_size = model.inputs[0].shape[0]
        self._number_format = "bf16" if precision != "float32" and _has_bfloat16() else "f32"
        self._compiled: dict[int, tuple[Any, queue.SimpleQueue[Any]]] = {}
        self._lock = threading.Lock()
        self._callers = 0

    def __call__(self, inputs: Sequence[NDArray[Any]], *, alone: bool = False) -> list[list[NDArray[Any]]]:
        """The network's outputs for each input."""
        with self._lock:
            shares_cores = self._always_shares or (alone and not self._callers)
            compiled, idle = self._compile(1 if shares_cores else usable_threads())
            self._callers += 1
        try:
            started = [self._start(compiled, idle, batch) for batch in in_chunks(inputs, self._batch_size)]
            rows: list[list[NDArray[Any]]] = []
            for request in started:
                request.wait()
                rows += map(list, zip(*(np.array(tensor.data) for tensor in request.output_tensors), strict=True))
                idle.put(request)
            return rows[: len(inputs)]
        finally:
            with self._lock:
                self._callers -= 1

    def _start(self, compiled: Any, idle: queue.SimpleQueue[Any], batch: list[NDArray[Any]]) -> Any:
        try:
            request = idle.get_nowait()
        except queue.Empty:
            request = compiled.create_infer_request()
        request.input_tensors[0].data[: len(batch)] = batch  # the rest of a short batch is computed and ignored
        request.start_async()
        return request

    def _compile(self, streams: int) -> tuple[Any, queue.SimpleQueue[Any]]:
        if streams not in self._compiled:
            options = {
                "NUM_STREAMS": streams,
                "INFERENCE_NUM_THREADS": usable_threads(),
                "INFERENCE_PRECISION_HINT": self._number_format,
                "DYNAMIC_QUANTIZATION_GROUP_SIZE": _INT8_GROUP,
                "ENABLE_CPU_PINNING": False,
            }
            self._compiled[streams] = core().compile_model(self._model, "CPU", options), queue.SimpleQueue()
        return self._compiled[streams]
