"""Closing and reopening a case, as pure functions of its record."""

from dataclasses import replace

from fedid import identifiers
from fedid.case_rules import requires_fraudulent_choice
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid_agency.fraud.case_record import SCANNED_KINDS, CaseRecord
from fedid_agency.staff.actors import compute_name_key
from fedid_core import limits


def decide_case(record: CaseRecord, request: pb.CloseCaseRequest, actor_name: str, now: int) -> CaseRecord:
    """Return the record after `request`. A retry returns `record` itself.

    `actor_name` is the authenticated person, or empty for a full-rights certificate that names nobody. A
    person's confirmation leaves the case open until another person confirms it with the same records.
    """
    case = record.case
    if request.decision not in (pb.CASE_DECISION_CLEARED, pb.CASE_DECISION_CONFIRMED):
        raise FedidError(Reason.FIELD_INVALID, "The decision must be cleared or confirmed.", "decision")
    closed_by = actor_name or identifiers.check_length(request.closed_by, "closed_by")
    if not closed_by.strip():
        raise FedidError(Reason.FIELD_MISSING, "Say who is closing the case.", "closed_by")
    note = identifiers.check_length(request.note, "note", limits.MAX_NOTE_CHARACTERS)
    _require_not_erased(case)
    if case.closed:
        if not _is_repeated_decision(record, request, closed_by):
            message = f"Case {case.number} is closed already. To change its decision, reopen it first."
            raise FedidError(Reason.FIELD_INVALID, message, "number")
        return record

    fraudulent_ids = _select_fraudulent_ids(record, request)
    is_confirmation = request.decision == pb.CASE_DECISION_CONFIRMED
    first_confirmer = case.confirmation_requested_by
    is_second_confirmation = (
        is_confirmation
        and bool(first_confirmer)
        and fraudulent_ids == list(case.fraudulent_ids)
        and compute_name_key(first_confirmer) != compute_name_key(closed_by)
    )
    if is_confirmation and actor_name and not is_second_confirmation:
        return record.replace_case_fields(
            confirmation_requested_by=actor_name, fraudulent_ids=fraudulent_ids, note=note
        )
    if is_second_confirmation and note != case.note:
        note = "\n".join(filter(None, (case.note, note)))
    return record.replace_case_fields(
        closed=True,
        decision=request.decision,
        note=note,
        closed_by=closed_by,
        closed_at=now,
        fraudulent_ids=fraudulent_ids,
        confirmation_requested_by=first_confirmer if is_second_confirmation else None,
    )


def reopen_case(record: CaseRecord) -> CaseRecord:
    """Return the record without its decision, or without a first confirmation if it is open.

    A case whose other record was deleted stays closed, and loses only the fraud status that it set.
    """
    unflagged_keys = (*record.unflagged_keys, *record.fraud_keys)
    if not record.case.kind and unflagged_keys:
        return CaseRecord(pb.Case(number=record.case.number, closed=True), unflagged_keys=unflagged_keys)
    _require_not_erased(record.case)
    cleared_fields = (
        "closed",
        "decision",
        "closed_by",
        "closed_at",
        "fraudulent_ids",
        "confirmation_requested_by",
    )
    return replace(
        record.replace_case_fields(**dict.fromkeys(cleared_fields)),
        unflagged_keys=unflagged_keys,
        deduplication_key="" if record.case.kind in SCANNED_KINDS else record.deduplication_key,
    )


def _require_not_erased(case: pb.Case) -> None:
    if not case.kind:
        message = f"Case {case.number} was closed and erased when one of its records was deleted."
        raise FedidError(Reason.FIELD_INVALID, message, "number")


def _is_repeated_decision(record: CaseRecord, request: pb.CloseCaseRequest, closed_by: str) -> bool:
    case = record.case
    # After a second confirmation, the note starts with the first person's.
    has_same_note = (
        case.note.endswith(request.note) if case.confirmation_requested_by else case.note == request.note
    )
    return (
        (case.decision, case.closed_by) == (request.decision, closed_by)
        and has_same_note
        and set(map(identifiers.normalize_record_id, request.fraudulent_ids)) == set(record.fraud_keys)
    )


def _select_fraudulent_ids(record: CaseRecord, request: pb.CloseCaseRequest) -> list[str]:
    """Return the ids that `request` names, as the case spells and orders them."""
    case, field = record.case, "fraudulent_ids"
    keys = set(map(identifiers.normalize_record_id, request.fraudulent_ids))
    if keys and request.decision != pb.CASE_DECISION_CONFIRMED:
        raise FedidError(Reason.FIELD_INVALID, "Only a confirmed case has a fraudulent record.", field)
    if keys and request.no_fraudulent_record:
        raise FedidError(
            Reason.FIELD_INVALID, "Give fraudulent_ids or no_fraudulent_record, not both.", field
        )
    if not keys <= set(record.record_keys):
        message = (
            f"A fraudulent id is not among the records of case {case.number}. "
            f"`fedid cases show {case.number}` lists them."
        )
        raise FedidError(Reason.FIELD_INVALID, message, field)
    is_unanswered = not keys and not request.no_fraudulent_record
    if is_unanswered and request.decision == pb.CASE_DECISION_CONFIRMED and requires_fraudulent_choice(case):
        message = (
            f"Say which record of case {case.number} is fraudulent, with --fraudulent ID (fraudulent_ids). "
            "If neither is, give --no-fraudulent-record (no_fraudulent_record)."
        )
        raise FedidError(Reason.FIELD_MISSING, message, field)
    return [record_id for key, record_id in zip(record.record_keys, case.ids, strict=True) if key in keys]
