"""Tagging everything that is in an image."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat, tee

import numpy as np
import torch

import rskg_data

from ...core.errors import ImageError, InputError, ModelError, first_few
from ...imagery import Features
from ...imagery.backbone import Maps
from ...imagery.encoding import raise_unreadable
from ...imagery.feature_maps import FeatureMaps, ImageMap
from ...imagery.folders import expand_sources
from ...imagery.heat import as_heat
from ...imagery.pretrained import PretrainedEncoder, PretrainedSource, as_pretrained, encoder_for
from ...imagery.scenes import Bands, Images, Rendering, Stretch
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...kg.categories import Categories, as_categories
from ...kg.names import name_key
from ..candidates import Labels, known_names, resolve_candidates, split_labels
from ..label_index import LabelIndex
from ..remembered import recall_rendering
from ..results import Tag, Tagging, brief
from ..weights import load_tensors
from .head import LdGcnHead
from .zero_shot import THRESHOLD, ZeroShotTags


class Tagger:
    """An LD-GCN on its encoder. Without `model`, the bundled one, which was trained on UC Merced."""

    def __init__(
        self,
        graph: KnowledgeGraph | GraphSource = None,
        *,
        model: LdGcnHead | str | os.PathLike[str] | None = None,
        encoder: PretrainedSource = None,
        device: str = "auto",
    ) -> None:
        self.graph = load_graph(graph)
        self.head = model if isinstance(model, LdGcnHead) else LdGcnHead.load(model or rskg_data.TAGGER)
        encoder = as_pretrained(encoder_for(self.head.encoder, encoder), device)
        if mismatch := self.head.encoder.mismatch(encoder.record, "tagger"):
            raise ModelError(f"{mismatch} Give that encoder with --encoder, or train a tagger with 'rskg train ldgcn'.")
        tuned = encoder.trainable_backbone(self.head.settings.size) if self.head.tuned else None
        if tuned:
            load_tensors(tuned.to(encoder.device).eval(), self.head.tuned, "backbone")
        self.maps = FeatureMaps(encoder, self.head.settings.size, tuned)

    def tag(
        self,
        images: Images,
        labels: Labels = None,
        categories: Categories = None,
        *,
        heat_maps: bool = False,
        bands: Bands = None,
        stretch: Stretch = None,
    ) -> list[Tagging]:
        """Tag files, folders, PIL images or arrays. Raises at the first image that can't be read;
        `prepare(...).tag(...)` reports each and goes on."""
        task = self.prepare(labels, categories, bands=bands, stretch=stretch)
        return raise_unreadable(task.tag(images, heat_maps=heat_maps))

    def prepare(
        self, labels: Labels = None, categories: Categories = None, *, bands: Bands = None, stretch: Stretch = None
    ) -> TagTask:
        """With neither labels nor categories, every label of the head."""
        task = self._prepare(labels, categories)
        rendering, notes = recall_rendering(self.head.manifest.settings, Rendering.parse(bands, stretch))
        return replace(task, notes=[*notes, *task.notes], rendering=rendering)

    def _prepare(self, labels: Labels, categories: Categories) -> TagTask:
        graph, own = self.graph, self.head.manifest.labels
        described = as_categories(categories)
        typed = split_labels(labels, known_names(graph, described, own))
        if not typed and not described:
            return TagTask(self, {label: column for column, label in enumerate(own)}, [], None, [])
        candidates = resolve_candidates(graph, typed, described)
        index = LabelIndex(own, graph, self.head.manifest.entities)
        found = {c.label: index.find(c.label) for c in candidates.items if not c.is_described}
        columns = {label: column for label, column in found.items() if column is not None}
        notes = [
            f"'{label}' is taken as the head's '{own[column]}'."
            for label, column in columns.items()
            if name_key(label) != name_key(own[column])
        ]
        if not (others := [candidate for candidate in candidates.items if candidate.label not in columns]):
            return TagTask(self, columns, [], None, notes)
        names = [candidate.label for candidate in others]
        notes.append(
            f"The head lacks these labels, so they are tagged zero-shot, less reliably: {first_few(names, most=20)}."
        )
        notes += [note for note in candidates.notes if not note.startswith(tuple(f"'{label}'" for label in columns))]
        return TagTask(self, columns, names, ZeroShotTags(Features(self.word_maps.encoder), others), notes)

    @cached_property
    def word_maps(self) -> FeatureMaps:
        """Where zero-shot tags get their maps: in the head's own pass if its encoder can, else the default's."""
        encoder = self.maps.encoder
        if not (encoder.has_text_tower and self.maps.backbone.has_regions):
            encoder = PretrainedEncoder(device=encoder.device.type)
        elif not self.head.tuned and self.head.settings.size is None:
            return self.maps
        maps = FeatureMaps(encoder)
        if not (encoder.has_text_tower and maps.backbone.has_regions):
            raise InputError(
                f"Zero-shot tags need a SigLIP encoder. The head's labels are: {', '.join(self.head.manifest.labels)}."
            )
        return maps


@dataclass(frozen=True)
class TagTask:
    tagger: Tagger
    #: The labels that the head has, as typed, with their columns in it.
    columns: dict[str, int]
    zero_shot_labels: list[str]
    zero_shot: ZeroShotTags | None
    notes: list[str]
    rendering: Rendering | None = None

    def tag(
        self, images: Images, *, heat_maps: bool = False, keep_maps: bool = False
    ) -> Iterator[Tagging | ImageError]:
        maps = self.tagger.maps
        word_maps = self.tagger.word_maps if self.zero_shot else maps
        scenes = expand_sources(images, self.rendering)
        scenes, again = (scenes, ()) if word_maps is maps else tee(scenes)
        outcomes = maps.of_images(scenes, with_regions=bool(self.zero_shot) and word_maps is maps, keep=keep_maps)
        seconds = repeat(None) if word_maps is maps else word_maps.of_images(again, with_regions=True, keep=keep_maps)
        for outcome, second in zip(outcomes, seconds, strict=False):
            if isinstance(outcome, ImageError):
                yield outcome
            elif isinstance(second, ImageError):
                yield second
            else:
                tags = self._tags(outcome.value, (second or outcome).value, heat_maps)
                yield Tagging(
                    outcome.image, sorted(tags, key=lambda tag: -tag.score), brief(self.notes), outcome.rendering
                )

    def _tags(self, image: ImageMap, for_words: ImageMap, heat_maps: bool) -> Iterator[Tag]:
        def tag(label: str, score: float, threshold: float, evidence: np.ndarray, is_zero_shot: bool) -> Tag:
            heat = as_heat(evidence) if heat_maps else None
            return Tag(label, float(score), bool(score >= threshold), float(threshold), is_zero_shot, heat)

        head = self.tagger.head
        (scores,), (evidence,) = head.scorer(Maps(torch.tensor(image.pooled[None]), torch.tensor(image.grid[None])))
        yield from (
            tag(label, scores[n], head.thresholds[n], evidence[..., n], False) for label, n in self.columns.items()
        )
        if self.zero_shot:
            scores, evidence = self.zero_shot(for_words)
            yield from (
                tag(label, scores[n], THRESHOLD, evidence[..., n], True)
                for n, label in enumerate(self.zero_shot_labels)
            )
