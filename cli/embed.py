"""`rskg embed`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, DeviceOption, GraphOption, JsonOption, SeedOption
from .output import print_json, print_line


def embed(
    model: Annotated[str, Option(help="The embedding model.")] = "transh",
    dim: Annotated[int, Option(min=1, help="The length of a vector.")] = 50,
    epochs: Annotated[int, Option(min=1, help="Passes over the facts.")] = 100,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to save.", show_default="the cache")] = None,
    graph: GraphOption = None,
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train vectors for the graph's entities and relations."""
    from ..core.saved_model import check_destination
    from ..embeddings import EmbeddingSettings, cached_vectors_folder, embed_graph
    from ..embeddings.vectors import KIND
    from ..kg import load_graph

    settings = EmbeddingSettings(model=model.lower(), dimensions=dim, epochs=epochs, seed=seed)
    loaded = load_graph(graph)
    folder = out or cached_vectors_folder(loaded.source)
    check_destination(folder, KIND)
    run = embed_graph(loaded, settings, device=device, progress=True)
    run.vectors.save(folder)
    manifest = run.vectors.manifest
    if as_json:
        return print_json(
            {"out": str(folder), "train_seconds": run.train_seconds, **manifest.training_data, **manifest.metrics}
        )
    print_line(f"Trained {settings.model} on {manifest.training_data['facts']} facts in {run.train_seconds:.1f} s.")
    if held_out := manifest.training_data["held_out"]:
        mrr, hits = manifest.metrics["mrr"], manifest.metrics["hits_at_10"]
        print_line(f"On {held_out} held-out facts: MRR {mrr:.3f}, Hits@10 {hits:.3f}.")
    print_line(f"Saved to {folder}")
