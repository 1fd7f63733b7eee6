"""The land-cover sets as mapping jobs: georeferenced rasters with their masks, in a tuning and a reporting half."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

from rskg.imagery import find_classes, read_image

DATA = Path(os.environ.get("RSKG_TEST_DATA", "../shared/data"))
SETS = ("dubai", "whdld", "korea")
_CRS = "EPSG:32640"


@dataclass(frozen=True)
class Job:
    name: str
    labels: list[str]
    rasters: list[Path]
    #: For each raster, each pixel's position in the labels, or -1.
    truths: list[np.ndarray]


def jobs(name: str, half: str, folder: Path) -> list[Job]:
    """A Dubai job is one place, with its nine scenes joined. The other sets are one job a half."""
    source = DATA / "landcover" / name
    with (source / "classes.csv").open() as file:
        labels = [row["name"] for row in csv.DictReader(file)]
    images = sorted((source / "images").iterdir())

    def read(image: Path) -> tuple[np.ndarray, np.ndarray]:
        mask = next((source / "masks").glob(f"{image.stem}.*"))
        return np.asarray(Image.open(image).convert("RGB")), np.asarray(Image.open(mask)).astype(np.int8) - 1

    def job(title: str, scenes: list[tuple[np.ndarray, np.ndarray]], metres: float) -> Job:
        rasters = [_saved(folder / f"{title}-{n:03}.tif", rgb, metres, n) for n, (rgb, _) in enumerate(scenes)]
        return Job(title, labels, rasters, [truth for _, truth in scenes])

    if name == "dubai":
        places = (1, 3, 5, 7) if half == "tune" else (2, 4, 6, 8)
        cuts = {place: [read(image) for image in images if image.name.startswith(f"t{place}_")] for place in places}
        return [job(f"dubai{place}", [tuple(map(_joined, zip(*nine, strict=True)))], 1) for place, nine in cuts.items()]
    if name == "whdld":
        return [job(f"whdld-{half}", list(map(read, images[:100] if half == "tune" else images[100:])), 2)]
    own = [image for image in images if image.stem.endswith(("_0", "_2")) == (half == "tune")]
    return [job(f"korea-{half}", list(map(read, own)), 10)]


def _joined(nine: tuple[np.ndarray, ...]) -> np.ndarray:
    height, width = np.min([part.shape[:2] for part in nine], axis=0)
    return np.vstack([np.hstack([part[:height, :width] for part in nine[row : row + 3]]) for row in (0, 3, 6)])


def _saved(path: Path, rgb: np.ndarray, metres: float, position: int) -> Path:
    """Each lies apart from the others. One that exists is left alone, so that its features stay in the cache."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        place = rasterio.Affine(metres, 0, 400_000, 0, -metres, 2_800_000 - 10_000 * position)
        size = {"height": rgb.shape[0], "width": rgb.shape[1], "count": 3, "dtype": "uint8"}
        with rasterio.open(path, "w", "GTiff", crs=_CRS, transform=place, tiled=True, **size) as file:
            file.write(rgb.transpose(2, 0, 1))
    return path


def land_use_job(name: str, half: str, folder: Path) -> Job:
    """A patchwork of UC Merced or AID, with a block of images for each class. It is cut so that no window fits one."""
    side, across, metres = {"ucm": (256, 2, 0.3), "aid": (150, 3, 2)}[name]
    classes = find_classes(DATA / name / "images")
    order = np.random.default_rng(0).permutation(len(classes)).reshape(3 if name == "ucm" else 5, -1)
    images = [paths[0 if half == "tune" else 50 :: 5][: across**2] for paths in classes.values()]

    def block(number: int) -> np.ndarray:
        parts = [np.asarray(read_image(path).resize((side, side))) for path in images[number]]
        return np.vstack([np.hstack(parts[row::across]) for row in range(across)])

    rgb = np.vstack([np.hstack(list(map(block, row))) for row in order])[100:, 100:]
    truth = order.repeat(side * across, axis=0).repeat(side * across, axis=1)[100:, 100:]
    return Job(f"{name}-{half}", list(classes), [_saved(folder / f"{name}-{half}.tif", rgb, metres, 0)], [truth])
