"""A tile of the node's records, and its serialized form before sealing. This module does no I/O.

The header is one line of JSON, with the records' metadata and a section for each encoder. Each section's
records follow as 64-bit floats, and its probes as 32-bit floats. Formats 1 and 2 have one encoder and omit
its plane names, and format 1 has no probes. Before format 4, metadata lacks `parser_version` and
`is_photo_removed`.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedid.formats import check_format
from fedid_core.rules.schema import DIMENSIONS, Plane, Templates
from fedid_models.encoding.templates import PersonEncoding

FORMAT_VERSION = 4

LaneLocation = tuple[int, int]
"""A tile index and a lane index."""


@dataclass(frozen=True, slots=True, repr=False)
class RecordMetadata:
    """The field names are stored as JSON keys, so they must not change."""

    key: str
    id: str
    """The id as it was enrolled. `key` is its normalized form."""
    reference: str
    fingerprint: str
    """A keyed hash of the plaintext record, which detects that it is enrolled again unchanged."""
    has_photo: bool
    version: int = 0
    """The gallery version in which the record was written."""
    parser_version: int = 1
    is_photo_removed: bool = False
    """True if the id's photo was removed, and no photo has been enrolled since."""


@dataclass(frozen=True, repr=False)
class StoredRecord:
    metadata: RecordMetadata
    encodings: Mapping[str, PersonEncoding]
    """By encoder digest. The probes are for comparing the agency's records with each other."""

    def filter_encodings(self, encoder_digests: Collection[str]) -> "StoredRecord":
        return replace(
            self,
            encodings={
                digest: encoding for digest, encoding in self.encodings.items() if digest in encoder_digests
            },
        )


Tile = dict[int, StoredRecord]
"""By lane."""
MatricesByName = dict[str, NDArray[Any]]


class EncoderSection(NamedTuple):
    """One encoder's vectors, by plane and by score, with a row for each of `lanes`."""

    lanes: Sequence[int]
    records: MatricesByName
    probes: MatricesByName


def group_lanes_by_encoder(tile: Tile) -> dict[str, frozenset[int]]:
    digests = {digest for record in tile.values() for digest in record.encodings}
    return {
        digest: frozenset(lane for lane, record in tile.items() if digest in record.encodings)
        for digest in digests
    }


def serialize_tile(tile: Tile) -> bytes:
    sections, body = {}, []
    for digest in sorted(group_lanes_by_encoder(tile)):
        encodings_by_lane = {
            lane: record.encodings[digest] for lane, record in tile.items() if digest in record.encodings
        }
        planes, records = _serialize_vectors(
            [encoding.record for encoding in encodings_by_lane.values()], np.float64
        )
        scores, probes = _serialize_vectors(
            [encoding.probe for encoding in encodings_by_lane.values()], np.float32
        )
        sections[digest] = {"lanes": list(encodings_by_lane), "planes": planes, "scores": scores}
        body += [records, probes]
    header = {
        "format": FORMAT_VERSION,
        "lanes": {lane: asdict(record.metadata) for lane, record in tile.items()},
        "encoders": sections,
    }
    return b"".join([json.dumps(header).encode(), b"\n", *body])


def _serialize_vectors(
    templates: Sequence[Templates], dtype: type[np.floating[Any]]
) -> tuple[list[str], bytes]:
    names, zero = sorted({name for vectors in templates for name in vectors}), np.zeros(DIMENSIONS)
    return names, np.array(
        [[vectors.get(name, zero) for name in names] for vectors in templates], dtype
    ).tobytes()


class SerializedTile:
    def __init__(self, data: bytes, file_name: str) -> None:
        self._data, self._body_offset = data, data.index(b"\n") + 1
        header = json.loads(data[: self._body_offset])
        check_format(header.get("format", 1), FORMAT_VERSION, file_name)
        self._metadata_by_lane = header["lanes"]
        self._section_headers = header.get("encoders")
        if self._section_headers is None:
            section = {"lanes": list(map(int, self._metadata_by_lane)), "scores": header.get("scores", [])}
            self._section_headers = {header["encoder_digest"]: section}

    def parse_metadata(self) -> dict[int, RecordMetadata]:
        return {int(lane): RecordMetadata(**metadata) for lane, metadata in self._metadata_by_lane.items()}

    def get_lanes_by_encoder(self) -> dict[str, frozenset[int]]:
        return {digest: frozenset(section["lanes"]) for digest, section in self._section_headers.items()}

    def parse_sections(self, planes_by_encoder: Mapping[str, Sequence[Plane]]) -> dict[str, EncoderSection]:
        """Return the sections by encoder digest. Formats 1 and 2 need an entry in `planes_by_encoder`."""
        sections, offset = {}, self._body_offset
        for digest, section in self._section_headers.items():
            if (planes := section.get("planes", planes_by_encoder.get(digest))) is None:
                continue
            matrices = []
            for names, dtype in ((planes, np.float64), (section["scores"], np.float32)):
                shape = len(section["lanes"]), len(names), DIMENSIONS
                flat = np.frombuffer(self._data, dtype, np.prod(shape), offset)
                matrices.append(dict(zip(names, flat.reshape(shape).swapaxes(0, 1), strict=True)))
                offset += flat.nbytes
            sections[digest] = EncoderSection(section["lanes"], *matrices)
        return sections


def build_tile(
    metadata_by_lane: Mapping[int, RecordMetadata], sections: Mapping[str, EncoderSection]
) -> Tile:
    encodings: dict[int, dict[str, PersonEncoding]] = {lane: {} for lane in metadata_by_lane}
    for digest, (lanes, records, probes) in sections.items():
        for row, lane in enumerate(lanes):
            encodings[lane][digest] = PersonEncoding(
                {plane: matrix[row] for plane, matrix in records.items()},
                {score: matrix[row] for score, matrix in probes.items()},
            )
    return {lane: StoredRecord(metadata, encodings[lane]) for lane, metadata in metadata_by_lane.items()}
