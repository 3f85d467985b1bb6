"""OpenCV's SFace recogniser."""

import numpy as np

from fedid_core.comparator import Floats
from fedid_core.concurrency import parallel_map
from fedid_models.bundles.weights import SFACE_WEIGHTS
from fedid_models.face.alignment import YunetAligner
from fedid_models.face.backbones.onnx_session import open_session
from fedid_models.photo.decoding import PixelArray


class SfaceModel:
    def __init__(self) -> None:
        self._aligner = YunetAligner()
        # The model is so small that one core per image is faster than parallelizing its layers.
        self._session = open_session(SFACE_WEIGHTS.get_verified_path(), use_all_cores=False)

    def embed_photo(self, photo: bytes) -> Floats:
        """Return the mean features of the face and its mirror image. A clearer face has a larger norm."""
        crop = self._aligner.align_face(photo)
        return np.asarray(np.mean(parallel_map(self.embed_crop, (crop, crop[:, ::-1])), axis=0))

    def embed_crop(self, crop: PixelArray) -> Floats:
        batch = crop.astype(np.float32).transpose(2, 0, 1)[None]
        return np.asarray(self._session.run(None, {"data": batch})[0][0], float)
