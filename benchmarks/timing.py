"""Timing whole programs, side by side."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

RSKG = str(Path(sys.executable).with_name("rskg"))
DATA = Path(os.environ.get("RSKG_TEST_DATA", "../shared/data"))


@dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def forget_features():
    """Of the cache that `RSKG_CACHE` names. The converted encoders stay."""
    for name in ("features", "dense-features", "map-features"):
        shutil.rmtree(Path(os.environ["RSKG_CACHE"], name), ignore_errors=True)


def python(program, *arguments):
    return [sys.executable, "-c", program, *arguments]


def run(command):
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"Failed: {command}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def side_by_side(commands, repeats=3):
    """Each command's median run. They take turns, so that a slow spell of the machine hits them all."""
    rounds = [[run(command) for command in commands] for _ in range(repeats)]
    return [sorted(runs, key=lambda one: one.seconds)[repeats // 2] for runs in zip(*rounds, strict=True)]


def median_seconds(action, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
