"""How a DAN is built and trained."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ...core.errors import InputError


@dataclass(frozen=True)
class DanSettings:
    """For `train_dan`.

    Args:
        steps, batch_size, learning_rate, seed: Of training.
        hidden, latent: The sizes of the hidden layers and of the shared space.
        vae_weight, cmfr_weight, mcdd_weight: Of the paper's losses.

    Example:
        >>> settings = DanSettings(steps=400).without("mcdd")
    """

    steps: int = 800
    batch_size: int = 128
    learning_rate: float = 3e-3
    hidden: int = 256
    latent: int = 64
    vae_weight: float = 1.0
    #: Within the VAE loss.
    divergence_weight: float = 0.25
    cmfr_weight: float = 2.37
    #: For 768 features, and in proportion for others: if it outweighs reconstruction, all codes collapse into one.
    vsdm_weight: float = 30.0
    mcdd_weight: float = 1.0
    #: `graph`, `text` or `both`.
    class_vectors: str = "graph"
    #: Also learn the graph's categories that have no images, from their words. Needs a text tower.
    use_words: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.batch_size, self.hidden, self.latent) < 1:
            raise InputError("A DAN's steps, batch size and layer sizes must be at least 1.")
        if not any((self.vae_weight, self.cmfr_weight, self.vsdm_weight, self.mcdd_weight)):
            raise InputError("With every loss switched off, a DAN would learn nothing.")
        if self.class_vectors not in ("graph", "text", "both"):
            raise InputError(f"Unknown class vectors '{self.class_vectors}'. Use graph, text or both.")

    def without(self, *losses: str) -> DanSettings:
        """The settings with some losses switched off. `vae` stands for both of its terms."""
        if unknown := set(losses) - {"vae", "cmfr", "vsdm", "mcdd"}:
            raise InputError(f"Unknown loss '{min(unknown)}'. The losses are vae, cmfr, vsdm and mcdd.")
        off: dict[str, Any] = {f"{loss}_weight": 0.0 for loss in losses}
        return replace(self, **off)
