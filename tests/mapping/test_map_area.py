"""A map that is limited to an area reads, writes and counts only that."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import geopandas
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.features
import shapely
from hypothesis import given, strategies as st
from PIL import Image
from rasterio import Affine

from rskg.classifiers import StudentClassifier
from rskg.core import InputError
from rskg.mapping import Layout, make_map, preview, tile_map
from rskg.mapping.areas import draw_areas
from rskg.mapping.grid import Axis
from rskg.mapping.inputs import make_plan

COLOURS = np.array([(230, 200, 120), (220, 90, 30), (20, 110, 30), (20, 40, 160)])
PATTERN = np.random.default_rng(1).integers(4, size=(6, 6))
PLACE = Affine(2, 0, 500_000, 0, -2, 4_000_000)
TRIANGLE = shapely.Polygon([(40, 10), (180, 10), (40, 151)])


def picture(pattern=PATTERN, side=32):
    pixels = COLOURS[pattern].repeat(side, axis=0).repeat(side, axis=1).transpose(2, 0, 1)
    return (pixels + np.random.default_rng(0).normal(0, 12, pixels.shape)).clip(1, 254).astype(np.uint8)


@pytest.fixture(scope="module")
def student(tiny_student):
    return StudentClassifier(tiny_student).prepare()


@pytest.fixture
def scene(write_raster):
    return write_raster("in.tif", picture())


@pytest.fixture
def save(tmp_path):
    """Save shapes that are given in the scene's pixels."""

    def save(*shapes, name="area.gpkg", crs=32633):
        placed = geopandas.GeoSeries(shapes, crs=32633).affine_transform(PLACE.to_shapely())
        placed.to_crs(crs).to_file(tmp_path / name)
        return tmp_path / name

    return save


def total(result):
    return sum(area.square_metres for area in result.classes)


@given(st.integers(1, 200), st.integers(1, 60), st.integers(1, 60), st.data())
def test_a_part_of_an_axis_keeps_its_windows(length, tile, stride, data):
    start = data.draw(st.integers(0, length - 1))
    stop = data.draw(st.integers(start + 1, length))
    whole, part = (Axis(length, tile, min(stride, tile), span) for span in (None, (start, stop)))
    cells, sizes = whole.cells_in(start, stop - start)
    assert np.diff(part.edges).tolist() == sizes.tolist()
    assert list(map(part.window, range(len(part)))) == list(map(whole.window, range(cells.start, cells.stop)))


@pytest.mark.parametrize("crs", [32633, 4326, 3857])
def test_every_output_is_cut_to_the_area(scene, save, student, tmp_path, crs):
    paths = [tmp_path / f"map.{suffix}" for suffix in ("tif", "gpkg", "png")]
    result = make_map(scene, paths, student, layout=Layout(32, area=save(TRIANGLE, crs=crs)))

    inside = rasterio.features.geometry_mask([TRIANGLE], (192, 192), Affine.identity(), invert=True)
    expected = np.where(inside, PATTERN.repeat(32, axis=0).repeat(32, axis=1), 255)
    with rasterio.open(paths[0]) as file:
        assert file.transform == PLACE @ Affine.translation(40, 10)
        np.testing.assert_array_equal(file.read(1), expected[10:151, 40:180])
    sizes = {label: 4 * np.count_nonzero(expected == code) for code, label in enumerate(student.labels)}
    assert {area.label: area.square_metres for area in result.classes} == pytest.approx(sizes)
    assert result.tiles == inside.reshape(6, 32, 6, 32).any(axis=(1, 3)).sum()
    assert result.without_data == 0
    assert geopandas.read_file(paths[1]).area.sum() == pytest.approx(4 * TRIANGLE.area, rel=1e-3)
    with rasterio.open(paths[0]) as file:
        colours = [colour[:3] for colour in file.colormap(1).values()]
    picture = np.asarray(Image.open(paths[2]))
    painted = sum((picture == colour).all(axis=2).sum() for colour in colours)
    assert painted == pytest.approx(inside.sum() * (1000 / 141) ** 2, rel=0.01)


def test_a_box_is_in_longitude_and_latitude(rskg, scene, tiny_student, tmp_path):
    box = (15.001, 36.142, 15.003, 36.144)
    options = ["--model", tiny_student, "--out", tmp_path / "map.geojson", "--json"]
    result = rskg("map", scene, "--area", ",".join(map(str, box)), *options).json
    ground, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(*box))
    assert sum(area["square_metres"] for area in result["classes"]) == pytest.approx(ground, rel=0.01)
    assert geopandas.read_file(tmp_path / "map.geojson").total_bounds == pytest.approx(box, abs=1e-5)


def test_the_whole_world_holds_a_whole_scene(scene, student):
    assert total(make_map(scene, [], student, layout=Layout(32, area=(-180, -90, 180, 90)))) == pytest.approx(384**2)


@pytest.mark.parametrize("crs", [32660, 4326])
def test_a_box_may_cross_the_antimeridian(write_raster, student, crs):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(179.998, 10.002)
    size = 2e-5 if crs == 4326 else 2
    raster = write_raster("in.tif", picture(), crs=f"EPSG:{crs}", transform=Affine(size, 0, x, 0, -size, y))
    result = make_map(raster, [], student, layout=Layout(32, area="179.999,9.999,-179.999,10.001"))
    assert total(result) == pytest.approx(219.3 * 221.2, rel=0.01)


def test_rasters_outside_are_left_out(scene, write_raster, save, student, tmp_path):
    far = write_raster("far.tif", picture(), crs="EPSG:32640")
    result = make_map([far, scene], tmp_path / "map.tif", student, layout=Layout(32, area=save(TRIANGLE)))
    assert list(result.renderings) == [str(scene)]
    assert result.files[0] == str(tmp_path / "map.tif")
    assert "Leaving out 1 raster(s) outside the area." in result.notes


def test_a_mosaic_is_cut_to_the_area(scene, write_raster, save, student, tmp_path):
    east = write_raster("east.tif", picture(np.full((6, 6), 2)), transform=PLACE @ Affine.translation(160, 0))
    area = save(shapely.box(170, 5, 300, 20))
    make_map([scene, east], tmp_path / "map.tif", student, layout=Layout(32, area=area))
    with rasterio.open(tmp_path / "map.tif") as file:
        np.testing.assert_array_equal(file.read(1), np.tile([PATTERN[0, 5]] * 22 + [2] * 108, (15, 1)))


def test_parcels_count_only_their_part_in_the_area(scene, save, student, tmp_path):
    parcels = save(*(shapely.box(left, 0, left + 32, 32) for left in (0, 32, 64)), name="parcels.gpkg")
    layout = Layout(polygons=parcels, area=save(shapely.box(-9, -9, 40, 50)))
    result = make_map(scene, tmp_path / "map.gpkg", student, layout=layout)
    written = geopandas.read_file(tmp_path / "map.gpkg")
    assert total(result) == pytest.approx(4 * 40 * 32, rel=1e-4)
    assert list(written.coverage) == [1, 0.25, 0]
    assert list(written.area) == [64**2] * 3


def test_samples_are_drawn_from_the_area(scene, save, tmp_path):
    layout = Layout(32, area=save(shapely.box(0, 0, 40, 32), shapely.box(170, 170, 180, 180)))
    assert sorted(draw_areas(make_plan(scene, layout).areas, 9)) == [0, 1, 35]
    preview(scene, tmp_path / "look.png", layout=layout)
    assert Image.open(tmp_path / "look.png").width == 3 * 232


def test_another_area_does_not_resume_a_map(scene, save, student, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tile_map, "write_tile_map", stop)
        make_map(scene, [], student, layout=Layout(32, area=save(TRIANGLE)))
    result = make_map(scene, [], student, layout=Layout(32, area=save(TRIANGLE.envelope)))
    assert total(result) == pytest.approx(4 * 140 * 141)


@pytest.mark.parametrize(
    ("area", "words"),
    [
        ("36.14,15,36.15,15.01", "holds no pixel.*longitude before latitude"),
        ("15,36", "four numbers"),
        ("missing.gpkg", "neither a file"),
        ("500000,3999000,501000,4000000", "not in longitude and latitude"),
        ("nan,1,2,3", "not in longitude and latitude"),
        ((16, 36, 15, 37), "before its east"),
        ((15, 37, 16, 36), "before its north"),
    ],
)
def test_a_wrong_area_is_refused(scene, area, words):
    with pytest.raises(InputError, match=words):
        make_plan(scene, Layout(area=area))


def test_an_area_needs_a_raster_on_the_earth(write_raster):
    with pytest.raises(InputError, match="--crs"):
        make_plan(write_raster("in.tif", picture(), crs=None), Layout(area=(15, 36, 16, 37)))


def test_the_areas_file_is_an_input(scene, save, student):
    area = save(TRIANGLE)
    with pytest.raises(InputError, match="is an input"):
        make_map(scene, area, student, layout=Layout(area=str(area)), force=True)


class CountedRanges(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.start(200, len(self.server.content), {})

    def do_GET(self):
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = self.server.content[first : last + 1]
        self.server.ranges.append((first, first + len(part)))
        self.start(
            206, len(part), {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(self.server.content)}"}
        )
        self.wfile.write(part)

    def start(self, status, length, headers):
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()


def test_only_the_blocks_of_a_cog_that_touch_the_area_are_downloaded(write_raster, save, student, tmp_path):
    path = write_raster("in.tif", picture(side=512), driver="COG", blocksize=256, compress="none", nodata=0)
    area = save(shapely.box(300, 300, 500, 500), shapely.box(2600, 2600, 2900, 2700))
    with ThreadingHTTPServer(("127.0.0.1", 0), CountedRanges) as server:
        server.content, server.ranges = path.read_bytes(), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/in.tif"
        result = make_map(url, [tmp_path / "map.tif", tmp_path / "map.gpkg"], student, layout=Layout(256, area=area))
        server.shutdown()

    with rasterio.open(path) as file:
        starts = {
            (row, column): int(file.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", 1))
            for row, column in np.ndindex(12, 12)
        }
    # By their middles, because GDAL rounds its requests outwards.
    fetched = {block for block, start in starts.items() if any(a <= start + 98_304 < b for a, b in server.ranges)}
    assert result.tiles == 3
    # After two blocks in a row, GDAL also fetches the next in the file.
    assert fetched - {(11, 0)} == {(1, 1), (10, 10), (10, 11)}
    assert sum(stop - start for start, stop in server.ranges) < 0.06 * len(server.content)
