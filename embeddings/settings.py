"""The choices of one embedding run."""

from __future__ import annotations

from dataclasses import dataclass

from ..core import limits
from ..core.errors import InputError
from .geometry import GEOMETRIES


@dataclass(frozen=True)
class EmbeddingSettings:
    model: str = "transh"
    dimensions: int = 50
    epochs: int = 100
    batch_size: int = 512
    learning_rate: float = 0.02
    negatives: int = 8
    margin: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model not in GEOMETRIES:
            raise InputError(f"Unknown embedding model '{self.model}'. Use one of: {', '.join(GEOMETRIES)}.")
        for name in ("dimensions", "epochs", "batch_size", "learning_rate", "negatives", "margin"):
            if not getattr(self, name) > 0:
                raise InputError(f"The {name.replace('_', ' ')} must be above zero.")
        limits.check_limit(self.dimensions, limits.EMBEDDING_DIMENSIONS, "dimensions")
