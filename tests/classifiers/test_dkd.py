import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, strategies as st
from scipy import ndimage

from rskg.classifiers.distillation.augmentation import in_view, random_views
from rskg.classifiers.distillation.cpu_convolutions import quick_convolutions
from rskg.classifiers.distillation.dkd import DualAttention, Outputs, attention_loss, structure_loss, triplet_loss
from rskg.classifiers.distillation.network import StudentNetwork

SEEDS = st.integers(0, 1000)
COLOURS = {"mean": [0.5] * 3, "std": [0.5] * 3}


def student(name, classes=3, **arguments):
    return StudentNetwork.rebuild({"name": name, "arguments": arguments, **COLOURS}, classes)


@torch.no_grad()
def test_dual_attention_starts_as_the_identity_and_follows_its_formula():
    torch.manual_seed(0)
    module, features = DualAttention(64), torch.randn(1, 64, 5, 6)
    torch.testing.assert_close(module(features).features, features)
    line, square = (torch.nn.init.normal_(weights).squeeze().numpy() for weights in module.parameters())
    x = features[0].numpy()
    channel = 1 / (1 + np.exp(-np.correlate(x.mean(axis=(1, 2)), line, "same")))
    y = 2 * channel[:, None, None] * x
    total = sum(
        ndimage.correlate(plane, k, mode="constant") for plane, k in zip((y.mean(0), y.max(0)), square, strict=True)
    )
    np.testing.assert_allclose(module(features).features[0], 2 * y / (1 + np.exp(-total)), atol=1e-4)
    assert len(line) == 3


@given(SEEDS, st.lists(st.integers(0, 2), min_size=5, max_size=5))
def test_triplet_loss_follows_its_formula(seed, classes):
    points = torch.randn(5, 4, generator=torch.Generator().manual_seed(seed))
    unit = F.normalize(points).tolist()
    terms = [
        max(0, math.dist(unit[a], unit[p]) - math.dist(unit[a], unit[n]) + 0.3)
        for a, p, n in itertools.permutations(range(5), 3)
        if classes[a] == classes[p] != classes[n]
    ]
    assert triplet_loss(points, torch.tensor(classes)).item() == pytest.approx(np.mean(terms or [0]), abs=1e-5)


@given(SEEDS)
def test_structure_loss_follows_its_formula(seed):
    random = np.random.default_rng(seed)
    one, other = random.normal(size=(4, 3)), random.normal(size=(4, 7))

    def huber(measure, tuples, count):
        gaps = np.abs([measure(one, *t) - measure(other, *t) for t in tuples])
        return np.where(gaps < 1, gaps**2 / 2, gaps - 0.5).sum() / count

    def distance(x, i, j):
        return math.dist(x[i], x[j]) / np.mean([math.dist(a, b) for a, b in itertools.combinations(x, 2)])

    def cosine(x, i, j, k):
        return (x[i] - x[j]) @ (x[k] - x[j]) / math.dist(x[i], x[j]) / math.dist(x[k], x[j])

    wanted = huber(distance, itertools.permutations(range(4), 2), 16) + 2 * huber(
        cosine, itertools.permutations(range(4), 3), 64
    )
    assert structure_loss(torch.tensor(one), torch.tensor(other)).item() == pytest.approx(wanted, abs=1e-5)
    turned = 5 * one @ np.linalg.qr(random.normal(size=(3, 3)))[0] + 2
    assert structure_loss(torch.tensor(one), torch.tensor(turned)) < 1e-8


def test_identical_images_give_finite_gradients():
    points = torch.ones(4, 3, requires_grad=True)
    (structure_loss(points, torch.randn(4, 3)) + triplet_loss(points, torch.tensor([0, 0, 1, 1]))).backward()
    assert points.grad.isfinite().all()


def test_attention_loss_follows_its_formula():
    torch.manual_seed(0)
    small, large = (Outputs(None, None, torch.rand(1, 3 * n), torch.rand(1, 1, 2 * n, 2 * n)) for n in (1, 2))
    pairs = [
        (small.spatial, large.spatial.view(2, 2, 2, 2).mean(dim=(1, 3))),
        (small.channel, large.channel.view(3, 2).mean(dim=1)),
    ]
    wanted = sum(2 - 2 * F.cosine_similarity(a.flatten(), b.flatten(), dim=0) for a, b in pairs)
    torch.testing.assert_close(attention_loss(small, large), wanted)


def test_a_view_moves_an_attention_map_with_its_image():
    torch.manual_seed(0)
    ramp = torch.arange(64.0)[:, None] + 2 * torch.arange(64.0)
    images, views = ramp.expand(8, 1, 64, 64), random_views(8)
    shrunk_after, shrunk_before = F.avg_pool2d(in_view(images, views), 8), in_view(F.avg_pool2d(images, 8), views)
    torch.testing.assert_close(shrunk_after[..., 1:-1, 1:-1], shrunk_before[..., 1:-1, 1:-1], atol=0.01, rtol=0)


def test_the_students_have_their_stated_sizes():
    assert round(sum(p.numel() for p in student("paper", 30).parameters()) / 1e6, 2) == 4.92
    assert sum(p.numel() for p in student("mobilenetv3_large_100", 45).parameters()) < 5e6


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("paper", {}),
        ("test_convnext", {}),
        ("test_efficientnet", {}),
        ("test_vit", {"img_size": 64}),
        ("test_mambaout", {}),
    ],
)
def test_attention_reaches_the_logits_of_any_kind_of_student(name, arguments):
    network = student(name, **arguments)
    outputs = network(255 * torch.rand(2, 3, 64, 64))
    outputs.logits[0, 0].backward()
    assert outputs.logits.shape == (2, 3) and all(p.grad.any() for p in network.attention.parameters())


def test_quick_convolutions_change_no_result():
    network, pixels = student("mobilenetv3_large_100").eval(), 255 * torch.rand(2, 3, 64, 64)
    with quick_convolutions(network, torch.device("cpu")):
        quick = network(pixels).embedding
    torch.testing.assert_close(quick, network(pixels).embedding)
    assert network.early_layers()[-1] is network.body.blocks[1][1].bn3
