"""Fitting a DAN to image features and class vectors."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from ...core.arrays import Floats, Indices
from ...core.devices import seeded
from ...core.errors import ModelError
from ...embeddings import GraphSpace
from ...embeddings.fold_in import fold_in
from ...training.loop import Objective, Schedule, fit
from .head import DanHead
from .network import DeepAlignmentNetwork, Perceptron
from .projections import Projections, standard_class_vectors
from .settings import DanSettings

_VARIANTS = 8
_FACT_KEPT = 0.8
_CLASS_NOISE = 0.8
_MOST_MIXED = 0.5
_WARM_UP = 0.3
_IMAGINED_SHARE = 0.85
# An imagined class is drawn further from the image's own than real classes lie, which sharpens it.
_IMAGINED_BOOST = 1.5


@dataclass(frozen=True)
class DanData:
    features: Floats
    #: For each feature, its class's row in the two arrays below. Some rows may have no image.
    targets: Indices
    #: Shape (classes, variants, dimensions), from `class_vector_variants`.
    class_vectors: Floats
    text_vectors: Floats | None = None
    #: The rows that are also learnt from their text vectors.
    imagined: Indices = field(default_factory=lambda: np.arange(0))


def class_vector_variants(space: GraphSpace, entities: Sequence[str], seed: int) -> Floats:
    """Each entity's vector, and the vectors that fold-in gives it from some of its facts. A new category
    arrives by fold-in, so the DAN must know what such vectors look like."""
    random = np.random.default_rng(seed)
    variants = np.stack([[space.by_entity[iri]] * _VARIANTS for iri in entities])
    for row, iri in enumerate(entities):
        facts = space.graph.facts_about(space.graph.entities[iri])
        for variant in range(_VARIANTS // 2, _VARIANTS):
            kept = [fact for fact in facts if random.random() < _FACT_KEPT]
            variants[row, variant] = fold_in(space.vectors, {iri: kept}, space.by_entity).get(iri, variants[row, 0])
    return variants


def fit_dan(data: DanData, settings: DanSettings, device: str, progress: bool = False) -> Projections:
    schedule = Schedule(
        rows=settings.steps * settings.batch_size,
        epochs=1,
        batch_size=settings.batch_size,
        seed=settings.seed,
        decay=lambda done: min(1.0, 3 * (1 - done)),
        mixed_precision=False,  # the network is too small to gain from it
    )
    content = hashlib.sha256(b"".join(array.tobytes() for array in vars(data).values() if array is not None))
    with seeded(settings.seed):
        objective = _Alignment(data, settings, device)
        fit(objective, schedule, device, name="DAN", identity=f"{settings} {content.hexdigest()}", progress=progress)
    network, statistics = objective.network, (value.cpu().numpy() for value in objective.statistics)
    return Projections(network.visual_encoder.arrays(), network.semantic_encoder.arrays(), *statistics)


class _Statistics(NamedTuple):
    """The last fields of `Projections`."""

    feature_mean: torch.Tensor
    feature_scale: torch.Tensor
    text_mean: torch.Tensor
    text_gain: torch.Tensor


class _Alignment(Objective):
    def __init__(self, data: DanData, settings: DanSettings, device: str) -> None:
        super().__init__()
        self.settings = settings
        self.features, self.targets, self.class_vectors, self.imagined = (
            torch.tensor(array, device=device)
            for array in (data.features, data.targets, data.class_vectors, data.imagined)
        )
        self.texts = None if data.text_vectors is None else torch.tensor(data.text_vectors, device=device)
        self.class_balance = 1 / torch.bincount(self.targets)[self.targets]
        sizes = (self.features.shape[1], self.class_vectors.shape[2], settings.hidden, settings.latent)
        self.network = DeepAlignmentNetwork(*sizes).to(device)
        own_texts = torch.zeros_like(self.features) if self.texts is None else self.texts[self.targets]
        self.statistics = _measure(self.features, own_texts, bool(len(self.imagined)))

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), self.settings.learning_rate, fused=True)

    def forward(self, rows: Indices, done: float) -> torch.Tensor:
        settings, texts, imagined = self.settings, self.texts, self.imagined
        # As many rows as were dealt, but drawn so that every class is as likely.
        balanced = torch.multinomial(self.class_balance, len(rows), replacement=True)
        batch, classes = self.features[balanced], self.targets[balanced]
        if texts is not None and len(imagined):
            # Move real features towards other categories' words, to stand in for images of them.
            is_imagined = torch.rand(len(rows), device=batch.device) < _IMAGINED_SHARE
            drawn = imagined[torch.randint_like(classes, len(imagined))].where(is_imagined, classes)
            batch, classes = batch + self.statistics.text_gain * (texts[drawn] - texts[classes]), drawn
        batch = (batch - self.statistics.feature_mean) / self.statistics.feature_scale
        inputs = _mixed(batch, _draw(self.class_vectors, classes))
        losses = self.network(inputs[0], inputs[1] + _noise(inputs[1]))
        loss: torch.Tensor = settings.vae_weight * losses.reconstruction + min(1.0, done / _WARM_UP) * (
            settings.vae_weight * settings.divergence_weight * losses.divergence
            + settings.cmfr_weight * losses.cmfr
            + settings.vsdm_weight * batch.shape[1] / 768 * losses.vsdm
            + settings.mcdd_weight * losses.mcdd
        )
        return loss


def realign(head: DanHead, space: GraphSpace) -> DanHead:
    """The head, moved to other vectors without its training images. The latent space and the visual
    encoder stay; a new semantic encoder learns to put each category where the old one did."""
    shared = [e for e in head.manifest.entities if e in space.by_entity and e in head.vectors.by_entity]
    if len(shared) < 2:
        raise ModelError("These vectors have none of the DAN's categories. Train one on them with 'rskg train dan'.")
    places = torch.tensor(head.projections.semantic_codes(np.stack([head.vectors.by_entity[iri] for iri in shared]))[0])
    new = torch.tensor(class_vector_variants(space, shared, seed=0))
    with seeded(0), torch.enable_grad():
        semantic = Perceptron(space.vectors.dimensions, head.manifest.settings["hidden"], 2 * places.shape[1])
        optimizer = torch.optim.Adam(semantic.parameters(), 5e-3, fused=True)
        for _ in range(300):
            drawn = _draw(new, torch.arange(len(shared)))
            optimizer.zero_grad()
            (semantic.gaussian(drawn + _noise(drawn) / 2).mean - places).square().mean().backward()
            optimizer.step()
    manifest = head.manifest.model_copy(update={"vectors_fingerprint": space.vectors.fingerprint})
    projections = replace(head.projections, semantic=semantic.arrays())
    return replace(head, manifest=manifest, projections=projections, vectors=space.vectors)


def _measure(features: torch.Tensor, own_texts: torch.Tensor, uses_words: bool) -> _Statistics:
    feature_mean, text_mean = features.mean(dim=0), own_texts.mean(dim=0)
    centred, texts = features - feature_mean, own_texts - text_mean
    slope = (centred * texts).sum() / texts.square().sum().clamp(min=1e-6)
    gain = uses_words * _IMAGINED_BOOST * slope.clamp(min=0.1)
    return _Statistics(feature_mean, centred.std().clamp(min=1e-6), text_mean, gain)


def _draw(variants: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    return standard_class_vectors(variants[classes, torch.randint_like(classes, variants.shape[1])])


def _noise(like: torch.Tensor) -> torch.Tensor:
    """Longer vectors get more in each element, so that it is as strong along the few directions that classes span."""
    return _CLASS_NOISE * math.sqrt(like.shape[-1] / 50) * torch.randn_like(like)


def _mixed(*batches: torch.Tensor) -> list[torch.Tensor]:
    """Blend each sample with its neighbour, keeping its size. With a few dozen classes to learn from, this
    is what teaches the DAN the space between them."""
    share = _MOST_MIXED * torch.rand_like(batches[0][:, :1])
    size = (share.square() + (1 - share).square()).sqrt()
    return [torch.lerp(batch, batch.roll(1, dims=0), share) / size for batch in batches]
