"""Points, lines and polygons that teach a map, and the model that is saved from them."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from rasterio import Affine

from rskg.core import InputError, ModelError
from rskg.mapping import Layout
from rskg.mapping.pixels import encoding

# The examples lie far from the borders, and a random encoder blurs those.
MOSTLY = 0.85
CORNERS = [(8, 8), (72, 8), (8, 56), (72, 56)]
SHAPES = {
    "points": lambda x, y: shapely.MultiPoint([(x + step, y + step) for step in (0.5, 8.5, 16.5, 24.5)]),
    "lines": lambda x, y: shapely.LineString([(x, y), (x + 25, y + 25)]),
    "polygons": lambda x, y: shapely.box(x, y, x + 25, y + 25),
    "bow ties": lambda x, y: shapely.Polygon([(x, y), (x + 25, y + 25), (x + 25, y), (x, y + 25)]),
    "slivers": lambda x, y: shapely.MultiPolygon(
        [shapely.box(x + n, y + n, x + n + 0.1, y + n + 0.1) for n in (0, 9, 24)]
    ),
}


def in_corners(labels, shape="polygons"):
    return [(label, SHAPES[shape](*corner)) for label, corner in zip(labels, CORNERS, strict=True) if label]


@pytest.fixture
def backwards(ground, draw):
    """Examples that contradict the words, so that only they can make the map right."""
    return draw(in_corners(ground.names[::-1]))


@pytest.mark.parametrize("shape", SHAPES)
def test_examples_outweigh_the_words(scene, truth, ground, mapped, draw, shape):
    assert mapped(scene, examples=draw(in_corners(ground.names[::-1], shape))).agreement(3 - truth) > MOSTLY


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([3, 2, 1, 0], {}),
        (["Harbour", " WOODS", "DESERT", "beach"], {}),
        (["harbor", "forest", "desert", "beach"], {"crs": 4326}),
        (["harbor", "forest", "desert", "beach"], {"field": "kind"}),
    ],
    ids=["codes", "synonyms", "degrees", "another field"],
)
def test_examples_may_be_written_in_many_ways(scene, truth, mapped, draw, labels, options):
    examples = draw(in_corners(list(map(str, labels))), **options)
    assert mapped(scene, examples=examples, label_field=options.get("field")).agreement(3 - truth) > MOSTLY


@pytest.mark.parametrize("limits", [(10**6, 10**7), (0, 0)], ids=["stride 1", "stride 4"])
def test_every_clicked_point_gets_its_class(scene, truth, ground, mapped, draw, monkeypatch, limits):
    """Also the lone clicks that go against the words and against all other examples."""
    monkeypatch.setattr(encoding, "_STRIDES_UP_TO", limits)
    clicks = [*ground.clicks(truth, 10), ("harbor", shapely.Point(21.5, 18.5)), ("beach", shapely.Point(90.5, 70.5))]
    classes = mapped(scene, examples=draw(clicks)).classes
    assert [ground.names[classes[int(point.y), int(point.x)]] for _, point in clicks] == [name for name, _ in clicks]


def test_a_class_without_examples_keeps_its_ground(scene, truth, mapped, draw):
    found = mapped(scene, examples=draw(in_corners(["beach", None, None, None])))
    assert found.agreement(truth) >= mapped(scene).agreement(truth) - 0.01


@pytest.mark.parametrize("label", ["Unknown", "UNKNOWN"])
def test_ground_can_be_marked_as_unknown(scene, truth, mapped, draw, label):
    found = mapped(scene, examples=draw(in_corners(["beach", "desert", "forest", label])))
    assert found.agreement(truth + (truth == 3)) > MOSTLY
    assert found.result.none_of_these == (found.classes == 4).sum()


def test_contradictory_examples_lower_the_confidence(scene, truth, ground, mapped, draw):
    found = mapped(scene, examples=draw(in_corners(ground.names) + in_corners(["desert", None, None, None])))
    assert found.agreement(np.where(truth > 0, truth, -1)) > MOSTLY
    assert found.percents[truth == 0].mean() < found.percents[truth == 3].mean() - 15


def test_examples_alone_give_the_labels(scene, truth, mapped, draw, tiny_siglip):
    examples = draw(in_corners(["d", "c", "b", "a"]) + in_corners(["D", None, None, None], "lines"))
    assert mapped(scene, None, examples=examples, encoder=tiny_siglip).agreement(3 - truth) > MOSTLY


def test_examples_outside_or_on_gaps_are_left_out(write_raster, truth, ground, mapped, draw):
    pixels = ground.picture(truth)
    pixels[:, :4] = 0
    raster = write_raster("in.tif", pixels, nodata=0)
    strays = [("harbor", shapely.Point(-50, 9)), ("harbor", shapely.box(-9, 9, 0, 40)), ("harbor", shapely.Point(9, 2))]
    found = mapped(raster, examples=draw(in_corners(ground.names) + strays))
    assert "2 example(s) that lie outside the raster" in found.notes
    assert "1 example pixel(s) that have no data" in found.notes
    assert found.agreement(np.where(pixels[0] > 0, truth, -1)) > MOSTLY
    with pytest.raises(InputError, match="coordinate system"):
        mapped(raster, examples=draw(strays[:2]))
    with pytest.raises(InputError, match="no data"):
        mapped(raster, examples=draw(strays[2:]))
    with pytest.raises(InputError, match="No pixel"):
        mapped(write_raster("empty.tif", 0 * pixels, nodata=0), examples=draw(strays[2:]))


def test_mistakes_with_examples_are_refused(scene, mapped, draw, backwards, tiny_siglip, tmp_path):
    with pytest.raises(InputError, match=r"'quarry'.*beach \(0\)"):
        mapped(scene, examples=draw(in_corners(["quarry", "beach", None, None])))
    with pytest.raises(InputError, match="--legend"):
        mapped(scene, None, examples=draw(in_corners(list("1234"))), encoder=tiny_siglip)
    with pytest.raises(InputError, match="maps of pixels"):
        mapped(scene, examples=backwards, layout=Layout(32))
    with pytest.raises(InputError, match="--examples"):
        mapped(scene, save_model=tmp_path / "model")


@pytest.fixture
def model(scene, mapped, backwards, tmp_path):
    mapped(scene, examples=backwards, save_model=tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def again(mapped, model, tiny_siglip):
    return lambda raster, labels=None, **options: mapped(raster, labels, model=model, encoder=tiny_siglip, **options)


def test_a_saved_model_gives_the_map_of_its_examples(scene, ground, mapped, again, backwards, tiny_siglip):
    taught = mapped(scene, ground.names, examples=backwards, encoder=tiny_siglip)
    assert again(scene).agreement(taught.classes) > 0.999


@pytest.mark.parametrize("change", ["size", "bands"])
def test_a_saved_model_maps_another_scene(write_raster, ground, again, change):
    truth = ground.quarters(140, 75)[::-1] if change == "size" else ground.quarters()
    pixels = ground.picture(truth)
    if change == "bands":
        raster = write_raster("next.tif", pixels[[0, 1, 2, 1]], descriptions=["red", "green", "blue", "nir"])
    else:
        raster = write_raster("next.tif", pixels)
    assert again(raster).agreement(3 - truth) > MOSTLY


def test_a_saved_model_is_extended_in_place(scene, draw, model, again, monkeypatch):
    def taught():
        return json.loads((model / "manifest.json").read_text())["training_data"]["example_pixels"]

    before = taught()
    monkeypatch.chdir(model.parent)
    again(scene, examples=draw(in_corners(["harbor", None, None, None], "points")), save_model="model")
    assert taught() == before | {"harbor": before["harbor"] + 4}


def test_saving_in_place_loses_no_example(scene, model, again):
    before = (model / "manifest.json").read_bytes()
    with pytest.raises(InputError, match="would lose"):
        again(scene, "beach,forest", save_model=model)
    assert (model / "manifest.json").read_bytes() == before


def test_examples_of_another_scale_are_left_out(write_raster, ground, truth, again):
    raster = write_raster("coarse.tif", ground.picture(truth), transform=Affine(30, 0, 5e5, 0, -30, 4e6))
    assert "taught on pixels of 2 m, and these are 30 m" in again(raster).notes


@pytest.mark.parametrize("codes", ["1234", "1233"])
def test_codes_that_count_from_one_are_refused(scene, mapped, draw, codes):
    with pytest.raises(InputError, match="count from 1"):
        mapped(scene, examples=draw(in_corners(list(codes))))


def test_a_model_on_the_ground_of_its_examples_says_how_to_assess_it(scene, again):
    assert "give 'rskg assess' their file" in again(scene).notes


def test_a_saved_model_needs_its_detail_encoder(scene, again, tiny_encoders, monkeypatch):
    monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(tiny_encoders["siglip"]))
    with pytest.raises(ModelError, match="RSKG_DETAIL_ENCODER"):
        again(scene)


def test_a_saved_model_keeps_its_legend_and_bands(rskg, write_raster, ground, truth, draw, tiny_encoders, tmp_path):
    (legend := tmp_path / "legend.csv").write_text("name,code,definition\nzorp,10,pale\nblick,20,red\nforest,30,\n")
    raster = write_raster("five.tif", ground.picture(truth)[[0, 0, 2, 1, 0]])
    command = ["map", raster, "--encoder", tiny_encoders["siglip"], "--out", tmp_path / "m.tif", "--json"]
    teaching = ["--examples", draw(in_corners(["10", "20", "30", "30"])), "--legend", legend, "--bands", "5,4,3"]
    first = rskg(*command, *teaching, "--save-model", tmp_path / "model").json
    second = rskg(*command, "--model", tmp_path / "model", "--preview", tmp_path / "look.png").json
    assert [(c["label"], c["code"]) for c in second["classes"]] == [(c["label"], c["code"]) for c in first["classes"]]
    assert second["renderings"] == first["renderings"]
    assert np.asarray(Image.open(tmp_path / "look.png"))[40:90, 10:60].mean(axis=(0, 1)).argmax() == 0
    picked = rskg(*command, "--model", tmp_path / "model", "--labels", "forest,10").json
    assert {c["code"] for c in picked["classes"]} - {31} == {10, 30}
