"""The service beside transformers' pipeline behind FastAPI, and under a mixed load.

service.py speed
service.py ready
service.py load [SECONDS]
"""

import io
import itertools
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import numpy as np
from PIL import Image
from timing import DATA, RSKG, print_row, python

from rskg.encoders.files import DEFAULT_ENCODER
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import find_classes, read_image
from rskg.kg import init_graph, load_graph

CLASSES = find_classes(DATA / "aid/images")
LABELS = ",".join(list(CLASSES)[:20])
IMAGES = [paths[n] for n in range(100) for paths in CLASSES.values()]
SCRATCH = tempfile.TemporaryDirectory()
GRAPH = Path(SCRATCH.name) / "graph.ttl"
NUMBERS = itertools.count()
GRAPH_ROUTES = [
    "/health",
    "/v1/entities/harbor",
    "/v1/entities/quarry/similar",
    "/v1/entities/ship/embedding",
    "/v1/entities?q=wat",
    "/v1/relations",
    "/v1/path?from=ship&to=tree",
    "/sparql?query=ASK{:ship ?p ?o}",
]
PEER = f"""
import fastapi, socket, sys, transformers, uvicorn
from PIL import Image
app = fastapi.FastAPI()
pipeline = transformers.pipeline("zero-shot-image-classification", "{DEFAULT_ENCODER}", device="cpu")
@app.post("/v1/classify")
def classify(image: fastapi.UploadFile, labels: str = fastapi.Form()):
    return pipeline(Image.open(image.file), candidate_labels=labels.lower().split(","))
listener = socket.create_server(("127.0.0.1", 0))
print(f"Ready at http://127.0.0.1:{{listener.getsockname()[1]}}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
"""


@contextmanager
def serving(command):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Ready at")).split()[-1]
            yield httpx2.Client(
                base_url=address,
                timeout=120,
                trust_env=False,
                limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
            )
        finally:
            server.terminate()


def ours():
    os.environ["RSKG_CACHE"] = SCRATCH.name
    init_graph(GRAPH)
    return serving([RSKG, "serve", "--port", 0, "--graph", GRAPH, "--device", "cpu", "--log-level", "error"])


def new_image():
    """One that no cache has."""
    number, content = next(NUMBERS), io.BytesIO()
    Image.open(IMAGES[number % len(IMAGES)]).rotate(number // len(IMAGES)).save(content, "JPEG", quality=92)
    return content.getvalue()


def new_category():
    name = f"mussel farm {next(NUMBERS)}"
    facts = [[name, "have", f"rafts {name[-3:]}"], [name, "near", "sea"], [name, "have", "moored boats"]]
    return {"name": name, "synonyms": [f"bed of {name}"], "definition": f"dark rafts in rows, {name}", "facts": facts}


def post(client, route="classify", **form):
    return client.post(f"/v1/{route}", files={"image": new_image()}, data=form)


def seconds(action):
    started = time.perf_counter()
    result = action()
    if isinstance(result, httpx2.Response):
        result.raise_for_status()
    return time.perf_counter() - started


def ready():
    """From the command's start to its first answer. The first turn converts the encoder, and is left out."""
    os.environ["RSKG_CACHE"] = SCRATCH.name
    commands = {
        "rskg serve": [RSKG, "serve", "--port", 0, "--device", "cpu"],
        "The pipeline behind FastAPI": python(PEER),
    }
    times = {title: [] for title in commands}
    for _ in range(4):
        for title, command in commands.items():
            started = time.perf_counter()
            with serving(command) as client:
                times[title].append([time.perf_counter() - started, seconds(lambda: post(client, labels=LABELS))])
    for title, turns in times.items():
        print_row(
            title, "ready after {:.1f} s, and a first answer {:.2f} s later".format(*np.median(turns[1:], axis=0))
        )


def speed():
    with ours() as client, serving(python(PEER)) as peer:
        encoder = PretrainedEncoder(device="cpu")
        actions = {
            "The bare encoder": lambda: encoder.compute(
                [encoder.preprocess(read_image(IMAGES[next(NUMBERS)]))], alone=True
            ),
            "/v1/classify, 20 labels": lambda: post(client, labels=LABELS),
            "The same with a new category": lambda: post(client, labels=LABELS, categories=json.dumps(new_category())),
            "/v1/tag": lambda: post(client, "tag"),
            "The pipeline behind FastAPI": lambda: post(peer, labels=LABELS),
        }
        times = {title: [] for title in actions}
        for turn in range(61):
            for title, action in actions.items():
                if "pipeline" not in title or turn % 6 == 0:
                    time.sleep(0.1)  # lets the last process's threads go to sleep
                    times[title].append(seconds(action))
        for title, taken in times.items():
            print_row(title, f"{statistics.median(taken[1:]):.3f} s")

        def saturate():
            while time.monotonic() < end:
                post(client, labels=LABELS).raise_for_status()

        client.get(GRAPH_ROUTES[-1])
        end, waits = time.monotonic() + 30, []
        with ThreadPoolExecutor(16) as pool:
            futures = [pool.submit(saturate) for _ in range(16)]
            time.sleep(1)
            while time.monotonic() < end:
                waits.append(seconds(lambda: client.get(GRAPH_ROUTES[len(waits) % len(GRAPH_ROUTES)])))
                time.sleep(0.02)
        [future.result() for future in futures]
        print_row(
            f"{len(waits)} graph requests beside 16 classifying clients",
            *(f"p{p} {1000 * np.percentile(waits, p):.0f} ms" for p in (50, 99)),
        )


def load(duration=300):
    kept, statuses = [], Counter()

    def add():
        response = client.post("/v1/categories", json=(category := new_category()))
        kept.extend([category["name"]] * (response.status_code == 201))
        return response

    def one_client(seed):
        draw = random.Random(seed)
        actions = {
            lambda: post(client, labels=LABELS): 20,
            lambda: post(client, "tag", heat_maps=True): 5,
            lambda: client.get(draw.choice(GRAPH_ROUTES)): 40,
            lambda: client.post("/v1/embeddings", json={"input": ["harbor", "ship"]}): 5,
            add: 2,
            lambda: client.post("/v1/classify", files={"image": draw.randbytes(5000)}): 5,
            lambda: client.post("/v1/classify", files={"image": new_image()[:900]}, data={"categories": "[{"}): 5,
            lambda: client.post("/v1/categories", json={"name": "x", "facts": [["x", "orbits", "sea"]]}): 2,
            lambda: client.post("/sparql", data={"query": "SELECT {"}): 5,
            lambda: client.get(f"/v1/entities/{draw.random()}"): 5,
        }
        while time.monotonic() < end:
            statuses[draw.choices(list(actions), list(actions.values()))[0]().status_code] += 1

    with ours() as client, ThreadPoolExecutor(32) as pool:
        end, sizes = time.monotonic() + float(duration), []
        futures = [pool.submit(one_client, seed) for seed in range(32)]
        for _ in range(5):
            time.sleep(float(duration) / 5)
            sizes.append(
                round(
                    float(re.search(r"^process_resident_memory_bytes (.*)", client.get("/metrics").text, re.M)[1])
                    / 2**20
                )
            )
        [future.result() for future in futures]
    names = load_graph(GRAPH).entity_names
    print_row(
        dict(statuses), f"{sum(bool(names.find(name)) for name in kept)} of {len(kept)} edits kept", f"MB: {sizes}"
    )


if __name__ == "__main__":
    {"speed": speed, "ready": ready, "load": load}[sys.argv[1]](*sys.argv[2:])
