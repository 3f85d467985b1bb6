"""Inspection of a custom ONNX face model, for `fedid train`."""

from pathlib import Path, PurePosixPath

from google.protobuf.message import DecodeError

from fedid.errors import FedidError, Reason
from fedid_core.storage import files
from fedid_models.bundles import weights
from fedid_models.bundles.manifest import OnnxFaceModelSpec
from fedid_models.face.backbones import onnx_graph
from fedid_models.face.backbones.onnx_model import build_unsupported_model_error


def build_onnx_spec(
    source: str, bgr: bool = False, mean: float | None = None, std: float | None = None
) -> OnnxFaceModelSpec:
    """Return the manifest entry for the model at `source`, a path or an hf:// address, with its checksums.

    By default, pixels are scaled to the range -1 to 1, or left unscaled if the model normalizes its own
    input. `mean` and `std` override that.
    """
    source = weights.pin_revision(source)
    path = weights.resolve_source(source, Path())
    try:
        model = onnx_graph.read_graph(path)
    except DecodeError as error:
        raise build_unsupported_model_error(source) from error
    names = onnx_graph.list_external_files(model)
    if any(PurePosixPath(name).name != name for name in names):
        message = f"{source} has external weights in another directory. Export it with them beside it."
        raise FedidError(Reason.MODEL_UNAVAILABLE, message)
    external = {
        name: files.hash_file(weights.resolve_source(weights.get_sibling_source(source, name), Path())).hex()
        for name in names
    }
    default_mean, default_std = (
        (0.0, 1.0) if onnx_graph.has_input_normalization(model, path.parent) else (127.5, 127.5)
    )
    return OnnxFaceModelSpec(
        source=source,
        sha256=files.hash_file(path).hex(),
        bgr=bgr,
        mean=default_mean if mean is None else mean,
        std=default_std if std is None else std,
        detector="yunet",
        external=tuple(external.items()),
    )
