import gc
import subprocess
import sys

import numpy as np
import pytest
import torch

from rskg.embeddings import EmbeddingSettings, GraphVectors, embed_graph, find_vectors
from rskg.embeddings.training import read_vectors, train_model
from rskg.embeddings.triples import Numbering
from rskg.kg import load_graph


def paper_distance(h, w, d, t):
    h_on_plane = h - np.dot(w, h) * w
    t_on_plane = t - np.dot(w, t) * w
    return np.sum((h_on_plane + d - t_on_plane) ** 2)


@pytest.fixture(scope="module")
def published():
    return load_graph("published")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def trained(request, published, tmp_path_factory):
    numbering = Numbering.of(published.facts)
    triples, settings = numbering.encode(published.facts), EmbeddingSettings()
    model = train_model(numbering, triples, settings, request.param, None)
    folder = tmp_path_factory.mktemp("transh")
    read_vectors(model, numbering, triples, settings).save(folder)
    return model, GraphVectors.load(folder)


def test_scores_follow_the_papers_formula(trained):
    model, vectors = trained
    entities = vectors.entity_vectors
    normals, translations = vectors.relation_tensors["normal"], vectors.relation_tensors["translation"]
    triples = np.concatenate([vectors.triples, np.random.default_rng(0).integers(26, size=(100, 3))])
    expected = [-paper_distance(entities[h], normals[r], translations[r], entities[t]) for h, r, t in triples]
    by_pykeen = model.score_hrt(torch.tensor(triples, device=model.device)).detach().cpu().ravel()
    by_geometry = [
        vectors.geometry(vectors.manifest.relations[r]).scores(entities[[h]], entities[[t]]).item()
        for h, r, t in triples
    ]
    np.testing.assert_allclose(by_pykeen, expected, atol=1e-4)
    np.testing.assert_allclose(by_geometry, expected, atol=1e-4)
    assert np.mean(expected[:191]) > np.mean(expected[191:]) + 1, "facts should beat random triples by the margin"


def test_normals_are_unit_length_and_translations_are_free(trained):
    tensors = trained[1].relation_tensors
    np.testing.assert_allclose(np.linalg.norm(tensors["normal"], axis=1), 1, atol=1e-5)
    assert np.ptp(np.linalg.norm(tensors["translation"], axis=1)) > 0.1


def test_training_leaves_the_process_as_it_was(published):
    state, frozen = torch.get_rng_state(), gc.get_freeze_count()
    embed_graph(published, EmbeddingSettings(epochs=2))
    assert gc.get_freeze_count() == frozen
    assert torch.equal(torch.get_rng_state(), state)


def test_embed_stores_vectors_that_the_graph_then_uses(rskg, graph_file, empty_cache, graph):
    outcome = rskg("embed", "--model", "transh", "--graph", graph_file, "--dim", 8, "--epochs", 5, "--json")
    assert outcome.json["out"] == str(graph_file.with_suffix(".vectors"))
    assert 0 < outcome.json["mrr"] <= 1
    assert outcome.json["train_seconds"] > 0
    assert "5/5" in outcome.err
    assert find_vectors(load_graph(graph_file)).dimensions == 8
    assert find_vectors(graph).dimensions != 8


def test_reading_vectors_imports_neither_pykeen_nor_torch():
    program = (
        "import sys; from rskg.kg import load_graph; from rskg.embeddings import GraphSpace, find_vectors;"
        "g = load_graph(); GraphSpace(g, find_vectors(g)).vector('beach');"
        "print({'torch', 'pykeen'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
