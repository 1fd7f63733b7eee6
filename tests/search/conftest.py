import shutil
from pathlib import Path

import numpy as np
import pytest

from rskg.encoders import PretrainedEncoder
from rskg.search import Index, build_index

# Small, and already on disk, so these tests need no training.
ENCODER = Path(__file__).parents[1] / "stored/format-1/encoder"


@pytest.fixture(scope="session")
def encoder():
    return PretrainedEncoder(ENCODER, "cpu")


@pytest.fixture
def images(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "images")


@pytest.fixture
def build(encoder, tmp_path):
    return lambda paths, **options: build_index(paths, tmp_path / "index", **{"encoder": encoder} | options)


@pytest.fixture
def open_index(encoder, tmp_path):
    return lambda: Index(tmp_path / "index", encoder=encoder)


@pytest.fixture
def chips(images, build, open_index):
    build(images)
    return open_index()


@pytest.fixture
def ponds(write_raster):
    """Forest of 512 by 384 m, with two blue squares whose middles are at these pixels: (48, 48) and (208, 144)."""
    pixels = np.random.default_rng(0).normal((20, 110, 30), 6, (192, 256, 3))
    pixels[32:64, 32:64] = pixels[128:160, 192:224] = (20, 40, 160)
    return write_raster("ponds.tif", pixels.clip(1, 255).astype(np.uint8).transpose(2, 0, 1))


@pytest.fixture
def places(ponds, build, open_index):
    build(ponds, tiles="32,64")
    return open_index()


@pytest.fixture
def no_encoding(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("An image was encoded.")

    return lambda: monkeypatch.setattr(PretrainedEncoder, "encode", refuse)
