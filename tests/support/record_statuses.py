"""Helpers that set and read records' statuses, and the lifecycle that one record goes through."""

from datetime import datetime, timedelta, timezone

from fedid import Record
from fedid.enums import parse_enum
from fedid.v1.agency_pb2 import DocumentNumbers
from fedid.v1.common_pb2 import RecordStatus
from tests.support.people import BIOGRAPHIC_OPTIONS


def format_utc_date(timestamp, day_offset=0):
    return (datetime.fromtimestamp(timestamp, timezone.utc).date() + timedelta(day_offset)).isoformat()


def list_lifecycle_steps(timestamp):
    """Return (arguments of `update_status`, expected status) per step. None deletes the record."""
    return [
        ({"expires": format_utc_date(timestamp, 30)}, "valid"),
        ({"expires": format_utc_date(timestamp, -2)}, "expired"),
        ({"expires": format_utc_date(timestamp, 3650)}, "valid"),
        ({"status": "lost_or_stolen"}, "lost_or_stolen"),
        ({"date_of_death": format_utc_date(timestamp, -2)}, "deceased"),
        (None, "not_found"),
    ]


def build_record(record_id, person=None, status=None, numbers=None, **dates):
    return Record(
        id=record_id,
        person=person,
        status=status and parse_enum(RecordStatus, status, "status"),
        document_numbers=None if numbers is None else DocumentNumbers(numbers=numbers),
        **dates,
    )


def enroll_records(federation, *records, **options):
    """Enroll `records` at the dmv, and return each one's outcome, or the reason of its error."""
    with federation.create_client("dmv") as dmv:
        return [response.error.reason or response.outcome for response in dmv.bulk_enroll(records, **options)]


def verify_person(federation, person, **options):
    """Run the bank's Verify at the dmv, with findings. `options` must name the record."""
    with federation.create_client("bank") as bank:
        return bank.verify(person, agency="dmv", **BIOGRAPHIC_OPTIONS | {"findings": True} | options)


def recheck_results(federation, *results):
    with federation.create_client("bank") as bank:
        return [item.record_status for item in bank.recheck(results, purpose="kyc")]
