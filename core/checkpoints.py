"""The state of an unfinished training run, kept in the cache so that the same command carries on from it."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping
from typing import Any

import torch

from .errors import ModelError
from .files import cache_folder
from .saved_model import Manifest, SavedModel, load_model, save_model

_KIND = "checkpoint"

Groups = Mapping[str, Mapping[str, torch.Tensor]]


class Checkpoint:
    def __init__(self, identity: bytes) -> None:
        """`identity` must differ between any two runs that would train differently."""
        self._folder = cache_folder() / "checkpoints" / hashlib.sha256(identity).hexdigest()[:24]

    def save(self, optimizer: torch.optim.Optimizer, progress: dict[str, Any], others: Groups | None = None) -> None:
        """The weights that the optimiser trains, its own state, and any other named groups of tensors."""
        groups = {str(n): {"weights": w, **optimizer.state.get(w, {})} for n, w in enumerate(_weights(optimizer))}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().numpy()
            for group, members in {**groups, **(others or {})}.items()
            for name, tensor in members.items()
        }
        save_model(self._folder, SavedModel(Manifest(kind=_KIND, training_data=progress), tensors))

    def load(self) -> SavedModel | None:
        try:
            return load_model(self._folder, _KIND)
        except ModelError:
            self.discard()
            return None

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def restore(saved: SavedModel, optimizer: torch.optim.Optimizer) -> tuple[dict[str, Any], Groups]:
    """Put the weights and the optimiser's state back. Returns the progress and the other groups."""
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for key, array in saved.tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = torch.tensor(array)
    states = {}
    for number, weights in enumerate(_weights(optimizer)):
        states[number] = groups.pop(str(number))
        weights.data.copy_(states[number].pop("weights"))
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {n: state for n, state in states.items() if state}})
    for weights in _weights(optimizer):
        # A fused optimiser walks raw memory, so its moments must be laid out as their weights are.
        state = optimizer.state.get(weights, {})
        state.update(
            {
                name: torch.empty_like(weights).copy_(t)
                for name, t in state.items()
                if t.ndim and t.shape == weights.shape
            }
        )
    return saved.manifest.training_data, groups


def _weights(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weights for group in optimizer.param_groups for weights in group["params"]]
