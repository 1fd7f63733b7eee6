"""Fitting a DAN to image features and class vectors."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from ...core.arrays import Floats, Indices
from ...core.devices import seeded
from ...core.errors import InputError, ModelError
from ...embeddings import GraphSpace
from ...embeddings.fold_in import fold_in
from ..training import Objective, Schedule, fit
from .head import DanHead, Projections, standard_class_vectors
from .network import DeepAlignmentNetwork, GaussianEncoder

_VARIANTS = 8
_FACT_KEPT = 0.8
_CLASS_NOISE = 0.8
_MOST_MIXED = 0.5
_WARM_UP = 0.3
_IMAGINED_SHARE = 0.85
# An imagined class is drawn further from the image's own than real classes lie, which sharpens it.
_IMAGINED_BOOST = 1.5


@dataclass(frozen=True)
class DanSettings:
    steps: int = 800
    batch_size: int = 128
    learning_rate: float = 3e-3
    hidden: int = 256
    latent: int = 64
    vae_weight: float = 1.0
    #: Within the VAE loss.
    divergence_weight: float = 0.25
    cmfr_weight: float = 2.37
    #: For 768 features, and in proportion for others: if it outweighs reconstruction, all codes collapse into one.
    vsdm_weight: float = 30.0
    mcdd_weight: float = 1.0
    #: `graph`, `text` or `both`.
    class_vectors: str = "graph"
    #: Also learn the graph's categories that have no images, from their words. Needs a text tower.
    use_words: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.steps, self.batch_size, self.hidden, self.latent) < 1:
            raise InputError("A DAN's steps, batch size and layer sizes must be at least 1.")
        if not any((self.vae_weight, self.cmfr_weight, self.vsdm_weight, self.mcdd_weight)):
            raise InputError("With every loss switched off, a DAN would learn nothing.")
        if self.class_vectors not in ("graph", "text", "both"):
            raise InputError(f"Unknown class vectors '{self.class_vectors}'. Use graph, text or both.")

    def without(self, *losses: str) -> DanSettings:
        """The settings with some losses switched off. `vae` stands for both of its terms."""
        if unknown := set(losses) - {"vae", "cmfr", "vsdm", "mcdd"}:
            raise InputError(f"Unknown loss '{min(unknown)}'. The losses are vae, cmfr, vsdm and mcdd.")
        off: dict[str, Any] = {f"{loss}_weight": 0.0 for loss in losses}
        return replace(self, **off)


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


def fit_dan(data: DanData, settings: DanSettings, device: torch.device, progress: bool = False) -> Projections:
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
    return objective.projections.cpu()


class _Alignment(Objective):
    def __init__(self, data: DanData, settings: DanSettings, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.features, self.targets, self.class_vectors, self.imagined = (
            torch.tensor(array, device=device)
            for array in (data.features, data.targets, data.class_vectors, data.imagined)
        )
        self.texts = None if data.text_vectors is None else torch.tensor(data.text_vectors, device=device)
        self.class_balance = 1 / torch.bincount(self.targets)[self.targets]
        sizes = (self.features.shape[1], self.class_vectors.shape[2], settings.hidden, settings.latent)
        self.network, self.projections = DeepAlignmentNetwork(*sizes).to(device), Projections(*sizes).to(device)
        self.projections.visual, self.projections.semantic = self.network.visual_encoder, self.network.semantic_encoder
        _measure(self.projections, self.features, None if self.texts is None else self.texts[self.targets])
        self.projections.text_gain *= bool(len(self.imagined))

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
            batch, classes = batch + self.projections.text_gain * (texts[drawn] - texts[classes]), drawn
        inputs = _mixed(self.projections.standard_features(batch), _draw(self.class_vectors, classes))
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
    old = torch.tensor(np.stack([head.vectors.by_entity[iri] for iri in shared]))
    new = torch.tensor(class_vector_variants(space, shared, seed=0))
    hidden, latent = head.manifest.settings["hidden"], head.manifest.settings["latent"]
    with torch.no_grad():
        places = head.projections.semantic(standard_class_vectors(old)).mean
    with seeded(0), torch.enable_grad():
        semantic = GaussianEncoder(space.vectors.dimensions, hidden, latent)
        optimizer = torch.optim.Adam(semantic.parameters(), 5e-3, fused=True)
        for _ in range(300):
            drawn = _draw(new, torch.arange(len(shared)))
            optimizer.zero_grad()
            (semantic(drawn + _noise(drawn) / 2).mean - places).square().mean().backward()
            optimizer.step()
        projections = Projections(len(head.projections.feature_mean), space.vectors.dimensions, hidden, latent)
    moved = {f"semantic.{name}": tensor for name, tensor in semantic.state_dict().items()}
    projections.load_state_dict(head.projections.state_dict() | moved)
    update = {"vectors_fingerprint": space.vectors.fingerprint}
    return replace(
        head, manifest=head.manifest.model_copy(update=update), projections=projections, vectors=space.vectors
    )


def _measure(projections: Projections, features: torch.Tensor, own_texts: torch.Tensor | None) -> None:
    projections.feature_mean = features.mean(dim=0)
    centred = features - projections.feature_mean
    projections.feature_scale = centred.std().clamp(min=1e-6)
    if own_texts is not None:
        projections.text_mean = own_texts.mean(dim=0)
        texts = own_texts - projections.text_mean
        slope = (centred * texts).sum() / texts.square().sum().clamp(min=1e-6)
        projections.text_gain = _IMAGINED_BOOST * slope.clamp(min=0.1)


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
