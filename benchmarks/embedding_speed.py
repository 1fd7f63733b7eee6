"""`rskg embed` beside stock `pykeen.pipeline`: TransH at 50 dimensions, on the same files and epochs."""

import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from timing import RSKG, print_row, python, run, side_by_side

from rskg.embeddings.triples import Numbering, hold_out
from rskg.kg import load_graph

STOCK = """
import json, sys
from pykeen.pipeline import pipeline
from pykeen.triples import TriplesFactory
folder, epochs, batch, seed = sys.argv[1], *map(int, sys.argv[2:])
train = TriplesFactory.from_path(f"{folder}/train.txt")
names = {"entity_to_id": train.entity_to_id, "relation_to_id": train.relation_to_id}
valid, test = (TriplesFactory.from_path(f"{folder}/{name}.txt", **names) for name in ("valid", "test"))
result = pipeline(
    training=train, validation=valid, testing=test, model="TransH", random_seed=seed, device="cpu",
    model_kwargs={"embedding_dim": 50, "power_norm": True}, optimizer="adam", optimizer_kwargs={"lr": 0.01},
    training_kwargs={"num_epochs": epochs, "batch_size": batch}, evaluation_kwargs={"batch_size": 16},
)
print(json.dumps({"train_seconds": result.train_seconds, "mrr": result.get_metric("both.realistic.mrr")}))
"""


def write(folder, splits):
    folder.mkdir()
    for name, rows in splits.items():
        (folder / f"{name}.txt").write_text("".join(f"{h}\t{r}\t{t}\n" for h, r, t in rows))
    return folder


def published(folder, seed):
    graph = load_graph("published")
    numbering = Numbering.of(graph.facts)
    train, test = hold_out(numbering.encode(graph.facts), 19, seed)
    return write(folder, {"train": train, "valid": test, "test": test})


def generated(folder, entities=100_000, facts=1_000_000, groups=100, relations=20):
    """Entities fall in groups, and a relation leads from each group to a few favourite entities, so that a
    few epochs can learn something."""
    random = np.random.default_rng(0)
    heads, kinds = random.integers(entities, size=facts + 1_300), random.integers(relations, size=facts + 1_300)
    favourites = random.integers(entities, size=(groups, relations, 50))
    tails = favourites[heads % groups, kinds, random.zipf(1.5, size=len(heads)) % 50]
    rows = np.stack([heads, kinds, tails], axis=1).tolist()
    return write(folder, {"train": rows[1_300:], "valid": rows[:300], "test": rows[300:1_300]})


def compare(title, folders, epochs, stock_batch, scratch):
    """One run of each for each folder, with seeds from 0. Reports the means."""
    rows = []
    for seed, folder in enumerate(folders):
        files = [part for name in ("train", "valid", "test") for part in (f"--{name}", folder / f"{name}.txt")]
        ours = [RSKG, "embed", *files, "--epochs", epochs, "--seed", seed, "--device", "cpu", "--json"]
        runs = run([*ours, "--out", scratch / "vectors"]), run(python(STOCK, folder, epochs, stock_batch, seed))
        rows.append([[*map(json.loads(r.output).get, ("train_seconds", "mrr")), r.megabytes] for r in runs])
    means = np.mean(rows, axis=0)
    cells = (f"{seconds:.2f} s, MRR {mrr:.3g}, {megabytes:.0f} MB" for seconds, mrr, megabytes in means)
    print_row(f"{title}, {epochs} epochs", *cells, f"{means[1, 0] / means[0, 0]:.1f}")


def main(scratch, parts):
    print_row("Training", "rskg", "Stock PyKEEN", "Stock's time / ours")
    if "small" in parts:
        splits = [published(scratch / f"published{seed}", seed) for seed in range(3)]
        compare("Published RSKG", splits, 100, 256, scratch)
        whole = [RSKG, "embed", "--graph", "published", "--out", scratch / "vectors"]
        ours, stock = side_by_side([whole, python(STOCK, splits[0], 100, 256, 0)])
        print_row(
            "The whole command",
            f"{ours.seconds:.1f} s",
            f"{stock.seconds:.1f} s",
            f"{stock.seconds / ours.seconds:.1f}",
        )
        compare("UMLS", [Path(find_spec("pykeen").origin).parent / "datasets" / "umls"] * 3, 50, 256, scratch)
    if "large" in parts:
        compare("A million facts", [generated(scratch / "large")], 5, 4096, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:] or ["small", "large"])
