"""How well and how fast an index is searched.

python benchmarks/search.py accuracy [first]   # on the second half of each set; `first` is the half for tuning
python benchmarks/search.py build DIR [COUNT]  # an index of a million vectors, mixed from real ones
python benchmarks/search.py speed DIR          # query time, recall, memory and the whole command, on that index
python benchmarks/search.py recall DIR         # the recall alone
python benchmarks/search.py indexing           # indexing against the encoder alone
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
from timing import DATA, RSKG, print_row, python, run

from rskg.classifiers.words.candidates import resolve_candidates
from rskg.core.arrays import unit
from rskg.encoders import PretrainedEncoder
from rskg.imagery.folders import find_classes, gather_classes
from rskg.kg import load_graph
from rskg.kg.names import as_words
from rskg.search import Index, build_index
from rskg.search.manifest import IndexManifest, write_manifest
from rskg.search.ranking import Ranking
from rskg.search.snapshot import Wanted
from rskg.search.sources import Part, Source
from rskg.search.store import as_table, create_table
from rskg.search.words import read_words
from rskg.training.datasets import encode_classes, half

SETS = ("ucm", "aid", "eurosat")
MARKED = 10
CATEGORIES = ["harbor", "tennis court", "forest", "airport", "river", "storage tank", "farmland", "water area"]
SENTENCES = ["many white boats moored in a small harbor", "a road crosses a river near green trees"]
SENTENCES += ["houses with red roofs beside a swimming pool", "two planes parked beside a long building"]
EXAMPLES = [DATA / "rsicd/images" / name for name in ("airport_348.jpg", "airport_35.jpg", "airport_351.jpg")]


def write_index(folder, encoder, blocks, image):
    """An index of given vectors, spread over ten degrees. Every row names the same image."""
    folder, table, random = Path(folder), None, np.random.default_rng(0)
    folder.mkdir(parents=True)
    source = Source(parts=[Part(path=str(image.resolve()))], stamp="", settings="").model_dump_json(
        exclude_defaults=True
    )
    for vectors in blocks:
        count = len(vectors)
        ids, places = np.arange(count) + (len(table) if table else 0), random.uniform(0, 10, (count, 2))
        same = {"number": 0, "is_last": True, "image": image.name, "source": source, "window": (0, 0, 0, 0)}
        same |= {"valid": 1, "rendering": None, "pixel_metres": 0.3, "suits": (0, np.inf)}
        columns = {name: [value] * count for name, value in same.items()} | {"id": ids, "source_id": ids}
        corners = np.tile(places, 4) + 1e-6 * np.array([-1, 1, -1, -1, 1, -1, 1, 1])
        rows = as_table(columns | {"longitude": places[:, 0], "latitude": places[:, 1], "corners": corners}, vectors)
        if table:
            table.append(rows)
        else:
            table = create_table(folder, rows)
    table.tidy(is_final=True)
    write_manifest(folder, IndexManifest(encoder=encoder.record, vectors=len(table)))
    return Index(folder, encoder=encoder)


def average_precision(is_right):
    return (np.cumsum(is_right) / np.arange(1, len(is_right) + 1))[is_right].mean()


def ranked(index, words, likes=(), unlikes=()):
    """Every row's position, best first, as `Index.search` orders them, and whether any of the first ten fits."""
    snapshot = index.snapshot()
    examples = (np.reshape(vectors, (-1, len(snapshot.spread.mean))).astype("f") for vectors in (likes, unlikes))
    found, ranking = snapshot.best(Ranking.of(snapshot.spread, words, *examples), Wanted(MARKED))
    fits = ranking.fits(np.stack([one.vector for one in found])).any()
    return np.argsort(-ranking.scores(snapshot.vectors_in(snapshot.table.read(["vector"])))), fits


def class_figures(encoder, graph, name, which, scratch):
    folders = gather_classes(DATA / name / "images")
    data = encode_classes(encoder, {label: half(scenes, which) for label, scenes in folders.items()})
    x, rows = data.features, []
    index = write_index(scratch / name, encoder, [x], EXAMPLES[0])
    for target, label in enumerate(data.labels):
        is_right, words = data.targets == target, read_words(encoder, graph, label)
        spelt = as_words(resolve_candidates(graph, [label]).items[0].names[0])
        plain = np.argsort(-x @ encoder.encode_texts([spelt])[0])
        order, fits = ranked(index, words)
        marked = order[:MARKED]
        again, _ = ranked(index, words, x[marked[is_right[marked]]], x[marked[~is_right[marked]]])
        _, still_fits = ranked(write_index(scratch / f"{name}{target}", encoder, [x[~is_right]], EXAMPLES[0]), words)
        orders = [plain, order, *(one[~np.isin(one, marked)] for one in (plain, again))]
        rows.append([*(average_precision(is_right[one]) for one in orders), not fits, not still_fits])
    return 100 * np.mean(rows, axis=0)


def accuracy(which="second"):
    encoder, graph = PretrainedEncoder(), load_graph("default")
    with tempfile.TemporaryDirectory() as folder:
        titles = "plain", "search", "less missing", "plain, unmarked", "ten marked", "less missing"
        print_row("mAP", *titles, "nothing fits, class present", "absent")
        for name in SETS:
            plain, ours, rest, marked, *alarms = class_figures(encoder, graph, name, which, Path(folder))
            gains = [100 * (new - old) / (100 - old) for old, new in ((plain, ours), (rest, marked))]
            print_row(name, *(f"{n:.1f}" for n in (plain, ours, gains[0], rest, marked, gains[1], *alarms)))
        captions = json.loads((DATA / "rsicd/captions.json").read_text())
        x = encode_classes(
            encoder, gather_classes({"all": [DATA / "rsicd/images" / name for name in captions]})
        ).features
        index = write_index(Path(folder, "rsicd"), encoder, [x], EXAMPLES[0])
        # Every other image's captions are asked for, among all the images.
        asked = [(n, text) for n, own in enumerate(captions.values()) if n % 2 == (which == "second") for text in own]
        orders = {
            "plain": np.argsort(-encoder.encode_texts([text for _, text in asked]) @ x.T),
            "search": [ranked(index, read_words(encoder, graph, text))[0] for _, text in asked],
        }
        print_row("RSICD", "recall at 1", "5", "10", "mean")
        for name, order in orders.items():
            places = np.array([np.flatnonzero(one == n)[0] for one, (n, _) in zip(order, asked, strict=True)])
            recalls = [100 * (places < k).mean() for k in (1, 5, 10)]
            print_row(name, *(f"{n:.1f}" for n in (*recalls, np.mean(recalls))))


def build(folder, count=1_000_000):
    """Each vector is a blend of two real ones, plus a quarter of the difference of two more, plus noise."""
    encoder, random, count = PretrainedEncoder(), np.random.default_rng(0), int(count)
    real = np.concatenate([encode_classes(encoder, gather_classes(DATA / name / "images")).features for name in SETS])
    noise = random.standard_normal((2**14, real.shape[1]), "f") * np.float32(0.15 / real.shape[1] ** 0.5)

    def block(size):
        a, b, c, d = real[random.integers(len(real), size=(4, size))]
        share = random.random((size, 1), "f") / 2
        return unit(a + share * (b - a) + (c - d) / 4 + noise[random.integers(len(noise), size=size)])

    blocks = (block(min(2**16, count - start)) for start in range(0, count, 2**16))
    write_index(folder, encoder, blocks, EXAMPLES[0])
    print(f"{count:,} vectors took {time.process_time():.0f} s of processor time.")


def recall(folder):
    """The exact answers are kept beside the index, since each takes two passes over it."""
    index, saved = Index(folder), Path(f"{folder}-exact.json")
    kinds = {
        "category": [{"text": text} for text in CATEGORIES],
        "sentence": [{"text": text} for text in SENTENCES],
        "example": [{"like": str(path)} for path in EXAMPLES] + [{"like": list(map(str, EXAMPLES))}],
        "words and marks": [{"text": "airport", "like": str(EXAMPLES[0]), "unlike": str(EXAMPLES[1])}],
        "area": [{"text": "harbor", "area": [0, 0, 5, 5]}],
    }
    exact = json.loads(saved.read_text()) if saved.exists() else {}
    for kind, queries in kinds.items():
        shares, seconds = [], []
        for query in queries:
            if (key := json.dumps(query)) not in exact:
                exact[key] = [hit.id for hit in index.search(**query, exact=True).hits]
                saved.write_text(json.dumps(exact))
            shares.append(np.isin([hit.id for hit in index.search(**query).hits], exact[key]).mean())
            started = time.process_time()
            index.search(**query)
            seconds.append(time.process_time() - started)
        print_row(kind, f"{100 * np.mean(shares):.0f}% of the exact ten", f"{1000 * np.median(seconds):.0f} ms of CPU")


@contextmanager
def service(folder):
    command = [RSKG, "serve", "--port", "0", "--log-level", "warning", "--index", str(folder)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[1] for line in process.stderr if (found := re.search(r"Ready at (\S+)", line)))
            with httpx2.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield process, client
        finally:
            process.terminate()


def served(folder):
    """Prints each kind of query's median time, and gives the service's peak memory in MB."""
    new = [f"{text} {uuid.uuid4().hex[:4]}" for text in SENTENCES * 5]
    kinds = {
        "a category": [{"text": text} for text in CATEGORIES * 3],
        "a sentence seen before": [{"text": text} for text in SENTENCES * 5],
        "a new sentence": [{"text": text} for text in new],
        "a hit as the example": [{"like": f"hit:{n}"} for n in range(20)],
        "a category in a quarter of the area": [{"text": text, "area": "0,0,5,5"} for text in CATEGORIES],
    }
    with service(folder) as (process, client):
        for kind, forms in kinds.items():
            medians = []
            for thumbnails in ("false", "true"):
                seconds = []
                for form in forms:
                    form = form | {"text": f"{form['text']} {thumbnails}"} if form.get("text") in new else form
                    started = time.perf_counter()
                    client.post("/v1/search", data=form | {"thumbnails": thumbnails}).raise_for_status()
                    seconds.append(time.perf_counter() - started)
                medians.append(f"{1000 * statistics.median(seconds):.0f} ms")
            print_row(kind, medians[0], f"{medians[1]} with thumbnails")
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def speed(folder):
    recall(folder)
    with tempfile.TemporaryDirectory() as scratch:
        encoder = PretrainedEncoder()
        write_index(Path(scratch, "small"), encoder, [encoder.encode_texts(CATEGORIES * 3)], EXAMPLES[0])
        print("24 vectors:")
        least = served(Path(scratch, "small"))
    print(f"{len(Index(folder)):,} vectors:")
    print_row("more memory at its peak", f"{served(folder) - least:.0f} MB")
    queries = {
        "a category": lambda: ["harbor"],
        "a new sentence": lambda: [f"{SENTENCES[0]} {uuid.uuid4().hex[:4]}"],
        "an example": lambda: ["--like", EXAMPLES[0]],
    }
    for kind, words in queries.items():
        seconds = statistics.median(run([RSKG, "search", folder, *words()]).seconds for _ in range(5))
        print_row(f"the whole command, for {kind}", f"{seconds:.2f} s")


ENCODING = """
import sys
from rskg.encoders import PretrainedEncoder
from rskg.encoders.interface import encode_chips
from rskg.imagery.folders import expand_sources
for _ in encode_chips(PretrainedEncoder(), expand_sources(sys.argv[1:])):
    pass
"""


def indexing():
    """Whole programs on 600 images, in a cache of their own that has only the converted encoder."""
    folders = [paths[0].parent for paths in list(find_classes(DATA / "ucm/images").values())[:6]]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RSKG_CACHE"] = scratch
        build_index(EXAMPLES, Path(scratch, "first"))
        commands = {
            "the encoder alone": python(ENCODING, *folders),
            "rskg index": [RSKG, "index", *folders, "--out", Path(scratch, "index")],
        }
        for name, command in [*commands.items()] * 2:
            for old in ("features", "index"):
                shutil.rmtree(Path(scratch, old), ignore_errors=True)
            print_row(name, f"{600 / run(command).seconds:.1f} images a second")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (accuracy, build, recall, speed, indexing)}
    jobs[sys.argv[1]](*sys.argv[2:])
