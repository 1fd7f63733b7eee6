import json

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from hypothesis import given, settings, strategies as st
from rasterio import Affine
from rasterio.crs import CRS

from rskg.core.errors import InputError
from rskg.core.tables import workbook_bytes
from rskg.mapping.frames import Frame
from rskg.mapping.labelled_features import LabelledFeatures, read_labelled

UTM = Frame(CRS.from_epsg(32633), Affine(10, 0, 500_000, 0, -10, 5_000_000), 100, 80)
PICTURE = Frame(None, Affine.identity(), 100, 80)
TO_DEGREES = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform


def write_layer(path, shapes, crs="EPSG:32633", layer=None, **fields):
    columns = [np.array(values, dtype=object if isinstance(values[0], str) else None) for values in fields.values()]
    wkb = shapely.to_wkb(np.array(shapes))
    pyogrio.raw.write(path, wkb, columns, list(fields), layer=layer, crs=crs, geometry_type=shapes[0].geom_type)
    return path


def write_geojson(path, points):
    features = [
        {"type": "Feature", "properties": {"label": "water"}, "geometry": {"type": "Point", "coordinates": point}}
        for point in points
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def pixels(features, frame):
    return shapely.get_coordinates(features.in_pixels(frame)).round(3).tolist()


def test_layers_of_points_and_polygons_are_read_together(tmp_path):
    path = tmp_path / "drawn.gpkg"
    write_layer(path, [shapely.box(500_010, 4_999_900, 500_050, 4_999_950)], layer="areas", CLASS=["forest"])
    write_layer(path, [shapely.Point(TO_DEGREES(500_205, 4_999_695))], "EPSG:4326", "points", Label=["water"])
    write_layer(path, [shapely.Point(0, 0)], layer="roads", name=["A1"])
    features = read_labelled(path)
    placed = dict(zip(features.labels, features.in_pixels(UTM), strict=True))
    assert placed.keys() == {"forest", "water"}
    assert placed["forest"].bounds == pytest.approx((1, 5, 5, 10), abs=1e-3)
    assert placed["water"].coords[0] == pytest.approx((20.5, 30.5), abs=1e-3)
    assert read_labelled(path, layer="points").labels == ["water"]


def test_codes_are_whole_numbers_and_empty_labels_are_left_out(tmp_path):
    path = write_layer(tmp_path / "codes.gpkg", [shapely.Point(1, 1)] * 3, label=[3.0, np.nan, 0.0])
    features = read_labelled(path)
    assert features.labels == ["3", "0"]
    assert features.notes == ["Left out 1 of the 3 features of codes.gpkg, which have no label."]


def test_a_missing_field_is_named_with_the_others(tmp_path):
    path = write_layer(tmp_path / "cover.gpkg", [shapely.Point(1, 1)], cover=["water"])
    with pytest.raises(InputError, match=r"fields are: fid, cover\. .*--label-field"):
        read_labelled(path)
    assert read_labelled(path, "Cover").labels == ["water"]


@pytest.mark.parametrize(
    "text",
    [
        "x,y,label\n500205,4999695,water\n",
        "Survey of May\n\nLabel;X;Y\n water ;500205,0;4999695,0\n;;\n",
        "lon,lat,class\n{},{},water\n",
        "x\ty\tlabel\n{}\t{}\twater\n",
        'WKT,label\n"POINT (500205 4999695)",water\n',
    ],
)
def test_tables_of_points(tmp_path, text):
    (tmp_path / "points.csv").write_text(text.format(*TO_DEGREES(500_205, 4_999_695)))
    features = read_labelled(tmp_path / "points.csv")
    assert features.labels == ["water"]
    assert pixels(features, UTM) == [[20.5, 30.5]]


def test_a_workbook_of_points(tmp_path):
    sheets = {"About": [["A survey"]], "Points": [["X", "Y", "Label"], ["500205", "4999695", "3.0"]]}
    (tmp_path / "points.xlsx").write_bytes(workbook_bytes(sheets))
    assert read_labelled(tmp_path / "points.xlsx").labels == ["3"]


def test_a_bad_coordinate_is_named_by_its_cell(tmp_path):
    (tmp_path / "points.csv").write_text("x,y,label\n1,2,water\n3,north,forest\n")
    with pytest.raises(InputError, match="row 3, column B: 'north' is not a coordinate"):
        read_labelled(tmp_path / "points.csv")


@pytest.mark.parametrize("sign", [1, -1])
def test_a_plain_picture_takes_rows_from_scripts_and_from_qgis(tmp_path, sign):
    path = write_geojson(tmp_path / "clicks.geojson", [[20.5, sign * 30.5], [90, sign * 70]])
    assert pixels(read_labelled(path), PICTURE) == [[20.5, 30.5], [90, 70]]


def test_geojson_that_holds_the_rasters_own_coordinates(tmp_path):
    path = write_geojson(tmp_path / "clicks.geojson", [[500_205, 4_999_695]])
    assert pixels(read_labelled(path), UTM) == [[20.5, 30.5]]


def test_a_raster_across_the_antimeridian():
    frame = Frame(CRS.from_epsg(4326), Affine(0.1, 0, 179, 0, -0.1, -16), 20, 20)
    features = LabelledFeatures(shapely.points([[179.5, -17], [-179.5, -17]]), ["a", "b"], "EPSG:4326")
    assert pixels(features, frame) == [[5, 10], [15, 10]]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 100), st.floats(0, 80), st.sampled_from([4326, 3857, 3035, 32633]))
def test_a_point_returns_to_its_pixel_from_any_system(column, row, epsg):
    point = pyproj.Transformer.from_crs(32633, epsg, always_xy=True).transform(*UTM.transform @ (column, row))
    features = LabelledFeatures(shapely.points([point]), ["water"], pyproj.CRS(epsg))
    assert pixels(features, UTM)[0] == pytest.approx([column, row], abs=2e-3)
