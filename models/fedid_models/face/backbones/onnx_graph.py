"""Inspection of an ONNX graph: its inputs, its external weights and its input normalization."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

_PASSTHROUGH_OP_TYPES = {"Identity", "Cast", "Transpose"}
# A constant this many times larger or smaller than 1 only makes sense for pixels that run up to 255.
_MIN_NORMALIZATION_FACTOR = 10


def read_graph(path: Path) -> onnx.ModelProto:
    """Load the model at `path` without its external weights."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def list_external_files(model: onnx.ModelProto) -> list[str]:
    """Return the paths of the external weights files, relative to the model's file."""
    tensors = [*model.graph.initializer, *_get_constant_tensors(model).values()]
    return sorted(
        {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    )


def list_required_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the real inputs. Some exports, such as SFace's, also list weights, even removed ones."""
    used_names = {name for node in model.graph.node for name in node.input}
    weight_names = {tensor.name for tensor in model.graph.initializer}
    return [
        graph_input
        for graph_input in model.graph.input
        if graph_input.name in used_names and graph_input.name not in weight_names
    ]


def has_input_normalization(model: onnx.ModelProto, weights_directory: Path) -> bool:
    """Return whether the model's first operations center or scale pixels that run from 0 to 255."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer} | _get_constant_tensors(model)
    pixel_tensor_names = {graph_input.name for graph_input in list_required_inputs(model)}
    for node in model.graph.node:  # The nodes are in topological order.
        if pixel_tensor_names.isdisjoint(node.input):
            continue
        if node.op_type in _PASSTHROUGH_OP_TYPES:
            pixel_tensor_names.update(node.output)
        elif node.op_type in {"Add", "Sub", "Mul", "Div"}:
            for name in constants.keys() & set(node.input):
                magnitude = float(
                    np.abs(numpy_helper.to_array(constants[name], str(weights_directory))).mean()
                )
                if (
                    magnitude < 1 / _MIN_NORMALIZATION_FACTOR
                    if node.op_type == "Mul"
                    else magnitude > _MIN_NORMALIZATION_FACTOR
                ):
                    return True
    return False


def _get_constant_tensors(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    return {
        node.output[0]: attribute.t
        for node in model.graph.node
        for attribute in node.attribute
        if node.op_type == "Constant" and attribute.name == "value"
    }
