"""Training a PyKEEN model in PyKEEN's loop."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from pykeen.losses import MarginRankingLoss
from pykeen.models import ERModel
from pykeen.training import SLCWATrainingLoop, TrainingCallback
from pykeen.training.training_loop import NonFiniteLossError
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary
from tqdm import tqdm

from ..core.arrays import Indices
from ..core.checkpoints import Checkpoint, restore
from ..core.devices import seeded
from ..core.errors import InputError
from ..core.saved_model import Manifest
from .models import build_model, model_tensors
from .sampling import Batch, Batches
from .settings import EmbeddingSettings
from .triples import Numbering
from .vectors import KIND, GraphVectors

CHECKPOINT_SECONDS = 15.0


class _SharedNegativesLoop(SLCWATrainingLoop):
    """PyKEEN's loop, on batches whose facts share their negative entities."""

    model: ERModel[Any, Any, Any]
    batches: Batches

    def _create_training_data_loader(self, *args: Any, **kwargs: Any) -> Any:
        return self.batches

    @staticmethod
    def _get_batch_size(batch: Any) -> int:
        return len(batch.positives)

    def _train_epoch(self, *args: Any, **kwargs: Any) -> float:
        # A batch can be a little larger than `batch_size`, and must not be split.
        kwargs["sub_batch_size"] = None
        return super()._train_epoch(*args, **kwargs)

    def _process_batch(self, batch: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        positives, negatives, replaces_head, is_true = Batch(*batch)
        # A single look-up, because each one makes a gradient as large as the whole entity table.
        entities = self.model.entity_representations[0](torch.cat([positives[:, 0], positives[:, 2], negatives]))
        h, t, others = entities.split([len(positives), len(positives), len(negatives)])
        parts = tuple(part(positives[:, 1]) for part in self.model.relation_representations)
        r = parts if len(parts) > 1 else parts[0]
        scorer = self.model.interaction
        scores = scorer.score_h(others, r, t) if replaces_head else scorer.score_t(h, r, others)
        loss: torch.Tensor = self.loss.process_slcwa_scores(
            scorer.score_hrt(h, r, t), scores.masked_fill(is_true, -1e9)
        )
        return loss


class _AfterEpoch(TrainingCallback):
    """Lowers the learning rate, saves checkpoints and moves the bar. PyKEEN's own bar floods a log, and its
    checkpoints are pickles."""

    def __init__(
        self, loop: _SharedNegativesLoop, settings: EmbeddingSettings, checkpoint: Checkpoint, bar: Any
    ) -> None:
        TrainingCallback.__init__(self)
        self._loop = loop
        self._settings = settings
        self._checkpoint = checkpoint
        self._bar = bar
        self._saved_at = time.monotonic()

    def pre_batch(self, **kwargs: Any) -> None:
        left = 1 - self._loop.batches.epoch / self._settings.epochs
        self._loop.optimizer.param_groups[0]["lr"] = self._settings.learning_rate * min(1.0, 2 * left)

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self._loop.batches.epoch += 1
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self.save()
        self._bar.set_postfix(loss=epoch_loss, refresh=False)
        self._bar.update()

    def save(self) -> None:
        self._checkpoint.save(self._loop.optimizer, {"epochs": self._loop.batches.epoch})
        self._saved_at = time.monotonic()


def train_model(
    numbering: Numbering,
    triples: Indices,
    settings: EmbeddingSettings,
    device: torch.device | str,
    progress: str | None,
) -> ERModel[Any, Any, Any]:
    """Train, or carry on from this run's checkpoint. `progress` titles the progress bar; None hides it."""
    factory = CoreTriplesFactory(torch.from_numpy(triples), len(numbering.entities), len(numbering.relations))
    batch_size = settings.batch_size_for(len(triples))
    checkpoint = Checkpoint(repr((numbering.shape, settings)).encode() + triples.tobytes())
    with seeded(settings.seed), _cheap_garbage_collection():
        loss = MarginRankingLoss(margin=settings.loss_margin)
        model = build_model(
            settings.model, settings.dimensions, triples_factory=factory, loss=loss, random_seed=NoRandomSeedNecessary
        ).to(device)
        optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
        loop = _SharedNegativesLoop(
            model=model, triples_factory=factory, optimizer=optimizer, automatic_memory_optimization=False
        )
        loop.batches = Batches(
            factory.mapped_triples.to(device), numbering.shape, batch_size, settings.negatives, settings.seed
        )
        done = 0
        if saved := checkpoint.load():
            done = loop.batches.epoch = restore(saved, optimizer)[0]["epochs"]
            logging.getLogger(__name__).info("Resuming an interrupted run after epoch %d.", done)
        title = f"{progress} ({device})"
        with tqdm(
            desc=title, initial=done, total=settings.epochs, unit="epoch", mininterval=0.5, disable=not progress
        ) as bar:
            after_epoch = _AfterEpoch(loop, settings, checkpoint, bar)
            try:
                if left := settings.epochs - done:
                    loop.train(
                        factory, left, batch_size, continue_training=done > 0, use_tqdm=False, callbacks=after_epoch
                    )
            except NonFiniteLossError as error:
                raise InputError("Training diverged. Lower the learning rate.") from error
    checkpoint.finish(after_epoch.save)
    return model


def read_vectors(
    model: ERModel[Any, Any, Any], numbering: Numbering, triples: Indices, settings: EmbeddingSettings
) -> GraphVectors:
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        settings=asdict(settings),
        entities=numbering.entities,
        relations=numbering.relations,
    )
    return GraphVectors(manifest, *model_tensors(settings.model, model), triples)


@contextmanager
def _cheap_garbage_collection() -> Iterator[None]:
    """PyKEEN collects garbage after every epoch, which on a small graph is over 90% of the time.
    Freezing hides the objects that exist already from the collector."""
    was_frozen = gc.get_freeze_count() > 0
    gc.freeze()
    try:
        yield
    finally:
        # Unfreezing is all or nothing, and must not undo a freeze that the caller made.
        if not was_frozen:
            gc.unfreeze()
