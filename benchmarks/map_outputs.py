"""The time and memory that writing a pixel map takes, for each format.

    python benchmarks/map_outputs.py [--side 10000] [--crs EPSG:4326]

The map is made up: five classes in ragged patches, and a noisy confidence. Each format runs in a process of its own.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio
from scipy import ndimage

from rskg.kg import load_graph
from rskg.mapping import Layout
from rskg.mapping.areas import gdal_environment
from rskg.mapping.inputs import make_plan
from rskg.mapping.outputs.formats import write_pixel_map
from rskg.mapping.outputs.key import make_key

LABELS = ["water", "forest", "farmland", "building", "road"]
PATTERN = 1_100


class Patches:
    """One pattern, repeated, so that the map itself takes no memory."""

    def __init__(self):
        noise = np.random.default_rng(0).normal(size=(len(LABELS), PATTERN, PATTERN)).astype("f4")
        scores = sum(size**1.5 * ndimage.gaussian_filter(noise, (0, size, size), mode="wrap") for size in (2, 6, 18))
        self.classes = scores.argmax(axis=0).astype(np.int16)
        self.percents = (100 * np.exp(scores).max(axis=0) / np.exp(scores).sum(axis=0)).astype(np.uint8)

    def read(self, window):
        rows, columns = (np.arange(*span) % PATTERN for span in window.toranges())
        return tuple(values[rows].take(columns, axis=1) for values in (self.classes, self.percents))


def measure(scene, suffix, source):
    with gdal_environment():
        plan, key = make_plan(scene, Layout()), make_key(LABELS, load_graph())
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        started, busy = time.perf_counter(), time.process_time()
        files = write_pixel_map([scene.with_name(f"map.{suffix}")], plan, [source], key, "benchmark").files
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, busy = time.perf_counter() - started, time.process_time() - busy
    size = sum(Path(file).stat().st_size for file in files) >> 20
    memory = f"peak {peak >> 10} MB ({before >> 10} before)"
    print(f"{suffix:8} {seconds:5.1f} s, {busy:5.1f} s of CPU, {memory}, {size} MB written", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--crs", default="EPSG:32633")
    parser.add_argument("--formats", default="csv,tif,png,gpkg,parquet")
    options, source = parser.parse_args(), Patches()
    place = (1e-5, 0, 15, 0, -1e-5, 50) if options.crs == "EPSG:4326" else (1, 0, 5e5, 0, -1, 4e6)
    with tempfile.TemporaryDirectory() as folder:
        scene, size = Path(folder, "scene.tif"), (options.side, options.side, 3)
        blocks = {"tiled": True, "sparse_ok": True}
        rasterio.open(scene, "w", "GTiff", *size, options.crs, rasterio.Affine(*place), "uint8", **blocks).close()
        for suffix in options.formats.split(","):
            process = multiprocessing.get_context("fork").Process(target=measure, args=(scene, suffix, source))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
