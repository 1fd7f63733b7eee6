"""OpenVINO and torch give what transformers and timm do, and a converted encoder is stored safely."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers as t
from hypothesis import given, strategies as st
from PIL import Image

from rskg.encoders import PretrainedEncoder, conversion, pretrained
from rskg.encoders.interface import encode_chips
from rskg.encoders.openvino_runtime import openvino
from rskg.encoders.preprocessing import Preprocessing
from rskg.encoders.torch_runtime import TorchRuntime
from rskg.imagery.scenes import as_scene

SQUARE = {"height": 32, "width": 32}
PROCESSORS = [
    t.SiglipImageProcessor(size=SQUARE),
    t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
    t.BitImageProcessor(size={"shortest_edge": 40}, crop_size=SQUARE),
    t.ViTImageProcessor(size=SQUARE),
    t.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875),
]


def picture(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def normalised(preprocessing, image):
    return ((preprocessing(image) - np.array(preprocessing.mean)) / np.array(preprocessing.std)).transpose(2, 0, 1)


@given(st.sampled_from(PROCESSORS), st.integers(20, 200), st.integers(20, 200))
def test_preprocessing_is_that_of_transformers(processor, width, height):
    image, ours = picture(width, height), Preprocessing.published(json.loads(processor.to_json_string()))
    np.testing.assert_allclose(normalised(ours, image), processor(image)["pixel_values"][0], atol=0.08)


@given(st.integers(20, 400), st.integers(20, 400))
def test_preprocessing_is_that_of_timm(width, height):
    settings = timm.get_pretrained_cfg("mobilenetv3_large_100.ra_in1k").to_dict()
    image, theirs = picture(width, height), timm.data.create_transform(**timm.data.resolve_data_config(settings))
    assert np.abs(normalised(Preprocessing.published(settings), image) - theirs(image).numpy()).mean() < 0.03


@pytest.mark.parametrize("detail", ["pooled", "summary", "grid"])
@pytest.mark.parametrize("name", ["siglip", "clip", "dinov2", "vit", "timm"])
def test_openvino_gives_the_features_that_torch_does(tiny_encoders, name, detail, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    monkeypatch.setattr(TorchRuntime, "__init__", lambda *_: pytest.fail("It wasn't converted."))
    encoder = PretrainedEncoder(tiny_encoders[name], "cpu")
    encoder = encoder if detail == "pooled" else encoder.dense(detail)
    pixels = encoder.preprocess(picture(50, 40))
    wanted = encoder.image_tower().eval()(torch.tensor(pixels[None]))
    for ours, theirs in zip(encoder.compute([pixels])[0], wanted, strict=True):
        assert ours is theirs is None or np.abs(ours - theirs[0].detach().numpy()).max() < 0.005


def test_a_naflex_model_gives_what_transformers_does(tiny_encoders, tmp_path, pooled, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    layers = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = t.Siglip2VisionModel(t.Siglip2VisionConfig(**layers, patch_size=8, num_patches=16)).eval()
    processor, image = t.Siglip2ImageProcessor(patch_size=8, max_num_patches=16), picture(50, 50)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    wanted = torch.nn.functional.normalize(model(*processor(image, return_tensors="pt").values()).pooler_output)
    np.testing.assert_allclose(pooled(PretrainedEncoder(tmp_path, "cpu"), [image]), wanted.detach(), atol=0.005)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_image_gives_the_same_features_alone_and_among_others(tiny_encoders, precision, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", precision)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    encoder = PretrainedEncoder(tiny_encoders["siglip"], "cpu").dense()
    scenes = [as_scene(picture(40, 40, seed)) for seed in range(21)]
    alone = [next(encode_chips(encoder, [scene])).features.pooled for scene in scenes]
    np.testing.assert_allclose([one.features.pooled for one in encode_chips(encoder, scenes)], alone, atol=1e-6)


def test_int8_is_close_to_float32_and_prints_nothing(tiny_encoders, empty_cache, pooled, monkeypatch, capsys):
    found = []
    for precision in ("float32", "int8"):
        monkeypatch.setenv("RSKG_PRECISION", precision)
        found.append(pooled(PretrainedEncoder(tiny_encoders["siglip"], "cpu"), [picture(40, 40)])[0])
    assert found[0] @ found[1] > 0.995
    smaller, larger = sorted(file.stat().st_size for file in empty_cache.glob("converted/*/*/model.bin"))
    assert smaller < 0.7 * larger
    assert capsys.readouterr().out == ""
    assert "openvino_telemetry" not in sys.modules


def test_a_network_that_cannot_be_converted_runs_in_torch(tiny_encoders, empty_cache, pooled, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", "float32")
    with monkeypatch.context() as patch:
        patch.setattr(openvino(), "convert_model", lambda *_, **__: 1 / 0)
        in_torch = pooled(PretrainedEncoder(tiny_encoders["clip"], "cpu"), [picture(40, 40)])
    assert not list(empty_cache.glob("converted/*/*/seal"))
    converted = pooled(PretrainedEncoder(tiny_encoders["clip"], "cpu"), [picture(40, 40)])
    np.testing.assert_allclose(in_torch, converted, atol=1e-4)


@pytest.fixture
def conversions(tiny_encoders, empty_cache, pooled, monkeypatch):
    """Runs a new encoder, and gives how many conversions there have been."""
    done, results = [], []
    monkeypatch.setattr(pretrained, "from_torch", lambda *given: done.append(1) or conversion.from_torch(*given))

    def run():
        results.append(pooled(PretrainedEncoder(tiny_encoders["dinov2"], "cpu"), [picture(40, 40)]))
        np.testing.assert_allclose(results[-1], results[0], atol=1e-6)
        return len(done)

    return run


def test_an_encoder_is_converted_once_for_each_openvino(conversions, empty_cache, monkeypatch):
    assert (conversions(), conversions()) == (1, 1)
    monkeypatch.setattr(openvino(), "__version__", "2099.1.0-1-abc")
    assert (conversions(), conversions()) == (2, 2)
    assert len(list(empty_cache.glob("converted/*/*/model.bin"))) == 1


@pytest.mark.parametrize("damaged", ["seal", "model.bin", "model.xml"])
def test_a_killed_or_damaged_conversion_is_done_again(conversions, empty_cache, damaged):
    conversions()
    (file,) = empty_cache.glob(f"converted/*/*/{damaged}")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert (conversions(), conversions()) == (2, 2)


def test_a_cache_that_cannot_be_written_costs_only_time(conversions, empty_cache):
    conversions()
    shutil.rmtree(empty_cache / "converted")
    (empty_cache / "converted").touch()
    assert conversions() == 2


def test_the_least_recently_used_conversions_go(tiny_encoders, empty_cache, pooled, monkeypatch):
    monkeypatch.setattr(conversion, "_MOST_BYTES", 0)
    encoder = PretrainedEncoder(tiny_encoders["dinov2"], "cpu")
    for size in (32, 40, 48):
        pooled(encoder.dense(size=size), [picture(40, 40)])
    assert len(list(empty_cache.glob("converted/*/*/model.bin"))) == 2


def test_many_jobs_keep_one_connection_to_the_cache(tiny_encoders, empty_cache):
    encoder, scenes = PretrainedEncoder(tiny_encoders["dinov2"], "cpu"), [as_scene(picture(40, 40))] * 4
    for _ in range(20):
        list(encode_chips(encoder, scenes))
    files = [path.resolve() for path in Path("/proc/self/fd").iterdir()]
    assert files.count(empty_cache / "features/cache.db") == 1


def test_two_processes_at_once_share_one_conversion(tiny_encoders, empty_cache):
    program = f"""
import sys
from rskg.encoders import PretrainedEncoder
PretrainedEncoder({str(tiny_encoders["dinov2"])!r}, "cpu").load()
print("torch" in sys.modules)
"""
    processes = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(process.communicate()[0] for process in processes) == ["False\n", "True\n"]


class SmallMemory(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.batches = []

    def forward(self, batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        self.batches.append(len(batch))
        return (batch * 2,)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_batches_shrink_until_they_fit_and_every_caller_gets_its_own_rows(device):
    network = SmallMemory()
    runtime, inputs = TorchRuntime(network, device, "float32"), np.arange(64, dtype=np.float32).reshape(8, 8, 1)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(np.array(list(pool.map(runtime, inputs)))[:, :, 0], 2 * inputs)
    assert sum(network.batches) == 64
    assert max(network.batches) > 1
