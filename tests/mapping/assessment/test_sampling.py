import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, strategies as st
from rasterio import Affine

from rskg.core.errors import InputError
from rskg.mapping import assess_map, sample_map
from rskg.mapping.assessment import class_files
from rskg.mapping.assessment.draws import Stratum, read_draw, write_draw
from rskg.mapping.assessment.sampling import allocate

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
NAMES = np.array(["forest", "water", "road"])
TRUTH = np.repeat([0, 1, 2], [70, 28, 2])[None].repeat(100, axis=0)


def noisy(share, seed):
    random = np.random.default_rng(seed)
    return np.where(random.random(TRUTH.shape) < share, random.integers(0, 3, TRUTH.shape), TRUTH)


def read(path):
    return geopandas.read_file(path).astype({"row": int, "col": int})


def fill_in(path, truth=TRUTH):
    table = read(path)
    table["label"] = NAMES[truth[table["row"], table["col"]]]
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_file(path)
    return path


def test_rare_classes_get_a_floor_and_the_others_share_by_area(write_map, tmp_path, rskg):
    result = rskg("sample", write_map(TRUTH, NAMES), "--count", 400, "--out", tmp_path / "points.gpkg", "--json").json
    points = read(tmp_path / "points.gpkg")
    classes = TRUTH[points["row"], points["col"]]
    assert [item["count"] for item in result["classes"]] == [250, 100, 50]
    assert np.bincount(classes).tolist() == [250, 100, 50]
    assert (points.geometry.x == 500_001 + 2 * points["col"]).all()
    assert (points.geometry.y == 3_999_999 - 2 * points["row"]).all()
    assert points.geometry.is_unique


def test_nothing_shows_the_class_on_the_map(write_map, tmp_path):
    sample_map(write_map(TRUTH, NAMES), tmp_path / "points.gpkg", 300)
    points = read(tmp_path / "points.gpkg")
    assert list(points) == ["point", "label", "row", "col", "draw", "geometry"]
    assert points["label"].isna().all()
    assert points["draw"].str[7:].is_unique
    assert np.count_nonzero(np.diff(TRUTH[points["row"], points["col"]])) > 100


def test_the_seed_fixes_the_points_and_a_larger_sample_keeps_them(write_map, tmp_path):
    path = write_map(TRUTH, NAMES)

    def places(count, seed):
        points = read(sample_map(path, tmp_path / "points.csv", count, seed=seed).out)
        return list(zip(points["row"], points["col"], strict=True))

    assert places(60, 1) == places(60, 1)
    assert places(60, 1) != places(60, 2)
    assert set(places(60, 1)) < set(places(200, 1))


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv"])
@pytest.mark.parametrize("place", [{}, {"crs": None, "transform": None}], ids=["placed", "picture"])
def test_a_filled_in_sample_is_assessed(write_map, tmp_path, suffix, place):
    codes, out = noisy(0.3, 0), tmp_path / f"points{suffix}"
    path = write_map(codes, NAMES, **place)
    sample_map(path, out, 200)
    points, result = read(out), assess_map(path, fill_in(out))
    mapped, actual = (values[points["row"], points["col"]] for values in (codes, TRUTH))
    expected = sum(np.mean(codes == k) * np.mean(actual[mapped == k] == k) for k in range(3))
    assert (result.design, result.samples) == ("stratified", 200)
    assert result.overall_accuracy == pytest.approx(expected)


def test_a_sample_of_one_map_assesses_another(write_map, tmp_path):
    """Half of the points are on a thin road that the second map misses."""
    out = tmp_path / "points.gpkg"
    sample_map(write_map(TRUTH, NAMES), out, 600, least=200)
    result = assess_map(write_map(np.minimum(TRUTH, 1), NAMES, "second.tif"), fill_in(out))
    assert result.overall_accuracy == pytest.approx(0.98)
    assert [item.estimated_share for item in result.classes] == pytest.approx([0.70, 0.28, 0.02])


def test_intervals_cover_the_true_areas(write_map, tmp_path):
    path, out, covered = write_map(noisy(0.3, 0), NAMES), tmp_path / "points.csv", []
    for seed in range(40):
        sample_map(path, out, 300, seed=seed, force=True)
        forest, water, _ = assess_map(path, fill_in(out)).classes
        covered += [
            abs(c.estimated_square_metres - m) <= c.margin_square_metres for c, m in ((forest, 28e3), (water, 11.2e3))
        ]
    assert np.mean(covered) >= 0.88


def test_a_pixels_chance_follows_its_area_on_the_ground(write_map, tmp_path, monkeypatch):
    monkeypatch.setattr(class_files, "_WINDOW_PIXELS", 5_000)
    path = write_map(np.ones((900, 200)), crs="EPSG:4326", transform=Affine(0.1, 0, 0, 0, -0.1, 90))
    latitudes = read(sample_map(path, tmp_path / "points.gpkg", 3000).out).geometry.y
    assert (latitudes < 30).mean() == pytest.approx(0.5, abs=0.03)


def test_examples_and_gaps_are_avoided(write_map, write_features, on_ground, tmp_path):
    tags = {"rskg_examples": on_ground(shapely.GeometryCollection([shapely.box(0.2, 0.2, 1.8, 0.8)])).wkt}
    path = write_map([[0, 0, 0, 1, 1, 255]], NAMES, tags=tags, nodata=255)
    sample = sample_map(path, tmp_path / "points.gpkg", examples=write_features([(3, 0)], ["water"]))
    assert sorted(read(sample.out)["col"]) == [2, 4]
    assert sample.notes == ["The map has only 2 pixels to draw from, so all are in the sample."]


def test_labels_are_never_overwritten(write_map, tmp_path):
    path, out = write_map(TRUTH, NAMES), tmp_path / "points.gpkg"
    sample_map(path, out, 30)
    sample_map(path, out, 40)
    fill_in(out)
    with pytest.raises(InputError, match="--force"):
        sample_map(path, out, 40)
    assert read(out)["label"].notna().all()


def test_too_few_points_for_the_classes(write_map, tmp_path):
    with pytest.raises(InputError, match="Ask for at least 3"):
        sample_map(write_map(TRUTH, NAMES), tmp_path / "points.gpkg", 2)


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=12), st.integers(24, 2000))
def test_every_point_is_given_out_and_each_class_gets_two(pixels, count):
    sizes = np.array(allocate(count, pixels, pixels))
    assert sizes.sum() == min(count, sum(pixels))
    assert (sizes <= pixels).all()
    assert (sizes >= np.minimum(pixels, 2)).all()


@given(st.integers(0, 100_000), st.integers(0, 2000), st.floats(2**-10, 2**50, width=32))
def test_a_draw_is_read_as_it_was_written(point, number, area):
    assert read_draw(write_draw(point, Stratum(number, area))) == (number, area)
