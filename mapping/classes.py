"""The classes of a map, from whichever of labels, categories, a legend, drawn examples and a saved model are given."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..classifiers.models import Classifier, open_classifier
from ..classifiers.remembered import recall_rendering
from ..classifiers.task import Task
from ..classifiers.words.labels import Labels, known_names, split_labels
from ..classifiers.zero_shot.classifier import ZeroShotClassifier
from ..classifiers.zero_shot.predictor import ZeroShotPredictor
from ..core.errors import InputError
from ..core.saved_model import read_manifest
from ..imagery.folders import LabelledImages
from ..imagery.rendering import Rendering
from ..kg import load_graph
from ..kg.categories import Categories, as_categories
from ..kg.legends import LegendSource, load_legend
from ..kg.names import name_key
from .inputs import Layout
from .labelled_features import read_labelled
from .legend_labels import describe_labels, pick_labels
from .outputs.key import UNKNOWN, MapKey, make_key
from .pixels.taught import KIND, TaughtModel


class MapClasses:
    """`models` and `options` are the keywords of `open_classifier` and of `prepare`."""

    def __init__(
        self,
        labels: Labels | Task[Any],
        categories: Categories,
        legend: LegendSource | None,
        examples: LabelledImages | None,
        label_field: str | None,
        models: Mapping[str, Any],
        options: Mapping[str, Any],
        device: str,
        progress: bool,
    ) -> None:
        path = Path(examples) if isinstance(examples, str | os.PathLike) else None
        is_drawn = path is not None and (not path.is_dir() or path.suffix.lower() == ".gdb")
        self._images = {} if examples is None or is_drawn else {"examples": examples}
        is_prepared = not (labels is None or isinstance(labels, Iterable))
        has_more = categories or self._images or options or any(models.values())
        if is_prepared and (not isinstance(labels, Task) or has_more):
            raise InputError("Give make_map either labels, with any categories and models, or classifier.prepare(...).")
        self.drawn = read_labelled(path, label_field) if path and is_drawn else None
        model = models["model"]
        self.taught = TaughtModel.load(model) if model and read_manifest(Path(model)).kind == KIND else None
        self._models = {**models, "model": None if self.taught else model, "device": device, "progress": progress}
        self._labels, self._options = labels, options
        self.categories = as_categories(categories)
        self.legend = None if legend is None else load_legend(legend)
        if self.taught and not self.legend:
            self._recall(self.taught)
        if self.legend and not isinstance(self._labels, Task):
            self._labels = pick_labels(self.legend, self._labels)

    def prepare(self, layout: Layout, pixel_metres: float | None = None) -> Task[Any]:
        if isinstance(self._labels, Task):
            return self._labels
        classifier, labels, categories = self._classifier, self._labels, self.categories
        options = {"bands": layout.bands, "stretch": layout.stretch, **self._images, **self._options}
        if isinstance(classifier, ZeroShotClassifier):
            options["pixel_metres"] = pixel_metres
            if self.legend:
                categories = describe_labels(self.legend, list(labels or ()), categories, classifier.graph)
            elif self.drawn and not categories and not split_labels(labels, known_names(classifier.graph)):
                labels = self._labels_of_examples()
        task = classifier.prepare(labels, categories, **options)
        if self.taught:
            rendering, recalled = recall_rendering(self.taught.manifest, Rendering.parse(layout.bands, layout.stretch))
            task = replace(task, rendering=rendering, notes=[*recalled, *task.notes])
        return replace(task, notes=[*self.legend.notes, *task.notes]) if self.legend else task

    def key(self, task: Task[Any]) -> MapKey:
        if isinstance(predictor := task.predictor, ZeroShotPredictor):
            return make_key(task.labels, predictor.space.graph, predictor.candidates, self.legend)
        return make_key(task.labels, load_graph(self._models["graph"]), legend=self.legend)

    def _recall(self, taught: TaughtModel) -> None:
        """Given labels replace the model's, and keep its codes and descriptions. Given categories add to them."""
        assert not isinstance(self._labels, Task)
        self._labels, self.legend = self._labels or taught.manifest.labels, taught.request.legend
        known = set(map(name_key, taught.manifest.labels))
        named = set(map(name_key, split_labels(self._labels, lambda name: name_key(name) in known)))
        if self.legend:
            named = set(map(name_key, pick_labels(self.legend, self._labels)))
        named -= {name_key(category.name) for category in self.categories}
        self.categories = [*(c for c in taught.request.categories if name_key(c.name) in named), *self.categories]

    @cached_property
    def _classifier(self) -> Classifier:
        return open_classifier(**self._models)

    def _labels_of_examples(self) -> list[str]:
        assert self.drawn
        labels = sorted({label for label in self.drawn.labels if name_key(label) != UNKNOWN}, key=str.casefold)
        if all(map(str.isdecimal, labels)):
            raise InputError(f"{self.drawn.name} has only codes. Say what they mean with --legend (legend= in Python).")
        return labels
