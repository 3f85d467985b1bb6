"""A case, with the fields that only the node sees."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fedid import identifiers
from fedid.v1 import agency_pb2 as pb
from fedid_agency.gallery.tile_format import RecordMetadata

SCANNED_KINDS = (pb.CASE_KIND_DUPLICATE, pb.CASE_KIND_ALIAS, pb.CASE_KIND_IMPOSTOR)
"""The kinds of case that a scan for duplicates opens."""


@dataclass(frozen=True, repr=False)
class CaseRecord:
    """`case` is never modified once it is stored, so it can be read without a lock."""

    case: pb.Case
    record_keys: tuple[str, ...] = ()
    deduplication_key: str = ""
    """Prevents one event from opening two cases: a refused record's fingerprint, the reference of a record
    whose photo was removed, a lead's receipt and reference, a pair's references when it was closed, a shared
    number's handle, or a check's receipt id."""
    gallery_version: int = 0
    """If the case was opened before the write that enrolls one of its records: that write's version."""
    unflagged_keys: tuple[str, ...] = ()
    """The records whose fraud flag may still be set, although the case has been reopened."""

    def replace_case_fields(self, **fields: Any) -> "CaseRecord":
        """Return a copy in which `case` has these values. None clears a field."""
        case = pb.Case()
        case.CopyFrom(self.case)
        for name in fields:
            case.ClearField(name)  # type: ignore[arg-type]
        case.MergeFrom(pb.Case(**fields))
        return replace(self, case=case)

    @property
    def fraud_keys(self) -> tuple[str, ...]:
        """The records that have the status of fraud because of this case."""
        if self.case.decision != pb.CASE_DECISION_CONFIRMED:
            return ()
        return tuple(map(identifiers.normalize_record_id, self.case.fraudulent_ids))

    @cached_property
    def search_terms(self) -> frozenset[str]:
        """The normalized record ids, receipt id and case reference."""
        texts = (self.case.lead.receipt_id, self.case.check.receipt_id, self.case.check.case_reference)
        terms = [identifiers.normalize_identifier(text, "query") for text in texts if text.strip()]
        return frozenset((*self.record_keys, *terms))

    def erase_records(self, deleted_keys: set[str]) -> "CaseRecord":
        """Return what remains after some of the case's records are deleted.

        That is its number, and the fraud status of any surviving record, which reopening the case can remove.
        """
        fraud_ids = {
            key: record_id
            for key, record_id in zip(self.fraud_keys, self.case.fraudulent_ids, strict=False)
            if key not in deleted_keys
        }
        case = pb.Case(
            number=self.case.number,
            closed=True,
            decision=pb.CASE_DECISION_CONFIRMED if fraud_ids else pb.CASE_DECISION_UNSPECIFIED,
            fraudulent_ids=fraud_ids.values(),
        )
        unflagged_keys = tuple(key for key in self.unflagged_keys if key not in deleted_keys)
        return CaseRecord(case, tuple(fraud_ids), unflagged_keys=unflagged_keys)


def build_case_record(
    kind: pb.CaseKind.ValueType,
    records: Iterable[RecordMetadata | None] = (),
    deduplication_key: str = "",
    **case_fields: Any,
) -> CaseRecord:
    """Return a new case about `records`, ignoring None. `CaseStore.save_records` gives it a number."""
    sorted_records = sorted(filter(None, records), key=lambda metadata: metadata.key)
    case = pb.Case(kind=kind, ids=[metadata.id for metadata in sorted_records], **case_fields)
    return CaseRecord(case, tuple(metadata.key for metadata in sorted_records), deduplication_key)


def join_references(records: Iterable[RecordMetadata | None]) -> str:
    return " ".join(sorted(metadata.reference for metadata in records if metadata))
