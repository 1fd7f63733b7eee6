"""Ray runs in a network namespace that has only loopback, so nothing can leave, and every attempt is counted."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
COLOURS = {"beach": (230, 200, 120), "desert": (220, 90, 30), "forest": (20, 110, 30), "harbor": (20, 40, 160)}


def attempts_to_leave():
    """The kernel's count of packets and connections that found no route, over IPv4 and IPv6."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    six = Path("/proc/net/snmp6")
    counters = dict(map(str.split, six.read_text().splitlines())) if six.exists() else {}
    return int(values[names.index("OutNoRoutes")]) + int(counters.get("Ip6OutNoRoutes", 0))


def map_here_and_on_ray(folder, student, dan):
    import ray

    from rskg.classifiers import StudentClassifier, ZeroShotClassifier
    from rskg.mapping import Layout, make_map, on_ray

    encode = on_ray._encode_job

    def dying_once(job, shared):
        if not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return encode(job, shared)

    on_ray._encode_job = dying_once
    tasks = {
        "student": StudentClassifier(student).prepare(),
        "dan": ZeroShotClassifier(model=dan).prepare(list(COLOURS), method="dan"),
    }
    # Ray is told of a GPU that isn't there, whose worker computes on the CPU.
    ray.init = partial(ray.init, num_gpus=1)
    on_ray._GPU_DEVICE = "cpu"
    runs = {"here": {}, "tasks": {"ray": "local", "device": "cpu"}, "gpu": {"ray": "local"}}
    with on_ray.connected("local"):
        for name, task in tasks.items():
            for run, options in runs.items():
                make_map(folder / "in.tif", folder / f"{name}-{run}.geojson", task, layout=Layout(32), **options)
        workers = sum(actor["ActorClassName"] == "_GpuWorker" for actor in ray._private.state.actors().values())
        for run, options in runs.items():
            os.environ["RSKG_CACHE"] = str(folder / run)  # or the first run's features would serve them all
            make_map(folder / "in.tif", folder / f"pixels-{run}.tif", tasks["dan"], **options)
    by_ray = attempts_to_leave()
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect(("192.0.2.1", 9))  # only looks the route up, and there is none
    return {"by_ray": by_ray, "by_probe": attempts_to_leave() - by_ray, "gpu_workers": workers}


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_student, tiny_dans, tiny_encoders):
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("Ray is tested only in a network namespace, which needs Linux's unshare and ip")
    folder, random = tmp_path_factory.mktemp("ray"), np.random.default_rng(0)
    tiles = np.array(list(COLOURS.values()))[random.integers(4, size=(16, 20))]
    pixels = tiles.repeat(32, axis=0).repeat(32, axis=1).transpose(2, 0, 1) + random.normal(0, 12, (3, 512, 640))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 5e5, 0, -2, 4e6)}
    with rasterio.open(folder / "in.tif", "w", "GTiff", 640, 512, 3, dtype="uint8", **place) as file:
        file.write(pixels.clip(1, 255).astype(np.uint8))
    run = subprocess.run(
        [*ISOLATED, sys.executable, __file__, folder, tiny_student, tiny_dans["siglip"]],
        env=os.environ | dict.fromkeys(["RSKG_SMALL_ENCODER", "RSKG_DETAIL_ENCODER"], str(tiny_encoders["dinov2"])),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    return folder, json.loads(run.stdout.splitlines()[-1])


def test_a_local_ray_tries_no_address_beyond_loopback(job):
    assert (job[1]["by_ray"], job[1]["by_probe"]) == (0, 1)


def test_each_map_keeps_one_worker_on_the_gpu(job):
    assert job[1]["gpu_workers"] == 2


@pytest.mark.parametrize("run", ["tasks", "gpu"])
@pytest.mark.parametrize("model", ["student", "dan"])
def test_ray_gives_the_same_map_although_a_worker_is_killed(job, model, run):
    here, there = (geopandas.read_file(job[0] / f"{model}-{name}.geojson") for name in ("here", run))
    assert (job[0] / "killed").exists()
    assert here.equals(there)


@pytest.mark.parametrize("run", ["tasks", "gpu"])
def test_ray_gives_the_same_map_of_pixels(job, run):
    with rasterio.open(job[0] / "pixels-here.tif") as here, rasterio.open(job[0] / f"pixels-{run}.tif") as there:
        np.testing.assert_array_equal(here.read(), there.read())


if __name__ == "__main__":
    print(json.dumps(map_here_and_on_ray(*map(Path, sys.argv[1:]))))
