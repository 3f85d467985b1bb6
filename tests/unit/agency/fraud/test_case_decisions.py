"""Confirming fraud: the choice of a record, the second person, the status, and reopening."""

import io
import sys
from functools import partial

import pytest

from fedid import CaseKind, Reason, Record
from fedid.v1.agency_pb2 import DocumentNumbers
from fedid_cli.demo import sample_people
from tests.support.case_workflows import call_as, kill_during_call, list_cases
from tests.support.csv_exports import write_export
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    assert_raises_reason,
    delete_records,
    enroll_people,
)

CONFIRM_B = {"decision": "confirmed", "fraudulent_ids": ["B"]}


@pytest.fixture
def federation(simulator):
    """Case 1 is about the DMV's records `a` and `b`."""
    enroll_people(simulator, "dmv", a=ANN, b=ANN)
    assert simulator.run_cli("duplicates", "--json", as_party="dmv").json["pairs"]
    return simulator


def get_statuses(federation, record_ids="ab"):
    verify = partial(
        call_as, federation, "bank", "verify", ANN, agency="dmv", findings=True, **BIOGRAPHIC_OPTIONS
    )
    return [verify(id=record_id).record_status for record_id in record_ids]


def test_a_confirmation_by_staff_needs_a_second_person_who_names_the_same_records(federation):
    with federation.create_client("dmv") as dmv:
        vega, same_vega, okoye = (
            dmv.acting_for(name, ["investigator"]) for name in ("R. Vega", "r.  VEGA", "M. Okoye")
        )
        for client in (same_vega, vega):
            case = client.close_case(1, **CONFIRM_B, note="Seen", by="The Commissioner")
            assert not case.closed and case.fraudulent_ids == ["b"]
        assert case.confirmation_requested_by == "R. Vega"
        with assert_raises_reason(Reason.FIELD_MISSING):
            okoye.close_case(1, decision="confirmed")
        case = okoye.close_case(1, decision="confirmed", fraudulent_ids=["a"])
        assert (case.closed, case.confirmation_requested_by) == (False, "M. Okoye")
        assert not okoye.close_case(1, **CONFIRM_B, note="Seen").closed
        assert get_statuses(federation) == ["valid", "valid"]

        case = vega.close_case(1, **CONFIRM_B, note="Agreed", by="The Commissioner")
        assert (case.closed_by, case.confirmation_requested_by, case.note) == (
            "R. Vega",
            "M. Okoye",
            "Seen\nAgreed",
        )
        assert vega.close_case(1, **CONFIRM_B, note="Agreed") == case
        with assert_raises_reason(Reason.FIELD_INVALID):
            vega.close_case(1, decision="confirmed", fraudulent_ids=["a"], note="Agreed")
        assert get_statuses(federation) == ["valid", "fraud"]

        assert not vega.reopen_case(1).closed and not vega.close_case(1, **CONFIRM_B).closed
        case = okoye.close_case(1, decision="cleared")
        assert case.closed and not case.fraudulent_ids and not case.confirmation_requested_by
        assert get_statuses(federation) == ["valid", "valid"]


def test_a_confirmed_alias_needs_a_choice_of_record(simulator, monkeypatch):
    alias = sample_people.build_person(
        7, photo_kind=sample_people.STANDING_PHOTO, name="Victor Hale", date_of_birth="1979-05-02"
    )
    enroll_people(simulator, "dmv", alias=alias, own=sample_people.build_record(7).person)
    simulator.run_cli("duplicates", as_party="dmv")
    close = partial(simulator.run_cli, "cases", "close", 1, "--json", "--decision", as_party="dmv")
    refusal = close("confirmed")
    assert refusal.exit_code == 2 and "--fraudulent ID" in refusal.stdout + refusal.stderr
    for arguments in (
        ("confirmed", "--fraudulent", "other"),
        ("confirmed", "--fraudulent", "alias", "--no-fraudulent-record"),
        ("cleared", "--fraudulent", "alias"),
    ):
        assert close(*arguments).exit_code == 2
    assert "fraudulent_ids" not in close("confirmed", "--no-fraudulent-record").json

    simulator.run_cli("cases", "reopen", 1, as_party="dmv")
    terminal = io.StringIO("y\nn\n")
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)
    assert "Give the record 'alias'" in close("confirmed").stderr
    assert list_cases(simulator, "dmv")[0].fraudulent_ids == ["alias"]


def test_a_sync_neither_clears_nor_deletes_a_fraudulent_record(federation, tmp_path):
    call_as(federation, "dmv", "close_case", 1, **CONFIRM_B, by="Vega")
    call_as(federation, "dmv", "update_status", "b", status="valid")
    delete_records(federation, "dmv", "a")
    for people in ({"b": ANN, "c": BEN}, {"c": BEN}):
        federation.run_cli("enroll", write_export(tmp_path, people), "--sync", as_party="dmv")
        assert federation.list_record_ids("dmv") == {"b", "c"} and get_statuses(federation, "b") == ["fraud"]

    shown = federation.run_cli("cases", "show", 1, "--json", as_party="dmv").json
    assert shown == {"number": 1, "state": "closed", "fraudulent_ids": ["b"]}
    assert not call_as(federation, "dmv", "reopen_case", 1).fraudulent_ids
    assert get_statuses(federation, "b") == ["valid"]


def test_a_deleted_id_returns_without_its_fraud_status(federation):
    call_as(federation, "dmv", "close_case", 1, **CONFIRM_B, by="Vega")
    delete_records(federation, "dmv", "b")
    enroll_people(federation, "dmv", b=ANN)
    federation.advance_clock(2)
    assert get_statuses(federation) == ["valid", "valid"]
    with assert_raises_reason(Reason.FIELD_INVALID):
        call_as(federation, "dmv", "reopen_case", 1)


def test_a_record_keeps_its_fraud_status_while_any_case_confirms_it(federation):
    enroll_people(federation, "dmv", c=ANN)
    federation.run_cli("duplicates", as_party="dmv")
    numbers = [case.number for case in list_cases(federation, "dmv", query="b")]
    for number in numbers:
        call_as(federation, "dmv", "close_case", number, **CONFIRM_B, by="Vega")
    for number, expected_status in zip(numbers, ("fraud", "valid"), strict=True):
        call_as(federation, "dmv", "reopen_case", number)
        assert get_statuses(federation, "b") == [expected_status]


@pytest.mark.parametrize("party", ["dmv", "authority", "matcher"])
def test_a_kill_between_the_decision_and_the_status_loses_neither(federation, party):
    close = partial(call_as, federation, "dmv", "close_case", 1, **CONFIRM_B, by="Vega")
    reopen = partial(call_as, federation, "dmv", "reopen_case", 1)
    for method, is_delivered in (
        ("PutStatusTable", False),
        ("CommitGallery", False),
        ("CommitGallery", True),
    ):
        for operation, expected in ((close, (True, "fraud")), (reopen, (False, "valid"))):
            kill_during_call(federation, party, method, is_delivered, operation)
            assert (list_cases(federation, "dmv")[0].closed, *get_statuses(federation, "b")) == expected


@pytest.mark.parametrize("is_delivered", [False, True])
def test_a_shared_number_has_one_case_despite_a_kill_at_the_commit(simulator, is_delivered):
    def enroll_claimant(record_id, person):
        record = Record(id=record_id, person=person, document_numbers=DocumentNumbers(numbers=["S874-57"]))
        with simulator.create_client("dmv") as dmv:
            assert not any(response.HasField("error") for response in dmv.bulk_enroll([record]))

    enroll_claimant("a", ANN)
    kill_during_call(simulator, "dmv", "CommitGallery", is_delivered, partial(enroll_claimant, "b", BEN))
    if not is_delivered:
        enroll_claimant("b", BEN)
    (case,) = (case for case in list_cases(simulator, "dmv") if not case.closed)
    assert (case.kind, case.ids) == (CaseKind.CASE_KIND_SHARED_DOCUMENT_NUMBER, ["a", "b"])
    call_as(simulator, "dmv", "close_case", case.number, decision="cleared", by="Vega")
    enroll_claimant("b", ANN)
    assert all(case.closed for case in list_cases(simulator, "dmv"))
