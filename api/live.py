"""Models for long-running programs, which follow edits to the graph file, and retraining."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from PIL import Image

from ..classifiers.distillation.classifier import StudentClassifier
from ..classifiers.models import Classifier
from ..classifiers.zero_shot.classifier import ZeroShotClassifier
from ..core.errors import InputError, ModelError
from ..core.files import FilePath, file_stamps
from ..core.saved_model import MANIFEST_FILE, EncoderRecord, read_manifest
from ..embeddings import vectors_folders
from ..encoders.pretrained import PretrainedEncoder, encoder_for
from ..kg import GraphSource, KnowledgeGraph
from ..kg.editing.saving import OpenGraph
from ..kg.sources import locate

if TYPE_CHECKING:
    from ..classifiers.tagging.tagger import Tagger

Model = TypeVar("Model")

BUNDLED = "bundled"


@dataclass(frozen=True)
class Models:
    """All that is served, for one state of the files. A model is known by its folder's name."""

    #: On the first DAN that was given, or the bundled one. It lends the service its graph, vectors and encoder.
    zero_shot: ZeroShotClassifier
    #: The first of each is the default.
    classifiers: dict[str, Callable[[], Classifier]]
    taggers: dict[str, Callable[[], Tagger]]
    #: The classifiers that read words, and so can explain.
    explaining: set[str]

    def classifier(self, name: str | None = None) -> Classifier:
        return _pick(self.classifiers, name, "classifier")

    def tagger(self, name: str | None = None) -> Tagger:
        return _pick(self.taggers, name, "tagger")


def _pick(models: dict[str, Callable[[], Model]], name: str | None, noun: str) -> Model:
    if name and name not in models:
        raise InputError(f"No {noun} '{name}' is served. There are: {', '.join(models)}.")
    return models[name or next(iter(models))]()


class LiveModels:
    """The models that a service offers. They are loaded again when their files or the graph change.

    Args:
        graph, vectors, encoder, device: As for `ZeroShotClassifier`.
        models: The folders of DANs, taggers and students, besides the bundled ones.

    Example:
        >>> live = LiveModels("my.ttl", models=["my-student"])
    """

    def __init__(
        self,
        graph: GraphSource = None,
        *,
        models: Sequence[FilePath] = (),
        vectors: FilePath | None = None,
        encoder: str | None = None,
        device: str = "auto",
    ) -> None:
        files = locate(graph)
        self.graph_source, self._vectors, self._encoder_name, self._device = files.name, vectors, encoder, device
        self._folders = {Path(os.path.abspath(folder)).name: Path(folder) for folder in models}  # noqa: PTH100
        if len(self._folders) < len(models) or BUNDLED in self._folders:
            raise InputError(
                f"Models are served under their folders' names, which must differ, and not be '{BUNDLED}'."
            )
        folders = [vectors, *models] if vectors else [*vectors_folders(files.name), *models]
        self._watched = [*files.paths, *(Path(folder, MANIFEST_FILE) for folder in folders)]
        self._encoders: dict[str | None, PretrainedEncoder] = {}
        self._students: dict[str, tuple[object, StudentClassifier]] = {}
        self._earlier: dict[str, ZeroShotClassifier] = {}
        #: @private Edits go through it, so that they and the reload take time only for what changed.
        self.graph_file = OpenGraph(files.name)
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._stamps = file_stamps(self._watched)
        self._models = self._load()

    def current(self, *, wait: bool = True) -> Models:
        """@private For the files as they are now. Raises while one of them is broken. Without `wait`, it gives the last
        ones while another thread is loading."""
        if self._lock.acquire(blocking=wait):
            try:
                if (stamps := file_stamps(self._watched)) != self._stamps:
                    self._models, self._fault, self._stamps = self._load(), None, stamps
            except InputError as error:  # the graph file's own fault, which lasts until it changes
                self._fault, self._stamps = str(error), stamps
            finally:
                self._lock.release()
        if self._fault:
            raise InputError(self._fault)
        return self._models

    def warm_up(self) -> None:
        """Load everything now, so that the first request is as quick as the rest."""
        models = self.current()
        zero_shot, blank = models.zero_shot, Image.new("RGB", (64, 64))
        zero_shot.encoder.load()
        self.graph_file.warm_up()
        zero_shot.classify(
            blank, zero_shot.head.seen[:2] if zero_shot.head.seen[0] in zero_shot.graph.entities else "a,b"
        )
        for name in self._folders:
            if name in models.taggers:
                models.tagger(name).tag(blank)
            elif models.classifier(name).labels:
                models.classifier(name).classify(blank)

    def _load(self) -> Models:
        graph = self.graph_file.load()
        classifiers: dict[str, Callable[[], Classifier]] = {}
        taggers: dict[str, Callable[[], Tagger]] = {}
        dans: dict[str, ZeroShotClassifier] = {}
        for name, folder in self._folders.items():
            manifest = read_manifest(folder)
            if manifest.kind == "dkd":
                classifiers[name] = _given(self._student(name, graph))
            elif manifest.kind == "ldgcn" and manifest.encoder:
                taggers[name] = _given(_open_tagger(graph, folder, self.encoder(manifest.encoder)))
            elif manifest.kind == "dan" and manifest.encoder:
                dans[name] = self._zero_shot(name, graph, self.encoder(manifest.encoder))
                classifiers[name] = _given(dans[name])
            else:
                raise ModelError(f"{folder} holds a '{manifest.kind}' model. Serve DANs, taggers and students.")

        bundled = cache(lambda: self._zero_shot(BUNDLED, graph, self.encoder(None)))
        classifiers[BUNDLED] = bundled
        taggers[BUNDLED] = cache(lambda: _open_tagger(graph, None, self.encoder(None)))
        explaining = {BUNDLED, *(name for name, dan in dans.items() if dan.encoder.has_text_tower)}
        return Models(next(iter(dans.values()), None) or bundled(), classifiers, taggers, explaining)

    def _zero_shot(self, name: str, graph: KnowledgeGraph, encoder: PretrainedEncoder) -> ZeroShotClassifier:
        classifier = ZeroShotClassifier(graph, model=self._folders.get(name), vectors=self._vectors, encoder=encoder)
        if name in self._earlier:
            classifier.follow(self._earlier[name])
        self._earlier[name] = classifier
        return classifier

    def _student(self, name: str, graph: KnowledgeGraph) -> StudentClassifier:
        """Its network outlasts an edit of the graph."""
        stamps = file_stamps([self._folders[name] / MANIFEST_FILE])
        if name not in self._students or self._students[name][0] != stamps:
            self._students[name] = stamps, StudentClassifier(self._folders[name], device=self._device)
        student = copy.copy(self._students[name][1])
        student.graph = graph
        return student

    def encoder(self, trained_on: EncoderRecord | None) -> PretrainedEncoder:
        """@private Models on the same weights share one copy of them."""
        name = encoder_for(trained_on, self._encoder_name) if trained_on else self._encoder_name
        if name not in self._encoders:
            new = PretrainedEncoder(name, self._device)
            same = (old for old in list(self._encoders.values()) if old.record.fingerprint == new.record.fingerprint)
            self._encoders[name] = next(same, new)
        return self._encoders[name]


def _open_tagger(graph: KnowledgeGraph, folder: Path | None, encoder: PretrainedEncoder) -> Tagger:
    from ..classifiers.tagging.tagger import Tagger  # loads torch, which takes longer than all the rest of a start

    return Tagger(graph, model=folder, encoder=encoder)


def _given(model: Model) -> Callable[[], Model]:
    return lambda: model
