"""Opening whichever classifier a saved model is."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, ModelError
from ..core.saved_model import read_manifest
from .distillation import student

if TYPE_CHECKING:
    from ..embeddings import VectorsSource
    from ..imagery.pretrained import EncoderSource
    from ..kg import GraphSource, KnowledgeGraph
    from .distillation.inference import StudentClassifier
    from .zero_shot import ZeroShotClassifier


def open_classifier(
    model: str | os.PathLike[str] | None = None,
    *,
    graph: KnowledgeGraph | GraphSource = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    device: str = "auto",
    progress: bool = False,
) -> ZeroShotClassifier | StudentClassifier:
    """A student, or the zero-shot classifier with this DAN or the bundled one."""
    kind = read_manifest(Path(model)).kind if model else None
    if kind == "ldgcn":
        raise ModelError(f"{model} is a tagger. Use it with 'rskg tag', or with 'rskg evaluate --table'.")
    if model and kind == student.KIND:
        from .distillation.inference import StudentClassifier

        if vectors or encoder:
            raise InputError("A student needs no encoder and no vectors. Leave them out.")
        return StudentClassifier(model, graph=graph, device=device)
    from .zero_shot import ZeroShotClassifier

    return ZeroShotClassifier(graph, model=model, vectors=vectors, encoder=encoder, device=device, progress=progress)
