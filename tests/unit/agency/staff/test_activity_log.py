"""The activity log's paging, crash recovery and detection of tampering, without a node."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from fedid import Reason
from fedid.v1.agency_pb2 import ActivityEntry, ListActivityRequest
from fedid_agency.staff.activity_log import ActivityLog
from fedid_agency.staff.activity_store import LOG_FILE, ActivityStore
from fedid_core.storage.secret import RootSecret
from tests.support.people import assert_raises_reason

ENTRY_COUNT = 600


@pytest.fixture
def open_log(tmp_path):
    (tmp_path / "secret").write_text("ab" * 32)
    return lambda directory=tmp_path / "staff": ActivityLog(
        ActivityStore(directory, RootSecret(tmp_path / "secret"))
    )


@pytest.fixture
def log_path(open_log, tmp_path):
    log = open_log()
    for number in range(1, ENTRY_COUNT + 1):
        actor, method = ("Ana Ruiz", "Bo")[number % 2], ("Verify", "Search", "Identify")[number % 3]
        log.append_entry(
            ActivityEntry(actor=actor, method=method, receipt_id=f"receipt-{number}", purpose="kyc")
        )
    log.close_store()
    return tmp_path / "staff" / LOG_FILE


def list_all_entries(log, **filters):
    entries, token = [], ""
    while True:
        page = log.list_entries(ListActivityRequest(page_size=100, page_token=token, **filters))
        entries += page.entries
        if not (token := page.next_page_token):
            return entries


def execute_sql(path, statements):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statements)


@pytest.mark.parametrize(
    ("filters", "expected_numbers"),
    [
        ({}, range(600, 0, -1)),
        ({"actor": " ana  RUIZ"}, range(600, 0, -2)),
        ({"method": "Verify"}, range(600, 0, -3)),
        ({"actor": "Ana Ruiz", "method": "Verify"}, range(600, 0, -6)),
        ({"receipt_id": "receipt-7"}, [7]),
        ({"receipt_id": "receipt-7", "actor": "Ana Ruiz"}, []),
        ({"actor": "' OR 1=1 --"}, []),
    ],
)
def test_pages_list_each_matching_entry_once_newest_first(open_log, log_path, filters, expected_numbers):
    assert [entry.number for entry in list_all_entries(open_log(), **filters)] == list(expected_numbers)


def test_the_file_holds_no_plaintext(log_path):
    assert not any(text in log_path.read_bytes() for text in (b"Ruiz", b"Verify", b"receipt-", b"kyc"))


def test_a_repeated_receipt_keeps_its_first_actor_and_is_counted_once(open_log, log_path):
    log = open_log()
    log.append_entry(ActivityEntry(actor="Cy", method="Search", receipt_id="receipt-1"))
    assert (log.find_check_actor("receipt-1"), log.find_check_actor("unknown")) == ("Bo", "")
    counts = log.list_entries(ListActivityRequest()).daily_counts
    assert (len(counts), sum(count.checks for count in counts)) == (30, ENTRY_COUNT)


@pytest.mark.parametrize(
    "statements",
    [
        "DELETE FROM entries WHERE number = 1",
        "DELETE FROM entries WHERE number = 251",
        "DELETE FROM entries WHERE number > 590",
        "DELETE FROM entries",
        "DELETE FROM entries WHERE number > 590; DELETE FROM head",
        "UPDATE head SET sealed = x'01'",
        "UPDATE entries SET sealed = substr(sealed, 1, 40) WHERE number = 300",
        "UPDATE entries SET sealed = NULL WHERE number = 300",
        "UPDATE entries SET sealed = (SELECT sealed FROM entries WHERE number = 6) WHERE number = 300",
        "UPDATE entries SET actor = 1 WHERE number = 300",
        "INSERT INTO entries SELECT 601, actor, method, receipt_id, sealed FROM entries WHERE number = 600",
    ],
)
def test_a_modified_log_stays_detected_and_still_accepts_entries(open_log, log_path, statements):
    execute_sql(log_path, statements)
    for _ in range(2):
        log = open_log()
        log.append_entry(ActivityEntry(actor="Cy", method="Delete"))
        with assert_raises_reason(Reason.LOG_TAMPERED):
            log.verify_all_entries()
        with assert_raises_reason(Reason.LOG_TAMPERED):
            log.list_entries(ListActivityRequest(actor="Cy"))
        log.close_store()


def test_an_entry_from_a_diverged_copy_is_detected(open_log, log_path, tmp_path):
    shutil.copytree(log_path.parent, tmp_path / "copy")
    for directory, method in ((log_path.parent, "Delete"), (tmp_path / "copy", "ListRecords")):
        log = open_log(directory)
        log.append_entry(ActivityEntry(actor="Cy", method=method))
        log.append_entry(ActivityEntry(actor="Cy", method="Search"))
        log.close_store()
    execute_sql(
        log_path,
        f"ATTACH '{tmp_path / 'copy' / LOG_FILE}' AS copy;"
        "REPLACE INTO entries SELECT * FROM copy.entries WHERE number = 601",
    )
    with assert_raises_reason(Reason.LOG_TAMPERED):
        open_log().list_entries(ListActivityRequest())


def test_a_file_that_is_not_a_database_is_reported(open_log, log_path):
    log_path.write_bytes(b"x" * 8192)
    with assert_raises_reason(Reason.LOG_TAMPERED):
        open_log()


def test_a_write_that_a_kill_interrupted_is_logged_at_the_next_start(open_log):
    log = open_log()
    completed_entry = ActivityEntry(actor="Bo", method="Enroll")
    log.begin_write(ActivityEntry(actor="Ana", method="Delete", record_count=3))
    log.append_entry(completed_entry, log.begin_write(completed_entry))
    for _ in range(2):
        entries = list_all_entries(open_log())
        assert [(entry.actor, entry.error, entry.record_count) for entry in entries] == [
            ("Ana", "INTERRUPTED", 3),
            ("Bo", "", 0),
        ]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"page_size": 1001}, Reason.LIMIT_EXCEEDED),
        ({"page_token": "-1"}, Reason.FIELD_INVALID),
        ({"page_token": "9" * 30}, Reason.FIELD_INVALID),
    ],
)
def test_an_invalid_page_request_is_refused(open_log, fields, reason):
    with assert_raises_reason(reason):
        open_log().list_entries(ListActivityRequest(**fields))
