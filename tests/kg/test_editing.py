import difflib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rskg_data
from rskg.core import InputError
from rskg.kg import Category, diff_graphs, edit_graph, format_graph, load_graph, validate_graph
from rskg.kg.editing.category_edits import save_category


@pytest.fixture
def kg(rskg, graph_file):
    return lambda *arguments: rskg("kg", *arguments, "--graph", graph_file)


def changed_lines(before, after):
    return [line for line in difflib.ndiff(before.splitlines(), after.splitlines()) if line[0] in "+-"]


def test_a_category_is_defined_and_described_in_any_script(kg, graph_file):
    assert (
        kg(
            "define", "月球基地", "--synonym", "Moon Base", "--definition", "灰色尘土上的圆顶", "--broader", "airport"
        ).status
        == 0
    )
    assert kg("define", "环绕", "--kind", "relation", "--group", "fuzzy").status == 0
    assert kg("add", "moonbase", "环绕", "Bare Land").status == 0
    shown = kg("show", "月球基地", "--json").json
    assert (shown["kind"], shown["synonyms"], shown["broader"]) == ("scene", ["Moon Base"], ["airport"])
    assert shown["facts"] == [["月球基地", "环绕", "bare_land"]] == kg("show", "环绕", "--json").json["facts"]
    assert ":月球基地 a rskg:SceneCategory" in graph_file.read_text(encoding="utf-8")
    assert validate_graph(graph_file).problems == [] and kg("fmt", "--check").status == 0


@pytest.mark.parametrize("name", ["a/b #1.", 'say "hi"', "50% cover", "Ünï çödé", "हवाई पट्टी", "<x> :y"])
def test_odd_names_survive_the_file(graph_file, name):
    with edit_graph(graph_file) as editor:
        editor.define(name)
    assert load_graph(graph_file).entity(name).label == name


def test_one_edit_is_a_small_diff_even_in_an_unformatted_file(kg, append):
    before = append("PREFIX geo: <urn:geo:>\n:beach   geo:lat 39.90123456789 . # mine").read_text()
    kg("add", "desert", "near", "sea")
    assert 1 <= len(changed_lines(before, append("").read_text().rstrip())) <= 3
    assert kg("fmt", "--check").status == 1 and kg("fmt").status == 0 and kg("fmt", "--check").status == 0


def test_adding_then_removing_restores_every_byte(kg, graph_file):
    graph_file.write_bytes(graph_file.read_bytes().replace(b"\n", b"\r\n"))
    before = graph_file.read_bytes()
    for edit in (["define", "moon base"], ["add", "tree", "in", "moon base"], ["remove", "moon base"]):
        assert kg(*edit).status == 0
    assert graph_file.read_bytes() == before
    assert [path.name for path in graph_file.parent.iterdir()] == [graph_file.name]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (["add", "harbr", "near", "sea"], "Did you mean 'harbor'"),
        (["add", "harbor", "naer", "sea"], "Did you mean 'near'"),
        (["add", "harbor", "color", "sand"], "not an attribute value"),
        (["add", "sea_ice", "is_part_of", "ice"], "part of itself"),
        (["define", "blue", "--kind", "element"], "not an attribute value"),
        (["define", "x", "--synonym", "harbour"], "already means 'harbor'"),
        (["define", " _ "], "can't be a name"),
        (["remove", "harbour"], "only a synonym"),
        (["remove", "near"], "use 'near'"),
        (["remove", "beach", "color", "red"], "no fact"),
        (["rename", "beach", "Desert"], "already the name"),
        (["merge", "harbour", "harbor"], "already the same"),
    ],
)
def test_a_bad_edit_is_explained_and_writes_nothing(kg, graph_file, edit, message):
    before = graph_file.read_bytes()
    outcome = kg(*edit)
    assert outcome.status == 2 and message in outcome.err
    assert graph_file.read_bytes() == before


@pytest.mark.parametrize("graph", ["default", "published", rskg_data.SCENES_GRAPH])
def test_bundled_graphs_are_read_only(rskg, graph):
    outcome = rskg("kg", "define", "x", "--graph", graph)
    assert outcome.status == 2 and "rskg kg init" in outcome.err


def test_a_new_definition_replaces_the_english_one_only(kg, append):
    path = append(':beach skos:definition "沙滩"@zh .')
    kg("define", "Beach", "--definition", "mine", "--remove-synonym", "seashore")
    beach = load_graph(path).entity("beach")
    assert beach.definition == "mine" and "seashore" not in beach.synonyms and '"沙滩"@zh' in path.read_text("utf-8")


def test_rename_moves_facts_foreign_triples_and_comments(kg, append, graph):
    path = append("# my port\n<urn:x:map> <urn:x:shows> :harbor .\n:harbor <urn:x:depth> 12.50 . # metres")
    kg("rename", "harbor", "Safe Haven")
    renamed, text = load_graph(path), path.read_text()
    assert len(renamed.facts_about(renamed.entity("safe haven"))) == len(graph.facts_about(graph.entity("harbor")))
    assert ":harbor " not in text
    assert all(part in text for part in ("# my port", "<urn:x:shows> :safe_haven", "12.50 ;  # metres"))


def test_merge_keeps_the_facts_names_and_definition_of_both(kg, graph_file, graph):
    kg("merge", "roads", "road")
    merged = load_graph(graph_file)
    assert merged.entity("roads") is merged.entity("road network") is merged.entity("road")
    assert ("road", "intersect_at", "intersection") in map(merged.named, merged.facts)
    assert merged.entity("road").definition == graph.entity("road").definition
    assert graph.entity("roads").definition in graph_file.read_text()
    assert kg("merge", "next_to", "near").status == 0 and load_graph(graph_file).relation("next to").name == "near"
    assert format_graph(graph_file, check=True)


def test_a_broken_graph_can_be_repaired_but_not_made_worse(kg, append):
    append(":beach rel:near :moon . :beach rel:color :sand .")
    assert kg("add", "desert", "color", "sand").status == 2
    assert kg("define", "moon").status == kg("remove", "beach", "color", "sand").status == 0
    assert kg("validate").status == 0


def test_concurrent_writers_lose_nothing(graph_file):
    def define(number):
        with edit_graph(graph_file) as editor:
            editor.define(f"site {number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(define, range(12)))
    assert len(diff_graphs("default", graph_file).added.entities) == 12


def test_a_change_by_another_program_is_not_overwritten(graph_file, append):
    with pytest.raises(InputError, match="Another program"), edit_graph(graph_file) as editor:
        editor.define("moon base")
        append("# saved by a text editor")
    assert "text editor" in graph_file.read_text()


@pytest.mark.parametrize(("step", "is_saved"), [("os.fsync", False), ("os.replace", False), ("os.unlink", True)])
def test_a_kill_during_a_write_leaves_the_old_file_or_the_new(kg, graph_file, step, is_saved):
    program = (
        "import os, sys; from rskg.kg import edit_graph\n"
        "with edit_graph(sys.argv[1]) as editor:\n"
        f"    editor.define('moon base'); {step} = lambda *a, **k: os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", program, graph_file]).returncode == 9
    assert diff_graphs("default", graph_file).added.entities == ["moon_base"] * is_saved
    assert kg("define", "next edit").status == 0


def test_diff_sees_meaning_and_not_layout(rskg, kg, graph_file, append, tmp_path):
    append(":beach <urn:x:at> [ <urn:x:lat> 1 ] .")
    kg("export", tmp_path / "same.nt")
    assert rskg("kg", "diff", graph_file, tmp_path / "same.nt", "--check").status == 0
    kg("define", "beach", "--definition", "mine")
    kg("remove", "ship", "dock_at", "sea")
    outcome = rskg("kg", "diff", tmp_path / "same.nt", graph_file, "--json", "--check")
    assert outcome.status == 1 and outcome.json["removed"]["facts"] == [["ship", "dock_at", "sea"]]
    assert outcome.json["added"]["words"] == [["beach", "definition", '"mine"']] and not outcome.json["added"]["other"]


def test_graph_commands_import_no_torch(graph_file, tmp_path):
    commands = [
        ["stats"],
        ["validate"],
        ["define", "x"],
        ["query", "ASK {}"],
        ["draw", "sea", "--out", str(tmp_path / "a.svg")],
    ]
    program = (
        "import sys; from rskg.cli.commands import app\n"
        f"for command in {commands}: app(['kg', *command, '--graph', sys.argv[1]], standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, graph_file], capture_output=True).returncode == 0


def test_rename_keeps_other_labels_and_a_relations_traits(kg, append):
    path = append(':harbor rdfs:label "the haven"@en-GB .')
    assert kg("rename", "harbor", "dockland").status == kg("rename", "is_part_of", "belongs to").status == 0
    assert '"the haven"@en-GB' in path.read_text()
    assert "part of itself" in kg("add", "sea ice", "belongs to", "ice").err


def test_typos_made_in_the_file_can_be_repaired(kg, append):
    append(":harbor rel:have :tre ; rel:hav :sand .")
    assert kg("remove", "harbor", "hav", "sand").status == kg("merge", "tre", "tree").status == 0
    assert ["harbor", "have", "tree"] in kg("show", "harbor", "--json").json["facts"]


def test_a_refused_definition_changes_nothing(graph_file):
    with edit_graph(graph_file) as editor, pytest.raises(InputError):
        editor.define("moon base", synonyms=["harbour"])
    assert not editor.changes


def test_one_run_formats_a_file_with_annotations(append):
    path = append(':beach rel:near :forest {| rdfs:comment "seen once" |} .')
    format_graph(path)
    assert format_graph(path, check=True)


def test_lists_stay_whole(kg, append):
    append(f"<urn:x:a> <urn:x:list> ( :beach {'0 ' * 1000}) .")
    assert kg("define", "moon base").status == 0
    assert "RDF list" in kg("remove", "beach").err


@pytest.mark.parametrize("command", [("rename", "harbour", "haven"), ("merge", "harbour", "beach")])
def test_a_synonym_cannot_take_its_entity_away(rskg, graph_file, command):
    outcome = rskg("kg", *command, "--graph", graph_file)
    assert outcome.status == 2 and "only a synonym of 'harbor'" in outcome.err


def test_saving_a_category_notes_only_the_other_new_entities(graph_file):
    edit = save_category(graph_file, Category(name="moon base", facts=[("airlock", "in", "moon base")]))
    assert [note.subject for note in edit.notes] == ["airlock"]
