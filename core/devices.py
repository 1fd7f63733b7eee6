"""Choosing where models run and in which number format. A machine with no GPU needs no torch for that."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .launcher import own_place

PRECISIONS = ("auto", "float32", "bfloat16", "int8")
# Of NVIDIA's driver, of its form under WSL, and of AMD's.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


def choose_device(name: str = "auto") -> str:
    """The named device, as torch calls it. `auto` takes CUDA, then Apple's MPS, then the CPU."""
    is_usable: dict[str, Callable[[], bool]] = {"cuda": _cuda_works, "mps": _mps_works, "cpu": lambda: True}
    if name == "auto":
        name = next(kind for kind in is_usable if is_usable[kind]()) if _may_have_gpu() else "cpu"
    if name not in is_usable:
        raise InputError(f"Unknown device '{name}'. Use auto, cpu, cuda or mps.")
    if not is_usable[name]():
        raise InputError(f"This machine has no {name} device that torch can use. Use --device cpu or auto.")
    place = own_place()
    return f"cuda:{place.local_rank}" if name == "cuda" and place.processes > 1 else str(name)


def _may_have_gpu() -> bool:
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return (
        is_apple_silicon or any(Path(file).exists() for file in _GPU_DEVICE_FILES) or bool(shutil.which("nvidia-smi"))
    )


def _cuda_works() -> bool:
    """torch calls a card available even if it is older than any that this build has kernels for."""
    import torch

    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device=f"cuda:{own_place().local_rank}").add(1).item())
    except (RuntimeError, AssertionError):
        return False


def _mps_works() -> bool:
    import torch

    return torch.backends.mps.is_available()


def wanted_precision() -> str:
    chosen = os.environ.get("RSKG_PRECISION") or "auto"
    if chosen not in PRECISIONS:
        raise InputError(f"RSKG_PRECISION is '{chosen}'. Set it to one of: {', '.join(PRECISIONS)}.")
    return chosen


def torch_precision(device: str) -> str:
    """bfloat16 where the device has instructions for it, unless `$RSKG_PRECISION` says otherwise."""
    import torch

    if (chosen := wanted_precision()) in ("float32", "bfloat16"):
        return chosen
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "bfloat16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, then give the caller's random state back."""
    import torch

    # Reading a card's state starts CUDA, which fails on one that torch counts but can't use.
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=cards, device_type="cuda"):
        torch.manual_seed(seed)
        yield
