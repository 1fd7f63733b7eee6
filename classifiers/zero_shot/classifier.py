"""Classifying images into categories that are described rather than trained."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

import rskg_data

from ...core import limits
from ...core.errors import InputError, ModelError
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...embeddings import GraphSpace, VectorsSource, find_vectors
from ...encoders.paired import find_summary_encoder
from ...encoders.pretrained import EncoderSource, as_encoder, encoder_for
from ...imagery.folders import LabelledImages, gather_classes
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Images
from ...kg import GraphSource, Kind, KnowledgeGraph, load_graph
from ...kg.categories import Categories
from ...kg.reader import default_graph
from ...training.datasets import encode_classes
from ..dan.evidence import DanEvidence, dan_evidence
from ..dan.head import DanHead
from ..remembered import recall_rendering
from ..results import Classification, Method
from ..task import Task, raise_unreadable
from ..words.candidates import Candidates, entity_candidate, resolve_candidates
from ..words.containment import find_containment
from ..words.evidence import text_evidence
from ..words.labels import Labels, known_names, split_labels
from ..words.prompts import text_vectors
from ..words.sizes import for_pixel_size
from .background import SceneVectors
from .explanation import Explainer
from .predictor import ZeroShotPredictor

_MOST_BACKGROUND_SCENES = 500
_RECENT_TASKS = 16
Examples = LabelledImages | None


class ZeroShotClassifier:
    """A graph, its vectors, an encoder and a DAN, checked to belong together.

    Args:
        graph: A Turtle file, `default`, `published` or a loaded graph. None is `$RSKG_GRAPH`, else `default`.
        model: A DAN or its folder, which brings its own encoder and vectors. None is the bundled one.
        vectors: Graph vectors or their folder. None is the graph's own, else the bundled ones.
        encoder, device: As for `PretrainedEncoder`.
        progress: Whether to show bars on a terminal.

    Example:
        >>> label = ZeroShotClassifier().classify("tiles/a.jpg", "beach,forest")[0].label
    """

    #: It takes any labels, where a student has a fixed list.
    labels = None

    def __init__(
        self,
        graph: KnowledgeGraph | GraphSource = None,
        *,
        model: DanHead | FilePath | None = None,
        vectors: VectorsSource = None,
        encoder: EncoderSource = None,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self.graph = load_graph(graph)
        self.head = model if isinstance(model, DanHead) else DanHead.load(model or rskg_data.DAN)
        self.progress = progress
        uses_dans_vectors = model is not None and vectors is None
        self.space = GraphSpace(
            self.graph, self.head.vectors if uses_dans_vectors else find_vectors(self.graph, vectors)
        )
        self._has_own_vectors = self.space.vectors.fingerprint == self.head.vectors.fingerprint
        if model and not self._has_own_vectors:
            raise ModelError(
                "This DAN was trained on other graph vectors than the ones given. Leave --vectors out to use "
                "its own, or train a DAN on these with 'rskg train dan --vectors'."
            )
        encoder = encoder_for(self.head.encoder, encoder) if model else encoder
        self.encoder = as_encoder(encoder, device, progress=progress)
        self._encoder_mismatch = self.head.encoder.mismatch(self.encoder.record, "DAN")
        if model and self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Give that encoder with --encoder.")
        self._detail = cache(partial(find_summary_encoder, self.encoder.device.partition(":")[0]))
        # A bound method would make a cycle, and the service's old classifiers would wait for a full collection.
        self._recent = lru_cache(_RECENT_TASKS)(partial(ZeroShotClassifier._predictor, weakref.proxy(self)))

    def classify(
        self,
        images: Images,
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
        *,
        collection: bool = False,
        fast: bool = False,
        **options: Any,
    ) -> list[Classification]:
        """Classify images. It raises at the first that can't be read, where `prepare(...).classify(...)` goes on.

        Args:
            images, collection, fast: As for `Task.classify`.
            labels, categories, method, options: As for `prepare`.
        """
        if fast and options.get("explain"):
            raise InputError("Explanations need the large model on every image. Leave --fast out.")
        task = self.prepare(labels, categories, method, **options)
        return raise_unreadable(task.classify(images, collection=collection, fast=fast))

    def prepare(
        self,
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
        *,
        examples: Examples = None,
        explain: bool = False,
        bands: Bands = None,
        stretch: Stretch = None,
        pixel_metres: float | None = None,
    ) -> Task[Classification]:
        """Settle the candidates, for any number of images. With no labels or categories, they are the graph's scenes.

        Args:
            labels: A list of names, or one text with commas.
            categories: New categories: dicts, JSON text or a JSON file.
            method: `fused`, `text` or `dan`.
            examples: A folder with a subfolder of images for some candidates, or a dict from labels to images.
            explain: Say which parts of the best candidates each image shows, and where.
            bands, stretch: The bands to show as red, green and blue, and the pixel values for black and white.
            pixel_metres: The size of a pixel on the ground. A category too small for it gets a note or, with no
                labels, is left out. Without it, each georeferenced image is judged by its own pixels.
        """
        if method not in list(Method):
            raise InputError(f"Unknown method '{method}'. Use one of: {', '.join(Method)}.")
        if categories:
            predictor, notes = self._predictor(labels, categories, Method(method), explain, pixel_metres)
        else:
            typed = tuple(split_labels(labels, known_names(self.graph)))
            predictor, notes = self._recent(typed, None, Method(method), explain, pixel_metres)
        rendering, recalled = recall_rendering(self.head.manifest, Rendering.parse(bands, stretch))
        notes = [*recalled, *notes]
        if examples is not None:
            predictor = self._with_examples(predictor, examples, rendering.except_pictures(), notes)
        return Task(predictor, notes, rendering, device=self.encoder.device.partition(":")[0], progress=self.progress)

    def follow(self, earlier: "ZeroShotClassifier") -> None:
        """@private Reuse the work that was done for the graph before an edit, if its vectors are the same."""
        self.space.follow(earlier.space)
        is_same = self.space.vectors is earlier.space.vectors and self.head.manifest == earlier.head.manifest
        if is_same and not self._has_own_vectors and "_aligned_head" in vars(earlier):
            self._aligned_head = earlier._aligned_head

    def _predictor(
        self, labels: Labels, categories: Categories, method: Method, explain: bool, pixel_metres: float | None
    ) -> tuple[ZeroShotPredictor, list[Note]]:
        candidates = resolve_candidates(self.graph, labels, categories)
        if pixel_metres is not None:
            candidates = for_pixel_size(candidates, pixel_metres)
        notes = list(candidates.notes)
        if len(candidates.items) == 1:
            text = "There is only one candidate, so every image gets it with a score of 1. Add labels."
            notes.append(Note(text, NoteKind.WARNING))
        if not self.encoder.has_text_tower:
            reason = f"The encoder '{self.encoder.record.name}' has no text tower"
            if method == Method.TEXT or explain:
                raise InputError(f"{reason}, which the text method and explanations need.")
            if method == Method.FUSED:
                notes.append(Note(f"{reason}, so only the DAN is used.", NoteKind.METHOD))
            method = Method.DAN
        dan = words = None
        try:
            dan = None if method == Method.TEXT else self._dan_evidence(candidates)
        except (ModelError, InputError) as error:
            if method == Method.DAN:
                raise
            method = Method.TEXT
            notes.append(Note(f"Only the text evidence is used. {error}", NoteKind.METHOD))
        if dan and method == Method.DAN:
            background = self._dan_scenes.background(candidates, dan.places)
        else:
            words = text_evidence(self.encoder, self.graph, candidates)
            background = self._text_scenes.background(candidates, words.own_vectors)
            notes += words.notes
        explainer = self._explainer if explain else None
        notes += explainer.notes if explainer else []
        encoder = explainer.encoder if explainer else self.encoder
        predictor = ZeroShotPredictor(candidates.items, method, encoder, self.space, words, dan, background, explainer)
        predictor = replace(predictor, are_named=candidates.are_named, pixel_metres=pixel_metres)
        predictor = replace(predictor, detail=self._detail, containment=find_containment(self.graph, candidates))
        return predictor, notes + (dan.notes if dan else [])

    def _dan_evidence(self, candidates: Candidates) -> DanEvidence:
        if self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Train one for this encoder with 'rskg train dan'.")
        evidence = dan_evidence(self._aligned_head, self.space, self.encoder, candidates)
        if not self._has_own_vectors:
            text = "The bundled DAN was trained on other graph vectors, and was realigned to those in use."
            evidence.notes.append(Note(text, NoteKind.METHOD))
        return evidence

    def _with_examples(
        self, predictor: ZeroShotPredictor, examples: LabelledImages, rendering: Rendering, notes: list[Note]
    ) -> ZeroShotPredictor:
        """A folder may hold strays and damaged files, which are noted. Examples given one by one may not."""
        is_given, classes = isinstance(examples, Mapping), gather_classes(examples, rendering)
        positions = {name: n for name in classes if (n := predictor.find_label(name)) is not None}
        strays = [name for name in classes if name not in positions]
        if is_given and strays:
            raise InputError(f"There are examples of '{strays[0]}', which is not a candidate. Add it to the labels.")
        if not positions:
            raise InputError(f"No subfolder of {examples} is named after a candidate. Add their names to the labels.")
        limits.check_limit(sum(len(classes[name]) for name in positions), limits.EXAMPLES, "examples")
        encoder = predictor.image_encoder(collection=True)
        data = encode_classes(encoder, {name: classes[name] for name in positions}, self.progress)
        if is_given and data.unreadable:
            raise data.unreadable[0]
        notes += (
            Note(f"The examples in '{name}' are ignored: it is not a candidate.", NoteKind.DATA) for name in strays
        )
        notes += (Note(f"An example was left out. {error}", NoteKind.DATA) for error in data.unreadable)
        return predictor.with_examples(data.features, np.array(list(positions.values()))[data.targets])

    @cached_property
    def _text_scenes(self) -> SceneVectors:
        """Always the default graph's: their words are bundled, and cover far more than a small graph does."""
        graph = default_graph()
        scenes = [entity_candidate(graph, scene) for scene in graph.of_kind(Kind.SCENE)]
        return SceneVectors(graph, [scene.iri for scene in scenes], text_vectors(self.encoder, scenes))

    @cached_property
    def _dan_scenes(self) -> SceneVectors:
        entities = [e for e in self.space.entities if e.kind == Kind.SCENE] or self.space.entities
        scenes = Candidates([entity_candidate(self.graph, entity) for entity in entities[:_MOST_BACKGROUND_SCENES]])
        return SceneVectors(self.graph, [scene.iri for scene in scenes.items], self._dan_evidence(scenes).places)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.encoder, self.graph)

    @cached_property
    def _aligned_head(self) -> DanHead:
        if self._has_own_vectors:
            return self.head
        from ..dan.training import realign  # loads torch

        return realign(self.head, self.space)
