"""OpenCV's YuNet detector. Positions are complex numbers, x + iy, in pixels."""

import threading
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from fedid_models.bundles.weights import YUNET_WEIGHTS
from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.photo.decoding import PixelArray

PointArray = NDArray[np.complex128]

_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True, repr=False)
class LandmarkedFace(DetectedFace):
    landmarks: PointArray
    """From left to right as seen: the eyes, then the tip of the nose, then the corners of the mouth."""


class YunetDetector:
    """Thread-safe."""

    def __init__(self, input_side: int) -> None:
        """`input_side` is the input's size in pixels, a multiple of 32. Faces from 10 pixels are detected."""
        cv2.setNumThreads(1)  # Each photo has a core of its own.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        self.input_side = input_side
        self._network = cv2.FaceDetectorYN.create(
            str(YUNET_WEIGHTS.get_verified_path()), "", (input_side, input_side), _MIN_CONFIDENCE
        )
        self._lock = threading.Lock()

    def detect_faces(
        self, image: PixelArray, resized_image: PixelArray | None = None
    ) -> list[LandmarkedFace]:
        """Return the faces in `image`. If it exceeds `input_side`, pass a `resized_image` that fits."""
        resized_image = image if resized_image is None else resized_image
        height, width = resized_image.shape[:2]
        top, left = (self.input_side - height) // 2, (self.input_side - width) // 2
        square = np.zeros((self.input_side, self.input_side, 3), np.uint8)
        square[top : top + height, left : left + width] = resized_image[..., ::-1]
        with self._lock:
            rows = self._network.detect(square)[1]
        scale = max(image.shape[:2]) / max(height, width)
        faces = []
        for row in [] if rows is None else rows.astype(float):
            corner, extent, *landmarks = row[0:14:2] + 1j * row[1:14:2]
            center, *landmarks = (np.array([corner + extent / 2, *landmarks]) - complex(left, top)) * scale
            # The box includes the forehead, and narrows as the head turns, so the side comes from its area.
            side = 0.85 * scale * np.sqrt(abs(extent.real * extent.imag))
            faces.append(LandmarkedFace(image, center.real, center.imag, side, row[14], np.array(landmarks)))
        return faces
