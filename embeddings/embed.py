"""One whole embedding run: train, measure on held-out facts, and keep the record."""

import logging
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Indices
from ..core.errors import InputError
from ..core.files import FilePath
from ..core.saved_model import check_destination
from ..kg import GraphSource, KnowledgeGraph, load_graph
from .ranking import rank_metrics
from .settings import EmbeddingSettings
from .store import cached_vectors_folder, store_vectors, vectors_folders
from .triples import Numbering, hold_out, read_triples
from .vectors import KIND, GraphVectors

_MAX_HELD_OUT = 2_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmbeddingRun:
    """The result of training. Its metrics are in `vectors.manifest.metrics`."""

    vectors: GraphVectors
    #: The time to train `vectors`, without imports, reading or evaluation.
    train_seconds: float


def embed_graph(
    graph: KnowledgeGraph | GraphSource,
    settings: EmbeddingSettings | None = None,
    *,
    evaluate: bool = True,
    device: str = "auto",
    progress: bool = False,
) -> EmbeddingRun:
    """Train vectors on all the facts of a graph.

    Args:
        graph: A graph, a Turtle file, `default` or `published`.
        settings: The model and how to train it.
        evaluate: Also train a second model without a tenth of the facts, and measure how it ranks those.
        device: `auto`, `cpu`, `cuda` or `mps`.
        progress: Show a progress bar.

    Example:
        >>> embed_graph("my.ttl", EmbeddingSettings(epochs=10)).vectors.save("my-vectors")
    """
    graph = load_graph(graph)
    if not graph.facts:
        raise InputError(f"{graph.source} has no facts to embed. Add some first.")
    numbering = Numbering.of(graph.facts)
    run = _train(numbering, numbering.encode(graph.facts), settings, evaluate, device, progress)
    return _with_manifest(run, graph_fingerprint=graph.fingerprint)


def embed_files(
    train: FilePath,
    settings: EmbeddingSettings | None = None,
    *,
    valid: FilePath | None = None,
    test: FilePath | None = None,
    evaluate: bool = True,
    device: str = "auto",
    progress: bool = False,
) -> EmbeddingRun:
    """Train vectors on a TSV file with rows of head, relation and tail.

    Args:
        train: The facts to train on.
        valid, test: The facts to rank. The metrics are for `test`, else `valid`, else a tenth of `train`.
        settings, evaluate, device, progress: As for `embed_graph`.

    Example:
        >>> embed_files("facts.tsv", EmbeddingSettings(epochs=10)).vectors.manifest.metrics
    """
    facts = read_triples(Path(train))
    splits = [set(read_triples(Path(path))) for path in (valid, test) if path]
    numbering = Numbering.of(facts)
    triples = numbering.encode(facts)
    run = _train(numbering, triples, settings, evaluate and not splits, device, progress)
    if not splits or not evaluate:
        return run
    held_out = [numbering.without(numbering.encode(split), triples) for split in splits]
    known = np.concatenate([triples, *held_out])
    metrics = rank_metrics(run.vectors, held_out[-1], known)
    if valid and test:
        metrics["valid_mrr"] = rank_metrics(run.vectors, held_out[0], known)["mrr"]
    ranked = len(held_out[-1])
    counts = {"facts": len(triples), "held_out": ranked, "not_ranked": len(splits[-1]) - ranked}
    return _with_manifest(run, metrics=metrics, training_data=counts)


def embed_and_save(
    source: KnowledgeGraph | Path,
    out: Path | None,
    settings: EmbeddingSettings,
    *,
    valid: Path | None,
    test: Path | None,
    evaluate: bool,
    device: str,
) -> tuple[EmbeddingRun, Path]:
    """Embed a graph or a train file. Returns the run and its folder, which is beside the source without `out`."""
    if isinstance(source, Path):
        name = str(source.resolve())
        embed = partial(embed_files, source, valid=valid, test=test)
    else:
        name = source.source
        embed = partial(embed_graph, source)
    folder = out or vectors_folders(name)[0]
    check_destination(folder, KIND)
    from ..core.checkpoints import in_stages  # loads torch, so only after the input is checked

    with in_stages():  # keeps the checkpoint if saving fails
        run = embed(settings, evaluate=evaluate, device=device, progress=True)
        if out:
            run.vectors.save(out)
        else:
            store_vectors(run.vectors, name)
    if folder == cached_vectors_folder(name):
        _log.info("Note: nothing can be saved beside '%s', so the vectors are in the cache. --out keeps them.", name)
    return run, folder


def _train(
    numbering: Numbering,
    triples: Indices,
    settings: EmbeddingSettings | None,
    evaluate: bool,
    device: str,
    progress: bool,
) -> EmbeddingRun:
    from ..core.checkpoints import in_stages
    from ..core.devices import choose_device
    from .training import read_vectors, train_model

    settings = settings or EmbeddingSettings()

    def fit(rows: Indices, title: str) -> EmbeddingRun:
        started = time.perf_counter()
        model = train_model(numbering, rows, settings, choose_device(device), title if progress else None)
        return EmbeddingRun(read_vectors(model, numbering, rows, settings), time.perf_counter() - started)

    wanted = min(len(triples) // 10, _MAX_HELD_OUT) if evaluate else 0
    kept, held_out = hold_out(triples, wanted, settings.seed)
    with in_stages():
        measured = fit(kept, "Measuring") if len(held_out) else None
        run = fit(triples, "Training")
    metrics = rank_metrics((measured or run).vectors, held_out, triples)
    return _with_manifest(run, metrics=metrics, training_data={"facts": len(triples), "held_out": len(held_out)})


def _with_manifest(run: EmbeddingRun, **fields: object) -> EmbeddingRun:
    return replace(run, vectors=replace(run.vectors, manifest=run.vectors.manifest.model_copy(update=fields)))
