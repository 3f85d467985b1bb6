"""Every supported photo format decodes to the same image."""

import io
import json
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from fedid.errors import FedidError, Reason
from fedid_core.limits import MAX_PHOTO_BYTES
from fedid_models.photo.decoding import DEFAULT_LONG_SIDE_PIXELS, decode_photo
from fedid_models.photo.downscaling import downscale_image

# Each channel has a different gradient, so that a rotation, a flip or swapped channels change the image.
_Y, _X = np.mgrid[0:1:160j, 0:1:120j]
COLOR_IMAGE = Image.fromarray((255 * np.dstack([_X, _Y, 1 - _X * _Y])).astype(np.uint8))
GRAY_IMAGE = COLOR_IMAGE.convert("L")


def encode_image(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def encode_with_orientation(kind: str, orientation: int) -> bytes:
    """Encode the image as a camera stores it, following the EXIF specification's orientation table."""
    upright = np.asarray(COLOR_IMAGE)
    stored = {
        2: upright[:, ::-1],
        3: upright[::-1, ::-1],
        4: upright[::-1],
        5: upright.swapaxes(0, 1),
        6: upright[:, ::-1].swapaxes(0, 1),
        7: upright[::-1, ::-1].swapaxes(0, 1),
        8: upright[::-1].swapaxes(0, 1),
    }[orientation]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode_image(Image.fromarray(stored), kind, exif=exif.tobytes())


def build_png_chunk(body: bytes) -> bytes:
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def build_png(width: int, height: int, depth: int, rows: bytes) -> bytes:
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + build_png_chunk(header)
        + build_png_chunk(b"IDAT" + zlib.compress(rows))
        + build_png_chunk(b"IEND")
    )


def build_16_bit_png() -> bytes:
    pixels = (np.asarray(COLOR_IMAGE).astype(np.uint16) * 257).astype(">u2")
    return build_png(*COLOR_IMAGE.size, 16, b"".join(b"\0" + row.tobytes() for row in pixels))


def build_high_depth_gray(white: float, dtype: str) -> Image.Image:
    return Image.fromarray((np.asarray(GRAY_IMAGE) * (white / 255)).astype(dtype))


def build_lab_image() -> Image.Image:
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    return ImageCms.applyTransform(COLOR_IMAGE, ImageCms.buildTransform(*profiles, "RGB", "LAB"))


def build_face_record(image: bytes) -> bytes:
    """Wrap `image` in an ISO 19794-5:2005 record with two feature points."""
    face = struct.pack(">IH", 48 + len(image), 2) + bytes(14 + 2 * 8 + 12) + image
    return b"FAC\x00010\x00" + struct.pack(">IH", 14 + len(face), 1) + face


def build_dg2(image: bytes) -> bytes:
    def encode_tlv(tag: str, value: bytes) -> bytes:
        return bytes.fromhex(tag) + b"\x82" + struct.pack(">H", len(value)) + value

    template = encode_tlv("a1", bytes.fromhex("8702010188020008")) + encode_tlv(
        "5f2e", build_face_record(image)
    )
    return encode_tlv("75", encode_tlv("7f61", b"\x02\x01\x01" + encode_tlv("7f60", template)))


COLOR_FILES: dict[str, Callable[[], bytes]] = {
    **{
        kind: lambda kind=kind: encode_image(COLOR_IMAGE, kind)
        for kind in ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "HEIF", "AVIF", "JPEG2000", "PPM")
    },
    **{
        f"JPEG, orientation {orientation}": lambda orientation=orientation: encode_with_orientation(
            "JPEG", orientation
        )
        for orientation in range(2, 9)
    },
    **{
        f"{kind}, on its side": lambda kind=kind: encode_with_orientation(kind, 6)
        for kind in ("PNG", "TIFF", "WEBP", "HEIF", "AVIF")
    },
    "JPEG, progressive": lambda: encode_image(COLOR_IMAGE, "JPEG", progressive=True),
    "JPEG, CMYK": lambda: encode_image(COLOR_IMAGE.convert("CMYK"), "JPEG"),
    "JPEG, broken EXIF": lambda: encode_image(COLOR_IMAGE, "JPEG", exif=b"Exif\0\0not a directory"),
    "JPEG, with a video after it": lambda: (
        encode_image(COLOR_IMAGE, "JPEG") + b"\0\0\0\x18ftypmp42" + bytes(999)
    ),
    "MPO": lambda: encode_image(COLOR_IMAGE, "MPO", save_all=True, append_images=[GRAY_IMAGE.convert("RGB")]),
    "PNG, 16 bits": build_16_bit_png,
    "PNG, animated": lambda: encode_image(
        COLOR_IMAGE, "PNG", save_all=True, append_images=[GRAY_IMAGE], disposal=1
    ),
    "PNG, palette": lambda: encode_image(COLOR_IMAGE.quantize(), "PNG"),
    "PNG, alpha": lambda: encode_image(COLOR_IMAGE.convert("RGBA"), "PNG"),
    "TIFF, LZW": lambda: encode_image(COLOR_IMAGE, "TIFF", compression="tiff_lzw"),
    "TIFF, CMYK": lambda: encode_image(COLOR_IMAGE.convert("CMYK"), "TIFF"),
    "TIFF, Lab": lambda: encode_image(build_lab_image(), "TIFF"),
    "JPEG 2000, bare codestream": lambda: encode_image(COLOR_IMAGE, "JPEG2000", no_jp2=True),
    "ISO 19794-5": lambda: build_face_record(encode_image(COLOR_IMAGE, "JPEG")),
    "DG2, JPEG": lambda: build_dg2(encode_image(COLOR_IMAGE, "JPEG")),
    "DG2, JPEG 2000": lambda: build_dg2(encode_image(COLOR_IMAGE, "JPEG2000")),
}
GRAYSCALE_FILES: dict[str, Callable[[], bytes]] = {
    "JPEG": lambda: encode_image(GRAY_IMAGE, "JPEG"),
    "PNG, alpha": lambda: encode_image(GRAY_IMAGE.convert("LA"), "PNG"),
    "PNG, 16 bits": lambda: encode_image(build_high_depth_gray(65535, "<u2"), "PNG"),
    "PGM, 16 bits": lambda: encode_image(build_high_depth_gray(65535, "<u2"), "PPM"),
    "TIFF, 12 bits in 16": lambda: encode_image(build_high_depth_gray(4095, "<u2"), "TIFF"),
    "TIFF, big-endian": lambda: encode_image(build_high_depth_gray(65535, ">u2"), "TIFF"),
    "TIFF, floating point": lambda: encode_image(build_high_depth_gray(1, "<f4"), "TIFF"),
    "JPEG 2000, 16 bits": lambda: encode_image(build_high_depth_gray(65535, "<u2"), "JPEG2000"),
}


def assert_decodes_to(data: bytes, expected: Image.Image) -> None:
    decoded, expected_pixels = decode_photo(data), np.asarray(expected.convert("RGB"))
    assert (decoded.dtype, decoded.shape) == (np.uint8, expected_pixels.shape)
    assert np.abs(decoded.astype(int) - expected_pixels).mean() < 5


@pytest.mark.parametrize("kind", COLOR_FILES)
def test_color_format_decodes(kind: str) -> None:
    assert_decodes_to(COLOR_FILES[kind](), COLOR_IMAGE)


@pytest.mark.parametrize("kind", GRAYSCALE_FILES)
def test_grayscale_format_decodes(kind: str) -> None:
    assert_decodes_to(GRAYSCALE_FILES[kind](), GRAY_IMAGE)


def test_transparent_pixels_become_white() -> None:
    cutout, expected = COLOR_IMAGE.convert("RGBA"), COLOR_IMAGE.copy()
    cutout.paste((0, 0, 0, 0), (0, 0, 60, 160))
    expected.paste("white", (0, 0, 60, 160))
    assert_decodes_to(encode_image(cutout, "PNG"), expected)


@pytest.mark.parametrize("kind", ["JPEG", "BMP"])
def test_a_large_photo_is_scaled_down(kind: str) -> None:
    assert_decodes_to(
        encode_image(COLOR_IMAGE.resize((2400, 3200)), kind),
        COLOR_IMAGE.resize((768, DEFAULT_LONG_SIDE_PIXELS)),
    )


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "CMYK"])
@pytest.mark.parametrize("size", [(4301, 577), (333, 6150), (1500, 1100)])
def test_downscaling_in_strips_equals_pillow_thumbnail(mode: str, size) -> None:
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 4), np.uint8)
    image = Image.fromarray(noise).convert(mode, dither=Image.Dither.NONE)
    expected = Image.new("RGB", size, "white")
    expected.paste(image.convert("RGBA"), mask=image.convert("RGBA"))
    expected.thumbnail((DEFAULT_LONG_SIDE_PIXELS, DEFAULT_LONG_SIDE_PIXELS))
    assert downscale_image(image, DEFAULT_LONG_SIDE_PIXELS).tobytes() == expected.tobytes()


# The script decodes a file in three threads. It prints the increase in its peak memory, in bytes, and the
# start and end time of each image load.
CONCURRENT_DECODE_SCRIPT = """
import json, re, sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from PIL import ImageFile
from fedid_models.photo.decoding import decode_photo

def get_peak_memory():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

def load_and_record_time(image, load=ImageFile.ImageFile.load):
    start, unread = time.monotonic(), bool(image.tile)
    pixels = load(image)
    spans.extend([(start, time.monotonic())] * unread)
    return pixels

ImageFile.ImageFile.load, spans, before = load_and_record_time, [], get_peak_memory()
list(ThreadPoolExecutor(3).map(decode_photo, [Path(sys.argv[1]).read_bytes()] * 3))
print(json.dumps([get_peak_memory() - before, spans]))
"""


def test_large_decodes_are_serialized_across_processes_without_copies(tmp_path) -> None:
    path, side = tmp_path / "large.png", 6200
    Image.new("RGBA", (side, side)).save(path, compress_level=1)
    processes = [
        subprocess.Popen([sys.executable, "-c", CONCURRENT_DECODE_SCRIPT, path], stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    memory_increases, spans = zip(
        *(json.loads(process.communicate()[0]) for process in processes), strict=True
    )
    assert max(memory_increases) < 1.6 * 4 * side**2
    timestamps = [timestamp for span in sorted(spans[0] + spans[1]) for timestamp in span]
    assert len(timestamps) == 12 and timestamps == sorted(timestamps)


def overwrite_header_size(data: bytes, marker: bytes, skip: int, size: bytes) -> bytes:
    """Return `data` with `size` written into its header, `skip` bytes after `marker`."""
    start = data.index(marker) + len(marker) + skip
    return data[:start] + size + data[start + len(size) :]


def build_huge_jpeg(**options: object) -> bytes:
    marker = b"\xff\xc2" if options.get("progressive") else b"\xff\xc0"
    data = encode_image(COLOR_IMAGE.convert("CMYK"), "JPEG", **options)
    return overwrite_header_size(data, marker, 3, struct.pack(">HH", 10_000, 10_000))


def build_tiff_with_huge_tile() -> bytes:
    """Pillow writes no tile size, so two private tags are renumbered."""
    data = encode_image(COLOR_IMAGE, "TIFF", tiffinfo={65_000: 20_000, 65_001: 20_000})
    for private, tag in ((65_000, ExifTags.Base.TileWidth), (65_001, ExifTags.Base.TileLength)):
        data = data.replace(struct.pack("<H", private), struct.pack("<H", tag), 1)
    return data


def test_animated_png_allocates_no_frame_before_size_check(monkeypatch) -> None:
    frame = build_png_chunk(b"fcTL" + struct.pack(">5I2H2B", 0, 1, 1, 0, 0, 1, 1, 1, 0))
    static_png = build_png(90_000, 90_000, 8, b"")
    monkeypatch.setattr(Image.core, "fill", lambda *_: pytest.fail("A frame was filled."))
    with pytest.raises(FedidError, match="megapixels"):
        decode_photo(
            static_png[:33] + build_png_chunk(b"acTL" + struct.pack(">II", 1, 0)) + frame + static_png[33:]
        )


def test_single_scan_jpeg_memory_estimate_uses_reduced_size() -> None:
    assert decode_photo(build_huge_jpeg()).shape == (DEFAULT_LONG_SIDE_PIXELS, DEFAULT_LONG_SIDE_PIXELS, 3)


def test_pdf_decodes_to_first_page_at_any_page_size() -> None:
    pages = encode_image(COLOR_IMAGE, "PDF", save_all=True, append_images=[GRAY_IMAGE], resolution=1)
    assert_decodes_to(b"\r\n" + pages, COLOR_IMAGE.resize((768, DEFAULT_LONG_SIDE_PIXELS)))


def build_pdf(contents: bytes, trailer: bytes = b"") -> bytes:
    """Return a PDF without a cross-reference table, which readers rebuild."""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R>>",
        b"<</Length %d>>stream\n%s\nendstream" % (len(contents), contents),
    ]
    body = b"".join(b"%d 0 obj %s endobj\n" % numbered_object for numbered_object in enumerate(objects, 1))
    return b"%%PDF-1.4\n%strailer<</Root 1 0 R%s>>" % (body, trailer)


def test_encrypted_pdf_error_mentions_password() -> None:
    key = b"<%s>" % (b"ab" * 32)
    with pytest.raises(FedidError, match="password"):
        decode_photo(build_pdf(b"", b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O%s/U%s>>" % (key, key)))


@pytest.mark.parametrize(("limit", "value"), [("MAX_PDF_SECONDS", 1), ("MAX_PHOTO_DECODING_BYTES", 10**8)])
def test_pdf_rendering_stops_at_resource_limit(monkeypatch, limit: str, value: int) -> None:
    monkeypatch.setattr(f"fedid_models.photo.decoding.{limit}", value)
    with pytest.raises(FedidError, match="too much time or memory"):
        decode_photo(build_pdf(b"0 0 m 99 0 l 50 99 l f " * 1_000_000))


INVALID_FILES: dict[str, tuple[Callable[[], bytes], Reason]] = {
    "empty": (lambda: b"", Reason.PHOTO_UNREADABLE),
    "half a PDF": (lambda: encode_image(COLOR_IMAGE, "PDF")[:300], Reason.PHOTO_UNREADABLE),
    "an unsupported format": (lambda: encode_image(COLOR_IMAGE, "PCX"), Reason.PHOTO_UNREADABLE),
    "half a JPEG": (lambda: encode_image(COLOR_IMAGE, "JPEG")[:1200], Reason.PHOTO_UNREADABLE),
    "half a HEIC": (lambda: encode_image(COLOR_IMAGE, "HEIF")[:600], Reason.PHOTO_UNREADABLE),
    "a DG2 without an image": (lambda: build_dg2(b""), Reason.PHOTO_UNREADABLE),
    "too many bytes": (lambda: bytes(MAX_PHOTO_BYTES + 1), Reason.LIMIT_EXCEEDED),
    "too many pixels": (lambda: build_png(11_000, 11_000, 8, b""), Reason.LIMIT_EXCEEDED),
    "too long a side": (lambda: build_png(1, 100_000_000, 8, b""), Reason.LIMIT_EXCEEDED),
    "too large for a progressive JPEG": (lambda: build_huge_jpeg(progressive=True), Reason.LIMIT_EXCEEDED),
    "too large for JPEG 2000": (
        lambda: overwrite_header_size(
            encode_image(COLOR_IMAGE, "JPEG2000", no_jp2=True), b"\xff\x51", 4, struct.pack(">II", 8000, 8000)
        ),
        Reason.LIMIT_EXCEEDED,
    ),
    "too large a TIFF tile": (build_tiff_with_huge_tile, Reason.LIMIT_EXCEEDED),
    "far too many pixels": (lambda: build_png(90_000, 90_000, 8, b""), Reason.LIMIT_EXCEEDED),
}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("kind", INVALID_FILES)
def test_invalid_file_is_rejected(kind: str) -> None:
    build_file, reason = INVALID_FILES[kind]
    with pytest.raises(FedidError) as caught:
        decode_photo(build_file())
    assert (caught.value.reason, caught.value.field) == (reason, "photo")
