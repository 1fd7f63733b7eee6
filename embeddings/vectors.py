"""Trained graph vectors: what they hold, and how they are saved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

import rskg_data

from ..core.arrays import Floats, Indices
from ..core.errors import ModelError
from ..core.files import FilePath
from ..core.saved_model import Manifest, SavedModel, load_model, save_model
from ..kg import Fact
from .geometry import GEOMETRIES, RelationGeometry

KIND = "graph-vectors"
_RELATION_PREFIX = "relation_"


@dataclass(frozen=True)
class GraphVectors:
    """Trained vectors for entities and relations, with the record of their training."""

    manifest: Manifest
    #: One unit row for each of `manifest.entities`.
    entity_vectors: Floats
    #: One row for each of `manifest.relations`. For TransH: `normal` and `translation`.
    relation_tensors: Mapping[str, Floats]
    #: The facts trained on, as rows of head, relation and tail numbers.
    triples: Indices
    #: `bundled`, or the folder that they were read from.
    source: str = field(default="in memory", compare=False)
    _geometries: dict[str, RelationGeometry] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def model(self) -> str:
        return str(self.manifest.settings["model"])

    @property
    def dimensions(self) -> int:
        return int(self.entity_vectors.shape[1])

    @cached_property
    def by_entity(self) -> dict[str, Floats]:
        return dict(zip(self.manifest.entities, self.entity_vectors, strict=True))

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.entity_vectors.mean(axis=0))

    @cached_property
    def relation_rows(self) -> dict[str, int]:
        return {relation: row for row, relation in enumerate(self.manifest.relations)}

    @cached_property
    def facts(self) -> frozenset[Fact]:
        entities, relations = self.manifest.entities, self.manifest.relations
        return frozenset(Fact(entities[h], relations[r], entities[t]) for h, r, t in self.triples.tolist())

    @cached_property
    def fingerprint(self) -> str:
        """Tells one training run's vectors from another's."""
        digest = hashlib.sha256(json.dumps([self.manifest.entities, self.manifest.relations]).encode())
        for tensor in (self.entity_vectors, *(t for _, t in sorted(self.relation_tensors.items()))):
            digest.update(tensor.tobytes())
        return digest.hexdigest()[:32]

    def geometry(self, relation: str, *, inverse: bool = False) -> RelationGeometry:
        """@private How the relation scores (head, tail), or with `inverse` (tail, head)."""
        if relation not in self._geometries:
            row = self.relation_rows[relation]
            tensors = {name: tensor[row] for name, tensor in self.relation_tensors.items()}
            self._geometries[relation] = GEOMETRIES[self.model](**tensors)
        return self._geometries[relation].reversed() if inverse else self._geometries[relation]

    def to_saved(self) -> SavedModel:
        """@private Also used by models that store their vectors with them."""
        tensors = {_RELATION_PREFIX + name: tensor for name, tensor in self.relation_tensors.items()}
        manifest = self.manifest.model_copy(update={"vectors_fingerprint": self.fingerprint})
        return SavedModel(manifest, {"entities": self.entity_vectors, "triples": self.triples, **tensors})

    @classmethod
    def from_saved(cls, saved: SavedModel, folder: Path) -> GraphVectors:
        """@private The reverse of `to_saved`."""
        relation_tensors = {
            name.removeprefix(_RELATION_PREFIX): tensor
            for name, tensor in saved.tensors.items()
            if name.startswith(_RELATION_PREFIX)
        }
        source = "bundled" if folder.resolve().parent == rskg_data.FOLDER else str(folder)
        vectors = cls(saved.manifest, saved.tensors["entities"], relation_tensors, saved.tensors["triples"], source)
        is_known_model = saved.manifest.settings.get("model") in GEOMETRIES
        if vectors.fingerprint != saved.manifest.vectors_fingerprint or not is_known_model:
            raise ModelError(f"The manifest in {folder} doesn't match its vectors. Restore it, or train again.")
        return vectors

    def save(self, folder: FilePath) -> None:
        """Write a folder that `load`, `open_space` and `--vectors` can read."""
        save_model(folder, self.to_saved())

    @classmethod
    def load(cls, folder: FilePath) -> GraphVectors:
        """Read a folder that `save` or `rskg embed` wrote."""
        return cls.from_saved(load_model(folder, KIND), Path(folder))
