"""Commands and routes, on a usual input and on one of ten times the size. It finds what is slow or grows badly.

sweep.py STUDENT [WORD]    only the rows that have the word, if one is given

A command is timed as a whole program, and again inside this process, which is the time of its library function. The
encoder's own speed is measured elsewhere, so features are cached: the untimed first run fills the cache.
`tag`, `--fast` and `train dkd` would time little but their networks, and are left out.
"""

import contextlib
import gc
import io
import json
import os
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from graph_speed import QUERY, generate
from mosaics import labelled, shuffled_mosaic
from service import seconds, serving
from timing import DATA, RSKG, median_seconds, print_row, run

from rskg.cli.main import main
from rskg.kg import Kind, init_graph, load_graph

GRAPH_COMMANDS = [
    "--help",
    *(f"kg {command}" for command in ("stats", "validate", "fmt", "show harbor", "path ship tree", "diff default")),
    *("kg neighbours harbor", "kg draw harbor --out out.svg", f"kg query '{QUERY}'", "kg define zorb"),
    *("kg add harbor near tree", "kg remove harbor", "kg rename harbor zorb", "kg merge quarry lake"),
    *(f"kg export out.{suffix}" for suffix in ("ttl", "jsonld", "csv", "xlsx", "graphml", "cypher")),
    *(f"kg import new.{suffix}" for suffix in ("csv", "json")),
    *("embed", "similar harbor", "suggest harbor", "suggest", "vectors export out.npy", "vectors plot --out out.svg"),
]
IMAGE_COMMANDS = [
    *(f"classify images --labels LABELS {option}" for option in ("", "--json", "--explain", "--collection")),
    *("classify images --labels LABELS --examples images", "classify images --json", "classify images --model STUDENT"),
    *("evaluate images --report out.html", "evaluate images --model STUDENT", "evaluate images --table table.csv"),
    *("train dan images --out dan", "train ldgcn images --table table.csv --out tagger"),
    *("export tagger --out out.svg", "export STUDENT --out out.onnx", "map mosaic.tif --preview out.png"),
    "map mosaic.tif --tile 150 --labels LABELS --exact --out out.tif",
    *(f"map mosaic.tif --tile 150 --model STUDENT --out out.{suffix}" for suffix in ("tif", "gpkg", "geojson", "png")),
]
ROUTES = [
    *("/health", "/metrics", "/", "/v1/models", "/v1/relations", "/v1/categories", "/v1/categories/harbor"),
    *(f"/v1/entities{rest}" for rest in ("", "?q=wat", "/harbor", "/harbor/similar", "/harbor/suggestions")),
    *("/v1/entities/harbor/embedding", "/v1/path?from=ship&to=tree", f"/sparql?query={QUERY}"),
]


def lay_out(folder, times):
    """Usually the default graph, 300 images or tiles, 20 labels and 30 new categories."""
    (folder / "images").mkdir(parents=True)
    graph, items = folder / "start.ttl", labelled("aid")[1][:: 10 // times]
    generate(graph, 1_600 * (times - 1), empty=False) if times > 1 else init_graph(graph)
    for path, _ in items:
        (folder / "images" / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, folder / "images" / path.parent.name)
    tables = [(DATA / f"aid/multilabel_{part}.csv").read_text().splitlines() for part in ("train", "val", "test")]
    stems = {path.stem for path, _ in items}
    rows = [row for table in tables for row in table[1:] if Path(row.split()[0]).stem in stems]
    (folder / "table.csv").write_text("\n".join([tables[0][0], *rows]))
    shuffled_mosaic(folder / "mosaic.tif", items, 150)
    new = [{"name": f"zone {n}", "facts": [[f"zone {n}", "near", "sea"]]} for n in range(30 * times)]
    (folder / "new.json").write_text(json.dumps(new))
    (folder / "new.csv").write_text("\n".join(",".join(category["facts"][0]) for category in new))
    return ",".join(entity.label for entity in load_graph("default").of_kind(Kind.SCENE)[: 19 * times + 1])


def in_this_process(arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
        try:
            main(arguments)
        except SystemExit as stop:
            assert not stop.code, errors.getvalue()


def time_command(command, folder, labels, student):
    os.environ["RSKG_GRAPH"] = "default" if command in IMAGE_COMMANDS else "graph.ttl"
    arguments = [{"LABELS": labels, "STUDENT": student}.get(word, word) for word in shlex.split(command)]
    taken = []
    with contextlib.chdir(folder):
        for action in (in_this_process, lambda words: run([RSKG, *words]), in_this_process):
            shutil.copy("start.ttl", "graph.ttl")
            gc.collect()
            gc.freeze()
            taken.append(median_seconds(partial(action, arguments), 1))
    return [f"{time:.2f}" for time in taken[1:]]


def time_routes(folder, labels, times):
    shutil.copy(folder / "start.ttl", graph := folder / "graph.ttl")
    files = [("image", path.read_bytes()) for path in sorted(folder.glob("images/*/*"))[: 3 * times]]
    category = {"name": "zorb", "facts": [["zorb", "near", "sea"]]}
    with serving([RSKG, "serve", "--port", 0, "--graph", graph, "--log-level", "error"]) as client:
        actions = {route: partial(client.get, route) for route in ROUTES} | {
            "/v1/classify": partial(client.post, "/v1/classify", files=files, data={"labels": labels}),
            "/v1/preview": partial(client.post, "/v1/preview", files=files[:1]),
            "/v1/embeddings": partial(
                client.post, "/v1/embeddings", json={"input": labels.split(","), "model": "graph"}
            ),
            "PUT a category": partial(client.put, "/v1/categories/zorb", json=category),
            "DELETE it": partial(client.delete, "/v1/categories/zorb"),
        }
        rounds = [{title: seconds(action) for title, action in actions.items()} for _ in range(4)]
    return {title: f"{1000 * sorted(one[title] for one in rounds[1:])[1]:.0f} ms" for title in actions}


if __name__ == "__main__":
    student, word = str(Path(sys.argv[1]).absolute()), "".join(sys.argv[2:])
    with tempfile.TemporaryDirectory() as scratch:
        sizes = {times: Path(scratch, str(times)).resolve() for times in (1, 10)}
        labels = {times: lay_out(folder, times) for times, folder in sizes.items()}
        print_row("Seconds", "Usual: command", "function", "Ten times: command", "function")
        for command in (c for c in [*GRAPH_COMMANDS, *IMAGE_COMMANDS] if word in c):
            print_row(command[:60], *(t for n in sizes for t in time_command(command, sizes[n], labels[n], student)))
        if word in "routes":
            usual, large = (time_routes(sizes[times], labels[times], times) for times in sizes)
            for title in usual:
                print_row(title[:60], usual[title], large[title])
