"""Steering training on a CPU around torch's slowest convolutions. The results are the same, up to rounding."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _QuickConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if self.groups == 1 and input.shape[2:] == self.kernel_size == (1, 1):
            return F.linear(input.flatten(1), self.weight.flatten(1), self.bias)[..., None, None]
        if self.groups > 1 and self.weight.requires_grad and (self.kernel_size, self.stride) != ((3, 3), (1, 1)):
            # Their gradients take many times as long in bfloat16.
            with torch.autocast("cpu", enabled=False):
                return super().forward(input.float()).to(input.dtype)
        return super().forward(input)


@contextmanager
def quick_convolutions(network: nn.Module, device: str) -> Iterator[None]:
    plain = [module for module in network.modules() if type(module) is nn.Conv2d and device == "cpu"]
    for module in plain:
        module.__class__ = _QuickConv2d
    try:
        yield
    finally:
        for module in plain:
            module.__class__ = nn.Conv2d
