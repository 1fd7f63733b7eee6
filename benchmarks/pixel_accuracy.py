"""The accuracy of pixel maps. Add `tune` for the halves that the settings were chosen on, or else `report`.
`cover` then takes the names of some sets.

pixel_accuracy.py cover      words, points and absent labels on the land-cover sets, beside a random forest
pixel_accuracy.py large      the same sets with the short cuts of a large job
pixel_accuracy.py use        words on patchworks of UC Merced and AID
pixel_accuracy.py spectra    the multispectral scenes: words, spectral facts and a polygon a class
pixel_accuracy.py transfer   a model that was taught on one place of Dubai, on the next
"""

import sys
from unittest.mock import patch

import geopandas
import numpy as np
import rasterio
import rasterio.features
from land_cover_sets import DATA, SETS, Job, jobs, land_use_job
from sklearn.ensemble import RandomForestClassifier
from timing import print_row

from rskg.classifiers import ZeroShotClassifier
from rskg.core.files import cache_folder
from rskg.kg import edit_graph, init_graph, load_graph
from rskg.mapping import make_map

# The rasters stay, so that a second run finds their features.
FOLDER = (cache_folder() / "benchmark-rasters").resolve()
ABSENT = ["marina", "roundabout", "swimming pool"]
SEEDS = range(3)
# The polygons' classes in the graph's words. Both kinds of felled forest are cleared land.
SCENES = {
    "landsat5_amazon": {"forest": "forest", "water": "water", "cleared": "cleared land", "fallen_dry": "cleared land"},
    "sentinel2_amazon": {"forest": "forest", "water": "water", "village": "village", "dryout": "bare land"},
}


def mapped(job, labels, **options):
    """The confusion matrix, with a last column for other classes, the sum of the confidences, and each code's count."""
    count = len(job.labels)
    matrix, confidence, pixels = np.zeros((count, count + 1)), 0, np.zeros(256)
    files = make_map(job.rasters, FOLDER / "out" / "map.tif", labels, force=True, **options).files
    for truth, classes, percents in zip(job.truths, files[::2], files[1::2], strict=False):
        with rasterio.open(classes) as found, rasterio.open(percents) as sure:
            codes, known = found.read(1), truth >= 0
            confidence += sure.read(1)[known].sum() / 100
        matrix += confusion(truth[known], codes[known], count)
        pixels += np.bincount(codes.ravel(), minlength=256)
    return matrix, confidence, pixels


def confusion(truth, codes, count):
    pairs = truth.astype(int) * (count + 1) + np.minimum(codes, count)
    return np.bincount(pairs, minlength=count * (count + 1)).reshape(count, -1)


def figures(runs):
    """mIoU, accuracy and mean confidence, in percent, over several jobs."""
    matrix, right = sum(run[0] for run in runs), sum(run[0].diagonal() for run in runs)
    iou = right / (matrix.sum(axis=1) + matrix.sum(axis=0)[:-1] - right)
    return 100 * np.array([np.nanmean(iou), right.sum() / matrix.sum(), sum(run[1] for run in runs) / matrix.sum()])


def random_points(job, count, seed, classes=None):
    """For each class: a raster's position, a row and a column of some of its pixels."""
    random, points = np.random.default_rng(seed), []
    starts = np.cumsum([0, *(truth.size for truth in job.truths)])
    every = np.concatenate([truth.ravel() for truth in job.truths])
    for number in classes or range(len(job.labels)):
        own = np.flatnonzero(every == number)
        for pixel in random.choice(own, min(count, len(own)), replace=False):
            owner = np.searchsorted(starts, pixel, side="right") - 1
            points.append((number, owner, *np.unravel_index(pixel - starts[owner], job.truths[owner].shape)))
    return points


def points_file(job, points):
    places = []
    for _, owner, row, column in points:
        with rasterio.open(job.rasters[owner]) as raster:
            places.append(raster.xy(row, column))
    shapes = geopandas.points_from_xy(*np.transpose(places), crs=raster.crs)
    frame = geopandas.GeoDataFrame({"label": [job.labels[point[0]] for point in points]}, geometry=shapes)
    frame.to_parquet(FOLDER / "points.parquet")
    return FOLDER / "points.parquet"


def random_forest(job, points):
    """On the bands' values at the same points. It is scored on every fifth row and column."""
    images = []
    for path in job.rasters:
        with rasterio.open(path) as raster:
            images.append(raster.read().transpose(1, 2, 0))
    forest = RandomForestClassifier(random_state=0)
    forest.fit([images[owner][row, column] for _, owner, row, column in points], [point[0] for point in points])
    truth = np.concatenate([truth[::5, ::5].ravel() for truth in job.truths])
    values = np.concatenate([image[::5, ::5].reshape(-1, 3) for image in images])
    return confusion(truth[truth >= 0], forest.predict(values[truth >= 0]), len(job.labels)), 0


def show(*cells):
    print_row(*(" / ".join(f"{x:.1f}" for x in np.ravel(c)) if not isinstance(c, str) else c for c in cells))


def cover(half):
    classifier = ZeroShotClassifier()
    print_row("", "", "mIoU / accuracy / confidence", "Random forest: mIoU / accuracy", "Fewer errors")
    for name in sys.argv[3:] or SETS:
        own = jobs(name, half, FOLDER)
        task, count = classifier.prepare(own[0].labels), len(own[0].labels)
        runs = [mapped(job, task) for job in own]
        show(name, "words", figures(runs))
        show(
            name,
            "a constant answer",
            100 * sum(run[0] for run in runs).sum(axis=1).max() / sum(run[0].sum() for run in runs),
        )
        pixels = sum(mapped(job, classifier.prepare([*job.labels, *ABSENT]))[2] for job in own)
        show(name, "area of absent labels", 100 * pixels[count : count + len(ABSENT)].sum() / pixels.sum())
        for title, each, classes in (("1 point", 1, None), ("5 points, 2 classes", 5, (0, 1))):
            files = (points_file(job, random_points(job, each, 0, classes)) for job in own)
            show(name, title, figures([mapped(job, task, examples=file) for job, file in zip(own, files, strict=True)]))
        for each in (5, 20):
            ours, theirs = [], []
            for seed in SEEDS:
                drawn = [(job, random_points(job, each, seed)) for job in own]
                ours.append(figures([mapped(job, task, examples=points_file(job, points)) for job, points in drawn]))
                theirs.append(figures([random_forest(job, points) for job, points in drawn]))
            ours, theirs = np.mean(ours, axis=0), np.mean(theirs, axis=0)
            show(name, f"{each} points", ours, theirs[:2], 100 * (ours[1] - theirs[1]) / (100 - theirs[1]))


def large(half):
    print_row("", "Words", "20 points")
    with patch.multiple(
        "rskg.mapping.pixels.encoding", _FINE_CELLS_UP_TO=0, _FINEST_CELLS_UP_TO=0, _STRIDES_UP_TO=(0, 0)
    ):
        for name in SETS:
            own = jobs(name, half, FOLDER)
            drawn = [mapped(job, job.labels, examples=points_file(job, random_points(job, 20, 0))) for job in own]
            show(name, figures([mapped(job, job.labels) for job in own]), figures(drawn))


def use(half):
    for name in ("ucm", "aid"):
        job = land_use_job(name, half, FOLDER)
        show(name, figures([mapped(job, job.labels, method="text")]))


def transfer(half):
    own, model = jobs("dubai", half, FOLDER), FOLDER / "model"
    by_words, by_model = [], []
    for taught, following in zip(own, [*own[1:], own[0]], strict=True):
        mapped(taught, taught.labels, examples=points_file(taught, random_points(taught, 20, 0)), save_model=model)
        by_words.append(mapped(following, following.labels))
        by_model.append(mapped(following, None, model=model))
    show("words", figures(by_words))
    show("the model", figures(by_model))


def spectra(half):
    """Every second polygon of each class is in each half. The examples are one polygon a class from the other half."""
    plain = FOLDER / "no-spectra.ttl"
    plain.unlink(missing_ok=True)
    init_graph(plain)
    with edit_graph(plain) as editor:
        for entity in load_graph("default").entities.values():
            for quantity in dict(entity.measurements).keys() - {"size"}:
                editor.remove(entity.name, quantity)
    print_row("", "No spectral facts", "mIoU / accuracy / confidence", "A polygon a class", "The worst draw")
    for name, words in SCENES.items():
        scene = DATA / "multispectral" / name / "scene.tif"
        polygons = geopandas.read_file(scene.with_name("polygons.geojson"))
        is_scored = polygons.groupby("class").cumcount() % 2 == (half != "tune")
        polygons["label"] = polygons["class"].map(words)

        def job(field, scene=scene, scored=polygons[is_scored]):
            labels = sorted(set(scored[field]))
            with rasterio.open(scene) as raster:
                shapes = zip(scored.to_crs(raster.crs).geometry, map(labels.index, scored[field]), strict=True)
                truth = rasterio.features.rasterize(shapes, raster.shape, -1, transform=raster.transform, dtype="int16")
            return Job(name, labels, [scene], [truth])  # noqa: B023

        by_words, taught = job("label"), []
        for seed in range(5):  # in the polygons' own four classes
            file = FOLDER / "polygons.parquet"
            polygons[~is_scored].groupby("class").sample(1, random_state=seed).to_parquet(file)
            taught.append(figures([mapped(job("class"), job("class").labels, examples=file, label_field="class")])[1])
        without = figures([mapped(by_words, by_words.labels, graph=plain)])[1]
        show(name, without, figures([mapped(by_words, by_words.labels)]), np.mean(taught), min(taught))


if __name__ == "__main__":
    (FOLDER / "out").mkdir(parents=True, exist_ok=True)
    {"cover": cover, "large": large, "use": use, "spectra": spectra, "transfer": transfer}[sys.argv[1]](
        [*sys.argv, "report"][2]
    )
