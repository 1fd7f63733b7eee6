"""The state of an unfinished training run, kept in the cache so that the same command carries on from it."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from .errors import ModelError
from .files import cache_folder
from .saved_model import MANIFEST_FILE, Manifest, SavedModel, load_model, save_model

_KIND = "checkpoint"

Groups = Mapping[str, Mapping[str, torch.Tensor]]


class Checkpoint:
    def __init__(self, identity: bytes) -> None:
        """`identity` must differ between any two runs that would train differently."""
        self._folder = cache_folder() / "checkpoints" / hashlib.sha256(identity).hexdigest()[:24]
        self._has_failed = False

    @property
    def exists(self) -> bool:
        return (self._folder / MANIFEST_FILE).exists()

    def save(self, optimizer: torch.optim.Optimizer, progress: dict[str, Any], others: Groups | None = None) -> None:
        """The weights that the optimiser trains, its own state, and any other named groups of tensors."""
        groups = {str(n): {"weights": w, **optimizer.state.get(w, {})} for n, w in enumerate(_weights(optimizer))}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().numpy()
            for group, members in {**groups, **(others or {})}.items()
            for name, tensor in members.items()
        }
        try:
            save_model(self._folder, SavedModel(Manifest(kind=_KIND, training_data=progress), tensors))
        except (OSError, ModelError) as error:
            if not self._has_failed:
                logging.getLogger(__name__).warning(
                    "No checkpoint can be saved, so training goes on without: %s", error
                )
            self._has_failed = True

    def finish(self, save: Callable[[], None]) -> None:
        """Inside `in_stages`, a stage that took long enough to have a checkpoint keeps a last one."""
        if self.exists and (finished := _finished.get()) is not None:
            save()
            finished.append(self)
        else:
            self.discard()

    def load(self) -> SavedModel | None:
        try:
            return load_model(self._folder, _KIND)
        except ModelError:
            self.discard()
            return None

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


_finished: ContextVar[list[Checkpoint] | None] = ContextVar("finished stages", default=None)


@contextmanager
def in_stages() -> Iterator[None]:
    """Finished training keeps its checkpoint until the outermost such block is done, so neither an interrupted
    later stage nor a failed save costs it."""
    if _finished.get() is not None:
        yield
        return
    finished: list[Checkpoint] = []
    token = _finished.set(finished)
    try:
        yield
    finally:
        _finished.reset(token)
    for checkpoint in finished:
        checkpoint.discard()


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
