"""The number format that the user asks models to compute in."""

from __future__ import annotations

import os

from .errors import InputError


def wanted_precision() -> str:
    chosen = os.environ.get("RSKG_PRECISION") or "auto"
    if chosen not in ("auto", "float32", "bfloat16"):
        raise InputError(f"RSKG_PRECISION is '{chosen}'. Set it to auto, float32 or bfloat16.")
    return chosen
