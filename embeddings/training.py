"""Training with PyKEEN. The only module that needs it, with `models`."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from pykeen.losses import MarginRankingLoss
from pykeen.models import ERModel
from pykeen.training import SLCWATrainingLoop, TrainingCallback
from pykeen.triples import CoreTriplesFactory
from pykeen.utils import NoRandomSeedNecessary
from tqdm import tqdm

from ..core.arrays import Indices
from ..core.devices import seeded
from ..core.saved_model import Manifest
from .models import build_transh
from .sampling import Batches
from .settings import EmbeddingSettings
from .triples import Numbering
from .vectors import KIND, GraphVectors


class _Loop(SLCWATrainingLoop):
    batches: Batches

    def _create_training_data_loader(self, *args: Any, **kwargs: Any) -> Any:
        return self.batches


class _Progress(TrainingCallback):
    """PyKEEN's own bar redraws on every epoch, which floods a log."""

    def __init__(self, bar: Any) -> None:
        TrainingCallback.__init__(self)
        self._bar = bar

    def post_epoch(self, epoch: int, epoch_loss: float, **kwargs: Any) -> None:
        self._bar.set_postfix(loss=epoch_loss, refresh=False)
        self._bar.update()


def train_model(
    numbering: Numbering, triples: Indices, settings: EmbeddingSettings, device: torch.device, progress: str | None
) -> ERModel[Any, Any, Any]:
    """Train a PyKEEN model. `progress` is the title of the progress bar, or None for no bar."""
    factory = CoreTriplesFactory(torch.from_numpy(triples), len(numbering.entities), len(numbering.relations))
    with seeded(settings.seed), _cheap_garbage_collection():
        model = build_transh(
            settings.dimensions,
            triples_factory=factory,
            loss=MarginRankingLoss(margin=settings.margin),
            random_seed=NoRandomSeedNecessary,
        ).to(device)
        loop = _Loop(
            model=model,
            triples_factory=factory,
            optimizer="adam",
            optimizer_kwargs={"lr": settings.learning_rate},
            automatic_memory_optimization=False,
        )
        loop.batches = Batches(
            factory.mapped_triples.to(device), numbering.shape, settings.batch_size, settings.negatives
        )
        with tqdm(
            desc=f"{progress} ({device})", total=settings.epochs, unit="epoch", mininterval=0.5, disable=not progress
        ) as bar:
            loop.train(factory, settings.epochs, settings.batch_size, use_tqdm=False, callbacks=_Progress(bar))
    return model


def read_vectors(
    model: ERModel[Any, Any, Any], numbering: Numbering, triples: Indices, settings: EmbeddingSettings
) -> GraphVectors:
    with torch.no_grad():
        entities, normals, translations = (
            part().cpu().numpy() for part in (*model.entity_representations, *model.relation_representations)
        )
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        settings=asdict(settings),
        entities=numbering.entities,
        relations=numbering.relations,
    )
    return GraphVectors(manifest, entities, {"normal": normals, "translation": translations}, triples)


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
