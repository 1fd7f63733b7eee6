import re
from collections import Counter

import openpyxl
import pytest
import rdflib
from hypothesis import given, strategies as st

import rskg_data
from rskg.core import InputError, UnknownNameError
from rskg.kg import Kind, load_graph, validate_graph
from rskg.kg.names import local_name, mint_iri, name_key


def test_published_counts(rskg):
    stats = rskg("kg", "stats", "--graph", "published", "--json").json
    assert (stats["entities"], stats["relations"], stats["facts"]) == (117, 26, 191)


def test_published_graph_is_the_authors_workbook(data):
    graph = load_graph("published")
    entities, relations, facts = (
        [row for row in sheet.iter_rows(values_only=True) if row[1] is not None]
        for sheet in openpyxl.load_workbook(data / "rskg" / "rskg.xlsx")
    )
    assert {entity.name for entity in graph.entities.values()} == {row[1].strip() for row in entities}
    assert {relation.name for relation in graph.relations.values()} == {row[2] for row in relations} - {"possess"}
    stated = [(head, "have" if relation == "possess" else relation, tail) for _, head, tail, relation, *_ in facts]
    assert sorted(map(graph.named, graph.facts)) == sorted(stated)
    assert {entity.name for entity in graph.of_kind(Kind.SCENE)} == {row[1] for row in entities[:70]}


def test_relations_form_the_papers_groups():
    relations = load_graph("published").relations.values()
    counts = Counter(group.rpartition(":")[2] for relation in relations for group in relation.groups)
    assert counts == {
        "relation": 26,
        "attributeRelation": 9,
        "dataRelation": 5,
        "objectRelation": 4,
        "spatialRelation": 17,
        "positionRelation": 5,
        "topologicalRelation": 8,
        "fuzzyRelation": 4,
    }


def test_every_entity_has_its_words(graph):
    scenes = rdflib.Graph().parse(rskg_data.SCENES_GRAPH)
    for entity in graph.entities.values():
        assert scenes.value(rdflib.URIRef(entity.iri), rdflib.RDFS.label), entity.name
        assert entity.synonyms and entity.definition and "\n" not in entity.definition, entity.name


def test_every_word_of_the_default_graph_finds_its_own_entity(graph):
    for entity in graph.entities.values():
        for name in (entity.name, entity.label, *entity.synonyms, *entity.hidden_names):
            assert graph.entity(name) is entity, name


@pytest.mark.parametrize("name", ["Tennis Court", "tenniscourt", "TENNIS-COURT", " tennis_court ", "tennis courts"])
def test_names_match_however_they_are_typed(graph, name):
    assert graph.entity(name).name == "tennis_court"


@given(st.text(st.characters(categories=["Lu", "Ll", "Lo"], max_codepoint=0x17F)), st.sampled_from(" _-\t"))
def test_separators_never_change_a_key(name, separator):
    assert name_key(separator.join(name)) == name_key(name) == name_key(name_key(name))


def test_numbers_keep_their_signs_and_ranges():
    assert len({name_key(name) for name in ("5", "-5", "10-20", "1020")}) == 4
    assert name_key("class-1") == name_key("Class 1")


@given(st.lists(st.integers(0, 120), min_size=1, max_size=3), st.sampled_from([" ", "_", "-", " - ", "\u2013", "\t"]))
def test_a_key_keeps_numbers_apart(numbers, separator):
    key = name_key("plot " + separator.join(map(str, numbers)))
    assert list(map(int, re.findall(r"\d+", key))) == numbers


@given(st.text("ab12 _-\u2013").filter(lambda name: name[:1].isalnum()))
def test_a_name_matches_the_iri_that_is_made_from_it(name):
    assert name_key(local_name(mint_iri("urn:x:", name))) == name_key(name)


def test_a_range_and_a_pair_of_numbers_are_two_valid_entities(append):
    path = append(":age_10-20 a rskg:Element . :age_10_20 a rskg:Element .")
    assert validate_graph(path).valid
    assert load_graph(path).entity("Age 10 20").name == "age_10_20"


def test_a_typo_gets_a_suggestion(graph):
    with pytest.raises(UnknownNameError, match="Did you mean 'harbor'"):
        graph.entity("harbr")
    assert graph.relation("possess").name == "have"


def test_init_copies_the_default_graph_and_never_overwrites(rskg, tmp_path, graph, monkeypatch):
    path = tmp_path / "new" / "graph.ttl"
    assert rskg("kg", "init", path).status == 0
    monkeypatch.setenv("RSKG_GRAPH", str(path))
    copy = load_graph()
    assert (copy.source, copy.entities, copy.facts) == (str(path), graph.entities, graph.facts)
    path.write_text("mine")
    assert rskg("kg", "init", path).status == 2
    assert path.read_text() == "mine"


def test_a_file_saved_on_windows_reads_the_same(graph_file, graph):
    graph_file.write_bytes(graph_file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_graph(graph_file).entities == graph.entities


def test_words_in_other_languages_match_but_do_not_replace_english(append):
    entity = load_graph(append(':harbor rdfs:label "港口"@zh ; skos:definition "码头"@zh .')).entity("港口")
    assert entity.label == "harbor" and entity.definition.isascii()


@pytest.mark.parametrize(
    ("turtle", "message"),
    [
        (":beach rel:near", r"not valid Turtle.*line \d+"),
        (":beach rel:naer :sea .", "relation 'naer', which is not defined"),
        (":beach rel:near :harbr .", "'harbr', which is not defined as an entity. Did you mean 'harbor'"),
    ],
)
def test_a_broken_graph_is_refused(append, turtle, message):
    with pytest.raises(InputError, match=message):
        load_graph(append(turtle))


def test_scene_categories_are_fully_described(graph):
    scenes = graph.of_kind(Kind.SCENE)
    parents = {parent for scene in scenes for parent in scene.broader}
    assert len(scenes) >= 150 and len(graph.facts) >= 1500
    assert [s.name for s in scenes if len(graph.facts_about(s)) < 4 or not (s.broader or s.iri in parents)] == []


PUBLIC_CLASSES = {
    "RESISC45": "baseball_diamond chaparral circular_farmland ground_track_field island meadow medium_residential "
    "rectangular_farmland runway sea_ice snowberg stadium terrace thermal_power_station wetland",
    "PatternNet": "christmas_tree_farm closed_road coastal_mansion ferry_terminal nursing_home oil_gas_field "
    "parking_space runway runway_marking shipping_yard solar_panel transformer_station wastewater_treatment_plant",
    "RSI-CB": "airport_runway artificial_grassland avenue city_building coastline container crossroads dry_farm "
    "green_farmland highway hirst marina residents river river_protection_forest sandbeach sapling sparse_forest "
    "storage_room stream town",
    "MLRSNet": "bareland dense_residential_area eroded_farmland farmland harbor&port parkway sparse_residential_area "
    "transmission_tower vegetable_greenhouse wind_turbine",
    "EuroSAT": "AnnualCrop Forest HerbaceousVegetation Highway Industrial Pasture "
    "PermanentCrop Residential River SeaLake",
}


@pytest.mark.parametrize("name", PUBLIC_CLASSES)
def test_the_classes_of_public_sets_are_distinct_entities(graph, name):
    classes = PUBLIC_CLASSES[name].split()
    assert len({graph.entity(label).iri for label in classes}) == len(classes)
