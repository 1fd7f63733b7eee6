import json

import pytest
from hypothesis import given, strategies as st

from rskg.classifiers.words.candidates import resolve_candidates
from rskg.classifiers.words.labels import split_labels
from rskg.classifiers.words.prompts import all_prompts
from rskg.core import InputError
from rskg.kg import Entity, Kind, KnowledgeGraph, load_graph, load_legend
from rskg.kg.categories import as_categories, parse_categories

MOON_BASE = {
    "name": "moon base",
    "synonyms": ["lunar camp"],
    "definition": "domes on grey dust",
    "facts": [["airlock", "in", "Moon Base"], ["moon base", "distribution", "scattered"]],
}


def test_labels_keep_their_spelling_and_are_read_in_the_graphs(graph):
    items = resolve_candidates(graph, " tenniscourt, Pond,,POND ,MoonBase").items
    assert [(item.label, item.names[0]) for item in items] == [
        ("tenniscourt", "tennis court"),
        ("Pond", "pond"),
        ("MoonBase", "Moon Base"),
    ]


def test_without_labels_the_candidates_are_the_scene_categories(graph):
    assert [item.iri for item in resolve_candidates(graph).items] == [e.iri for e in graph.of_kind(Kind.SCENE)]


def test_a_label_that_the_graph_lacks_is_noted_with_a_near_miss(graph):
    (note,) = resolve_candidates(graph, "beach,harbr").notes
    assert "'harbr' is not in the graph" in note and "'harbor'" in note


def test_two_labels_of_one_entity_are_read_by_their_own_words(graph):
    pond, lake = resolve_candidates(graph, "pond,lake").items
    assert pond.iri == lake.iri and not set(all_prompts([pond])) & set(all_prompts([lake]))


def test_every_part_of_a_description_reaches_the_prompts(graph):
    candidates = resolve_candidates(graph, "beach,Moon_Base", [MOON_BASE])
    assert [item.label for item in candidates.items] == ["beach", "Moon_Base"]
    text = " ".join(all_prompts(candidates.items[1:]))
    assert all(words in text for words in ("Moon Base", "lunar camp", "domes on grey dust", "airlock", "scattered"))
    assert any("'airlock' is not in the graph" in note for note in candidates.notes)


def test_a_description_extends_an_entity_only_under_its_own_name(graph):
    beach, pond = resolve_candidates(graph, None, [{"name": n, "definition": "mine"} for n in ("Beach", "pond")]).items
    assert (beach.iri, beach.definition) == (graph.entity("beach").iri, "mine") and beach.links
    assert pond.iri not in graph.entities and not pond.links


@pytest.mark.parametrize(
    ("categories", "message"),
    [
        ([{"name": "x", "facts": [["x", "neer", "sea"]]}], "no relation 'neer'"),
        ([{"name": "x", "facts": [["tree", "near", "sea"]]}], "No fact of 'x'"),
        ([{"name": "x", "facts": [["x", "sea"]]}], r"facts\.0"),
        ([{"name": "x", "defnition": "y"}], "defnition"),
        ([{"name": " - "}], "can't be empty"),
        ([{"name": "x y"}, {"name": "X_Y"}], "Two categories"),
        ([{"name": f"c{n}"} for n in range(1001)], "limit is 1,000"),
    ],
)
def test_bad_categories_name_the_cause(graph, categories, message):
    with pytest.raises(InputError, match=message):
        resolve_candidates(graph, "beach", categories)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_category_files_read_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "c.json").write_text(json.dumps({"name": "forêt", "synonyms": None}, ensure_ascii=False), encoding)
    assert [category.name for category in as_categories(tmp_path / "c.json")] == ["forêt"]


names = st.text(max_size=6) | st.sampled_from(["x", "beach", "pond", "lake", "near", "color"])
fields = {"synonyms": st.lists(names, max_size=2), "definition": names, "facts": st.lists(st.tuples(*[names] * 3))}


@given(st.lists(st.fixed_dictionaries({"name": names}, optional=fields), min_size=1, max_size=3))
def test_any_categories_resolve_or_are_refused_with_a_message(graph, categories):
    try:
        items = resolve_candidates(graph, None, parse_categories(json.dumps(categories))).items
    except InputError as error:
        assert str(error)
    else:
        assert len(items) == len(categories) and all_prompts(items)


def scene_graph(labels):
    entities = [Entity(iri=f"urn:x:{n}", label=label, kind=Kind.SCENE) for n, label in enumerate(labels)]
    return KnowledgeGraph(entities, [], [], "a test")


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("Beaches, dunes, sands", ["Beaches, dunes, sands"]),
        ("beach,beaches,dunes,sands, forest,", ["beach", "beaches,dunes,sands", "forest"]),
        ("Beaches, dunes, sea", ["Beaches, dunes", "sea"]),
        ("Beaches\ndunes", ["Beaches", "dunes"]),
        ("beach,forest", ["beach", "forest"]),
        ("forest, beach", ["forest", "beach"]),
        ('["Beaches", "dunes"]', ["Beaches", "dunes"]),
    ],
)
def test_commas_within_a_known_name_do_not_split_it(text, wanted):
    graph = scene_graph(["Beaches, dunes, sands", "Beaches, dunes", "beach", "forest", "beach, forest"])
    assert [item.label for item in resolve_candidates(graph, text).items] == wanted


def test_a_given_category_is_a_known_name(graph):
    items = resolve_candidates(graph, "harbor,Moors, heath", [{"name": "Moors, heath"}]).items
    assert [item.label for item in items] == ["harbor", "Moors, heath"]


def test_too_many_labels_are_all_counted():
    with pytest.raises(InputError, match="5,000"):
        split_labels(",".join(map(str, range(5000))), lambda name: False)


def test_a_graph_with_too_many_scenes_asks_for_labels():
    with pytest.raises(InputError, match=r"1,194 scene categories.*Give labels"):
        resolve_candidates(scene_graph([f"scene {n}" for n in range(1194)]))


@pytest.mark.parametrize("name", ["worldcover", "corine", "nlcd"])
def test_a_bundled_legend_needs_no_note(graph, name):
    assert resolve_candidates(graph, categories=load_legend(name).categories(graph)).notes == []


def test_a_graphs_own_relation_called_size_is_no_measurement(rskg, graph_file):
    rskg("kg", "define", "size", "--kind", "relation", "--group", "data", "--graph", graph_file)
    pit = {"name": "pit", "facts": [["pit", "size", "huge"], ["pit", "rskg:size", "12"]]}
    (item,) = resolve_candidates(load_graph(graph_file), categories=[pit]).items
    assert [(link.relation.name, link.other) for link in item.links] == [("size", "huge")]
    assert item.measurements == (("size", (12, 12)),)
