"""Simulated photo defects, for fitting and measuring `fedid_models.face.defect_correction`.

Each function takes a `Portrait` and a `severity` from 0 to 1. Sizes are relative to the face's width.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from fedid_models.face.alignment import YunetAligner
from fedid_models.face.detection.yunet import PointArray

FACE_WIDTH_PIXELS = 150
"""Every portrait is scaled to this face width before a defect is applied."""

_MAX_MARGIN_PIXELS = 1.6 * FACE_WIDTH_PIXELS


@dataclass(frozen=True, repr=False)
class Portrait:
    image: Image.Image
    landmarks: PointArray
    """The eyes, the tip of the nose and the corners of the mouth, as in `LandmarkedFace.landmarks`."""

    @classmethod
    def from_photo(cls, photo: bytes, aligner: YunetAligner) -> "Portrait":
        """Scale the face to `FACE_WIDTH_PIXELS` and crop around it. Raise `FedidError` if there is none."""
        face = aligner.find_face(photo)
        scale = FACE_WIDTH_PIXELS / face.width
        image = ImageOps.scale(Image.fromarray(face.image), scale)
        center = np.array([face.x, face.y]) * scale
        left, top = np.maximum(center - _MAX_MARGIN_PIXELS, 0).round().tolist()
        right, bottom = np.minimum(center + _MAX_MARGIN_PIXELS, image.size).round().tolist()
        return cls(image.crop((left, top, right, bottom)), face.landmarks * scale - complex(left, top))

    def map_points(self, *points: complex) -> list[tuple[float, float]]:
        """Convert to pixels from coordinates in which the eyes are at -0.5 and 0.5, and y points down."""
        left_eye, right_eye = self.landmarks[:2]
        pixels = (left_eye + right_eye) / 2 + np.array(points) * (right_eye - left_eye)
        return [(pixel.real, pixel.imag) for pixel in pixels]


DefectFunction = Callable[[Portrait, float], Image.Image]


def encode_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def _interpolate_severity(severity: float, start: float, end: float) -> float:
    return start + severity * (end - start)


def _select_color(severity: float, *colors: str) -> str:
    """Cycle through `colors` faster than `severity` rises, so that each occurs at all severities."""
    return colors[round(severity * 1000) % len(colors)]


def _get_face_median(portrait: Portrait) -> float:
    (left, top), (right, bottom) = portrait.map_points(-0.7 - 0.5j, 0.7 + 1.4j)
    box = (min(left, right), min(top, bottom), max(left, right), max(top, bottom))
    return float(np.median(np.asarray(portrait.image.convert("L").crop(box))))


def binarize_portrait(portrait: Portrait, severity: float) -> Image.Image:
    threshold = _get_face_median(portrait) * _interpolate_severity(severity, 0.65, 1.0)
    return portrait.image.convert("L").point(lambda level: 255 * (level > threshold))


def simulate_photocopy(portrait: Portrait, severity: float) -> Image.Image:
    """Grey with a steep tone curve: what remains of a two-level scan once it is printed or photographed."""
    threshold, slope = 0.85 * _get_face_median(portrait), _interpolate_severity(severity, 3, 10)
    return portrait.image.convert("L").point(
        lambda level: np.clip(128 + slope * (level - threshold), 25, 230)
    )


def dither_portrait(portrait: Portrait, severity: float) -> Image.Image:
    gray = ImageOps.scale(portrait.image.convert("L"), _interpolate_severity(severity, 1.3, 0.7))
    return gray.convert("1").convert("L")


def add_security_lines(portrait: Portrait, severity: float) -> Image.Image:
    """Two families of sine waves over a grey portrait, as on an identity card."""
    image = portrait.image.convert("L").convert("RGB")
    draw, columns = ImageDraw.Draw(image), np.arange(image.width)
    color = _select_color(severity, "#96a5af", "#c8c8d2", "#aa9696", "#3c465a")
    for top in np.arange(0, image.height, _interpolate_severity(severity, 16, 8)):
        for amplitude, wavelength in ((5, 75), (-4, 105)):
            rows = top + amplitude * np.sin(2 * np.pi * columns / wavelength)
            draw.line(list(zip(columns.tolist(), rows.tolist(), strict=True)), color)
    return image


def stretch_width(portrait: Portrait, severity: float) -> Image.Image:
    """A `severity` of 0.5 turns a square into 16:9."""
    width, height = portrait.image.size
    return portrait.image.resize(
        (round(width * (16 / 9 + _interpolate_severity(severity, -0.4, 0.4))), height)
    )


def stretch_height(portrait: Portrait, severity: float) -> Image.Image:
    width, height = portrait.image.size
    return portrait.image.resize((width, round(height * _interpolate_severity(severity, 1.3, 1.9))))


def overexpose_portrait(portrait: Portrait, severity: float) -> Image.Image:
    return ImageEnhance.Brightness(portrait.image).enhance(_interpolate_severity(severity, 1.5, 2.9))


def add_glare(portrait: Portrait, severity: float) -> Image.Image:
    ((x, y),) = portrait.map_points(-0.3 + 0.5j)
    rows, columns = np.indices(portrait.image.size[::-1])
    radius = FACE_WIDTH_PIXELS * _interpolate_severity(severity, 0.15, 0.4)
    opacity = 1.5 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * radius**2))
    mask = Image.fromarray((255 * opacity.clip(0, 1)).astype(np.uint8))
    return Image.composite(Image.new("RGB", mask.size, "white"), portrait.image, mask)


def add_sunglasses(portrait: Portrait, severity: float) -> Image.Image:
    image = portrait.image.copy()
    draw, color = ImageDraw.Draw(image), _select_color(severity, "#0f0f12", "#2a1e16", "#050505")
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 40))
    # A superellipse, from round to nearly rectangular.
    x, y = (
        np.sign(coordinates) * abs(coordinates) ** _interpolate_severity(severity, 1, 0.3)
        for coordinates in (circle.real, circle.imag)
    )
    lens = (
        _interpolate_severity(severity, 0.4, 0.48) * x + 1j * _interpolate_severity(severity, 0.27, 0.38) * y
    )
    for eye in (-0.5, 0.5):
        draw.polygon(portrait.map_points(*(eye + 0.03j + lens)), color)
    draw.line(portrait.map_points(-1.1 - 0.1j, 1.1 - 0.1j), color, 4)
    return image


def add_mask(portrait: Portrait, severity: float) -> Image.Image:
    image = portrait.image.copy()
    draw, top = ImageDraw.Draw(image), _interpolate_severity(severity, 0.5, 0.2)
    half = [top * 1j, 1.05 + (top + 0.2) * 1j, 0.95 + 1.3j, 0.55 + 1.8j, 2j]
    color = _select_color(severity, "#96c3e6", "#e6e6e6", "#1e1e1e")
    draw.polygon(portrait.map_points(*half, *(-point.conjugate() for point in reversed(half))), color)
    for pleat in (0.85j, 1.15j, 1.45j):
        draw.line(portrait.map_points(pleat - 0.7, pleat + 0.7), "#788c9b")
    return image


def blur_portrait(portrait: Portrait, severity: float) -> Image.Image:
    return portrait.image.filter(
        ImageFilter.GaussianBlur(FACE_WIDTH_PIXELS * _interpolate_severity(severity, 0.02, 0.035))
    )


def pixelate_portrait(portrait: Portrait, severity: float) -> Image.Image:
    block_size = round(_interpolate_severity(severity, 4, 8))
    return portrait.image.reduce(block_size).resize(portrait.image.size, Image.Resampling.NEAREST)


def add_stamp(portrait: Portrait, severity: float) -> Image.Image:
    """A round ink stamp with lettering, over one cheek and the mouth."""
    ((x, y),) = portrait.map_points(0.6 + 1.1j)
    ink = np.zeros(portrait.image.size[::-1], np.uint8)
    opacity = round(255 * _interpolate_severity(severity, 0.4, 1.0))
    for radius in (85, 65):
        cv2.circle(ink, (round(x), round(y)), radius, opacity, 4, cv2.LINE_AA)
    for text, offset in (("REGISTRY", -8), ("APPROVED", 22)):
        cv2.putText(ink, text, (round(x) - 55, round(y) + offset), cv2.FONT_HERSHEY_SIMPLEX, 0.7, opacity, 2)
    return Image.composite(
        Image.new("RGB", portrait.image.size, "#32288c"), portrait.image, Image.fromarray(ink)
    )


FITTED_DEFECTS: dict[str, DefectFunction] = {
    "two-level scan": binarize_portrait,
    "photocopy": simulate_photocopy,
    "security lines": add_security_lines,
    "stretch": stretch_width,
    "squeeze": stretch_height,
    "overexposure": overexpose_portrait,
    "sunglasses": add_sunglasses,
    "mask": add_mask,
    "blur": blur_portrait,
}
HELD_OUT_DEFECTS: dict[str, DefectFunction] = {"pixelation": pixelate_portrait, "stamp": add_stamp}
"""These are never fitted, so they measure the correction on a defect that it has not seen."""
