"""Face quality checks. A photo that fails one raises an error that asks for a retake, and not "no match".

Each limit is about where gradually degraded mated photos stop matching. docs/photos.md has the figures.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid_models.face import tones
from fedid_models.face.detection.subject_selection import DetectedFace
from fedid_models.photo.decoding import PixelArray

_MIN_SHARPNESS = 1.52
MIN_HIGHLIGHT_LEVEL = 18
"""The minimum for the brightest 1% of the pixels around a face, on a scale of 0 to 255."""
LOW_LIGHT_HIGHLIGHT_LEVEL = 48
"""Below this highlight level, darkness is the likely reason if no face is detected."""

_MAX_CLIPPING = 0.65
# Glare clips less of a face than overexposure does, but its halo also removes the detail around it.
_MAX_CLIPPING_WITH_HALO = 0.15
_MAX_HALO_SHARPNESS = 1.8
# The scale of the crop that excludes the background, and its side in pixels.
_INNER_CROP_SCALE, _INNER_CROP_SIDE_PIXELS = 0.75, 60

# A face this narrow has no fine detail however well it was focused.
_SMALL_FACE_PIXELS = 32
_TARGET_HIGHLIGHT_LEVEL = 235
_EXPOSURE_CROP_SCALE = 1.4
_FINE_EDGE_SIGMA, _COARSE_EDGE_SIGMA = 1.0, 4.0
_GRADIENT_ANGLES = np.linspace(0, np.pi, 8, endpoint=False)[:, None, None]


def brighten_image(image: PixelArray) -> PixelArray:
    """Scale the pixel values up to `_TARGET_HIGHLIGHT_LEVEL`, as a longer exposure would."""
    return np.asarray(
        cv2.convertScaleAbs(
            image, alpha=max(1.0, _TARGET_HIGHLIGHT_LEVEL / max(measure_highlight_level(image), 1.0))
        )
    )


def check_face_size(width: float, min_width: int) -> None:
    if width < min_width:
        raise _build_too_small_error(f"is under {min_width} pixels wide")


def check_face_quality(face: DetectedFace, original_width: float) -> None:
    """Raise if `face` is unusable. `original_width` is its width in the photo, before alignment."""
    # Exposure is measured by the highlights on and around the face, because the mean depends on skin tone.
    if np.percentile(face.crop_grayscale(_EXPOSURE_CROP_SCALE), 99) < MIN_HIGHLIGHT_LEVEL:
        raise _build_too_dark_error()
    inner_crop, face_sharpness = (
        face.crop_grayscale(_INNER_CROP_SCALE, _INNER_CROP_SIDE_PIXELS),
        measure_sharpness(face),
    )
    if tones.is_bilevel(inner_crop):
        raise _build_bilevel_error()
    clipping = tones.measure_clipping(inner_crop)
    if clipping > (_MAX_CLIPPING_WITH_HALO if face_sharpness < _MAX_HALO_SHARPNESS else _MAX_CLIPPING):
        raise _build_overexposure_error()
    if face_sharpness < _MIN_SHARPNESS:
        raise (
            _build_too_small_error("has too few pixels to show its features")
            if original_width < _SMALL_FACE_PIXELS
            else _build_blur_error()
        )
    # Clipped skin also has no shading, so a face with much clipping skips this check.
    if clipping <= _MAX_CLIPPING_WITH_HALO and tones.is_flat_shaded(inner_crop):
        message = "The face is in flat colours, as in a drawing or a photocopy. Use a photo of the person."
        raise FedidError(Reason.NOT_A_PHOTO, message, "photo")


def build_no_face_error(image: PixelArray) -> FedidError:
    """Return the error for a photo without a detected face, naming the cause if the whole image shows one."""
    if measure_highlight_level(image) < LOW_LIGHT_HIGHLIGHT_LEVEL:
        return _build_too_dark_error()
    height, width = image.shape[:2]
    whole_image = DetectedFace(image, width / 2, height / 2, min(height, width), 0)
    gray = whole_image.crop_grayscale(side=160)
    if tones.is_bilevel(gray):
        return _build_bilevel_error()
    if tones.has_glare_spot(gray):
        return _build_overexposure_error()
    # A blank wall also has no fine edges. Requiring coarse edges distinguishes blur from it.
    if (
        _measure_edge_strengths(whole_image.crop_grayscale(), _COARSE_EDGE_SIGMA).min() > 1
        and measure_sharpness(whole_image) < _MIN_SHARPNESS
    ):
        return _build_blur_error()
    return FedidError(
        Reason.NO_FACE, "No face was found in the photo. Use a clear photo from the front.", "photo"
    )


def measure_sharpness(face: DetectedFace) -> float:
    """Return the ratio of fine to coarse edge strength, which is independent of exposure and skin tone.

    The result is the minimum over directions, because camera shake blurs in only one direction.
    """
    gray = face.crop_grayscale()
    return float(
        (
            _measure_edge_strengths(gray, _FINE_EDGE_SIGMA)
            / _measure_edge_strengths(gray, _COARSE_EDGE_SIGMA)
        ).min()
    )


def _measure_edge_strengths(gray: NDArray[np.float32], sigma: float) -> NDArray[np.float64]:
    y_gradient, x_gradient = np.gradient(cv2.GaussianBlur(gray, (0, 0), sigma))
    gradients = np.cos(_GRADIENT_ANGLES) * x_gradient + np.sin(_GRADIENT_ANGLES) * y_gradient
    # The margin is excluded, because its hair and background may be sharp when the face isn't.
    return np.asarray(gradients[:, 10:-10, 10:-10].std(axis=(1, 2)) + 1e-6)


def measure_highlight_level(image: PixelArray) -> float:
    """Return the 99th percentile of the brightest channel, which ignores isolated bright pixels."""
    return float(np.percentile(np.maximum.reduce([image[..., channel] for channel in range(3)]), 99))


def _build_too_small_error(description: str) -> FedidError:
    return FedidError(
        Reason.FACE_TOO_SMALL, f"The face {description}. Retake it closer, or use a larger photo.", "photo"
    )


def _build_too_dark_error() -> FedidError:
    message = "The photo is too dark to judge. Retake it with more light on the face."
    return FedidError(Reason.PHOTO_TOO_DARK, message, "photo")


def _build_bilevel_error() -> FedidError:
    message = (
        "The image has only pure black and pure white, so no face in it can be judged. "
        "Scan it again in greyscale or colour, or retake the photo."
    )
    return FedidError(Reason.PHOTO_BILEVEL, message, "photo")


def _build_overexposure_error() -> FedidError:
    message = "The face is hidden by glare or overexposure. Retake the photo without flash or reflections."
    return FedidError(Reason.PHOTO_OVEREXPOSED, message, "photo")


def _build_blur_error() -> FedidError:
    message = "The photo is too blurred to judge. Retake it in focus, with the camera held still."
    return FedidError(Reason.PHOTO_BLURRED, message, "photo")
