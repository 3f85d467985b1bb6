"""Serializes fraud cases, groups them by person, and finds their records in the agency's exports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from fedid import Case, CaseDecision, CaseKind, FedidError
from fedid.client.results import parse_findings
from fedid.enums import format_enum
from fedid.identifiers import normalize_record_id
from fedid.serialization import format_mode, format_utc_time, serialize_signed_statement
from fedid.v1.agency_pb2 import CaseCheck, ReceivedReply
from fedid.v1.common_pb2 import CaseReply, CaseReplyStatement, Operation

if TYPE_CHECKING:
    from fedid_ingest.tables import TableRow

PAIR_KINDS = (CaseKind.CASE_KIND_DUPLICATE, CaseKind.CASE_KIND_ALIAS, CaseKind.CASE_KIND_IMPOSTOR)
"""The kinds of case that a scan for duplicates opens."""


def serialize_case(case: Case) -> dict[str, Any]:
    fields: dict[str, Any] = {"number": case.number, "state": "closed" if case.closed else "open"}
    fraud_fields = {"fraudulent_ids": list(case.fraudulent_ids)} if case.fraudulent_ids else {}
    if not case.kind:  # One of its records was deleted.
        return fields | fraud_fields
    fields |= {"kind": format_enum(CaseKind, case.kind), "ids": list(case.ids)}
    fields["opened_at"] = format_utc_time(case.opened_at)
    if case.kind in PAIR_KINDS:
        fields["strength"] = case.strength
    if case.HasField("lead"):
        lead = case.lead
        fields |= {
            "caller": lead.caller,
            "purpose": lead.purpose,
            "mode": format_mode(lead.mode),
            "receipt_id": lead.receipt_id,
        }
    if case.HasField("check"):
        fields |= _serialize_check(case.check)
    if case.confirmation_requested_by:
        fields["confirmation_requested_by"] = case.confirmation_requested_by
    if case.closed:
        fields |= {
            "decision": format_enum(CaseDecision, case.decision),
            "note": case.note,
            "closed_by": case.closed_by,
            "closed_at": format_utc_time(case.closed_at),
        }
    elif case.note:
        fields["note"] = case.note
    if case.sent_reply:
        fields["sent_reply"] = format_enum(CaseReply, case.sent_reply)
    if case.replies:
        fields["replies"] = list(map(_serialize_reply, case.replies))
    return fields | fraud_fields


def _serialize_check(check: CaseCheck) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "operation": format_enum(Operation, check.operation),
        "agencies": list(check.agencies),
        "purpose": check.purpose,
        "mode": format_mode(check.mode),
        "receipt_id": check.receipt_id,
        "case_reference": check.case_reference,
        "actor": check.actor,
    }
    if check.HasField("findings"):
        fields["findings"] = parse_findings(check.findings)
    return fields


def _serialize_reply(reply: ReceivedReply) -> dict[str, Any]:
    return {
        "agency": reply.agency,
        "reply": format_enum(CaseReply, reply.reply),
        "relayed_at": format_utc_time(CaseReplyStatement.FromString(reply.statement.payload).relayed_at),
        "statement": serialize_signed_statement(reply.statement),
    }


def group_cases_by_person(cases: Iterable[Case]) -> list[Sequence[Case]]:
    """Return the connected components of the cases in `PAIR_KINDS`, where a shared record connects two.

    The groups, and the cases in each, are in descending order of strength.
    """
    pairs = sorted(
        (case for case in cases if case.kind in PAIR_KINDS), key=lambda case: (-case.strength, case.number)
    )
    parents: dict[str, str] = {}

    def find_root(record_id: str) -> str:
        while parents.setdefault(record_id, record_id) != record_id:
            parents[record_id] = parents[parents[record_id]]
            record_id = parents[record_id]
        return record_id

    for case in pairs:
        parents[find_root(case.ids[0])] = find_root(case.ids[1])
    groups: dict[str, list[Case]] = {}
    for case in pairs:
        groups.setdefault(find_root(case.ids[0]), []).append(case)
    return list(groups.values())


def sort_cases_for_report(cases: Sequence[Case]) -> list[Case]:
    """Return the cases that are not in `PAIR_KINDS`, and then the pairs, grouped by person."""
    pairs = [case for group in group_cases_by_person(cases) for case in group]
    return [case for case in cases if case.kind not in PAIR_KINDS] + pairs


def list_case_keys(cases: Iterable[Case]) -> set[str]:
    return {normalize_record_id(record_id) for case in cases for record_id in case.ids}


def find_case_rows(
    tables: "Iterable[Iterable[TableRow]]", cases: Iterable[Case]
) -> "dict[str, list[TableRow]]":
    """Map the key of each record in `cases` to its distinct rows, of which `tables` may have several."""
    keys = list_case_keys(cases)
    rows: dict[str, dict[object, TableRow]] = defaultdict(dict)
    for row in (row for table in tables for row in table):
        with suppress(FedidError):
            if (key := normalize_record_id(row.id)) in keys:
                rows[key].setdefault((row.person, row.photo_path), row)
    return {key: list(versions.values()) for key, versions in rows.items()}
