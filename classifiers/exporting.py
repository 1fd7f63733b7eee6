"""Saved models in other programs' formats."""

import os
from pathlib import Path

import rskg_data

from ..core.errors import InputError
from ..core.outputs import protecting, write_output
from ..core.saved_model import read_manifest
from .distillation import student


def export_model(model: str | os.PathLike[str], path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a student as ONNX, or a tagger's label graph as a picture or as RDF.

    Args:
        model: A model's folder, or `bundled` for the bundled tagger.
        path: The file to write. Its extension picks the format.
        force: Replace a file that is not an earlier export.

    Example:
        >>> export_model("bundled", "label-graph.svg")
    """
    folder = rskg_data.TAGGER if os.fspath(model) == "bundled" and not Path(model).exists() else Path(model)
    kind, is_onnx = read_manifest(folder).kind, Path(path).suffix.lower() == ".onnx"
    if kind == student.KIND and is_onnx:
        from .distillation.onnx_graph import standalone

        with protecting(folder, force=force):
            write_output(Path(path), "ONNX student", standalone(student.Student.load(folder)))
    elif kind == "ldgcn" and not is_onnx:
        from .tagging.head import LdGcnHead
        from .tagging.label_graph_files import write_label_graph

        with protecting(folder):
            write_label_graph(LdGcnHead.load(folder).label_graph, path, force=force)
    else:
        raise InputError(
            f"Can't write the '{kind}' model in {folder} as {Path(path).name}. A student from 'rskg train dkd' exports "
            "to .onnx, and a tagger's label graph to .svg, .png or RDF."
        )
