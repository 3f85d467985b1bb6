"""Measures how often different people match in a `face` Verify when both photos have the same defect.

    python -m benchmarks.defects LONDON_DIRECTORY [--only DEFECT] [--cache FILE]

The directory holds the Face Research Lab London Set: people.csv, and two photos for each person. Each defect
is applied to every smiling portrait. Results come from the plaintext reference of `sface`'s Verify rule.
"""

import argparse
import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import DIMENSIONS, Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.templates import PersonEncoding
from fedid_models.face.alignment import YunetAligner
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training import plaintext_reference
from fedid_training.feature_cache import FeatureCache
from fedid_training.synthetic import photo_defects

_SEVERITY = 0.5
_DEFECTS: dict[str, photo_defects.DefectFunction] = {
    "none": lambda portrait, _: portrait.image,
    **photo_defects.FITTED_DEFECTS,
    **photo_defects.HELD_OUT_DEFECTS,
    "dithering": photo_defects.dither_portrait,
    "glare": photo_defects.add_glare,
}
_COLUMN_HEADINGS = (
    "Defect",
    "Retakes",
    "Strangers verified, uncorrected",
    "Strangers verified",
    "Own clean record missed, uncorrected",
    "Own clean record missed",
    "`NO_FACE` gap",
)


def stack_templates(results: Sequence[PersonEncoding | FedidError]) -> tuple[Floats, Floats]:
    """Return the record and probe templates. A rejected photo gets zero vectors, which match nothing."""
    zero_vectors = np.zeros((2, DIMENSIONS))
    pairs = np.array(
        [
            zero_vectors
            if isinstance(result, FedidError)
            else (result.record[FACE_SCORE], result.probe[FACE_SCORE])
            for result in results
        ]
    )
    return pairs[:, 0], pairs[:, 1]


def format_row(
    bundle: Bundle,
    results: Sequence[PersonEncoding | FedidError],
    clean_records: Floats,
    groups: NDArray[np.str_],
) -> list[str]:
    condition = bundle.rules.modes[Mode.FACE].verify.match
    records, probes = stack_templates(results)
    reasons = [result.reason if isinstance(result, FedidError) else None for result in results]
    no_face = np.array([reason is Reason.NO_FACE for reason in reasons])
    no_face_rates = [no_face[groups == group].mean() for group in np.unique(groups)]
    # Count only pairs in which both photos were accepted, so that rejections don't lower the rate.
    accepted = np.array([reason is None for reason in reasons])
    nonmated_mask = np.outer(accepted, accepted) & ~np.eye(len(results), dtype=bool)
    false_match_rates, miss_counts = [], []
    for vectors in (records, probes):
        verified = plaintext_reference.simulate_verify(condition, {FACE_SCORE: vectors @ records.T})
        false_match_rates.append(
            f"{verified[nonmated_mask].mean():.2%}" if nonmated_mask.any() else "No pairs"
        )
        mated_matches = plaintext_reference.simulate_verify(
            condition, {FACE_SCORE: (vectors * clean_records).sum(axis=1)}
        )
        miss_counts.append(str((~mated_matches).sum()))
    return [str((~accepted).sum()), *false_match_rates, *miss_counts, f"{100 * np.ptp(no_face_rates):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", action="append", choices=_DEFECTS, help="Repeat it for several defects.")
    parser.add_argument("--cache", type=Path, help="A file that caches face features between runs.")
    arguments = parser.parse_args()
    with (arguments.directory / "people.csv").open() as table:
        people = list(csv.DictReader(table))
    # One person reports two ethnic groups, and is counted in the first.
    groups = np.array([person["face_eth"].partition("/")[0] for person in people])
    bundle, aligner = Bundle.from_name_or_path("sface"), YunetAligner()
    encoder = PersonEncoder(bundle, FeatureCache(arguments.cache))

    def read_photos(name: str) -> list[bytes]:
        return [(arguments.directory / person["face_id"] / name).read_bytes() for person in people]

    def encode_photos(photos: Sequence[bytes]) -> list[PersonEncoding | FedidError]:
        return encoder.encode_people([PersonInput(photo=photo) for photo in photos])

    clean_records, _ = stack_templates(encode_photos(read_photos("neutral_front.jpg")))
    portraits = [
        photo_defects.Portrait.from_photo(photo, aligner) for photo in read_photos("smiling_front.jpg")
    ]
    print("", *_COLUMN_HEADINGS, "", sep=" | ")
    for name in arguments.only or _DEFECTS:
        photos = [photo_defects.encode_jpeg(_DEFECTS[name](portrait, _SEVERITY)) for portrait in portraits]
        row = format_row(bundle, encode_photos(photos), clean_records, groups)
        print("", name, *row, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
