"""Entity vectors in the forms that other tools read."""

import io
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import FilePath
from ..core.outputs import protecting, write_outputs
from ..core.tables import delimited_text
from .space import GraphSpace


def export_vectors(space: GraphSpace, path: FilePath, *, force: bool = False) -> list[Path]:
    """Write the entity vectors for other tools, and return the files that were written.

    Args:
        space: A graph with its vectors, from `open_space`.
        path: `.npy`, word2vec text (`.txt`, `.vec`) or the TensorBoard projector's `.tsv`. Beside a `.npy` or
            `.tsv` file, a `.metadata.tsv` file names the rows.
        force: Replace a file that is not an earlier export.

    Example:
        >>> export_vectors(open_space("my.ttl"), "vectors.npy")
    """
    path = Path(path)
    suffix = path.suffix.lower()
    matrix = space.matrix(space.entities)
    content = io.BytesIO()
    if suffix == ".npy":
        np.save(content, matrix)
    elif suffix == ".tsv":
        np.savetxt(content, matrix, fmt="%.9g", delimiter="\t")
    elif suffix in (".txt", ".vec"):
        content.write(f"{len(matrix)} {space.vectors.dimensions}\n".encode())
        for entity, vector in zip(space.entities, matrix.tolist(), strict=True):
            word = "_".join(entity.name.split())
            numbers = " ".join(f"{x:.9g}" for x in vector)
            content.write(f"{word} {numbers}\n".encode())
    else:
        raise InputError(f"Can't export {path}: its extension must be .npy, .txt, .vec or .tsv.")
    files = {path: content.getvalue()}
    if suffix in (".npy", ".tsv"):
        rows = [("name", "kind", "iri"), *((entity.name, entity.kind, entity.iri) for entity in space.entities)]
        files[path.with_suffix(".metadata.tsv")] = delimited_text(rows, "\t").encode()
    with protecting(space.graph.source, force=force):
        write_outputs(files, "vector export")
    return list(files)
