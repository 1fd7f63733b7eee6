import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely


@pytest.fixture
def write_map(write_raster):
    """Save codes, with the names in the band's tags. Pixels are of 2 m, from (500000, 4000000)."""

    def write(codes, names=(), name="map.tif", tags=None, **options):
        codes = np.asarray(codes)
        path = write_raster(name, codes[None].astype(options.pop("dtype", np.uint8)), **options)
        with rasterio.open(path, "r+") as file:
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            file.update_tags(1, **{f"CLASS_{code}": label for code, label in pairs})
            file.update_tags(**tags or {})
        return path

    return write


@pytest.fixture
def on_ground():
    """Shapes in the pixels of `write_map`, in its coordinates."""
    return lambda shapes: shapely.transform(shapes, lambda points: points * (2, -2) + (500_000, 4_000_000))


@pytest.fixture
def write_features(tmp_path, on_ground):
    """Save shapes that are given in pixels. A pair is the column and the row of a pixel."""

    def write(shapes, labels, name="reference.gpkg"):
        shapes = [s if isinstance(s, shapely.Geometry) else shapely.Point(s[0] + 0.5, s[1] + 0.5) for s in shapes]
        fields = [np.array(list(map(str, labels)), dtype=object)]
        wkb = shapely.to_wkb(on_ground(np.array(shapes)))
        pyogrio.raw.write(tmp_path / name, wkb, fields, ["label"], crs="EPSG:32633", geometry_type="Unknown")
        return tmp_path / name

    return write


@pytest.fixture
def halves(write_map):
    """20 x 20 pixels: forest on the left, and water on the right."""
    return write_map(np.tile(np.arange(20) // 10, (20, 1)), ["forest", "water"])
