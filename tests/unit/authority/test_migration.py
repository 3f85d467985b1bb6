"""The transitions of a migration, and how the status reports them."""

from dataclasses import replace

import pytest

from fedid import Reason
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE as ACTIVE
from fedid.v1.federation_pb2 import EPOCH_STAGE_MIGRATING as MIGRATING
from fedid.v1.federation_pb2 import EPOCH_STAGE_PREPARED as PREPARED
from fedid.v1.federation_pb2 import EPOCH_STAGE_RETIRING as RETIRING
from fedid.v1.federation_pb2 import FederationState, Migration
from fedid_authority.audit.log import AuditLog
from fedid_authority.storage.registry import StateRegistry
from fedid_authority.trust import migration, rotation
from fedid_authority.trust.authorize import authorize_check, compute_request_digest
from fedid_authority.trust.ledger_entry import LedgerEntry, QuotaUsage
from fedid_authority.trust.snapshot import MATCHER, FederationConfig, HeartbeatRecord, get_node_identity
from fedid_core import signing, wire
from tests.support.authority_snapshots import (
    AGENCIES,
    AUTHORITY_KEY,
    KEY_TAG,
    NOW,
    OPERATOR,
    POLICY,
    RULES,
    STRICTER_RULES,
    build_epoch,
    build_search_request,
    build_snapshot,
    compute_status,
    get_result_or_reason,
)

NEW_KEY_TAG = "second"
NEW_RULES, NEW_STRICTER_RULES, THIRD_RULES = (
    rules.model_copy(update={"encoder_digest": digest})
    for rules, digest in ((RULES, "better"), (STRICTER_RULES, "better"), (RULES, "third"))
)
MIGRATION_FIELDS = {"bundle": "sface", "encoder_digest": "better", "rules": wire.compress_rules(NEW_RULES)}
DROP_ONE_DMV_RECORD = {"dmv": Migration.Drop(records=1, gallery_version=5)}


def build_migrating_snapshot(
    *, migrated_count=30, approved=True, drops=None, nodes=None, revoked=(), **overrides
):
    """By default, the migration is ready to activate. `migrated_count` is out of dmv's 30 records."""
    state = {"migration": Migration(approved=approved, drops=drops, **MIGRATION_FIELDS), "revoked": revoked}
    defaults = {
        "epochs": [build_epoch(1, ACTIVE), build_epoch(2, MIGRATING, NEW_KEY_TAG)],
        "matcher_galleries": dict.fromkeys([KEY_TAG, NEW_KEY_TAG], (5, 30, 20)),
    }
    snapshot = build_snapshot(state=state, **defaults | overrides)
    snapshot.galleries["dmv"].records_by_encoder.update({"encoders": 30, "better": migrated_count})
    for agency in AGENCIES:
        if get_node_identity(agency) in snapshot.heartbeat_records:
            snapshot.heartbeat_records[get_node_identity(agency)] = HeartbeatRecord(
                (nodes or {}).get(agency, build_node_heartbeat())
            )
    return snapshot


def build_node_heartbeat(load_error="", rules=MIGRATION_FIELDS["rules"], **heartbeat_fields):
    readiness = HeartbeatRequest.Readiness(rules_digest=signing.compute_digest(rules), fault=load_error)
    return HeartbeatRequest(readiness=readiness, **heartbeat_fields)


def build_activated_snapshot():
    snapshot = build_migrating_snapshot()
    migration.activate_migration(snapshot.state, NOW, "encoders")
    return replace(snapshot, config=migration.get_effective_config(snapshot.config, snapshot.state))


ACTIVATION = ("migration_activated", 2)
TRANSITION_CASES = {
    "all is ready": ({}, ACTIVATION),
    "it has no key yet": ({"epochs": [build_epoch(1, ACTIVE)]}, ("migration_prepared", 2)),
    "the matcher has sent no heartbeat": (
        {"epochs": [build_epoch(1, ACTIVE)], "offline_parties": [MATCHER]},
        None,
    ),
    "the active key is lost": ({"epochs": [build_epoch(2, MIGRATING, NEW_KEY_TAG)]}, None),
    "a rotation is in progress": (
        {
            "epochs": [
                build_epoch(1, ACTIVE),
                build_epoch(2, MIGRATING, NEW_KEY_TAG),
                build_epoch(3, PREPARED, "third"),
            ]
        },
        None,
    ),
    "the operator has not approved": ({"approved": False}, None),
    "a record is missing": ({"migrated_count": 29}, None),
    "it will be dropped after the activation": (
        {"migrated_count": 29, "drops": DROP_ONE_DMV_RECORD},
        ACTIVATION,
    ),
    "more are missing than may be dropped": ({"migrated_count": 28, "drops": DROP_ONE_DMV_RECORD}, None),
    "the matcher lacks the keys": ({"matcher_galleries": {KEY_TAG: (5, 30, 20)}}, None),
    "the matcher is a write behind": ({"matcher_galleries": {NEW_KEY_TAG: (4, 30, 20)}}, None),
    "a node is offline": ({"offline_parties": [get_node_identity("bank")]}, None),
    "a node without records lacks the bundle": (
        {"nodes": {"bank": build_node_heartbeat("ENCODER_MISMATCH")}},
        None,
    ),
    "a node has tried only other rules": ({"nodes": {"bank": build_node_heartbeat(rules=b"earlier")}}, None),
    "a node is behind": ({"nodes": {"dmv": build_node_heartbeat(behind=True)}}, None),
    "a revoked agency's record is missing": ({"migrated_count": 29, "revoked": ["dmv"]}, None),
    "it may be dropped": (
        {"migrated_count": 29, "revoked": ["dmv"], "drops": DROP_ONE_DMV_RECORD},
        ACTIVATION,
    ),
}


@pytest.mark.parametrize(("overrides", "transition"), TRANSITION_CASES.values(), ids=TRANSITION_CASES)
def test_next_transition_follows_the_snapshot(overrides, transition):
    assert migration.get_next_transition(build_migrating_snapshot(**overrides)) == transition


def test_a_rotation_never_activates_a_migration_and_replaces_its_key():
    snapshot = build_migrating_snapshot()
    assert (
        rotation.get_next_transition(snapshot, {KEY_TAG, NEW_KEY_TAG}, []) is None
        and migration.get_next_transition(build_snapshot()) is None
    )
    rotation.apply_transition(snapshot.state, rotation.build_prepare_transition(snapshot), NOW, "third")
    rotation.apply_transition(snapshot.state, rotation.EpochTransition("epoch_activated", 3), NOW)
    assert [(epoch.number, epoch.stage) for epoch in snapshot.state.epochs] == [(1, RETIRING), (3, ACTIVE)]
    assert migration.get_next_transition(snapshot) == ("migration_prepared", 4)


def test_migration_epoch_is_retired_if_its_key_or_migration_is_gone():
    snapshot = build_migrating_snapshot()
    assert rotation.get_next_transition(snapshot, {KEY_TAG}, []) == ("epoch_retired", 2)
    snapshot.state.ClearField("migration")
    assert rotation.get_next_transition(snapshot, {KEY_TAG, NEW_KEY_TAG}, []) == ("epoch_retired", 2)


REFUSED_START_CASES = {
    "the encoders in use": (Reason.MIGRATION_REFUSED, build_snapshot(), "resnet", STRICTER_RULES),
    "another is in progress": (Reason.MIGRATION_REFUSED, build_migrating_snapshot(), "third", THIRD_RULES),
    "an offline matcher": (
        Reason.PARTY_UNAVAILABLE,
        build_snapshot(offline_parties=[MATCHER]),
        "sface",
        NEW_RULES,
    ),
    "no name": (Reason.FIELD_INVALID, build_snapshot(), "", NEW_RULES),
    "a name with a control character": (Reason.FIELD_INVALID, build_snapshot(), "\x1b[2J", NEW_RULES),
}


@pytest.mark.parametrize(
    ("reason", "snapshot", "name", "rules"), REFUSED_START_CASES.values(), ids=REFUSED_START_CASES
)
def test_invalid_start_is_refused(reason, snapshot, name, rules):
    assert get_result_or_reason(migration.build_migration, snapshot, name, rules) is reason


def test_starting_again_withdraws_the_approval():
    assert migration.build_migration(
        build_migrating_snapshot(migrated_count=29, drops=DROP_ONE_DMV_RECORD), "sface", NEW_RULES
    ) == Migration(**MIGRATION_FIELDS)


APPROVAL_CASES = {
    "none is missing": (build_migrating_snapshot(approved=False), 0, {}),
    "none is dropped without need": (build_migrating_snapshot(approved=False), 9, {}),
    "one may be dropped": (
        build_migrating_snapshot(approved=False, migrated_count=29),
        1,
        DROP_ONE_DMV_RECORD,
    ),
    "one is missing": (build_migrating_snapshot(migrated_count=29), 0, Reason.REMOVALS_UNCONFIRMED),
    "more are missing than were named": (
        build_migrating_snapshot(migrated_count=28),
        1,
        Reason.REMOVALS_UNCONFIRMED,
    ),
    "a revoked agency's count too": (
        build_migrating_snapshot(migrated_count=29, revoked=["dmv"]),
        0,
        Reason.REMOVALS_UNCONFIRMED,
    ),
    "a node is offline": (
        build_migrating_snapshot(migrated_count=29, offline_parties=[get_node_identity("bank")]),
        1,
        Reason.MIGRATION_REFUSED,
    ),
    "none is in progress": (build_snapshot(), 0, Reason.MIGRATION_REFUSED),
}


@pytest.mark.parametrize(("snapshot", "count", "expected"), APPROVAL_CASES.values(), ids=APPROVAL_CASES)
def test_approval_requires_ready_nodes_and_confirmed_drops(snapshot, count, expected):
    if not isinstance(expected, Reason):
        expected = Migration(approved=True, drops=expected, **MIGRATION_FIELDS)
    assert get_result_or_reason(migration.approve_migration, snapshot, count) == expected


def test_activating_leaves_only_the_new_epoch_and_abandoning_only_the_old():
    activated_state, abandoned_state = build_activated_snapshot().state, build_migrating_snapshot().state
    migration.abandon_migration(abandoned_state)
    assert (list(activated_state.epochs), activated_state.migrated.bundle) == (
        [build_epoch(2, ACTIVE, NEW_KEY_TAG)],
        "sface",
    )
    assert list(abandoned_state.epochs) == [build_epoch(1, ACTIVE)] and not (
        abandoned_state.HasField("migrated") or abandoned_state.former_encoders
    )
    assert not (activated_state.HasField("migration") or abandoned_state.HasField("migration"))


@pytest.mark.parametrize(
    ("file_rules", "effective_rules", "is_valid"),
    [
        (STRICTER_RULES, NEW_RULES, True),
        (NEW_STRICTER_RULES, NEW_STRICTER_RULES, True),
        (THIRD_RULES, NEW_RULES, False),
    ],
)
def test_migration_rules_apply_until_the_rules_file_has_the_new_encoders(
    file_rules, effective_rules, is_valid
):
    config = migration.get_effective_config(
        FederationConfig(POLICY, file_rules, file_rules.digest), build_activated_snapshot().state
    )
    assert (config.rules, config.rules_digest, not config.errors) == (
        effective_rules,
        effective_rules.digest,
        is_valid,
    )


def test_checks_use_the_old_bundle_until_activation_and_retries_stay_idempotent():
    old_request, new_request = (
        build_search_request(),
        build_search_request(key_tag=NEW_KEY_TAG, encoder_digest="better", rules_digest=NEW_RULES.digest),
    )
    answered = LedgerEntry("id", compute_request_digest(old_request), receipt=b"r")

    def run_authorize(snapshot, request, existing_entry=None):
        return get_result_or_reason(
            authorize_check, snapshot, "bank", request, "id", existing_entry, QuotaUsage()
        )

    assert (
        run_authorize(build_migrating_snapshot(), old_request).thresholds.key_tag == KEY_TAG
        and run_authorize(build_activated_snapshot(), new_request).thresholds.key_tag == NEW_KEY_TAG
    )
    assert (
        run_authorize(build_migrating_snapshot(), new_request),
        run_authorize(build_activated_snapshot(), old_request),
    ) == (Reason.ENCODER_MISMATCH, Reason.EPOCH_CHANGED)
    assert run_authorize(build_activated_snapshot(), new_request, answered) is answered
    new_request.review = True
    assert run_authorize(build_activated_snapshot(), new_request, answered) is Reason.IDEMPOTENCY_KEY_REUSED


def test_activation_is_restored_from_a_peer_after_data_loss(tmp_path):
    registry = StateRegistry(tmp_path, AUTHORITY_KEY, AuditLog(tmp_path / "audit.jsonl", AUTHORITY_KEY))
    with registry.update_state("restored") as state:
        state.CopyFrom(build_migrating_snapshot().state)
    peer_state = FederationState(sequence=9)
    peer_state.MergeFrom(build_activated_snapshot().state)
    registry.restore_state_from_peer(signing.sign_message(AUTHORITY_KEY, peer_state))
    peer_state.sequence += 1
    assert registry.state == peer_state


def test_the_status_shows_progress_to_those_who_may_see_counts():
    snapshot = build_migrating_snapshot(migrated_count=28, approved=False)
    operator_status, bank_status = compute_status(snapshot, OPERATOR), compute_status(snapshot)
    dmv = operator_status.agencies[1]
    assert (operator_status.migrating_to, dmv.records_migrated, dmv.records_missing) == ("sface", 28, 2)
    assert not bank_status.agencies[1].HasField("records_missing") and not bank_status.problems
    assert bank_status.notes == ["For sface, these must enrol their exports again: dmv."]
    assert compute_status(build_activated_snapshot()).erasing == ["dmv"] and not bank_status.erasing


PROBLEMS = {
    "bank can't load sface. It lacks that bundle": {
        "approved": False,
        "nodes": {"bank": build_node_heartbeat("ENCODER_MISMATCH")},
    },
    "bank can't load sface. Its log says why.": {
        "approved": False,
        "nodes": {"bank": build_node_heartbeat("Any text")},
    },
    "activation of sface is waiting for dmv.": {"migrated_count": 29},
}


@pytest.mark.parametrize(("expected_text", "overrides"), PROBLEMS.items())
def test_the_status_names_each_problem(expected_text, overrides):
    (problem,) = compute_status(build_migrating_snapshot(**overrides)).problems
    assert expected_text in problem
