import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from rskg.classifiers import DanHead, DanSettings, train_dan
from rskg.classifiers.dan import network as dan
from rskg.classifiers.dan.projections import perceptron
from rskg.classifiers.dan.training import DanData, fit_dan
from rskg.core import InputError
from rskg.core.arrays import unit

SMALL = DanSettings(steps=30, batch_size=32, hidden=16, latent=8)


@st.composite
def gaussian_pairs(draw):
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    shape = draw(st.integers(1, 9)), draw(st.integers(1, 6))
    return [dan.Gaussian(*torch.tensor(random.normal(size=(2, *shape)))) for _ in range(2)]


@given(gaussian_pairs())
def test_losses_match_their_formulas(pair):
    visual, semantic = pair
    (mu_v, sigma_v), (mu_a, sigma_a) = ((g.mean.numpy(), np.sqrt(np.exp(g.log_variance.numpy()))) for g in pair)
    n, d = mu_a.shape
    distances = [np.sqrt(sum((mu_v[i] - mu_a[i]) ** 2) + sum((sigma_v[i] - sigma_a[i]) ** 2)) for i in range(n)]
    assert dan.vsdm(visual, semantic).item() == pytest.approx(np.mean(distances))

    centring = (n * np.eye(n) - np.ones((n, n))) / n
    dispersion = np.linalg.norm(mu_a.T @ centring @ mu_a / n - np.eye(d), "fro") ** 2
    assert dan.mcdd(semantic.mean).item() == pytest.approx(dispersion)

    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(normal(visual.mean, torch.tensor(sigma_v)), normal(0.0, 1.0))
    assert dan.divergence(visual).item() == pytest.approx(divergence.sum().item() / n)


def test_a_perceptron_is_two_linear_layers_around_a_relu_in_torch_and_in_numpy():
    network, values = dan.Perceptron(5, 7, 3), torch.randn(4, 5)
    wanted = network.layers[1](network.layers[0](values).relu()).detach()
    torch.testing.assert_close(network(values), wanted)
    np.testing.assert_allclose(perceptron(values.numpy(), network.arrays()), wanted, atol=1e-6)


def test_cross_reconstruction_decodes_each_modality_from_the_other(monkeypatch):
    monkeypatch.setattr(dan.Gaussian, "sample", lambda code: code.mean)
    network = dan.DeepAlignmentNetwork(6, 4, 8, 3)
    x, c = torch.randn(5, 6), torch.randn(5, 4)
    z_x, z_c = network.visual_encoder.gaussian(x).mean, network.semantic_encoder.gaussian(c).mean

    def error(for_x, for_c):
        total = (network.visual_decoder(for_x) - x).abs().sum() + (network.semantic_decoder(for_c) - c).abs().sum()
        return pytest.approx(total.item() / 5, rel=1e-5)

    losses = network(x, c)
    assert losses.reconstruction.item() == error(z_x, z_c)
    assert losses.cmfr.item() == error(z_c, z_x)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_unseen_classes_are_recognised_where_features_follow_class_vectors(device):
    random = np.random.default_rng(0)
    classes = unit(random.normal(size=(45, 16)))
    mixing, targets = random.normal(size=(16, 20)), np.repeat(np.arange(45), 10)
    features = (classes[targets] @ mixing + random.normal(0, 0.1, (450, 20))).astype(np.float32)
    data = DanData(features[:400], targets[:400], classes[:40, None])
    projections = fit_dan(data, replace(SMALL, steps=400, hidden=64, latent=16), device)
    predicted = (projections.place_images(features[400:]) @ projections.place_classes(classes[40:]).T).argmax(axis=1)
    assert np.mean(predicted == targets[400:] - 40) > 0.9


def weights(scenes, encoder, settings=SMALL, **options):
    head = train_dan(scenes, encoder=encoder, settings=settings, device="cpu", **options).head
    return torch.cat([torch.tensor(array).ravel() for array in head.projections.tensors().values()])


@pytest.mark.parametrize("loss", ["vae", "cmfr", "vsdm", "mcdd"])
def test_each_loss_takes_part_in_training(scenes, tiny_encoders, loss):
    without = SMALL.without(loss)
    assert not torch.equal(weights(scenes, tiny_encoders["dinov2"], without), weights(scenes, tiny_encoders["dinov2"]))


def test_neither_images_nor_words_of_unseen_classes_affect_the_weights(scenes, tiny_encoders, tmp_path, append):
    fewer = shutil.copytree(scenes, tmp_path / "fewer", ignore=shutil.ignore_patterns("harbor", "desert"))
    reworded = append(':desert skos:altLabel "erg" .')
    encoder, unseen = tiny_encoders["siglip"], "Harbour,desert"
    assert torch.equal(weights(scenes, encoder, unseen=unseen), weights(fewer, encoder, unseen=unseen, graph=reworded))


def test_train_command_saves_a_record_and_reports_bad_files(rskg, scenes, tiny_encoders, tmp_path):
    images = shutil.copytree(scenes, tmp_path / "images")
    (images / "beach" / "bad.jpg").write_text("no image")
    options = ["--encoder", tiny_encoders["dinov2"], "--steps", 10, "--seed", 7, "--json"]
    outcome = rskg("train", "dan", images, "--unseen", "harbor,desert", "--out", tmp_path / "dan", *options)
    assert outcome.status == 1 and "bad.jpg" in outcome.err
    assert 0 <= outcome.json["unseen_accuracy"] <= 1
    head = DanHead.load(tmp_path / "dan")
    assert (head.manifest.labels, head.manifest.seed, outcome.json["images"]) == (["beach", "forest"], 7, 12)
    assert head.manifest.vectors_fingerprint == head.vectors.fingerprint


def test_a_class_that_the_graph_lacks_is_named(scenes, tmp_path):
    images = shutil.copytree(scenes, tmp_path / "images")
    (images / "harbor").rename(images / "harbr")
    with pytest.raises(InputError, match=r"harbr\. Did you mean 'harbor'"):
        train_dan(images)
