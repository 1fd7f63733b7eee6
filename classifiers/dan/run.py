"""One whole DAN run, from labelled images to a head with its record."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from ...core.checkpoints import in_stages
from ...core.errors import ImageError, InputError
from ...core.files import FilePath
from ...core.saved_model import Manifest, check_destination
from ...embeddings import GraphSpace, VectorsSource, find_vectors
from ...encoders.pretrained import EncoderSource, PretrainedEncoder, as_encoder
from ...imagery.folders import LabelledImages, gather_classes
from ...imagery.rendering import Bands, Rendering, Stretch
from ...kg import GraphSource, Kind, KnowledgeGraph, load_graph
from ...training.datasets import LabelledFeatures, encode_classes
from ...training.loop import save_once
from ...training.metrics import mean_class_accuracy
from ..remembered import rendering_settings
from ..words.candidates import entity_candidate, resolve_candidates
from ..words.labels import Labels, known_names, split_labels
from ..words.prompts import text_vectors
from .evidence import dan_evidence, words_digest
from .fusion import find_prototypes, fit_fusion
from .head import KIND, DanHead, class_vectors
from .settings import DanSettings
from .training import DanData, class_vector_variants, fit_dan

_MOST_IMAGINED = 1_000


@dataclass(frozen=True)
class DanRun:
    """What `train_dan` made."""

    head: DanHead
    #: Files that were left out.
    unreadable: list[ImageError]


@in_stages()
def train_dan(
    images: LabelledImages,
    *,
    out: FilePath | None = None,
    bands: Bands = None,
    stretch: Stretch = None,
    unseen: Labels = None,
    graph: KnowledgeGraph | GraphSource = None,
    vectors: VectorsSource = None,
    encoder: EncoderSource = None,
    settings: DanSettings | None = None,
    device: str = "auto",
    progress: bool = False,
) -> DanRun:
    """Train a Deep Alignment Network.

    Args:
        images: A folder with one subfolder a class, or a dict from each class to its images.
        out: A folder to save it to.
        unseen: Classes whose images and words are not trained on. Their images measure zero-shot accuracy.
        bands, stretch: As for `ZeroShotClassifier.prepare`. The model remembers them.
        graph, vectors, encoder, device, progress: As for `ZeroShotClassifier`.
        settings: Its sizes, losses and seed.

    Example:
        >>> head = train_dan("labelled/", settings=DanSettings(steps=20)).head
    """
    if out:
        check_destination(out, KIND)
    graph = load_graph(graph)
    space = GraphSpace(graph, find_vectors(graph, vectors))
    rendering = Rendering.parse(bands, stretch)
    folders = gather_classes(images, rendering)
    entities = class_entities(folders, space)
    held_out = {graph.entity(name).iri for name in split_labels(unseen, known_names(graph))}
    if len(set(entities.values()) - held_out) < 2:
        raise InputError("A DAN needs images of at least two seen classes.")

    encoder = as_encoder(encoder, device, progress=progress)
    data = encode_classes(encoder, folders, progress)
    seen = data.only([name for name in folders if entities[name] not in held_out])
    head = fit_head(seen, entities, held_out, space, encoder, settings or DanSettings(), progress)
    recorded = head.manifest.settings | rendering_settings(rendering, seen.images)
    head = replace(head, manifest=head.manifest.model_copy(update={"settings": recorded}))
    tested = sorted(held_out.intersection(entities.values()))
    if len(tested) > 1:
        test = data.only([name for name in folders if entities[name] in held_out])
        truth = np.array([tested.index(entities[name]) for name in test.labels])[test.targets]
        logits = dan_evidence(head, space, encoder, resolve_candidates(graph, tested)).logits(test.features)
        metrics = {"unseen_accuracy": mean_class_accuracy(truth, logits.argmax(axis=1))}
        head = replace(head, manifest=head.manifest.model_copy(update={"metrics": metrics}))
    save_once(head, out)
    return DanRun(head, data.unreadable)


@in_stages()
def fit_head(
    seen: LabelledFeatures,
    entities: Mapping[str, str],
    unseen: Collection[str],
    space: GraphSpace,
    encoder: PretrainedEncoder,
    settings: DanSettings,
    progress: bool = False,
) -> DanHead:
    """`entities` gives each seen label's IRI, and `unseen` the IRIs that must stay out of training."""
    graph, has_text = space.graph, encoder.has_text_tower
    if settings.class_vectors != "graph" and not has_text:
        raise InputError(f"'{encoder.record.name}' has no text tower, so class vectors must come from the graph.")
    settings = replace(settings, use_words=settings.use_words and has_text)
    scenes = [e.iri for e in graph.of_kind(Kind.SCENE) if e.iri in space.by_entity and e.iri not in unseen]
    classes = list(
        dict.fromkeys([*(entities[label] for label in seen.labels), *scenes[: _MOST_IMAGINED * settings.use_words]])
    )
    targets = np.array([classes.index(entities[label]) for label in seen.labels])[seen.targets]
    texts = (
        text_vectors(encoder, [entity_candidate(graph, graph.entities[iri]) for iri in classes]) if has_text else None
    )
    text_mean = np.zeros_like(seen.features[0]) if texts is None else texts[targets].mean(axis=0)
    variants = class_vector_variants(space, classes, settings.seed)
    repeated = None if texts is None else np.repeat(texts[:, None], variants.shape[1], axis=1)
    data = DanData(
        features=seen.features,
        targets=targets,
        class_vectors=class_vectors(settings.class_vectors, variants, repeated, text_mean),
        text_vectors=texts,
        imagined=np.arange(len(classes) * settings.use_words),
    )
    manifest = Manifest(
        kind=KIND,
        seed=settings.seed,
        graph_fingerprint=graph.fingerprint,
        vectors_fingerprint=space.vectors.fingerprint,
        encoder=encoder.record,
        settings=asdict(settings),
        training_data={
            "images": len(seen.images),
            "unseen": sorted(unseen),
            "words": {iri: words_digest(graph, iri) for iri in classes},
        },
        labels=seen.labels,
        entities=classes,
    )
    projections = fit_dan(data, settings, encoder.device, progress)
    fusion = fit_fusion(data, settings, encoder.device, progress)
    return DanHead(manifest, projections, space.vectors, *find_prototypes(seen.features, targets), fusion, seen.digests)


def class_entities(names: Iterable[str], space: GraphSpace) -> dict[str, str]:
    """Each class's IRI. A class must be an entity that has a vector."""
    index = space.graph.entity_names
    found = {name: index.find(name) for name in names}
    entities = {name: entity.iri for name, entity in found.items() if entity and entity.iri in space.by_entity}
    if missing := [name for name in found if name not in entities]:
        hint = "" if found[missing[0]] else index.did_you_mean(missing[0])
        raise InputError(
            f"The graph has no entity with facts for these classes: {', '.join(missing)}.{hint} "
            "Rename their folders, or describe them in the graph with facts."
        )
    return entities
