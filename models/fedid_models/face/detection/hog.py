"""Face detection with dlib's HOG detector, which is part of the library and needs no weights file."""

import threading

import cv2
import dlib
import numpy as np
from PIL import Image

from fedid.errors import FedidError, Reason
from fedid_models.face import quality
from fedid_models.face.detection.subject_selection import DetectedFace, select_subject
from fedid_models.photo.decoding import (
    DEFAULT_LONG_SIDE_PIXELS,
    HIGH_RES_LONG_SIDE_PIXELS,
    PixelArray,
    decode_photo,
)
from fedid_models.photo.memory import face_detection_semaphore

MIN_FACE_PIXELS = 40

# The detector finds faces from about 70 pixels wide, and its time is proportional to the image's area. A
# photo is therefore searched at a moderate size first, and enlarged only if the confidence is low.
_LONG_SIDE_RANGE = (200, 560)
_RETRY_SCALE_FACTOR = 2.5
# Padding lets the detector's window extend past the edge of a tightly cropped photo.
_PADDING_FRACTION = 0.15

# Detector confidences. An upside-down face can get a low one, but rarely `_HIGH_CONFIDENCE`.
_HIGH_CONFIDENCE = 0.9
_MEDIUM_CONFIDENCE = 0.3
_MIN_CONFIDENCE = -0.2
_UPRIGHT_CONFIDENCE_BIAS = 0.3


class HogDetector:
    def __init__(self) -> None:
        self._hog = dlib.get_frontal_face_detector()
        self._lock = threading.Lock()
        self._high_res_decode_lock = threading.Lock()

    def detect_subject(self, photo: bytes) -> DetectedFace:
        """Return the subject's face, or raise a `FedidError` that says what is wrong with `photo`."""
        with face_detection_semaphore:
            return self._decode_and_detect_subject(photo)

    def _decode_and_detect_subject(self, photo: bytes) -> DetectedFace:
        image = decode_photo(photo)
        try:
            return self.detect_subject_in_image(image)
        except FedidError as error:
            if (
                error.reason not in (Reason.NO_FACE, Reason.FACE_TOO_SMALL)
                or max(image.shape) < DEFAULT_LONG_SIDE_PIXELS
            ):
                raise
            # A card on a scanned page has more detail than was decoded. The lock bounds the memory use.
            with self._high_res_decode_lock:
                faces = self._detect_at_best_rotation(decode_photo(photo, HIGH_RES_LONG_SIDE_PIXELS), 1)
                if _get_max_confidence(faces) < _MEDIUM_CONFIDENCE:
                    raise
                return _select_and_check_subject(faces)

    def detect_subject_in_image(self, image: PixelArray) -> DetectedFace:
        long_side = max(image.shape[:2])
        scale = float(np.clip(long_side, *_LONG_SIDE_RANGE)) / long_side
        faces = self._detect_at_best_rotation(image, scale)
        if _get_max_confidence(faces) < _MEDIUM_CONFIDENCE:
            faces = max(
                faces,
                self._detect_at_best_rotation(image, scale * _RETRY_SCALE_FACTOR),
                key=_get_max_confidence,
            )
        if not faces:
            return self._detect_in_low_light(image, scale)
        return _select_and_check_subject(faces)

    def _detect_in_low_light(self, image: PixelArray, scale: float) -> DetectedFace:
        """Retry on a brightened, smoothed image, because in low light the detector misses dark skin first."""
        if (
            quality.MIN_HIGHLIGHT_LEVEL
            <= quality.measure_highlight_level(image)
            < quality.LOW_LIGHT_HIGHLIGHT_LEVEL
        ):
            faces = self._detect_at_best_rotation(
                np.asarray(cv2.GaussianBlur(quality.brighten_image(image), (0, 0), 1)), scale
            )
            if _get_max_confidence(faces) > 0:
                return _select_and_check_subject(faces)
        raise quality.build_no_face_error(image)

    def _detect_at_best_rotation(self, image: PixelArray, scale: float) -> list[DetectedFace]:
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        resized = np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))
        border = round(_PADDING_FRACTION * min(height, width))
        padded = np.pad(resized, ((border, border), (border, border), (0, 0)), mode="edge")

        def detect_at_rotation(quarter_turns: int) -> list[DetectedFace]:
            view = np.rot90(padded, quarter_turns).copy()
            with self._lock:
                boxes, confidences, _ = self._hog.run(view, 0, _MIN_CONFIDENCE)
            return [
                DetectedFace(
                    np.rot90(image, quarter_turns),
                    (box.dcenter().x - border) / scale,
                    (box.dcenter().y - border) / scale,
                    box.width() / scale,
                    confidence,
                )
                for box, confidence in zip(boxes, confidences, strict=True)
            ]

        upright = detect_at_rotation(0)
        if _get_max_confidence(upright) >= _HIGH_CONFIDENCE:
            return upright
        rotated = max(map(detect_at_rotation, (1, 2, 3)), key=_get_max_confidence)
        return (
            rotated
            if _get_max_confidence(rotated) > max(_get_max_confidence(upright) + _UPRIGHT_CONFIDENCE_BIAS, 0)
            else upright
        )


def _select_and_check_subject(faces: list[DetectedFace]) -> DetectedFace:
    confident_faces = [face for face in faces if face.confidence >= _MEDIUM_CONFIDENCE] or faces[:1]
    quality.check_face_size(max(face.width for face in confident_faces), MIN_FACE_PIXELS)
    subject = select_subject(confident_faces)
    quality.check_face_quality(subject, subject.width)
    return subject


def _get_max_confidence(faces: list[DetectedFace]) -> float:
    return max((face.confidence for face in faces), default=-np.inf)
