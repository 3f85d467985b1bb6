"""Selection of a photo's subject among the detected faces.

A "ghost image" is the smaller or fainter copy of the portrait that many identity cards have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedid.errors import FedidError, Reason
from fedid_models.photo.decoding import PixelArray

_GRAY_CROP_SIDE_PIXELS = 80

# A second face at least this wide, relative to the largest, could be the subject too.
_MIN_CANDIDATE_WIDTH_RATIO = 0.65
# Among the candidates, the subject must be nearly the largest, and the only one near the image's center.
# Distances are in face widths. LFW's subjects are within 0.2 of the center, and other faces at least 0.45.
_MIN_SUBJECT_WIDTH_RATIO = 0.8
_MAX_SUBJECT_CENTER_DISTANCE = 0.3
_MIN_CENTER_DISTANCE_GAP = 0.3

# A ghost image has at most this fraction of the main portrait's width or contrast.
_MAX_GHOST_IMAGE_RATIO = 0.8
# On synthetic cards with London portraits, ghost images under lettering reached 0.5 and other people 0.35.
_MIN_GHOST_IMAGE_CORRELATION = 0.45
_GHOST_IMAGE_SCALES = np.geomspace(0.75, 1.6, 21)
_MAX_PORTRAIT_COUNT = 3


@dataclass(frozen=True, repr=False)
class DetectedFace:
    image: PixelArray
    """The photo, rotated so that the face is upright."""
    x: float
    y: float
    width: float
    """`x`, `y` and `width` are the center and the side of a square from the eyebrows to the chin."""
    confidence: float

    def crop_grayscale(self, scale: float = 1.0, side: int = _GRAY_CROP_SIDE_PIXELS) -> NDArray[np.float32]:
        """Return the face's square, enlarged by `scale` and resampled to `side` by `side` pixels."""
        half = self.width * scale / 2
        left, top, right, bottom = (
            round(center + sign * half) for sign in (-1, 1) for center in (self.x, self.y)
        )
        # Where the square extends past the photo, the border pixels are repeated to avoid adding an edge.
        rows = np.arange(top, max(bottom, top + 1)).clip(0, self.image.shape[0] - 1)
        columns = np.arange(left, max(right, left + 1)).clip(0, self.image.shape[1] - 1)
        square = Image.fromarray(self.image[np.ix_(rows, columns)]).convert("F")
        return np.asarray(square.resize((side, side)))

    @property
    def center_distance(self) -> float:
        return float(np.hypot(self.x - self.image.shape[1] / 2, self.y - self.image.shape[0] / 2))


FaceT = TypeVar("FaceT", bound=DetectedFace)


def select_subject(faces: Sequence[FaceT]) -> FaceT:
    """Return the face that is clearly the largest or the most central, ignoring ghost images."""
    max_width = max(face.width for face in faces)
    candidates = [face for face in faces if face.width >= _MIN_CANDIDATE_WIDTH_RATIO * max_width]
    if len(candidates) <= _MAX_PORTRAIT_COUNT:
        candidates = [
            face for face in candidates if not any(_is_ghost_image(face, other) for other in candidates)
        ] or candidates
    central_face, *others = sorted(candidates, key=lambda face: face.center_distance)
    if others and not (
        central_face.width >= _MIN_SUBJECT_WIDTH_RATIO * max_width
        and central_face.center_distance <= _MAX_SUBJECT_CENTER_DISTANCE * central_face.width
        and others[0].center_distance
        >= central_face.center_distance + _MIN_CENTER_DISTANCE_GAP * central_face.width
    ):
        raise FedidError(
            Reason.SEVERAL_FACES, "The photo shows more than one face. Crop it to the one person.", "photo"
        )
    return central_face


def _is_ghost_image(face: DetectedFace, primary_face: DetectedFace) -> bool:
    """Return whether `face` is a smaller or fainter copy of `primary_face`. Another person never is."""
    if face is primary_face:
        return False
    # The detector's boxes are imprecise, so search for the shift and scale with the highest correlation.
    gray = face.crop_grayscale()
    inner_detail = _extract_fine_detail(gray)[10:-10, 10:-10]
    correlation, scale = max(
        (
            cv2.matchTemplate(
                _extract_fine_detail(primary_face.crop_grayscale(scale)), inner_detail, cv2.TM_CCOEFF_NORMED
            ).max(),
            scale,
        )
        for scale in _GHOST_IMAGE_SCALES
    )
    size_ratio, contrast_ratio = (
        face.width / (primary_face.width * scale),
        _measure_contrast(gray) / _measure_contrast(primary_face.crop_grayscale(scale)),
    )
    return bool(
        correlation >= _MIN_GHOST_IMAGE_CORRELATION
        and min(size_ratio, contrast_ratio) <= _MAX_GHOST_IMAGE_RATIO
        and size_ratio * contrast_ratio < 1
    )


def _measure_contrast(gray: NDArray[np.float32]) -> float:
    """Return the interquartile range of the pixel levels, which lettering over a face doesn't increase."""
    return float(np.ptp(np.percentile(gray, [25, 75]))) + 1e-6


def _extract_fine_detail(gray: NDArray[np.float32]) -> NDArray[np.float32]:
    detail = cv2.GaussianBlur(gray, (0, 0), 0.5) - cv2.GaussianBlur(gray, (0, 0), 1.2)
    # Strong edges are saturated, so that lettering weighs no more than the faint face under it.
    return np.asarray(np.tanh(detail / (np.median(np.abs(detail)) + 1e-6)), np.float32)
