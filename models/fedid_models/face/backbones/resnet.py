"""dlib's ResNet face recogniser."""

import threading

import dlib
import numpy as np

from fedid_core.comparator import Floats
from fedid_models.bundles.weights import RESNET_WEIGHTS
from fedid_models.face.detection.hog import HogDetector
from fedid_models.face.dlib_alignment import DlibLandmarkPredictor


class ResnetFaceModel:
    def __init__(self) -> None:
        self._detector, self._landmark_predictor = HogDetector(), DlibLandmarkPredictor()
        self._network = dlib.face_recognition_model_v1(str(RESNET_WEIGHTS.get_verified_path()))
        self._lock = threading.Lock()

    def embed_photo(self, photo: bytes) -> Floats:
        face = self._detector.detect_subject(photo)
        crop = dlib.get_face_chip(*self._landmark_predictor.predict_landmarks(face))
        with self._lock:  # The network stores its activations, so it isn't thread-safe.
            return np.array(self._network.compute_face_descriptor(crop))
