import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pykeen
import pytest
import torch
from hypothesis import given, strategies as st
from pykeen.evaluation import RankBasedEvaluator

from rskg.core import InputError
from rskg.embeddings import EmbeddingSettings, GraphVectors, embed_files, embed_graph, training
from rskg.embeddings.fold_in import fold_in
from rskg.embeddings.geometry import GEOMETRIES
from rskg.embeddings.ranking import rank_metrics
from rskg.embeddings.sampling import Batches
from rskg.embeddings.triples import Numbering, hold_out, read_triples

UMLS = Path(pykeen.__file__).parent / "datasets" / "umls"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]

triple_sets = st.lists(
    st.tuples(st.sampled_from("abcdef"), st.sampled_from("pq"), st.sampled_from("abcdef")), min_size=1
)


@pytest.fixture(scope="module")
def umls():
    train, test = (read_triples(UMLS / f"{name}.txt") for name in ("train", "test"))
    numbering = Numbering.of(train)
    return numbering, numbering.encode(train), numbering.encode(test)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", GEOMETRIES)
def test_every_model_learns_and_ranks_as_pykeen_does(umls, name, device, tmp_path):
    numbering, train, test = umls
    settings = EmbeddingSettings(name, dimensions=16, epochs=8)
    model = training.train_model(numbering, train, settings, device, None)
    assert model.device.type == device
    training.read_vectors(model, numbering, train, settings).save(tmp_path)
    vectors = GraphVectors.load(tmp_path)

    ours = rank_metrics(vectors, test, np.concatenate([train, test]))
    theirs = RankBasedEvaluator().evaluate(
        model, torch.tensor(test), 256, additional_filter_triples=[torch.tensor(train)], use_tqdm=False
    )
    assert ours["mrr"] == pytest.approx(theirs.get_metric("both.realistic.mrr"), abs=3e-3)
    assert ours["mrr"] > 0.3
    assert ours["hits_at_10"] == pytest.approx(theirs.get_metric("both.realistic.hits_at_10"), abs=3e-3)

    entities = numbering.entities[:20]
    facts = {entity: [fact for fact in vectors.facts if entity in (fact.head, fact.tail)] for entity in entities}
    cosines = [fold_in(vectors, {e: facts[e]}, vectors.by_entity)[e] @ vectors.by_entity[e] for e in entities]
    assert np.mean(cosines) > 0.4


@pytest.mark.cuda
def test_cuda_trains_as_well_as_the_cpu():
    files = {name: UMLS / f"{name}.txt" for name in ("train", "valid", "test")}
    cpu, cuda = (embed_files(**files, settings=EmbeddingSettings(epochs=50), device=d).vectors for d in ("cpu", "auto"))
    assert cuda.manifest.metrics["mrr"] == pytest.approx(cpu.manifest.metrics["mrr"], abs=0.03)


def test_transh_reaches_its_accuracy_on_umls_from_the_train_file_alone(rskg, tmp_path, umls):
    files = [part for name in ("train", "valid", "test") for part in (f"--{name}", UMLS / f"{name}.txt")]
    report = rskg("embed", *files, "--epochs", 50, "--out", tmp_path, "--json").json
    assert report["mrr"] > 0.72
    assert report["held_out"] == len(umls[2])
    np.testing.assert_array_equal(GraphVectors.load(tmp_path).triples, umls[1])
    assert rskg("similar", "Virus", "--vectors", tmp_path, "--json").json["similar"][0]["name"] in umls[0].entities


def test_training_facts_are_never_ranked_as_held_out(tmp_path):
    (tmp_path / "train.tsv").write_text("a\tp\tb\nb\tp\tc\n")
    (tmp_path / "test.tsv").write_text("a\tp\tb\na\tp\tunknown\n")
    for test in (tmp_path / "test.tsv", None):
        manifest = embed_files(tmp_path / "train.tsv", EmbeddingSettings(epochs=1), test=test).vectors.manifest
        assert (manifest.metrics["mrr"], manifest.training_data["held_out"]) == (None, 0)


def test_only_facts_are_embedded_and_all_of_them(graph):
    vectors = embed_graph(graph, EmbeddingSettings(epochs=1)).vectors
    assert vectors.facts == set(graph.facts)
    assert set(vectors.manifest.entities) <= graph.entities.keys()


@given(triple_sets, st.integers(0, 30))
def test_holding_out_keeps_every_name_in_training(facts, wanted):
    triples = Numbering.of(facts).encode(facts)
    kept, held = hold_out(triples, wanted, 0)
    assert sorted([*kept.tolist(), *held.tolist()]) == triples.tolist()
    assert len(held) <= wanted
    assert set(kept[:, ::2].flat) == set(triples[:, ::2].flat)
    assert set(kept[:, 1]) == set(triples[:, 1])


@given(triple_sets, st.integers(1, 5))
def test_an_epoch_has_each_fact_once_and_marks_exactly_the_true_negatives(facts, size):
    numbering = Numbering.of(facts)
    triples, seen = numbering.encode(facts).tolist(), []
    for batch in Batches(torch.tensor(triples), numbering.shape, size, 4, seed=0):
        seen += batch.positives.tolist()
        for (h, r, t), marks in zip(batch.positives.tolist(), batch.is_true.tolist(), strict=True):
            assert marks == [
                ([e, r, t] if batch.replaces_head else [h, r, e]) in triples for e in batch.negatives.tolist()
            ]
    assert sorted(seen) == triples


@pytest.mark.parametrize("device", DEVICES)
def test_a_one_to_many_relation_mostly_has_its_one_end_replaced(device):
    triples = torch.tensor([[head, 0, 100 + 9 * head + n] for head in range(100) for n in range(9)], device=device)
    batches = list(Batches(triples, (1000, 1, 1000), 50, 2, seed=0))
    assert sum(len(b.positives) for b in batches if b.replaces_head) / 900 == pytest.approx(0.9, abs=0.04)
    assert batches[0].negatives.device.type == batches[0].is_true.device.type == device


def test_vectors_depend_on_the_seed_and_not_on_file_order_or_hash_seed(tmp_path):
    lines = (UMLS / "train.txt").read_text().splitlines()
    (tmp_path / "reversed.tsv").write_text("\n".join(reversed(lines)))
    program = (
        "import sys; from rskg.embeddings import *;"
        "print(embed_files(sys.argv[1], settings=EmbeddingSettings(epochs=3), device='cpu').vectors.fingerprint)"
    )
    command = [sys.executable, "-c", program, tmp_path / "reversed.tsv"]
    elsewhere = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "7"}).strip()
    same, other = (
        embed_files(UMLS / "train.txt", settings=EmbeddingSettings(epochs=3, seed=s), device="cpu") for s in (0, 1)
    )
    assert same.vectors.fingerprint == elsewhere != other.vectors.fingerprint


@pytest.mark.parametrize("name", ["transh", "rotate"])
def test_an_interrupted_run_resumes_to_the_same_vectors(graph, empty_cache, monkeypatch, caplog, name):
    def embed():
        return embed_graph(graph, EmbeddingSettings(name, 8, epochs=6), evaluate=False, device="cpu").vectors

    expected, iterate = embed(), Batches.__iter__

    def interrupt(batches):
        if batches.epoch == 4:
            raise KeyboardInterrupt
        return iterate(batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Batches, "__iter__", interrupt)
        embed()
    with caplog.at_level("INFO", "rskg"):
        assert embed().fingerprint == expected.fingerprint
    assert "after epoch 4" in caplog.text
    assert not list(empty_cache.glob("checkpoints/*"))


@pytest.mark.parametrize(
    "content", ['"a" x\tp\tb\r\n\r\n', 'My facts\nTail,Head,Relation\nb,"""a"" x",p', '"""a"" x" ; p ; b']
)
def test_triple_files_read_as_people_save_them(tmp_path, content):
    (tmp_path / "t.tsv").write_text(content)
    assert read_triples(tmp_path / "t.tsv") == [('"a" x', "p", "b")]


def test_a_short_row_is_named(tmp_path):
    (tmp_path / "t.tsv").write_text("a\tp\tb\nc\tp\n")
    with pytest.raises(InputError, match="row 2"):
        read_triples(tmp_path / "t.tsv")
