"""The cases that the outcome "review" opens."""

import sqlite3
import threading
from functools import partial

import pytest
import structlog

from fedid import CaseKind, Person, ReconcileRow, Record
from fedid_agency.fraud.case_files import CaseFiles
from tests.support.case_workflows import call_as, kill_during_call, list_cases
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, enroll_people

REVIEW_OPTIONS = {**BIOGRAPHIC_OPTIONS, "review": True}


@pytest.fixture
def verify(simulator):
    """A Verify of the record `valid` matches ANN, and one of `lost-4711` is a review."""
    enroll_people(simulator, "dmv", **{"valid": ANN, "lost-4711": ANN})
    call_as(simulator, "dmv", "update_status", "lost-4711", status="lost_or_stolen")
    return partial(call_as, simulator, "bank", "verify", agency="dmv", **REVIEW_OPTIONS)


def test_a_review_opens_one_case_with_its_findings_and_no_personal_data(simulator, verify):
    assert not verify(ANN, id="valid").case_number and not verify(BEN, id="valid").case_number
    with simulator.create_client("bank") as bank:
        clerk = bank.acting_for("Ada Clerk", ["clerk"])
        options = {"findings": True, "case_reference": " APP-1 ", "idempotency_key": "k", **REVIEW_OPTIONS}
        results = [client.verify(ANN, agency="dmv", id="lost-4711", **options) for client in (clerk, bank)]
    assert [(result.outcome, result.case_number) for result in results] == [("review", 1)] * 2
    (case,) = list_cases(simulator, "bank")
    assert not any(
        text.encode() in case.SerializeToString() for text in ("4711", ANN.name, ANN.date_of_birth)
    )
    closed = simulator.run_cli(
        "cases", "close", 1, "--decision", "cleared", "--by", "Vega", "--json", as_party="bank"
    ).json
    assert [closed[name] for name in ("kind", "case_reference", "actor", "receipt_id", "closed_by")] == [
        "review",
        "APP-1",
        "Ada Clerk",
        results[0].receipt_id,
        "Vega",
    ]
    assert closed["findings"] == results[0].findings and results[0].record_status == "lost_or_stolen"
    assert verify(ANN, id="lost-4711", **options).case_number == 1 and list_cases(simulator, "bank")[0].closed
    assert not list_cases(simulator, "dmv")


def test_a_retry_opens_the_case_that_a_kill_prevented(simulator, verify):
    check = partial(verify, ANN, id="lost-4711", idempotency_key="k")
    kill_during_call(simulator, "bank", "Decide", True, check)
    assert check().case_number == 1 and len(list_cases(simulator, "bank")) == 1


def test_reconcile_opens_a_case_with_the_reference_of_each_review(simulator, verify):
    people = [("valid", ANN), ("lost-4711", ANN), ("valid", Person()), ("lost-4711", BEN), ("lost-4711", ANN)]
    rows = [
        ReconcileRow(Record(id=record_id, person=person), case_reference=f"row {index}")
        for index, (record_id, person) in enumerate(people)
    ]
    with simulator.create_client("bank") as bank:
        results = list(bank.reconcile(rows, verify_at="dmv", **REVIEW_OPTIONS))
    assert [None if row.error else row.result.case_number for row in results] == [0, 1, None, 0, 2]
    assert [(case.kind, case.check.case_reference) for case in list_cases(simulator, "bank")] == [
        (CaseKind.CASE_KIND_REVIEW, "row 1"),
        (CaseKind.CASE_KIND_REVIEW, "row 4"),
    ]


def test_every_outcome_makes_the_same_write_and_the_same_log_events(simulator, verify):
    database_path = simulator.directory / "bank/data/cases.sqlite"

    def observe_check(person, record_id):
        database = sqlite3.connect(database_path)
        versions = [database.execute("PRAGMA data_version").fetchone()]
        with structlog.testing.capture_logs() as events:
            outcome = verify(person, id=record_id).outcome
        versions.append(database.execute("PRAGMA data_version").fetchone())
        database.close()
        return outcome, (versions[0] != versions[1], events)

    traces = dict(observe_check(*check) for check in ((ANN, "valid"), (ANN, "lost-4711"), (BEN, "valid")))
    assert traces["review"] == traces["match"] == traces["no_match"] and traces["match"][0]


def test_a_full_disk_fails_every_outcome_alike_and_loses_no_case(simulator, verify, monkeypatch):
    def raise_disk_full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(CaseFiles, "write_records", raise_disk_full)
        for record_id in ("valid", "lost-4711"):
            with pytest.raises(sqlite3.OperationalError):
                verify(ANN, id=record_id, idempotency_key=record_id)
    assert not list_cases(simulator, "bank")
    assert verify(ANN, id="lost-4711", idempotency_key="lost-4711").case_number == 1


def test_reviews_and_lists_do_not_wait_for_a_gallery_write(simulator, verify):
    is_writing, may_finish = threading.Event(), threading.Event()

    def delay_commit(invoke):
        is_writing.set()
        assert may_finish.wait(120)
        return invoke()

    simulator.network.hooks["CommitGallery"] = delay_commit
    writer = threading.Thread(target=partial(enroll_people, simulator, "bank", b=BEN))
    writer.start()
    try:
        assert is_writing.wait(120)
        assert verify(ANN, id="lost-4711").case_number == list_cases(simulator, "bank")[0].number
        assert writer.is_alive()
    finally:
        may_finish.set()
        writer.join()
