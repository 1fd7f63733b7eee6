"""A full disk, damaged files, a silent network and Ctrl-C each give a message, and lose nothing."""

import hashlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from rskg.classifiers import DanHead, DanSettings, train_dan
from rskg.core import EncoderUnavailableError, ModelError
from rskg.core.saved_model import check_destination
from rskg.encoders import files as encoder_files
from rskg.encoders.pretrained import PretrainedEncoder
from rskg.mapping import Layout, make_map, tile_map
from rskg.training import loop as training

RSKG = Path(sys.executable).with_name("rskg")


@contextmanager
def disk_full_after(size):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def raster(write_raster):
    return write_raster("scene.tif", np.random.default_rng(0).integers(0, 255, (3, 96, 96), np.uint8))


@pytest.mark.parametrize("suffix", ["tif", "geojson", "gpkg", "parquet", "png"])
def test_a_map_that_almost_fits_the_disk_leaves_the_old_one(rskg, raster, tiny_student, tmp_path, suffix):
    command = ["map", raster, "--model", tiny_student, "--tile", 16, "--out", out := tmp_path / f"map.{suffix}"]
    assert rskg(*command).status == 0
    whole = out.read_bytes()
    with disk_full_after(len(whole) - 100):
        outcome = rskg(*command)
    assert outcome.status == 2 and out.name in outcome.err and out.read_bytes() == whole


def test_a_full_disk_leaves_the_graph_whole(rskg, graph_file):
    before = graph_file.read_bytes()
    with disk_full_after(len(before) // 2):
        outcome = rskg("kg", "define", "oyster farm", "--graph", graph_file)
    assert outcome.status == 2 and str(graph_file) in outcome.err
    assert graph_file.read_bytes() == before and list(graph_file.parent.iterdir()) == [graph_file]


def test_training_outlasts_a_failed_save_and_a_failed_checkpoint(
    scenes, tiny_encoders, empty_cache, tmp_path, monkeypatch, caplog
):
    def train():
        settings = DanSettings(steps=4, batch_size=16, hidden=8, latent=4, use_words=False)
        train_dan(scenes, encoder=tiny_encoders["dinov2"], settings=settings, out=tmp_path / "dan")

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(DanHead, "save", lambda *_: Path("/dev/full").write_bytes(b"weights"))
        train()
    with caplog.at_level("INFO", "rskg"):
        train()
    assert "after step 4" in caplog.text and not list(empty_cache.glob("checkpoints/*"))
    (empty_cache / "checkpoints").rmdir()
    (empty_cache / "checkpoints").touch()
    shutil.rmtree(tmp_path / "dan")
    train()
    assert caplog.text.count("No checkpoint can be saved") == 1 and DanHead.load(tmp_path / "dan").seen


def test_a_damaged_journal_is_not_believed(raster, tiny_student, empty_cache, tmp_path, monkeypatch):
    def run():
        return make_map(raster, tmp_path / "map.csv", model=tiny_student, layout=Layout(tile=16)).classes

    expected = run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tile_map, "write_tile_map", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        run()
    with next(empty_cache.glob("maps-under-way/*/answers")).open("r+b") as answers:
        answers.write(b"\xff" * 256)
    assert run() == expected


def test_damaged_cache_files_are_made_again(rskg, scenes, tiny_dans, empty_cache):
    classify = ["classify", scenes / "beach", "--model", tiny_dans["dinov2"], "--labels", "beach,forest"]
    embed = ["embed", "--epochs", 1, "--no-evaluate"]
    expected = rskg(*classify).out
    rskg(*embed)
    for file in (file for file in empty_cache.rglob("*") if file.is_file()):
        file.write_bytes(np.random.default_rng(0).bytes(file.stat().st_size))
    assert rskg(*classify).out == expected != ""
    assert "rskg embed" in rskg("similar", "harbor").err
    assert rskg(*embed).status == rskg("similar", "harbor").status == 0


def test_a_damaged_encoder_gives_no_scores(rskg, scenes, tiny_encoders, tmp_path):
    weights = shutil.copytree(tiny_encoders["siglip"], tmp_path / "encoder") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-30_000] + b"\xff" * 30_000)
    outcome = rskg("classify", scenes, "--encoder", weights.parent, "--method", "text", "--labels", "a,b")
    assert (outcome.status, outcome.out) == (2, "") and "weights are damaged" in outcome.err


def test_a_silent_network_is_given_up_on(empty_cache, monkeypatch):
    import huggingface_hub

    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = huggingface_hub.HfApi(f"http://127.0.0.1:{silent.getsockname()[1]}", token=False)
        monkeypatch.setattr(huggingface_hub, "repo_info", hub.repo_info)
        monkeypatch.setattr(encoder_files, "_ANSWER_SECONDS", 0.2)
        with pytest.raises(EncoderUnavailableError, match="network connection"):
            encoder_files.find_encoder("nobody/nothing")


def test_output_that_cannot_be_written_gives_one_line():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        run = subprocess.run([RSKG, "kg", "stats"], stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert run.returncode == 2 and run.stderr.count("\n") == 1 and "No space" in run.stderr


def test_a_download_that_has_decayed_is_noticed(tiny_encoders, tmp_path, empty_cache):
    weights = shutil.copytree(tiny_encoders["dinov2"], tmp_path / "snapshot") / "model.safetensors"
    blob = tmp_path / "blobs" / hashlib.sha256(content := weights.read_bytes()).hexdigest()
    blob.parent.mkdir()
    weights.rename(blob)
    weights.symlink_to(blob)
    assert (
        PretrainedEncoder(weights.parent).record.fingerprint
        == PretrainedEncoder(tiny_encoders["dinov2"]).record.fingerprint
    )
    blob.write_bytes(content[:-400] + bytes(400))
    os.utime(blob, (later := weights.lstat().st_mtime + 1, later))
    with pytest.raises(ModelError, match="are damaged"):
        PretrainedEncoder(weights.parent)


def test_a_users_model_inside_the_cache_folder_is_not_saved_over(tiny_student, empty_cache):
    with pytest.raises(ModelError, match="holds a 'dkd' model"):
        check_destination(shutil.copytree(tiny_student, empty_cache / "mine"), "dan")
