"""One whole embedding run: train, measure on held-out facts, and keep the record."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Indices
from ..core.errors import InputError
from ..kg import KnowledgeGraph
from .ranking import rank_metrics
from .settings import EmbeddingSettings
from .triples import Numbering, hold_out, read_triples
from .vectors import GraphVectors

_MOST_HELD_OUT = 2_000

TriplesFile = str | os.PathLike[str]


@dataclass(frozen=True)
class EmbeddingRun:
    vectors: GraphVectors
    #: The time to train `vectors`, without imports, reading or measuring.
    train_seconds: float


def embed_graph(
    graph: KnowledgeGraph,
    settings: EmbeddingSettings | None = None,
    *,
    evaluate: bool = True,
    device: str = "auto",
    progress: bool = False,
) -> EmbeddingRun:
    """Vectors trained on all the graph's facts. Their metrics come from a second model, which is trained
    without a tenth of the facts and ranks those."""
    if not graph.facts:
        raise InputError(f"{graph.source} has no facts to embed. Add some first.")
    trainer = _Trainer(Numbering.of(graph.facts), settings or EmbeddingSettings(), device, progress)
    return trainer.run(trainer.numbering.encode(graph.facts), evaluate, graph.fingerprint)


def embed_files(
    train: TriplesFile,
    valid: TriplesFile | None = None,
    test: TriplesFile | None = None,
    settings: EmbeddingSettings | None = None,
    *,
    evaluate: bool = True,
    device: str = "auto",
    progress: bool = False,
) -> EmbeddingRun:
    """Vectors trained on the train file alone, and measured on the test file, else the valid file, else as
    a graph's are. Facts that the train file holds too, or whose names it lacks, are not ranked."""
    facts = read_triples(Path(train))
    trainer = _Trainer(Numbering.of(facts), settings or EmbeddingSettings(), device, progress)
    numbering, triples = trainer.numbering, trainer.numbering.encode(facts)
    given = {name: set(read_triples(Path(path))) for name, path in (("valid", valid), ("test", test)) if path}
    run = trainer.run(triples, evaluate and not given, None)
    if not given or not evaluate:
        return run
    held_out = {name: numbering.without(numbering.encode(stated), triples) for name, stated in given.items()}
    known = np.concatenate([triples, *held_out.values()])
    *earlier, last = held_out
    metrics = rank_metrics(run.vectors, held_out[last], known)
    metrics |= {f"{name}_mrr": rank_metrics(run.vectors, held_out[name], known)["mrr"] for name in earlier}
    counts = {"held_out": len(held_out[last]), "not_ranked": len(given[last]) - len(held_out[last])}
    data = run.vectors.manifest.training_data | counts
    return replace(run, vectors=_recorded(run.vectors, metrics=metrics, training_data=data))


@dataclass(frozen=True)
class _Trainer:
    numbering: Numbering
    settings: EmbeddingSettings
    device: str
    progress: bool

    def run(self, triples: Indices, evaluate: bool, graph_fingerprint: str | None) -> EmbeddingRun:
        from ..core.checkpoints import in_stages

        wanted = min(len(triples) // 10, _MOST_HELD_OUT) if evaluate else 0
        kept, held_out = hold_out(triples, wanted, self.settings.seed)
        with in_stages():
            probe = self._train(kept, "Measuring").vectors if len(held_out) else None
            run = self._train(triples, "Training")
        vectors = _recorded(
            run.vectors,
            graph_fingerprint=graph_fingerprint,
            training_data={"facts": len(triples), "held_out": len(held_out)},
            metrics=rank_metrics(probe or run.vectors, held_out, triples),
        )
        return replace(run, vectors=vectors)

    def _train(self, triples: Indices, title: str) -> EmbeddingRun:
        from ..core.devices import choose_device
        from .training import read_vectors, train_model

        started = time.perf_counter()
        device = choose_device(self.device)
        model = train_model(self.numbering, triples, self.settings, device, title if self.progress else None)
        return EmbeddingRun(read_vectors(model, self.numbering, triples, self.settings), time.perf_counter() - started)


def _recorded(vectors: GraphVectors, **fields: Any) -> GraphVectors:
    return replace(vectors, manifest=vectors.manifest.model_copy(update=fields))
