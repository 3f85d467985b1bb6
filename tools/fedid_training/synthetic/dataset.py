"""The synthetic data set: splits for training, calibration and testing, with no person in two of them.

A person's details and split depend only on the seed and the name of their photo directory, so a larger data
set extends a smaller one and never moves anyone between splits.
"""

import csv
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_training.progress import ProgressTracker, ignore_progress
from fedid_training.synthetic.identities import IdentityGenerator, RelativeKind, SyntheticIdentity

PAPER_PERSON_COUNT = 36_661
TABLE_NAMES = ("train", "calibration-gallery", "calibration-probes", "test-gallery", "test-probes")

_SPLIT_FRACTIONS = {"train": 0.3, "calibration": 0.2, "test": 0.5}
_PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".heic", ".avif", ".tif", ".tiff", ".bmp", ".jp2"}
_EXTRA_ADDRESS_COUNT_RANGE = (4, 7)
_RELATIVE_PROBABILITY = 0.12
_SHARED_ADDRESS_PROBABILITY = 0.05
_ADDRESS_CHANGE_PROBABILITY = 0.5
_SINGLE_PHOTO_ENROLLMENT_PROBABILITY = 0.4
_MAX_MATED_PROBE_COUNT = 3
_NONMATED_PROBE_COUNT = 4


@dataclass(frozen=True)
class DatasetRow:
    table_name: str
    id: str
    person: PersonInput
    photo_path: Path | None
    has_changed_address: bool = False
    """Whether this is a mated probe whose address differs from the enrolled one."""


def find_photos_by_person(directories: Sequence[Path]) -> dict[str, list[Path]]:
    """Return each person's photos, from `directories` that have a subdirectory for each person."""
    people: dict[str, list[Path]] = {}
    for directory in map(Path.resolve, directories):
        directory_people = {
            f"{directory.name}/{person.name}": photos
            for person in sorted(filter(Path.is_dir, directory.iterdir()))
            if (photos := sorted(path for path in person.iterdir() if path.suffix.lower() in _PHOTO_SUFFIXES))
        }
        if not directory_people:
            raise FedidError(Reason.FIELD_INVALID, f"{directory} has no subdirectory of photos.", "photos")
        if directory_people.keys() & people.keys():
            message = f"Two photo directories are named {directory.name}."
            raise FedidError(Reason.FIELD_INVALID, message, "photos")
        people |= directory_people
    return people


def generate_rows(
    photos_by_person: dict[str, list[Path]],
    person_count: int,
    seed: int,
    track_progress: ProgressTracker = ignore_progress,
) -> Iterator[DatasetRow]:
    """People beyond those in `photos_by_person` get no photo, because reusing a face would mislabel pairs."""
    shuffled = sorted(photos_by_person, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    ids = [*shuffled, *(f"no-photo/{index}" for index in range(person_count - len(photos_by_person)))][
        :person_count
    ]
    generator = IdentityGenerator("")
    identities_by_split: dict[str, list[SyntheticIdentity]] = {split: [] for split in _SPLIT_FRACTIONS}
    for id_ in track_progress(ids, "Inventing people"):
        generator.set_seed(f"{seed} {id_}")
        random = generator.random
        split = random.choices(list(_SPLIT_FRACTIONS), list(_SPLIT_FRACTIONS.values()))[0]
        identity, candidates = generator.generate_identity(), identities_by_split[split]
        # Calibration generates its own relatives, and assumes that people in its tables are unrelated.
        if candidates and random.random() < _RELATIVE_PROBABILITY and split != "calibration":
            # The relative is removed from the pool. Otherwise two of their twins or namesakes could be equal.
            identity = generator.generate_relative(
                random.choice(list(RelativeKind)), candidates.pop(random.randrange(len(candidates)))
            )
        else:
            if candidates and random.random() < _SHARED_ADDRESS_PROBABILITY:
                identity = replace(identity, address=random.choice(candidates).address)
            candidates.append(identity)
        generate_split_rows = _generate_training_rows if split == "train" else _generate_trial_rows
        yield from generate_split_rows(split, id_, identity, photos_by_person.get(id_, []), generator)


def write_tables(rows: Iterator[DatasetRow], output_directory: Path) -> dict[str, int]:
    """Write the tables, and return their row counts. Photos are referenced by path, and not copied."""
    output_directory.mkdir(parents=True, exist_ok=True)
    output_directory = output_directory.resolve()
    counts = Counter(dict.fromkeys(TABLE_NAMES, 0))
    with ExitStack() as files:
        writers = {
            table: csv.writer(
                files.enter_context((output_directory / f"{table}.csv").open("w", -1, "utf-8", newline=""))
            )
            for table in TABLE_NAMES
        }
        for writer in writers.values():
            writer.writerow(("id", "name", "address", "dob", "photo"))
        for row in rows:
            person = row.person
            photo = f"./{os.path.relpath(row.photo_path, output_directory)}" if row.photo_path else ""
            # An id starts with a directory's name, which a spreadsheet must not evaluate as a formula.
            id_ = row.id if row.id[0].isalnum() else f"'{row.id}"
            writers[row.table_name].writerow((id_, person.name, person.address, person.date_of_birth, photo))
            counts[row.table_name] += 1
    return dict(counts)


def _generate_training_rows(
    split: str, id_: str, identity: SyntheticIdentity, photos: list[Path], generator: IdentityGenerator
) -> Iterator[DatasetRow]:
    extra_address_count = generator.random.randint(*_EXTRA_ADDRESS_COUNT_RANGE)
    identities = [
        identity,
        identity,
        *(replace(identity, address=generator.generate_address()) for _ in range(extra_address_count)),
    ]
    for index in range(max(len(identities), len(photos))):
        person = (
            generator.generate_noisy_person(identities[index % len(identities)])
            if index
            else identity.to_person()
        )
        yield DatasetRow(split, id_, person, photos[index % len(photos)] if photos else None)


def _generate_trial_rows(
    split: str, id_: str, identity: SyntheticIdentity, photos: list[Path], generator: IdentityGenerator
) -> Iterator[DatasetRow]:
    first_photo = photos[0] if photos else None
    is_enrolled = len(photos) > 1 or generator.random.random() < _SINGLE_PHOTO_ENROLLMENT_PROBABILITY
    probes: Sequence[Path | None]
    if is_enrolled:
        yield DatasetRow(f"{split}-gallery", id_, identity.to_person(), first_photo)
        # A genuine probe never reuses the enrolled photo.
        other_photos = photos[1:]
        probes = (
            generator.random.sample(other_photos, min(len(other_photos), _MAX_MATED_PROBE_COUNT))
            if photos
            else [None]
        )
    else:
        probes = [first_photo] * (_NONMATED_PROBE_COUNT if photos else 1)
    for photo in probes:
        has_moved = generator.random.random() < _ADDRESS_CHANGE_PROBABILITY
        probe_identity = replace(identity, address=generator.generate_address()) if has_moved else identity
        yield DatasetRow(
            f"{split}-probes",
            id_,
            generator.generate_noisy_person(probe_identity),
            photo,
            has_moved and is_enrolled,
        )
