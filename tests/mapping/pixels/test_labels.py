"""The ways to say what the classes are, and the models that read them."""

import numpy as np
import pytest

from rskg.kg.legends import load_legend


def test_one_label_leaves_the_rest_unknown(scene, mapped, tiny_siglip):
    found = mapped(scene, "forest", encoder=tiny_siglip)
    assert {item.label for item in found.result.classes} <= {"forest", "unknown"}
    assert found.result.none_of_these == (found.classes == 1).sum()


def test_no_labels_are_the_graphs_scenes(scene, mapped, tiny):
    found = mapped(scene, None, **tiny)
    assert {"forest", "harbor", "airport"} <= {item.label for item in found.result.classes}
    assert found.result.tiles == found.classes.size


def test_a_legend_gives_the_pixel_values(scene, truth, ground, mapped, tiny, tmp_path):
    (legend := tmp_path / "legend.csv").write_text("name,code\nbeach,10\ndesert,20\nforest,300\nharbor,40\n")
    found = mapped(scene, None, legend=legend, **tiny)
    np.testing.assert_array_equal(
        found.classes, np.array([10, 20, 300, 40])[mapped(scene, ground.names, **tiny).classes]
    )


def test_corine_gives_its_own_codes(scene, mapped, tiny_siglip):
    found = mapped(scene, None, legend="corine", encoder=tiny_siglip)
    codes = {item.code for item in load_legend("corine").classes if item.code > 100}
    assert set(np.unique(found.classes)) <= codes | {max(codes) + 1}
    assert sum(item.count for item in found.result.classes) == found.classes.size


@pytest.mark.parametrize("name", ["siglip", "clip", "dinov2"])
def test_any_encoder_serves(scene, truth, ground, mapped, draw, tiny_encoders, tiny_dans, name):
    options = {"model": tiny_dans[name]} if name in tiny_dans else {"encoder": tiny_encoders[name]}
    assert mapped(scene, ground.names, examples=draw(ground.clicks(truth, 5)), **options).agreement(truth) > 0.85


@pytest.mark.parametrize("name", ["siglip", "timm"])
def test_any_encoder_gives_the_detail(scene, truth, ground, mapped, draw, tiny_encoders, monkeypatch, name):
    monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(tiny_encoders[name]))
    assert mapped(scene, examples=draw(ground.clicks(truth, 5))).agreement(truth) > 0.85


def test_example_images_teach_names_that_mean_nothing(write_raster, ground, mapped, scenes, tiny_siglip, tmp_path):
    """The scene is bright, so that toning leaves it as the images are."""
    for name in ("beach", "desert"):
        (tmp_path / "images").mkdir(exist_ok=True)
        (tmp_path / "images" / name[::-1]).symlink_to(scenes / name)
    truth = np.tile(np.arange(1_024) // 512, (256, 1))
    raster = write_raster("in.tif", ground.picture(truth))
    found = mapped(raster, "hcaeb,tresed", examples=tmp_path / "images", encoder=tiny_siglip)
    assert found.agreement(truth) > 0.9


def test_the_command_maps_pixels_unless_it_is_asked_for_tiles(rskg, scene, truth, tiny_dans, tmp_path):
    command = ["map", scene, "--labels", "beach,forest", "--model", tiny_dans["siglip"], "--out", tmp_path / "m.tif"]
    assert f"Labelled {truth.size:,} pixels" in rskg(*command).out
    assert rskg(*command, "--tile", "auto", "--json").json["unit"] == "tiles"
    assert rskg(*command, "--stride", 32, "--json").json["unit"] == "tiles"
