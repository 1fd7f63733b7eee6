import pyshacl
import pytest
import rdflib
from rdflib.namespace import SH

import rskg_data
from rskg.kg import init_graph, validate_graph
from rskg.kg.names import local_name

SHAPE_FAULTS = {
    "OneKind": (":beach a rskg:Element .", "beach"),
    "HasIri": ("[] a rskg:Element .", "[]"),
    "WordsAreText": (':beach skos:altLabel " " .', "beach"),
    "HasDefinition": (":moon_base a rskg:SceneCategory .", "moon_base"),
    "BroaderIsEntity": (":beach skos:broader :nowhere .", "beach"),
    "InGroup": ("rel:orbits a rskg:Relation .", "orbits"),
    "HeadIsThing": (":green rel:near :sea .", "green"),
    "TailIsEntity": (":beach rel:near :nowhere .", "nowhere"),
    "DataTailIsValue": (":beach rel:color :sand .", "sand"),
    "OtherTailIsThing": (":beach rel:near :green .", "green"),
}
RULE_FAULTS = {
    "UnknownRelation": (":beach rel:naer :sea .", "beach"),
    "NoKind": (':harbr skos:altLabel "haven" .', "harbr"),
    "PartOfCycle": (":sea rel:is_part_of :beach . :beach rel:is_member_of :sea .", "beach"),
    "BroaderCycle": (":sea skos:broader :beach . :beach skos:broader :sea .", "beach"),
    "AmbiguousName": (':beach skos:altLabel "Nice Place" . :sea skos:altLabel "nice-place" .', "sea"),
    "ShadowedSynonym": (':beach skos:altLabel "sea" .', "beach"),
    "LookAlike": (":a a rskg:SceneCategory ; rel:near :sea . :b a rskg:SceneCategory ; rel:near :sea .", "b"),
    "Orphan": (":lone a rskg:Element .", "lone"),
    "SelfFact": (":sea rel:near :sea .", "sea"),
    "Contradiction": (":sea rel:in :desert . :desert rel:in :sea .", "desert"),
    "UnknownTerm": (':beach skos:defintion "sand" .', "beach"),
    "BadValue": (':bog a rskg:Element ; rskg:ndvi "green" .', "bog"),
    "SharedCode": (
        " ".join(f":{name} a rskg:Element ; skos:broader :sand ; skos:notation 7 ." for name in "ab"),
        "b",
    ),
    "UnlikeParent": (":a a rskg:Element ; rskg:ndvi 0.8 . :b a rskg:Element ; skos:broader :a ; rskg:ndvi 0 .", "b"),
}


@pytest.mark.parametrize("name", ["default", "published"])
def test_bundled_graphs_are_valid(rskg, name):
    outcome = rskg("kg", "validate", "--graph", name, "--json")
    assert (outcome.status, outcome.json["valid"]) == (0, True)


def test_the_default_graph_has_no_problem_at_all():
    assert validate_graph("default").problems == []


def test_an_entity_with_a_broader_one_is_no_orphan(append):
    assert validate_graph(append(":lone a rskg:Element ; skos:broader :sand .")).problems == []


def test_a_narrower_entity_may_take_a_synonym_as_its_name(append):
    assert validate_graph(append(":creek a rskg:Element ; skos:broader :stream .")).problems == []


def test_every_shape_has_a_fixture():
    shapes = rdflib.Graph().parse(rskg_data.SHAPES)
    assert {local_name(shape) for shape in shapes.subjects(SH.message)} == set(SHAPE_FAULTS)


@pytest.mark.parametrize("rule", SHAPE_FAULTS | RULE_FAULTS)
def test_each_rule_fails_its_fixture(append, rule):
    turtle, entity = (SHAPE_FAULTS | RULE_FAULTS)[rule]
    (problem,) = [problem for problem in validate_graph(append(turtle)).problems if problem.rule == rule]
    assert problem.entity == entity and entity in problem.message and problem.fix


@pytest.mark.parametrize(("level", "status"), [("error", 0), ("warning", 1), ("info", 1)])
def test_fail_on_sets_the_exit_status(rskg, append, level, status):
    assert rskg("kg", "validate", "--graph", append(RULE_FAULTS["Orphan"][0]), "--fail-on", level).status == status


def test_checking_samples_finds_what_pyshacl_finds_in_the_whole_graph(append):
    faults = [turtle for turtle, _ in SHAPE_FAULTS.values()]
    path = append("\n".join([*faults, ":blue rel:near :sea . :red rel:near :sea . :lake skos:broader :elsewhere ."]))
    _, report, _ = pyshacl.validate(str(path), shacl_graph=str(rskg_data.SHAPES), inference="rdfs")
    results = [
        (report.value(r, SH.sourceShape), report.value(r, SH.focusNode)) for r in report.objects(None, SH.result)
    ]
    expected = {(local_name(s), "[]" if isinstance(n, rdflib.BNode) else local_name(n)) for s, n in results}
    assert {(p.rule, p.entity) for p in validate_graph(path).problems if p.rule in SHAPE_FAULTS} == expected


def test_all_problems_are_reported_at_once(rskg, append):
    outcome = rskg("kg", "validate", "--json", "--graph", append(":beach rel:naer :sea . :lake rel:near :nowhere ."))
    assert (outcome.status, outcome.json["valid"]) == (1, False)
    assert {(p["severity"], p["entity"]) for p in outcome.json["problems"]} == {
        ("error", "beach"),
        ("error", "nowhere"),
    }


@pytest.fixture
def problems(tmp_path):
    """The problems of one rule, in a graph of the elements a, b and c and some more Turtle."""

    def problems(turtle, rule):
        init_graph(path := tmp_path / "small.ttl", empty=True)
        with path.open("a") as file:
            file.write(f":a a rskg:Element . :b a rskg:Element . :c a rskg:Element . {turtle}")
        return [problem for problem in validate_graph(path).problems if problem.rule == rule]

    return problems


OWN_RELATIONS = """
rel:feeds a rskg:Relation , owl:AsymmetricProperty . rel:fed_by a rskg:Relation ; owl:inverseOf rel:feeds .
rel:under a rskg:Relation . rel:over owl:inverseOf rel:under . rel:deep_in a rskg:Relation ; rdfs:subPropertyOf rel:in .
"""


@pytest.mark.parametrize(
    ("facts", "count"),
    [
        *((f":a rel:{r} :b . :b rel:{r} :a .", 1) for r in ("in", "contain", "have", "surrounded_by", "on", "feeds")),
        (":a rel:in :b ; rel:contain :b .", 1),
        (":a rel:surrounded_by :b ; rel:around :b .", 1),
        (":a rel:have :b ; rel:is_part_of :b .", 1),
        (":a rel:have :b ; rel:dock_at :b .", 1),
        (":a rel:feeds :b ; rel:fed_by :b .", 1),
        (":a rel:over :b ; rel:under :b .", 1),
        (":a rel:deep_in :b . :b rel:in :a .", 1),
        *((f":a rel:{r} :b . :b rel:{r} :a .", 0) for r in ("near", "next_to", "along", "meet", "connected_to")),
        (":a rel:in :b . :b rel:contain :a .", 0),
        (":a rel:surrounded_by :b . :b rel:around :a .", 0),
        (":a rel:in :b ; rel:around :b .", 0),
        (":a rel:feeds :b . :b rel:fed_by :a .", 0),
    ],
)
def test_only_facts_that_exclude_each_other_are_contradictions(problems, facts, count):
    assert len(problems(OWN_RELATIONS + facts, "Contradiction")) == count


@pytest.mark.parametrize(
    ("turtle", "meant"),
    [
        (':a skos:defintion "x" .', "skos:definition"),
        (':a skos:altlabel "x" .', "skos:altLabel"),
        (':a skos:label "x" .', "rdfs:label"),
        (":a rskg:ndiv 0.5 .", "rskg:ndvi"),
        (':a rskg:mapColour "red" .', "rskg:mapColor"),
        (":d a rskg:SceneCatagory .", "rskg:SceneCategory"),
        ("rel:near rdfs:subPropertyOf rskg:fuzyRelation .", "rskg:fuzzyRelation"),
        (":a :have :b .", "rel:have"),
        (":a :size 3 .", "rskg:size"),
        (":a <https://www.w3.org/2004/02/skos/core#broader> :b .", "<http://www.w3.org/2004/02/skos/core#broader>"),
    ],
)
def test_a_misspelt_term_gets_the_right_one(problems, turtle, meant):
    (problem,) = problems(turtle, "UnknownTerm")
    assert problem.message.endswith(f"Did you mean {meant}?")


def test_other_vocabularies_and_the_graphs_own_terms_are_not_misspelt(problems):
    turtle = ':a skos:scopeNote "x" ; <urn:x:lable> 1 ; owl:sameAs :b ; rskg:age 3 . rskg:age a owl:DatatypeProperty .'
    assert problems(turtle, "UnknownTerm") == []


def test_every_unreadable_value_is_reported(problems):
    turtle = ':a rskg:ndvi 2 ; rskg:mapColor "#12" . :b rskg:size 3 , 4 . :c rskg:size 3 , "3 m" .'
    assert [problem.entity for problem in problems(turtle, "BadValue")] == ["a", "a", "b"]


def test_one_code_may_be_used_under_two_parents(problems):
    turtle = ":a skos:notation 1 ; skos:broader :b . :b skos:notation 1 ; skos:broader :c ."
    assert problems(turtle, "SharedCode") == []
