"""A record's status fields, and their serialized form before sealing. This module does no I/O.

The first byte is the format version. Each row that follows has the same length, and a tile's table has a row
for every lane, so the size of a sealed table is independent of its contents.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from fedid.formats import check_format
from fedid.identifiers import MAX_DOCUMENT_NUMBERS
from fedid.v1.common_pb2 import (
    RECORD_STATUS_DECEASED,
    RECORD_STATUS_FRAUD,
    RECORD_STATUS_VALID,
    RecordStatus,
)
from fedid_core.status.entries import SUBJECT_ID_BYTES, StatusEntry

FORMAT_VERSION = 1

_CLAIM = struct.Struct(">32sQ")
_ROW = struct.Struct(f">32sBI10s?{SUBJECT_ID_BYTES}s?B{MAX_DOCUMENT_NUMBERS * _CLAIM.size}s")
_EMPTY_ROW = bytes(_ROW.size)


class NumberClaim(NamedTuple):
    """A record's claim to a document number. Of several claims to one number, the lowest `rank` holds it."""

    handle: bytes
    rank: int


@dataclass(frozen=True, slots=True, repr=False)
class StoredStatus:
    handle: bytes
    """The handle of the record's id."""
    status: RecordStatus.ValueType = RECORD_STATUS_VALID
    """As the agency enrolled it. `date_of_death` and `is_fraud` take precedence."""
    expires: date | None = None
    date_of_death: str = ""
    """YYYY-MM-DD, YYYY-MM or YYYY."""
    is_fraud: bool = False
    """Set by a confirmed case. No enrollment changes it."""
    subject_id: bytes = bytes(SUBJECT_ID_BYTES)
    """Changes with the record's face, so that a recheck never reports on another person."""
    has_explicit_numbers: bool = False
    """If False, `claims` holds at most the record's id."""
    claims: tuple[NumberClaim, ...] = ()

    def build_entry(self) -> StatusEntry:
        status = RECORD_STATUS_DECEASED if self.date_of_death else self.status
        return StatusEntry(RECORD_STATUS_FRAUD if self.is_fraud else status, self.expires, self.subject_id)

    def serialize_reproducible_fields(self) -> bytes:
        """Return the fields that an export and the cases determine, or b"" if all have their defaults."""
        numbers = sorted(claim.handle for claim in self.claims) if self.has_explicit_numbers else []
        if self.status == RECORD_STATUS_VALID and not (
            self.expires or self.date_of_death or self.is_fraud or numbers
        ):
            return b""
        fields = f"{self.status} {self.expires} {self.date_of_death} {self.is_fraud} "
        return b"".join([self.handle, fields.encode(), *numbers])


TileStatuses = dict[int, StoredStatus]
"""By lane."""


def serialize_statuses(statuses: Iterable[StoredStatus | None]) -> bytes:
    """Return the version and a row for each item. None is an empty lane."""
    return bytes([FORMAT_VERSION]) + b"".join(
        _pack_row(status) if status else _EMPTY_ROW for status in statuses
    )


def _pack_row(status: StoredStatus) -> bytes:
    return _ROW.pack(
        status.handle,
        status.status,
        status.expires.toordinal() if status.expires else 0,
        status.date_of_death.encode(),
        status.is_fraud,
        status.subject_id,
        status.has_explicit_numbers,
        len(status.claims),
        b"".join(_CLAIM.pack(*claim) for claim in status.claims),
    )


def parse_statuses(data: bytes, file_name: str) -> Iterator[tuple[int, StoredStatus]]:
    """Yield the index and the status of each row that is not empty."""
    check_format(data[0], FORMAT_VERSION, file_name)
    for index, row in enumerate(_ROW.iter_unpack(data[1:])):
        handle, status, expires, date_of_death, is_fraud, subject_id, is_explicit, claim_count, claims = row
        if status:
            yield (
                index,
                StoredStatus(
                    handle,
                    status,
                    date.fromordinal(expires) if expires else None,
                    date_of_death.rstrip(b"\0").decode(),
                    is_fraud,
                    subject_id,
                    is_explicit,
                    tuple(map(NumberClaim._make, _CLAIM.iter_unpack(claims[: claim_count * _CLAIM.size]))),
                ),
            )
