import sqlite3
import time

import pytest

from fedid.v1.authority_pb2 import ListGalleryChecksRequest
from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY, CheckFilter
from fedid.v1.federation_pb2 import ThresholdName, Ticket
from fedid_authority.audit import history
from fedid_authority.audit.log import AuditLog
from fedid_authority.storage.ledger import Ledger
from tests.support.authority_snapshots import AUTHORITY_KEY

# Each check's id, caller, targets, purpose and handle. The first was inconclusive in a batch.
CHECKS = [
    ("1", "bank", ["dmv", "passport"], "kyc", b""),
    ("1", "bank", ["dmv", "passport"], "kyc", b""),
    ("2", "bank", ["dmv"], "kyc", b"ann"),
    ("3", "passport", ["dmv"], "issuance", b"ann"),
    ("4", "bank", ["dmv"], "fraud", b"ben"),
    ("5", "dmv", ["bank"], "fraud", b"ann"),
]


@pytest.fixture
def list_checks(tmp_path, monkeypatch):
    """Return a function that lists checks. It reopens the index on each call, with a page size of 2."""
    monkeypatch.setattr(history, "_PAGE_SIZE", 2)
    log, ledger = AuditLog(tmp_path / "audit.jsonl", AUTHORITY_KEY), Ledger(tmp_path / "ledger.sqlite")
    for index, (check_id, caller, targets, purpose, handle) in enumerate(CHECKS):
        thresholds = ThresholdName(operation=OPERATION_VERIFY if handle else OPERATION_SEARCH)
        versions = dict.fromkeys(targets, 1)
        ticket = Ticket(
            id=check_id,
            caller=caller,
            gallery_versions=versions,
            purpose=purpose,
            handle=handle,
            thresholds=thresholds,
        )
        ledger.store_ticket(ticket, b"", b"")
        log.record_check(ticket, b"receipt" if index else None)
        log.record_event("started")

    def list_checks(agency, /, since=0, handle=b"", **filters):
        request = ListGalleryChecksRequest(since=since, handle=handle, filter=CheckFilter(**filters))
        return list(
            history.CheckHistory(tmp_path / "history.sqlite", log, ledger).list_checks(agency, request)
        )

    return list_checks


@pytest.mark.parametrize(
    ("agency", "filters", "expected_ids"),
    [
        ("dmv", {}, "1234"),
        ("passport", {}, "1"),
        ("dmv", {"handle": b"ann"}, "23"),
        ("dmv", {"agency": "passport"}, "3"),
        ("bank", {"made": True}, "124"),
        ("bank", {"made": True, "agency": "passport"}, "1"),
        ("bank", {"made": True, "agency": "pass"}, ""),
        ("bank", {"made": True, "operation": OPERATION_VERIFY, "purpose": "kyc"}, "2"),
        ("dmv", {"until": 1000}, ""),
        ("dmv", {"since": int(time.time()) + 10**5}, ""),
    ],
)
def test_filters_return_each_matching_check_once(list_checks, agency, filters, expected_ids):
    assert "".join(check.receipt_id for check in list_checks(agency, **filters)) == expected_ids


def test_only_the_caller_sees_targets_and_handles_survive_ledger_expiry(list_checks, tmp_path):
    assert (
        list(list_checks("bank", made=True)[0].agencies) == ["dmv", "passport"]
        and not list_checks("dmv")[0].agencies
    )
    with sqlite3.connect(tmp_path / "ledger.sqlite") as db:
        db.execute("DELETE FROM checks")
    assert len(list_checks("dmv", handle=b"ann")) == 2
