"""One whole LD-GCN run, from label tables to a head with its thresholds."""

import hashlib
import logging
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ...core.arrays import Indices
from ...core.checkpoints import in_stages
from ...core.devices import seeded
from ...core.errors import ImageError, InputError
from ...core.files import FilePath
from ...core.saved_model import Manifest, check_destination
from ...embeddings import GraphSpace, VectorsSource, find_vectors
from ...encoders.pretrained import EncoderSource, PretrainedEncoder, as_encoder
from ...encoders.weights import module_tensors
from ...imagery.rendering import Bands, Rendering, Stretch
from ...imagery.scenes import as_scene
from ...kg import GraphSource, KnowledgeGraph, load_graph
from ...training.datasets import content_digests, hold_out
from ...training.encoded_images import EncodedImages
from ...training.label_tables import TablePaths, read_label_tables
from ...training.loop import History, Objective, Schedule, cosine_decay, enough_epochs, fit, save_once
from ...training.metrics import Marks, fit_thresholds, mean_average_precision
from ..remembered import rendering_settings
from ..words.candidates import resolve_candidates
from ..words.detection import label_vectors
from .head import KIND, LdGcnHead, Scorer
from .kernel import fit_kernel
from .label_graph import LabelGraph, build_label_graph
from .ldgcn import LdGcn
from .settings import LdGcnSettings

_FEWEST_IMAGES = 6
_EPOCHS = 8
_FEWEST_STEPS = 300
_ENOUGH_IMAGES = 10


@dataclass(frozen=True)
class LdGcnRun:
    """What `train_ldgcn` made."""

    head: LdGcnHead
    #: Files that were left out.
    unreadable: list[ImageError]


@in_stages()
def train_ldgcn(
    images: FilePath,
    tables: TablePaths,
    *,
    out: FilePath | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    graph: KnowledgeGraph | GraphSource = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    settings: LdGcnSettings | None = None,
    device: str = "auto",
    progress: bool = False,
) -> LdGcnRun:
    """Train a tagger. Some images are held out, to stop early and to fit the thresholds. On a frozen encoder, the
    head is then trained again on all of them.

    Args:
        images, tables: A folder, and the label tables of its images.
        settings: Its parts, label graph and schedule.
        out, bands, stretch, graph, vectors, encoder, device, progress: As for `train_dan`.

    Example:
        >>> head = train_ldgcn("labelled/", "train.csv", settings=LdGcnSettings(epochs=1)).head
    """
    if out:
        check_destination(out, KIND)
    settings, table, graph = settings or LdGcnSettings(), read_label_tables(images, tables), load_graph(graph)
    space, encoder = GraphSpace(graph, find_vectors(graph, vectors)), as_encoder(encoder or settings.encoder, device)
    rendering = Rendering.parse(bands, stretch)
    scenes = [as_scene(image, rendering) for image in table.images]
    inputs = EncodedImages(encoder.dense("grid", settings.size), scenes, finetune=settings.finetune, progress=progress)
    targets = table.targets[inputs.positions]
    if len(targets) < _FEWEST_IMAGES or targets.any(axis=1).sum() < 2:
        raise InputError(f"Training needs at least {_FEWEST_IMAGES} readable images, and labels on two of them.")
    if absent := [label for label, column in zip(table.labels, targets.T, strict=True) if not column.any()]:
        logging.getLogger(__name__).warning(
            "No image has these labels, so they are hardly learnt: %s.", ", ".join(absent)
        )

    trainer = _Trainer(inputs, targets, table.labels, space, settings, encoder, progress)
    is_held = hold_out(targets, settings.validation, settings.seed)
    held = np.flatnonzero(is_held)
    epochs = settings.epochs or enough_epochs(_EPOCHS, _FEWEST_STEPS, len(targets), settings.batch_size)
    scorer, label_graph, history = trainer.train(np.flatnonzero(~is_held), held, epochs)
    scores = np.concatenate([scorer(features)[0] for features in inputs.arrays(held)])
    if not settings.finetune:
        # A little past the best epoch, since the learning rate now falls to nothing by the end.
        epochs = min(len(history.scores), 2 * history.best_epoch + 4) or epochs
        scorer, label_graph, _ = trainer.train(np.arange(len(targets)), held[:0], epochs)
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        graph_fingerprint=graph.fingerprint,
        vectors_fingerprint=space.vectors.fingerprint,
        encoder=encoder.record,
        settings=asdict(replace(settings, use_kernel=scorer.kernel is not None, encoder=encoder.record.name))
        | rendering_settings(rendering, scenes),
        training_data={
            "images": len(targets),
            "validation_images": len(held),
            "epochs": len(history.scores) if settings.finetune else epochs,
            "images_a_label": targets.sum(axis=0).tolist(),
        },
        metrics={"validation_mAP": mean_average_precision(targets[held], scores) if targets[held].any() else None},
        labels=table.labels,
        entities=label_graph.entities,
    )
    digests = content_digests(scenes[position] for position in inputs.positions)
    tuned = module_tensors(inputs.tower, "backbone") if inputs.tower else {}
    head = LdGcnHead(manifest, scorer, label_graph, fit_thresholds(targets[held], scores), digests, tuned)
    save_once(head, out)
    return LdGcnRun(head, inputs.unreadable)


@dataclass(frozen=True)
class _Trainer:
    inputs: EncodedImages
    targets: Marks
    labels: list[str]
    space: GraphSpace
    settings: LdGcnSettings
    encoder: PretrainedEncoder
    progress: bool

    def train(self, rows: Indices, held: Indices, epochs: int) -> tuple[Scorer, LabelGraph, History]:
        settings, is_sgd = self.settings, self.settings.optimizer == "sgd"
        label_graph = build_label_graph(self.labels, self.targets[rows], self.space, settings.label_graph)
        schedule = Schedule(
            rows=len(rows),
            epochs=epochs,
            batch_size=settings.batch_size,
            seed=settings.seed,
            decay=(lambda done: 0.1 ** ((done >= 0.6) + (done >= 0.8))) if is_sgd else cosine_decay,
            patience=None if is_sgd else max(4, epochs // 2),
            max_gradient_norm=10.0,
        )
        content = hashlib.sha256(self.targets.tobytes() + label_graph.adjacency.tobytes()).hexdigest()
        identity = f"{settings} {self.inputs.digest} {content}"
        with seeded(settings.seed):
            objective = _Tagging(self.inputs, self.targets, rows, held, label_graph, settings)
            name = "LD-GCN" if len(held) else "LD-GCN on all images"
            history = fit(
                objective, schedule, self.encoder.device, name=name, identity=identity, progress=self.progress
            )
            if settings.use_words and settings.use_pooled and not settings.finetune and self.encoder.has_text_tower:
                self._lean_on_words(objective.network.cpu(), rows)
            has_kernel = settings.use_kernel and not settings.finetune
            kernel = fit_kernel(self.inputs.arrays(rows), self.targets[rows].astype(np.float32)) if has_kernel else None
        return Scorer(objective.network.cpu(), kernel), label_graph, history

    def _lean_on_words(self, network: LdGcn, rows: Indices) -> None:
        """A label with only a few images also scores by the graph's words for it, the more the fewer it has."""
        weights = ((_ENOUGH_IMAGES - self.targets[rows].sum(axis=0)) / (_ENOUGH_IMAGES - 1)).clip(0, 1)
        if len(rare := np.flatnonzero(weights)):
            candidates = resolve_candidates(self.space.graph, [self.labels[n] for n in rare]).items
            words = torch.zeros(len(self.labels), len(network.standard_pooled.mean))
            words[rare] = torch.tensor(label_vectors(self.encoder, candidates))
            spread = (self.inputs.sample(rows)[0].cpu() @ words.T).std(dim=0).clamp(min=1e-6)
            network.add_to_pooled(words * (torch.tensor(weights).float() / spread)[:, None])


class _Tagging(Objective):
    def __init__(
        self,
        inputs: EncodedImages,
        targets: Marks,
        rows: Indices,
        held: Indices,
        graph: LabelGraph,
        settings: LdGcnSettings,
    ) -> None:
        super().__init__()
        self.inputs, self.targets, self.rows, self.held, self.settings = inputs, targets, rows, held, settings
        pooled, cells = inputs.sample(rows)
        self.network = LdGcn(pooled.shape[-1], cells.shape[-1], torch.tensor(graph.adjacency), settings)
        self.network.standard_pooled.measure(pooled)
        self.network.standard_grid.measure(cells)
        self.prior = torch.tensor(targets[rows].mean(axis=0), dtype=torch.float32)
        self.network.classifier.bias.data = self.prior.logit(eps=0.01)

    def optimizer(self) -> torch.optim.Optimizer:
        rate = self.settings.learning_rate
        groups: list[dict[str, Any]] = [
            {"params": list(self.network.parameters())},
            {"params": list(self.inputs.parameters()), "lr": rate * self.settings.encoder_rate},
        ]
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=1e-4)
        return torch.optim.AdamW(groups, rate, weight_decay=0.05)

    def forward(self, rows: Indices, done: float) -> torch.Tensor:
        logits = self.network(self.inputs(self.rows[rows])).logits
        wanted = torch.tensor(self.targets[self.rows[rows]]).float().lerp(self.prior, self.settings.label_smoothing)
        return F.binary_cross_entropy_with_logits(logits, wanted.to(logits.device))

    def validate(self) -> float | None:
        if not self.targets[self.held].any():
            return None
        logits = torch.cat([self.network(batch).logits.cpu() for batch in self.inputs.batches(self.held)])
        return mean_average_precision(self.targets[self.held], logits.numpy())
