from datetime import date
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from fedid import Reason, Result
from fedid.v1.common_pb2 import (
    MODE_ALIAS,
    OPERATION_IDENTIFY,
    RECORD_STATUS_DECEASED,
    Receipt,
    RecordStatus,
    Reference,
)
from fedid.v1.federation_pb2 import MatchResult
from fedid_authority.trust.authorize import authorize_check
from fedid_authority.trust.decide import VerifyInputs, authenticate_result, decide_check
from fedid_authority.trust.ledger_entry import BATCH_INCONCLUSIVE, LedgerEntry, QuotaUsage
from fedid_authority.trust.record_status import apply_record_status, shows_same_person
from fedid_core import limits, signing
from fedid_core.comparator import PER_RECORD_COMPARATOR, SEARCH_COMPARATOR
from fedid_core.slot_layout import LANE_COUNT, SEARCH_BATCH_SIZE, SLOT_COUNT
from fedid_core.status.entries import ABSENT_ENTRY, StatusEntry, encrypt_entries
from fedid_core.status.envelopes import EnvelopeItem, seal_envelope
from tests.support.authority_snapshots import (
    AUTHORITY_KEY,
    MATCHER_KEY,
    NOW,
    STATUS_KEYS,
    STRICTER_RULES,
    build_search_request,
    build_snapshot,
    build_verify_request,
    get_result_or_reason,
)

RECORD_HANDLE, VALID_ENTRY = b"r" * 32, StatusEntry()
UNDECIDED_ENTRY = LedgerEntry("id", b"")
MATCH, NONMATCH, NOISE = (
    np.full(SLOT_COUNT, SEARCH_COMPARATOR.match_value, complex),
    np.full(SLOT_COUNT, SEARCH_COMPARATOR.nonmatch_value, complex),
    np.full(SLOT_COUNT, 9j),
)
sign_receipt = partial(signing.sign_message, AUTHORITY_KEY)


def issue_ticket(request):
    return authorize_check(build_snapshot(), "bank", request, "id", None, QuotaUsage())


def build_result(**overrides):
    return MatchResult(
        **{"ciphertext_digest": b"digest", "gallery_versions": {"dmv": 5}, "compared": 20} | overrides
    )


def build_record_slots(*match_indices):
    return np.where(
        np.isin(np.arange(SLOT_COUNT), match_indices),
        PER_RECORD_COMPARATOR.match_value,
        PER_RECORD_COMPARATOR.nonmatch_value,
    ).astype(complex)


def build_envelope_item(status_entry):
    return EnvelopeItem(RECORD_HANDLE, *encrypt_entries(STATUS_KEYS.public_key, [status_entry]))


def run_decide(
    request,
    decrypted,
    snapshot=None,
    entry=UNDECIDED_ENTRY,
    status_entry=VALID_ENTRY,
    verify_count=0,
    **result_fields,
):
    """Return the result, or the error's reason. If `decrypted` is None, decrypting fails the test."""
    decrypt = pytest.fail if decrypted is None else decrypted.copy
    envelope = seal_envelope(STATUS_KEYS.public_key, "id", [build_envelope_item(status_entry)])
    result_fields = {
        "ticket_digests": [b"other", b"own"],
        "status_envelopes": [b"", envelope],
    } | result_fields

    def decide_and_parse():
        decision = decide_check(
            snapshot or build_snapshot(),
            issue_ticket(request),
            build_result(**result_fields),
            b"digest",
            entry,
            decrypt,
            sign_receipt,
            VerifyInputs(STATUS_KEYS, 1, {RECORD_HANDLE: verify_count}.get),
        )
        return Result.from_receipt(getattr(decision, "entry", decision).get_receipt_or_raise())

    return get_result_or_reason(decide_and_parse)


@pytest.mark.parametrize(
    ("caller", "ticket_key", "result_key", "is_for_other_ticket", "reason"),
    [
        ("bank", AUTHORITY_KEY, MATCHER_KEY, False, None),
        ("dmv", AUTHORITY_KEY, MATCHER_KEY, False, Reason.TICKET_INVALID),
        ("bank", MATCHER_KEY, MATCHER_KEY, False, Reason.SIGNATURE_INVALID),
        ("bank", AUTHORITY_KEY, AUTHORITY_KEY, False, Reason.SIGNATURE_INVALID),
        ("bank", AUTHORITY_KEY, MATCHER_KEY, True, Reason.TICKET_INVALID),
    ],
)
def test_only_the_callers_signed_ticket_and_its_result_are_accepted(
    caller, ticket_key, result_key, is_for_other_ticket, reason
):
    ticket = issue_ticket(build_search_request(seat=0))
    result_ticket = issue_ticket(build_search_request(seat=1)) if is_for_other_ticket else ticket
    result = build_result(ticket_digests=[signing.compute_digest(result_ticket.SerializeToString())])
    signed = signing.sign_message(ticket_key, ticket), signing.sign_message(result_key, result)
    actual = get_result_or_reason(
        authenticate_result, build_snapshot(), signing.get_public_key_bytes(AUTHORITY_KEY), caller, *signed
    )
    assert actual == (reason or (ticket, result))


REFUSAL_CASES = {
    "other ciphertexts": (Reason.TICKET_INVALID, {"ciphertext_digest": b"other"}),
    "expired": (Reason.TICKET_INVALID, {"snapshot": build_snapshot(now=NOW + limits.TICKET_TTL_SECONDS + 1)}),
    "not in the ledger": (Reason.TICKET_INVALID, {"entry": None}),
    "already inconclusive": (Reason.INCONCLUSIVE, {"entry": LedgerEntry("id", b"", None, "INCONCLUSIVE")}),
    "incomplete under 0.1": (
        Reason.SEARCH_INCOMPLETE,
        {"entry": LedgerEntry("id", b"", None, "SEARCH_INCOMPLETE")},
    ),
    "agency revoked": (Reason.AGENCY_REVOKED, {"snapshot": build_snapshot(state={"revoked": ["dmv"]})}),
    "the key was retired": (Reason.EPOCH_CHANGED, {"snapshot": build_snapshot(epochs=[])}),
    "the thresholds changed": (Reason.EPOCH_CHANGED, {"snapshot": build_snapshot(rules=STRICTER_RULES)}),
    "an older gallery": (Reason.GALLERY_STALE, {"gallery_versions": {"dmv": 4}}),
    "a gallery left out": (Reason.GALLERY_STALE, {"gallery_versions": {}}),
    "grown past its thresholds": (Reason.GALLERY_STALE, {"compared": 101}),
    "grown past all thresholds": (Reason.GALLERY_TOO_LARGE, {"compared": 1001}),
}


@pytest.mark.parametrize(("reason", "overrides"), REFUSAL_CASES.values(), ids=REFUSAL_CASES)
def test_refusals_decrypt_nothing(reason, overrides):
    assert run_decide(build_search_request(), None, **overrides) is reason


def test_a_used_ticket_gets_its_first_receipt_even_once_expired():
    first = run_decide(
        build_search_request(), [MATCH, MATCH], snapshot=build_snapshot(now=NOW + limits.TICKET_TTL_SECONDS)
    )
    used_entry = LedgerEntry("id", b"", first.receipt.SerializeToString())
    assert (
        run_decide(
            build_search_request(),
            None,
            snapshot=build_snapshot(now=2 * NOW, rules=STRICTER_RULES),
            entry=used_entry,
        )
        == first
    )


@pytest.mark.parametrize(
    ("review", "decrypted", "outcome"),
    [
        (False, [MATCH, MATCH], "match"),
        (False, [MATCH, NOISE], "match"),
        (False, [NONMATCH, NONMATCH], "no_match"),
        (False, [NONMATCH, NOISE], Reason.INCONCLUSIVE),
        (False, [NOISE, NONMATCH], Reason.INCONCLUSIVE),
        (True, [MATCH, MATCH, MATCH, MATCH], "match"),
        (True, [NONMATCH, NONMATCH, MATCH, MATCH], "review"),
        (True, [NONMATCH, NONMATCH, NONMATCH, NONMATCH], "no_match"),
        (True, [NONMATCH, NONMATCH, NONMATCH, NOISE], Reason.INCONCLUSIVE),
    ],
)
def test_search_outcome_follows_the_decrypted_slots(review, decrypted, outcome):
    actual = run_decide(build_search_request(review=review), decrypted, partial=True)
    assert getattr(actual, "outcome", actual) == outcome


def test_batched_verify_reads_only_its_own_lanes():
    score_count = len(issue_ticket(build_verify_request()).circuit.scores)
    slots = (
        np.where(
            np.arange(SLOT_COUNT) == 3 * score_count,
            PER_RECORD_COMPARATOR.match_value,
            PER_RECORD_COMPARATOR.nonmatch_value,
        )
        + 0j
    )
    assert [
        run_decide(build_verify_request(seat=batch_index), [slots]).match for batch_index in (2, 3, 4)
    ] == [
        False,
        True,
        False,
    ]


def test_batched_search_reads_its_own_bit_and_may_retry_singly_if_inconclusive():
    slots = np.where(np.arange(SLOT_COUNT) % SEARCH_BATCH_SIZE == 3, MATCH, NONMATCH)
    assert [
        run_decide(build_search_request(seat=batch_index), [slots, slots]).match for batch_index in (2, 3)
    ] == [False, True]
    ticket = issue_ticket(build_search_request(seat=3))
    inconclusive_entry = decide_check(
        build_snapshot(),
        ticket,
        build_result(),
        b"digest",
        UNDECIDED_ENTRY,
        [slots, NOISE].copy,
        sign_receipt,
        verify_inputs=None,
    ).entry
    assert (
        inconclusive_entry.refusal == BATCH_INCONCLUSIVE
        and run_decide(build_search_request(seat=3), None, entry=inconclusive_entry) is Reason.INCONCLUSIVE
    )
    assert run_decide(build_search_request(), [MATCH, MATCH], entry=inconclusive_entry).match


def test_identify_lists_matches_and_reviews_separately():
    slots = [MatchResult.Slot(position=index, reference=Reference(token=str(index))) for index in (1, 2, 3)]
    actual = run_decide(
        build_search_request(operation=OPERATION_IDENTIFY, review=True),
        [build_record_slots(1, 9), build_record_slots(1, 3)],
        slots=slots,
    )
    assert [
        [reference.token for reference in references]
        for references in (actual.references, actual.review_references)
    ] == [["1"], ["3"]]


@pytest.mark.parametrize(
    ("request_fields", "rows", "outcome", "face", "name"),
    [
        ({"review": True, "findings": True}, [0, 1, 2, 3, 4], "match", "agrees", "agrees"),
        ({"review": True, "findings": True}, [1, 4], "review", "differs", "close"),
        ({"findings": True}, [1], "no_match", "agrees", "differs"),
        ({"findings": True, "lacking": ["name"]}, [], "no_match", "differs", "missing"),
        ({}, [1, 2, 3, 4], "no_match", None, None),
    ],
)
def test_verify_reads_one_row_per_requested_condition(request_fields, rows, outcome, face, name):
    actual = run_decide(
        build_verify_request(**request_fields), [build_record_slots(*(row * LANE_COUNT + 7 for row in rows))]
    )
    assert (actual.outcome, actual.findings.get("face"), actual.findings.get("name")) == (outcome, face, name)


TODAY = date(1970, 1, 12)
"""The UTC date of `NOW`."""


@pytest.mark.parametrize(
    ("status_entry", "expected_status"),
    [
        (VALID_ENTRY, "valid"),
        (StatusEntry(expires=TODAY), "valid"),
        (StatusEntry(expires=date(1970, 1, 11)), "expired"),
        (StatusEntry(RECORD_STATUS_DECEASED, expires=date(1970, 1, 11)), "deceased"),
        *(
            (StatusEntry(RecordStatus.Value(f"RECORD_STATUS_{name.upper()}")), name)
            for name in ("expired", "revoked", "lost_or_stolen", "fraud")
        ),
    ],
)
def test_a_matching_person_gets_a_match_only_if_the_record_is_valid(status_entry, expected_status):
    plain, with_review, with_findings = (
        run_decide(build_verify_request(**fields), [build_record_slots(7)], status_entry=status_entry)
        for fields in ({}, {"review": True}, {"findings": True})
    )
    expected_outcomes = ["match"] * 3 if expected_status == "valid" else ["no_match", "review", "no_match"]
    assert [plain.outcome, with_review.outcome, with_findings.outcome] == expected_outcomes
    assert (plain.record_status, with_findings.record_status) == (None, expected_status)


@pytest.mark.parametrize(("slot_indices", "outcome"), [([], "no_match"), ([LANE_COUNT], "review")])
def test_another_person_gets_the_same_receipt_for_a_valid_a_deceased_and_an_unknown_record(
    slot_indices, outcome
):
    request, decrypted = build_verify_request(review=True, findings=True), [build_record_slots(*slot_indices)]
    payloads = set()
    for status_entry in (
        VALID_ENTRY,
        StatusEntry(RECORD_STATUS_DECEASED, subject_id=b"s" * 16),
        ABSENT_ENTRY,
    ):
        result = run_decide(request, decrypted, status_entry=status_entry)
        assert (result.outcome, result.record_status) == (outcome, "withheld")
        receipt = Receipt.FromString(result.receipt.payload)
        receipt.recheck_token = bytes(len(receipt.recheck_token))
        payloads.add(receipt.SerializeToString())
    assert len(payloads) == 1


@pytest.mark.parametrize("receipt_fields", [{"match": False}, {"match": True, "mode": MODE_ALIAS}])
def test_a_non_match_and_a_fraud_lead_neither_decrypt_the_status_nor_depend_on_it(receipt_fields):
    cipher = Mock(wraps=STATUS_KEYS, decoy_entry=STATUS_KEYS.decoy_entry)
    receipt = Receipt(findings={}, **receipt_fields)
    apply_record_status(cipher, receipt, build_envelope_item(StatusEntry(RECORD_STATUS_DECEASED)))
    cipher.decrypt_entries.assert_called_once_with([STATUS_KEYS.decoy_entry])
    assert receipt.match == receipt_fields["match"] and not shows_same_person(receipt)


def test_a_verify_by_number_over_its_records_quota_decrypts_nothing():
    request = build_verify_request(is_document_handle=True)
    assert run_decide(request, [build_record_slots(7)], verify_count=1).match
    assert run_decide(request, None, verify_count=2) is Reason.QUOTA_EXCEEDED


def test_a_result_without_statuses_is_an_error():
    assert run_decide(build_verify_request(), None, status_envelopes=[]) is Reason.PARTY_UNAVAILABLE
