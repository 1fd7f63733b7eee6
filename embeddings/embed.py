"""One whole embedding run: train, measure on held-out facts, and keep the record."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from ..core.errors import InputError
from ..kg import KnowledgeGraph
from .ranking import rank_metrics
from .settings import EmbeddingSettings
from .triples import Numbering, hold_out
from .vectors import GraphVectors

_MOST_HELD_OUT = 2_000


@dataclass(frozen=True)
class EmbeddingRun:
    vectors: GraphVectors
    #: The time to train `vectors`, without imports or the run that measures.
    train_seconds: float


def embed_graph(
    graph: KnowledgeGraph, settings: EmbeddingSettings | None = None, *, device: str = "auto", progress: bool = False
) -> EmbeddingRun:
    """Vectors trained on all the graph's facts. Their metrics come from a second model, which is trained
    without a tenth of the facts and ranks those."""
    if not graph.facts:
        raise InputError(f"{graph.source} has no facts to embed. Add some first.")
    from ..core.devices import choose_device
    from .training import read_vectors, train_model

    settings = settings or EmbeddingSettings()
    target = choose_device(device)
    numbering = Numbering.of(graph.facts)
    triples = numbering.encode(graph.facts)
    kept, held_out = hold_out(triples, min(len(triples) // 10, _MOST_HELD_OUT), settings.seed)
    model = train_model(numbering, kept, settings, target, "Measuring" if progress else None)
    metrics = rank_metrics(read_vectors(model, numbering, kept, settings), held_out, triples)

    started = time.perf_counter()
    model = train_model(numbering, triples, settings, target, "Training" if progress else None)
    vectors = read_vectors(model, numbering, triples, settings)
    seconds = time.perf_counter() - started
    record = {
        "graph_fingerprint": graph.fingerprint,
        "training_data": {"facts": len(triples), "held_out": len(held_out)},
        "metrics": metrics,
    }
    return EmbeddingRun(replace(vectors, manifest=vectors.manifest.model_copy(update=record)), seconds)
