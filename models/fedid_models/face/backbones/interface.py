"""The interface of the face models, and the weights that each needs. Only the model in use is imported."""

from pathlib import Path
from typing import Protocol

from fedid_core.comparator import Floats
from fedid_models.bundles import weights
from fedid_models.bundles.manifest import BuiltInFaceModelSpec, OnnxFaceModelSpec


class FaceModel(Protocol):
    def embed_photo(self, photo: bytes) -> Floats:
        """Return the features of the face in `photo`, or raise a `FedidError`. Thread-safe."""


def load_face_model(spec: BuiltInFaceModelSpec | OnnxFaceModelSpec, bundle_directory: Path) -> FaceModel:
    """Load any face model except CLIP, which is loaded separately because it also encodes text."""
    if isinstance(spec, OnnxFaceModelSpec):
        from fedid_models.face.backbones.onnx_model import OnnxFaceModel

        return OnnxFaceModel(spec, bundle_directory)
    if spec.kind == "resnet":
        from fedid_models.face.backbones.resnet import ResnetFaceModel

        return ResnetFaceModel()
    from fedid_models.face.backbones.sface import SfaceModel

    return SfaceModel()


def check_face_weights(spec: BuiltInFaceModelSpec | OnnxFaceModelSpec, bundle_directory: Path) -> None:
    """Raise `MODEL_UNAVAILABLE` unless the weights are available. SFace's and YuNet's may be downloaded."""
    if isinstance(spec, OnnxFaceModelSpec):
        if spec.detector == "yunet":
            weights.YUNET_WEIGHTS.get_verified_path()
        else:
            weights.LANDMARK_WEIGHTS.get_path()
        if not spec.source.startswith(weights.HUB_PREFIX):
            for source in (
                spec.source,
                *(weights.get_sibling_source(spec.source, name) for name, _ in spec.external),
            ):
                weights.resolve_source(source, bundle_directory)
    elif spec.kind == "resnet":
        weights.RESNET_WEIGHTS.get_path()
        weights.LANDMARK_WEIGHTS.get_path()
    elif spec.kind != "clip":
        weights.YUNET_WEIGHTS.get_verified_path()
        weights.SFACE_WEIGHTS.get_verified_path()
