import csv
import io
import socket
from itertools import pairwise
from xml.etree import ElementTree

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given, strategies as st
from PIL import Image
from rdflib.query import Result

from rskg.core import InputError, limits
from rskg.kg import SparqlEngine, load_graph, neighbourhood, shortest_path
from rskg.kg.sparql.results import TABLE_TYPES, serialise


@pytest.fixture(scope="module")
def engine():
    return SparqlEngine("published")


@pytest.mark.parametrize(
    "sparql",
    [
        "SELECT ?s ?l WHERE { ?s a rskg:SceneCategory ; rel:color :blue . OPTIONAL { ?s rdfs:label ?l } }",
        "SELECT ?p (COUNT(*) AS ?n) { ?s ?p ?o . ?p rdfs:subPropertyOf+ rskg:spatialRelation } GROUP BY ?p",
        'SELECT ?service { ?service rel:color :red FILTER (STR(?service) != "from a SERVICE") } # from here',
    ],
)
def test_json_results_agree_with_rdflib(rskg, graph_file, sparql):
    ours = Result.parse(io.StringIO(rskg("kg", "query", sparql, "--graph", graph_file, "--json").out), format="json")
    assert sorted(ours) == sorted(rdflib.Graph().parse(graph_file).query(sparql)) != []


def test_tables_csv_ask_and_construct(rskg, engine):
    sparql = 'SELECT ?s ?f { ?s rel:width ?o BIND ("=1+1" AS ?f) }'
    assert engine.query(sparql).to_table() == [["s", "f"], [":freeway", "=1+1"]]
    assert rskg("kg", "query", sparql, "--graph", "published", "--csv").out == "s,f\nurn:rskg:entity:freeway,'=1+1\n"
    assert engine.query("ASK { :ship rel:dock_at :harbor }").boolean is True
    assert engine.query("CONSTRUCT WHERE { ?s rel:width ?o }").to_table()[1][:2] == [":freeway", "rel:width"]


TEXTS = st.text(st.sampled_from("+=-@' \",\t\r\n\\<&a4é湖\u2028"))


@pytest.mark.parametrize("media_type", TABLE_TYPES)
@given(text=TEXTS)
def test_results_are_what_oxigraph_itself_writes(engine, media_type, text):
    terms = f"{ox.Literal(text)} {ox.Literal(text, language='en')} 1.50 true <urn:x:a> UNDEF"
    nested = "<<( <urn:x:a> <urn:x:b> <<( <urn:x:a> <urn:x:b> 1 )>> )>>"
    sparql = f"SELECT ?x ?unbound {{ VALUES ?x {{ {terms} {nested} }} }}"
    expected = ox.Store().query(sparql).serialize(format=TABLE_TYPES[media_type])
    assert serialise(engine.query(sparql), media_type) == (media_type, expected)


@given(TEXTS)
def test_the_protocols_csv_keeps_text_as_it_is(engine, text):
    _, content = serialise(engine.query(f"SELECT ({ox.Literal(text)} AS ?x) (1 AS ?n) {{}}"), "text/csv")
    assert list(csv.reader(io.StringIO(content.decode(), newline=""))) == [["x", "n"], [text, "1"]]


def test_no_query_reaches_a_server_or_a_file(engine, graph_file):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for sparql in (
            f"ASK {{ SERVICE <{url}> {{ ?s ?p ?o }} }}",
            f"PREFIX : <{url}> ASK {{ FILTER EXISTS {{ sErViCe SILENT:x {{ ?s ?p ?o }} }} }}",
            f"PREFIX : <{url}> ASK {{ service:x {{ ?s ?p ?o }} }}",
            f"ASK {{ \\u0053ERVICE <{url}> {{ ?s ?p ?o }} }}",
            f"SELECT * FROM <{graph_file.as_uri()}> {{ ?s ?p ?o }}",
            f"LOAD <{url}>",
            "INSERT DATA { :a :b :c }",
        ):
            with pytest.raises(InputError):
                engine.query(sparql)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_deepest_query_allowed_does_not_crash_and_larger_ones_are_refused(engine, monkeypatch):
    depth = limits.QUERY_OPERATORS - 2
    assert engine.query(f"ASK {{ FILTER ({'(' * depth}true{')' * depth}) }}").boolean
    with pytest.raises(InputError, match="brackets"):
        engine.query("ASK " + "{" * 50_000)
    monkeypatch.setattr(limits, "QUERY_ROWS", 10)
    with pytest.raises(InputError, match="LIMIT"):
        engine.query("SELECT * { ?s ?p ?o }")


def test_paths_and_neighbourhoods(rskg, append):
    graph = load_graph("published")
    path = [graph.named(fact) for fact in shortest_path(graph, "landing stage", "sea")]
    assert len(path) == 3 and all({a[0], a[2]} & {b[0], b[2]} for a, b in pairwise(path))
    assert {e.name for e in neighbourhood(graph, "harbor").entities.values()} == {
        "harbor",
        "ship",
        "water",
        "landing_stage",
    }
    outcome = rskg("kg", "path", "sea", "lone", "--json", "--graph", append(":lone a rskg:Element ."))
    assert (outcome.status, outcome.json) == (1, {"path": None})


def test_drawings_show_names_as_text(rskg, append, tmp_path):
    path = append(':x a rskg:Element ; rdfs:label "<b>$1$ 湖</b>" ; rel:near :beach .')
    assert rskg("kg", "draw", "x", "--out", tmp_path / "a.svg", "--graph", path).status == 0
    assert {"<b>$1$ 湖</b>", "beach", "near", "scene", "element"} <= set(
        ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    )
    rskg("kg", "draw", "--out", tmp_path / "all.png", "--graph", "published")
    with Image.open(tmp_path / "all.png") as image:
        assert image.width > 1000
