"""A trained LD-GCN, and its saved form."""

from __future__ import annotations

import os
from dataclasses import dataclass

import torch

from ...core.arrays import Floats, Indices
from ...core.errors import ModelError
from ...core.saved_model import EncoderRecord, Manifest, SavedModel, Tensors, load_model, save_model
from ...encoders.interface import Features, ImageFeatures, dense
from ...encoders.weights import load_tensors, module_tensors
from .kernel import KernelTagger
from .label_graph import LabelGraph
from .ldgcn import LdGcn
from .settings import LdGcnSettings

KIND = "ldgcn"


@dataclass(frozen=True)
class Scorer:
    network: LdGcn
    kernel: KernelTagger | None

    @torch.no_grad()
    def __call__(self, features: ImageFeatures) -> tuple[Floats, Floats]:
        """Scores from 0 to 1, as (images, labels), and evidence, as (images, height, width, labels)."""
        features = features._replace(pooled=features.pooled[:, : len(self.network.standard_pooled.mean)])
        logits, evidence = self.network(Features(torch.tensor(features.pooled), torch.tensor(dense(features))))
        scores = logits.sigmoid().numpy()
        return (scores + self.kernel(features)) / 2 if self.kernel else scores, evidence.numpy()


@dataclass(frozen=True)
class LdGcnHead:
    """A trained tagger, without its encoder. `load` reads one from a folder, and `save` writes it."""

    manifest: Manifest
    #: @private
    scorer: Scorer
    #: @private
    label_graph: LabelGraph
    thresholds: Floats
    #: Of the training images' files.
    image_digests: Indices
    #: The fine-tuned encoder's weights, or none.
    tuned: Tensors

    @property
    def settings(self) -> LdGcnSettings:
        return LdGcnSettings.from_record(self.manifest.settings)

    @property
    def encoder(self) -> EncoderRecord:
        assert self.manifest.encoder is not None
        return self.manifest.encoder

    def save(self, folder: str | os.PathLike[str]) -> None:
        graph, tensors = self.label_graph, module_tensors(self.scorer.network, "network")
        if self.scorer.kernel:
            tensors |= self.scorer.kernel.tensors()
        tensors |= {"probabilities": graph.probabilities, "adjacency": graph.adjacency, "thresholds": self.thresholds}
        save_model(folder, SavedModel(self.manifest, {**tensors, **self.tuned, "images": self.image_digests}))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> LdGcnHead:
        saved = load_model(folder, KIND)
        manifest, tensors = saved.manifest, saved.tensors
        try:
            if not manifest.encoder or not len(manifest.labels) == len(manifest.entities) == len(tensors["thresholds"]):
                raise ValueError("its encoder or some labels are missing")
            settings = LdGcnSettings.from_record(manifest.settings)
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"The manifest in {folder} is damaged ({error}).") from error
        graph = LabelGraph(manifest.labels, manifest.entities, tensors["probabilities"], tensors["adjacency"])
        features, channels = (len(tensors[f"network.standard_{part}.mean"]) for part in ("pooled", "grid"))
        network = LdGcn(features, channels, torch.tensor(graph.adjacency), settings).eval()
        load_tensors(network, tensors, "network")
        kernel = KernelTagger.from_tensors(tensors) if "kernel.axes" in tensors else None
        tuned = {name: tensor for name, tensor in tensors.items() if name.startswith("backbone.")}
        return cls(manifest, Scorer(network, kernel), graph, tensors["thresholds"], tensors["images"], tuned)
