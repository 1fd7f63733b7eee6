"""The choices of one embedding run."""

import math
from dataclasses import dataclass

from ..core import limits
from ..core.errors import InputError
from .geometry import GEOMETRIES

# TransH has its paper's margin of 1. These were chosen on the UMLS validation facts.
_MARGINS = {"transr": 4.0, "rotate": 0.3}


@dataclass(frozen=True)
class EmbeddingSettings:
    """Which embedding model to train, and how.

    Example:
        >>> EmbeddingSettings(model="rotate", dimensions=32)
    """

    #: `transh`, `transe`, `transr`, `distmult`, `complex` or `rotate`.
    model: str = "transh"
    #: The length of a vector. `complex` and `rotate` count complex numbers.
    dimensions: int = 50
    #: Passes over the facts.
    epochs: int = 100
    #: Facts in a step. None chooses it by the number of facts.
    batch_size: int | None = None
    #: Adam's rate, which falls to zero over the second half of training.
    learning_rate: float = 0.03
    #: Negative samples that a batch shares.
    negatives: int = 32
    #: The margin of the ranking loss. None chooses it by the model.
    margin: float | None = None
    #: The random seed.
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
        """The batch size for this many facts. A step updates every entity, so a large graph needs large batches."""
        largest = 2_048 if self.model == "transr" else 2**20 // self.dimensions
        return self.batch_size or min(max(512, facts // 64), largest)
