import json

import pytest
import rdflib
from hypothesis import given, strategies as st

from rskg.kg import edit_graph, import_file, init_graph, load_graph
from rskg.kg.exchange.concepts import Vocabulary
from rskg.kg.reader import ParsedGraph
from rskg.kg.sources import parse_turtle

PREFIXES = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix c: <http://example.org/cover/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix xkos: <http://rdf-vocabulary.ddialliance.org/xkos#> . @prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix obo: <http://purl.obolibrary.org/obo/> . @prefix oio: <http://www.geneontology.org/formats/oboInOwl#> .
"""
LABELS = 'c:4 skos:prefLabel "Low land" . c:41 skos:prefLabel "Wet ground" . c:412 skos:prefLabel "Peat cuttings" .\n'
OBO = "http://purl.obolibrary.org/obo/"
SYNONYM = "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym"


@pytest.fixture
def empty(tmp_path):
    init_graph(tmp_path / "empty.ttl", empty=True)
    return tmp_path / "empty.ttl"


@pytest.fixture
def bring(empty, tmp_path):
    def bring(content, name="cover.ttl", into=empty):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with edit_graph(into) as editor:
            import_file(editor, tmp_path / name)
        bring.editor = editor
        return load_graph(into)

    return bring


def hierarchy(graph):
    return {e.label: [graph.entities[iri].label for iri in e.broader] for e in graph.entities.values()}


@pytest.mark.parametrize(
    "links",
    [
        "c:412 skos:broader c:41 . c:41 skos:broader c:4 .",
        "c:4 skos:narrower c:41 . c:41 skos:narrower c:412 .",
        "c:412 skos:broaderTransitive c:41, c:4, c:412 . c:41 skos:broaderTransitive c:4 .",
        "c:4 skos:narrowerTransitive c:41, c:412 . c:412 skos:broader c:41 .",
        "c:412 rdfs:subClassOf c:41, [ a owl:Restriction ] . c:41 rdfs:subClassOf c:4, owl:Thing .",
        "c:412 owl:equivalentClass [ owl:intersectionOf ( c:41 [ a owl:Restriction ] ) ] . c:41 rdfs:subClassOf c:4 .",
        "c:412 xkos:specializes c:41 . c:4 xkos:generalizes c:41 .",
        "c:under rdfs:subPropertyOf skos:broader . c:412 c:under c:41 . c:41 c:under c:4 .",
        "c:all a skos:ConceptScheme ; skos:hasTopConcept c:4 ; skos:narrower c:4 . c:4 skos:narrower c:41 . "
        "c:412 skos:broader c:41, <http://example.org/other/77> .",
        "c:412 skos:broader c:41 . c:41 skos:broader c:old . c:old owl:deprecated true ; skos:broader c:4 .",
    ],
)
def test_a_hierarchy_is_read_whichever_way_it_is_stated(bring, links):
    graph = bring(PREFIXES + LABELS + links)
    assert hierarchy(graph) == {"Low land": [], "Wet ground": ["Low land"], "Peat cuttings": ["Wet ground"]}
    assert {entity.kind for entity in graph.entities.values()} == {"scene"}


ENVO = f"""{PREFIXES}
obo:ENVO_01 a owl:Class ; rdfs:label "wet ground" .
obo:ENVO_02 a owl:Class ; rdfs:label "peat cuttings"@en ; rdfs:subClassOf obo:ENVO_01 ;
    obo:IAO_0000115 'Long "brown" strips.' ; oio:hasExactSynonym "turbary" .
obo:ENVO_03 a owl:Class ; rdfs:label "old bog" ; owl:deprecated true .
"""
FUNCTIONAL = f"""Prefix(:=<{OBO}>)
Ontology(<{OBO}envo.owl> Import(<{OBO}bfo.owl>)
# Class: :ENVO_01 (wet ground)
Declaration(Class(:ENVO_01)) Declaration(Class(:ENVO_02)) Declaration(Class(:ENVO_03))
AnnotationAssertion(rdfs:label :ENVO_01 "wet ground"^^xsd:string)
AnnotationAssertion(rdfs:label <{OBO}ENVO_02> "peat cuttings"@en)
AnnotationAssertion(Annotation(rdfs:comment "a (b") :IAO_0000115 :ENVO_02 "Long \\"brown\\" strips.")
AnnotationAssertion(<{SYNONYM}> :ENVO_02 "turbary")
AnnotationAssertion(rdfs:label :ENVO_03 "old bog") AnnotationAssertion(owl:deprecated :ENVO_03 "true"^^xsd:boolean)
SubClassOf(:ENVO_02 :ENVO_01) SubClassOf(:ENVO_02 ObjectMinCardinality(1 :part :ENVO_01)))
"""
OWL_XML = f"""<?xml version="1.0"?>
<Ontology xmlns="http://www.w3.org/2002/07/owl#" xml:base="{OBO}envo.owl" ontologyIRI="{OBO}envo.owl">
<Prefix name="obo" IRI="{OBO}"/>
<Declaration><Class IRI="ENVO_01"/></Declaration><Declaration><Class abbreviatedIRI="obo:ENVO_03"/></Declaration>
<SubClassOf><Class IRI="{OBO}ENVO_02"/><Class abbreviatedIRI="obo:ENVO_01"/></SubClassOf>
{
    "".join(
        f"<AnnotationAssertion><AnnotationProperty {key}/><AbbreviatedIRI>obo:ENVO_0{term}</AbbreviatedIRI>"
        f"<Literal>{text}</Literal></AnnotationAssertion>"
        for term, key, text in [
            (1, 'abbreviatedIRI="rdfs:label"', "wet ground"),
            (2, 'abbreviatedIRI="rdfs:label"', "peat cuttings"),
            (2, 'abbreviatedIRI="obo:IAO_0000115"', "Long &quot;brown&quot; strips."),
            (2, f'IRI="{SYNONYM}"', "turbary"),
            (3, 'abbreviatedIRI="rdfs:label"', "old bog"),
            (3, 'abbreviatedIRI="owl:deprecated"', "true"),
        ]
    )
}</Ontology>"""
OBO_TEXT = r"""format-version: 1.2

[Term]
id: ENVO:01
name: wet ground

[Term]
id: ENVO:02
name: peat cuttings
def: "Long \"brown\" strips." [MA:ma]
synonym: "turbary" EXACT []
is_a: ENVO:01 {source="x"} ! wet ground

[Term]
id: ENVO:03
name: old bog
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""
WORDS = {"definition": {"val": 'Long "brown" strips.'}, "synonyms": [{"pred": "hasExactSynonym", "val": "turbary"}]}
NODES = [
    {"id": f"{OBO}ENVO_01", "lbl": "wet ground", "type": "CLASS"},
    {"id": f"{OBO}ENVO_02", "lbl": "peat cuttings", "type": "CLASS", "meta": WORDS},
    {"id": f"{OBO}ENVO_03", "lbl": "old bog", "type": "CLASS", "meta": {"deprecated": True}},
    {"id": f"{OBO}BFO_50", "lbl": "part of", "type": "PROPERTY"},
]
EDGES = [{"sub": f"{OBO}ENVO_02", "pred": "is_a", "obj": f"{OBO}ENVO_01"}]
ROBOT_EXPORT = """ID\tlabel\tsubClassOf [ID]\tsubClassOf [LABEL]\tSYNONYMS\tdefinition
ENVO:01\twet ground\towl:Thing\tThing
ENVO:02\tpeat cuttings\tENVO:01\twet ground|'part of' some moor\tturbary\tLong "brown" strips.
ENVO:03\tobsolete old bog
"""
ROBOT_TEMPLATE = """Ontology ID,Label,Parent class,Synonyms,Definition
ID,LABEL,SC %,A oio:hasExactSynonym,A IAO:0000115
ENVO:01,wet ground
ENVO:02,peat cuttings,ENVO:01,turbary,"Long ""brown"" strips."
"""


def saved_as(form):
    return rdflib.Graph().parse(data=ENVO).serialize(format=form)


SAVED = {
    "turtle.owl": ENVO,
    "xml.owl": saved_as("pretty-xml"),
    "xml.ttl": saved_as("xml"),
    "utf-16.rdf": saved_as("xml").replace("utf-8", "UTF-16").encode("utf-16"),
    "triples.owl": saved_as("nt"),
    "json-ld.owl": saved_as("json-ld"),
    "functional.owl": FUNCTIONAL,
    "owl-xml.owl": OWL_XML,
    "terms.obo": OBO_TEXT,
    "graphs.json": json.dumps({"graphs": [{"nodes": NODES, "edges": EDGES}]}),
    "export.tsv": ROBOT_EXPORT,
    "template.csv": ROBOT_TEMPLATE,
}


@pytest.mark.parametrize("name", SAVED)
def test_an_ontology_reads_as_protege_and_robot_save_it(bring, name):
    graph = bring(SAVED[name], name)
    assert hierarchy(graph) == {"wet ground": [], "peat cuttings": ["wet ground"]}
    peat = graph.entity("peat cuttings")
    assert (peat.code, peat.definition, peat.synonyms) == ("ENVO:02", 'Long "brown" strips.', ("turbary",))
    bring(SAVED[name], name)
    assert not bring.editor.changes


def test_axioms_that_are_left_out_are_counted(bring):
    bring(FUNCTIONAL, "envo.ofn")
    assert "left out 1 axiom(s)" in bring.editor.notes[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Prefix: : <urn:x:>\nOntology: <urn:x>\nClass: Bog", "Manchester"),
        ("Ontology(Declaration(Class(x:a)))", "prefix of 'x:a'"),
        ("Ontology(Declaration(Class(owl:a))", "never closed"),
        ('<Ontology xmlns="urn:x"><a>', "no element found"),
        ('<!DOCTYPE a [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><Ontology xmlns="urn:x">&b;</Ontology>', "XML entity"),
        ('{"graphs": [{"nodes": [1]}]}', "OBO Graphs"),
        ("format-version: 1.2\n[Term]\nname: bog", "has no id"),
    ],
)
def test_a_broken_ontology_is_refused_with_the_cause(rskg, empty, tmp_path, content, message):
    (tmp_path / "a.owl").write_text(content)
    outcome = rskg("kg", "import", tmp_path / "a.owl", "--graph", empty)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    "content",
    [
        f"{PREFIXES} <> a owl:Ontology . <#PeatBog> a owl:Class .",
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:o="http://www.w3.org/2002/07/owl#">'
        '<o:Ontology r:about=""/><o:Class r:ID="PeatBog"/></r:RDF>',
        '{"@id": "#PeatBog", "@type": "http://www.w3.org/2002/07/owl#Class"}',
    ],
)
def test_a_relative_iri_means_a_part_of_the_file_wherever_that_is(bring, empty, tmp_path, content):
    assert hierarchy(bring(content, "my cover.owl")) == {"Peat Bog": []}
    assert str(tmp_path) not in empty.read_text()


def test_words_in_other_languages_and_in_label_nodes_are_read(bring):
    graph = bring(
        PREFIXES + 'c:1 skos:topConceptOf c:all ; skos:notation "4.1"^^c:code ; skos:altLabel "mire"@en ;'
        'xl:prefLabel [ xl:literalForm "Moor"@de ], [ xl:literalForm "Bog"@en-GB ] ; skos:scopeNote "wet\\n peat" ;'
        'oio:hasRelatedSynonym "muskeg" ; oio:hasBroadSynonym "land" .'
    )
    [bog] = graph.entities.values()
    assert (bog.label, bog.code, bog.definition, bog.synonyms) == ("Bog", "4.1", "wet peat", ("mire",))
    assert bog.hidden_names == ("Moor", "muskeg")


def test_shared_names_and_cycles_do_not_stop_an_import(bring):
    graph = bring(
        PREFIXES + 'c:23 skos:prefLabel "Leys" ; skos:notation 23 . c:231 skos:prefLabel "leys" ; skos:broader c:23 .'
        'c:a skos:prefLabel "Fen" ; skos:altLabel "mire", "Leys" ; skos:broader c:b .'
        'c:b skos:prefLabel "Carr" ; skos:altLabel "mire" ; skos:broader c:a .'
    )
    assert hierarchy(graph) == {"leys": ["Leys (23)"], "Leys (23)": [], "Fen": ["Carr"], "Carr": []}
    assert graph.entity("mire").label == "Fen"
    assert "cycle: 'Carr' under 'Fen'" in bring.editor.notes[-1]


def test_what_the_default_graph_knows_of_a_name_stays(bring, graph_file, graph):
    after = bring(
        PREFIXES
        + 'c:1 skos:prefLabel "Forest" ; skos:notation "F" ; skos:definition "an ecosystem" ; skos:broader c:2 .'
        'c:2 skos:prefLabel "Biome" . c:3 skos:prefLabel "pond" ; skos:broader c:2 .'
        'c:4 skos:prefLabel "Green" ; skos:broader c:2 .',
        into=graph_file,
    )
    old, new = graph.entity("forest"), after.entity("forest")
    assert (new.definition, new.code) == (old.definition, "F")
    assert set(new.broader) == {*old.broader, after.entity("biome").iri}
    assert after.measurements(after.entity("pond")) == graph.measurements(graph.entity("pond"))
    assert after.entity("green") == graph.entity("green")


def test_a_renamed_category_is_found_again_and_the_files_triples_are_kept(bring, empty):
    bring(ENVO)
    with edit_graph(empty) as editor:
        editor.rename("peat cuttings", "cut bog")
    graph = bring(ENVO.replace("Long", "Short"))
    assert hierarchy(graph) == {"wet ground": [], "cut bog": ["wet ground"]}
    assert graph.entity("cut bog").definition == 'Short "brown" strips.'
    assert set(rdflib.Graph().parse(data=ENVO)) <= set(rdflib.Graph().parse(empty))


def test_the_users_own_definition_and_parent_outlast_another_import(bring, empty):
    bring(ENVO)
    with edit_graph(empty) as editor:
        editor.define("peat cuttings", definition="mine", broader=[editor.define("works").name, "wet ground"])
    graph = bring(ENVO.replace("subClassOf obo:ENVO_01", "subClassOf obo:ENVO_04") + 'obo:ENVO_04 rdfs:label "mire" .')
    assert graph.entity("peat cuttings").definition == "mine"
    assert hierarchy(graph)["peat cuttings"] == ["mire", "works"]


def test_terms_that_get_no_category_are_counted(bring):
    bring(ENVO + "obo:ENVO_01 rdfs:subClassOf obo:BFO_40 .")
    assert bring.editor.notes[1:] == [
        "Made no category of 1 deprecated term(s).",
        "Made no category of 1 term(s) that have no label.",
    ]


def test_the_classes_in_an_rskg_graph_are_not_categories(bring):
    graph = bring(PREFIXES + "c:Survey a owl:Class . <urn:rskg:entity:bog> a <urn:rskg:ontology:SceneCategory> .")
    assert hierarchy(graph) == {"bog": []}


def test_a_dry_run_shows_the_changes_and_writes_nothing(rskg, empty, tmp_path):
    (tmp_path / "envo.ttl").write_text(ENVO)
    before = empty.read_bytes()
    planned = rskg("kg", "import", tmp_path / "envo.ttl", "--graph", empty, "--dry-run", "--json").json
    assert empty.read_bytes() == before
    assert planned == rskg("kg", "import", tmp_path / "envo.ttl", "--graph", empty, "--json").json
    assert "+ entity peat_cuttings" in rskg("kg", "import", tmp_path / "envo.ttl", "--dry-run").out


@given(st.lists(st.integers(0, 99), min_size=1, max_size=12))
def test_a_trees_transitive_closure_gives_the_tree(draws):
    parent = {child: draw % child for child, draw in enumerate(draws, start=1)}
    lines = [f'c:{node} skos:prefLabel "n{node}" .' for node in (0, *parent)]
    for child in parent:
        above = child
        while above:
            lines.append(f"c:{child} skos:broaderTransitive c:{(above := parent[above])} .")
    concepts = Vocabulary(ParsedGraph(parse_turtle(PREFIXES + "\n".join(lines), "test"))).concepts
    assert [c.parents for c in concepts[1:]] == [[f"http://example.org/cover/{above}"] for above in parent.values()]
