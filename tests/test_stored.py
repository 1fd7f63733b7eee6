"""Files that an earlier release wrote. Never rewrite them: add a folder for each new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

from rskg.classifiers import StudentClassifier, Tagger, ZeroShotClassifier
from rskg.embeddings import open_space, similar
from rskg.imagery import read_image
from rskg.kg import load_graph, validate_graph
from rskg.mapping import make_map
from rskg.search import Index, build_index, store, thumbnails

STORED = Path(__file__).parent / "stored"
FOLDERS = sorted(STORED.glob("format-*"))


def answers(folder):
    graph, image, encoder = load_graph(folder / "graph.ttl"), folder / "image.png", folder / "encoder"
    dan = ZeroShotClassifier(graph, model=folder / "dan", encoder=encoder, device="cpu")
    tagger, student = (
        Tagger(graph, model=folder / "tagger", encoder=encoder, device="cpu"),
        StudentClassifier(folder / "student"),
    )
    return {
        "graph": {"entities": len(graph.entities), "facts": len(graph.facts)},
        "vectors": {n.name: n.score for n in similar(open_space(graph, folder / "vectors"), "beach", 3)},
        "dan": {p.label: p.score for p in dan.classify(image, method="dan")[0].predictions},
        "tagger": {tag.label: tag.score for tag in tagger.tag(image)[0].tags},
        "student": {p.label: p.score for p in student.classify(image)[0].predictions},
        "grad-cam": {"rows": len(student.heat_map(read_image(image), "forest"))},
    }


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_files_give_the_answers_that_they_gave(folder, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    found = answers(folder)
    for kind, wanted in json.loads((folder / "answers.json").read_text()).items():
        assert found[kind] == pytest.approx(wanted, abs=0.01), kind
    assert validate_graph(folder / "graph.ttl").valid


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_pixel_model_maps_what_it_was_taught(folder, monkeypatch, tmp_path):
    """It was taught that sand is a zorp, with the code 10, and that green is a blick, with 20."""
    monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(folder / "encoder"))
    halves = np.tile(np.arange(64) // 32, (64, 1))
    picture = np.random.default_rng(1).normal(np.array([(230, 200, 120), (20, 110, 30)])[halves], 4).astype(np.uint8)
    models = {"model": folder / "pixel-examples", "encoder": folder / "encoder", "graph": folder / "graph.ttl"}
    make_map(picture, tmp_path / "map.tif", **models)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert np.mean(file.read(1) == 10 + 10 * halves) > 0.95


@pytest.mark.parametrize("most_scanned", [10, 1_000], ids=["by its vector index", "scanned"])
@pytest.mark.parametrize("folder", sorted(STORED.glob("index-format-*")), ids=lambda folder: folder.name)
def test_a_stored_index_gives_the_hits_that_it_gave_and_grows(folder, most_scanned, tmp_path, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    monkeypatch.setattr(store, "MOST_SCANNED", most_scanned)
    folder, encoder = shutil.copytree(folder, tmp_path / "copy"), STORED / "format-1/encoder"
    wanted, index = json.loads((folder / "answers.json").read_text()), Index(folder / "index", encoder=encoder)
    hits = index.search(like=folder / "images/chip.png", top=3).hits
    assert len(index) == wanted["vectors"]
    assert [[hit.id, hit.longitude, hit.latitude] for hit in hits] == wanted["hits"]
    assert all(thumbnails(index, hits))
    assert (
        build_index(STORED / "format-1/image.png", folder / "index", encoder=encoder).vectors == wanted["vectors"] + 1
    )
