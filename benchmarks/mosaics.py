"""Georeferenced mosaics of the labelled images."""

import numpy as np
import rasterio
from rasterio.windows import Window
from timing import DATA

from rskg.imagery import find_classes, read_image

SIDES = {"ucm": 256, "aid": 150}


def labelled(name):
    """The class names, and every image with its class's number."""
    classes = find_classes(DATA / name / "images")
    return list(classes), [(path, number) for number, paths in enumerate(classes.values()) for path in paths]


def write_mosaic(path, tiles, side, across, shape=None):
    """`tiles` gives arrays of shape (side, side, 3), row by row. `shape` cuts the raster short."""
    height, width = shape
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}
    options = {"driver": "GTiff", "count": 3, "dtype": "uint8", "tiled": True, "bigtiff": "if_safer"}
    with rasterio.open(path, "w", height=height, width=width, **place, **options) as file:
        for top in range(0, height, side):
            strip = np.hstack([next(tiles) for _ in range(across)])[: height - top, :width]
            file.write(strip.transpose(2, 0, 1), window=Window(0, top, width, len(strip)))
    return path


def shuffled_mosaic(path, items, side, across=30):
    """Each image once, but for those that don't fill a row. Returns their classes."""
    items = [items[n] for n in np.random.default_rng(0).permutation(len(items))][: len(items) // across * across]
    tiles = (np.asarray(read_image(image).resize((side, side))) for image, _ in items)
    write_mosaic(path, tiles, side, across, (len(items) // across * side, across * side))
    return np.array([number for _, number in items])
