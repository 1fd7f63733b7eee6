"""`rskg embed`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.errors import InputError
from .options import Device, DeviceOption, ForceOption, GraphOption, JsonOption, SeedOption
from .output import print_json, print_line


def embed(
    model: Annotated[str, Option(help="transh, transe, transr, distmult, complex or rotate.")] = "transh",
    train: Annotated[Path | None, Option(metavar="TSV", help="Facts to train on, in place of a graph.")] = None,
    valid: Annotated[Path | None, Option(metavar="TSV", help="Validation facts.")] = None,
    test: Annotated[Path | None, Option(metavar="TSV", help="Test facts.")] = None,
    dim: Annotated[int, Option(min=1, help="The dimensions of a vector.")] = 50,
    epochs: Annotated[int, Option(min=1, help="Passes over the facts.")] = 100,
    batch_size: Annotated[int | None, Option(min=1, help="Facts a step.", show_default="by the graph's size")] = None,
    learning_rate: Annotated[float, Option(help="Adam's first learning rate.")] = 0.03,
    evaluate: Annotated[bool, Option(help="Rank held-out facts. On a graph this trains a second model.")] = True,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to save.", show_default="beside the graph")] = None,
    graph: GraphOption = None,
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train vectors for a graph's entities and relations. An interrupted run resumes when it is run again."""
    from ..embeddings import EmbeddingSettings
    from ..embeddings.embed import embed_and_save
    from ..kg import load_graph

    if (train and graph) or ((valid or test) and not train):
        raise InputError("Give either --graph, or --train with its --valid and --test.")
    settings = EmbeddingSettings(model.lower(), dim, epochs, batch_size, learning_rate, seed=seed)
    source = train or load_graph(graph)
    run, folder = embed_and_save(source, out, settings, valid=valid, test=test, evaluate=evaluate, device=device)
    counts = run.vectors.manifest.training_data
    metrics = run.vectors.manifest.metrics
    if as_json:
        return print_json({"out": str(folder), "train_seconds": run.train_seconds, **counts, **metrics})
    print_line(f"Trained {settings.model} on {counts['facts']:,} facts in {run.train_seconds:.1f} s.")
    if counts["held_out"]:
        hits = ", ".join(f"Hits@{k} {metrics[f'hits_at_{k}']:.3f}" for k in (1, 3, 10))
        print_line(f"On {counts['held_out']:,} held-out facts: MRR {metrics['mrr']:.3f}, {hits}.")
    elif evaluate:
        print_line("No fact could be held out, so there are no metrics.")
    if counts.get("not_ranked"):
        print_line(f"{counts['not_ranked']:,} fact(s) were not ranked: the train file has them, or lacks their names.")
    print_line(f"Saved to {folder}")
