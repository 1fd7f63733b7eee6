import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

os.environ["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).parents[1]
COLOURS = {"beach": (230, 200, 120), "forest": (20, 110, 30), "harbor": (20, 40, 160), "desert": (220, 90, 30)}


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RSKG_") and name != "RSKG_TEST_DATA"]:
            patch.delenv(name)
        patch.setenv("RSKG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _tiny_detail_encoder(request, monkeypatch):
    """So that only the tests of the real encoder download a model."""
    if {"tiny_encoders", "tiny_dans", "tiny_student"} & set(request.fixturenames):
        monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(request.getfixturevalue("tiny_encoders")["dinov2"]))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSKG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("this machine has no CUDA device")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("RSKG_TEST_DATA") or REPOSITORY.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public test data is absent: set RSKG_TEST_DATA (see docs/development.md)")
    return folder


@pytest.fixture(scope="session")
def graph():
    from rskg.kg import load_graph

    return load_graph("default")


@pytest.fixture
def graph_file(tmp_path):
    from rskg.kg import init_graph

    init_graph(tmp_path / "mine.ttl")
    return tmp_path / "mine.ttl"


@pytest.fixture
def append(graph_file):
    """Add Turtle to the end of `graph_file`."""

    def append(turtle):
        with graph_file.open("a", encoding="utf-8") as file:
            file.write(f"\n{turtle}\n")
        return graph_file

    return append


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def rskg(capsys):
    """Run the command in this process."""
    from rskg.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder a class, each of noisy images of one colour."""
    root = tmp_path_factory.mktemp("scenes")
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (root / name).mkdir()
        for number in range(6):
            pixels = np.clip(colour + random.normal(0, 12, (40, 48, 3)), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{name}{number}.png")
    return root


@pytest.fixture(scope="session")
def tiny_encoders(tmp_path_factory):
    """Folders of small models with random weights, by architecture."""
    import timm
    import torch
    import transformers as t
    from tokenizers import Tokenizer, models, pre_tokenizers

    letters = ["<pad>", "<unk>", *"abcdefghijklmnopqrstuvwxyz.,"]
    backend = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, [], unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = t.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>")
    layers = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = layers | {"image_size": 32, "patch_size": 8}
    text = layers | {"vocab_size": len(letters), "max_position_embeddings": 64, "bos_token_id": 1, "eos_token_id": 2}
    square = {"height": 32, "width": 32}
    torch.manual_seed(0)
    parts = {
        "siglip": [
            t.SiglipModel(t.SiglipConfig(text_config=text, vision_config=vision)),
            t.SiglipImageProcessor(size=square),
            tokenizer,
        ],
        "clip": [
            t.CLIPModel(t.CLIPConfig(text_config=text, vision_config=vision, projection_dim=24)),
            t.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square),
            tokenizer,
        ],
        "dinov2": [t.Dinov2Model(t.Dinov2Config(**vision)), t.BitImageProcessor(size=square, crop_size=square)],
        "vit": [t.ViTForImageClassification(t.ViTConfig(**vision)), t.ViTImageProcessor(size=square)],
    }
    root = tmp_path_factory.mktemp("encoders")
    for name, pieces in parts.items():
        for piece in pieces:
            piece.save_pretrained(root / name)
    timm.models.save_for_hf(timm.create_model("test_resnet"), root / "timm", safe_serialization=True)
    return {folder.name: folder for folder in root.iterdir()}


@pytest.fixture(scope="session")
def tiny_dans(tiny_encoders, scenes, tmp_path_factory):
    """Saved DANs for a tiny encoder with a text tower, and for one without."""
    from rskg.classifiers import DanSettings, train_dan

    root = tmp_path_factory.mktemp("dans")
    for name in ("siglip", "dinov2"):
        settings = DanSettings(steps=200, batch_size=64, hidden=64, latent=16)
        train_dan(scenes, encoder=tiny_encoders[name], settings=settings, device="cpu").head.save(root / name)
    return {folder.name: folder for folder in root.iterdir()}


@pytest.fixture(scope="session")
def pooled():
    """An encoder's vectors for some images, past its cache."""
    return lambda encoder, images: np.stack(
        [one.pooled for one in encoder.compute(list(map(encoder.preprocess, images)))]
    )


@pytest.fixture(scope="session")
def real_encoder():
    from rskg.core import EncoderUnavailableError
    from rskg.encoders.files import DEFAULT_ENCODER
    from rskg.encoders.pretrained import PretrainedEncoder

    try:
        return PretrainedEncoder(DEFAULT_ENCODER, "cpu")
    except EncoderUnavailableError:
        pytest.skip(f"{DEFAULT_ENCODER} can't be downloaded here")


@pytest.fixture(scope="session")
def scene_table(scenes, tmp_path_factory):
    """A label table for `scenes`."""
    marks = {"beach": "1,0,1,0", "forest": "0,1,0,0", "harbor": "0,0,1,1", "desert": "1,0,0,0"}
    rows = [f"{name}{number},{row}" for name, row in marks.items() for number in range(6)]
    path = tmp_path_factory.mktemp("tables") / "labels.csv"
    path.write_text("\n".join(["image,sand,trees,water,zorp", *rows]))
    return path


@pytest.fixture(scope="session")
def tiny_tagger(tiny_encoders, scenes, scene_table, tmp_path_factory):
    from rskg.classifiers import LdGcnSettings, train_ldgcn

    folder, settings = tmp_path_factory.mktemp("models") / "tagger", LdGcnSettings(width=16, epochs=30)
    train_ldgcn(scenes, scene_table, encoder=tiny_encoders["siglip"], settings=settings, device="cpu").head.save(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_student(tiny_encoders, scenes, tmp_path_factory):
    from rskg.classifiers import DkdSettings, train_dkd

    settings = DkdSettings(student=str(tiny_encoders["timm"]), size=32, epochs=60, learning_rate=0.005)
    folder = tmp_path_factory.mktemp("models") / "student"
    train_dkd(scenes, encoder=tiny_encoders["siglip"], settings=settings, device="cpu").student.save(folder)
    return folder


@pytest.fixture
def write_raster(tmp_path):
    """Save an array of shape (bands, height, width), with pixels of 2 m unless told otherwise."""
    import rasterio

    def write(name, pixels, descriptions=None, colours=None, **options):
        count, height, width = pixels.shape
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000), "driver": "GTiff"}
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shape = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
        with rasterio.open(tmp_path / name, "w", **shape, **place | options) as file:
            file.write(pixels)
            file.descriptions = descriptions or file.descriptions
            if colours:
                file.colorinterp = [rasterio.enums.ColorInterp[colour] for colour in colours]
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def start_server(tiny_dans, tiny_tagger, tmp_path_factory):
    """Runs `rskg serve` on tiny models, and gives its process and its address."""

    @contextmanager
    def start(graph, *options):
        log = tmp_path_factory.mktemp("server") / "log"
        command = [Path(sys.executable).with_name("rskg"), "serve", "--port", 0, "--graph", graph, *options]
        command += ["--model", tiny_dans["siglip"], "--model", tiny_tagger]
        with log.open("w") as file, subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process:
            try:
                while not (ready := re.search(r"Ready at (\S+)\n", log.read_text())):
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.1)
                yield process, ready[1]
            finally:
                process.terminate()

    return start


@pytest.fixture(scope="session")
def server(start_server, tmp_path_factory):
    """A running service's address, and its graph file."""
    from rskg.kg import init_graph

    init_graph(graph := tmp_path_factory.mktemp("served") / "graph.ttl")
    with start_server(graph) as (_, address):
        yield address, graph
