import pyshacl
import pytest
import rdflib
from rdflib.namespace import SH

import rskg_data
from rskg.kg import validate_graph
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
}


@pytest.mark.parametrize("name", ["default", "published"])
def test_bundled_graphs_are_valid(rskg, name):
    outcome = rskg("kg", "validate", "--graph", name, "--json")
    assert (outcome.status, outcome.json["valid"]) == (0, True)


def test_the_default_graph_has_no_problem_at_all():
    assert validate_graph("default").problems == []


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
