"""The state of an unfinished run, kept in the cache so that the same command carries on from it."""

from __future__ import annotations

import hashlib
import logging
import shutil

import torch

from ..core.arrays import Indices
from ..core.errors import ModelError
from ..core.files import cache_folder
from ..core.saved_model import Manifest, SavedModel, load_model, save_model
from .settings import EmbeddingSettings

_KIND = "embedding-checkpoint"


class Checkpoint:
    def __init__(self, shape: tuple[int, int, int], triples: Indices, settings: EmbeddingSettings) -> None:
        run = hashlib.sha256(repr((shape, settings)).encode() + triples.tobytes()).hexdigest()
        self._folder = cache_folder() / "checkpoints" / run[:24]

    def save(self, epoch: int, optimizer: torch.optim.Optimizer) -> None:
        tensors = {
            f"{number}.{name}": tensor.detach().cpu().numpy()
            for number, weights in enumerate(optimizer.param_groups[0]["params"])
            for name, tensor in {"weights": weights, **optimizer.state[weights]}.items()
        }
        save_model(self._folder, SavedModel(Manifest(kind=_KIND, training_data={"epochs": epoch}), tensors))

    def restore(self, optimizer: torch.optim.Optimizer) -> int:
        """Load the weights and the optimiser's state, if any were saved. Returns the epochs done."""
        try:
            saved = load_model(self._folder, _KIND)
        except ModelError:
            self.discard()
            return 0
        states: dict[int, dict[str, torch.Tensor]] = {}
        for key, array in saved.tensors.items():
            number, name = key.split(".")
            states.setdefault(int(number), {})[name] = torch.tensor(array)
        for position, weights in enumerate(optimizer.param_groups[0]["params"]):
            weights.data.copy_(states[position].pop("weights"))
        optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        epochs: int = saved.manifest.training_data["epochs"]
        logging.getLogger(__name__).info("Resuming an interrupted run after epoch %d.", epochs)
        return epochs

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
