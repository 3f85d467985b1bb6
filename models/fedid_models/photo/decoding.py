"""Decoding of a photo file in any supported format to an upright 8-bit RGB image of bounded size."""

import io
import re

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image

from fedid.errors import FedidError, Reason
from fedid_core.limits import (
    MAX_PDF_SECONDS,
    MAX_PHOTO_BYTES,
    MAX_PHOTO_DECODING_BYTES,
    MAX_PHOTO_PIXELS,
    MAX_PHOTO_SIDE,
)
from fedid_models.photo import memory, pdf
from fedid_models.photo.downscaling import downscale_image

PixelArray = NDArray[np.uint8]

DEFAULT_LONG_SIDE_PIXELS = 1024
HIGH_RES_LONG_SIDE_PIXELS = 2048
"""The size at which a photo is decoded again if its face is small."""

# Pillow has dozens of other decoders, one of which runs Ghostscript. JPEG includes MPO.
_ALLOWED_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "HEIF", "JPEG2000", "PPM")

# A passport chip's DG2 file, the biometric group inside it, or a bare ISO 19794-5 record.
_PASSPORT_CHIP_PREFIXES = (b"\x75", b"\x7f\x61", b"FAC\0")
_MAX_PASSPORT_HEADER_BYTES = 8192
# The headers differ between editions of the standard, but each is followed by a JPEG, JPEG 2000 or PNG.
_IMAGE_SIGNATURE_PATTERN = re.compile(rb"\xff\xd8\xff|\0\0\0\x0cjP  |\xff\x4f\xff\x51|\x89PNG")

# PDF readers allow up to 1,024 bytes of text before the signature.
_PDF_SIGNATURE_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?[\s -~]{0,1024}?%PDF-")

# ImageOps.exif_transpose also rewrites the metadata, and fails on tags that some cameras get wrong.
_TRANSPOSE_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Pillow's default limit would reject photos from a 108-megapixel phone camera.
Image.MAX_IMAGE_PIXELS = MAX_PHOTO_PIXELS


def decode_photo(data: bytes, long_side: int = DEFAULT_LONG_SIDE_PIXELS) -> PixelArray:
    """Return an array of shape (height, width, 3), with neither side over `long_side`. Thread-safe."""
    if len(data) > MAX_PHOTO_BYTES:
        raise _build_too_large_error(f"is over {MAX_PHOTO_BYTES >> 20} MiB")
    try:
        if _PDF_SIGNATURE_PATTERN.match(data):
            data = _render_pdf_page(data, long_side)
        return _decode_image(_strip_png_animation(_strip_passport_header(data)), long_side)
    except FedidError:
        raise
    except Image.DecompressionBombError:
        limit = f"{MAX_PHOTO_PIXELS // 10**6} megapixels, or {MAX_PHOTO_SIDE:,} pixels a side"
        raise _build_too_large_error(f"is over {limit}") from None
    # Decoders report damage with many types of exception, whose text may quote the file.
    except Exception:
        raise FedidError(
            Reason.PHOTO_UNREADABLE,
            "The photo is damaged or isn't an image. Use JPEG, PNG, HEIC, AVIF, WebP, TIFF, BMP, GIF, "
            "PNM, JPEG 2000, PDF or a passport chip's DG2 file.",
            "photo",
        ) from None


def _build_too_large_error(description: str) -> FedidError:
    return FedidError(Reason.LIMIT_EXCEEDED, f"The photo {description}. Scale it down.", "photo")


def _render_pdf_page(data: bytes, long_side: int) -> bytes:
    try:
        with memory.acquire_large_decode_lock():
            return pdf.render_first_page(data, long_side, MAX_PHOTO_DECODING_BYTES, MAX_PDF_SECONDS)
    except pdf.PdfPasswordError:
        message = "The PDF needs a password. Send a copy without one, or the photo itself."
        raise FedidError(Reason.PHOTO_UNREADABLE, message, "photo") from None
    except pdf.PdfResourceLimitError:
        message = "The PDF's first page takes too much time or memory to draw. Send the photo itself."
        raise FedidError(Reason.LIMIT_EXCEEDED, message, "photo") from None


def _strip_passport_header(data: bytes) -> bytes:
    match = data.startswith(_PASSPORT_CHIP_PREFIXES) and _IMAGE_SIGNATURE_PATTERN.search(
        data, 0, _MAX_PASSPORT_HEADER_BYTES
    )
    return data[match.start() :] if match else data


def _strip_png_animation(data: bytes) -> bytes:
    """Remove a PNG's animation chunk, for which Pillow allocates two frames before any size check."""
    if not data.startswith(b"\x89PNG") or b"acTL" not in data:
        return data
    output, start = bytearray(data[:8]), 8
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start : start + 4], "big")
        if not data.startswith(b"acTL", start + 4):
            output += data[start:end]
        start = end
    return bytes(output)


def _decode_image(data: bytes, long_side: int) -> PixelArray:
    # Opening a GIF can allocate a whole frame, so every GIF is treated as a large decode.
    if not data.startswith(b"GIF"):
        with memory.small_decode_semaphore:
            image, estimated_bytes = _open_image(data, long_side)
            if estimated_bytes <= memory.MAX_SMALL_DECODE_BYTES:
                return _downscale_and_orient_image(image, long_side)
            del image
    with memory.acquire_large_decode_lock():
        # The image isn't assigned to a variable, so it and its decoder are freed before the lock is released.
        return _downscale_and_orient_image(_open_image(data, long_side)[0], long_side)


def _open_image(data: bytes, long_side: int) -> tuple[Image.Image, float]:
    """Return the image, not yet loaded, and the estimated number of bytes that loading it will use."""
    image = Image.open(io.BytesIO(data), formats=_ALLOWED_FORMATS)
    pixel_count = image.width * image.height
    if pixel_count > MAX_PHOTO_PIXELS or max(image.size) > MAX_PHOTO_SIDE:
        raise Image.DecompressionBombError
    # JPEG decodes straight to a fraction of its size, if asked before loading.
    scale = min(1.0, long_side / max(image.size))
    image.draft(None, (max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    estimated_bytes = memory.estimate_decoding_bytes(image, data, pixel_count)
    if estimated_bytes > MAX_PHOTO_DECODING_BYTES:
        raise _build_too_large_error(
            f"would take over {MAX_PHOTO_DECODING_BYTES // 10**6} MB to decode in its format"
        )
    return image, estimated_bytes


def _downscale_and_orient_image(image: Image.Image, long_side: int) -> PixelArray:
    image.load()
    # The tag is read after loading, because the TIFF and HEIC decoders apply the orientation themselves.
    transpose = _TRANSPOSE_BY_EXIF_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    thumbnail = downscale_image(image, long_side)
    return np.array(thumbnail if transpose is None else thumbnail.transpose(transpose))
