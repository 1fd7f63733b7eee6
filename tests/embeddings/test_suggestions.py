from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from rskg.core import limits
from rskg.core.errors import InputError
from rskg.embeddings import EmbeddingSettings, GraphSpace, embed_graph, exploring, open_space, suggest
from rskg.kg import Entity, Fact, Kind, KnowledgeGraph, edit_graph, validate_graph
from rskg.kg.vocabulary import ENTITY, RELATION


@pytest.fixture(scope="module")
def space():
    return open_space("default")


def triples(suggestions):
    return [(found.head, found.relation, found.tail) for found in suggestions]


def thing(name, parent=None, definition=None, kind=Kind.SCENE):
    broader = (ENTITY + parent,) if parent else ()
    return Entity(iri=ENTITY + name, label=name.replace("_", " "), kind=kind, broader=broader, definition=definition)


def with_more(space, entities, facts=()):
    facts = [Fact(ENTITY + head, RELATION + relation, ENTITY + tail) for head, relation, tail in map(str.split, facts)]
    old = space.graph
    graph = KnowledgeGraph([*old.entities.values(), *entities], old.relations.values(), [*old.facts, *facts], "")
    return GraphSpace(graph, space.vectors)


@pytest.mark.parametrize("name", [None, "harbor", "sand"])
def test_suggestions_are_new_and_pass_validation(space, graph_file, name):
    found, before = suggest(space, name, top=40), set(validate_graph(graph_file).problems)
    with edit_graph(graph_file) as editor:
        for fact in found:
            assert name in (None, fact.head, fact.tail)
            editor.add(fact.head, fact.relation, fact.tail)
    assert len(editor.changes.added.facts) == len(found) == 40
    assert set(validate_graph(graph_file).problems) <= before


def test_the_list_is_varied_ordered_and_explained(rskg):
    found = rskg("suggest", "--top", 20, "--json").json["suggestions"]
    assert max(Counter(fact["tail"] for fact in found).values()) <= 2
    assert sum(fact["relation"] == "color" for fact in found) <= 5
    assert found == sorted(found, key=lambda fact: -fact["score"])
    assert [fact for fact in found if fact["reason"].startswith("only")] == []
    assert found[0]["reason"] in rskg("suggest").out


def test_a_definition_alone_gives_facts(space):
    edited = with_more(space, [thing("kelp_dock", definition="a quay with cranes, but no containers")])
    found = suggest(edited, "kelp dock", top=1000)
    assert set(triples(found[:2])) == {("kelp_dock", "have", "quay"), ("kelp_dock", "have", "cranes")}
    assert found[0].reason.startswith(f"the definition of kelp_dock says '{found[0].tail}'")
    assert "container" not in {end for fact in triples(found) for end in fact}


def test_what_siblings_share_is_suggested(space):
    entities = [thing("yard"), thing("gizmo", kind=Kind.ELEMENT), *(thing(name, "yard") for name in ("aa", "bb", "cc"))]
    (found,) = suggest(with_more(space, entities, ["aa have gizmo", "bb have gizmo"]), "cc", top=1)
    assert triples([found]) == [("cc", "have", "gizmo")]
    assert "stated for 2 of 2 other kind(s) of yard" in found.reason


def test_nothing_inherited_or_opposed_is_suggested(space):
    entities = [thing("yard"), thing("lot", "yard", "a yard with cranes and trees")]
    facts = ["yard have cranes", "tree in yard", "yard height low-rise", "lot distribution dense"]
    found = triples(suggest(with_more(space, entities, facts), "lot", top=1000))
    ends = {end for fact in found for end in fact}
    enclosed = {end for fact in found if space.graph.relation(fact[1]).inner_end for end in fact}
    assert ends & {"low-rise", "high-rise", "dense", "scattered"} == set()
    assert enclosed & {"cranes", "tree"} == set()
    assert "quay" in enclosed


def test_no_suggestion_closes_a_cycle_of_parts(space):
    entities = [thing("aa"), thing("bb"), thing("cc", definition="a piece of aa")]
    edited = with_more(space, entities, ["aa is_part_of bb", "bb is_part_of cc"])
    assert ("cc", "is_part_of", "aa") not in triples(suggest(edited, "cc", top=1000, relation="is_part_of"))


def test_hidden_facts_rank_far_above_the_most_frequent_tails(graph):
    hidden = graph.facts[::8]
    rest = KnowledgeGraph(graph.entities.values(), graph.relations.values(), set(graph.facts) - set(hidden), "")
    space, ours, theirs = GraphSpace(rest, embed_graph(rest, evaluate=False).vectors), [], []
    for fact in hidden:
        lineage = {entity.iri for entity in rest.lineage(rest.entities[fact.head])}
        stated = {other.tail for other in rest.facts if other.head in lineage}
        if fact.tail not in stated:
            tails = Counter(f.tail for f in rest.facts if f.relation == fact.relation and f.tail not in stated)
            theirs.append(fact.tail in dict(tails.most_common(3)))
            ours.append(graph.named(fact) in triples(suggest(space, fact.head, 3, fact.relation)))
    assert np.mean(ours) > max(0.45, 1.5 * np.mean(theirs))


def test_a_large_graph_is_read_around_the_entity(space, monkeypatch):
    whole = triples(suggest(space, "tidal flat", top=3))
    monkeypatch.setattr(exploring, "_NEAR_ENTITIES", 200)
    monkeypatch.setattr(limits, "SUGGESTION_FACTS", 500)
    assert whole[0] in triples(suggest(space, "tidal flat", top=3))
    assert suggest(with_more(space, [thing("alone")]), "alone") == []
    with pytest.raises(InputError, match="Name an entity"):
        suggest(space)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["have", "in", "is_part_of"]), st.integers(0, 5))))
def test_any_small_graph_gets_only_new_pairs(space, rows):
    entities = [thing(f"e{n}", "e0" if n == 1 else None, kind=Kind.ELEMENT if n > 2 else Kind.SCENE) for n in range(6)]
    facts = [Fact(f"{ENTITY}e{head}", RELATION + relation, f"{ENTITY}e{tail}") for head, relation, tail in rows]
    graph = KnowledgeGraph(entities, space.graph.relations.values(), facts, "")
    pairs = [frozenset((found.head, found.tail)) for found in suggest(GraphSpace(graph, space.vectors), top=50)]
    assert len(set(pairs)) == len(pairs)
    assert set(pairs) & {frozenset(graph.named(fact)[::2]) for fact in facts} == set()


def test_suggestions_recover_removed_facts(graph):
    scenes = [scene for scene in graph.of_kind(Kind.SCENE) if len(graph.facts_about(scene)) >= 4]
    removed = {scene: graph.facts_about(scene)[number % 4] for number, scene in enumerate(scenes)}
    thinned = KnowledgeGraph(
        graph.entities.values(), graph.relations.values(), set(graph.facts) - set(removed.values()), ""
    )
    space = GraphSpace(thinned, embed_graph(thinned, EmbeddingSettings(), evaluate=False).vectors)
    found = [
        graph.named(f) in [(s.head, s.relation, s.tail) for s in suggest(space, e.iri)] for e, f in removed.items()
    ]
    assert np.mean(found) > 0.2
