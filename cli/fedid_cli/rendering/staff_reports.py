"""The printed form of staff members and of activity log entries."""

from fedid.serialization import format_utc_time, list_role_names
from fedid.v1.agency_pb2 import ActivityEntry, StaffMember


def format_staff_member(member: StaffMember) -> str:
    expiry_date = format_utc_time(member.expires_at).partition("T")[0]
    return f"{member.name}: {', '.join(list_role_names(member))}, with a certificate until {expiry_date}"


def format_activity_entry(entry: ActivityEntry) -> str:
    details = {
        "receipt": entry.receipt_id,
        "purpose": entry.purpose,
        "records": entry.record_count,
        "case": entry.case_number,
        "staff": entry.staff_name,
        "failed": "ROLE_DENIED" if entry.denied else entry.error,
    }
    columns = format_utc_time(entry.time), entry.actor, entry.method + " (dry run)" * entry.dry_run
    return "  ".join([*columns, *(f"{label} {value}" for label, value in details.items() if value)])
