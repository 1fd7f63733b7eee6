"""How a student is distilled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from ...core import limits
from ...core.errors import InputError
from ...encoders.files import RESNET_101

DEFAULT_STUDENT = "mobilenetv3_large_100.ra_in1k"
PAPER_STUDENT = "paper"


@dataclass(frozen=True)
class DkdSettings:
    """For `train_dkd`.

    Args:
        batch_size, learning_rate, seed: Of training.
        da_weight, ss_weight: Of the paper's attention loss and structure loss.

    Example:
        >>> settings = DkdSettings(epochs=10).without("hint")
    """

    #: `paper`, a timm model's name, or its folder.
    student: str = DEFAULT_STUDENT
    #: The side of the student's input in pixels.
    size: int = 160
    #: None gives 20, more on a small set and fewer on a large one.
    epochs: int | None = None
    batch_size: int = 32
    learning_rate: float = 2.5e-3
    da_weight: float = 3.0
    ss_weight: float = 25.0
    #: Of the teacher's softened scores, which the paper doesn't use.
    soft_weight: float = 1.0
    #: Of the teacher's feature map, which the paper doesn't use either.
    hint_weight: float = 10.0
    #: Train the teacher's encoder too, and not only its head.
    finetune_teacher: bool = False
    #: The share of the images that is held out for early stopping.
    validation: float = 0.0
    seed: int = 0
    #: The teacher's, where the run is given none.
    encoder: str | None = None

    def __post_init__(self) -> None:
        if not 32 <= self.size <= limits.INPUT_SIZE:
            raise InputError(f"The input size must be from 32 to {limits.INPUT_SIZE} pixels.")
        if self.batch_size < 2 or (self.epochs is not None and self.epochs < 1):
            raise InputError("Distilling needs a batch size of at least 2, and at least 1 epoch.")
        if not (0 <= self.validation <= 0.5 and 0 < self.learning_rate < 10):
            raise InputError("The validation share must be from 0 to 0.5, and the learning rate above 0.")

    def without(self, *losses: str) -> DkdSettings:
        if unknown := set(losses) - {"da", "ss", "soft", "hint"}:
            raise InputError(f"Unknown loss '{min(unknown)}'. The losses are da, ss, soft and hint.")
        off: dict[str, Any] = {f"{loss}_weight": 0.0 for loss in losses}
        return replace(self, **off)

    @classmethod
    def paper(cls) -> DkdSettings:
        """The paper's student and losses, under a ResNet-101."""
        return cls(
            student=PAPER_STUDENT,
            size=224,
            epochs=100,
            soft_weight=0,
            hint_weight=0,
            finetune_teacher=True,
            encoder=RESNET_101,
        )
