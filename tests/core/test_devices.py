"""Cards that torch can't use, and the operations that Apple's MPS lacks."""

from functools import cache
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchgen
from hypothesis import given, strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torchgen.gen import parse_native_yaml

from rskg.classifiers import DanSettings, DkdSettings, train_dan, train_dkd
from rskg.classifiers.distillation import augmentation as views, dkd, objective, teacher
from rskg.core import InputError
from rskg.core.devices import choose_device
from rskg.embeddings import EmbeddingSettings, embed_graph, training as embedding_training
from rskg.kg import load_graph


@pytest.fixture
def unusable_card(monkeypatch):
    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr("rskg.core.devices._may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", fail)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    return fail


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_training_runs_beside_a_card_whose_driver_is_too_old(unusable_card, scenes, tiny_encoders, device):
    settings = DanSettings(steps=2, batch_size=16, hidden=8, latent=4, use_words=False)
    assert len(train_dan(scenes, encoder=tiny_encoders["dinov2"], settings=settings, device=device).head.seen) == 4
    assert embed_graph(load_graph("published"), EmbeddingSettings(epochs=1), device=device).vectors.dimensions == 50


def test_a_card_that_runs_no_kernel_is_passed_over(unusable_card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: unusable_card())
    assert choose_device("auto") == "cpu"
    with pytest.raises(InputError, match="--device cpu"):
        choose_device("cuda")


@cache
def lacking_on_mps():
    """By torch's own table of kernels: the operations that have one for CUDA, and none for MPS."""
    folder = Path(torchgen.__file__).parent / "packaged/ATen/native"
    table = parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))
    kernels = {str(key): set(map(str, index.index)) for key, index in table.backend_indices.items()}
    general = set().union(*(names for key, names in kernels.items() if key.startswith("Composite")))
    delegated = {str(f.func.name): str(f.structured_delegate) for f in table.native_functions if f.structured_delegate}
    lacking = kernels["CUDA"] - kernels["MPS"] - general - delegated.keys()
    # These three have kernels that refuse some sizes or options, or that came after the oldest torch that rskg takes.
    return (
        lacking
        | {name for name, target in delegated.items() if target in lacking}
        | {"take", "_adaptive_avg_pool2d", "_cdist_backward"}
    )


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.lacking, self.count = set(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.name().removeprefix("aten::")
        self.count += 1
        if name in lacking_on_mps() or (name == "grid_sampler_2d" and arguments[3]):
            self.lacking.add(name)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("model", ["transh", "transr", "rotate"])
def test_embedding_needs_only_what_mps_has(model, monkeypatch):
    operations, train = Operations(), embedding_training.train_model

    def watched(*arguments):
        with operations:
            return train(*arguments)

    monkeypatch.setattr(embedding_training, "train_model", watched)
    embed_graph(load_graph("published"), EmbeddingSettings(model, epochs=1), evaluate=False, device="cpu")
    assert operations.count > 100
    assert operations.lacking == set()


def test_distilling_needs_only_what_mps_has(scenes, tiny_encoders, monkeypatch):
    operations = Operations()

    def watched(forward):
        def run(self, *arguments):
            forward(self, *arguments)  # what is made once, on the CPU, is now cached
            with operations:
                forward(self, *arguments).backward()
            return forward(self, *arguments)

        return run

    for kind in (objective.Distillation, teacher._Teaching):
        monkeypatch.setattr(kind, "forward", watched(kind.forward))
    monkeypatch.setattr(teacher, "_FEWEST_STEPS", 1)
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    settings = DkdSettings(student=str(tiny_encoders["timm"]), size=96, epochs=1)
    train_dkd(scenes, encoder=tiny_encoders["siglip"], settings=settings, device="cpu")
    assert operations.count > 100
    assert operations.lacking == set()


@given(st.integers(1, 40), st.integers(1, 40))
def test_averaging_is_adaptive_pooling(length, size):
    values = torch.randn(3, length, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(dkd._averaged(values, size), F.adaptive_avg_pool1d(values, size))


def test_a_view_repeats_the_border():
    torch.manual_seed(0)
    batch, maps = torch.rand(8, 2, 7, 7), views.random_views(8)
    grid = F.affine_grid(maps, [8, 1, 12, 12], align_corners=False)
    wanted = F.grid_sample(batch, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(views.in_view(batch, maps, 12), wanted)
