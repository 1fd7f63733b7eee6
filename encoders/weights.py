"""Between torch modules and the tensors of a saved model."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from ..core.errors import ModelError, first_line
from ..core.saved_model import Tensors


def module_tensors(module: nn.Module, prefix: str) -> dict[str, NDArray[Any]]:
    return {f"{prefix}.{name}": tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def load_tensors(module: nn.Module, tensors: Tensors, prefix: str) -> None:
    state = {n.removeprefix(f"{prefix}."): torch.tensor(t) for n, t in tensors.items() if n.startswith(f"{prefix}.")}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise ModelError(f"The model's weights don't fit its manifest ({first_line(error)}).") from error
