"""The status fields of an enrolled `Record`, validated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fedid import dates, identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1 import common_pb2
from fedid_agency import validation

_ENROLLABLE_STATUSES = (
    common_pb2.RECORD_STATUS_VALID,
    common_pb2.RECORD_STATUS_EXPIRED,
    common_pb2.RECORD_STATUS_REVOKED,
    common_pb2.RECORD_STATUS_LOST_OR_STOLEN,
    common_pb2.RECORD_STATUS_DECEASED,
    common_pb2.RECORD_STATUS_FRAUD,
)


@dataclass(frozen=True, repr=False)
class StatusUpdate:
    """The fields that a `Record` sets. The stored record keeps its other ones."""

    fields: Mapping[str, Any]
    """By field name of `StoredStatus`."""
    numbers: frozenset[str] | None
    """The normalized document numbers, or None to keep the record's."""


def parse_status_update(record: pb.Record) -> StatusUpdate | None:
    """Return None if `record` has no status fields."""
    fields: dict[str, Any] = {}
    if record.HasField("status"):
        fields["status"] = record.status or common_pb2.RECORD_STATUS_VALID
        if fields["status"] not in _ENROLLABLE_STATUSES:
            message = "The status must be valid, expired, revoked, lost_or_stolen, deceased or fraud."
            raise FedidError(Reason.FIELD_INVALID, message, "status")
    if record.HasField("expires"):
        fields["expires"] = dates.parse_expiry_date(identifiers.check_length(record.expires, "expires"))
    if record.HasField("date_of_death"):
        date_of_death = dates.parse_death_date(
            identifiers.check_length(record.date_of_death, "date_of_death")
        )
        fields["date_of_death"] = date_of_death.isoformat() if date_of_death else ""
    numbers = None
    if record.HasField("document_numbers"):
        texts = [text for text in record.document_numbers.numbers if text.strip()]
        validation.check_count(len(texts), "document_numbers", identifiers.MAX_DOCUMENT_NUMBERS)
        numbers = frozenset(map(identifiers.normalize_document_number, texts))
    return StatusUpdate(fields, numbers) if fields or numbers is not None else None
