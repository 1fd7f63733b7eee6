"""A map's codes and colours, with a legend and without."""

import json
from itertools import combinations

import geopandas
import numpy as np
import pytest
import rasterio
from hypothesis import given, strategies as st

from rskg.classifiers import StudentClassifier
from rskg.core import InputError
from rskg.kg import load_graph
from rskg.kg.legends import Legend, LegendClass, load_legend
from rskg.mapping import Layout, make_map
from rskg.mapping.legend_labels import describe_labels, pick_labels
from rskg.mapping.outputs.key import make_key

TABLE = """name,code,color,parent
shore,1,,
beach,11,#ffee00,shore
harbor,12,#aa00aa,shore
forest,255,#00aa00,
"""


@pytest.fixture(scope="module")
def graph():
    return load_graph()


@pytest.fixture
def legend(tmp_path):
    (tmp_path / "legend.csv").write_text(TABLE)
    return tmp_path / "legend.csv"


@pytest.fixture
def scene(write_raster):
    """Tiles of beach, forest and harbor."""
    colours = np.array([[(230, 200, 120), (20, 110, 30), (20, 40, 160)]]).transpose(2, 0, 1)
    pixels = np.random.default_rng(0).normal(colours.repeat(32, axis=1).repeat(32, axis=2), 12)
    return write_raster("scene.tif", pixels.clip(1, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("label", "strongest"), [("lake", 2), ("deep water", 2), ("forest", 1), ("old forests", 1), ("forest lake", 2)]
)
def test_colours_follow_meaning(graph, label, strongest):
    assert np.argmax(make_key(["zzz", label], graph).classes[1].colour) == strongest


def test_kinds_of_one_thing_can_be_told_apart(graph):
    key = make_key(["forest", "old forest", "young forest", "northern forest", "lake", "pond", "zzz", "yyy"], graph)
    colours = [np.array(c.colour) for c in key.with_unknown]
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 25
    assert [colour.argmax() for colour in colours[:4]] == [1] * 4


@pytest.mark.parametrize(("count", "unknown", "nodata"), [(3, 3, 255), (254, 254, 255), (255, 255, 65535)])
def test_without_a_legend_codes_count_from_0(graph, count, unknown, nodata):
    key = make_key([f"z{n}" for n in range(count)], graph)
    assert [c.code for c in key.with_unknown] == [*range(count), unknown]
    assert key.nodata == nodata


@given(st.lists(st.sampled_from([0, 1, 2, 253, 254, 255, 256, 523, 65_000]), min_size=2, unique=True))
def test_nodata_and_unknown_take_values_that_no_class_has(graph, codes):
    legend = Legend(tuple(LegendClass(f"z{code}", code) for code in codes))
    key = make_key([f"z{code}" for code in codes[1:]], graph, legend=legend)
    assert [c.code for c in key.classes] == codes[1:]
    assert len({*codes, key.unknown.code, key.nodata}) == len(codes) + 2
    assert (max(key.unknown.code, key.nodata) > 255) == (max(codes[1:]) > 255)


def test_a_legends_own_nodata_is_kept(graph):
    legend = Legend((LegendClass("lake", 1), LegendClass("unknown", 2)), nodata=0)
    key = make_key(["lake", "unknown"], graph, legend=legend)
    assert key.nodata == 0
    assert key.unknown.label not in key.labels


@pytest.mark.parametrize(
    ("labels", "picked"),
    [("", ["beach", "harbor", "forest"]), ("Forest,11", ["forest", "beach"]), ("shore,beach", ["beach", "harbor"])],
)
def test_labels_pick_from_the_legend(legend, labels, picked):
    assert pick_labels(load_legend(legend), labels) == picked


def test_a_category_describes_a_class_of_the_legend(legend, graph):
    (beach,) = describe_labels(load_legend(legend), ["beach"], [{"name": "Beach", "definition": "white sand"}], graph)
    assert (beach.name, beach.definition, beach.code) == ("beach", "white sand", "11")


def test_a_map_has_the_legends_codes(rskg, scene, legend, tiny_student, tmp_path):
    command = ["map", scene, "--legend", legend, "--model", tiny_student, "--tile", 32]
    result = rskg(*command, "--out", tmp_path / "m.tif", "--out", tmp_path / "m.gpkg", "--json").json
    assert {c["label"]: c["code"] for c in result["classes"]} == {"beach": 11, "harbor": 12, "forest": 255}
    assert [(c["label"], c["square_metres"]) for c in result["parents"]] == [("shore", 2 * 64**2)]
    with rasterio.open(tmp_path / "m.tif") as file:
        assert file.read(1)[0, ::32].tolist() == [11, 255, 12]
        assert file.nodata == 254
        assert file.colormap(1)[11] == (255, 238, 0, 255)
    assert list(geopandas.read_file(tmp_path / "m.gpkg").code) == [11, 255, 12]
    printed = rskg(*command, "--out", tmp_path / "m.csv").out
    assert printed.splitlines()[1].split() == ["shore", "1", "2", "0.82", "67%"]
    assert "rskg assess" in printed


def test_the_zero_shot_classifier_takes_a_legend(scene, legend, tiny_dans):
    result = make_map(scene, [], "shore", legend=legend, model=tiny_dans["siglip"], layout=Layout(32))
    assert {c.code for c in result.classes} == {11, 12}


def test_a_class_that_the_legend_lacks_is_refused(rskg, scene, legend, tiny_student, tiny_dans, tmp_path):
    assert "use: beach; harbor; forest" in rskg("map", scene, "--legend", legend, "--labels=desert", "--out=m.tif").err
    with pytest.raises(InputError, match="'desert' is not among"):
        make_map(scene, [], StudentClassifier(tiny_student).prepare(), legend=legend)
    with pytest.raises(InputError, match="'moor' is not among"):
        make_map(scene, [], None, json.dumps([{"name": "moor"}]), legend=legend, model=tiny_dans["siglip"])


def test_the_legend_is_never_replaced(scene, legend):
    with pytest.raises(InputError, match="is an input"):
        make_map(scene, legend, legend=legend, force=True)
