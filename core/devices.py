"""Choosing where torch runs, and seeding it without disturbing the caller."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from .errors import InputError
from .launcher import own_place
from .precision import wanted_precision


def choose_device(name: str = "auto") -> torch.device:
    """The named device. `auto` takes CUDA, then Apple's MPS, then the CPU."""
    available: dict[str, Callable[[], bool]] = {
        "cuda": _cuda_works,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
    if name == "auto":
        name = next(kind for kind, is_available in available.items() if is_available())
    if name not in available:
        raise InputError(f"Unknown device '{name}'. Use auto, cpu, cuda or mps.")
    if not available[name]():
        raise InputError(f"This machine has no {name} device that torch can use. Use --device cpu or auto.")
    place = own_place()
    return torch.device(name, place.local_rank) if name == "cuda" and place.processes > 1 else torch.device(name)


def _cuda_works() -> bool:
    """torch calls a card available even if it is older than any that this build has kernels for."""
    try:
        return torch.cuda.is_available() and bool(torch.ones(1, device=f"cuda:{own_place().local_rank}").add(1).item())
    except (RuntimeError, AssertionError):
        return False


def choose_precision(device: torch.device) -> str:
    """bfloat16 on processors with instructions for it, unless `$RSKG_PRECISION` says otherwise."""
    if (chosen := wanted_precision()) != "auto":
        return chosen
    return "bfloat16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, then give the caller's random state back."""
    # Reading a card's state starts CUDA, which fails on one that torch counts but can't use.
    cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(devices=cards, device_type="cuda"):
        torch.manual_seed(seed)
        yield
