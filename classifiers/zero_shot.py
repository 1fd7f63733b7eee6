"""Classifying images into categories that are described rather than trained."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

import rskg_data

from ..core import limits
from ..core.errors import InputError, ModelError
from ..embeddings import GraphSpace, VectorsSource, find_vectors
from ..imagery import Features
from ..imagery.datasets import encode_classes
from ..imagery.encoding import raise_unreadable
from ..imagery.folders import LabelledImages, gather_classes
from ..imagery.pretrained import EncoderSource, as_encoder, encoder_for
from ..imagery.scenes import Bands, Images, Rendering, Stretch
from ..kg import GraphSource, Kind, KnowledgeGraph, load_graph
from ..kg.categories import Categories
from ..kg.reader import default_graph
from .background import Background
from .candidates import Candidates, Labels, entity_candidate, known_names, resolve_candidates, split_labels
from .dan.evidence import DanEvidence, dan_evidence
from .dan.head import DanHead
from .dan.training import realign
from .explanation import Explainer
from .prompts import text_vectors
from .remembered import recall_rendering
from .results import Classification, Method
from .task import Task
from .text_evidence import text_evidence

_MOST_RIVALS = 500
_RECENT_TASKS = 16

Examples = LabelledImages | None


class ZeroShotClassifier:
    """A graph, its vectors, an encoder and a DAN, checked to belong together.

    `model` is a DAN, which brings its own encoder and vectors. Without one the bundled DAN is used, and is
    realigned if the graph has other vectors.
    """

    def __init__(
        self,
        graph: KnowledgeGraph | GraphSource = None,
        *,
        model: DanHead | str | os.PathLike[str] | None = None,
        vectors: VectorsSource = None,
        encoder: EncoderSource = None,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self.graph = load_graph(graph)
        # A bound method would make a cycle, and the service's old classifiers would wait for a full collection.
        self._recent_tasks = lru_cache(_RECENT_TASKS)(partial(ZeroShotClassifier._prepare, weakref.proxy(self)))
        self._is_bundled = model is None
        self.head = model if isinstance(model, DanHead) else DanHead.load(Path(model or rskg_data.DAN))
        if self._is_bundled or vectors is not None:
            self.space = GraphSpace(self.graph, find_vectors(self.graph, vectors))
        else:
            self.space = GraphSpace(self.graph, self.head.vectors)
        self._has_own_vectors = self.space.vectors.fingerprint == self.head.vectors.fingerprint
        if not self._is_bundled and not self._has_own_vectors:
            raise ModelError(
                "This DAN was trained on other graph vectors than the ones given. Leave --vectors out to use "
                "its own, or train a DAN on these with 'rskg train dan --vectors'."
            )
        if not self._is_bundled:
            encoder = encoder_for(self.head.encoder, encoder)
        self.features = Features(as_encoder(encoder, device), progress=progress)
        if not self._is_bundled and self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Give that encoder with --encoder.")

    def classify(
        self,
        images: Images,
        labels: Labels = None,
        categories: Categories = None,
        method: Method | str = Method.FUSED,
        *,
        examples: Examples = None,
        collection: bool = False,
        explain: bool = False,
        fast: bool = False,
        bands: Bands = None,
        stretch: Stretch = None,
    ) -> list[Classification]:
        """Classify files, folders, PIL images or arrays. Raises at the first image that can't be read;
        `prepare(...).classify(...)` reports each and goes on."""
        task = self.prepare(
            labels, categories, method, examples=examples, explain=explain, bands=bands, stretch=stretch
        )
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
    ) -> Task:
        """`examples` is a folder with a subfolder of images for each of some candidates, or those images by label.
        `bands` and `stretch` also apply to those of them that aren't 8-bit RGB."""
        if method not in list(Method):
            raise InputError(f"Unknown method '{method}'. Use one of: {', '.join(Method)}.")
        if categories:
            task = self._prepare(labels, categories, Method(method), explain)
        else:
            typed = split_labels(labels, known_names(self.graph))
            task = self._recent_tasks(tuple(typed), None, Method(method), explain)
        rendering, notes = recall_rendering(self.head.manifest.settings, Rendering.parse(bands, stretch))
        task = replace(task, notes=[*notes, *task.notes], rendering=rendering)
        if examples is None:
            return task
        return self._with_examples(task, examples, rendering.borrowed())

    def _prepare(self, labels: Labels, categories: Categories, method: Method, explain: bool) -> Task:
        encoder = self.features.encoder
        candidates = resolve_candidates(self.graph, labels, categories)
        notes = list(candidates.notes)
        if len(candidates.items) == 1:
            notes.append("There is only one candidate, so every image gets it with a score of 1. Add labels.")
        if not encoder.has_text_tower:
            reason = f"The encoder '{encoder.record.name}' has no text tower"
            if method == Method.TEXT or explain:
                raise InputError(f"{reason}, which the text method and explanations need.")
            notes += [f"{reason}, so only the DAN is used."] * (method == Method.FUSED)
            method = Method.DAN

        dan = text = None
        try:
            dan = None if method == Method.TEXT else self._dan_evidence(candidates)
        except (ModelError, InputError) as error:
            if method == Method.DAN:
                raise
            method = Method.TEXT
            notes.append(f"Only the text evidence is used. {error}")
        if dan and method == Method.DAN:
            rivalry = self._dan_background.against(candidates, dan.places)
        else:
            text = text_evidence(self.features, self.graph, candidates)
            rivalry = self._text_background.against(candidates, text.own_vectors)
        notes += dan.notes if dan else []
        explainer = self._explainer if explain else None
        vectors = self.space.vectors_source if dan else None
        return Task(
            candidates.items, method, notes, self.features, text, dan, rivalry, explainer=explainer, vectors=vectors
        )

    def warm_up(self) -> None:
        """Load everything now, so that the first request is as quick as the rest."""
        encoder = self.features.encoder
        encoder.encode_images([Image.new("RGB", (64, 64))])
        if encoder.has_text_tower:
            encoder.encode_texts(["an aerial photo"])
        self.prepare(self.head.seen[:2] if self.head.seen[0] in self.graph.entities else "a,b")

    def _dan_evidence(self, candidates: Candidates) -> DanEvidence:
        if self._encoder_mismatch:
            raise ModelError(f"{self._encoder_mismatch} Train one for this encoder with 'rskg train dan'.")
        evidence = dan_evidence(self._aligned_head, self.space, self.features, candidates)
        if not self._has_own_vectors:
            evidence.notes.append(
                "The bundled DAN was trained on other graph vectors, and was realigned to those in use."
            )
        return evidence

    def _with_examples(self, task: Task, examples: LabelledImages, rendering: Rendering) -> Task:
        is_given, classes = isinstance(examples, Mapping), gather_classes(examples, rendering)
        index = task.label_index(self.graph)
        positions = {name: n for name in classes if (n := index.find(name)) is not None}
        if is_given and (strays := [name for name in classes if name not in positions]):
            raise InputError(f"There are examples of '{strays[0]}', which is not a candidate. Add it to the labels.")
        if not positions:
            raise InputError(f"No subfolder of {examples} is named after a candidate. Add their names to the labels.")
        limits.check_limit(sum(len(classes[name]) for name in positions), limits.EXAMPLES, "examples")
        data = encode_classes(self.features, {name: classes[name] for name in positions})
        if is_given and data.unreadable:
            raise data.unreadable[0]
        task.notes.extend(
            f"The examples in '{name}' are ignored: it is not a candidate." for name in classes if name not in positions
        )
        task.notes.extend(f"An example was left out. {error}" for error in data.unreadable)
        return task.with_examples(data.features, np.array(list(positions.values()))[data.targets])

    @cached_property
    def _text_background(self) -> Background:
        """Always the default graph's scenes: their words are bundled, and cover far more than a small graph does."""
        graph = default_graph()
        scenes = [entity_candidate(graph, scene) for scene in graph.of_kind(Kind.SCENE)]
        return Background(graph, [scene.iri for scene in scenes], text_vectors(self.features, scenes))

    @cached_property
    def _dan_background(self) -> Background:
        entities = [e for e in self.space.entities if e.kind == Kind.SCENE] or self.space.entities
        scenes = Candidates([entity_candidate(self.graph, entity) for entity in entities[:_MOST_RIVALS]])
        return Background(self.graph, [scene.iri for scene in scenes.items], self._dan_evidence(scenes).places)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.features)

    @cached_property
    def _aligned_head(self) -> DanHead:
        return self.head if self._has_own_vectors else realign(self.head, self.space)

    @property
    def _encoder_mismatch(self) -> str | None:
        return self.head.encoder.mismatch(self.features.encoder.record, "DAN")
