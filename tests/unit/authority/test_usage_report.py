"""`fedid usage`, on a log written by `AuditLog`."""

import csv
from unittest.mock import patch

import pytest

from fedid import Reason
from fedid.v1.authority_pb2 import AuthorizeRequest, ReportFailedChecksRequest
from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY
from fedid.v1.federation_pb2 import ThresholdName, Ticket
from fedid_authority.audit.log import AuditLog
from tests.support.authority_snapshots import AUTHORITY_KEY
from tests.support.cli_runner import run_fedid

DAY_SECONDS = 86_400


@pytest.fixture
def log_path(tmp_path):
    audit_log = AuditLog(tmp_path / "audit.jsonl", AUTHORITY_KEY)

    def record_check(check_id, caller, operation, purpose, receipt=b"signed"):
        thresholds = ThresholdName(operation=operation)
        audit_log.record_check(
            Ticket(id=check_id, caller=caller, purpose=purpose, thresholds=thresholds), receipt
        )

    with patch("time.time", return_value=DAY_SECONDS - 1):
        audit_log.record_event("started")
        audit_log.record_event("refused", caller="dmv", reason="POLICY_DENIED")  # As fedid 0.1 wrote it.
        record_check("a", "bank", OPERATION_VERIFY, "kyc")
        record_check("batched", "dmv", OPERATION_SEARCH, "007", receipt=None)
    with patch("time.time", return_value=DAY_SECONDS):
        record_check("batched", "dmv", OPERATION_SEARCH, "007")
        record_check("b", "bank", OPERATION_VERIFY, "kyc")
        record_check("c", "bank", OPERATION_VERIFY, "kyc", receipt=None)
        for purpose in ("kyc", "=1+1"):
            request = AuthorizeRequest(operation=OPERATION_VERIFY, purpose=purpose)
            audit_log.record_refusal("bank", Reason.QUOTA_EXCEEDED, request)
        report = ReportFailedChecksRequest(id="a" * 32)
        report.groups.add(operation=OPERATION_VERIFY, purpose="kyc", reason="TIMED_OUT", count=2)
        for _ in range(2):  # The node got no response, and sent it again.
            audit_log.record_failed_checks("bank", report)
    return tmp_path / "audit.jsonl"


def test_each_check_counts_once_and_cells_stay_text(log_path):
    assert list(csv.reader(run_fedid("usage", log_path, "--csv").stdout.splitlines())) == [
        [
            "agency",
            "operation",
            "purpose",
            "checks",
            "unanswered",
            "refusals",
            "reasons",
            "failures",
            "failure_reasons",
        ],
        ["bank", "verify", "'=1+1", "0", "0", "1", "QUOTA_EXCEEDED 1", "0", ""],
        ["bank", "verify", "kyc", "3", "1", "1", "QUOTA_EXCEEDED 1", "2", "TIMED_OUT 2"],
        ["dmv", "(not recorded)", "(not recorded)", "0", "0", "1", "POLICY_DENIED 1", "0", ""],
        ["dmv", "search", "'007", "1", "0", "0", "", "0", ""],
    ]
    assert run_fedid("usage", log_path).stdout.splitlines()[-1].split() == ["(all)", "4", "1", "3", "2"]


def test_adjacent_periods_sum_to_the_total(log_path):
    totals = [
        run_fedid("usage", log_path, option, "1970-01-02", "--json").json["total"]
        for option in ("--until", "--since")
    ]
    assert totals == [
        {"checks": 2, "unanswered": 0, "refusals": 1, "failures": 0},
        {"checks": 2, "unanswered": 1, "refusals": 2, "failures": 2},
    ]


@pytest.mark.parametrize(
    ("corrupt_text", "expected_text"),
    [
        (lambda text: text[:-20], "Line 11 is not a complete audit log entry"),
        (lambda text: text * 2, "Line 12 is out of sequence"),
        (lambda text: text.partition("\n")[2], "Line 1 is out of sequence"),
        (lambda text: text.replace('"format":1', '"format":2'), "FORMAT_TOO_NEW"),
        (lambda text: "", "empty"),
    ],
)
def test_a_log_that_would_give_wrong_counts_is_refused(log_path, corrupt_text, expected_text):
    log_path.write_text(corrupt_text(log_path.read_text()))
    result = run_fedid("usage", log_path)
    assert result.exit_code == 2 and expected_text in result.stderr and not result.stdout
