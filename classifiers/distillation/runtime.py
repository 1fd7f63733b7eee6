"""Running a student."""

from __future__ import annotations

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats
from .student import Student

Runtime = Callable[[NDArray[np.uint8]], Floats]


def open_runtime(student: Student, device: str = "auto") -> Runtime:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(student.onnx, options)
    return lambda pixels: np.concatenate([session.run(None, {"pixels": one[None]})[0] for one in pixels])
