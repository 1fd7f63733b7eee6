import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from rskg.core import InputError, ModelError
from rskg.encoders.cache import FeatureCache
from rskg.encoders.interface import Features, encode_chips
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.imagery import read_image
from rskg.imagery.scenes import as_scene


@pytest.fixture
def images(scenes):
    return [read_image(path) for path in sorted(scenes.glob("*/*0.png"))]


@pytest.fixture
def copy(tiny_encoders, tmp_path):
    return shutil.copytree(tiny_encoders["siglip"], tmp_path / "copy")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["siglip", "clip", "dinov2", "vit", "timm"])
def test_every_encoder_keeps_the_contract(pooled, tiny_encoders, images, name, precision, monkeypatch):
    monkeypatch.setenv("RSKG_PRECISION", precision)
    encoder = PretrainedEncoder(tiny_encoders[name], "cpu")
    vectors = pooled(encoder, [*images, Image.new("RGB", (3, 1))])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    alone = pooled(PretrainedEncoder(tiny_encoders[name], "cpu"), images[1:2])
    np.testing.assert_allclose(alone[0], vectors[1], atol=1e-5)
    assert encoder.has_text_tower == (name in ("siglip", "clip"))
    if encoder.has_text_tower:
        texts = encoder.encode_texts(["A Beach", "a longer text about a forest"])
        assert texts.shape == (2, vectors.shape[1])
        np.testing.assert_allclose(encoder.encode_texts(["a beach"])[0], texts[0], atol=1e-5)
    else:
        with pytest.raises(InputError, match="no text tower"):
            encoder.encode_texts(["a beach"])


@pytest.mark.cuda
def test_cuda_matches_the_cpu(pooled, tiny_encoders, images):
    cpu, cuda = (pooled(PretrainedEncoder(tiny_encoders["siglip"], d), images) for d in ("cpu", "cuda"))
    assert (cpu * cuda).sum(axis=1).min() > 0.999


def test_text_past_the_towers_length_still_counts(tiny_encoders):
    start = "sand " * 30
    first, second = PretrainedEncoder(tiny_encoders["siglip"]).encode_texts([start + "and sea", start + "or hills"])
    assert not np.allclose(first, second)


def test_identity_follows_weights_and_preprocessing_and_not_the_path(tiny_encoders, copy):
    original = PretrainedEncoder(tiny_encoders["siglip"]).record.fingerprint
    assert PretrainedEncoder(copy).record.fingerprint == original
    weights = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    safetensors.torch.save_file({name: w + 1 for name, w in weights.items()}, copy / "model.safetensors")
    retrained = PretrainedEncoder(copy).record.fingerprint
    settings = copy / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"image_mean": [0.4] * 3}))
    assert len({original, retrained, PretrainedEncoder(copy).record.fingerprint}) == 3


def test_weights_in_torchs_own_format_load(pooled, tiny_encoders, copy, images):
    torch.save(safetensors.torch.load((copy / "model.safetensors").read_bytes()), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    expected = pooled(PretrainedEncoder(tiny_encoders["siglip"]), images)
    np.testing.assert_allclose(pooled(PretrainedEncoder(copy), images), expected, atol=1e-6)


@pytest.mark.parametrize(
    "weights", [b"cut off", safetensors.torch.save({"other": torch.ones(1)})], ids=["cut", "other"]
)
def test_unusable_weights_are_refused(pooled, copy, images, weights):
    (copy / "model.safetensors").write_bytes(weights)
    with pytest.raises(ModelError, match=r"Can't load|lacks weights"):
        pooled(PretrainedEncoder(copy), images)


def test_no_network_gives_one_clear_message(scenes, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        empty = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "RSKG_CACHE"], str(tmp_path))
        command = [sys.executable, "-c", "from rskg.cli.main import main; main()", "classify", scenes]
        done = subprocess.run(command, env=os.environ | offline | empty, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Can't download the encoder") and done.stderr.count("\n") == 1


def test_features_are_cached_by_content_and_encoder(tiny_encoders, scenes, empty_cache, tmp_path, monkeypatch):
    calls, compute = [], PretrainedEncoder.compute
    monkeypatch.setattr(PretrainedEncoder, "compute", lambda *given, **more: calls.append(1) or compute(*given, **more))

    def feature(name, path):
        return next(encode_chips(PretrainedEncoder(tiny_encoders[name]), [as_scene(path)])).features.pooled

    first = feature("siglip", scenes / "beach/beach0.png")
    renamed = shutil.copy(scenes / "beach/beach0.png", tmp_path / "x.png")
    np.testing.assert_array_equal(feature("siglip", renamed), first)
    assert len(calls) == 1
    assert not np.array_equal(feature("dinov2", renamed), first)
    shutil.copy(scenes / "forest/forest0.png", renamed)
    assert not np.array_equal(feature("siglip", renamed), first)


def computed_anew(cache, numbers):
    asked = []

    def compute(missing):
        asked.extend(missing)
        return [Features(np.full(25_000, number, np.float32)) for number in missing]

    found = [cache.through([bytes([number])], [number], compute)[0].pooled[0] for number in numbers]
    assert found == list(numbers)
    return asked


def test_the_cache_keeps_its_newest_features(tmp_path):
    cache = FeatureCache(tmp_path, most_bytes=3_000_000)
    computed_anew(cache, range(50))
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.val")) < 3_000_000
    assert computed_anew(cache, [49, 48, 0]) == [0]


def test_a_cache_that_is_deleted_while_in_use_comes_back(tmp_path):
    cache = FeatureCache(tmp_path / "cache", most_bytes=10**7)
    computed_anew(cache, [1])
    shutil.rmtree(tmp_path / "cache")
    computed_anew(cache, [2])
    assert computed_anew(cache, [3, 3]) == [3]


def test_a_damaged_cache_heals(tmp_path):
    (tmp_path / "cache.db").write_bytes(b"not a database" * 100)
    cache = FeatureCache(tmp_path, most_bytes=10**7)
    assert computed_anew(cache, [1, 1]) == [1]
    entry = next(tmp_path.rglob("*.val"))
    entry.write_bytes(entry.read_bytes()[:-4] + b"oops")
    assert computed_anew(cache, [1, 1]) == [1]


def test_siglip_1_reads_short_and_long_texts(tiny_encoders, tmp_path, empty_cache):
    import sentencepiece
    import transformers

    folder = shutil.copytree(tiny_encoders["siglip"], tmp_path / "e", ignore=shutil.ignore_patterns("tokenizer*"))
    options = {"vocab_size": 20, "model_type": "char", "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a sandy beach", "a forest"]), model_prefix=tmp_path / "spiece", **options
    )
    tokenizer = transformers.SiglipTokenizer(str(tmp_path / "spiece.model"))
    tokenizer.save_pretrained(folder)
    tokens = tokenizer(["a beach"], padding="max_length", max_length=64, return_tensors="pt")["input_ids"]
    wanted = transformers.AutoModel.from_pretrained(folder).get_text_features(tokens).pooler_output.detach().numpy()
    found = PretrainedEncoder(folder, "cpu").encode_texts(["A beach", "a forest " * 30])
    assert found[0] @ wanted[0] / np.linalg.norm(wanted) > 0.999
    assert np.linalg.norm(found[1]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        (None, "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
        ("google/siglip2-base-patch16-224@v2", "v2"),
        ("someone/other", "main"),
    ],
)
def test_the_default_encoder_is_pinned_and_any_revision_can_be_named(
    name, revision, tiny_encoders, empty_cache, monkeypatch
):
    import huggingface_hub

    asked = []

    def download(repository, revision, **_):
        asked.append(revision)
        return tiny_encoders["siglip"]

    monkeypatch.setattr(huggingface_hub, "repo_info", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert "@" not in PretrainedEncoder(name).record.name
    assert asked == [revision]
