"""ONNX Runtime sessions that share a node's cores with encryption."""

from pathlib import Path

import onnxruntime

from fedid_core.concurrency import CORE_COUNT
from fedid_models.face.backbones import onnx_graph


def open_session(path: Path, *, use_all_cores: bool = True) -> onnxruntime.InferenceSession:
    """Open the model at `path`. A caller that runs several inferences in parallel unsets `use_all_cores`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORE_COUNT if use_all_cores else 1
    options.log_severity_level = 3  # Errors only. Its warnings are remarks on how a model was exported.
    # Idle threads would otherwise spin, and take cores from encryption.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = onnx_graph.read_graph(path)
    if all(node.op_type != "QuantizeLinear" for node in model.graph.node):
        # If only the weights are quantized, this dequantizes them once instead of for each face.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    source: Path | bytes = path
    # ONNX Runtime can reject unused inputs, so they are removed. That is impossible for a model with external
    # weights, which ONNX Runtime finds only when it is given the path.
    inputs = onnx_graph.list_required_inputs(model)
    if len(inputs) < len(model.graph.input) and not onnx_graph.list_external_files(model):
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
        source = model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
