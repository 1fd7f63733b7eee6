"""A graph's own vectors stay with it, and results say which vectors answered."""

import os
import shutil
from pathlib import Path

import pytest

from rskg.api.live import LiveModels
from rskg.embeddings import (
    EmbeddingSettings,
    cached_vectors_folder,
    embed_graph,
    open_space,
    store_vectors,
    vectors_folders,
)

QUICK = ["--epochs", 1, "--no-evaluate"]


@pytest.fixture(scope="module")
def trained(graph):
    return embed_graph(graph, EmbeddingSettings(epochs=1), evaluate=False).vectors


@pytest.fixture
def make_read_only(monkeypatch):
    """Permissions don't bind root, who may be running the tests."""
    access = os.access

    def make(folder):
        def allows(path, mode):
            return access(path, mode) and not (Path(path) == folder or path.name.endswith(".vectors"))

        monkeypatch.setattr(os, "access", lambda path, mode, **_: allows(Path(path), mode))

    return make


def test_vectors_move_with_their_folder_and_outlast_the_cache(rskg, graph_file, empty_cache, tmp_path):
    (tmp_path / "old").mkdir()
    rskg("embed", "--graph", graph_file.rename(tmp_path / "old/my.ttl"), *QUICK)
    before = rskg("similar", "harbor", "--graph", tmp_path / "old/my.ttl", "--json").json
    (tmp_path / "old").rename(tmp_path / "new")
    shutil.rmtree(empty_cache, ignore_errors=True)
    after = rskg("similar", "harbor", "--graph", tmp_path / "new/my.ttl", "--json").json
    assert after["similar"] == before["similar"]
    assert after["vectors"] == str(tmp_path / "new/my.vectors")


@pytest.mark.parametrize("command", ["similar", "suggest"])
def test_a_graph_that_left_its_vectors_says_that_the_bundled_ones_answer(rskg, graph_file, trained, command):
    store_vectors(trained, str(graph_file))
    renamed = graph_file.rename(graph_file.with_name("other.ttl"))
    assert rskg(command, "harbor", "--graph", renamed, "--json").json["vectors"] == "bundled"
    assert "Vectors: bundled" in rskg(command, "harbor", "--graph", renamed).err


def test_vectors_in_the_cache_are_moved_beside_the_graph(graph_file, trained, empty_cache):
    trained.save(cached_vectors_folder(str(graph_file)))
    assert open_space(graph_file).vectors_source == str(graph_file.with_suffix(".vectors"))
    shutil.rmtree(empty_cache)
    assert open_space(graph_file).vectors.fingerprint == trained.fingerprint


def test_a_read_only_folder_keeps_its_vectors_and_newer_ones_go_to_the_cache(rskg, graph_file, trained, make_read_only):
    beside = store_vectors(trained, str(graph_file))
    make_read_only(graph_file.parent)
    assert open_space(graph_file).vectors_source == str(beside)
    assert "in the cache" in rskg("embed", "--graph", graph_file, *QUICK).err
    assert open_space(graph_file).vectors_source == str(cached_vectors_folder(str(graph_file)))


def test_bundled_graphs_have_no_folder_of_their_own():
    assert vectors_folders("default") == [cached_vectors_folder("default")]


def test_a_train_file_gets_its_vectors_beside_it(rskg, tmp_path):
    (tmp_path / "t.tsv").write_text("a\tp\tb\nb\tp\tc\n")
    assert rskg("embed", "--train", tmp_path / "t.tsv", *QUICK, "--json").json["out"] == str(tmp_path / "t.tsv.vectors")


def test_damaged_vectors_name_the_way_out(rskg, graph_file, trained):
    (store_vectors(trained, str(graph_file)) / "manifest.json").write_text("{")
    assert "rskg embed --force" in rskg("similar", "harbor", "--graph", graph_file).err
    assert "--force" in rskg("embed", "--graph", graph_file, *QUICK).err
    rskg("embed", "--graph", graph_file, *QUICK, "--force")
    assert rskg("similar", "harbor", "--graph", graph_file).status == 0


def test_the_service_follows_new_vectors(graph_file, trained, tiny_encoders):
    live = LiveModels(graph_file, encoder=str(tiny_encoders["siglip"]))
    assert live.current().zero_shot.space.vectors_source == "bundled"
    folder = store_vectors(trained, str(graph_file))
    assert live.current().zero_shot.space.vectors_source == str(folder)


def test_classifying_says_which_vectors_played_a_part(rskg, tiny_dans, tiny_student, scenes):
    classify, dan = ["classify", scenes / "beach/beach0.png", "--labels", "beach,forest"], tiny_dans["siglip"]
    assert rskg(*classify, "--model", dan, "--json").json["vectors"] == str(dan)
    assert f"Vectors: {dan}" in rskg(*classify, "--model", dan).err
    assert rskg(*classify, "--model", dan, "--method", "text", "--json").json["vectors"] is None
    assert rskg(*classify, "--model", tiny_student, "--json").json["vectors"] is None
