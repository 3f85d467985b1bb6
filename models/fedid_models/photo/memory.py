"""Memory estimates for photo decoding, and the locks that bound a node's total memory use.

A process runs two small decodes at a time. Large decodes run one at a time across all of a node's processes.
"""

import ctypes
import fcntl
import operator
import os
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageMode, JpegImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base

MAX_SMALL_DECODE_BYTES = 17_000_000
"""Enough for any ordinary JPEG, which loads at no more than 2,048 pixels a side."""

small_decode_semaphore = threading.BoundedSemaphore(2)

face_detection_semaphore = threading.BoundedSemaphore(8)
"""Held during face detection, which uses 10 to 30 MB for resized and rotated copies of the image."""

_JPEG_START_OF_SCAN = b"\xff\xda"


@contextmanager
def acquire_large_decode_lock() -> Iterator[None]:
    # Any file that every process can open works as the lock, and this directory needs no write permission.
    # The kernel releases the lock if its holder is killed.
    descriptor = os.open(Path(__file__).parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    except Exception as error:
        # A traceback references its frames' variables, which would keep a partly loaded image in memory.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        # The allocator would otherwise retain the freed memory in the arena of each thread that decoded.
        ctypes.CDLL(None).malloc_trim(0)
        os.close(descriptor)


def estimate_decoding_bytes(image: Image.Image, data: bytes, full_pixel_count: int) -> float:
    """Estimate the peak memory use of loading a newly opened `image`, from its header alone.

    `full_pixel_count` is the count before `draft` reduced a JPEG. The bytes per pixel are each decoder's
    peak, measured with Pillow 12, for the highest bit depth that such a header allows.
    """
    pixel_count, band_count = image.width * image.height, len(image.getbands())
    bytes_per_pixel = 4 if band_count > 1 else int(ImageMode.getmode(image.mode).typestr[-1])
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        return pixel_count * bytes_per_pixel + full_pixel_count * _estimate_jpeg_coefficient_bytes(
            image, data
        )
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _estimate_tiff_bytes(image, bytes_per_pixel)
    if image.format == "HEIF":
        heif_bytes_per_pixel = 8 if (band_count, image.info.get("chroma")) == (3, 420) else 13
        return pixel_count * heif_bytes_per_pixel * (2 if image.info["bit_depth"] > 8 else 1)
    peak_bytes_per_pixel = {
        "AVIF": 4 + 4 * band_count,
        "JPEG2000": bytes_per_pixel + 6 * band_count,
        "WEBP": 17,
        "GIF": 2,
        "BMP": 4,
    }
    return pixel_count * peak_bytes_per_pixel.get(image.format or "", bytes_per_pixel)


def _estimate_jpeg_coefficient_bytes(image: JpegImagePlugin.JpegImageFile, data: bytes) -> float:
    """Return the extra bytes per pixel of a multi-scan JPEG, whose decoder buffers two bytes per sample."""
    # `Image.open` stops just after the first scan's header, which gives the number of channels in that scan.
    header = _JPEG_START_OF_SCAN + bytes([0, 6 + 2 * image.layers, image.layers])
    end = image.fp.tell() if image.fp else 0
    if not image.info.get("progressive") and data.startswith(header, end - 8 - 2 * image.layers):
        return 0
    _, x_sampling, y_sampling, _ = zip(*image.layer, strict=True)
    return float(2 * sum(map(operator.mul, x_sampling, y_sampling)) / (max(x_sampling) * max(y_sampling)))


def _estimate_tiff_bytes(image: TiffImagePlugin.TiffImageFile, bytes_per_pixel: int) -> float:
    """Count the image, a second copy if it must be rotated, and one uncompressed strip or tile."""
    tags = image.tag_v2
    width, height = tags[Base.ImageWidth], tags[Base.ImageLength]
    row_count = tags.get(Base.TileLength) or min(height, tags.get(Base.RowsPerStrip, height))
    raw_bytes_per_pixel = max(
        4, tags.get(Base.SamplesPerPixel, 1) * max(tags.get(Base.BitsPerSample, (1,))) / 8
    )
    copy_count = 1 if tags.get(Base.Orientation, 1) == 1 else 2
    return float(
        width * height * bytes_per_pixel * copy_count
        + tags.get(Base.TileWidth, width) * row_count * raw_bytes_per_pixel
    )
