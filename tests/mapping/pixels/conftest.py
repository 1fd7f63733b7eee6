"""A scene of four colours, which the tiny DAN knows by name, and a way to map it."""

from dataclasses import dataclass
from itertools import count

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

from rskg.classifiers import ZeroShotClassifier
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.mapping import MapResult, make_map
from rskg.mapping.pixels import learning, regions, sample


class Ground:
    names = ("beach", "desert", "forest", "harbor")
    colours = np.array([(230, 200, 120), (220, 90, 30), (20, 110, 30), (20, 40, 160)])
    place = rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000)

    def quarters(self, height=90, width=110):
        """Each pixel's class. No border lies on a multiple of a cell's side."""
        rows, columns = np.indices((height, width))
        return 2 * (rows > 0.47 * height) + (columns > 0.53 * width)

    def picture(self, truth):
        noise = np.random.default_rng(0).normal(0, 8, (3, *truth.shape))
        return (self.colours[truth].transpose(2, 0, 1) + noise).clip(1, 254).astype(np.uint8)

    def clicks(self, truth, each=3):
        """Labels and points, in pixels."""
        random, found = np.random.default_rng(0), []
        for number in np.unique(truth[truth >= 0]):
            places = random.permutation(np.argwhere(truth == number))[:each]
            found += [(self.names[number], shapely.Point(column + 0.5, row + 0.5)) for row, column in places]
        return found


@dataclass
class Mapped:
    result: MapResult
    classes: np.ndarray
    percents: np.ndarray

    @property
    def notes(self):
        return " ".join(self.result.notes)

    def agreement(self, truth):
        return np.mean(self.classes == truth, where=truth >= 0)


@pytest.fixture(scope="session")
def ground():
    return Ground()


@pytest.fixture
def truth(ground):
    return ground.quarters()


@pytest.fixture
def scene(write_raster, ground, truth):
    return write_raster("scene.tif", ground.picture(truth))


@pytest.fixture(scope="session")
def tiny_siglip(tiny_encoders):
    return PretrainedEncoder(tiny_encoders["siglip"], "cpu")


@pytest.fixture(scope="session")
def task(tiny_dans, tiny_siglip, ground):
    return ZeroShotClassifier(model=tiny_dans["siglip"], encoder=tiny_siglip).prepare(ground.names, method="dan")


@pytest.fixture(autouse=True)
def _small_samples(request, monkeypatch):
    """The tiny encoders gain nothing from more, and learning would be most of each test's time."""
    if not request.node.get_closest_marker("real"):
        monkeypatch.setattr(regions, "_REGION_COUNTS", (8, 12))
        monkeypatch.setattr(sample, "_PIXELS", 1_500)
        monkeypatch.setattr(learning, "_LANDMARKS", 96)


@pytest.fixture
def draw(tmp_path, ground):
    """Save labelled shapes that are given in a scene's pixels."""
    numbers = count()

    def draw(examples, crs=32633, field="label", place=ground.place):
        labels, shapes = zip(*examples, strict=True)
        placed = geopandas.GeoSeries(shapes, crs=32633).affine_transform(place.to_shapely())
        path = tmp_path / f"examples{next(numbers)}.gpkg"
        geopandas.GeoDataFrame({field: labels}, geometry=placed).to_crs(crs).to_file(path)
        return path

    return draw


@pytest.fixture
def mapped(tmp_path, task):
    """Map with the four names, unless other labels are given. Of several maps, the first is read."""

    def mapped(rasters, labels=task, **options):
        result = make_map(rasters, tmp_path / "map.tif", labels, device="cpu", **options)
        with rasterio.open(result.files[0]) as classes, rasterio.open(result.files[1]) as percents:
            return Mapped(result, classes.read(1), percents.read(1))

    return mapped


@pytest.fixture
def tiny(tiny_dans, tiny_siglip):
    """The options under which `make_map` prepares its own task."""
    return {"model": tiny_dans["siglip"], "encoder": tiny_siglip, "method": "dan"}
