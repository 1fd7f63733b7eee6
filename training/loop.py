"""The one training loop of the DAN, LD-GCN and DKD, on Lightning Fabric."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.strategies.ddp import DDPStrategy
from torch import Tensor, nn

from ..core.arrays import Indices
from ..core.checkpoints import Checkpoint, restore
from ..core.devices import torch_precision, wanted_precision
from ..core.errors import InputError
from ..core.files import FilePath
from ..core.launcher import own_place
from ..core.progress import quiet_logger, track

CHECKPOINT_SECONDS = 20.0
_WARM_UP = 0.05

_log = logging.getLogger(__name__)


class Saveable(Protocol):
    def save(self, folder: FilePath) -> None: ...


class Objective(nn.Module):
    """The modules to train, their data and their loss."""

    def forward(self, rows: Indices, done: float) -> Tensor:
        """The loss on some rows of the data. `done` is the share of the run that lies behind."""
        raise NotImplementedError

    def optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def validate(self) -> float | None:
        """A score on held-out data, if there is any. Higher is better."""
        return None


def enough_epochs(usual: int, fewest_steps: int, rows: int, batch_size: int) -> int:
    """More than usual on a set so small that they would be too few steps."""
    return max(usual, math.ceil(fewest_steps / math.ceil(rows / batch_size)))


def cosine_decay(done: float) -> float:
    return min((done + 1e-3) / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)


@dataclass(frozen=True)
class Schedule:
    rows: int
    epochs: int
    #: Of each process: batch norm and DKD's pairwise losses depend on it.
    batch_size: int
    seed: int
    #: What the learning rates are multiplied by, given the share of the run that is done.
    decay: Callable[[float], float] = field(default=cosine_decay, repr=False)
    #: Stop after this many epochs without a better validation score.
    patience: int | None = None
    max_gradient_norm: float | None = None
    mixed_precision: bool = True


@dataclass
class History:
    step: int = 0
    #: The validation score after each epoch.
    scores: list[float] = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """Counted from 1, and the latest of equals. 0 without validation."""
        return len(self.scores) - int(np.argmax(self.scores[::-1])) if self.scores else 0


def fit(
    objective: Objective, schedule: Schedule, device: str, *, name: str, identity: str, progress: bool = False
) -> History:
    """Train in place, and end on the weights that validated best. Call it inside `seeded`.

    `identity` stands for the data and the settings: an interrupted run with the same one is resumed."""
    place = own_place()
    with quiet_logger("lightning_fabric"):  # it announces its setup on every run
        fabric = _fabric(device, schedule.mixed_precision)
        optimizer = objective.to(fabric.device).optimizer()
        wrapped, stepper = fabric.setup(objective, optimizer)
    rates = [group["lr"] for group in optimizer.param_groups]
    checkpoint = Checkpoint(f"{name} {identity} {schedule} {place.processes}".encode())
    history, best = _resume(fabric, checkpoint, objective, optimizer)
    if not place.is_first:
        torch.manual_seed(hash((schedule.seed, place.rank, history.step)) % 2**63)
    share = max(2, min(schedule.batch_size, schedule.rows // place.processes))  # batch norm needs two
    steps_an_epoch = math.ceil(schedule.rows / (share * place.processes))
    steps, saved_at, batches = schedule.epochs * steps_an_epoch, time.monotonic(), None

    def save() -> None:
        others = {"buffers": dict(objective.named_buffers()), "best": best, "random": _random_state(fabric)}
        checkpoint.save(optimizer, asdict(history), others)

    objective.train()
    is_shown = progress and place.is_first
    for step in track(range(history.step, steps), f"Training {name} ({device})", "step", show=is_shown):
        epoch, position = divmod(step, steps_an_epoch)
        if batches is None or not position:
            order = np.random.default_rng([schedule.seed, epoch]).permutation(schedule.rows)
            batches = np.resize(order, (steps_an_epoch, place.processes, share))[:, place.rank]
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * schedule.decay(step / steps)
        stepper.zero_grad()
        loss = wrapped(batches[position], step / steps)
        fabric.backward(loss)
        if schedule.max_gradient_norm:
            fabric.clip_gradients(wrapped, stepper, max_norm=schedule.max_gradient_norm, error_if_nonfinite=False)
        stepper.step()
        history.step += 1
        if position == steps_an_epoch - 1:
            if not loss.isfinite():
                checkpoint.discard()
                raise InputError(f"Training {name} diverged in epoch {epoch + 1}. Lower the learning rate.")
            if (score := _validate(fabric, objective)) is not None:
                history.scores.append(score)
                if is_shown:
                    _log.info("%s, epoch %d of %d: validation %.4f", name, epoch + 1, schedule.epochs, score)
                if history.best_epoch == len(history.scores):
                    best = {key: tensor.cpu().clone() for key, tensor in objective.state_dict().items()}
                elif schedule.patience and len(history.scores) - history.best_epoch >= schedule.patience:
                    history.step = steps
                    break
        if place.is_first and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
            save()
            saved_at = time.monotonic()
    if place.is_first:
        checkpoint.finish(save)
    objective.load_state_dict(best or objective.state_dict())
    objective.eval()
    return history


def _fabric(device: str, mixed_precision: bool) -> Fabric:
    place, kind = own_place(), torch.device(device).type
    options: dict[str, Any] = {"accelerator": kind, "precision": "32-true"}
    if mixed_precision and torch_precision(device) == "bfloat16":
        options["precision"] = "bf16-mixed"
    elif mixed_precision and kind == "cuda" and wanted_precision() != "float32":
        options["precision"] = "16-mixed"
    if place.processes == 1:
        # The environment is named, so that a lone run inside a cluster's job doesn't look for peers.
        return Fabric(devices=1, plugins=LightningEnvironment(), **options)
    machines, strategy = place.processes // place.local_processes, DDPStrategy(find_unused_parameters=True)
    fabric = Fabric(strategy=strategy, devices=place.local_processes, num_nodes=machines, **options)
    fabric.launch()
    return fabric


def _validate(fabric: Fabric, objective: Objective) -> float | None:
    score = None
    if fabric.is_global_zero:
        with torch.no_grad(), fabric.autocast():
            score = objective.eval().validate()
        objective.train()
    return fabric.broadcast(score)


def _resume(
    fabric: Fabric, checkpoint: Checkpoint, objective: Objective, optimizer: torch.optim.Optimizer
) -> tuple[History, dict[str, Tensor]]:
    saved = fabric.broadcast(checkpoint.load() if fabric.is_global_zero else None)
    if saved is None:
        return History(), {}
    progress, groups = restore(saved, optimizer)
    for key, buffer in objective.named_buffers():
        buffer.copy_(groups["buffers"][key])
    torch.set_rng_state(groups["random"]["cpu"])
    if "cuda" in groups["random"] and fabric.device.type == "cuda":
        torch.cuda.set_rng_state(groups["random"]["cuda"])
    if fabric.is_global_zero:
        _log.info("Resuming an interrupted run after step %d.", progress["step"])
    return History(**progress), dict(groups.get("best", {}))


def _random_state(fabric: Fabric) -> dict[str, Tensor]:
    return {
        "cpu": torch.get_rng_state(),
        **({"cuda": torch.cuda.get_rng_state()} if fabric.device.type == "cuda" else {}),
    }


def save_once(model: Saveable, out: FilePath | None) -> None:
    """Under torchrun every process ends with the model, and the first saves it."""
    if out and own_place().is_first:
        model.save(out)
