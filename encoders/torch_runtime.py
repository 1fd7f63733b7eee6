"""Running a network in torch: on a GPU, or on a CPU if it can't be converted for OpenVINO."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..core.batching import Batcher

_GPU_BATCH = 256
_CPU_BATCH = 8


class TorchRuntime:
    """Inputs from all the threads that call it are gathered into large batches, while the previous batch runs."""

    def __init__(self, network: torch.nn.Module, device: str, precision: str) -> None:
        self._device = torch.device(device)
        self._network = network.to(self._device).eval()
        self._is_reduced = precision != "float32"
        self._uploads = torch.cuda.Stream(self._device) if self._device.type == "cuda" else None
        # bfloat16 rounds differently with the batch size. A CPU gains too little from batches to pay that price.
        on_cpu = 1 if self._is_reduced else _CPU_BATCH
        self._batcher = Batcher(self._run, on_cpu if self._device.type == "cpu" else _GPU_BATCH)

    def __call__(self, inputs: Sequence[NDArray[Any]], *, alone: bool = False) -> list[list[NDArray[Any]]]:
        """The network's outputs for each input."""
        batch = torch.from_numpy(np.stack(inputs))
        if self._uploads:
            # From pinned memory and on a stream of its own, the copy overlaps with the batch that is running.
            with torch.cuda.stream(self._uploads):
                batch = batch.pin_memory().to(self._device, non_blocking=True)
            self._uploads.synchronize()
        return self._batcher(batch.to(self._device).unbind())

    def _run(self, inputs: list[torch.Tensor]) -> list[list[NDArray[Any]]]:
        try:
            with torch.inference_mode(), torch.autocast(self._device.type, torch.bfloat16, enabled=self._is_reduced):
                outputs = [tensor for tensor in self._network(torch.stack(inputs)) if tensor is not None]
            return [list(row) for row in zip(*(tensor.float().cpu().numpy() for tensor in outputs), strict=True)]
        except torch.OutOfMemoryError:
            if len(inputs) == 1:
                raise
        # Outside the handler, the failed batch's memory is free again.
        self._batcher.size = half = len(inputs) // 2
        return self._run(inputs[:half]) + self._run(inputs[half:])
