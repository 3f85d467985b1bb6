"""The JSON form of results, which the command line prints and receipt verification reads back."""

import base64
from datetime import datetime, timezone

from fedid.client.results import Result
from fedid.enums import format_enum
from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import ActivityEntry, StaffMember, StaffRole
from fedid.v1.common_pb2 import (
    MODE_SCORE,
    OPERATION_RECHECK,
    AuditedCheck,
    Mode,
    Operation,
    Receipt,
    Reference,
    Signed,
)


def format_utc_time(unix_seconds: int) -> str:
    return datetime.fromtimestamp(unix_seconds, timezone.utc).isoformat()


def format_mode(mode: Mode.ValueType) -> str:
    return format_enum(Mode, mode)


def format_reference(reference: Reference) -> str:
    return f"{reference.agency}:{reference.token}"


def serialize_signed_statement(signed: Signed) -> dict[str, str]:
    return {
        part: base64.b64encode(getattr(signed, part)).decode() for part in ("payload", "signature", "salt")
    }


def serialize_result(result: Result, *, with_references: bool) -> dict[str, object]:
    fields: dict[str, object] = {
        "match": result.match,
        "outcome": result.outcome,
        "mode": format_mode(result.mode),
        "receipt_id": result.receipt_id,
        "receipt": serialize_signed_statement(result.receipt),
    }
    if result.findings:
        fields["findings"] = dict(result.findings)
    if result.case_number:
        fields["case"] = result.case_number
    if with_references:
        fields["references"] = list(map(format_reference, result.references))
    if result.review_references:
        fields["review_references"] = list(map(format_reference, result.review_references))
    return fields


def describe_check(check: Receipt | AuditedCheck) -> dict[str, str]:
    """Return the time, caller, operation, mode and purpose of `check`, without its outcome."""
    if check.mode not in Mode.values():
        raise FedidError(Reason.FIELD_INVALID, f"There is no such mode: {check.mode}.", field="mode")
    return {
        "decided_at": format_utc_time(check.decided_at),
        "caller": check.caller,
        "operation": format_enum(Operation, check.operation),
        "mode": "" if check.operation == OPERATION_RECHECK else format_mode(check.mode or MODE_SCORE),
        "purpose": check.purpose,
    }


def list_role_names(member: StaffMember) -> list[str]:
    return [format_enum(StaffRole, role) for role in member.roles]


def serialize_staff_member(member: StaffMember) -> dict[str, object]:
    return {
        "name": member.name,
        "roles": list_role_names(member),
        "added_at": format_utc_time(member.added_at),
        "expires_at": format_utc_time(member.expires_at),
    }


def serialize_activity_entry(entry: ActivityEntry) -> dict[str, object]:
    """Return the fields that are set."""
    return {field.name: value for field, value in entry.ListFields()} | {"time": format_utc_time(entry.time)}
