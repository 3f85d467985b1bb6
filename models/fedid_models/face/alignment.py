"""Detection of a photo's subject, and alignment of the face for SFace and other ArcFace-style models."""

import threading
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image

from fedid_models.face import quality
from fedid_models.face.detection import pattern_filters
from fedid_models.face.detection.subject_selection import DetectedFace, select_subject
from fedid_models.face.detection.yunet import LandmarkedFace, PointArray, YunetDetector
from fedid_models.photo.decoding import (
    DEFAULT_LONG_SIDE_PIXELS,
    HIGH_RES_LONG_SIDE_PIXELS,
    PixelArray,
    decode_photo,
)
from fedid_models.photo.memory import face_detection_semaphore

CROP_SIDE_PIXELS = 112
MIN_FACE_PIXELS = 20

# The positions of YuNet's five landmarks in ArcFace's 112 x 112 crop, and the face's center and width there.
_REFERENCE_LANDMARKS = np.array(
    [38.29 + 51.70j, 73.53 + 51.50j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.20j]
)
_CROP_FACE_X, _CROP_FACE_Y, _CROP_FACE_WIDTH = 56, 68, 80
_MIRRORED_LANDMARK_ORDER = [1, 0, 2, 4, 3]

# YuNet's confidences. On LFW, an upright face typically gets 0.93, and one that is upside down up to 0.91.
_HIGH_CONFIDENCE = 0.92
_MEDIUM_CONFIDENCE = 0.8
_MIN_CONFIDENCE = 0.6
# A masked or dithered face scores about the same either way up, and most photos are upright.
_UPRIGHT_CONFIDENCE_BIAS = 0.03
# A filter must raise the confidence by this much, so that a photo with sharp skin texture stays unfiltered.
_MIN_FILTER_GAIN = 0.02
# A typical portrait's face width divided by its shorter side. It sizes the filters if no face is detected.
_DEFAULT_FACE_FRACTION = 0.33

# The fraction of the detector's input that a photo fills. The border helps it detect a tightly cropped face.
_INPUT_FILL_RANGE = (0.5, 0.9)
# When even the largest face is narrower than this in the detector's square, others may have been missed.
_MIN_RELIABLE_FACE_PIXELS = 28

# On LFW photos rotated by 30 degrees, one refinement corrects about 40% of the remaining tilt.
_TILT_CORRECTION_GAIN = 1.5
_TILT_TOLERANCE_RADIANS = np.radians(2.5)
_MAX_REFINEMENT_COUNT = 4


@dataclass(frozen=True, repr=False)
class _RotatedDetection:
    """The faces that were detected after rotating the photo by `quarter_turns`."""

    confidence: float = 0.0
    quarter_turns: int = 0
    faces: list[LandmarkedFace] = field(default_factory=list)
    pattern_filter: pattern_filters.PatternFilter | None = None
    """The filter that was applied to the image, if it had a fine pattern."""


class YunetAligner:
    """Thread-safe."""

    def __init__(self) -> None:
        self._low_res_detector, self._high_res_detector, self._refinement_detector = (
            YunetDetector(320),
            YunetDetector(640),
            YunetDetector(160),
        )
        self._high_res_decode_lock = threading.Lock()

    def align_face(self, photo: bytes) -> PixelArray:
        """Return the aligned RGB crop, or raise a `FedidError` that says what is wrong with `photo`."""
        with face_detection_semaphore:
            return self._align_face(photo)

    def find_face(self, photo: bytes) -> LandmarkedFace:
        """Return the subject's face with its landmarks, without checking its quality."""
        with face_detection_semaphore:
            return select_subject(self._detect_faces(decode_photo(photo)).faces)

    def _align_face(self, photo: bytes) -> PixelArray:
        image = decode_photo(photo)
        detection = self._detect_faces(image)
        face = select_subject(detection.faces)
        if face.width >= _CROP_FACE_WIDTH or max(image.shape) < DEFAULT_LONG_SIDE_PIXELS:
            return self._crop_and_check_face(face)
        # A card on a scanned page has more detail than was decoded. The lock bounds the memory that it takes.
        with self._high_res_decode_lock:
            high_res_image = np.rot90(decode_photo(photo, HIGH_RES_LONG_SIDE_PIXELS), detection.quarter_turns)
            scale = max(high_res_image.shape) / DEFAULT_LONG_SIDE_PIXELS
            if detection.pattern_filter:
                high_res_image = detection.pattern_filter(high_res_image, face.width * scale)
            return self._crop_and_check_face(
                replace(
                    face, image=high_res_image, landmarks=face.landmarks * scale, width=face.width * scale
                )
            )

    def _crop_and_check_face(self, face: LandmarkedFace) -> PixelArray:
        quality.check_face_size(face.width, MIN_FACE_PIXELS)
        crop = crop_aligned_face(face.image, self._correct_tilt(face))
        quality.check_face_quality(
            DetectedFace(crop, _CROP_FACE_X, _CROP_FACE_Y, _CROP_FACE_WIDTH, face.confidence), face.width
        )
        return quality.brighten_image(crop)

    def _detect_faces(self, image: PixelArray) -> _RotatedDetection:
        best = self._detect_at_best_rotation(image, self._low_res_detector)
        max_relative_width = max((face.width for face in best.faces), default=0) / max(image.shape)
        if (
            best.confidence < _MEDIUM_CONFIDENCE
            or max_relative_width * self._low_res_detector.input_side < _MIN_RELIABLE_FACE_PIXELS
        ):
            high_res_detection = self._detect_at_best_rotation(image, self._high_res_detector)
            if high_res_detection.confidence >= min(best.confidence, _MEDIUM_CONFIDENCE):
                best = high_res_detection
        if best.confidence < _HIGH_CONFIDENCE:
            best = self._detect_with_filters(image, best)
        if best.confidence < _MIN_CONFIDENCE:
            raise quality.build_no_face_error(image)
        return best

    def _detect_with_filters(self, image: PixelArray, unfiltered: _RotatedDetection) -> _RotatedDetection:
        """Return the best detection after filtering a fine pattern out of `image`, or else `unfiltered`."""
        face_width = _DEFAULT_FACE_FRACTION * min(image.shape[:2])
        if unfiltered.confidence >= _MEDIUM_CONFIDENCE:
            if not _has_pattern(image, unfiltered):
                return unfiltered
            face_width = max(face.width for face in unfiltered.faces)
        best, min_confidence = unfiltered, unfiltered.confidence + _MIN_FILTER_GAIN
        for pattern_filter in pattern_filters.PATTERN_FILTERS:
            detection = self._detect_at_best_rotation(
                pattern_filter(image, face_width), self._low_res_detector
            )
            if detection.confidence > min_confidence and _has_pattern(image, detection):
                best, min_confidence = replace(detection, pattern_filter=pattern_filter), detection.confidence
        return best

    def _detect_at_best_rotation(self, image: PixelArray, detector: YunetDetector) -> _RotatedDetection:
        long_side = max(image.shape[:2])
        scale = (
            float(np.clip(long_side / detector.input_side, *_INPUT_FILL_RANGE))
            * detector.input_side
            / long_side
        )
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        view = quality.brighten_image(np.asarray(Image.fromarray(image).resize((width, height))))
        detections = [_RotatedDetection()]
        for quarter_turns in range(4):
            if faces := detector.detect_faces(np.rot90(image, quarter_turns), np.rot90(view, quarter_turns)):
                best = max(faces, key=lambda face: face.confidence)
                faces = [
                    face for face in faces if face.confidence >= min(_MEDIUM_CONFIDENCE, best.confidence)
                ]
                if best.confidence >= _HIGH_CONFIDENCE:
                    return _RotatedDetection(best.confidence, quarter_turns, faces)
                detections.append(_RotatedDetection(self._refine_landmarks(best)[1], quarter_turns, faces))
        return max(detections, key=_score_detection)

    def _correct_tilt(self, face: LandmarkedFace) -> PointArray:
        """Return the final landmarks. YuNet underestimates tilt, so they are refined iteratively."""
        for _ in range(_MAX_REFINEMENT_COUNT):
            landmarks = self._refine_landmarks(face)[0]
            tilt = np.angle(np.polyfit(face.landmarks, landmarks, 1)[0])
            if abs(tilt) < _TILT_TOLERANCE_RADIANS:
                break
            face = replace(
                face,
                landmarks=landmarks.mean()
                + (landmarks - landmarks.mean()) * np.exp(1j * _TILT_CORRECTION_GAIN * tilt),
            )
        return landmarks

    def _refine_landmarks(self, face: LandmarkedFace) -> tuple[PointArray, float]:
        """Return refined landmarks and confidence, from an aligned close-up and its mirror image.

        The two results differ for an upside-down face, so their distance is subtracted from the confidence.
        """
        side = self._refinement_detector.input_side
        reference_landmarks = _REFERENCE_LANDMARKS + (side - CROP_SIDE_PIXELS) / 2 * (1 + 0.75j)
        close_up, scaled_rotation, shift = _warp_to_reference(
            face.image, face.landmarks, reference_landmarks, side
        )
        close_up = quality.brighten_image(close_up)
        original, mirrored = (
            min(
                self._refinement_detector.detect_faces(view),
                key=lambda candidate: abs(candidate.landmarks[2] - reference_landmarks[2]),
                default=None,
            )
            for view in (close_up, close_up[:, ::-1])
        )
        if not original or not mirrored:
            return face.landmarks, 0.0
        unmirrored = (side - 1 - mirrored.landmarks.conj())[_MIRRORED_LANDMARK_ORDER]
        disagreement = float(abs(original.landmarks - unmirrored).mean()) / _CROP_FACE_WIDTH
        confidence = (original.confidence + mirrored.confidence) / 2 - disagreement
        return ((original.landmarks + unmirrored) / 2 - shift) / scaled_rotation, confidence


def crop_aligned_face(image: PixelArray, landmarks: PointArray) -> PixelArray:
    """Return the crop of `image` in which `landmarks` best fit ArcFace's reference landmarks."""
    return _warp_to_reference(image, landmarks, _REFERENCE_LANDMARKS, CROP_SIDE_PIXELS)[0]


def _score_detection(detection: _RotatedDetection) -> float:
    return detection.confidence + _UPRIGHT_CONFIDENCE_BIAS * (detection.quarter_turns == 0)


def _has_pattern(image: PixelArray, detection: _RotatedDetection) -> bool:
    """Return whether the unfiltered `image` has a fine pattern over the largest face of `detection`."""
    face = max(detection.faces, key=lambda face: face.width)
    return pattern_filters.has_pattern(replace(face, image=np.rot90(image, detection.quarter_turns)))


def _warp_to_reference(
    image: PixelArray, landmarks: PointArray, reference_landmarks: PointArray, side: int
) -> tuple[PixelArray, complex, complex]:
    """Warp `image` so that `landmarks` best fit `reference_landmarks` in a square of `side` pixels.

    Return the square, and the complex factor and shift of the similarity transform.
    """
    # In the complex plane, the best similarity transform is a straight-line fit.
    scaled_rotation, shift = np.polyfit(landmarks, reference_landmarks, 1)
    # The warp doesn't antialias, so sample at the photo's resolution and then downscale.
    factor = int(np.clip(round(1 / abs(scaled_rotation)), 1, 8))
    oversampled_rotation, oversampled_shift = (
        scaled_rotation * factor,
        shift * factor + (factor - 1) / 2 * (1 + 1j),
    )
    columns = np.array([oversampled_rotation, oversampled_rotation * 1j, oversampled_shift])
    oversampled = cv2.warpAffine(
        image, np.array([columns.real, columns.imag]), (side * factor, side * factor)
    )
    return (
        np.asarray(cv2.resize(oversampled, (side, side), interpolation=cv2.INTER_AREA)),
        scaled_rotation,
        shift,
    )
