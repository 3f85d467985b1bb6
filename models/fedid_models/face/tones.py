"""Detection of two-level scans, clipped highlights and flat color. Pixel levels run from 0 to 255."""

import cv2
import numpy as np
from numpy.typing import NDArray

GrayscaleArray = NDArray[np.float32]

_CLIPPED_LEVEL = 250
_MAX_INK_LEVEL = 64
_MIN_PAPER_LEVEL = 160
# Faces in photos have at least 0.35, and in two-level scans at most 0.15.
_MAX_MIDTONE_FRACTION = 0.2
# Faces in photos have at most 0.11, and masks and sunglasses flatten only one half of a face.
_MIN_FLAT_FRACTION = 0.4

_MIN_SPOT_AREA_FRACTION = 0.005
_MIN_HALO_LEVEL = 225


def measure_clipping(gray: GrayscaleArray) -> float:
    """Return the fraction of `gray` that is pure white."""
    return float((gray >= _CLIPPED_LEVEL).mean())


def is_bilevel(gray: GrayscaleArray) -> bool:
    """Return whether `gray` has both black and white pixels, and almost no midtones."""
    low, high = np.percentile(gray, [2, 98])
    midtones = abs(gray - (low + high) / 2) < 0.35 * (high - low)
    return bool(low < _MAX_INK_LEVEL and high > _MIN_PAPER_LEVEL and midtones.mean() <= _MAX_MIDTONE_FRACTION)


def is_flat_shaded(gray: GrayscaleArray) -> bool:
    """Return whether much of both the upper and the lower half of `gray` has no shading."""
    local_range = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    flat = local_range <= 0.02 * np.ptp(np.percentile(gray, [2, 98]))
    return all(half.mean() >= _MIN_FLAT_FRACTION for half in np.array_split(flat, 2))


def has_glare_spot(gray: GrayscaleArray) -> bool:
    """Return whether `gray` has a clipped region with a bright halo. A white object has a sharp edge."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats((gray >= _CLIPPED_LEVEL).astype(np.uint8))
    for label in 1 + np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= _MIN_SPOT_AREA_FRACTION * gray.size):
        spot = labels == label
        if spot.sum() > spot[1:-1, 1:-1].sum():
            continue  # It touches the border, so it is a backdrop.
        halo = cv2.dilate(spot.astype(np.uint8), np.ones((5, 5), np.uint8)).astype(bool) & ~spot
        if np.median(gray[halo]) >= _MIN_HALO_LEVEL:
            return True
    return False
