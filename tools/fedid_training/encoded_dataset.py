"""An encoded table of labelled people, which is the input of calibration and evaluation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid_core.comparator import Floats
from fedid_core.rules.schema import DIMENSIONS, PersonField, ScoreDefinition, Templates
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.features import EXTRACTION_BATCH_SIZE, call_or_return_error
from fedid_models.encoding.templates import ModalityEncodings, PersonEncoding
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.plaintext_reference import BoolArray
from fedid_training.progress import ProgressTracker, ignore_progress

IndexArray = NDArray[np.intp]
RowSelector = BoolArray | IndexArray | slice
ScoreTable = Mapping[str, Floats]
R = TypeVar("R")

_MAX_PAIRS_PER_CHUNK = 250_000


class DatasetEntry(Protocol):
    """A row of a table. An equal id means the same person."""

    @property
    def id(self) -> str: ...

    def load_person(self) -> PersonInput: ...


@dataclass(frozen=True, repr=False)
class RejectedEntry:
    id: str
    reason: str


@dataclass(frozen=True, repr=False)
class InMemoryEntry:
    """An entry that is already in memory."""

    id: str
    person: PersonInput

    def load_person(self) -> PersonInput:
        return self.person


def process_entries(
    entries: Sequence[DatasetEntry],
    process_batch: Callable[[list[PersonInput]], list[R | FedidError]],
    track_progress: ProgressTracker,
) -> tuple[list[tuple[str, PersonInput, R]], list[RejectedEntry]]:
    """Return each usable entry's id, details (without the photo) and result, and the rejected entries."""
    results: list[tuple[str, PersonInput, R]] = []
    rejections: list[RejectedEntry] = []
    for start in track_progress(range(0, len(entries), EXTRACTION_BATCH_SIZE), "Encoding"):
        loaded = [
            (entry.id, call_or_return_error(lambda item: item.load_person(), entry))
            for entry in entries[start : start + EXTRACTION_BATCH_SIZE]
        ]
        rejections += [
            RejectedEntry(id_, error.reason.name) for id_, error in loaded if isinstance(error, FedidError)
        ]
        people = [(id_, person) for id_, person in loaded if isinstance(person, PersonInput)]
        for (id_, person), result in zip(
            people, process_batch([person for _, person in people]), strict=True
        ):
            if isinstance(result, FedidError):
                rejections.append(RejectedEntry(id_, result.reason.name))
            else:
                results.append((id_, replace(person, photo=b""), result))
    return results, rejections


@dataclass(frozen=True, repr=False)
class TemplateMatrices:
    """The templates of one modality, with a row for each person. The row is zero if the person lacks it."""

    score_definitions: Mapping[str, ScoreDefinition]
    records: Templates
    probes: Templates

    @classmethod
    def from_encodings(
        cls, score_definitions: Mapping[str, ScoreDefinition], encodings: Sequence[PersonEncoding | None]
    ) -> "TemplateMatrices":
        def stack_templates(template_sets: list[Templates]) -> Templates:
            names, zero = {name for templates in template_sets for name in templates}, np.zeros(DIMENSIONS)
            return {
                name: np.array([templates.get(name, zero) for templates in template_sets])
                for name in sorted(names)
            }

        records = stack_templates([encoding.record if encoding else {} for encoding in encodings])
        return cls(
            score_definitions,
            records,
            stack_templates([encoding.probe if encoding else {} for encoding in encodings]),
        )

    def select_rows(self, rows: RowSelector) -> "TemplateMatrices":
        records, probes = (
            {name: matrix[rows] for name, matrix in templates.items()}
            for templates in (self.records, self.probes)
        )
        return TemplateMatrices(self.score_definitions, records, probes)

    def score_all_pairs(
        self, gallery: "TemplateMatrices", score_names: Collection[str] | None = None
    ) -> ScoreTable:
        """Return matrices with a row for each probe of `self` and a column for each record of `gallery`."""
        return {
            name: probes @ records.T
            for name, probes, records in self._iterate_score_operands(gallery, score_names)
        }

    def score_rowwise(self, gallery: "TemplateMatrices") -> ScoreTable:
        """Score each probe of `self` against the record in the same row of `gallery`."""
        return {
            name: np.einsum("ij,ij->i", left, right)
            for name, left, right in self._iterate_score_operands(gallery, None)
        }

    def _iterate_score_operands(
        self, gallery: "TemplateMatrices", score_names: Collection[str] | None
    ) -> Iterator[tuple[str, Floats, Floats]]:
        for name, probes in self.probes.items():
            if (score_names is None or name in score_names) and (
                plane := self.score_definitions[name].plane
            ) in gallery.records:
                yield name, probes, gallery.records[plane]


def combine_scores(face_scores: ScoreTable, details_scores: ScoreTable) -> ScoreTable:
    """Add the two tables, score by score. A score that is in neither, such as `NO_PHOTO`, is 0."""
    scores: dict[str, Floats] = defaultdict(lambda: np.zeros(()), face_scores)
    scores.update(
        {name: scores[name] + part if name in face_scores else part for name, part in details_scores.items()}
    )
    return scores


@dataclass(frozen=True, repr=False)
class EncodedDataset:
    ids: NDArray[np.str_]
    people: list[PersonInput]
    encodings: list[ModalityEncodings]
    faces: TemplateMatrices
    details: TemplateMatrices
    rejected_entries: list[RejectedEntry]

    @classmethod
    def from_entries(
        cls,
        encoder: PersonEncoder,
        entries: Sequence[DatasetEntry],
        track_progress: ProgressTracker = ignore_progress,
    ) -> "EncodedDataset":
        return cls.from_rows(
            encoder.scheme.scores, *process_entries(entries, encoder.encode_modalities, track_progress)
        )

    @classmethod
    def from_rows(
        cls,
        score_definitions: Mapping[str, ScoreDefinition],
        rows: Sequence[tuple[str, PersonInput, ModalityEncodings]],
        rejected_entries: list[RejectedEntry],
    ) -> "EncodedDataset":
        encodings = [encoding for _, _, encoding in rows]
        return cls(
            np.array([id_ for id_, _, _ in rows], str),
            [person for _, person, _ in rows],
            encodings,
            TemplateMatrices.from_encodings(score_definitions, [encoding.face for encoding in encodings]),
            TemplateMatrices.from_encodings(score_definitions, [encoding.details for encoding in encodings]),
            rejected_entries,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __add__(self, other: "EncodedDataset") -> "EncodedDataset":
        rows = [
            row
            for dataset in (self, other)
            for row in zip(dataset.ids.tolist(), dataset.people, dataset.encodings, strict=True)
        ]
        return EncodedDataset.from_rows(
            self.faces.score_definitions, rows, self.rejected_entries + other.rejected_entries
        )

    @property
    def rejection_counts(self) -> Counter[str]:
        """The number of rejected entries for each reason."""
        return Counter(rejection.reason for rejection in self.rejected_entries)

    @property
    def rejected_ids(self) -> NDArray[np.str_]:
        return np.array([rejection.id for rejection in self.rejected_entries], str)

    def has_field(self, field: PersonField) -> BoolArray:
        if field is PersonField.FACE:
            return np.array([encoding.face is not None for encoding in self.encodings], bool)
        return np.array(
            [
                bool(encoding.details and field not in encoding.details.missing_fields)
                for encoding in self.encodings
            ],
            bool,
        )

    def select_rows(self, rows: RowSelector) -> "EncodedDataset":
        """Return the selected rows, with all of `rejected_entries`."""
        indices = np.arange(len(self))[rows]
        people, encodings = (
            [self.people[index] for index in indices],
            [self.encodings[index] for index in indices],
        )
        return EncodedDataset(
            self.ids[rows],
            people,
            encodings,
            self.faces.select_rows(rows),
            self.details.select_rows(rows),
            self.rejected_entries,
        )

    def select_people(self, ids: Collection[str]) -> "EncodedDataset":
        """Return only the rows and the rejected entries whose id is in `ids`."""
        rejections = [rejection for rejection in self.rejected_entries if rejection.id in ids]
        return replace(self.select_rows(np.isin(self.ids, list(ids))), rejected_entries=rejections)

    def select_rows_with_photos(self) -> "EncodedDataset":
        return self.select_rows(self.has_field(PersonField.FACE))

    def select_distinct_photos(self) -> "EncodedDataset":
        photos = self.select_rows_with_photos()
        if not len(photos):
            return photos
        return photos.select_rows(np.unique(photos.faces.records[FACE_SCORE], axis=0, return_index=True)[1])

    def score_all_pairs(
        self, gallery: "EncodedDataset", score_names: Collection[str] | None = None
    ) -> ScoreTable:
        """Return matrices with a row for each probe of `self` and a column for each record of `gallery`."""
        return combine_scores(
            self.faces.score_all_pairs(gallery.faces, score_names),
            self.details.score_all_pairs(gallery.details, score_names),
        )

    def score_copied_details(self) -> ScoreTable:
        """Return each record's scores against a probe with identical details."""
        return self.details.score_rowwise(self.details)


def encode_details(
    encoder: PersonEncoder, people: Sequence[PersonInput], track_progress: ProgressTracker = ignore_progress
) -> EncodedDataset:
    """Encode `people`. Each row's id is its index in `people`."""
    return EncodedDataset.from_entries(
        encoder, [InMemoryEntry(str(index), person) for index, person in enumerate(people)], track_progress
    )


def find_mated_pairs(probes: EncodedDataset, gallery: EncodedDataset) -> tuple[IndexArray, IndexArray]:
    """Return the probe row indices and the record row indices of all mated pairs."""
    rows_by_id = defaultdict(list)
    for row, id_ in enumerate(gallery.ids):
        rows_by_id[id_].append(row)
    pairs = np.array(
        [(probe_row, row) for probe_row, id_ in enumerate(probes.ids) for row in rows_by_id[id_]], np.intp
    )
    probe_rows, record_rows = pairs.reshape(-1, 2).T
    return probe_rows, record_rows


def iterate_probe_chunks(
    probes: EncodedDataset, gallery: EncodedDataset
) -> Iterator[tuple[EncodedDataset, BoolArray]]:
    """Yield chunks of `probes`, each with the mask of its mated pairs with `gallery`."""
    _, codes = np.unique(np.concatenate([probes.ids, gallery.ids]), return_inverse=True)
    probe_codes, record_codes = np.split(codes, [len(probes)])
    for rows in iterate_row_slices(len(probes), len(gallery)):
        yield probes.select_rows(rows), probe_codes[rows, None] == record_codes


def iterate_row_slices(row_count: int, column_count: int) -> Iterator[slice]:
    """Return row slices that limit a score matrix to about `_MAX_PAIRS_PER_CHUNK` entries."""
    step = max(1, _MAX_PAIRS_PER_CHUNK // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))
