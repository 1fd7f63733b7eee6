import re

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import Affine

from rskg.core.errors import InputError
from rskg.mapping import assess_map
from rskg.mapping.assessment import class_files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def column(assessment, name):
    return [getattr(item, name) for item in assessment.classes]


def says(assessment, text):
    return any(text in note for note in assessment.notes)


@pytest.fixture
def legend(tmp_path):
    (tmp_path / "legend.csv").write_text("code,name\n1,water\n2,forest\n")
    return tmp_path / "legend.csv"


def test_the_worked_example_of_olofsson(write_map, tmp_path, rskg):
    """Section 5 of Olofsson et al. (2014): 900,000 ha, here in pixels of 300 m."""
    names = ["deforestation", "forest gain", "stable forest", "stable non-forest"]
    pixels = [2_000, 1_500, 32_000, 64_500]
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    place = Affine(300, 0, 470_000, 0, -300, 4_000_000)
    path = write_map(np.repeat(range(4), pixels).reshape(500, 200), names, transform=place)
    lines = ["x,y,label"]
    for start, row in zip(np.cumsum([0, *pixels]), counts, strict=False):
        for number, label in enumerate(np.repeat(names, row), start):
            lines.append("{},{},{}".format(*place @ (number % 200 + 0.5, number // 200 + 0.5), label))
    (tmp_path / "points.csv").write_text("\n".join(lines))
    result = rskg("assess", path, "--reference", tmp_path / "points.csv", "--json").json
    found = {name: [item[name] for item in result["classes"]] for name in result["classes"][0]}
    assert result["confusion"] == counts
    assert (round(result["overall_accuracy"], 2), round(result["overall_margin"], 2)) == (0.95, 0.02)
    assert np.round(found["users_accuracy"], 2).tolist() == [0.88, 0.73, 0.93, 0.96]
    assert np.round(found["users_margin"], 2).tolist() == [0.07, 0.10, 0.04, 0.02]
    assert np.round(found["producers_accuracy"], 2).tolist() == [0.75, 0.85, 0.93, 0.96]
    assert found["estimated_square_metres"] == pytest.approx([21_158e4, 11_686e4, 285_770e4, 581_386e4], abs=1e4)
    assert found["margin_square_metres"] == pytest.approx([6_158e4, 3_756e4, 15_510e4, 16_282e4], abs=1e4)
    printed = rskg("assess", path, "--reference", tmp_path / "points.csv").out
    assert re.search(r"deforestation +88% \(81 to 95\) .* 18,000 +21,200 +± 6,200\n", printed)


def test_labels_match_by_name_code_and_synonym(halves, write_features, graph):
    synonym = next(name for name in graph.entity("harbor").synonyms if graph.entity(name).name == "harbor")
    with rasterio.open(halves, "r+") as file:
        file.update_tags(1, CLASS_1="harbor")
    reference = write_features([(0, 0), (1, 0), (10, 0), (11, 0)], ["FOREST", "0.0", synonym, "1"])
    assert assess_map(halves, reference).confusion == [[2, 0], [0, 2]]


def test_a_legends_child_counts_as_its_parent(halves, write_features, tmp_path):
    (tmp_path / "legend.csv").write_text("code,name,parent\n11,oak,forest\n12,pine,forest\n20,water,\n")
    reference = write_features([(0, 0), (1, 0), (10, 0)], ["oak", 12, 20])
    assert assess_map(halves, reference, legend=tmp_path / "legend.csv").confusion == [[2, 0], [0, 1]]


def test_a_class_that_the_map_lacks_is_an_error_of_the_map(halves, write_features):
    places = [(0, 0), (1, 0), (10, 0), (11, 0), (12, 0)]
    result = assess_map(halves, write_features(places, ["forest", "non-forest", "water", "water", "unsure"]))
    assert column(result, "label") == ["forest", "water", "non-forest"]
    assert column(result, "estimated_square_metres") == pytest.approx([400, 800, 400])
    assert result.overall_accuracy == 0.75
    assert says(result, "Left out 1 reference feature(s) whose label names no class")


@pytest.mark.parametrize(
    ("places", "labels", "message"),
    [
        ([(0, 0), (10, 0)], ["forest", "watr"], "'watr'. If it means 'water', correct it"),
        ([(0, 0), (10, 0)], ["Wiese", "Teich"], "No label of .* is a class of the map"),
        ([(0, 0), (10, 0)], [1, 2], "the map's classes count from 0"),
        ([(-5, 0), (30, 0)], ["forest", "water"], "Check its coordinate system"),
        ([(0, 0)], [""], "Fill in its 'label' field"),
    ],
)
def test_a_reference_that_would_mislead_is_refused(halves, write_features, places, labels, message):
    with pytest.raises(InputError, match=message):
        assess_map(halves, write_features(places, labels))


@pytest.mark.parametrize("is_sampled", [True, False])
def test_unknown_counts_as_wrong(write_map, write_features, is_sampled):
    path = write_map(np.tile([0, 0, 0, 1], (4, 1)), ["forest", "unknown"])
    places = [(0, 0), (1, 0), (3, 0), (3, 1)][: 4 if is_sampled else 2]
    result = assess_map(path, write_features(places, ["forest"] * len(places)))
    assert result.overall_accuracy == 0.75
    assert result.classes[1].users_accuracy == 0
    assert result.classes[0].estimated_share == (1 if is_sampled else 0.75)


@pytest.mark.parametrize(("count", "note"), [(0, "No reference point falls in water"), (1, "Only one")])
def test_a_stratum_with_under_two_points_widens_the_intervals(halves, write_features, count, note):
    result = assess_map(halves, write_features([(0, 0), (1, 0), (10, 0)][: 2 + count], [0, 0, 1][: 2 + count]))
    assert column(result, "margin_share") == pytest.approx([0.49, 0.49])
    assert column(result, "users_accuracy") == [1, 1 if count else None]
    assert says(result, note)


def test_a_sample_with_no_errors_does_not_claim_certainty(halves, write_features):
    result = assess_map(halves, write_features([(n, 0) for n in range(20)], np.arange(20) // 10))
    assert result.overall_margin == pytest.approx(1 - 0.8389, abs=1e-4)  # Wilson's lower limit for 20 of 20
    assert says(result, "errors that the sample never met")
    assert says(result, "not known how these points were chosen")


def test_examples_are_left_out(write_map, write_features, on_ground):
    taught = shapely.GeometryCollection([shapely.MultiPoint([(0.9, 0.1)]), shapely.box(10, 0, 14, 4)])
    codes = np.tile(np.arange(20) // 10, (20, 1))
    path = write_map(codes, ["forest", "water"], tags={"rskg_examples": on_ground(taught).wkt})
    reference = write_features([(0, 0), (1, 0), (2, 0), (12, 2), (14, 2)], [0, 0, 0, 1, 1])
    assert assess_map(path, reference).confusion == [[2, 0], [0, 1]]
    assert assess_map(path, reference, examples=write_features([(2, 0)], [""], "more.gpkg")).examples_left_out == 3
    with pytest.raises(InputError, match="taught with all of"):
        assess_map(path, reference, examples=reference)


def test_a_polygon_is_one_unit_however_many_pixels_it_has(write_map, write_features):
    results = []
    for scale in (1, 10):
        path = write_map(np.tile(np.arange(20 * scale) // (10 * scale), (20 * scale, 1)), ["forest", "water"])
        boxes = [shapely.box(*np.multiply((x, y, x + 2, y + 2), scale)) for x in (0, 12) for y in range(0, 20, 2)]
        labels = ["forest"] * 8 + ["water"] * 11 + ["forest"]
        results.append(assess_map(path, write_features(boxes, labels, f"{scale}.gpkg")))
    assert results[1].confusion == [[3200, 800], [400, 3600]]
    assert results[1].samples == 20
    assert results[1].overall_margin == pytest.approx(2.101 * (0.25 * (0.16 + 0.09) / 9) ** 0.5, abs=1e-4)
    assert results[1].overall_margin == pytest.approx(results[0].overall_margin)
    assert says(results[1], "not a probability sample")


def test_tiny_polygons_count_and_disputed_pixels_do_not(halves, write_features):
    shapes = [shapely.box(0, 0, 4, 1), shapely.box(3, 0, 6, 1), shapely.box(15.1, 5.1, 15.3, 5.3)]
    result = assess_map(halves, write_features(shapes, ["forest", "water", "water"]))
    assert result.confusion == [[3, 2], [0, 1]]
    assert says(result, "Left out 1 pixels where polygons of two classes overlap")


def test_polygons_that_cover_the_map_are_a_census(halves, write_features):
    result = assess_map(halves, write_features([shapely.box(0, 0, 8, 20), shapely.box(8, 0, 20, 20)], [0, 1]))
    assert (result.design, result.overall_accuracy, result.overall_margin) == ("census", 0.9, 0)
    assert column(result, "estimated_square_metres") == pytest.approx([640, 960])


def test_a_mask_is_read_through_the_legend_and_its_zero_is_unlabelled(halves, write_map, legend):
    truth = np.tile([2] * 8 + [1] * 12, (20, 1))
    truth[:5] = 0
    mask = write_map(truth, name="mask.tif")
    result = assess_map(halves, mask, legend=legend)
    assert result.confusion == [[120, 30], [0, 150]]
    assert column(result, "iou") == pytest.approx([120 / 150, 150 / 180])
    assert column(result, "margin_square_metres") == [0, 0]
    assert result.assessed_share == 0.75
    with pytest.raises(InputError, match="--legend"):
        assess_map(halves, mask)


def test_codes_from_one_are_refused_where_the_last_class_is_absent(write_map):
    path = write_map([[0, 0, 1, 1, 2]], ["road", "forest", "water"])
    with pytest.raises(InputError, match="seem to count from 1"):
        assess_map(path, write_map([[1, 1, 2, 2, 2]], name="mask.tif"))


def test_swapped_codes_earn_a_warning(halves, write_map):
    assert says(assess_map(halves, write_map(np.tile([1] * 10 + [0] * 10, (20, 1)), name="mask.tif")), "swapped")


@pytest.mark.parametrize("nodata", [None, 9])
def test_a_reference_raster_on_another_grid(halves, write_map, nodata):
    """It is in degrees, with finer pixels, and covers only the top half. Its code 0 is a class."""
    to_utm = pyproj.Transformer.from_crs(4326, 32633, always_xy=True)
    west, south = to_utm.transform(499_990, 3_999_980, direction="INVERSE")
    place = Affine(4e-6, 0, west, 0, -4e-6, south + 80 * 4e-6)
    x, _ = to_utm.transform(*place @ np.meshgrid(np.arange(200) + 0.5, np.arange(80) + 0.5))
    codes = np.where(x < 500_002, nodata or 0, x > 500_016)
    mask = write_map(codes, ["forest", "water"], "mask.tif", crs="EPSG:4326", transform=place, nodata=nodata)
    assert assess_map(halves, mask).confusion == [[70 if nodata else 80, 20], [0, 100]]


@pytest.mark.parametrize("scale", [1, 3])
def test_pictures_that_are_not_georeferenced(tmp_path, legend, scale):
    Image.fromarray(np.uint8([[1, 1, 2], [2, 2, 2]])).save(tmp_path / "map.png")
    Image.fromarray(np.uint8([[1, 2, 2], [0, 2, 2]]).repeat(scale, 0).repeat(scale, 1)).save(tmp_path / "mask.png")
    result = assess_map(tmp_path / "map.png", tmp_path / "mask.png", legend=legend)
    assert result.confusion == [[1, 1], [0, 3]]
    assert column(result, "estimated_square_metres") == [None, None]
    Image.new("L", (5, 5)).save(tmp_path / "other.png")
    with pytest.raises(InputError, match="Georeference both"):
        assess_map(tmp_path / "map.png", tmp_path / "other.png")


def test_areas_in_degrees_are_true_areas(write_map):
    codes = np.repeat([0, 1], 300)[:, None].repeat(10, axis=1)
    path = write_map(codes, ["tundra", "forest"], crs="EPSG:4326", transform=Affine(0.1, 0, 10, 0, -0.1, 80))
    boxes = [shapely.box(10, south, 11, south + 30).segmentize(0.01) for south in (50, 20)]
    true = [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(box)[0] for box in boxes]
    assert column(assess_map(path, path), "mapped_square_metres") == pytest.approx(true, rel=1e-4)


@pytest.mark.parametrize(("dtype", "codes"), [("int8", [-3, 7]), ("int32", [-5, 70_000]), ("float32", [111, 512])])
def test_codes_of_any_type(write_map, write_features, dtype, codes):
    path = write_map([[codes[0], codes[1], 99]], dtype=dtype, nodata=99)
    result = assess_map(path, write_features([(0, 0), (1, 0), (2, 0)], [*codes, codes[0]]))
    assert column(result, "code") == codes
    assert result.confusion == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "content",
    [
        "<CategoryNames><Category/><Category>water</Category><Category>forest</Category></CategoryNames>",
        """<GDALRasterAttributeTable>
        <FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>0</Usage></FieldDefn>
        <FieldDefn index="1"><Name>Colour</Name><Type>2</Type><Usage>0</Usage></FieldDefn>
        <FieldDefn index="2"><Name>Land cover</Name><Type>2</Type><Usage>0</Usage></FieldDefn>
        <Row index="0"><F>2</F><F>green</F><F>forest</F></Row><Row index="1"><F>1</F><F>blue</F><F>water</F></Row>
        </GDALRasterAttributeTable>""",
        None,
    ],
)
def test_names_from_other_programs(write_map, tmp_path, content):
    path = write_map([[0, 1, 2]])
    if content:
        xml = f'<PAMDataset><PAMRasterBand band="1">{content}</PAMRasterBand></PAMDataset>'
        (tmp_path / "map.tif.aux.xml").write_text(xml)
    else:
        fields = [np.array([1, 2]), np.array(["water", "forest"], dtype=object)]
        pyogrio.raw.write(tmp_path / "map.tif.vat.dbf", None, fields, ["Value", "ClassName"], driver="ESRI Shapefile")
    assert column(assess_map(path, path), "label") == ["water", "forest"]


def test_a_raster_that_holds_no_classes_is_refused(write_raster, halves):
    wrong = {
        "has 3 bands": np.zeros((3, 4, 4), np.uint8),
        "whole numbers": np.full((1, 4, 4), 0.5, np.float32),
        "different values": np.arange(1600, dtype=np.uint16).reshape(1, 40, 40),
    }
    for message, pixels in wrong.items():
        with pytest.raises(InputError, match=message):
            assess_map(write_raster("wrong.tif", pixels), halves)


def test_the_windows_do_not_change_the_result(write_map, write_features, monkeypatch):
    random = np.random.default_rng(0)
    path, mask = (write_map(random.integers(0, 3, (40, 50)), list("abc"), name) for name in ("map.tif", "mask.tif"))
    middles = shapely.points(random.uniform(0, 50, (30, 2)))
    shapes = [*shapely.buffer(middles[:10], 4), *middles[10:], shapely.LineString([(0, 0.5), (30, 0.5)])]
    references = (mask, write_features(shapes, random.integers(0, 3, 31)))
    whole = [assess_map(path, reference) for reference in references]
    monkeypatch.setattr(class_files, "_WINDOW_PIXELS", 150)
    for reference, expected in zip(references, whole, strict=True):
        result = assess_map(path, reference)
        assert result.confusion == expected.confusion
        assert result.overall_margin == pytest.approx(expected.overall_margin)


def test_real_masks_agree_with_scikit_learn(data):
    from sklearn.metrics import accuracy_score, jaccard_score

    paths = [data / "landcover/dubai/masks" / name for name in ("t1_001.png", "t1_002.png")]
    mapped, actual = (np.asarray(Image.open(path)) for path in paths)
    both = (mapped > 0) & (actual > 0)
    result = assess_map(*paths, legend=data / "landcover/dubai/classes.csv")
    assert result.overall_accuracy == pytest.approx(accuracy_score(actual[both], mapped[both]))
    assert result.mean_iou == pytest.approx(jaccard_score(actual[both], mapped[both], average="macro"))


def test_the_report_stands_alone_and_keeps_text_as_text(write_map, write_features, tmp_path):
    path = write_map([[0, 0, 1, 1]], ["<b>forest</b>", "water"])
    reference = write_features([(n, 0) for n in range(4)], [0, 1, 1, 1])
    for _ in range(2):
        assess_map(path, reference, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;forest" in page
    assert "<b>" not in page
    assert re.findall(r'(?:src|href)="(?!data:)', page) == []
    assert str(tmp_path) not in page
    assert page.count('fill="black"') == 1


def test_the_report_replaces_no_other_page(halves, tmp_path, rskg):
    (tmp_path / "notes.html").write_text("mine")
    assert rskg("assess", halves, "--reference", halves, "--report", tmp_path / "notes.html").status == 2
    assert (tmp_path / "notes.html").read_text() == "mine"
