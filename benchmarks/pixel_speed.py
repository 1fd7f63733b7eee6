"""Whole `rskg map` commands on scenes that are made of Dubai's, with no features in the cache.

pixel_speed.py speed    1,000 and 10,000 pixels a side, beside a transformers script that runs SigLIP on every window
pixel_speed.py memory   ten times the larger area
"""

import json
import os
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
from mosaics import write_mosaic
from PIL import Image
from timing import DATA, RSKG, forget_features, print_row, python, run

from rskg.encoders.files import DEFAULT_ENCODER

SCRATCH = tempfile.TemporaryDirectory()
RASTER, MAP = Path(SCRATCH.name) / "scene.tif", Path(SCRATCH.name) / "map.tif"
LABELS = "building,bare land,road,vegetation,water"
PEER_WINDOWS = 128
PEER = f"""
import sys, time, rasterio, torch, transformers
model = transformers.AutoModel.from_pretrained("{DEFAULT_ENCODER}", dtype=getattr(torch, sys.argv[3]))
processor = transformers.AutoProcessor.from_pretrained("{DEFAULT_ENCODER}")
with torch.inference_mode(), rasterio.open(sys.argv[1]) as file:
    prompts = processor(text=sys.argv[2].split(","), padding="max_length", max_length=64, return_tensors="pt")
    texts, started = model.get_text_features(**prompts).pooler_output, time.perf_counter()
    corners = [(x, y) for y in range(0, file.height, 224) for x in range(0, file.width, 224)]
    timed = corners[:{PEER_WINDOWS}]
    for start in range(0, len(timed), 8):
        tiles = [file.read(window=((y, y + 224), (x, x + 224))) for x, y in timed[start : start + 8]]
        pixels = processor(images=tiles, return_tensors="pt").to(model.dtype)
        (model.get_image_features(**pixels).pooler_output @ texts.T).argmax(dim=1)
print((time.perf_counter() - started) / len(timed) * (len(corners) - len(timed)))
"""


def write_scene(side):
    images = (
        np.asarray(Image.open(path).convert("RGB")) for path in sorted((DATA / "landcover/dubai/images").iterdir())
    )
    tiles = [
        image[top : top + 500, left : left + 500]
        for image in images
        for top in range(0, len(image) - 499, 500)
        for left in range(0, image.shape[1] - 499, 500)
    ]
    write_mosaic(RASTER, cycle(tiles + [np.rot90(tile) for tile in tiles]), 500, -(-side // 500), (side, side))


def ours(labels=LABELS):
    return run([RSKG, "map", RASTER, "--out", MAP, "--labels", labels, "--device", "cpu", "--json"])


def peer_seconds(precision):
    """It runs on the first windows. The rest are counted at the same rate."""
    timed = run(python(PEER, RASTER, LABELS, precision))
    return timed.seconds + float(timed.output)


def speed():
    write_scene(300)
    ours()  # converts the encoders
    print_row("Side", "rskg", "Memory", "Again, with other labels", "transformers", "Ratio", "In bfloat16", "Ratio")
    for side in (1_000, 10_000):
        write_scene(side)
        forget_features()
        first, again = ours(), ours("building,sand,road,trees,grass,water")
        cells = [f"{side:,}", f"{first.seconds:.1f} s", f"{first.megabytes:.0f} MB", f"{again.seconds:.1f} s"]
        for seconds in map(peer_seconds, ("float32", "bfloat16")):
            cells += [f"{seconds:.0f} s", f"{seconds / first.seconds:.1f}"]
        print_row(*cells)


def memory():
    write_scene(31_623)
    large = ours()
    print_row(f"{json.loads(large.output)['tiles']:,} pixels", f"{large.seconds:.0f} s", f"{large.megabytes:.0f} MB")


if __name__ == "__main__":
    os.environ.setdefault("RSKG_CACHE", SCRATCH.name)
    {"speed": speed, "memory": memory}[sys.argv[1]]()
