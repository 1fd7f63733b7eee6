"""`rskg map` on mosaics in which no tile is repeated.

maps.py accuracy          the default against --exact, on the second half of each class
maps.py confidence        mean confidence of tiles against their accuracy, on the reporting halves
maps.py speed STUDENT     whole commands with empty caches, beside a batched transformers script
maps.py memory STUDENT    a 30,000 x 30,000 raster, and one of a tenth the area
"""

import json
import os
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
import rasterio
from land_cover_sets import SETS, jobs
from mosaics import SIDES, labelled, shuffled_mosaic, write_mosaic
from timing import RSKG, forget_features, print_row, python, run

from rskg.classifiers import ZeroShotClassifier
from rskg.encoders.files import DEFAULT_ENCODER
from rskg.imagery import read_image
from rskg.mapping import Layout, make_map

SCRATCH = tempfile.TemporaryDirectory()
RASTER, MAP = Path(SCRATCH.name) / "mosaic.tif", Path(SCRATCH.name) / "map.tif"
PEER = f"""
import sys, time, rasterio, torch, transformers
model = transformers.AutoModel.from_pretrained("{DEFAULT_ENCODER}")
processor = transformers.AutoProcessor.from_pretrained("{DEFAULT_ENCODER}")
with torch.inference_mode(), rasterio.open(sys.argv[1]) as file:
    prompts = processor(text=sys.argv[2].lower().split(","), padding="max_length", max_length=64, return_tensors="pt")
    texts, started = model.get_text_features(**prompts).pooler_output, time.perf_counter()
    corners = [(x, y) for y in range(0, file.height, 150) for x in range(0, file.width, 150)]
    for start in range(0, len(corners), 8):
        tiles = [file.read(window=((y, y + 150), (x, x + 150))) for x, y in corners[start : start + 8]]
        (model.get_image_features(**processor(images=tiles, return_tensors="pt")).pooler_output @ texts.T).argmax(dim=1)
print((time.perf_counter() - started) / len(corners))
"""


def accuracy():
    classifier = ZeroShotClassifier()
    print_row("", "Tiles", "Sent to the large model", "Exact", "Default", "Rare classes: exact", "default")
    for name, side in SIDES.items():
        labels, items = labelled(name)
        task, rows = classifier.prepare(labels, method="text" if name == "ucm" else "fused"), []
        for seed in range(3):
            rare = np.random.default_rng(seed).permutation(len(labels))[:4]
            end = 50 + round((len(labels) - 4) * 50 / 96)  # so that each rare class has 1% of the tiles
            truth = shuffled_mosaic(
                RASTER, [i for n, i in enumerate(items) if 50 <= n % 100 < (end if i[1] in rare else 100)], side
            )
            right = []
            for exact in (True, False):
                result = make_map(RASTER, MAP, task, layout=Layout(side), exact=exact)
                with rasterio.open(MAP) as file:
                    right.append(file.read(1)[::side, ::side].ravel() == truth)
            rows.append(
                [result.by_large_model / len(truth), *np.mean(right, 1), *np.mean(right, 1, where=np.isin(truth, rare))]
            )
        print_row(name, len(truth), *(100 * np.mean(rows, axis=0)).round(1))


def confidence():
    """Over the labelled pixels. With half of the labels, every pixel of the other classes is wrong."""
    classifier = ZeroShotClassifier()
    print_row("", "Exact: accuracy", "confidence", "Default: accuracy", "confidence")

    def report(title, rasters, truths, task, tile):
        row = []
        for exact in (True, False):
            files = make_map(rasters, MAP, task, layout=Layout(tile), exact=exact).files
            found = [rasterio.open(file).read(1) for file in files]
            pixels = [
                np.stack([100 * (classes == truth), percents])[:, truth >= 0]
                for classes, percents, truth in zip(found[::2], found[1::2], truths, strict=True)
            ]
            row += np.hstack(pixels).mean(axis=1).round().tolist()
        print_row(title, *row)

    for name, side in SIDES.items():
        labels, items = labelled(name)
        truth = shuffled_mosaic(RASTER, [item for n, item in enumerate(items) if 50 <= n % 100 < 70], side)
        truth = truth.reshape(-1, 30).astype(np.int8).repeat(side, axis=0).repeat(side, axis=1)
        for kept, title in ((len(labels), name), (len(labels) // 2, f"{name}, half of the labels")):
            task = classifier.prepare(labels[:kept], method="text" if name == "ucm" else "fused")
            report(title, RASTER, [truth], task, side)
    for name in SETS:
        job = jobs(name, "report", Path(SCRATCH.name))[0]
        report(job.name, job.rasters, job.truths, classifier.prepare(job.labels), "auto")


def cold_map(*options):
    forget_features()
    return run([RSKG, "map", RASTER, "--out", MAP, "--device", "cpu", "--json", *options])


def speed(student):
    """The peer runs on 240 tiles. Its time for more is its start-up plus its measured time a tile."""
    os.environ["RSKG_CACHE"] = SCRATCH.name
    labels, items = labelled("aid")
    words = ["--tile", 150, "--labels", ",".join(labels)]
    shuffled_mosaic(RASTER, items[::9], 150)
    cold_map(*words)  # converts both encoders
    shuffled_mosaic(RASTER, items[::12], 150)
    peer = run(python(PEER, RASTER, ",".join(labels)))
    print_row("", "Tiles", "Sent to the large model", "rskg", "transformers", "Ratio")

    def report(title, ours):
        result = json.loads(ours.output)
        theirs = peer.seconds + float(peer.output) * (result["tiles"] - 240)
        print_row(
            title,
            result["tiles"],
            result["by_large_model"],
            f"{ours.seconds:.1f} s",
            f"{theirs:.0f} s",
            f"{theirs / ours.seconds:.1f}",
        )

    report("--exact", cold_map(*words, "--exact"))
    for step in (3, 1):
        shuffled_mosaic(RASTER, items[::step], 150)
        report("The default", cold_map(*words))
    report("A student", cold_map("--tile", 150, "--model", student))


def memory(student):
    images = [path for path, _ in labelled("ucm")[1]]
    for side in (9_487, 30_000):
        # Turned and mirrored, 2,100 images make 16,800 different tiles.
        turned = (
            np.rot90(read_image(images[n % 2100]).resize((256, 256)), n // 2100)[:: -1 if n >= 8400 else 1]
            for n in count()
        )
        write_mosaic(RASTER, turned, 256, -(-side // 256), (side, side))
        ours = run([RSKG, "map", RASTER, "--out", MAP, "--model", student, "--json"])
        print_row(
            f"{side:,} pixels a side",
            json.loads(ours.output)["tiles"],
            f"{ours.seconds:.0f} s",
            f"{ours.megabytes:.0f} MB",
        )


if __name__ == "__main__":
    {"accuracy": accuracy, "confidence": confidence, "speed": speed, "memory": memory}[sys.argv[1]](*sys.argv[2:])
