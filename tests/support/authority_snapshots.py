"""Builds snapshots and requests for testing `fedid_authority.trust` without a server or a CKKS key."""

from dataclasses import replace
from types import SimpleNamespace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid import FedidError
from fedid.v1.authority_pb2 import AuthorizeRequest, HeartbeatRequest
from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE, FederationState, GalleryState
from fedid_authority.keys.status_keys import StatusKeys
from fedid_authority.trust.policy import Grant, Policy, Quotas
from fedid_authority.trust.snapshot import (
    MATCHER,
    AuthoritySnapshot,
    FederationConfig,
    HeartbeatRecord,
    get_node_identity,
)
from fedid_authority.trust.status import build_federation_status
from fedid_core import signing
from fedid_core.rules.conditions import NO_PHOTO, Condition, Term
from fedid_core.rules.schema import (
    FieldGrade,
    Finding,
    MatchCriteria,
    MatchRules,
    Mode,
    ModeRule,
    PersonField,
    ScoreDefinition,
    ThresholdTier,
)
from fedid_core.transport.identity import PartyIdentity, PartyRole

AUTHORITY_KEY, MATCHER_KEY = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in (1, 2))
STATUS_KEYS = StatusKeys(SimpleNamespace(derive_key=lambda purpose: signing.compute_digest(purpose.encode())))
AGENCIES, NOW, KEY_TAG = ["bank", "dmv", "passport"], 1_000_000, "first"
DAY_SECONDS, OPERATOR = 24 * 3600, PartyIdentity(PartyRole.OPERATOR)


def build_threshold_condition(threshold, **weights):
    return Condition.from_comparisons([Term.from_threshold(weights, threshold)])


def build_rules(threshold):
    match, review = (
        build_threshold_condition(threshold, face=1),
        build_threshold_condition(0.2, face=0.6, **{NO_PHOTO: 0.3}),
    )
    verify_match = build_threshold_condition(threshold, face=0.9, family_name=0.1)
    tiers = [ThresholdTier(up_to=size, match=match, review=review) for size in (100, 1000)]
    return MatchRules(
        encoder_digest="encoders",
        planes=("biometric", "biographic", "fused"),
        scores={
            "face": ScoreDefinition(plane="biometric", range=(-1, 1)),
            "family_name": ScoreDefinition(plane="biographic", range=(-1, 1)),
        },
        modes={
            Mode.SCORE: ModeRule(
                ranking={}, verify=MatchCriteria(match=verify_match, review=review), search=tiers
            ),
            Mode.FACE: ModeRule(ranking={}, verify=MatchCriteria(match=match), search=()),
        },
        grades=[
            FieldGrade(
                field=PersonField.FACE,
                finding=Finding.AGREES,
                condition=build_threshold_condition(0.4, face=1),
            ),
            FieldGrade(
                field=PersonField.NAME,
                finding=Finding.AGREES,
                condition=build_threshold_condition(0.8, family_name=1),
            ),
            FieldGrade(
                field=PersonField.NAME,
                finding=Finding.CLOSE,
                condition=build_threshold_condition(0.5, family_name=1),
            ),
        ],
    )


RULES, STRICTER_RULES = build_rules(0.4), build_rules(0.5)
_FULL_GRANT_FIELDS = {
    "operations": ["verify", "search", "identify"],
    "modes": list(Mode),
    "purposes": ["kyc"],
}
POLICY = Policy(
    format=2,
    agencies=AGENCIES,
    allow=[
        Grant(callers=["bank"], targets=["bank", "dmv"], review=True, findings=True, **_FULL_GRANT_FIELDS),
        Grant(callers=["bank"], targets=["passport"], **_FULL_GRANT_FIELDS),
    ],
    quotas=Quotas(checks=10, verifies_of_one_record=2),
)


def build_epoch(number, stage, key_tag=KEY_TAG, age_seconds=0):
    return FederationState.LiveEpoch(number=number, key_tag=key_tag, stage=stage, since=NOW - age_seconds)


def build_snapshot(
    *,
    rules=RULES,
    config_errors=(),
    matcher_galleries=None,
    claimed_record_count=30,
    offline_parties=(),
    epochs=None,
    state=None,
    **overrides,
):
    """`matcher_galleries` maps a key tag to the matcher's (version, records, records_with_photo) for dmv."""
    matcher = HeartbeatRequest(result_key=signing.get_public_key_bytes(MATCHER_KEY))
    if matcher_galleries is None:
        matcher_galleries = {KEY_TAG: (5, 30, 20)}
    for tag, (version, records, photos) in matcher_galleries.items():
        gallery = matcher.holdings[tag].galleries["dmv"]
        gallery.version, gallery.records, gallery.records_with_photo = version, records, photos
    heartbeat_records = {MATCHER: HeartbeatRecord(matcher)} | {
        get_node_identity(agency): HeartbeatRecord(HeartbeatRequest()) for agency in AGENCIES
    }
    epochs = [build_epoch(1, EPOCH_STAGE_ACTIVE)] if epochs is None else epochs
    snapshot = AuthoritySnapshot(
        NOW,
        FederationConfig(POLICY, rules, rules.digest, config_errors),
        FederationState(epochs=epochs, last_epoch=len(epochs), **state or {}),
        {"dmv": GalleryState(agency="dmv", version=5, records=claimed_record_count, records_with_photo=20)},
        {party: record for party, record in heartbeat_records.items() if party not in offline_parties},
    )
    return replace(snapshot, **overrides)


def compute_status(snapshot, viewer=None, quota_usage=None, certificate_expires_at=NOW + 365 * DAY_SECONDS):
    """The default `viewer` is the bank's node."""
    return build_federation_status(
        snapshot, viewer or get_node_identity("bank"), b"", quota_usage or {}, certificate_expires_at
    )


def build_search_request(**overrides):
    fields = {"operation": OPERATION_SEARCH, "purpose": "kyc", "agencies": ["dmv"]}
    version_fields = {"key_tag": KEY_TAG, "encoder_digest": "encoders", "rules_digest": RULES.digest}
    return AuthorizeRequest(**fields | version_fields | overrides)


def build_verify_request(**overrides):
    return build_search_request(**{"operation": OPERATION_VERIFY, "handle": bytes(32)} | overrides)


def get_result_or_reason(function, *arguments):
    try:
        return function(*arguments)
    except FedidError as error:
        return error.reason
