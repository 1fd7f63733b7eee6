"""Reading and validating only what changed gives what reading and validating the whole file gives."""

from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st

from rskg.core import InputError
from rskg.kg import Severity, SparqlEngine, diff_graphs, edit_graph, init_graph
from rskg.kg.editing.saving import OpenGraph
from rskg.kg.reader import ParsedGraph, parse_graph
from rskg.kg.sources import parse_turtle
from rskg.kg.turtle.blank_nodes import canonical
from rskg.kg.turtle.document import Document
from rskg.kg.validation.rules import find_problems, new_problems

names = st.sampled_from("abcde")
relations = st.sampled_from(["in", "have", "is_part_of", "color", "near"])
kinds = st.sampled_from(["SceneCategory", "Element", "AttributeValue"])
statements = st.one_of(
    st.builds(":{} a rskg:{} .".format, names, kinds),
    st.builds(":{} rel:{} :{} .".format, names, relations, names),
    st.builds(":{} rel:{} :{} . # why".format, names, relations, names),
    st.builds(":{} skos:broader :{} ; skos:notation 1 .".format, names, names),
    st.builds(':{} skos:altLabel "{}" .'.format, names, st.sampled_from("abx")),
    st.builds(":{} rskg:{} {} .".format, names, st.sampled_from(["ndvi", "ndiv"]), st.integers(0, 2)),
    st.builds(":{} <urn:x:at> [ <urn:x:near> :{} ] .".format, names, names),
    st.sampled_from(["rel:near a rskg:PartOf .", "@prefix : <urn:other:> .", "[] a rskg:Element ."]),
)
edits = st.one_of(
    st.tuples(st.just("define"), names, st.sampled_from(["scene", "element"])),
    st.tuples(st.sampled_from(["add", "remove"]), names, relations, names),
    st.tuples(st.just("add"), names, st.just("size"), st.integers(1, 2)),
    st.tuples(st.just("remove"), names),
    st.tuples(st.sampled_from(["merge", "rename"]), names, names | st.just("f")),
)


@st.composite
def versions(draw):
    """The bodies of a file, each of which lacks or adds a few statements."""
    lines = [f":{name} a rskg:SceneCategory ." for name in "abcd"] + draw(st.lists(statements, max_size=8))
    found = ["\n".join(lines)]
    for _ in range(2):
        for _ in range(draw(st.integers(0, 2))):
            lines.pop(draw(st.integers(0, len(lines) - 1)))
        for line in draw(st.lists(statements, max_size=2)):
            lines.insert(draw(st.integers(0, len(lines))), line)
        found.append("\n".join(lines))
    return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("open")


@pytest.fixture(scope="module")
def head(folder):
    init_graph(folder / "empty.ttl", empty=True)
    return (folder / "empty.ttl").read_text()


def content(parsed):
    graph = parsed.graph
    return (
        list(graph.entities.values()),
        graph.relations,
        graph.facts,
        [graph.facts_about(entity) for entity in graph.entities.values()],
        [sorted(graph.entity_names.bearers(name)) for name in "abcdefx"],
        set(parsed.broken_facts),
        set(parsed.bad_values),
        canonical(parsed.triples),
    )


@given(bodies=versions())
def test_a_changed_file_reads_as_it_does_afresh(head, bodies):
    document = Document(head + bodies[0], "")
    parsed = ParsedGraph(document.triples())
    for body in bodies[1:]:
        parsed = parsed.edited(*document.read(head + body))
        assert content(parsed) == content(ParsedGraph(parse_turtle(head + body, "")))
        assert document.turtle() == head + body


@settings(max_examples=40)
@given(bodies=versions())
def test_a_changes_problems_are_those_that_whole_validation_adds(head, bodies):
    document = Document(head + bodies[0], "")
    before = ParsedGraph(document.triples())
    gone, new = document.read(head + bodies[1])
    after = before.edited(gone, new)
    old = {problem.identity for problem in find_problems(before)}
    expected = [p for p in find_problems(after) if p.identity not in old and p.severity != Severity.INFO]
    assert new_problems(before, after, set(gone) ^ set(new)) == expected


@given(bodies=versions())
def test_queries_follow_a_changed_file(folder, head, bodies):
    (path := folder / "queried.ttl").write_text(head + bodies[0])
    engine = SparqlEngine(path)
    query = "SELECT ?s ?p ?o (COUNT(*) AS ?n) { { ?s ?p ?o FILTER(!isBlank(?s) && !isBlank(?o)) } UNION { ?x ?p ?y } }"
    query += " GROUP BY ?s ?p ?o"
    for body in bodies[1:]:
        path.write_text(head + body)
        engine.reload()
        assert set(engine.query(query).rows) == set(SparqlEngine(path).query(query).rows)


@settings(max_examples=15)
@given(bodies=versions(), steps=st.lists(edits, min_size=1, max_size=5))
def test_edits_of_an_open_graph_write_what_separate_edits_do(folder, head, bodies, steps):
    one, other = folder / "open.ttl", folder / "closed.ttl"
    for path in (one, other):
        path.write_text(head + bodies[0])
    opened = OpenGraph(one)
    for action, *arguments in steps:
        for editing in (opened.edit(), edit_graph(other)):
            with suppress(InputError), editing as editor:
                getattr(editor, action)(*arguments)
        assert one.read_text() == other.read_text()


@given(steps=st.lists(edits, max_size=8))
def test_edits_in_one_block_each_see_those_before(folder, head, steps):
    body = "".join(f":{n} a rskg:Element ; rel:near :g .\n" for n in "abcd")
    body += ":g a rskg:Element ; skos:broader :a , :b ."
    (path := folder / "block.ttl").write_text(head + body)
    with suppress(InputError), edit_graph(path, dry_run=True) as editor:
        for action, *arguments in steps:
            with suppress(InputError):
                getattr(editor, action)(*arguments)
        seen = [editor.entities.at(iri) for iri in map("urn:rskg:entity:{}".format, "abcdefg")]
        bearers = [sorted(editor.entities.bearers(name)) for name in "abcdef"]
        editor.reindex()
        assert bearers == [sorted(editor.entities.bearers(name)) for name in "abcdef"]
        for entity in filter(None, seen):
            read = editor.entities.get(entity.iri)
            assert (entity.kind, entity.broader, entity.measurements) == (read.kind, read.broader, read.measurements)


def test_a_refused_edit_and_a_broken_file_leave_no_trace(graph_file):
    opened, text = OpenGraph(graph_file), graph_file.read_text()
    with pytest.raises(InputError, match="would be invalid"), opened.edit() as editor:
        editor.add("beach", "color", "sand")
    graph_file.write_text(text + ':beach skos:altLabel "never closed .')
    with pytest.raises(InputError, match="not valid Turtle"):
        opened.load()
    graph_file.write_text(text)
    with opened.edit() as editor:
        editor.define("moon base")
    assert diff_graphs("default", graph_file).added.facts == []
    assert opened.load().facts == parse_graph(graph_file).graph.facts
