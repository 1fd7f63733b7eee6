"""A student as ONNX."""

import json
import warnings

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from ...core.errors import ModelError, first_line
from ...core.progress import quiet_logger
from .network import Logits, StudentNetwork
from .student import Student

_OPSET = 18


def trace(network: StudentNetwork, size: int) -> bytes:
    """From uint8 `pixels`, as (images, size, size, 3), to `logits`."""
    try:
        with warnings.catch_warnings(action="ignore"), quiet_logger("torch.onnx"):
            program = torch.onnx.export(
                Logits(network).eval(),
                (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
                input_names=["pixels"],
                output_names=["logits"],
                dynamic_shapes=({0: torch.export.Dim("images", max=4096)},),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"torch can't convert this student to ONNX ({first_line(error)}). Choose another.") from error
    assert program is not None
    model = program.model_proto
    for item in (*model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output, model.graph):
        del item.metadata_props[:]  # stack traces, with this machine's paths
    return bytes(model.SerializeToString())


def standalone(student: Student) -> bytes:
    """The student with its preprocessing and its labels: from RGB `image`s of any size to `scores`."""
    model, size, labels = onnx.load_from_string(student.onnx), student.size, student.manifest.labels
    graph, node = model.graph, helper.make_node
    before = [
        node("Cast", ["image"], ["image/float"], to=TensorProto.FLOAT),
        node(
            "Resize", ["image/float", "", "", "image/size"], ["image/resized"], mode="linear", antialias=1, axes=[1, 2]
        ),
        node("Round", ["image/resized"], ["image/rounded"]),
        node("Cast", ["image/rounded"], ["pixels"], to=TensorProto.UINT8),
    ]
    whole = helper.make_graph(
        [*before, *graph.node, node("Softmax", ["logits"], ["scores"], axis=1)],
        "rskg student",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["images", "height", "width", 3])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["images", len(labels)])],
        [*graph.initializer, numpy_helper.from_array(np.array([size, size], dtype=np.int64), "image/size")],
    )
    model.graph.CopyFrom(whole)
    colours = {key: student.manifest.settings["architecture"][key] for key in ("mean", "std")}
    steps = {"included": True, "input": "uint8 RGB, as (images, height, width, 3)", "resize": "bilinear", "size": size}
    helper.set_model_props(model, {"labels": json.dumps(labels), "preprocessing": json.dumps(steps | colours)})
    return bytes(model.SerializeToString())
