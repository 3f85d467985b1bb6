"""Statuses on real ciphertexts: each row of a batch gets its own, and no telemetry shows one."""

from functools import partial

import pytest

from fedid import Reason, ReconcileRow
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, CAI
from tests.support.record_statuses import build_record, enroll_records, recheck_results, verify_person
from tests.system.security.test_telemetry_privacy import TelemetryRecorder

pytestmark = pytest.mark.slow


def test_each_row_of_a_batch_gets_its_own_records_status_and_quota(federation):
    enroll_records(
        federation,
        build_record("batch-a", ANN, numbers=["A1"]),
        build_record("batch-b", BEN, "deceased", numbers=["B1"]),
        build_record("batch-c", CAI, expires="2020-01-01", numbers=["C1", "C2", "C3"]),
    )
    policy = federation.policy_path.read_text()
    federation.policy_path.write_text(policy.replace("of_one_record = 100", "of_one_record = 2"))
    rows = [
        ReconcileRow(build_record(record_id, person), document_number=number)
        for record_id, person, number in [
            ("batch-a", ANN, ""),
            ("row", BEN, "b-1"),
            ("row", ANN, "b-1"),
            ("row", ANN, "batch-a"),
            *(("row", CAI, number) for number in ("C1", "C2", "C3")),
        ]
    ]
    with federation.create_client("bank") as bank:
        *answered, over_quota = bank.reconcile(rows, verify_at="dmv", findings=True, **BIOGRAPHIC_OPTIONS)
    results = [row.result for row in answered]
    assert [(result.match, result.record_status) for result in results] == [
        (True, "valid"),
        (False, "deceased"),
        (False, "withheld"),
        (False, "withheld"),
        (False, "expired"),
        (False, "expired"),
    ]
    assert over_quota.error.reason is Reason.QUOTA_EXCEEDED
    assert recheck_results(federation, *results[:2], results[4]) == ["valid", "deceased", "expired"]


def test_a_valid_and_a_deceased_record_produce_the_same_telemetry(federation):
    enroll_records(federation, build_record("valid", ANN), build_record("deceased", ANN, "deceased"))
    recorder, results = TelemetryRecorder(federation), {}

    def verify_and_recheck(status):
        results[status] = verify_person(federation, ANN, document_number=status)
        assert recheck_results(federation, results[status]) == [results[status].record_status] == [status]
        return results[status]

    # The first check also fetches the thresholds and the lookup key.
    _, (is_deceased_match, deceased_telemetry), (is_valid_match, valid_telemetry) = (
        recorder.record_check(partial(verify_and_recheck, status))
        for status in ("valid", "deceased", "valid")
    )
    assert (is_valid_match, is_deceased_match) == (True, False)
    assert valid_telemetry == deceased_telemetry
    assert any('"operation": "recheck"' in key[1] for key in valid_telemetry)
