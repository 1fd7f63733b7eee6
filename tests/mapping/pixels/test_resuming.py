"""Features are kept between runs, and only time depends on them."""

import errno
import tempfile

import numpy as np
import pytest

from rskg.encoders import cache
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.mapping import Layout
from rskg.mapping.pixels import cells, job

pytestmark = pytest.mark.usefixtures("tiny_encoders", "empty_cache")


@pytest.fixture(autouse=True)
def _converted_once(tiny_dinov2, monkeypatch):
    """An empty cache would otherwise convert the encoder again."""
    monkeypatch.setattr(cells, "PretrainedEncoder", lambda *_: tiny_dinov2)


@pytest.fixture(scope="module")
def tiny_dinov2(tiny_encoders):
    return PretrainedEncoder(tiny_encoders["dinov2"], "cpu")


@pytest.fixture
def encoded(monkeypatch):
    """Has an item for each window that an encoder has seen. It raises `stop_at` there."""

    class Windows(list):
        stop_at = None

    windows, compute = Windows(), PretrainedEncoder.compute

    def counting(self, inputs, **options):
        if windows.stop_at and len(windows) >= windows.stop_at:
            raise KeyboardInterrupt
        windows.extend(range(len(inputs)))
        return compute(self, inputs, **options)

    monkeypatch.setattr(PretrainedEncoder, "compute", counting)
    return windows


def assert_same(first, second):
    np.testing.assert_array_equal([first.classes, first.percents], [second.classes, second.percents])


def test_a_rerun_encodes_nothing(scene, truth, ground, mapped, draw, tiny, encoded):
    cold = mapped(scene)
    assert encoded
    encoded.clear()
    assert_same(mapped(scene), cold)
    mapped(scene, "forest,harbor", **tiny)
    mapped(scene, examples=draw(ground.clicks(truth)))
    assert not encoded


def test_a_killed_job_goes_on_where_it_stopped(write_raster, ground, mapped, encoded, monkeypatch, tmp_path):
    monkeypatch.setattr(job, "_AT_ONCE", 1)
    monkeypatch.setattr(cells, "_BASIS_WINDOWS", 2)
    raster = write_raster("in.tif", ground.picture(ground.quarters(300, 700)))
    whole, total = mapped(raster), len(encoded)
    monkeypatch.setenv("RSKG_CACHE", str(tmp_path / "another"))
    encoded.clear()
    encoded.stop_at = total - 4
    with pytest.raises(KeyboardInterrupt):
        mapped(raster)
    encoded.stop_at = None
    assert_same(mapped(raster), whole)
    assert len(encoded) == total


@pytest.mark.parametrize("as_array", [False, True])
def test_a_changed_raster_is_encoded_anew(write_raster, ground, truth, mapped, encoded, as_array):
    """Turned round, it has the same size and tone."""

    def source(picture):
        return picture.transpose(1, 2, 0) if as_array else write_raster("in.tif", picture)

    mapped(source(picture := ground.picture(truth)))
    first = len(encoded)
    mapped(source(picture[:, ::-1, ::-1]))
    assert len(encoded) == 2 * first


def test_other_bands_are_encoded_anew(scene, mapped, encoded):
    mapped(scene)
    encoded.clear()
    mapped(scene, layout=Layout(bands="3,2,1"))
    assert encoded


def test_a_damaged_cache_changes_nothing(scene, mapped, empty_cache):
    first = mapped(scene)
    cache._open.cache_clear()
    files = [path for path in (empty_cache / "map-features").rglob("*") if path.is_file()]
    assert files
    for path in files:
        path.write_bytes(b"damaged" * 1_000)
    assert_same(mapped(scene), first)


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_cache_that_is_full_changes_nothing(scene, mapped, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_put", no_space)
        first = mapped(scene)
    assert_same(mapped(scene), first)


def test_a_full_disk_names_the_cache_and_leaves_the_old_map(scene, mapped, empty_cache, monkeypatch, tmp_path):
    mapped(scene)
    before = (tmp_path / "map.tif").read_bytes()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: PTH123, SIM115
    with pytest.raises(OSError, match="No space") as caught:
        mapped(scene)
    assert caught.value.filename == str(empty_cache)
    assert (tmp_path / "map.tif").read_bytes() == before
