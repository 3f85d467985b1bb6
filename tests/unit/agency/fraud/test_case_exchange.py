"""Leads, disputes and replies between two agencies."""

import json
from functools import partial

import pytest

from fedid import CaseKind, Reason
from fedid.v1.common_pb2 import CASE_REPLY_FRAUD_CONFIRMED, CASE_REPLY_NO_FRAUD_FOUND
from tests.support.case_workflows import LEAD_OPTIONS, call_as, grant_leads, kill_during_call, list_cases
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    assert_raises_reason,
    delete_records,
    enroll_people,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def federation(simulator):
    grant_leads(simulator)
    enroll_people(simulator, "dmv", a=ANN)
    return simulator


def restart_party(federation, party):
    federation.kill_parties(party)
    federation.restart_stopped_parties()


@pytest.mark.parametrize("is_delivered", [False, True])
@pytest.mark.parametrize("party", ["bank", "dmv", "authority", "matcher"])
def test_a_lead_and_its_reply_arrive_once_despite_a_kill_at_each_step(federation, party, is_delivered):
    identify = partial(call_as, federation, "bank", "identify", ANN, **LEAD_OPTIONS, case_reference="A-7")
    for method in ("Authorize", "Match", "Decide", "Identify"):
        kill_during_call(federation, party, method, is_delivered, partial(identify, idempotency_key=method))
        result = identify(idempotency_key=method)
        if is_delivered:  # The owner stores the lead, and has not acknowledged it at the kill.
            list_cases(federation, "dmv")
        restart_party(federation, party)
        (lead,) = list_cases(federation, "dmv", query=result.receipt_id)
        (sent_lead,) = list_cases(federation, "bank", query=result.receipt_id)
        assert (lead.kind, lead.ids) == (CaseKind.CASE_KIND_LEAD, ["a"])
        assert (sent_lead.kind, sent_lead.number) == (CaseKind.CASE_KIND_LEAD_SENT, result.case_number)

    for lead, method in zip(list_cases(federation, "dmv"), ("RelayCaseMessage", "ReplyToCase"), strict=False):
        call_as(federation, "dmv", "close_case", lead.number, decision="cleared", by="Vega")
        reply = partial(call_as, federation, "dmv", "reply_to_case", lead.number, reply="no_fraud_found")
        kill_during_call(federation, party, method, is_delivered, reply)
        assert reply().sent_reply == CASE_REPLY_NO_FRAUD_FOUND
        if is_delivered:
            list_cases(federation, "bank")
        restart_party(federation, party)

    sent_leads = list_cases(federation, "bank")
    assert [[(reply.agency, reply.reply) for reply in case.replies] for case in sent_leads] == [
        *[[("dmv", CASE_REPLY_NO_FRAUD_FOUND)]] * 2,
        *[[]] * 2,
    ]
    assert {case.check.case_reference for case in sent_leads} == {"A-7"}
    assert len(list_cases(federation, "dmv")) == 4


def test_a_reply_opens_the_case_of_a_caller_that_was_killed_and_did_not_retry(federation):
    identify = partial(call_as, federation, "bank", "identify", ANN, **LEAD_OPTIONS, idempotency_key="k")
    kill_during_call(federation, "bank", "Decide", True, identify)
    assert not list_cases(federation, "bank")
    (lead,) = list_cases(federation, "dmv")
    call_as(federation, "dmv", "reply_to_case", lead.number, reply="undetermined")
    (case,) = list_cases(federation, "bank")
    assert (case.kind, case.check.receipt_id) == (CaseKind.CASE_KIND_LEAD_SENT, lead.lead.receipt_id)
    assert (case.check.purpose, case.check.agencies, len(case.replies)) == ("fraud", ["dmv"], 1)
    assert identify(case_reference="A-7").case_number == case.number
    assert list_cases(federation, "bank", query="a-7")[0].replies == case.replies


def test_an_identify_without_a_match_opens_no_case(federation):
    assert not call_as(federation, "bank", "identify", BEN, **LEAD_OPTIONS).case_number
    assert not list_cases(federation, "bank") and not list_cases(federation, "dmv")


def test_a_reply_must_agree_with_the_decision_and_can_be_corrected(federation):
    call_as(federation, "bank", "identify", ANN, **LEAD_OPTIONS)
    with federation.create_client("dmv") as dmv:
        with assert_raises_reason(Reason.FIELD_INVALID):
            dmv.reply_to_case(1, reply="fraud_confirmed")
        dmv.close_case(1, decision="confirmed", by="Vega", fraudulent_ids=["a"])
        with assert_raises_reason(Reason.FIELD_INVALID):
            dmv.reply_to_case(1, reply="no_fraud_found")
        dmv.reply_to_case(1, reply="fraud_confirmed")
        federation.advance_clock(3)
        dmv.reopen_case(1)
        dmv.reply_to_case(1, reply="no_fraud_found")
    (case,) = list_cases(federation, "bank")
    assert [reply.reply for reply in case.replies] == [CASE_REPLY_FRAUD_CONFIRMED, CASE_REPLY_NO_FRAUD_FOUND]
    with assert_raises_reason(Reason.FIELD_INVALID):
        call_as(federation, "bank", "reply_to_case", case.number, reply="undetermined")


def test_a_dispute_reaches_the_owner_and_its_signed_reply_returns(federation, tmp_path):
    def run_cases(agency, *arguments):
        return federation.run_cli("cases", *arguments, "--json", as_party=agency)

    verify = partial(call_as, federation, "bank", "verify", BEN, agency="dmv", **BIOGRAPHIC_OPTIONS)
    receipt_id = verify(id="A").receipt_id
    dispute = partial(call_as, federation, "bank", "dispute_check", receipt_id, case_reference="C-1")
    kill_during_call(federation, "bank", "RelayCaseMessage", True, dispute)
    sent = run_cases("bank", "dispute", f" {receipt_id.upper()}", "--case-reference", "C-1").json
    assert (sent["kind"], sent["agencies"], sent["case_reference"]) == ("dispute_sent", ["dmv"], "C-1")
    assert dispute().number == sent["number"]
    assert run_cases("passport", "dispute", receipt_id).exit_code == 2
    assert run_cases("bank", "dispute", "0" * 32).exit_code == 2

    (received,) = run_cases("dmv", "list").json["cases"]
    assert [received[name] for name in ("kind", "ids", "caller", "receipt_id")] == [
        "dispute",
        ["a"],
        "bank",
        receipt_id,
    ]
    assert run_cases("dmv", "reply", received["number"], "Call me").exit_code == 2
    run_cases("dmv", "reply", received["number"], "record-corrected")
    delete_records(federation, "dmv", "a")
    shown = run_cases("bank", "show", sent["number"])
    assert [(reply["agency"], reply["reply"]) for reply in shown.json["replies"]] == [
        ("dmv", "record_corrected")
    ]
    assert "dmv replied record_corrected" in federation.run_cli("cases", "list", as_party="bank").stdout
    (tmp_path / "reply.json").write_text(json.dumps(shown.json["replies"][0]["statement"]))
    verification = federation.run_cli(
        "receipt", "verify", tmp_path / "reply.json", "--key", federation.directory / "authority.pub"
    )
    assert verification.exit_code == 0 and "record_corrected" in verification.stdout

    call_as(federation, "bank", "dispute_check", verify(id="unknown").receipt_id)
    assert [case["ids"] for case in run_cases("dmv", "list").json["cases"]] == [[]]


def test_a_dispute_without_a_grant_opens_no_case(federation):
    result = call_as(federation, "bank", "verify", ANN, agency="dmv", id="a", **BIOGRAPHIC_OPTIONS)
    policy = federation.policy_path.read_text()
    federation.policy_path.write_text(policy.replace("case_messages = true", "case_messages = false"))
    with assert_raises_reason(Reason.POLICY_DENIED):
        call_as(federation, "bank", "dispute_check", result.receipt_id)
    assert not list_cases(federation, "bank") and not list_cases(federation, "dmv")
