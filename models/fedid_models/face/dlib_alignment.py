"""Face alignment by dlib's five landmarks: the corners of the eyes and the base of the nose."""

import dlib
import numpy as np
from PIL import Image

from fedid_models.bundles.weights import LANDMARK_WEIGHTS
from fedid_models.face.alignment import CROP_SIDE_PIXELS
from fedid_models.face.detection.hog import HogDetector
from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.photo.decoding import PixelArray

# As x + iy: the eyes of ArcFace's template, and the base of the nose, between its nose tip and mouth.
_REFERENCE_LANDMARKS = np.array([73.53 + 51.50j, 38.29 + 51.70j, 56.03 + 78.0j])


class DlibLandmarkPredictor:
    def __init__(self) -> None:
        self._predictor = dlib.shape_predictor(str(LANDMARK_WEIGHTS.get_verified_path()))

    def predict_landmarks(self, face: DetectedFace) -> tuple[PixelArray, dlib.full_object_detection]:
        """Return a contiguous image, and the landmarks: right eye, left eye (as seen) and nose."""
        image, half = face.image.copy(), face.width / 2
        corners = (face.x - half, face.y - half, face.x + half, face.y + half)
        return image, self._predictor(image, dlib.rectangle(*map(round, corners)))


class DlibAligner:
    """The aligner of an ONNX bundle whose stored templates were aligned by dlib."""

    def __init__(self) -> None:
        self._detector, self._landmark_predictor = HogDetector(), DlibLandmarkPredictor()

    def align_face(self, photo: bytes) -> PixelArray:
        image, shape = self._landmark_predictor.predict_landmarks(self._detector.detect_subject(photo))
        points = np.array([complex(point.x, point.y) for point in shape.parts()])
        # In the complex plane, the best similarity transform is a straight-line fit.
        scaled_rotation, shift = np.polyfit(
            _REFERENCE_LANDMARKS, [points[:2].mean(), points[2:4].mean(), points[4]], 1
        )
        # The transform doesn't antialias, so sample at the photo's resolution and then downscale.
        factor = max(1, round(abs(scaled_rotation)))
        scaled_rotation /= factor
        matrix = (
            scaled_rotation.real,
            -scaled_rotation.imag,
            shift.real,
            scaled_rotation.imag,
            scaled_rotation.real,
            shift.imag,
        )
        size = (CROP_SIDE_PIXELS * factor, CROP_SIDE_PIXELS * factor)
        oversampled = Image.fromarray(image).transform(
            size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
        )
        return np.asarray(oversampled.reduce(factor))
