"""A party's monitoring of its disk, its background tasks and its failed checks."""

import errno
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from fedid import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest, HealthReport
from fedid_core.monitoring import logs
from fedid_core.monitoring.failed_checks import FailedCheckCounter
from fedid_core.monitoring.health import REQUIRED_DISK_BYTES, HealthMonitor
from fedid_core.transport.identity import PartyRole
from fedid_core.wire import MAX_REPORT_GROUPS

UNAVAILABLE = FedidError(Reason.PARTY_UNAVAILABLE, "Can't reach the matcher.")


@contextmanager
def limit_file_size(byte_count):
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS])
def test_each_storage_errno_is_disk_full_and_hides_the_path(error_number):
    error = logs.as_fedid_error(OSError(error_number, os.strerror(error_number), "Ruiz.jpg"))
    assert error.reason is Reason.DISK_FULL and "Ruiz" not in error.message


@pytest.mark.parametrize("database", [sqlite3, duckdb])
def test_a_file_size_limit_in_a_database_is_disk_full(tmp_path, database):
    connection = database.connect(str(tmp_path / "data.db"))
    connection.execute("CREATE TABLE blobs (data BLOB)")
    with pytest.raises(database.Error) as failure, limit_file_size(1 << 20):
        connection.execute("INSERT INTO blobs VALUES (?)", [os.urandom(2 << 20)])
        connection.commit()
    assert logs.as_fedid_error(failure.value).reason is Reason.DISK_FULL


def test_logging_to_a_full_disk_raises_nothing_and_errors_name_the_party():
    script = """
from fedid_core.monitoring import logs
from fedid_core.transport.identity import PartyIdentity, PartyRole
logs.configure_logging(PartyIdentity(PartyRole.NODE, "dmv"), "info")
logs.log.warning("refused")
print(logs.as_fedid_error(OSError(28, "")))
"""
    with Path("/dev/full").open("w") as full_device:
        output = subprocess.check_output([sys.executable, "-c", script], stderr=full_device, text=True)
    assert output.startswith("The disk of the node of dmv is full.")


def test_the_disk_probe_fails_if_the_largest_file_cannot_grow(tmp_path):
    monitor, size_limit = HealthMonitor(tmp_path), 2 * REQUIRED_DISK_BYTES[PartyRole.AUTHORITY]

    def probe_errno():
        with limit_file_size(size_limit):
            monitor.probe_disk(PartyRole.AUTHORITY)
        return monitor.build_report().disk_errno, monitor.is_healthy()

    assert probe_errno() == (0, True)
    (tmp_path / "audit.jsonl").write_bytes(bytes(size_limit))
    assert probe_errno() == (errno.EFBIG, False)
    (tmp_path / "audit.jsonl").unlink()
    assert probe_errno() == (0, True) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("task_name", "exception", "expected"),
    [
        ("rotation", OSError(errno.ENOSPC, ""), {"disk_errno": errno.ENOSPC}),
        ("repair", FedidError(Reason.DISK_FULL, "The disk of the matcher is full."), {}),
        (
            "heartbeat",
            FedidError(Reason.ENCODER_MISMATCH, ""),
            {"task_errors": {"heartbeat": "ENCODER_MISMATCH"}},
        ),
        ("index", UNAVAILABLE, {"task_errors": {"index": "PARTY_UNAVAILABLE"}}),
        ("index", FedidError(Reason.GALLERY_STALE, ""), {}),
    ],
)
def test_a_task_failure_is_reported_until_the_task_succeeds(tmp_path, task_name, exception, expected):
    monitor = HealthMonitor(tmp_path)
    monitor.record_task_failure(task_name, exception)
    assert monitor.build_report() == HealthReport(**expected)
    monitor.record_task_success(task_name)
    assert monitor.is_healthy()


def test_a_failed_check_counts_once_and_only_for_an_outage():
    failed_checks = FailedCheckCounter()
    for key, error in [(b"a", UNAVAILABLE), (b"a", UNAVAILABLE), (b"b", UNAVAILABLE)]:
        with pytest.raises(FedidError), failed_checks.track_failure(AuthorizeRequest(idempotency_key=key)):
            raise error
    for reason in (Reason.SEARCH_INCOMPLETE, Reason.INCONCLUSIVE, Reason.POLICY_DENIED):
        failed_checks.record_failure(
            AuthorizeRequest(idempotency_key=reason.name.encode()), FedidError(reason, "")
        )
    groups = failed_checks.get_pending_report().groups
    assert [(group.reason, group.count) for group in groups] == [("PARTY_UNAVAILABLE", 2)]


def test_a_report_is_repeated_until_acknowledged_and_loses_no_group():
    failed_checks = FailedCheckCounter()
    for index in range(MAX_REPORT_GROUPS + 1):
        failed_checks.record_failure(
            AuthorizeRequest(idempotency_key=bytes([index]), purpose=str(index)), UNAVAILABLE
        )
    group_counts = []
    while report := failed_checks.get_pending_report():
        assert failed_checks.get_pending_report().id == report.id
        group_counts.append(len(report.groups))
        failed_checks.acknowledge_report()
    assert group_counts == [MAX_REPORT_GROUPS, 1]
