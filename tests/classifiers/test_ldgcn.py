import numpy as np
import pytest
import rdflib
import torch
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst
from sklearn import metrics as sk
from sklearn.kernel_ridge import KernelRidge

from rskg.classifiers import LabelGraphSettings, LdGcnSettings
from rskg.classifiers.tagging.kernel import fit_kernel
from rskg.classifiers.tagging.label_graph import build_label_graph, conditional_probabilities
from rskg.classifiers.tagging.label_graph_files import write_label_graph
from rskg.classifiers.tagging.ldgcn import LRGCN, LdGcn
from rskg.embeddings import open_space
from rskg.encoders.interface import Features
from rskg.training.datasets import hold_out
from rskg.training.metrics import fit_thresholds, tagging_metrics

MARKS = npst.arrays(bool, (12, 4), fill=st.nothing()).filter(lambda marks: marks.any(axis=0).all())
EXACT = LabelGraphSettings(smoothing=0, threshold=0)


@given(MARKS)
def test_cooccurrence_is_the_conditional_probability(marks):
    wanted = np.array([[marks[marks[:, j], i].mean() for j in range(4)] for i in range(4)], dtype=np.float32)
    np.testing.assert_allclose(conditional_probabilities(marks, EXACT), wanted)
    for symmetry, join in (("mean", np.mean), ("max", np.max)):
        both = join([wanted, wanted.T], axis=0)
        found = conditional_probabilities(marks, LabelGraphSettings(0, 0.41, symmetry))
        np.testing.assert_allclose(found, both * (both >= 0.41), rtol=1e-6)
    smoothed = conditional_probabilities(marks, LabelGraphSettings(2, 0))
    assert smoothed[0, 1] == pytest.approx(((marks[:, 0] & marks[:, 1]).sum() + 2) / (marks[:, 1].sum() + 8))


def test_similarity_enters_only_between_matched_labels(tmp_path):
    space, marks = open_space("default"), np.array([[1, 1, 1], [1, 0, 1], [0, 1, 0], [1, 0, 0]], dtype=bool)
    graph = build_label_graph(["Harbor", "ship", "<zorp>"], marks, space, EXACT)
    cosine = max(0, space.vector("harbor") @ space.vector("ship"))
    assert graph.adjacency[0, 1] == pytest.approx(0.75 * 0.5 + 0.25 * cosine, abs=1e-5)
    np.testing.assert_array_equal(graph.adjacency[2], graph.probabilities[2])
    for name in ("g.ttl", "g.svg"):
        write_label_graph(graph, tmp_path / name)
    query = 'SELECT ?p { [] rskg:given/rdfs:label "Harbor" ; rskg:then/rdfs:label "<zorp>" ; rskg:probability ?p }'
    ((probability,),) = rdflib.Graph().parse(tmp_path / "g.ttl").query(query)
    assert float(probability) == pytest.approx(2 / 3, abs=1e-5)
    assert "&lt;zorp&gt;" in (tmp_path / "g.svg").read_text()


@pytest.mark.parametrize("positions", [1, 6, 49])
@torch.no_grad()
def test_lrgcn_is_a_normalised_residual_graph_convolution(positions):
    torch.manual_seed(0)
    module, nodes = LRGCN(5, torch.rand(3, 3), layers=2), torch.randn(positions, 5)
    shows = module.assignment(nodes).sigmoid()
    adjacency = shows @ module.adjacency @ shows.T / positions + torch.eye(positions)
    degree, wanted = torch.diag(adjacency.sum(dim=1) ** -0.5), nodes
    for layer in module.layers:
        wanted = wanted + (degree @ adjacency @ degree @ wanted @ layer.weight.T + layer.bias).relu()
    torch.testing.assert_close(module(nodes[None])[0], wanted)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (16, 16)])
@torch.no_grad()
def test_sem_gives_each_label_its_own_vector(shape):
    torch.manual_seed(0)
    network = LdGcn(4, 6, torch.eye(3), LdGcnSettings(layers=0, width=8, use_pooled=False)).eval()
    grid = torch.randn(1, *shape, 6)
    (refined,), (attention,) = network.sem(network.embed(grid))
    torch.testing.assert_close(attention.sum(dim=0), torch.ones(3))
    wanted = ((attention.T @ refined) * network.classifier.weight).sum(dim=1) + network.classifier.bias
    logits, evidence = network(Features(torch.zeros(1, 4), grid))
    torch.testing.assert_close(logits[0], wanted)
    assert evidence.shape == (1, *shape, 3)


def test_the_kernel_is_kernel_ridge_regression():
    torch.manual_seed(0)
    pooled, grid, targets = torch.randn(50, 4), torch.randn(50, 2, 2, 3), (torch.rand(40, 2) < 0.4).float()

    kernel = fit_kernel([Features(pooled[:40].numpy(), grid[:40].numpy())], targets.numpy())
    found = kernel(Features(pooled[40:].numpy(), grid[40:].numpy()))
    whole = torch.cat([pooled, grid.mean(dim=(1, 2))], dim=1).numpy()
    whole, prior = (whole - whole[:40].mean(axis=0)) / whole[:40].std(axis=0), targets.mean(dim=0).numpy()
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5 / 7).fit(whole[:40], targets.numpy() - prior)
    np.testing.assert_allclose(found, (ridge.predict(whole[40:]) + prior).clip(0, 1), atol=0.01)


@given(MARKS, npst.arrays(np.float32, (12, 4), elements=st.sampled_from([0, 0.25, 0.5, 0.75, 1]), fill=st.nothing()))
def test_metrics_match_scikit_learn(truth, scores):
    wanted = [sk.average_precision_score(truth, scores)]
    for average in ("micro", "macro"):
        wanted += sk.precision_recall_fscore_support(truth, scores > 0.5, average=average, zero_division=0)[:3]
    assert list(tagging_metrics(truth, scores, scores > 0.5).values()) == pytest.approx(wanted)


def test_thresholds_give_the_best_f1_and_rare_labels_share_one():
    random = np.random.default_rng(0)
    truth = random.random((100, 3)) < [0.5, 0.03, 0.04]
    scores = (0.3 * truth + 0.7 * random.random((100, 3))).astype(np.float32)
    own, rare, rarer = fit_thresholds(truth, scores)
    for wanted, given_, threshold in ((truth[:, 0], scores[:, 0], own), (truth.ravel(), scores.ravel(), rare)):
        precision, recall, _ = sk.precision_recall_curve(wanted, given_)
        assert sk.f1_score(wanted, given_ >= threshold) == pytest.approx(
            np.nanmax(2 * precision * recall / (precision + recall))
        )
    assert rare == rarer != own


@given(MARKS, st.integers(0, 9))
def test_holding_out_leaves_every_label_to_learn_from(marks, seed):
    is_held = hold_out(marks, 0.25, seed)
    assert is_held.sum() <= 3 and marks[~is_held].any(axis=0).all()
