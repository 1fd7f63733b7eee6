"""Editing looks, codes, map colours and measurements."""

import pytest

from rskg.kg import Category, diff_graphs, edit_graph, format_graph, init_graph, load_graph
from rskg.kg.editing.category_edits import as_category, save_category


@pytest.fixture
def graph_file(tmp_path):
    init_graph(path := tmp_path / "mine.ttl", empty=True)
    with edit_graph(path) as editor:
        editor.define("forest", looks=["bare in winter"], code=31, map_color="green")
        editor.define("taiga", broader="forest")
        editor.define("green", "attribute")
        editor.add("forest", "ndvi", "0.6 to 0.9")
    return path


@pytest.fixture
def kg(rskg, graph_file):
    return lambda *arguments: rskg("kg", *arguments, "--graph", graph_file)


def measured(path, name):
    return dict(load_graph(path).entity(name).measurements)


@pytest.mark.parametrize(
    ("text", "value"), [("0.5", (0.5, 0.5)), ("-0.2", (-0.2, -0.2)), ("-.5", (-0.5, -0.5)), ("-1 to -0.1", (-1, -0.1))]
)
def test_a_measurement_replaces_the_earlier_one_and_is_removed_by_its_value(kg, graph_file, text, value):
    assert kg("add", "forest", "NDVI", text).status == 0
    assert measured(graph_file, "forest") == {"ndvi": value}
    assert kg("remove", "forest", "ndvi", text).status == 0
    assert measured(graph_file, "forest") == {}


def test_a_measurement_is_removed_without_its_value(kg):
    assert kg("remove", "forest", "ndvi").out == "- forest ndvi 0.6 to 0.9\n"


def test_an_unreadable_value_is_repaired_and_keeps_its_comment(kg, append):
    path = append(':taiga rskg:size "huge" . # from a map')
    assert kg("add", "taiga", "size", "2 km").status == 0
    assert 'rskg:size "2000" .  # from a map' in path.read_text()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (["add", "forest", "ndvi", "1.5"], "within -1 to 1"),
        (["add", "green", "size", "3"], "attribute value"),
        (["add", "forest", "size", "3", "--jsno"], "No such option"),
        (["remove", "forest", "ndvi", "0.5"], "is 0.6 to 0.9"),
        (["remove", "taiga", "ndvi"], "no ndvi of its own"),
        (["define", "forest", "--map-color", "#12"], "not a colour"),
        (["define", "forest", "--remove-look", "red"], "no look 'red'"),
        (["define", "near", "--code", "3"], "Only an entity"),
    ],
)
def test_a_bad_edit_is_explained_and_writes_nothing(kg, graph_file, edit, message):
    before = graph_file.read_bytes()
    assert message in kg(*edit).err
    assert graph_file.read_bytes() == before


def test_looks_are_added_and_dropped_and_values_replaced_and_cleared(kg, graph_file):
    looks = ["--look", "a", "--look", "b", "--remove-look", "Bare in winter"]
    kg("define", "forest", *looks, "--code", "", "--map-color", "31,120,180")
    forest = load_graph(graph_file).entity("forest")
    assert (forest.looks, forest.code, forest.map_color) == (("a", "b"), None, "#1f78b4")
    assert format_graph(graph_file, check=True)


def test_show_says_what_is_inherited(kg):
    kg("add", "taiga", "size", "500")
    lines = [" ".join(line.split()) for line in kg("show", "taiga").out.splitlines()]
    assert {"ndvi 0.6 to 0.9 (inherited from forest)", "size 500 m"} <= set(lines)


def test_a_merge_keeps_the_targets_values_and_fills_its_gaps(graph_file):
    with edit_graph(graph_file) as editor:
        editor.define("wood", looks=["red in autumn"], code=99)
        editor.add("wood", "ndvi", 0.5)
        editor.add("forest", "size", 100)
        editor.merge("forest", "wood")
    graph = load_graph(graph_file)
    wood = graph.entity("wood")
    assert (wood.looks, wood.code, wood.map_color) == (("bare in winter", "red in autumn"), "99", "#008000")
    assert graph.measurements(graph.entity("taiga")) == {"ndvi": (0.5, 0.5), "size": (100, 100)}


def test_a_renamed_entity_still_passes_its_measurements_down(kg):
    kg("rename", "forest", "wood")
    assert kg("show", "taiga", "--json").json["measurements"]["ndvi"]["stated_for"] == "wood"


def test_diff_compares_values_and_not_their_spelling(graph_file, tmp_path):
    text = graph_file.read_text().replace("0.6 to 0.9", "0.60-0.90").replace("#008000", "green")
    (other := tmp_path / "other.ttl").write_text(text.replace('"31"', '"32"'))
    added = diff_graphs(graph_file, other).added
    assert (added.words, added.facts, added.other) == ([("forest", "code", '"32"')], [], [])


def test_a_graphs_own_relation_called_size_comes_first(kg, graph_file):
    kg("define", "size", "--kind", "relation", "--group", "data")
    save_category(graph_file, Category(name="tank", facts=[("tank", "size", "10 m"), ("tank", "rskg:size", "12")]))
    tank = as_category(load_graph(graph_file), "tank")
    assert tank.facts == (("tank", "size", "10_m"), ("tank", "rskg:size", "12"))
    assert save_category(graph_file, tank, replace=True).notes == []
    assert kg("remove", "tank", "size", "10 m").status == 0
    assert measured(graph_file, "tank") == {"size": (12, 12)}
