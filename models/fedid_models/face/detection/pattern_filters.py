"""Detecting and removing a fine pattern over a face: security lines, dithering or a halftone screen.

Such a pattern has the most contrast on dark skin, so without this the detector loses those faces first.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.photo.decoding import PixelArray

PatternFilter = Callable[[PixelArray, float], PixelArray]
"""Takes an image and the width of its face in pixels."""

_SAMPLE_SIDE_PIXELS = 160
# In pixel levels from 0 to 255. The median is 1.1 for LFW's faces, and over 2.7 under security lines.
_MIN_PATTERN_AMPLITUDE = 2.5
# As fractions of the face's width.
_KERNEL_SIDE_FRACTION = 0.02
_BLUR_SIGMA_FRACTION = 0.009


def has_pattern(face: DetectedFace) -> bool:
    """Whether fine detail covers at least half of `face`. A bare face has it only around its features."""
    gray = face.crop_grayscale(0.8, _SAMPLE_SIDE_PIXELS)
    detail = np.asarray(gray - cv2.GaussianBlur(gray, (0, 0), 1.5), np.float32)
    return bool(np.median(np.abs(detail)) >= _MIN_PATTERN_AMPLITUDE)


def _remove_lines(operation: int, image: PixelArray, face_width: float) -> PixelArray:
    side = max(3, round(_KERNEL_SIDE_FRACTION * face_width) | 1)
    return np.asarray(cv2.morphologyEx(image, operation, np.ones((side, side), np.uint8)))


def _remove_dots(image: PixelArray, face_width: float) -> PixelArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), max(1.0, _BLUR_SIGMA_FRACTION * face_width)))


PATTERN_FILTERS: tuple[PatternFilter, ...] = (
    partial(_remove_lines, cv2.MORPH_OPEN),
    partial(_remove_lines, cv2.MORPH_CLOSE),
    _remove_dots,
)
"""The filters for light lines, dark lines and dots."""
