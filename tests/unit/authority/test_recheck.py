"""The authority's side of rechecks and of Verifies by number: grants, quotas, tickets, audit and usage."""

import json

import pytest

from fedid import Reason
from fedid.v1.authority_pb2 import AuthorizeRecheckRequest, DecideRecheckRequest
from fedid.v1.common_pb2 import OPERATION_RECHECK, Receipt, Signed
from fedid.v1.federation_pb2 import RecheckResult, RecheckTicket
from fedid_authority.rechecks import RecheckHandler
from fedid_core import limits, signing
from fedid_core.status.entries import StatusEntry, encrypt_entries
from fedid_core.status.envelopes import EnvelopeItem, seal_envelope
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people


@pytest.fixture
def bank(simulator):
    enroll_people(simulator, "dmv", ann=ANN)
    with simulator.create_client("bank") as client:
        yield client


def verify_at_dmv(client, person=ANN, **options):
    return client.verify(person, agency="dmv", **BIOGRAPHIC_OPTIONS, **options or {"id": "ann"})


def recheck_receipts(client, *receipts, purpose="kyc"):
    return [
        item.error.reason if item.error else item.record_status
        for item in client.recheck(receipts, purpose=purpose)
    ]


def edit_policy(simulator, old, new):
    policy = simulator.policy_path.read_text()
    assert old in policy
    simulator.policy_path.write_text(policy.replace(old, new))


def read_audit_entries(simulator, event):
    lines = (simulator.directory / "authority/data/audit.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def test_only_the_callers_own_matching_verify_is_rechecked(simulator, bank):
    match = verify_at_dmv(bank)
    with simulator.create_client("passport") as passport:
        other_agencys = verify_at_dmv(passport)
    format_3_receipt = Receipt.FromString(match.receipt.payload)
    format_3_receipt.format, format_3_receipt.recheck_token = 3, b""
    refused_receipts = [
        verify_at_dmv(bank, BEN),
        verify_at_dmv(bank, BEN, id="ann", findings=True),
        bank.search(ANN, agencies=["dmv"], **BIOGRAPHIC_OPTIONS),
        other_agencys,
        signing.sign_message(simulator.authority.signing_key, format_3_receipt),
    ]
    modified = Signed(payload=format_3_receipt.SerializeToString(), signature=match.receipt.signature)
    assert recheck_receipts(bank, *refused_receipts, match, modified, match) == [
        *[Reason.RECEIPT_NOT_RECHECKABLE] * 5,
        "valid",
        Reason.SIGNATURE_INVALID,
        "valid",
    ]


def test_a_recheck_needs_a_grant_for_its_purpose_agency_mode_and_consent(simulator, bank):
    with_consent, without_consent = (
        verify_at_dmv(bank, id="ann", consent_reference="form-1"),
        verify_at_dmv(bank),
    )
    with assert_raises_reason(Reason.POLICY_DENIED):
        recheck_receipts(bank, with_consent, purpose="marketing")
    edit_policy(simulator, "consent_required = false", "consent_required = true")
    assert recheck_receipts(bank, with_consent, without_consent) == ["valid", Reason.CONSENT_REQUIRED]
    edit_policy(simulator, ', "biographic"', "")
    assert recheck_receipts(bank, with_consent) == [Reason.POLICY_DENIED]
    edit_policy(simulator, ', "recheck"', "")
    with assert_raises_reason(Reason.POLICY_DENIED):
        recheck_receipts(bank, with_consent)
    assert [
        (entry["reason"], entry["purpose"], entry["targets"])
        for entry in read_audit_entries(simulator, "refused")
    ] == [
        ("POLICY_DENIED", "(unlisted)", []),
        ("CONSENT_REQUIRED", "kyc", ["dmv"]),
        ("POLICY_DENIED", "kyc", ["dmv"]),
        ("POLICY_DENIED", "kyc", []),
    ]


def test_the_quota_and_the_audit_log_count_receipts_whatever_their_answer(simulator, bank):
    edit_policy(simulator, "rechecks = 1000000", "rechecks = 5")
    match, no_match = verify_at_dmv(bank), verify_at_dmv(bank, BEN)
    for receipt in (match, no_match):
        recheck_receipts(bank, receipt, receipt)
    first, second = (
        {
            key: value
            for key, value in entry.items()
            if key not in ("id", "number", "time", "previous", "signature")
        }
        for entry in read_audit_entries(simulator, "check")[-2:]
    )
    assert first == second and (first["operation"], first["count"], first["targets"]) == (
        "recheck",
        2,
        ["dmv"],
    )
    simulator.kill_parties("authority")
    simulator.restart_stopped_parties()
    with assert_raises_reason(Reason.QUOTA_EXCEEDED):
        recheck_receipts(bank, match, match)
    assert recheck_receipts(bank, match) == ["valid"] and verify_at_dmv(bank).match
    rows = simulator.run_cli("usage", "--json", as_party="operator").json["usage"]
    assert [(row["operation"], row["checks"], row["refusals"]) for row in rows] == [
        ("recheck", 5, 1),
        ("verify", 3, 0),
    ]
    with simulator.create_client("dmv") as dmv:
        assert [(check.caller, check.operation) for check in dmv.list_checks(operation="recheck")] == [
            ("bank", OPERATION_RECHECK)
        ] * 3


def test_a_ticket_is_decided_for_one_result_by_its_caller_before_it_expires(simulator, bank):
    handler, status_key = RecheckHandler(simulator.authority), simulator.authority.status_keys.public_key
    request = AuthorizeRecheckRequest(purpose="kyc", receipts=[verify_at_dmv(bank).receipt])
    signed_ticket, other_ticket = (handler.authorize_recheck("bank", request).ticket for _ in range(2))
    ticket = RecheckTicket.FromString(signed_ticket.payload)

    def build_decision_request(signing_key=simulator.matcher._signing_key, **overrides):
        item = EnvelopeItem(ticket.items[0].handle, *encrypt_entries(status_key, [StatusEntry()]))
        fields = {
            "ticket_digest": signing.compute_digest(signed_ticket.payload),
            "gallery_versions": ticket.gallery_versions,
            "envelope": seal_envelope(status_key, ticket.id, [item]),
        }
        result = signing.sign_message(signing_key, RecheckResult(**fields | overrides))
        return DecideRecheckRequest(ticket=signed_ticket, result=result)

    def assert_refused(reason, decision_request, caller="bank"):
        with assert_raises_reason(reason):
            handler.decide_recheck(caller, decision_request)

    first_request = build_decision_request()
    assert_refused(Reason.TICKET_INVALID, first_request, caller="passport")
    assert_refused(
        Reason.TICKET_INVALID, DecideRecheckRequest(ticket=other_ticket, result=first_request.result)
    )
    assert_refused(Reason.SIGNATURE_INVALID, build_decision_request(simulator.authority.signing_key))
    assert_refused(Reason.GALLERY_STALE, build_decision_request(gallery_versions={"dmv": 0}))
    assert handler.decide_recheck("bank", first_request) == handler.decide_recheck("bank", first_request)
    assert [entry["id"] for entry in read_audit_entries(simulator, "check")].count(ticket.id) == 1
    assert_refused(Reason.TICKET_INVALID, build_decision_request())
    assert simulator.authority.recheck_ledger.count_recent_receipts("bank") == 2
    simulator.clock.now += limits.TICKET_TTL_SECONDS + 1
    assert_refused(Reason.TICKET_INVALID, first_request)
    assert simulator.authority.recheck_ledger.count_recent_receipts("bank") == 1
    with assert_raises_reason(Reason.LIMIT_EXCEEDED):
        handler.authorize_recheck("bank", AuthorizeRecheckRequest(receipts=[Signed()] * 1001))


def test_numbers_share_their_records_quota_and_history(simulator, bank):
    edit_policy(simulator, "verifies_of_one_record = 100", "verifies_of_one_record = 3")
    edit_policy(simulator, "record_history = []", 'record_history = ["dmv"]')
    targets = [{"document_number": "S874-57-446"}, {"id": "ann"}, {"document_number": "P1"}]
    with simulator.create_client("dmv") as dmv:
        dmv.update_status("ann", document_numbers=["s87457446", "P1"])
        results = [verify_at_dmv(bank, **target) for target in targets]
        assert all(result.match for result in results)
        assert [check.receipt_id for check in dmv.list_checks(id="ann")] == [
            result.receipt_id for result in results
        ]
    assert not any(verify_at_dmv(bank, document_number="unknown").match for _ in range(3))
    messages = set()
    for target in (*targets, {"document_number": "unknown"}):
        with assert_raises_reason(Reason.QUOTA_EXCEEDED) as raised:
            verify_at_dmv(bank, **target)
        messages.add(raised.value.message)
    assert len(messages) == 1 and len(read_audit_entries(simulator, "refused")) == 4
    assert recheck_receipts(bank, results[0]) == ["valid"]
