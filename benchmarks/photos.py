"""Measures a face model's rejections and misses on blurred, dark, small and rotated portraits.

    python -m benchmarks.photos LONDON_DIRECTORY [--model sface|resnet]

The directory holds the Face Research Lab London Set: people.csv, and a subdirectory of two photos per person.
The smiling photo is degraded, and compared with the neutral one.
"""

import argparse
import csv
import io
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedid.errors import FedidError
from fedid_models.bundles.heads import l2_normalize
from fedid_models.face.backbones.resnet import ResnetFaceModel
from fedid_models.face.backbones.sface import SfaceModel

PixelArray = NDArray[np.float32]

# The width of a typical face in these portraits, in pixels.
_FACE_WIDTH_PIXELS = 150
# Sensor noise, in levels out of 255. Without it, a dark photo would only be a bright one scaled down.
_SENSOR_NOISE_SIGMA = 2
_TARGET_FMR = 1e-3


def _apply_gaussian_blur(face_width_fraction: float, image: PixelArray) -> PixelArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), face_width_fraction * _FACE_WIDTH_PIXELS))


def _apply_motion_blur(face_width_fraction: float, image: PixelArray) -> PixelArray:
    return np.asarray(cv2.blur(image, (round(face_width_fraction * _FACE_WIDTH_PIXELS), 1)))


def _downscale_image(face_width: int, image: PixelArray) -> PixelArray:
    scale = face_width / _FACE_WIDTH_PIXELS
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def _darken_image(exposure: float, image: PixelArray) -> PixelArray:
    return image * np.float32(exposure)


DEGRADATIONS: dict[str, Callable[[PixelArray], PixelArray]] = {
    "none": np.copy,
    "upside down": partial(np.rot90, k=2),
    **{
        f"blur {fraction:.0%}": partial(_apply_gaussian_blur, fraction)
        for fraction in (0.02, 0.03, 0.04, 0.06)
    },
    **{f"shake {fraction:.0%}": partial(_apply_motion_blur, fraction) for fraction in (0.1, 0.25)},
    **{f"width {width}": partial(_downscale_image, width) for width in (24, 16)},
    **{f"exposure {fraction:.0%}": partial(_darken_image, fraction) for fraction in (0.15, 0.1, 0.07, 0.05)},
}


def _encode_noisy_jpeg(pixels: PixelArray, random: np.random.Generator) -> bytes:
    noisy = (
        (pixels + random.normal(0, _SENSOR_NOISE_SIGMA, pixels.shape)).clip(0, 255).round().astype(np.uint8)
    )
    file = io.BytesIO()
    Image.fromarray(noisy).save(file, "JPEG", quality=85)
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", choices=("sface", "resnet"), default="sface")
    parser.add_argument("--only", default="", help="Run the degradations whose names have this prefix.")
    arguments = parser.parse_args()
    model = SfaceModel() if arguments.model == "sface" else ResnetFaceModel()
    with (arguments.directory / "people.csv").open() as table:
        people = list(csv.DictReader(table))
    directories = [arguments.directory / person["face_id"] for person in people]
    groups = [
        person["face_eth"] if person["face_eth"] in ("black", "white") else "other" for person in people
    ]

    records = l2_normalize(
        np.array(
            [model.embed_photo((directory / "neutral_front.jpg").read_bytes()) for directory in directories]
        )
    )
    nonmated_scores = (records @ records.T)[np.triu_indices(len(records), 1)]
    threshold = np.quantile(nonmated_scores, 1 - _TARGET_FMR)
    print(f"People: {dict(Counter(groups))}. Cosine to match: {threshold:.3f}")
    for name, degrade in DEGRADATIONS.items():
        if not name.startswith(arguments.only):
            continue
        outcomes: dict[str, Counter[str]] = {}
        random = np.random.default_rng(0)
        for directory, group, record in zip(directories, groups, records, strict=True):
            photo = _encode_noisy_jpeg(
                degrade(np.asarray(Image.open(directory / "smiling_front.jpg"), np.float32)), random
            )
            try:
                outcome = (
                    "match" if l2_normalize(model.embed_photo(photo)) @ record >= threshold else "no match"
                )
            except FedidError as error:
                outcome = error.reason.name
            outcomes.setdefault(outcome, Counter())[group] += 1
        counts = (
            f"{outcome} {group_counts.total()} {dict(group_counts)}"
            for outcome, group_counts in outcomes.items()
        )
        print(name, *counts, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
