"""One whole DAN run, from a folder of images to a head with its record."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace

import numpy as np

from ..core.devices import choose_device
from ..core.errors import ImageError, InputError
from ..core.saved_model import Manifest
from ..embeddings import GraphSpace, VectorsSource, find_vectors
from ..imagery import Features, find_classes
from ..imagery.datasets import LabelledFeatures, encode_classes
from ..imagery.pretrained import EncoderSource, as_encoder
from ..kg import GraphSource, Kind, KnowledgeGraph, load_graph
from .candidates import Labels, entity_candidate, split_labels
from .dan_head import KIND, DanHead
from .dan_training import DanData, DanSettings, class_vector_variants, fit_dan
from .metrics import mean_class_accuracy
from .prompts import text_vectors


@dataclass(frozen=True)
class DanRun:
    head: DanHead
    #: Files that were left out.
    unreadable: list[ImageError]


def train_dan(
    images: str | os.PathLike[str],
    *,
    unseen: Labels = None,
    graph: KnowledgeGraph | GraphSource = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    settings: DanSettings | None = None,
    device: str = "auto",
    progress: bool = False,
) -> DanRun:
    """Train on a folder that has one subfolder a class. The images of the `unseen` classes are not
    trained on; they measure zero-shot accuracy afterwards."""
    settings = settings or DanSettings()
    graph = load_graph(graph)
    space = GraphSpace(graph, find_vectors(graph, vectors))
    folders = find_classes(images)
    entities = _class_entities(list(folders), space)
    held_out = {graph.entity(name).iri for name in split_labels(unseen)}
    seen = {name: paths for name, paths in folders.items() if entities[name] not in held_out}
    if len({entities[name] for name in seen}) < 2:
        raise InputError("A DAN needs images of at least two seen classes.")

    features = Features(as_encoder(encoder, device), progress=progress)
    settings = replace(settings, use_words=settings.use_words and features.encoder.has_text_tower)
    wanted = [scene.iri for scene in graph.of_kind(Kind.SCENE)] + sorted(held_out)
    described = [iri for iri in wanted if iri in space.by_entity]
    classes = list(dict.fromkeys([*(entities[name] for name in seen), *(described if settings.use_words else [])]))
    training = encode_classes(features, seen)
    candidates = [entity_candidate(graph, graph.entities[iri]) for iri in classes]
    data = DanData(
        features=training.features,
        targets=np.array([classes.index(entities[name]) for name in seen])[training.targets],
        class_vectors=class_vector_variants(space, classes, settings.seed),
        text_vectors=text_vectors(features, candidates) if settings.use_words else None,
    )
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        graph_fingerprint=graph.fingerprint,
        vectors_fingerprint=space.vectors.fingerprint,
        encoder=features.encoder.record,
        settings=asdict(settings),
        training_data={"images": len(training.images), "unseen": sorted(held_out)},
        labels=list(seen),
        entities=classes,
    )
    head = DanHead(manifest, fit_dan(data, settings, choose_device(device), progress), space.vectors)
    unseen_folders = {name: paths for name, paths in folders.items() if name not in seen}
    if len({entities[name] for name in unseen_folders}) < 2:
        return DanRun(head, training.unreadable)
    test = encode_classes(features, unseen_folders)
    metrics = {"unseen_accuracy": _accuracy(head, space, test, entities)}
    head = replace(head, manifest=manifest.model_copy(update={"metrics": metrics}))
    return DanRun(head, training.unreadable + test.unreadable)


def _class_entities(names: list[str], space: GraphSpace) -> dict[str, str]:
    index = space.graph.entity_names
    found = {name: index.find(name) for name in names}
    entities = {name: entity.iri for name, entity in found.items() if entity and entity.iri in space.by_entity}
    if missing := [name for name in names if name not in entities]:
        hint = "" if found[missing[0]] else index.did_you_mean(missing[0])
        raise InputError(
            f"The graph has no entity with facts for these class folders: {', '.join(missing)}.{hint} "
            "Rename the folders, or describe them in the graph with facts."
        )
    return entities


def _accuracy(head: DanHead, space: GraphSpace, test: LabelledFeatures, entities: dict[str, str]) -> float:
    classes = sorted({entities[name] for name in test.labels})
    truth = np.array([classes.index(entities[name]) for name in test.labels])[test.targets]
    places = head.place_classes(np.stack([space.by_entity[iri] for iri in classes]))
    return mean_class_accuracy(truth, (head.place_images(test.features) @ places.T).argmax(axis=1))
