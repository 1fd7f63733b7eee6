"""A student's network as an `Encoder`, whose pooled features are its logits."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from PIL import Image

from ...core.devices import choose_device, torch_precision
from ...encoders.interface import Encoder, Features, ImageFeatures, Pixels
from ...encoders.openvino_runtime import OpenVinoRuntime, core, cpu_precision
from ...encoders.pretrained import Runtime
from .student import Student, student_pixels

_BATCH = 8


class StudentEncoder:
    chunk_size = _BATCH
    is_loaded = True

    def __init__(self, student: Student, device: str = "auto") -> None:
        self.student = student
        self.least_side: int | None = student.size
        self._device = "cpu" if device == "auto" else choose_device(device)
        self._loading = threading.Lock()

    def preprocess(self, image: Image.Image) -> Pixels:
        return student_pixels(image, self.student.size)

    def encode(self, inputs: Sequence[Pixels], *, alone: bool = False) -> list[ImageFeatures]:
        with self._loading:
            runtime = self._runtime
        return [Features(outputs[0]) for outputs in runtime(inputs)]

    def opener(self, device: str) -> Callable[[], Encoder]:
        return partial(StudentEncoder, self.student, device)

    @cached_property
    def _runtime(self) -> Runtime:
        if self._device != "cpu":
            from ...encoders.torch_runtime import TorchRuntime
            from .network import Logits, StudentNetwork

            return TorchRuntime(Logits(StudentNetwork.of(self.student)), self._device, torch_precision(self._device))
        model = core().read_model(self.student.onnx)
        model.reshape([_BATCH, self.student.size, self.student.size, 3])
        return OpenVinoRuntime(model, cpu_precision())
