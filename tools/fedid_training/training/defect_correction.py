"""Fit SFace's defect correction, and replace its file in the `fedid_models` package.

    python -m fedid_training.training.defect_correction FACES_DIRECTORY

FACES_DIRECTORY has a subdirectory for each person. Only people whom `fedid dataset` puts in its training
split are used.
"""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedid.errors import FedidError
from fedid_core.comparator import Floats
from fedid_models.bundles.bundle import EncoderModel
from fedid_models.bundles.heads import l2_normalize
from fedid_models.face.alignment import YunetAligner, crop_aligned_face
from fedid_models.face.backbones.sface import SfaceModel
from fedid_models.face.defect_correction import CORRECTION_PATH, DefectCorrection
from fedid_models.photo.decoding import PixelArray
from fedid_training.synthetic.dataset import find_photos_by_person, generate_rows
from fedid_training.synthetic.photo_defects import FITTED_DEFECTS, Portrait, encode_jpeg

_PERSON_COUNT = 64
# About this much of a person's clean features remains under a defect.
_RETAINED_FEATURE_FRACTION = 0.7
# A defect's minimum cosine and overshoot. Few clean faces reach the default cosine. The other defects raise
# strangers' scores at lower cosines too, and each lower cosine or larger overshoot misses more clean photos.
_DEFAULT_STRENGTH = (0.27, 0.3)
_STRENGTH_BY_DEFECT = {"security lines": (0.19, 0.3), "stretch": (0.13, 0.3), "sunglasses": (0.11, 0.6)}
# These move the detector's landmarks. The others bypass the aligner, because stored templates can come from
# photos that it now refuses or filters.
_REALIGNED_DEFECTS = {"stretch", "squeeze", "sunglasses"}


def list_training_photos(faces_directory: Path) -> list[Path]:
    people = find_photos_by_person([faces_directory])
    rows = generate_rows(people, min(len(people), 5 * _PERSON_COUNT), seed=0)
    person_ids = dict.fromkeys(row.id for row in rows if row.table_name == "train")
    return [people[person_id][0] for person_id in person_ids][:_PERSON_COUNT]


def _build_crops(photo: bytes, aligner: YunetAligner, random: np.random.Generator) -> list[PixelArray]:
    """Return the aligned crop of the clean photo, followed by one for each of `FITTED_DEFECTS`."""
    portrait = Portrait.from_photo(photo, aligner)
    crops = [crop_aligned_face(np.asarray(portrait.image), portrait.landmarks)]
    for name, defect in FITTED_DEFECTS.items():
        image = defect(portrait, random.random())
        if name in _REALIGNED_DEFECTS:
            crops.append(aligner.align_face(encode_jpeg(image)))
        else:
            crops.append(crop_aligned_face(np.asarray(image.convert("RGB")), portrait.landmarks))
    return crops


def embed_defects(photos: Sequence[Path]) -> Floats:
    """Return features indexed by person and then by crop. A photo that the aligner rejects is skipped."""
    model, aligner, random = SfaceModel(), YunetAligner(), np.random.default_rng(0)
    features = []
    for index, path in enumerate(photos):
        with suppress(FedidError):
            crops = _build_crops(path.read_bytes(), aligner, random)
            # Mirroring every other person approximates the mean of both views, at half the cost.
            features.append([model.embed_crop(crop[:, ::-1] if index % 2 else crop) for crop in crops])
    return np.array(features)


def fit_correction(features: Floats) -> DefectCorrection:
    """`features` are from `embed_defects`. The directions are in the space of SFace's centred features."""
    centered = l2_normalize(
        l2_normalize(features) - EncoderModel.from_name_or_path("sface").load_heads().face.mean
    )
    shifts = centered[:, 1:] - _RETAINED_FEATURE_FRACTION * centered[:, :1]
    strengths = [_STRENGTH_BY_DEFECT.get(name, _DEFAULT_STRENGTH) for name in FITTED_DEFECTS]
    min_cosines, overshoots = map(np.array, zip(*strengths, strict=True))
    return DefectCorrection(l2_normalize(shifts.mean(axis=0)), min_cosines, overshoots)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces_directory", type=Path)
    features = embed_defects(list_training_photos(parser.parse_args().faces_directory))
    if not len(features):
        parser.error("faces_directory has no usable photo of a person in the training split.")
    CORRECTION_PATH.write_bytes(safetensors.numpy.save(vars(fit_correction(features))))
    print(f"Fitted {len(FITTED_DEFECTS)} defects on {len(features)} people, and wrote {CORRECTION_PATH}.")


if __name__ == "__main__":
    main()
