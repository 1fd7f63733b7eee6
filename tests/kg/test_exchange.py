import json
import socket

import networkx as nx
import openpyxl
import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given, strategies as st
from rdflib.compare import isomorphic

from rskg.core import InputError
from rskg.core.notes import NoteKind
from rskg.kg import diff_graphs, edit_graph, export_graph, import_file, init_graph, load_graph
from rskg.kg.editing.additions import Text
from rskg.kg.exchange.cells import join_entities, join_looks, split_entities, split_looks
from rskg.kg.turtle.blank_nodes import canonical

CLEAN = "head,relation,tail\nairlock,in,moon base\nmoon base,color,dusty\nship,dock_at,harbor\n"


@pytest.fixture
def empty(tmp_path):
    init_graph(tmp_path / "empty.ttl", empty=True)
    return tmp_path / "empty.ttl"


@pytest.fixture
def bring(rskg, graph_file, tmp_path):
    def bring(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return rskg("kg", "import", tmp_path / name, "--graph", graph_file, "--json")

    return bring


@pytest.mark.parametrize(("suffix", "form"), [("ttl", "turtle"), ("nt", "nt"), ("jsonld", "json-ld"), ("rdf", "xml")])
def test_rdf_exports_are_whole_and_import_once(rskg, append, empty, tmp_path, suffix, form):
    source = append(
        ':beach <http://example.org/at> [ <http://example.org/lat> 39.90123456789 ] ; rdfs:label "海滩"@zh .'
    )
    out = tmp_path / f"out.{suffix}"
    export_graph(source, out)
    assert isomorphic(rdflib.Graph().parse(out, format=form), rdflib.Graph().parse(source))
    assert rskg("kg", "import", out, "--graph", empty).status == 0
    assert not diff_graphs(source, empty)
    assert rskg("kg", "import", out, "--graph", source).out == "No changes.\n"


def test_a_workbook_carries_facts_words_and_relations(rskg, graph_file, empty, tmp_path):
    with edit_graph(graph_file) as editor:
        editor.define("=cmd", synonyms=["a; b", "c, d"], definition="=1+1")
        editor.define_relation("orbit", "fuzzy")
        editor.add("=cmd", "orbit", "sea")
    export_graph(graph_file, tmp_path / "out.xlsx")
    assert rskg("kg", "import", tmp_path / "out.xlsx", "--graph", empty).status == 0
    first, second = (
        (g.facts, [(e.iri, e.kind, e.label, e.synonyms, e.definition, e.broader) for e in g.entities.values()])
        for g in map(load_graph, (graph_file, empty))
    )
    assert first == second
    assert rskg("kg", "import", tmp_path / "out.xlsx", "--graph", graph_file).out == "No changes.\n"


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_delimited_exports_carry_entities_and_facts(rskg, empty, tmp_path, graph, suffix):
    for table in ("entities", "facts"):
        rskg("kg", "export", tmp_path / f"{table}.{suffix}", "--table", table)
        assert rskg("kg", "import", tmp_path / f"{table}.{suffix}", "--graph", empty).status == 0
    assert load_graph(empty).facts == graph.facts


def test_the_authors_workbook_imports_as_it_is(rskg, data, empty, graph_file):
    assert rskg("kg", "import", data / "rskg/rskg.xlsx", "--graph", empty).status == 0
    imported, published = load_graph(empty), load_graph("published")
    assert (imported.facts, imported.entities.keys()) == (published.facts, published.entities.keys())
    assert imported.relations.keys() == published.relations.keys()
    assert rskg("kg", "import", data / "rskg/rskg.xlsx", "--graph", graph_file).out == "No changes.\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "My facts, 2027\n\n" + CLEAN.replace(",", " ; ").replace("\n", "\n;;\n").upper(),
        CLEAN.partition("\n")[2],
        "Object,Subject,notes,Predicate\nmoon base,airlock,,in\ndusty,moon base,seen,colour\n",
    ],
    ids=["clean", "semicolons", "utf-16", "title", "no header", "other columns"],
)
def test_tables_read_as_people_save_them(bring, graph_file, content):
    outcome = bring("facts.csv", content)
    assert outcome.json["added"]["facts"] == [["airlock", "in", "moon_base"], ["moon_base", "color", "dusty"]]
    assert [load_graph(graph_file).entity(n).kind for n in ("moon base", "airlock", "dusty")] == [
        "scene",
        "element",
        "attribute",
    ]


def test_new_entities_are_listed_with_near_misses(bring):
    assert "Created the scene 'harbr'. Did you mean 'harbor'" in bring("f.csv", "ship,dock_at,harbr").json["notes"][0]
    turtle = "<urn:rskg:entity:airlock> <urn:rskg:relation:in> <urn:rskg:entity:beach> ."
    assert bring("f.nt", turtle).json["notes"] == ["Created the element 'airlock'."]


def test_categories_import_from_json_and_from_a_table(bring, graph_file):
    bring("c.json", json.dumps([{"name": "moon base", "facts": [["airlock", "in", "moon base"]]}]))
    bring("c.csv", 'Category;Synonyms;Description\nMoon Base;"lunar camp; outpost";domes, dust\n')
    entity = load_graph(graph_file).entity("outpost")
    assert (entity.name, entity.kind, entity.definition) == ("moon_base", "scene", "domes, dust")


def test_errors_name_sheet_row_and_column_and_nothing_is_written(rskg, graph_file, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Mine"
    rows = [["Title"], [], ["head", "relation", "tail"], ["a", "near", "sea"], ["a", "naer", "sea"], ["a", "near"]]
    for row in [*rows, ["a", "color", "sand"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "bad.xlsx")
    before = graph_file.read_bytes()
    outcome = rskg("kg", "import", tmp_path / "bad.xlsx", "--graph", graph_file)
    assert outcome.status == 2 and graph_file.read_bytes() == before
    assert all(f"sheet 'Mine', row {place}" in outcome.err for place in ("5, column B", "6, column C", "7, column C"))


def test_imports_reach_no_other_file_and_no_server(bring, tmp_path, graph_file):
    (tmp_path / "context.json").write_text('{"@context": {"p": "urn:x:private"}}')
    with socket.create_server(("127.0.0.1", 0)) as server:
        for address in (f"http://127.0.0.1:{server.getsockname()[1]}/c", (tmp_path / "context.json").as_uri()):
            assert bring("a.jsonld", json.dumps({"@context": address, "@id": "urn:x:a", "p": 1})).status == 2
            xml = f'<!DOCTYPE r [<!ENTITY e SYSTEM "{address}">]><r xmlns="urn:x:"><p>&e;</p></r>'
            assert bring("a.rdf", xml).status == 2
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert not diff_graphs("default", graph_file)


def test_graphml_and_cypher_hold_every_entity_and_fact(append, tmp_path):
    source = append(':beach skos:altLabel "it\'s \\\\ mine" .')
    graph = load_graph(source)
    export_graph(source, tmp_path / "g.graphml")
    network = nx.read_graphml(tmp_path / "g.graphml", force_multigraph=True)
    facts = {(network.nodes[h]["name"], r, network.nodes[t]["name"]) for h, t, r in network.edges(data="relation")}
    assert facts == set(map(graph.named, graph.facts)) and len(network) == len(graph.entities)
    export_graph(source, tmp_path / "g.cypher")
    cypher = (tmp_path / "g.cypher").read_text()
    assert cypher.count("  {iri:") == len(graph.entities) and r"'it\'s \\ mine'" in cypher
    assert cypher.count("  ['urn:") == len(graph.facts) + sum(len(e.broader) for e in graph.entities.values())


def test_export_never_overwrites_the_graph_itself(rskg, graph_file):
    assert rskg("kg", "export", graph_file, "--graph", graph_file).status == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("entity,relation,tial,type\nharbor,have,tree,element", "titled head, relation and tail"),
        ("name,definition\nzz,one\nZZ,two", "row 3, column A: 'ZZ' has another definition"),
        ("name,kind\nzz,element\n\nhead,relation,tail\nzz,in,harbor", "row 4: a second table"),
        ('head,relation,tail,note\na,in,sea,"12 inch\nb,in,sea,ok\nc,in,sea,12"', "row 2: a quotation mark"),
        ("head,relation,tail\n#N/A,in,sea", "spreadsheet error"),
    ],
)
def test_tables_that_would_be_misread_are_refused(bring, content, message):
    assert message in bring("t.csv", content).err


def test_a_category_beside_another_is_still_a_category(bring):
    notes = bring("t.csv", "camp a,near,camp b\ncamp b,have,tree\ncamp a,near,old mast").json["notes"]
    assert [note.split()[2] for note in notes] == ["scene", "scene", "element"]


def test_imported_turtle_matches_names_replaces_definitions_and_keeps_comments(bring, graph_file):
    prefixes = "@prefix : <urn:rskg:entity:> . @prefix skos: <http://www.w3.org/2004/02/skos/core#> .\n"
    bring("t.ttl", prefixes + '# checked\n:TennisCourt skos:definition "mine" , "网球场"@zh-Hans . # surveyed')
    assert load_graph(graph_file).entity("tennis court").definition == "mine"
    assert all(kept in graph_file.read_text("utf-8") for kept in ("# checked", "# surveyed", "@zh-Hans"))


@pytest.mark.parametrize(
    "sheet",
    [
        'Class name,Also known as,Features,Next to,Colour\nzorb farm,zorbery,"rafts, buoys",sea,white',
        "name,aliases,facts\nzorb farm,\"['zorbery']\",have rafts; has buoys; next to sea; color: white",
    ],
)
def test_a_row_can_hold_its_categorys_facts(rskg, graph_file, tmp_path, sheet):
    (tmp_path / "new.csv").write_text(sheet)
    assert rskg("kg", "import", tmp_path / "new.csv", "--graph", graph_file).status == 0
    shown = rskg("kg", "show", "zorbery", "--graph", graph_file, "--json").json
    expected = [("color", "white"), ("have", "buoys"), ("have", "rafts"), ("next_to", "sea")]
    assert sorted(shown["facts"]) == [["zorb_farm", *fact] for fact in expected]


def test_a_tail_lists_names_between_semicolons(rskg, graph_file, tmp_path):
    (tmp_path / "new.csv").write_text('category,relation,feature\nzorb farm,have,"rafts; nets, old; a\\;b"')
    rskg("kg", "import", tmp_path / "new.csv", "--graph", graph_file)
    facts = rskg("kg", "show", "zorb farm", "--graph", graph_file, "--json").json["facts"]
    assert sorted(fact[2] for fact in facts) == ["a;b", "nets,_old", "rafts"]
    rskg("kg", "export", tmp_path / "all.csv", "--graph", graph_file)
    assert rskg("kg", "import", tmp_path / "all.csv", "--graph", graph_file).out == "No changes.\n"


@pytest.mark.parametrize(
    ("sheet", "fault"),
    [
        ("name,definition\nbeach,#N/A", "row 2, column B: the cell holds"),
        ("name,facts\nbeach,sandy", "start with a relation"),
    ],
)
def test_a_bad_cell_changes_no_words(rskg, graph_file, tmp_path, sheet, fault):
    (tmp_path / "new.csv").write_text(sheet)
    before, outcome = graph_file.read_bytes(), rskg("kg", "import", tmp_path / "new.csv", "--graph", graph_file)
    assert outcome.status == 2 and fault in outcome.err and graph_file.read_bytes() == before


def test_an_export_replaces_only_its_own_unchanged_file(graph_file, tmp_path):
    out = tmp_path / "out.csv"
    export_graph("published", out)
    export_graph(graph_file, out)
    out.write_text("my own work")
    with pytest.raises(InputError, match="--force"):
        export_graph(graph_file, out)
    assert out.read_text() == "my own work"
    export_graph(graph_file, out, force=True)
    assert out.read_text().startswith("head,")
    with pytest.raises(InputError, match="never replaced"):
        export_graph(graph_file, graph_file, force=True)


def test_names_that_differ_in_their_numbers_are_two_entities(bring):
    outcome = bring("plots.csv", "name,definition\nplot 1 12,oaks\nplot 11 2,pines\nPlot_1_12,oaks")
    assert outcome.json["added"]["entities"] == ["plot_11_2", "plot_1_12"]


def readings(count):
    return "<urn:x:bog> <urn:x:reading> [ <urn:x:depth> 2 ] .\n" * count


def count_readings(path):
    return len(list(rdflib.Graph().parse(path).subject_objects(rdflib.URIRef("urn:x:reading"))))


@pytest.mark.parametrize("suffix", ["ttl", "nt", "jsonld", "rdf"])
def test_equal_blank_nodes_stay_apart_in_import_and_export(bring, graph_file, tmp_path, suffix):
    bring("in.ttl", readings(2))
    export_graph(graph_file, out := tmp_path / f"out.{suffix}")
    assert count_readings(out) == 2
    before = graph_file.read_text()
    bring("in.ttl", readings(2))
    bring(out.name, out.read_text())
    assert graph_file.read_text() == before


def test_a_diff_counts_equal_blank_nodes(tmp_path):
    for count in (1, 2):
        (tmp_path / f"{count}.ttl").write_text(readings(count))
    assert len(diff_graphs(tmp_path / "1.ttl", tmp_path / "2.ttl").added.other) == 2


def test_an_imported_blank_node_never_joins_one_that_was_edited(bring, graph_file):
    bring("in.ttl", readings(1))
    graph_file.write_text(graph_file.read_text().replace("<urn:x:depth> 2", "<urn:x:depth> 3"))
    bring("in.ttl", readings(1))
    assert count_readings(graph_file) == 2


def test_a_blank_node_under_another_spelling_of_a_name_imports_once(bring):
    turtle = "<urn:rskg:entity:TennisCourt> <urn:x:reading> [ <urn:x:depth> 2 ] ."
    bring("in.ttl", turtle)
    assert bring("in.ttl", turtle).json["added"]["other"] == []


NODES = st.sampled_from([ox.NamedNode("urn:x:a"), *map(ox.BlankNode, "abcde")])


@given(st.sets(st.builds(ox.Triple, NODES, st.just(ox.NamedNode("urn:x:p")), NODES), max_size=6))
def test_relabelling_blank_nodes_keeps_every_triple_and_is_stable(triples):
    assert len(canonical(triples)) == len(triples)
    assert canonical(canonical(triples)) == canonical(triples)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_tables_carry_every_broader_entity(rskg, graph_file, empty, tmp_path, suffix):
    parents = ["beach", "dunes, sands", "wet; dry"]
    with edit_graph(graph_file) as editor:
        for parent in parents:
            editor.define(parent)
        editor.define("lido", broader=parents)
    export_graph(graph_file, out := tmp_path / f"out.{suffix}", table="entities")
    rskg("kg", "import", out, "--graph", empty)
    graph = load_graph(empty)
    assert [graph.entities[iri].label for iri in graph.entity("lido").broader] == parents


def test_each_row_of_an_entity_may_name_a_broader_one(bring, graph_file):
    bring("t.csv", "name,broader\nlido,beach\nlido,park")
    bring("t.csv", "name,broader\nlido,beach")
    assert load_graph(graph_file).profile("lido")["broader"] == ["beach", "park"]


@given(st.lists(st.text("a ,;\\").map(str.strip).filter(bool)))
def test_a_cell_of_entities_reads_back(names):
    assert [text.value for text in split_entities(Text(join_entities(names)))] == names


def test_an_ignored_column_is_a_warning(rskg, graph_file, tmp_path):
    (tmp_path / "t.csv").write_text("name,definition,surveyor\nlido,a pool,Ann")
    with edit_graph(graph_file) as editor:
        import_file(editor, tmp_path / "t.csv")
    assert [note.kind for note in editor.notes] == [NoteKind.EDIT, NoteKind.WARNING]
    assert "Warning: " in rskg("kg", "import", tmp_path / "t.csv", "--graph", graph_file).err


def test_a_loaded_graph_exports_to_a_table_but_not_to_rdf(graph, tmp_path):
    export_graph(graph, tmp_path / "out.csv")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == len(graph.facts) + 1
    with pytest.raises(InputError, match=r"graph\.source"):
        export_graph(graph, tmp_path / "out.ttl")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_tables_carry_looks_codes_colours_and_measurements(rskg, graph_file, empty, tmp_path, suffix):
    with edit_graph(graph_file) as editor:
        editor.define("no data", looks=["blue, wet; still", "a | b \\"], code="007", map_color="teal")
        editor.define("lido", code="007", broader="no data")
        editor.add("no data", "ndvi", "-0.5 to -0.1")
    export_graph(graph_file, out := tmp_path / f"out.{suffix}", table="entities")
    assert rskg("kg", "import", out, "--graph", empty).status == 0
    first, second = (
        [(e.iri, e.looks, e.code, e.map_color, e.measurements, e.broader) for e in load_graph(path).entities.values()]
        for path in (graph_file, empty)
    )
    assert first == second
    assert rskg("kg", "import", out, "--graph", graph_file).out == "No changes.\n"


@given(st.lists(st.text("a ,;|\\\n").map(str.strip).filter(bool)))
def test_a_cell_of_looks_reads_back(looks):
    assert split_looks(join_looks(looks)) == looks


def test_a_merged_cell_counts_for_each_of_its_rows(bring, tmp_path):
    book = openpyxl.Workbook()
    for row in [["My facts"], ["head", "relation", "tail"], ["zorb", "have", "reeds"], [None, None, "sedge"]]:
        book.active.append(row)
    for cells in ("A1:C1", "A3:A9", "B3:B4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "merged.xlsx")
    facts = bring("facts.xlsx", (tmp_path / "merged.xlsx").read_bytes()).json["added"]["facts"]
    assert facts == [["zorb", "have", "reeds"], ["zorb", "have", "sedge"]]


def test_a_legend_that_gives_one_class_two_codes_is_refused(bring):
    assert "row 3, column A: 'zorb' has the code 1 further up" in bring("t.csv", "code,name\n1,zorb\n2,zorb").err


def test_a_graph_that_is_not_turtle_is_told_how_to_become_one(rskg, tmp_path):
    export_graph("published", tmp_path / "graph.owl")
    assert "rskg kg import" in rskg("kg", "stats", "--graph", tmp_path / "graph.owl").err


def test_a_fact_whose_names_are_column_titles_is_no_header(bring):
    facts = bring("t.csv", "habitat,color,green\nhabitat,near,sea").json["added"]["facts"]
    assert facts == [["habitat", "color", "green"], ["habitat", "near", "sea"]]
