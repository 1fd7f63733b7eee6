"""The choices of one embedding run."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..core import limits
from ..core.errors import InputError
from .geometry import GEOMETRIES

# TransH has its paper's margin of 1. These were chosen on the UMLS validation facts.
_MARGINS = {"transr": 4.0, "rotate": 0.3}


@dataclass(frozen=True)
class EmbeddingSettings:
    model: str = "transh"
    dimensions: int = 50
    epochs: int = 100
    #: None chooses it by the number of facts.
    batch_size: int | None = None
    learning_rate: float = 0.03
    negatives: int = 32
    #: None chooses it by the model.
    margin: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model not in GEOMETRIES:
            raise InputError(f"Unknown embedding model '{self.model}'. Use one of: {', '.join(GEOMETRIES)}.")
        for name in ("dimensions", "epochs", "batch_size", "learning_rate", "negatives", "margin"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise InputError(f"The {name.replace('_', ' ')} must be above zero.")
        limits.check_limit(self.dimensions, limits.EMBEDDING_DIMENSIONS, "dimensions")

    @property
    def loss_margin(self) -> float:
        return self.margin or _MARGINS.get(self.model, 1.0)

    def batch_size_for(self, facts: int) -> int:
        """A step updates every entity's vector, so a large graph needs large batches to be quick."""
        return self.batch_size or min(
            max(512, facts // 64), 2**20 // self.dimensions if self.model != "transr" else 2_048
        )
