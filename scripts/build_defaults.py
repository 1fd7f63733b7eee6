"""Rebuild the models in rskg_data from the default graph and UC Merced's images."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import rskg_data
from rskg.classifiers import train_dan, train_ldgcn
from rskg.classifiers.words.candidates import entity_candidate
from rskg.classifiers.words.detection import MEAN_REGION_KIND
from rskg.classifiers.words.prompts import all_prompts, term_prompt, vague_prompts
from rskg.core.saved_model import Manifest, SavedModel, save_model
from rskg.embeddings import embed_graph
from rskg.encoders.files import DEFAULT_ENCODER
from rskg.encoders.interface import encode_chips, readable_features
from rskg.encoders.pretrained import TEXT_VECTORS_KIND, PretrainedEncoder
from rskg.imagery.scenes import as_scene
from rskg.kg import Kind, load_graph
from rskg.training.label_tables import read_label_tables


def build(ucm_images: str) -> None:
    graph = load_graph("default")
    encoder = PretrainedEncoder(DEFAULT_ENCODER, "cpu", progress=True)
    vectors = embed_graph(graph, device="cpu", progress=True).vectors
    things = [entity for entity in graph.entities.values() if entity.kind != Kind.ATTRIBUTE]
    candidates = [entity_candidate(graph, entity) for entity in things]
    # A label may be any of a category's names.
    candidates += [
        replace(c, names=(*c.names[n:], *c.names[:n]))
        for c in candidates
        for n in range(1, len(c.names))
        if graph.entities[c.iri].kind == Kind.SCENE or c.looks
    ]
    attributes = [term_prompt(entity.label, True) for entity in graph.of_kind(Kind.ATTRIBUTE)]
    prompts = list(dict.fromkeys([*all_prompts(candidates), *vague_prompts(), *attributes]))
    shutil.rmtree(rskg_data.TEXT_VECTORS, ignore_errors=True)  # or the old vectors would be reused
    manifest = Manifest(kind=TEXT_VECTORS_KIND, encoder=encoder.record, labels=[text.lower() for text in prompts])
    encoded = encoder.encode_texts(prompts).astype("float16")
    save_model(rskg_data.TEXT_VECTORS, SavedModel(manifest, {"vectors": encoded}))
    run = train_dan(ucm_images, graph=graph, vectors=vectors, encoder=encoder, device="cpu", progress=True)
    vectors.save(rskg_data.VECTORS)
    run.head.save(rskg_data.DAN)
    build_tagger(ucm_images)
    build_mean_region(ucm_images, encoder)


def build_mean_region(ucm_images: str, encoder: PretrainedEncoder) -> None:
    images = read_label_tables(ucm_images, Path(ucm_images).parent / "multilabel_train.csv").images[::3]
    encoded = readable_features(encode_chips(encoder.dense("regions"), map(as_scene, images)))
    mean = np.mean([features.regions.mean(axis=(0, 1), dtype=np.float32) for features in encoded], axis=0)
    manifest = Manifest(kind=MEAN_REGION_KIND, encoder=encoder.record, training_data={"images": len(images)})
    save_model(rskg_data.MEAN_REGION, SavedModel(manifest, {"vector": mean}))


def build_tagger(ucm_images: str) -> None:
    # The test table stays out, so that the bundled head can be measured on it.
    tables = [Path(ucm_images).parent / f"multilabel_{part}.csv" for part in ("train", "val")]
    run = train_ldgcn(
        ucm_images,
        tables,
        graph="default",
        vectors=rskg_data.VECTORS,
        encoder=DEFAULT_ENCODER,
        device="cpu",
        progress=True,
    )
    run.head.save(rskg_data.TAGGER)


if __name__ == "__main__":
    build(sys.argv[1])
