"""How near the encoder comes to this machine's limits.

encoding.py peak        the image tower's arithmetic, as a share of the processor's fastest matrix product
encoding.py feeding     how fast images reach a device that takes no time, beside what all cores can decode
encoding.py precision   the accuracy of each RSKG_PRECISION, on the second half of each class
"""

import os
import statistics
import sys
import tempfile
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch
from PIL import Image
from timing import DATA, median_seconds, print_row
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rskg.classifiers import ZeroShotClassifier, evaluate
from rskg.core.threads import map_on_threads, usable_threads
from rskg.encoders import PretrainedEncoder, pretrained
from rskg.encoders.interface import encode_chips
from rskg.encoders.torch_runtime import TorchRuntime
from rskg.imagery import read_image
from rskg.imagery.folders import expand_sources

SCENES = {name: list(expand_sources(DATA / name / "images")) for name in ("ucm", "aid")}


def encoder_in(precision):
    os.environ["RSKG_PRECISION"] = precision
    return PretrainedEncoder(device="cpu")


def matrix_peak(dtype):
    """The best rate of oneDNN's product, over a few sizes, with the cores together and apart."""
    rates = []
    for side in (768, 1536, 3072):
        layer, inputs = torch.nn.Linear(side, side, dtype=dtype), torch.randn(side, side, dtype=dtype).to_mkldnn()
        weights, repeats = layer.weight.detach().to_mkldnn(), 2 * (3072 // side) ** 3
        product = partial(torch._C._nn.mkldnn_linear, weight=weights)
        for threads in (1, usable_threads()):
            torch.set_num_threads(threads)
            together = partial(map_on_threads, product, [inputs] * repeats, usable_threads() // threads)
            seconds = min(median_seconds(lambda run=together: deque(run(), maxlen=0), 1) for _ in range(3))
            rates.append(2 * side**3 * repeats / seconds)
    return max(rates)


def peak():
    """Reading, hashing and storing the images count against the encoder."""
    tower = PretrainedEncoder(device="cpu").image_tower()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        tower(torch.zeros(1, 224, 224, 3))
    operations, scenes = counter.get_total_flops(), iter(SCENES["aid"])
    print_row(f"{operations / 1e9:.1f} GFLOP an image", "Images a second", "Matrix peak, GFLOP/s", "Share")
    for precision in ("bfloat16", "float32"):
        encoder, rounds = encoder_in(precision), []
        encoder.load()
        for _ in range(3):
            chips = encode_chips(encoder, [next(scenes) for _ in range(150)])
            rounds.append((150 / median_seconds(partial(list, chips), 1), matrix_peak(getattr(torch, precision))))
        rate, best = map(statistics.median, zip(*rounds, strict=True))
        print_row(precision, f"{rate:.1f}", f"{best / 1e9:.0f}", f"{rate * operations / best:.0%}")


def decode(paths):
    for path in paths:
        Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR).tobytes()


class NoWork(torch.nn.Module):
    def forward(self, pixels):
        return (pixels[:, :16, :16].flatten(1).float(),)


def enlarged(scenes, side):
    folder = Path(tempfile.mkdtemp(dir=os.environ["RSKG_CACHE"]))
    for number, scene in enumerate(scenes):
        read_image(scene).resize((side, side)).save(folder / f"{number}.jpg", quality=92)
    return list(expand_sources(folder))


def feeding():
    """The path of a GPU, with its cache, but with a network that does nothing."""
    print_row("Images a second", "rskg", "Pillow alone, a process a core", "Share")
    cores = usable_threads()
    with ProcessPoolExecutor(cores, get_context("fork")) as pool:
        for name, scenes in (SCENES | {"aid, enlarged": enlarged(SCENES["aid"][::4], 600)}).items():
            paths, rounds = [scene.parts[0] for scene in scenes], []
            shares = [paths[core::cores] for core in range(cores)]
            for number in range(5):
                encoder, runtime = PretrainedEncoder(device="cpu"), TorchRuntime(NoWork(), "cpu", "float32")
                runtime._batcher.size, encoder.chunk_size = 256, pretrained._GPU_CHUNK
                encoder._runtimes[encoder._image_identity], encoder.precision = runtime, f"round {number}"
                ours = median_seconds(partial(deque, encode_chips(encoder, scenes), maxlen=0), 1)
                rounds.append((ours, median_seconds(lambda shares=shares: list(pool.map(decode, shares)), 1)))
            ours, theirs = (len(scenes) / statistics.median(times) for times in zip(*rounds, strict=True))
            side = read_image(scenes[0]).width
            print_row(f"{name}, {side} pixels", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.0%}")


def precision(half="second", *precisions):
    names = ("ucm", "aid", "eurosat")
    print_row("Mean class accuracy", *names)
    for precision in precisions or ("bfloat16", "int8"):
        classifier = ZeroShotClassifier("default", encoder=encoder_in(precision))
        results = (evaluate(classifier, DATA / name / "images", only_half=half) for name in names)
        print_row(precision, *(f"{100 * result.metrics['mean_class_accuracy']:.1f}" for result in results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1] != "precision":
            os.environ["RSKG_CACHE"] = folder
        {"peak": peak, "feeding": feeding, "precision": precision}[sys.argv[1]](*sys.argv[2:])
