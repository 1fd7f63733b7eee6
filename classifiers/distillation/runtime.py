"""Running a student: on OpenVINO, which was the fastest on a CPU, or in torch on a GPU that is asked for."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats
from ...core.precision import wanted_precision
from ...core.threads import usable_threads
from .student import Student

#: From (images, size, size, 3) to logits. Several threads may call it at once.
Runtime = Callable[[NDArray[np.uint8]], Floats]

_BATCH = 8


def open_runtime(student: Student, device: str = "auto") -> Runtime:
    """`auto` is the CPU: reading images takes about as long as the network, and torch takes seconds to load."""
    return _on_openvino(student) if device in ("auto", "cpu") else _on_torch(student, device)


def import_openvino() -> Any:
    """Without its model converter, which reports its own import to Intel."""
    converter = "openvino.tools.ovc"
    is_blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if is_blocked:
            del sys.modules[converter]
    return openvino


def _on_openvino(student: Student) -> Runtime:
    core = import_openvino().Core()
    model, precision = core.read_model(student.onnx), wanted_precision()
    model.reshape([_BATCH, student.size, student.size, 3])
    is_reduced = precision != "float32" and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    hints = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "bf16" if is_reduced else "f32"}
    compiled, own = (
        core.compile_model(
            model, "CPU", hints | {"ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": usable_threads()}
        ),
        threading.local(),
    )

    def run(pixels: NDArray[np.uint8]) -> Floats:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        # Always a whole batch, so that an image's result doesn't depend on how many came with it.
        batches = np.resize(pixels, (-(-len(pixels) // _BATCH), _BATCH, *pixels.shape[1:]))
        return np.concatenate([own.request.infer(batch)[0] for batch in batches])[: len(pixels)]

    # OpenVINO deadlocks if two threads pass it their first arrays at once.
    run(np.zeros((1, student.size, student.size, 3), np.uint8))
    return run


def _on_torch(student: Student, device: str) -> Runtime:
    import torch

    from ...core.devices import choose_device

    target = choose_device(device)
    network = student.network.to(target)

    def run(pixels: NDArray[np.uint8]) -> Floats:
        with torch.no_grad():
            return np.asarray(network(torch.from_numpy(pixels).to(target).permute(0, 3, 1, 2).float()).logits.cpu())

    return run
