import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst

from rskg.core import ModelError, saved_model
from rskg.core.saved_model import Manifest, SavedModel, load_model, save_model


def model(value=1.0, kind="dan"):
    return SavedModel(Manifest(kind=kind), {"w": np.full(3, value, dtype=np.float32)})


@given(npst.arrays(st.sampled_from([np.float32, np.int64]), npst.array_shapes(min_dims=0)), st.lists(st.text()))
def test_round_trip(tmp_path_factory, array, labels):
    folder = tmp_path_factory.mktemp("model")
    saved = SavedModel(Manifest(kind="dan", labels=labels), {"a": array, "transposed": array.T})
    save_model(folder, saved)
    loaded = load_model(folder, "dan")
    assert loaded.manifest == saved.manifest
    for name, tensor in saved.tensors.items():
        np.testing.assert_array_equal(loaded.tensors[name], tensor, strict=True)


def test_saving_again_replaces_the_model_and_keeps_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    save_model(tmp_path, model(1))
    save_model(tmp_path, model(2))
    assert load_model(tmp_path, "dan").tensors["w"][0] == 2
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


def test_an_interrupted_save_leaves_the_old_model(tmp_path, monkeypatch):
    save_model(tmp_path, model(1))
    replace = Path.replace

    def fail_on_the_manifest(draft, target):
        if target.name == saved_model.MANIFEST_FILE:
            raise OSError("disk full")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fail_on_the_manifest)
    with pytest.raises(OSError, match="disk full"):
        save_model(tmp_path, model(2))
    assert load_model(tmp_path, "dan").tensors["w"][0] == 1
    assert not list(tmp_path.glob(".*"))


def test_other_things_are_never_saved_over(tmp_path):
    save_model(tmp_path / "vectors", model(kind="graph-vectors"))
    with pytest.raises(ModelError, match="holds a 'graph-vectors'"):
        save_model(tmp_path / "vectors", model())
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(ModelError, match="Choose another folder"):
        save_model(tmp_path, model())


def test_damaged_weights_are_refused(tmp_path):
    save_model(tmp_path, model())
    weights = next(tmp_path.glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(ModelError, match="damaged"):
        load_model(tmp_path, "dan")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match="Upgrade rskg"):
        load_model(tmp_path, "dan")
