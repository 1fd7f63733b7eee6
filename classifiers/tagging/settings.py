"""How an LD-GCN is built and trained."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ...core.errors import InputError
from ...encoders.files import RESNET_101
from ..remembered import RENDERING_SETTINGS
from .label_graph import LabelGraphSettings


@dataclass(frozen=True)
class LdGcnSettings:
    """For `train_ldgcn`.

    Args:
        use_sem, width, dropout, label_graph: The network's parts and sizes.
        finetune: Train the encoder too.
        batch_size, learning_rate, label_smoothing, seed: Of training.

    Example:
        >>> settings = LdGcnSettings(layers=1).without("kernel")
    """

    #: LRGCN's graph convolutions. 0 leaves it out.
    layers: int = 2
    use_sem: bool = True
    #: Add a linear head on the encoder's pooled vector.
    use_pooled: bool = True
    #: Average with a kernel regression on the training images. Not when fine-tuning.
    use_kernel: bool = True
    #: Help labels that have under ten images with the graph's words. Needs a frozen encoder with a text tower.
    use_words: bool = True
    width: int = 128
    dropout: float = 0.3
    label_smoothing: float = 0.03
    label_graph: LabelGraphSettings = field(default_factory=LabelGraphSettings)
    #: The side of the encoder's input in pixels. None is the encoder's own.
    size: int | None = None
    finetune: bool = False
    #: None gives 8, and more on a small set.
    epochs: int | None = None
    batch_size: int = 32
    learning_rate: float = 2e-3
    #: The encoder's learning rate, as a share of the head's.
    encoder_rate: float = 0.01
    #: `adamw` with cosine decay and early stopping, or the paper's `sgd` with two steps down.
    optimizer: str = "adamw"
    #: The share of the images that is held out for early stopping and for the thresholds.
    validation: float = 0.2
    seed: int = 0
    #: Where the run is given none.
    encoder: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.layers <= 8 or min(self.width, self.batch_size, 1 if self.epochs is None else self.epochs) < 1:
            raise InputError("An LD-GCN has 0 to 8 layers, and a width, batch size and epochs of at least 1.")
        if not (0 < self.validation <= 0.5 and 0 < self.learning_rate < 10):
            raise InputError("The validation share must be above 0 and at most 0.5, and the learning rate above 0.")
        if not (self.uses_grid or self.use_pooled):
            raise InputError("With no LRGCN, SEM or pooled head, the network would be empty.")
        if self.optimizer not in ("adamw", "sgd"):
            raise InputError(f"Unknown optimizer '{self.optimizer}'. Use adamw or sgd.")

    @property
    def uses_grid(self) -> bool:
        return bool(self.layers or self.use_sem)

    def without(self, *parts: str) -> LdGcnSettings:
        if unknown := set(parts) - {"sem", "pooled", "kernel", "words"}:
            raise InputError(f"Unknown part '{min(unknown)}'. The parts are sem, pooled, kernel and words.")
        off: dict[str, Any] = {f"use_{part}": False for part in parts}
        return replace(self, **off)

    @classmethod
    def paper(cls) -> LdGcnSettings:
        """The paper's recipe, on a ResNet-101."""
        plain = cls(
            use_pooled=False,
            use_kernel=False,
            encoder=RESNET_101,
            width=512,
            dropout=0,
            label_smoothing=0,
            label_graph=LabelGraphSettings(0, 0, "none", 0),
        )
        return replace(
            plain, finetune=True, epochs=50, batch_size=16, learning_rate=0.05, encoder_rate=0.1, optimizer="sgd"
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> LdGcnSettings:
        own = {name: value for name, value in record.items() if name not in RENDERING_SETTINGS}
        return replace(cls(**own), label_graph=LabelGraphSettings(**record["label_graph"]))
