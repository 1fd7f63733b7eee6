"""The files that a map writes, those that it must leave alone, and how a task has the rasters read."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image

from rskg.classifiers import StudentClassifier, ZeroShotClassifier
from rskg.core import InputError
from rskg.mapping import Layout, make_map, preview, tile_map

FORMATS = ["tif", "png", "csv", "geojson", "gpkg", "parquet"]
PIXELS = np.random.default_rng(0).normal([[[20]], [[110]], [[30]]], 12, (3, 64, 96)).clip(1, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def student(tiny_student):
    return StudentClassifier(tiny_student).prepare()


@pytest.fixture
def scene(write_raster):
    return write_raster("scene.tif", PIXELS)


@pytest.fixture
def parcels():
    return geopandas.GeoSeries([shapely.box(500_000, 3_999_900, 500_100, 4_000_000)], crs=32633).to_frame("geometry")


def test_a_geotiff_has_one_band_and_its_confidence_beside_it(write_raster, student, tmp_path):
    scene = write_raster("scene.tif", np.pad(PIXELS, ((0, 0), (0, 0), (0, 40))), nodata=0)
    result = make_map(scene, tmp_path / "map.tif", student, layout=Layout(32))
    assert result.files == [str(tmp_path / "map.tif"), str(tmp_path / "map.confidence.tif")]
    with rasterio.open(result.files[0]) as classes, rasterio.open(result.files[1]) as confidence:
        assert [band.name for band in classes.colorinterp] == ["palette"]
        assert (confidence.count, confidence.crs, confidence.transform) == (1, classes.crs, classes.transform)
        np.testing.assert_array_equal(confidence.read_masks(1), classes.read_masks(1))
        assert 50 < confidence.read(1, masked=True).min() <= confidence.read(1, masked=True).max() <= 100


def test_the_legend_has_only_the_real_classes(scene, student, tmp_path):
    make_map(scene, tmp_path / "map.tif", student)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert len(file.colormap(1)) == len(student.labels)
    assert [name.text for name in ElementTree.parse(tmp_path / "map.tif.aux.xml").iter("Category")] == student.labels


def test_a_folders_earlier_maps_are_not_scenes(scene, student, tmp_path):
    make_map(scene, [tmp_path / "map.tif", tmp_path / "map.png"], student)
    preview(scene, tmp_path / "look.png")
    assert list(make_map(tmp_path, [], student).renderings) == [str(scene)]


def test_a_map_is_made_again_with_an_empty_cache(rskg, scene, tiny_student, tmp_path, empty_cache):
    command = ["map", scene, "--model", tiny_student, "--preview", tmp_path / "look.png"]
    command += [f"--out={tmp_path}/map.{suffix}" for suffix in FORMATS]
    assert rskg(*command, "--tile", 32).status == 0
    shutil.rmtree(empty_cache)
    assert rskg(*command, "--tile", 48, "--labels", "forest,beach").status == 0


def test_a_deleted_map_is_made_again_beside_its_sidecars(scene, student, tmp_path):
    make_map(scene, tmp_path / "map.tif", student)
    (tmp_path / "map.tif").unlink()
    assert (
        make_map(
            scene, tmp_path / "map.tif", replace(student, predictor=replace(student.predictor, labels=list("abcd")))
        ).tiles
        == 2
    )


@pytest.mark.parametrize("name", [*(f"my.{suffix}" for suffix in FORMATS), "my.confidence.tif", "my.tif.aux.xml"])
def test_a_users_file_is_replaced_only_by_force(rskg, scene, parcels, tiny_student, tmp_path, monkeypatch, name):
    path = tmp_path / name
    writers = {
        ".tif": lambda path: shutil.copy(scene, path),
        ".png": Image.new("RGB", (8, 8)).save,
        ".csv": lambda path: path.write_text("label,count,square_metres,share\nmy forest,2,about 40,half\n"),
        ".xml": lambda path: path.write_text("<PAMDataset/>"),
        ".parquet": parcels.to_parquet,
    }
    writers.get(path.suffix, parcels.to_file)(path)
    before = path.read_bytes()
    command = ["map", scene, "--model", tiny_student, "--out", tmp_path / "my.tif" if ".tif" in name else path]
    with monkeypatch.context() as patch:
        patch.setattr(tile_map, "open_journal", lambda *_, **__: pytest.fail("The long work began."))
        outcome = rskg(*command)
    assert outcome.status == 2
    assert "--force" in outcome.err
    assert path.read_bytes() == before
    assert rskg(*command, "--force").status == 0
    assert path.read_bytes() != before


def test_a_map_with_a_users_layer_added_is_kept(scene, parcels, student, tmp_path):
    make_map(scene, tmp_path / "map.gpkg", student)
    parcels.to_file(tmp_path / "map.gpkg", layer="roads")
    with pytest.raises(InputError, match="roads"):
        make_map(scene, tmp_path / "map.gpkg", student)


def test_an_open_geopackage_is_kept_even_by_force(scene, student, tmp_path):
    make_map(scene, tmp_path / "map.gpkg", student)
    (tmp_path / "map.gpkg-wal").touch()
    with pytest.raises(InputError, match="QGIS"):
        make_map(scene, tmp_path / "map.gpkg", student, force=True)


def test_an_input_is_kept_even_by_force(rskg, scene, parcels, tmp_path):
    parcels.to_file(polygons := tmp_path / "parcels.geojson")
    (categories := tmp_path / "new.json").write_text(json.dumps([{"name": "oyster farm"}]))
    for path in (polygons, categories):
        outcome = rskg("map", scene, "--polygons", polygons, "--categories", categories, "--out", path, "--force")
        assert "is an input" in outcome.err
        with pytest.raises(InputError, match="is an input"):
            make_map(scene, path, categories=categories, layout=Layout(polygons=polygons), force=True)
    with pytest.raises(InputError, match="is an input"):
        make_map(scene.rename(tmp_path / "a.confidence.tif"), tmp_path / "a.tif", force=True)


def test_one_kind_of_output_does_not_replace_another(rskg, scene, student, tmp_path):
    make_map(scene, [tmp_path / "map.png", tmp_path / "map.tif"], student)
    assert rskg("map", scene, "--preview", tmp_path / "map.png").status == 2
    assert rskg("map", scene, "--preview", tmp_path / "map.png", "--force").status == 0
    for name in ("map.png", "map.confidence.tif"):
        with pytest.raises(InputError, match="force"):
            make_map(scene, tmp_path / name, student)
    with pytest.raises(InputError, match="both"):
        make_map(scene, [tmp_path / "new.tif", tmp_path / "new.confidence.tif"], student)


@pytest.fixture
def trained_on_bands(tiny_student, tmp_path):
    """A student that remembers five-band rasters and tiles of 64 m."""
    manifest = shutil.copytree(tiny_student, tmp_path / "student") / "manifest.json"
    content = json.loads(manifest.read_text())
    content["settings"] |= {"bands": ["5", "4", "3"], "stretch": [0, 2550], "tile": "64m"}
    manifest.write_text(json.dumps(content))
    return manifest.parent


@pytest.fixture
def five_bands(write_raster):
    return write_raster("five.tif", PIXELS[[0, 0, 2, 1, 0]].astype(np.uint16) * 10)


def test_a_student_maps_as_it_was_trained(rskg, five_bands, trained_on_bands, tmp_path):
    options = ["--model", trained_on_bands, "--preview", tmp_path / "look.png", "--out", tmp_path / "m.csv", "--json"]
    result = rskg("map", five_bands, *options).json
    assert result["tiles"] == 6
    assert result["renderings"][str(five_bands)].startswith("bands 5,4,3")
    assert result["renderings"] == make_map(five_bands, [], model=trained_on_bands).renderings


def test_the_users_layout_outweighs_the_students(five_bands, trained_on_bands):
    task = StudentClassifier(trained_on_bands).prepare()
    result = make_map(five_bands, [], task, layout=Layout(tile=256, bands="1,2,3"))
    assert result.tiles == 1
    assert result.renderings[str(five_bands)].startswith("bands 1,2,3")
    assert "2550" in result.renderings[str(five_bands)]


def test_remembered_bands_leave_an_rgb_raster_to_the_user(scene, trained_on_bands):
    task = StudentClassifier(trained_on_bands).prepare()
    rendering = make_map(scene, [], task, layout=Layout(nodata=7)).renderings[str(scene)]
    assert rendering.startswith("bands 1,2,3")
    assert rendering.endswith("nodata 7")


def test_a_prepared_task_gives_its_bands_and_names_its_vectors(five_bands, tiny_dans):
    task = ZeroShotClassifier(model=tiny_dans["siglip"]).prepare(["beach", "forest"], bands="5,4,3")
    result = make_map(five_bands, [], task, layout=Layout("auto"))
    assert result.renderings[str(five_bands)].startswith("bands 5,4,3")
    assert result.vectors == str(tiny_dans["siglip"])
