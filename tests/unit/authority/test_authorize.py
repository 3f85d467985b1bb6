import pytest

from fedid import Reason
from fedid.v1.common_pb2 import MODE_BIOGRAPHIC, MODE_FACE, Commitments
from fedid_authority.trust.authorize import authorize_check, compute_request_digest
from fedid_authority.trust.ledger_entry import BATCH_INCONCLUSIVE, LedgerEntry, QuotaUsage
from fedid_authority.trust.snapshot import MATCHER, get_node_identity
from fedid_core import limits
from tests.support.authority_snapshots import (
    KEY_TAG,
    NOW,
    POLICY,
    STRICTER_RULES,
    build_search_request,
    build_snapshot,
    build_verify_request,
    get_result_or_reason,
)


def run_authorize(request, snapshot=None, existing_entry=None, usage=()):
    return get_result_or_reason(
        authorize_check,
        snapshot or build_snapshot(),
        "bank",
        request,
        "id",
        existing_entry,
        QuotaUsage(*usage),
    )


def build_entry(check_request, **outcome):
    return LedgerEntry("id", compute_request_digest(check_request), **outcome)


REFUSAL_CASES = {
    "no operation": (Reason.FIELD_INVALID, build_search_request(operation=0), {}),
    "a verify of two agencies": (Reason.FIELD_INVALID, build_verify_request(agencies=["dmv", "bank"]), {}),
    "a verify batch index out of range": (Reason.FIELD_INVALID, build_verify_request(seat=256), {}),
    "a search batch index out of range": (Reason.FIELD_INVALID, build_search_request(seat=16), {}),
    "findings in a search": (Reason.FIELD_INVALID, build_search_request(findings=True), {}),
    "text as a commitment": (
        Reason.FIELD_INVALID,
        build_search_request(commitments=Commitments(person=bytes(33))),
        {},
    ),
    "text as a missing field": (Reason.FIELD_INVALID, build_verify_request(lacking=["Ann Pham"]), {}),
    "other encoders": (Reason.ENCODER_MISMATCH, build_search_request(encoder_digest="other"), {}),
    "an offline matcher": (Reason.PARTY_UNAVAILABLE, build_search_request(), {"offline_parties": [MATCHER]}),
    "an invalid policy file": (
        Reason.CONFIG_INVALID,
        build_search_request(),
        {"config_errors": ("A typo.",)},
    ),
    "an unknown agency": (Reason.UNKNOWN_AGENCY, build_search_request(agencies=["library"]), {}),
    "another purpose": (Reason.POLICY_DENIED, build_search_request(purpose="fraud"), {}),
    "reviews without a grant": (
        Reason.POLICY_DENIED,
        build_search_request(agencies=["passport"], review=True),
        {},
    ),
    "reviews that would narrow a search": (
        Reason.POLICY_DENIED,
        build_search_request(agencies=[], review=True),
        {},
    ),
    "findings without a grant": (
        Reason.POLICY_DENIED,
        build_verify_request(agencies=["passport"], findings=True),
        {},
    ),
    "an old key": (Reason.EPOCH_CHANGED, build_search_request(key_tag="old"), {}),
    "changed thresholds": (Reason.EPOCH_CHANGED, build_search_request(), {"rules": STRICTER_RULES}),
    "a mode without a rule": (Reason.RULE_MISSING, build_search_request(mode=MODE_BIOGRAPHIC), {}),
    "reviews without a rule": (Reason.RULE_MISSING, build_verify_request(mode=MODE_FACE, review=True), {}),
    "a revoked agency": (Reason.AGENCY_REVOKED, build_search_request(), {"state": {"revoked": ["dmv"]}}),
    "a quarantine": (
        Reason.GALLERY_QUARANTINED,
        build_search_request(),
        {"state": {"quarantined": {"dmv": 5}}},
    ),
    "a rollback": (
        Reason.GALLERY_STALE,
        build_search_request(),
        {"is_rolled_back": True, "offline_parties": [get_node_identity("dmv")]},
    ),
    "too large a gallery": (
        Reason.GALLERY_TOO_LARGE,
        build_search_request(),
        {"matcher_galleries": {KEY_TAG: (5, 1001, 1001)}},
    ),
    "a mode that may search nothing": (Reason.GALLERY_TOO_LARGE, build_search_request(mode=MODE_FACE), {}),
}


@pytest.mark.parametrize(("reason", "check_request", "overrides"), REFUSAL_CASES.values(), ids=REFUSAL_CASES)
def test_invalid_request_is_refused_with_its_reason(reason, check_request, overrides):
    assert run_authorize(check_request, build_snapshot(**overrides)) is reason


TIER_CASES = {
    "a small gallery": (100, build_search_request(), {}),
    "exactly at a tier limit": (100, build_search_request(), {"matcher_galleries": {KEY_TAG: (5, 100, 100)}}),
    "one above a tier limit": (1000, build_search_request(), {"matcher_galleries": {KEY_TAG: (5, 101, 101)}}),
    "records without a photo are skipped": (
        100,
        build_search_request(),
        {"matcher_galleries": {KEY_TAG: (5, 900, 20)}},
    ),
    "a review includes them": (
        1000,
        build_search_request(review=True),
        {"matcher_galleries": {KEY_TAG: (5, 900, 20)}},
    ),
    "an agency's claimed count is ignored": (
        100,
        build_search_request(review=True),
        {"claimed_record_count": 10**9},
    ),
    "a verify has no size": (0, build_verify_request(), {"matcher_galleries": {KEY_TAG: (5, 5000, 5000)}}),
}


@pytest.mark.parametrize(("up_to", "check_request", "overrides"), TIER_CASES.values(), ids=TIER_CASES)
def test_threshold_tier_follows_the_matchers_record_count(up_to, check_request, overrides):
    assert run_authorize(check_request, build_snapshot(**overrides)).thresholds.up_to == up_to


@pytest.mark.parametrize(
    ("check_request", "revoked", "expected_versions"),
    [
        (build_search_request(agencies=[]), [], {"bank": 0, "dmv": 5, "passport": 0}),
        (build_search_request(agencies=[], others_only=True), [], {"dmv": 5, "passport": 0}),
        (build_search_request(agencies=[]), ["passport"], {"bank": 0, "dmv": 5}),
    ],
)
def test_ticket_has_gallery_versions_and_expiry(check_request, revoked, expected_versions):
    ticket = run_authorize(check_request, build_snapshot(state={"revoked": revoked}))
    assert (dict(ticket.gallery_versions), ticket.expires_at) == (
        expected_versions,
        NOW + limits.TICKET_TTL_SECONDS,
    )


@pytest.mark.parametrize(("usage", "is_refused"), [((9, 1), False), ((10, 0), True), ((3, 2), True)])
def test_request_is_refused_at_either_quota(usage, is_refused):
    assert (run_authorize(build_verify_request(), usage=usage) is Reason.QUOTA_EXCEEDED) == is_refused


def test_a_retry_is_the_same_request_and_is_decided_once():
    answered, inconclusive = (
        build_entry(build_search_request(), receipt=b"r"),
        build_entry(build_search_request(), refusal=BATCH_INCONCLUSIVE),
    )
    assert (
        run_authorize(
            build_search_request(key_tag="old", rules_digest=b"old"), existing_entry=answered, usage=(10, 0)
        )
        is answered
    )
    assert (
        run_authorize(build_search_request(review=True), existing_entry=answered)
        is Reason.IDEMPOTENCY_KEY_REUSED
    )
    assert run_authorize(build_search_request(seat=1), existing_entry=inconclusive) is inconclusive
    assert (
        run_authorize(build_search_request(), existing_entry=inconclusive).id
        == run_authorize(build_search_request(), existing_entry=build_entry(build_search_request())).id
        == "id"
    )


def test_sanitize_request_replaces_unlisted_names():
    sanitized = POLICY.sanitize_request(
        build_search_request(purpose="ann pham", agencies=["dmv", "ann pham"])
    )
    assert (sanitized.purpose, list(sanitized.agencies)) == ("(unlisted)", ["(unlisted)", "dmv"])
