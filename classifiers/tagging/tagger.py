"""Tagging everything that is in an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

import rskg_data

from ...core.arrays import sigmoid
from ...core.errors import InputError, ModelError, first_few
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...encoders.interface import Encoder, Features, ImageFeatures
from ...encoders.pretrained import EncoderSource, PretrainedEncoder, as_encoder, encoder_for
from ...imagery.heat import locate
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Images
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.categories import Categories, as_categories
from ...kg.names import name_key
from ..predictor import Answer, Predictor, Scores
from ..remembered import recall_rendering
from ..results import Tag, Tagging
from ..task import Task, raise_unreadable
from ..words.candidates import Candidate, Candidates, resolve_candidates
from ..words.detection import THRESHOLD, Detector, Vocabulary
from ..words.labels import LabelIndex, Labels, known_names, split_labels
from .fallback import fall_back, meaning
from .head import LdGcnHead

# What a unit of the head's evidence, which is in log odds, is worth beside one of the words'.
_HEAD_HEAT = 0.3


class Tagger:
    """An LD-GCN on its encoder.

    Args:
        graph: As for `ZeroShotClassifier`. It describes the labels that the head lacks.
        model: A head or its folder. None is the bundled one, which was trained on UC Merced, and falls back on
            words where an image is unlike those.
        encoder, device: As for `PretrainedEncoder`. By default, the encoder that the head was trained on.

    Example:
        >>> present = Tagger().tag("tiles/a.jpg")[0].labels
    """

    def __init__(
        self,
        graph: KnowledgeGraph | GraphSource = None,
        *,
        model: LdGcnHead | FilePath | None = None,
        encoder: EncoderSource = None,
        device: str = "auto",
    ) -> None:
        self.graph = load_graph(graph)
        self.head = model if isinstance(model, LdGcnHead) else LdGcnHead.load(model or rskg_data.TAGGER)
        self.encoder = as_encoder(encoder_for(self.head.encoder, encoder), device)
        if mismatch := self.head.encoder.mismatch(self.encoder.record, "tagger"):
            raise ModelError(f"{mismatch} Give that encoder with --encoder, or train a tagger with 'rskg train ldgcn'.")
        self._dense = self.encoder.dense("grid", self.head.settings.size, self.head.tuned)
        self._falls_back = model is None

    def tag(
        self, images: Images, labels: Labels = None, categories: Categories = None, **options: Any
    ) -> list[Tagging]:
        """Tag images. It raises at the first that can't be read, where `prepare(...).classify(...)` goes on.

        Args:
            images: As for `Task.classify`.
            labels, categories, options: As for `prepare`.
        """
        return raise_unreadable(self.prepare(labels, categories, **options).classify(images))

    def prepare(
        self,
        labels: Labels = None,
        categories: Categories = None,
        *,
        heat_maps: bool = False,
        keep_features: bool = False,
        bands: Bands = None,
        stretch: Stretch = None,
    ) -> Task[Tagging]:
        """Settle the labels, for any number of images. With no labels or categories, they are all of the head's.

        Args:
            labels, categories, bands, stretch: As for `ZeroShotClassifier.prepare`.
            heat_maps: Give each tag a grid of where it was found.
            keep_features: Cache the dense features, for images that will be tagged again.
        """
        rendering, notes = recall_rendering(self.head.manifest, Rendering.parse(bands, stretch))
        own, described = self.head.manifest.labels, as_categories(categories)
        typed = split_labels(labels, known_names(self.graph, described, own))
        columns = {label: column for column, label in enumerate(own)}
        others: list[Candidate] = []
        if typed or described:
            candidates = resolve_candidates(self.graph, typed, described)
            columns = self._columns(candidates, notes)
            if others := [candidate for candidate in candidates.items if candidate.label not in columns]:
                names = first_few([candidate.label for candidate in others], most=20)
                text = f"The head lacks these labels, so they are tagged zero-shot, less reliably: {names}."
                notes += [Note(text, NoteKind.METHOD), *self._vocabulary.notes]
                notes += [note for note in candidates.notes if note.subject not in columns]
        things = [*(meaning(own[column]) for column in columns.values() if self._falls_back), *others]
        predictor = TagPredictor(
            self.head,
            self._encoder_for(things, keep_features),
            self.encoder.description,
            columns,
            [candidate.label for candidate in others],
            self._vocabulary.detector(things) if things else None,
            self._falls_back,
            heat_maps,
        )
        return Task(predictor, notes, rendering)

    def _encoder_for(self, things: list[Candidate], keep_features: bool) -> Encoder:
        own = self._dense.keeping(keep_features)
        if not things:
            return own
        for_words = self._vocabulary.encoder
        regions = for_words.dense("regions").keeping(keep_features)
        is_one_pass = for_words is self.encoder and not self.head.tuned and not self.head.settings.size
        return regions if is_one_pass else _TwoEncoders(own, regions)

    def _columns(self, candidates: Candidates, notes: list[Note]) -> dict[str, int]:
        """The labels that the head has, as typed, with their positions in it."""
        own, columns = self.head.manifest.labels, {}
        index = LabelIndex(own, self.graph, self.head.manifest.entities)
        for label in (candidate.label for candidate in candidates.items if not candidate.is_described):
            if (column := index.find(label)) is not None:
                columns[label] = column
                if name_key(label) != name_key(own[column]):
                    notes.append(Note(f"'{label}' is taken as the head's '{own[column]}'.", subject=label))
        return columns

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        """As the head's own encoder reads it if that can make zero-shot tags, else as the default one does."""
        device = self.encoder.device.partition(":")[0]
        encoder = self.encoder if self.encoder.has_regions else PretrainedEncoder(device=device)
        if not encoder.has_regions:
            raise InputError(
                f"Zero-shot tags need a SigLIP encoder. The head's labels are: {', '.join(self.head.manifest.labels)}."
            )
        return Vocabulary(encoder)


class _TwoEncoders:
    """The head's features, and another encoder's regions for the zero-shot tags. The pooled vectors are joined."""

    least_side: int | None = None

    def __init__(self, own: Encoder, for_words: Encoder) -> None:
        self._encoders = (own, for_words)
        self.chunk_size = own.chunk_size

    @property
    def is_loaded(self) -> bool:
        return all(encoder.is_loaded for encoder in self._encoders)

    def preprocess(self, image: Image.Image) -> list[Any]:
        return [encoder.preprocess(image) for encoder in self._encoders]

    def encode(self, inputs: Sequence[Any], *, alone: bool = False) -> list[ImageFeatures]:
        own, for_words = (e.encode([pair[n] for pair in inputs], alone=alone) for n, e in enumerate(self._encoders))
        return [Features(np.append(a.pooled, b.pooled), a.grid, b.regions) for a, b in zip(own, for_words, strict=True)]

    def opener(self, device: str) -> Callable[[], Encoder]:
        raise InputError("Zero-shot tags from a second encoder run in one process only.")


@dataclass
class TagPredictor(Predictor[Tagging]):
    head: LdGcnHead
    encoder: Encoder
    encoder_description: dict[str, Any]
    #: The labels that the head has, with their positions in it. The zero-shot labels follow them.
    columns: dict[str, int]
    zero_shot: list[str]
    #: Of the head's labels if it falls back on words, and then of the zero-shot ones.
    detector: Detector | None
    falls_back: bool
    gives_heat_maps: bool

    method = "ldgcn"

    def __post_init__(self) -> None:
        self.labels = [*self.columns, *self.zero_shot]
        self._own_thresholds = self.head.thresholds[list(self.columns.values())]
        self.thresholds = [*self._own_thresholds.tolist(), *[THRESHOLD] * len(self.zero_shot)]
        self.training_digests = self.head.image_digests

    def score(self, features: ImageFeatures, *, collection: bool = False) -> Scores:
        scores, evidence = (part[..., list(self.columns.values())] for part in self.head.scorer(features))
        evidence = _HEAD_HEAT * evidence
        if not self.detector:
            return Scores(scores, np.zeros(len(scores), np.float32), list(np.moveaxis(evidence, -1, 1)))
        found, own = self.detector(features), len(self.columns) if self.falls_back else 0
        if own and (kernel := self.head.scorer.kernel):
            scores = fall_back(scores, found.logits[:, :own], kernel.likeness(features), self._own_thresholds)
            evidence = evidence + found.cells[..., :own]
        scores = np.concatenate([scores, sigmoid(found.logits[:, own:])], axis=1)
        # The two kinds of label may have grids of different sizes.
        pairs = zip(np.moveaxis(evidence, -1, 1), np.moveaxis(found.cells[..., own:], -1, 1), strict=True)
        grids = [[*trained, *by_words] for trained, by_words in pairs]
        return Scores(scores, np.zeros(len(scores), np.float32), grids)

    def result(self, answer: Answer, notes: list[Note]) -> Tagging:
        assert answer.features and answer.scores and answer.scores.evidence is not None
        tags = []
        for label, score, threshold, grid in zip(
            self.labels, answer.scores.by_label.tolist(), self.thresholds, answer.scores.evidence, strict=True
        ):
            heat = None
            if self.gives_heat_maps:
                heat = locate(grid, answer.features.grid) if score >= threshold else np.zeros(grid.shape).tolist()
            tags.append(Tag(label, score, score >= threshold, threshold, label not in self.columns, heat))
        return Tagging(answer.chip.name, sorted(tags, key=lambda tag: -tag.score), list(notes), answer.chip.rendering)

    def find_label(self, name: str) -> int | None:
        return self.labels.index(name) if name in self.labels else None

    def record(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder_description,
            "zero_shot": self.zero_shot,
            "falls_back": self.falls_back,
            "ldgcn": self.head.manifest.settings,
            "thresholds": self.thresholds,
        }

    def fingerprint(self) -> bytes:
        return repr(self.record()).encode() + (self.detector.directions.tobytes() if self.detector else b"")
