"""Custom ONNX face models, which take an aligned 112 x 112 image and return one vector."""

from pathlib import Path

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core.comparator import Floats
from fedid_models.bundles import weights
from fedid_models.bundles.manifest import OnnxFaceModelSpec
from fedid_models.face.alignment import CROP_SIDE_PIXELS, YunetAligner
from fedid_models.face.backbones.onnx_session import open_session
from fedid_models.photo.decoding import PixelArray


class OnnxFaceModel:
    def __init__(self, spec: OnnxFaceModelSpec, bundle_directory: Path) -> None:
        self._spec = spec
        if spec.detector == "yunet":
            self._align_face = YunetAligner().align_face
        else:
            from fedid_models.face.dlib_alignment import DlibAligner

            self._align_face = DlibAligner().align_face
        path = weights.verify_checksum(weights.resolve_source(spec.source, bundle_directory), spec.sha256)
        for name, sha256 in spec.external:
            weights.verify_checksum(
                weights.resolve_source(weights.get_sibling_source(spec.source, name), bundle_directory),
                sha256,
            )
        try:
            self._session = open_session(path)
            self._input = self._session.get_inputs()[0]
            self._embed_crop(np.zeros((CROP_SIDE_PIXELS, CROP_SIDE_PIXELS, 3), np.uint8))
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise build_unsupported_model_error(spec.source) from error

    def embed_photo(self, photo: bytes) -> Floats:
        vector = self._embed_crop(self._align_face(photo))
        return vector / np.linalg.norm(vector)

    def _embed_crop(self, crop: PixelArray) -> Floats:
        spec = self._spec
        pixels = ((crop[..., ::-1] if spec.bgr else crop).astype(np.float32) - spec.mean) / spec.std
        batch = pixels[None] if self._input.shape[-1] == 3 else pixels.transpose(2, 0, 1)[None]
        return np.asarray(self._session.run(None, {self._input.name: batch})[0], float).ravel()


def build_unsupported_model_error(source: str) -> FedidError:
    message = (
        f"{source} isn't an ONNX model that takes {CROP_SIDE_PIXELS} x {CROP_SIDE_PIXELS} colour images "
        "as floats."
    )
    return FedidError(Reason.MODEL_UNAVAILABLE, message)
