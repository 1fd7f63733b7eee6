"""No output replaces an input, the active graph or another of the user's files. Running a command again works."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rskg.core import InputError
from rskg.core.files import atomic_path, write_atomically
from rskg.kg import edit_graph, export_graph, load_graph
from rskg.kg.drawing import draw_graph

WRITERS = [
    *(f"kg export out.{suffix}" for suffix in ("ttl", "nt", "csv", "xlsx", "graphml", "cypher")),
    *(f"kg draw harbor --out out.{suffix}" for suffix in ("svg", "png")),
    *(f"vectors export out.{suffix}" for suffix in ("npy", "txt", "tsv")),
    *(f"export bundled --out out.{suffix}" for suffix in ("ttl", "svg")),
    "vectors plot --graph published --out out.svg",
    "export {student} --out out.onnx",
    "evaluate {scenes} --model {student} --report out.html",
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", WRITERS)
def test_a_users_file_is_replaced_only_by_force(rskg, command, tiny_student, scenes):
    words = command.format(student=tiny_student, scenes=scenes).split()
    out = Path(words[-1])
    out.write_text("a week's work")
    refusal = rskg(*words)
    assert refusal.status == 2
    assert "--force" in refusal.err
    assert list(Path().iterdir()) == [out]
    assert out.read_text() == "a week's work"
    assert rskg(*words, "--force").status == 0
    assert out.read_bytes() != b"a week's work"
    assert rskg(*words).status == 0


def test_an_export_follows_the_graph_until_someone_edits_the_export(rskg, graph_file):
    export = ["kg", "export", "book.csv", "--table", "entities", "--graph", graph_file]
    rskg(*export)
    rskg("kg", "define", "oyster farm", "--graph", graph_file)
    assert rskg(*export).status == 0
    assert "oyster" in Path("book.csv").read_text(encoding="utf-8-sig")
    with Path("book.csv").open("a") as file:
        file.write("kelp bed,scene\n")
    assert rskg(*export).status == 2


def test_a_graph_is_not_taken_for_an_export_that_has_the_same_text(rskg, graph_file):
    rskg("kg", "define", "oyster farm", "--graph", graph_file)
    rskg("kg", "export", "backup.ttl", "--graph", graph_file)
    assert rskg("kg", "export", graph_file).status == 2
    assert load_graph(graph_file).entity("oyster farm")


@pytest.mark.parametrize("command", ["kg export out.ttl", "kg draw harbor --out out.svg", "vectors export out.npy"])
def test_a_command_runs_again_after_the_cache_is_cleared(rskg, command, empty_cache):
    rskg(*command.split())
    shutil.rmtree(empty_cache, ignore_errors=True)
    assert rskg(*command.split()).status == 0


def test_one_kind_of_output_does_not_replace_another(rskg):
    rskg("kg", "draw", "harbor", "--out", "picture.svg")
    assert rskg("export", "bundled", "--out", "picture.svg").status == 2


def test_files_that_belong_together_are_refused_together(rskg):
    Path("v.metadata.tsv").write_text("mine")
    assert rskg("vectors", "export", "v.npy").status == 2
    assert not Path("v.npy").exists()


@pytest.mark.parametrize(
    "command",
    [
        "kg export link.ttl --graph mine.ttl",
        "export bundled --out active.ttl",
        "evaluate {scenes} --model {student} --graph mine.ttl --report mine.ttl",
        "evaluate {scenes} --table other.csv labels.csv --report labels.csv",
        "export tagger --out tagger/manifest.json",
    ],
)
def test_not_even_force_replaces_an_input(
    rskg, command, graph_file, scenes, scene_table, tiny_student, tiny_tagger, monkeypatch
):
    os.link(graph_file, "link.ttl")
    monkeypatch.setenv("RSKG_GRAPH", shutil.copy(graph_file, "active.ttl"))
    shutil.copy(scene_table, "labels.csv")
    shutil.copytree(tiny_tagger, "tagger")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    outcome = rskg(*command.format(student=tiny_student, scenes=scenes).split(), "--force")
    assert "never replaced" in outcome.err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_python_has_the_same_rule(graph_file):
    Path("a.svg").write_text("mine")
    with pytest.raises(InputError, match="force=True"):
        draw_graph(load_graph(), "a.svg", "harbor")
    draw_graph(load_graph(), "a.svg", "harbor", force=True)
    with pytest.raises(InputError, match="never replaced"):
        export_graph(graph_file, graph_file, force=True)


@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_a_text_editors_save_during_a_write_is_kept(graph_file, monkeypatch, moment):
    original, saved = getattr(os, moment), graph_file.read_text(encoding="utf-8") + "# by the editor\n"

    def save_first(*arguments):
        monkeypatch.setattr(os, moment, original)
        graph_file.write_text(saved, encoding="utf-8")
        return original(*arguments)

    with pytest.raises(InputError, match="Another program"), edit_graph(graph_file) as editor:
        editor.define("oyster farm")
        monkeypatch.setattr(os, moment, save_first)
    assert graph_file.read_text(encoding="utf-8") == saved


def test_a_killed_write_is_cleared_by_the_next_one_in_that_folder():
    program = (
        "import os, pathlib, rskg.core.files as f\n"
        "with f.atomic_path(pathlib.Path('a.txt')) as draft: draft.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert len(list(Path().glob(".*.unfinished"))) == 1
    write_atomically(Path("b.txt"), b"whole")
    assert list(Path().iterdir()) == [Path("b.txt")]


def test_a_write_that_is_under_way_is_left_alone():
    with atomic_path(Path("a.txt")) as draft:
        draft.write_text("slow")
        write_atomically(Path("b.txt"), b"quick")
    assert Path("a.txt").read_text() == "slow"
