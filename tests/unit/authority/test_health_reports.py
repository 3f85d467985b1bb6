"""The authority's handling of health reports and of reports of failed checks."""

import errno
from dataclasses import replace

import pytest

from fedid import Reason
from fedid.v1.authority_pb2 import HeartbeatRequest, ReportFailedChecksRequest
from fedid_authority.trust.failure_reports import sanitize_report
from fedid_authority.trust.snapshot import AUTHORITY, MATCHER, HeartbeatRecord, get_node_identity
from fedid_cli.rendering import status_report
from tests.support.authority_snapshots import (
    OPERATOR,
    POLICY,
    build_snapshot,
    compute_status,
    get_result_or_reason,
)

DMV = get_node_identity("dmv")


def build_snapshot_with_heartbeat(party, age=0, **heartbeat_fields):
    healthy, heartbeat = build_snapshot(), HeartbeatRequest(**heartbeat_fields)
    if party in healthy.heartbeat_records:
        heartbeat.MergeFrom(healthy.heartbeat_records[party].heartbeat)
    return replace(
        healthy, heartbeat_records=healthy.heartbeat_records | {party: HeartbeatRecord(heartbeat, age)}
    )


@pytest.mark.parametrize(
    ("party", "health", "expected"),
    [
        (DMV, {"matcher_unreachable": True}, "The node of dmv can't reach the matcher"),
        (DMV, {"heartbeat_failed": True}, "The node of dmv gets no response from the authority"),
        (MATCHER, {"heartbeat_failed": True}, "The matcher gets no response from the authority"),
        (DMV, {"disk_errno": errno.ENOSPC}, "The disk of the node of dmv is full"),
        (MATCHER, {"disk_errno": errno.EROFS}, "the matcher can't be written to: Read-only file system"),
        (AUTHORITY, {"disk_errno": errno.EDQUOT}, "the authority can't be written to: Disk quota exceeded"),
        (DMV, {"disk_errno": 2**32 - 1}, "Unknown error"),
        (DMV, {"task_errors": {"heartbeat": "ENCODER_MISMATCH", "a": "free text"}}, "with ENCODER_MISMATCH."),
    ],
)
def test_status_names_the_party_and_its_health_problem(party, health, expected):
    (problem,) = compute_status(build_snapshot_with_heartbeat(party, health=health)).problems
    assert expected in problem


def test_outdated_health_reports_are_ignored():
    (problem,) = compute_status(
        build_snapshot_with_heartbeat(DMV, age=60, health={"disk_errno": errno.ENOSPC})
    ).problems
    assert "The node of dmv is offline" in problem
    unreachable = build_snapshot_with_heartbeat(DMV, health={"matcher_unreachable": True})
    unreachable.heartbeat_records[MATCHER].heartbeat.is_starting = True
    assert not compute_status(unreachable).problems
    del unreachable.heartbeat_records[MATCHER]
    (problem,) = compute_status(unreachable).problems
    assert "The matcher is offline" in problem


def test_exhausted_quota_is_reported_only_to_authorized_viewers():
    quota_usage = {"dmv": 10, "bank": 9}
    (problem,) = compute_status(build_snapshot(), OPERATOR, quota_usage).problems
    assert "The quota of dmv is used up" in problem
    assert not compute_status(build_snapshot(), get_node_identity("bank"), quota_usage).problems


def test_the_status_shows_the_matchers_device_without_control_characters():
    status = compute_status(build_snapshot_with_heartbeat(MATCHER, device="cu\x1bda\n"))
    assert status_report.serialize_status(status)["matcher_device"] == "cuda"
    assert status_report.format_status_lines(status)[1].split() == ["matcher", "online", "device:", "cuda"]


def test_sanitize_report_removes_or_rejects_free_text():
    def run_sanitize(report_id="a" * 32, group_count=1, **overrides):
        groups = [{"purpose": "kyc", "reason": "TIMED_OUT", "count": 1} | overrides] * group_count
        return get_result_or_reason(
            sanitize_report, POLICY, ReportFailedChecksRequest(id=report_id, groups=groups)
        )

    assert [run_sanitize(purpose=text).groups[0].purpose for text in ("kyc", "Ruiz")] == ["kyc", "(unlisted)"]
    invalid = [{"report_id": "Ruiz"}, {"reason": "Ruiz"}, {"operation": 99}, {"group_count": 101}]
    assert {run_sanitize(**overrides) for overrides in invalid} == {Reason.FIELD_INVALID}
