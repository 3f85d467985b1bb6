"""Conversion of a decoded image in any mode to a small 8-bit RGB image, without a second full-size copy.

The pixels are exactly those that converting the whole picture and calling Pillow's `thumbnail` would give.
Stored templates were made from those pixels, so they must not change.
"""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

_STRIP_PIXELS = 1 << 20


def downscale_image(image: Image.Image, long_side: int) -> Image.Image:
    if not image.mode.startswith(("I", "F")):
        return _create_thumbnail(image, long_side, _composite_on_white, Image.Resampling.BICUBIC)
    # Pillow clips grayscale above 8 bits to white. Scanners use 10 to 16 bits, so the maximum sets the scale.
    gray = _create_thumbnail(image, long_side, lambda strip: strip.convert("F"), Image.Resampling.BOX)
    levels = np.nan_to_num(np.asarray(gray)).clip(min=0)
    white_level = 2.0 ** np.ceil(np.log2(max(float(levels.max()), 1.0)))
    return Image.fromarray((levels * (255 / white_level)).round().astype(np.uint8)).convert("RGB")


def _composite_on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("RGB")
    rgba, background = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    background.paste(rgba, mask=rgba)
    return background


def _create_thumbnail(
    image: Image.Image,
    long_side: int,
    convert: Callable[[Image.Image], Image.Image],
    resample: Image.Resampling,
) -> Image.Image:
    """Average blocks of pixels, one strip at a time, down to at least twice the final size. Then resample."""
    width, height = image.size
    if max(width, height) <= long_side:
        return convert(image)
    size = _compute_thumbnail_size(width, height, long_side)
    if image.mode == "RGB" and not image.has_transparency_data:
        return image.resize(size, resample, reducing_gap=2)
    x_factor, y_factor = max(1, width // size[0] // 2), max(1, height // size[1] // 2)
    strip_height = y_factor * math.ceil(_STRIP_PIXELS / width / y_factor)
    mode = convert(image.crop((0, 0, 1, 1))).mode
    blocks = Image.new(mode, (math.ceil(width / x_factor), math.ceil(height / y_factor)))
    for top in range(0, height, strip_height):
        strip = convert(image.crop((0, top, width, min(top + strip_height, height))))
        blocks.paste(strip.reduce((x_factor, y_factor)), (0, top // y_factor))
    return blocks.resize(size, resample, (0, 0, width / x_factor, height / y_factor))


def _compute_thumbnail_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """Round the short side in the direction that better preserves the aspect ratio."""
    exact_short_side = long_side * min(width, height) / max(width, height)
    short_sides = (max(1, math.floor(exact_short_side)), math.ceil(exact_short_side))
    sizes = [
        (short_side, long_side) if width <= height else (long_side, short_side) for short_side in short_sides
    ]
    return min(sizes, key=lambda size: abs(width / height - size[0] / size[1]))
