"""Entity vectors in the forms that other tools read."""

from __future__ import annotations

import io
import os
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.outputs import protecting, write_outputs
from ..core.tables import delimited_text
from .space import GraphSpace


def export_vectors(space: GraphSpace, path: str | os.PathLike[str], *, force: bool = False) -> list[Path]:
    """Write .npy, word2vec text (.txt or .vec) or the TensorBoard projector's .tsv, and return the files.
    The first and last come with a .metadata.tsv that names their rows."""
    path, entities = Path(path), space.entities
    matrix, suffix = space.matrix(entities), path.suffix.lower()
    content = io.BytesIO()
    if suffix == ".npy":
        np.save(content, matrix)
    elif suffix == ".tsv":
        np.savetxt(content, matrix, fmt="%.9g", delimiter="\t")
    elif suffix in (".txt", ".vec"):
        content.write(f"{len(matrix)} {space.vectors.dimensions}\n".encode())
        for entity, vector in zip(entities, matrix.tolist(), strict=True):
            content.write(" ".join(["_".join(entity.name.split()), *(f"{x:.9g}" for x in vector)]).encode() + b"\n")
    else:
        raise InputError(f"Can't export {path}: its extension must be .npy, .txt, .vec or .tsv.")
    files = {path: content.getvalue()}
    if suffix in (".npy", ".tsv"):
        rows = [("name", "kind", "iri"), *((entity.name, entity.kind, entity.iri) for entity in entities)]
        files[path.with_suffix(".metadata.tsv")] = delimited_text(rows, "\t").encode()
    with protecting(space.graph.source, force=force):
        write_outputs(files, "vector export")
    return list(files)
