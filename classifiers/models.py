"""Opening whichever classifier a saved model is."""

from pathlib import Path

from ..core.errors import InputError, ModelError
from ..core.files import FilePath
from ..core.saved_model import read_manifest
from ..embeddings import VectorsSource
from ..encoders.pretrained import EncoderSource
from ..kg import GraphSource, KnowledgeGraph
from .distillation import student
from .distillation.classifier import StudentClassifier
from .zero_shot.classifier import ZeroShotClassifier

Classifier = ZeroShotClassifier | StudentClassifier


def open_classifier(
    model: FilePath | None = None,
    *,
    graph: KnowledgeGraph | GraphSource = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    device: str = "auto",
    progress: bool = False,
) -> Classifier:
    """Open a student, or the zero-shot classifier.

    Args:
        model: The folder of a student or of a DAN. None is the bundled DAN.
        graph, vectors, encoder, device, progress: As for `ZeroShotClassifier`.

    Example:
        >>> label = open_classifier("my-student").classify("tiles/a.jpg")[0].label
    """
    kind = read_manifest(Path(model)).kind if model else None
    if kind == "ldgcn":
        raise ModelError(f"{model} is a tagger. Use it with 'rskg tag', or with 'rskg evaluate --table'.")
    if kind == "pixel-examples":
        raise ModelError(f"{model} holds the examples of a map. Use it with 'rskg map'.")
    if model and kind == student.KIND:
        if vectors or encoder:
            raise InputError("A student needs no encoder and no vectors. Leave them out.")
        return StudentClassifier(model, graph=graph, device=device)
    return ZeroShotClassifier(graph, model=model, vectors=vectors, encoder=encoder, device=device, progress=progress)
