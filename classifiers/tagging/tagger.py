"""Tagging everything that is in an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

import rskg_data

from ...core.errors import InputError, ModelError, first_few
from ...core.files import FilePath
from ...core.notes import Note, NoteKind
from ...encoders.interface import Encoder, Features, ImageFeatures
from ...encoders.pretrained import EncoderSource, PretrainedEncoder, as_encoder, encoder_for
from ...imagery.heat import as_heat
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import Images
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.categories import Categories, as_categories
from ...kg.names import name_key
from ..predictor import Answer, Predictor, Scores
from ..remembered import recall_rendering
from ..results import Tag, Tagging
from ..task import Task, raise_unreadable
from ..words.candidates import Candidates, resolve_candidates
from ..words.labels import LabelIndex, Labels, known_names, split_labels
from .head import LdGcnHead
from .zero_shot import THRESHOLD, ZeroShotTags


class Tagger:
    """An LD-GCN on its encoder.

    Args:
        graph: As for `ZeroShotClassifier`. It describes the labels that the head lacks.
        model: A head or its folder. None is the bundled one, which was trained on UC Merced.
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
        encoder: Encoder = self._dense.keeping(keep_features)
        zero_shot = None
        if typed or described:
            candidates = resolve_candidates(self.graph, typed, described)
            columns = self._columns(candidates, notes)
            if others := [candidate for candidate in candidates.items if candidate.label not in columns]:
                names = first_few([candidate.label for candidate in others], most=20)
                text = f"The head lacks these labels, so they are tagged zero-shot, less reliably: {names}."
                notes += [
                    Note(text, NoteKind.METHOD),
                    *(note for note in candidates.notes if note.subject not in columns),
                ]
                zero_shot = ZeroShotTags(self._word_encoder, others)
                regions = self._word_encoder.dense("regions").keeping(keep_features)
                is_one_pass = self._word_encoder is self.encoder and not self.head.tuned and not self.head.settings.size
                encoder = regions if is_one_pass else _TwoEncoders(encoder, regions)
        predictor = TagPredictor(self.head, encoder, self.encoder.description, columns, zero_shot, heat_maps)
        return Task(predictor, notes, rendering)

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
    def _word_encoder(self) -> PretrainedEncoder:
        """For zero-shot tags: the head's own encoder if it can make them, else the default one."""
        device = self.encoder.device.partition(":")[0]
        encoder = self.encoder if self.encoder.has_regions else PretrainedEncoder(device=device)
        if not encoder.has_regions:
            raise InputError(
                f"Zero-shot tags need a SigLIP encoder. The head's labels are: {', '.join(self.head.manifest.labels)}."
            )
        return encoder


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
    zero_shot: ZeroShotTags | None
    gives_heat_maps: bool

    method = "ldgcn"

    def __post_init__(self) -> None:
        others = self.zero_shot.labels if self.zero_shot else []
        self.labels = [*self.columns, *others]
        self.thresholds = [*self.head.thresholds[list(self.columns.values())].tolist(), *[THRESHOLD] * len(others)]
        self.training_digests = self.head.image_digests

    def score(self, features: ImageFeatures, *, collection: bool = False) -> Scores:
        scores, evidence = (part[..., list(self.columns.values())] for part in self.head.scorer(features))
        # The two kinds of label may have grids of different sizes.
        grids = [list(np.moveaxis(image, -1, 0)) for image in evidence]
        if self.zero_shot:
            word_scores, word_evidence = self.zero_shot(features)
            scores = np.concatenate([scores, word_scores], axis=1)
            grids = [[*own, *np.moveaxis(image, -1, 0)] for own, image in zip(grids, word_evidence, strict=True)]
        return Scores(scores, np.zeros(len(scores), np.float32), grids)

    def result(self, answer: Answer, notes: list[Note]) -> Tagging:
        assert answer.scores and answer.scores.evidence
        tags = []
        for label, score, threshold, grid in zip(
            self.labels, answer.scores.by_label.tolist(), self.thresholds, answer.scores.evidence, strict=True
        ):
            heat = as_heat(grid) if self.gives_heat_maps else None
            tags.append(Tag(label, score, score >= threshold, threshold, label not in self.columns, heat))
        return Tagging(answer.chip.name, sorted(tags, key=lambda tag: -tag.score), list(notes), answer.chip.rendering)

    def find_label(self, name: str) -> int | None:
        return self.labels.index(name) if name in self.labels else None

    def record(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder_description,
            "zero_shot": self.labels[len(self.columns) :],
            "ldgcn": self.head.manifest.settings,
            "thresholds": self.thresholds,
        }

    def fingerprint(self) -> bytes:
        return repr(self.record()).encode()
