import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst

from rskg.classifiers import Tagger
from rskg.core import InputError
from rskg.core.checkpoints import in_stages
from rskg.core.devices import seeded
from rskg.training import loop as training
from rskg.training.disk_arrays import DiskArrays
from rskg.training.loop import Objective, Schedule, fit


class Regression(Objective):
    def __init__(self, scores=(), fail_at=None, noisy=True):
        super().__init__()
        extras = [torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2)] * noisy
        self.network = torch.nn.Sequential(torch.nn.Linear(3, 4), *extras, torch.nn.Linear(4, 1))
        self.network[0].weight.data = self.network[0].weight.data.T.contiguous().T  # as channels-last weights are
        self.register_buffer("inputs", torch.randn(32, 3))
        self.scores, self.fail_at, self.seen, self.weights = list(scores), fail_at, [], []

    def forward(self, rows, done):
        if len(self.seen) == self.fail_at:
            raise KeyboardInterrupt
        self.seen.append(rows)
        predicted = self.network(self.inputs[rows])[:, 0]
        self.precision = predicted.dtype
        return (predicted - self.inputs[rows].sum(dim=1)).square().mean()

    def optimizer(self):
        return torch.optim.Adam(self.parameters(), 0.05, fused=True)

    def validate(self):
        self.weights.append(self.network[0].weight.clone())
        return self.scores.pop(0) if self.scores else None


def train(device="cpu", batch_size=8, patience=None, mixed_precision=False, **options):
    with seeded(0):
        objective = Regression(**options)
        schedule = Schedule(32, 6, batch_size, seed=0, patience=patience, mixed_precision=mixed_precision)
        return objective, fit(objective, schedule, device, name="test", identity="")


def test_every_row_is_seen_once_an_epoch():
    objective, _ = train()
    epochs = np.reshape(objective.seen, (6, 32))
    assert (np.sort(epochs) == np.arange(32)).all() and (epochs[0] != epochs[1]).any()


def test_early_stopping_ends_on_the_best_weights():
    objective, history = train(scores=[1, 3, 2, 2, 9], patience=2)
    assert history.scores == [1, 3, 2, 2] and history.best_epoch == 2
    assert objective.network[0].weight.equal(objective.weights[1])


def test_an_interrupted_run_resumes_to_the_same_weights(empty_cache, monkeypatch):
    whole, _ = train()
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(fail_at=10)
    resumed, _ = train()
    assert len(resumed.seen) == 14 and not list(empty_cache.glob("checkpoints/*"))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_finished_stage_is_not_run_again(empty_cache, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt), in_stages():
        first, _ = train(scores=[2, 1, 1], patience=2)
        raise KeyboardInterrupt
    with in_stages():
        again, history = train(patience=2)
    assert not again.seen and history.scores == [2, 1, 1] and not list(empty_cache.glob("checkpoints/*"))
    torch.testing.assert_close(again.state_dict(), first.state_dict())


def test_divergence_is_an_error(monkeypatch):
    monkeypatch.setattr(Regression, "optimizer", lambda self: torch.optim.SGD(self.parameters(), 1e30))
    with pytest.raises(InputError, match="diverged"):
        train()


@pytest.mark.cuda
def test_a_gpu_trains_in_mixed_precision():
    objective, _ = train("cuda", mixed_precision=True)
    assert objective.precision in (torch.bfloat16, torch.float16) and objective.network[0].weight.is_cuda


def test_two_processes_each_take_a_whole_batch_and_train_as_one_does_on_both(
    tiny_encoders, scenes, scene_table, tmp_path
):
    command = ["train", "ldgcn", scenes, "--table", scene_table, "--out", tmp_path / "m", "--epochs", 20, "--json"]
    command += ["--encoder", tiny_encoders["siglip"], "--device", "cpu"]
    (tmp_path / "job.py").write_text(f"""
import os, runpy, torch
from rskg.cli.main import main
objective, _ = runpy.run_path({__file__!r})["train"](batch_size=4, noisy=False)
torch.save((objective.state_dict(), len(objective.seen[0])), os.environ["RANK"] + ".pt")
main({list(map(str, command))})
""")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "job.py"]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    done = subprocess.run(launcher, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 1, done.stderr
    for rank in (0, 1):
        weights, batch_size = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(weights, train(noisy=False)[0].state_dict(), atol=1e-4, rtol=1e-4)
        assert batch_size == 4
    assert Tagger(model=tmp_path / "m").tag(scenes / "forest/forest0.png")[0].tags[0].label == "trees"


@given(npst.arrays(st.sampled_from([np.uint8, np.float16, np.float32]), npst.array_shapes(min_dims=2)), st.data())
def test_a_disk_array_gives_its_rows_back(array, data):
    stored = DiskArrays([row, row.T] for row in array)
    rows = data.draw(st.lists(st.integers(0, len(array) - 1), min_size=1, max_size=5))
    np.testing.assert_array_equal(stored[rows][0], array[rows])
    np.testing.assert_array_equal(stored[rows][1].T, np.moveaxis(array[rows], 0, -1))
