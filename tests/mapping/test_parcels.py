import json
import zipfile

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pyproj
import pytest
import shapely
from rasterio import Affine

from rskg.core import InputError
from rskg.imagery.rasters import Raster
from rskg.kg import load_graph
from rskg.mapping.ground import world_width
from rskg.mapping.inputs import Layout, make_plan
from rskg.mapping.layers import read_layer
from rskg.mapping.outputs.key import make_key
from rskg.mapping.outputs.vector_files import write_parcels
from rskg.mapping.parcels import LEAST_SIDE

FIELDS = [shapely.box(1, 1, 2, 2), shapely.box(3, 1, 5, 2)]
RING = "<outerBoundaryIs><LinearRing><coordinates>{}</coordinates></LinearRing></outerBoundaryIs>"
PIN = "<Point><coordinates>1,1</coordinates></Point>"
RYE = f"""<Placemark><name>A</name><ExtendedData><Data name="crop"><value>rye</value></Data></ExtendedData>
<Polygon>{RING.format("1,1,70 2,1,71 2,2,72 1,1,70")}</Polygon></Placemark>"""
OPEN_RING_WITH_PIN = (
    f"<Placemark><MultiGeometry>{PIN}<Polygon>{RING.format('1,1 3,1 3,3')}</Polygon></MultiGeometry></Placemark>"
)


def frame(shapes=FIELDS, crs=4326):
    return geopandas.GeoDataFrame({"n": np.arange(len(shapes), dtype=np.int32)}, geometry=list(shapes), crs=crs)


def zipped(folder, layers, extras=None):
    """A zip with each frame under its name, packed as macOS does."""
    for name, features in layers.items():
        (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        features.to_file(folder / "in" / name, driver="OpenFileGDB" if name.endswith(".gdb") else None)
    with zipfile.ZipFile(folder / "parcels.zip", "w") as archive:
        for path in sorted((folder / "in").rglob("*")):
            name = path.relative_to(folder / "in")
            archive.write(path, name)
            archive.writestr(f"__MACOSX/{name.parent}/._{name.name}", b"\0\5\26\7")
        for name, content in (extras or {}).items():
            archive.writestr(name, content)
    return folder / "parcels.zip"


def kml(path, **folders):
    body = "".join(f"<Folder><name>{name}</name>{marks}</Folder>" for name, marks in folders.items())
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
    if path.suffix == ".kml":
        path.write_text(text)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("doc.kml", text)
    return path


def gradient(height=100, width=200):
    """Red is a pixel's column, and green is its row."""
    rows, columns = np.mgrid[:height, :width]
    return np.stack([columns, rows, np.full_like(rows, 9)]).astype(np.uint8)


def on_scene(*shapes):
    """From pixels to the coordinates that `write_raster` gives a raster."""
    return frame(shapely.transform(shapes, lambda points: points * (2, -2) + (5e5, 4e6)), 32633)


@pytest.fixture
def place(tmp_path):
    def plan(rasters, features):
        features.to_parquet(tmp_path / "parcels.parquet")
        return make_plan(rasters, Layout(polygons=tmp_path / "parcels.parquet"))

    return plan


def chip_of(plan):
    with Raster(plan.areas.scenes[0]) as raster:
        return plan.areas.chip(raster, 0)


def written(plan, path):
    answers = np.zeros(len(plan.areas), [("label", int), ("score", float), ("none", float), ("valid", float)])
    answers["valid"] = 1
    write_parcels(path, plan.layer, plan.areas, answers, make_key(["forest"], load_graph()), {"method": "test"})
    return geopandas.read_parquet(path) if path.suffix == ".parquet" else geopandas.read_file(path)


@pytest.mark.parametrize("name", ["p.shp", "delivery/p.shp", "a b/Größe/c/p.shp", "a/p.gpkg", "a/p.geojson", "a/p.gdb"])
def test_a_zip_is_searched_at_any_depth(tmp_path, name):
    layer = read_layer(zipped(tmp_path, {name: frame()}, {"about.json": "{}", "readme.txt": "Hello"}))
    assert layer.attributes["n"].to_pylist() == [0, 1]
    assert shapely.area(layer.shapes).tolist() == pytest.approx([1, 2])
    assert layer.crs.to_epsg() == 4326


def test_layers_in_a_zip_are_chosen_by_name(tmp_path):
    layers = {"2023/fields.shp": frame(FIELDS[:1]), "2024/fields.shp": frame(FIELDS[1:]), "woods.shp": frame()}
    path = zipped(tmp_path, layers | {"wells.shp": frame([shapely.Point(1, 1)])})
    assert shapely.area(read_layer(path, "2024/fields.shp").shapes).tolist() == [2]
    assert shapely.area(read_layer(path, "woods").shapes).tolist() == [1, 2]
    for name in (None, "fields"):
        with pytest.raises(InputError, match=r"--layer: 2023/fields\.shp, 2024/fields\.shp, woods\.$"):
            read_layer(path, name)


def test_the_only_layer_of_polygons_needs_no_name(tmp_path, caplog):
    layers = {"a/fields.shp": frame(), "a/wells.shp": frame([shapely.Point(1, 1)])}
    assert len(read_layer(zipped(tmp_path, layers, {"a/broken.gpkg": "x"})).shapes) == 2
    assert "broken.gpkg" in caplog.text
    assert "MACOSX" not in caplog.text


def test_a_bad_zip_is_explained(tmp_path):
    frame().to_file(tmp_path / "p.shp")
    with zipfile.ZipFile(tmp_path / "part.zip", "w") as archive:
        archive.write(tmp_path / "p.shp", "a/p.shp")
    with pytest.raises(InputError, match=r"lacks a shapefile's \.shx"):
        read_layer(tmp_path / "part.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "part.zip").read_bytes()[:60])
    with pytest.raises(InputError, match="pack it again"):
        read_layer(tmp_path / "cut.zip")


@pytest.mark.parametrize("name", ["farm.kml", "farm.kmz"])
def test_kml_keeps_its_heights_and_own_attributes(tmp_path, name):
    layer = read_layer(kml(tmp_path / name, Pins=f"<Placemark>{PIN}</Placemark>", Empty="", Fields=RYE))
    assert layer.attributes.to_pylist() == [{"Name": "A", "crop": "rye"}]
    assert layer.shapes[0].wkt == "POLYGON Z ((1 1 70, 2 1 71, 2 2 72, 1 1 70))"


def test_kml_folders_are_layers(tmp_path):
    path = kml(tmp_path / "farm.kml", North=RYE, South=OPEN_RING_WITH_PIN)
    assert shapely.area(read_layer(path, "South").shapes).tolist() == [2]
    with pytest.raises(InputError, match="--layer: North, South"):
        read_layer(path)


@pytest.mark.parametrize("name", ["map.gpkg", "map.geojson", "map.parquet"])
def test_kml_is_written_back_as_it_came(write_raster, tmp_path, name):
    raster = write_raster("in.tif", gradient(), crs="EPSG:4326", transform=Affine(0.05, 0, 0, 0, -0.05, 5))
    plan = make_plan(raster, Layout(polygons=kml(tmp_path / "farm.kmz", Fields=RYE + OPEN_RING_WITH_PIN)))
    found = written(plan, tmp_path / name)
    assert list(found.label) == ["forest", "forest"]
    assert found.crop[0] == "rye"
    assert found.geometry[0].wkt == "POLYGON Z ((1 1 70, 2 1 71, 2 2 72, 1 1 70))"
    assert [part.geom_type for part in found.geometry[1].geoms] == ["Point", "Polygon"]


def test_a_collection_is_placed_by_its_polygons(write_raster, place, tmp_path, caplog):
    line = shapely.LineString([(0, 0), (200, 100)])
    inner = shapely.GeometryCollection([shapely.MultiPolygon([shapely.box(20, 10, 40, 20)])])
    mixed = shapely.GeometryCollection([line, shapely.box(10, 10, 30, 20), inner])
    features = on_scene(shapely.GeometryCollection([line]), mixed)
    plan = place(write_raster("in.tif", gradient()), features)
    assert plan.areas.rows.tolist() == [1]
    assert plan.areas.outlines[0].bounds == (10, 10, 40, 20)
    assert plan.areas.square_metres.tolist() == [30 * 10 * 4]
    assert "1 feature(s)" in caplog.text
    assert list(written(plan, tmp_path / "map.gpkg").geometry.to_wkt()) == list(features.geometry.to_wkt())


@pytest.mark.parametrize("encoding", ["WKB", "geoarrow"])
@pytest.mark.parametrize("kind", ["polygon", "multipolygon", "heights"])
def test_geoparquet_in_any_encoding(tmp_path, encoding, kind):
    shapes = [shapely.box(0, 0, 9, 9) - FIELDS[0], None, FIELDS[1]]
    if kind == "multipolygon":
        shapes = [shapely.MultiPolygon(FIELDS), None, shapely.MultiPolygon(shapes[:1])]
    if kind == "heights":
        shapes = shapely.force_3d(shapes, 7)
    options = {"geometry_encoding": encoding, "write_covering_bbox": True, "row_group_size": 2}
    frame(shapes, 3035).to_parquet(tmp_path / "p.parquet", **options)
    layer = read_layer(tmp_path / "p.parquet")
    assert list(shapely.to_wkt(layer.shapes)) == list(shapely.to_wkt(shapes))
    assert layer.attributes.to_pydict() == {"n": [0, 1, 2]}
    assert layer.crs.to_epsg() == 3035


def test_geoarrow_with_interleaved_coordinates(tmp_path):
    about = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "polygon"}}}
    table = pa.table(frame().to_arrow(geometry_encoding="geoarrow", interleaved=True))
    pyarrow.parquet.write_table(table.replace_schema_metadata({"geo": json.dumps(about)}), tmp_path / "p.parquet")
    assert list(read_layer(tmp_path / "p.parquet").shapes) == FIELDS


def test_parquet_without_polygons_is_explained(tmp_path):
    frame([shapely.Point(1, 2)]).to_parquet(tmp_path / "points.parquet", geometry_encoding="geoarrow")
    with pytest.raises(InputError, match="Buffer points"):
        read_layer(tmp_path / "points.parquet")
    pyarrow.parquet.write_table(pa.table({"n": [1]}), tmp_path / "plain.parquet")
    with pytest.raises(InputError, match="Save it as GeoParquet"):
        read_layer(tmp_path / "plain.parquet")


def near_fiji(west, east):
    return shapely.Polygon([(west, -17.002), (east, -17.002), (east, -16.998), (west, -16.998)])


ACROSS = {
    "west": near_fiji(179.994, 179.998),
    "east": near_fiji(-179.998, -179.994),
    "east, past 180": near_fiji(180.002, 180.006),
    "split": shapely.MultiPolygon([near_fiji(179.999, 180), near_fiji(-180, -179.997)]),
    "drawn across": near_fiji(179.999, -179.997),
}
FIJI_SQUARE_METRES = abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(ACROSS["west"])[0])


@pytest.mark.parametrize("parcels_crs", [4326, 32760])
@pytest.mark.parametrize(("crs", "middle"), [(4326, 180), (4326, -180), (32760, 180), (3832, 180), (3857, 180)])
def test_parcels_at_the_antimeridian(write_raster, place, crs, middle, parcels_crs):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(middle, -17)
    size = 1e-4 if crs == 4326 else 11
    transform = Affine(size, 0, x - 100 * size, 0, -size, y + 50 * size)
    raster = write_raster("in.tif", gradient(), crs=f"EPSG:{crs}", transform=transform)
    parcels = place(raster, frame(ACROSS.values()).to_crs(parcels_crs)).areas
    order = np.argsort(parcels.rows)
    columns = shapely.bounds(parcels.outlines[order])[:, [0, 2]]
    np.testing.assert_allclose(columns, [(40, 80), (120, 160), (120, 160), (90, 130), (90, 130)], atol=3)
    np.testing.assert_allclose(parcels.shares, 1)
    np.testing.assert_allclose(parcels.square_metres, FIJI_SQUARE_METRES, rtol=0.01)


def test_a_parcel_drawn_across_the_antimeridian_does_not_circle_the_world(write_raster, place):
    raster = write_raster("in.tif", gradient(), crs="EPSG:4326", transform=Affine(1e-4, 0, 30, 0, -1e-4, -16.995))
    features = frame([ACROSS["drawn across"], shapely.box(-180, -90, 180, 90), shapely.box(-100, -40, 100, 40)])
    assert sorted(place(raster, features).areas.rows) == [1, 2]


def test_a_raster_from_0_to_360(write_raster, place):
    raster = write_raster("in.tif", gradient(90, 180), crs="EPSG:4326", transform=Affine(2, 0, 0, 0, -2, 90))
    parcels = place(raster, frame([shapely.box(-60, 10, -52, 20), shapely.box(-6, 10, 2, 20)])).areas
    assert shapely.bounds(parcels.outlines).tolist() == [[150, 35, 154, 40], [177, 35, 180, 40]]
    # The second lies at both edges. It is seen by its larger part, and all of it counts.
    assert parcels.shares.tolist() == [1, 0.75]
    assert parcels.square_metres[1] == pytest.approx(parcels.square_metres[0])


def test_a_parcel_on_rasters_each_side_of_the_antimeridian(write_raster, place):
    rasters = [
        write_raster(name, gradient(), crs="EPSG:4326", transform=Affine(1e-4, 0, west, 0, -1e-4, -16.995))
        for name, west in (("a.tif", 179.98), ("b.tif", -180))
    ]
    parcels = place(rasters, frame([ACROSS["split"]])).areas
    assert parcels.owners.tolist() == [1]
    assert parcels.shares[0] == pytest.approx(0.75)
    assert parcels.square_metres[0] == pytest.approx(FIJI_SQUARE_METRES, rel=1e-3)


def test_parcels_at_the_antimeridian_keep_their_coordinates(write_raster, place, tmp_path):
    raster = write_raster("in.tif", gradient(), crs="EPSG:4326", transform=Affine(1e-4, 0, 179.99, 0, -1e-4, -16.995))
    found = written(place(raster, frame(ACROSS.values())), tmp_path / "map.gpkg")
    assert list(found.geometry) == list(ACROSS.values())


@pytest.mark.parametrize(
    ("crs", "width"), [(4326, 360), (4807, 400), (3857, 40_075_016.686), (32633, None), (3031, None)]
)
def test_world_width(crs, width):
    assert world_width(crs) == pytest.approx(width)


@pytest.mark.parametrize(
    ("box", "corner"),
    [
        ((98, 48, 102, 52), (100 - LEAST_SIDE // 2, 50 - LEAST_SIDE // 2)),
        ((1, 1, 3, 3), (0, 0)),
        ((197, 98, 203, 103), (200 - LEAST_SIDE, 100 - LEAST_SIDE)),
    ],
)
def test_a_small_parcel_is_seen_with_its_surroundings(write_raster, place, box, corner):
    chip = chip_of(place(write_raster("in.tif", gradient()), on_scene(shapely.box(*box))))
    left, top = corner
    expected = gradient()[:, top : top + LEAST_SIDE, left : left + LEAST_SIDE]
    np.testing.assert_array_equal(np.asarray(chip.image), expected.transpose(1, 2, 0))


def test_a_small_parcel_on_a_tiny_raster_is_seen_with_all_of_it(write_raster, place):
    chip = chip_of(place(write_raster("in.tif", gradient(8, 12)), on_scene(shapely.box(1, 1, 3, 3))))
    assert chip.image.size == (12, 8)


def test_a_small_parcels_coverage_is_its_own(write_raster, place):
    pixels = gradient()
    pixels[:, :, 100:] = 0
    raster = write_raster("in.tif", pixels, nodata=0)
    assert chip_of(place(raster, on_scene(shapely.box(97.2, 40.2, 100.8, 43.8)))).valid == 0.75
    assert chip_of(place(raster, on_scene(shapely.box(101, 40, 104, 44)))).image is None


def test_a_large_parcel_is_blanked_outside(write_raster, place):
    chip = chip_of(place(write_raster("in.tif", gradient()), on_scene(shapely.Polygon([(10, 10), (90, 10), (10, 90)]))))
    pixels = np.asarray(chip.image)
    assert pixels.shape == (80, 80, 3)
    assert pixels[5, 20].tolist() == [30, 15, 9]
    assert np.unique(pixels[50:, 50:].reshape(-1, 3), axis=0).tolist() == [[37, 37, 9]]


@pytest.mark.parametrize(("size", "seen"), [((31, 31), (48, 48)), ((32, 32), (32, 32)), ((60, 4), (60, 4))])
def test_only_a_parcel_that_is_small_both_ways_is_widened(write_raster, place, size, seen):
    chip = chip_of(place(write_raster("in.tif", gradient()), on_scene(shapely.box(0, 0, *size))))
    assert chip.image.size == seen
