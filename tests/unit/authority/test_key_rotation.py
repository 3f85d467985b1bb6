"""The transitions of a key rotation, and the problems that the status reports."""

from dataclasses import replace

import pytest

from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE as ACTIVE
from fedid.v1.federation_pb2 import EPOCH_STAGE_PREPARED as PREPARED
from fedid.v1.federation_pb2 import EPOCH_STAGE_RETIRING as RETIRING
from fedid_authority.trust import rotation
from fedid_authority.trust.snapshot import MATCHER, HeartbeatRecord, get_node_identity
from tests.support.authority_snapshots import (
    DAY_SECONDS,
    KEY_TAG,
    NOW,
    OPERATOR,
    build_epoch,
    build_snapshot,
    compute_status,
)

NEW_KEY_TAG = "second"
PREPARING = {"epochs": [build_epoch(1, ACTIVE), build_epoch(2, PREPARED, NEW_KEY_TAG)]}
POPULATED = PREPARING | {"matcher_galleries": {NEW_KEY_TAG: (5, 30, 20)}}


def build_retiring_overrides(age):
    return {"epochs": [build_epoch(1, RETIRING, age_seconds=age), build_epoch(2, ACTIVE, NEW_KEY_TAG)]}


# Each case has the snapshot's overrides, the lost key tags, the tags with open tickets, and the transition.
TRANSITION_CASES = {
    "no rotation in progress": ({}, [], [], None),
    "a new federation": ({"epochs": []}, [], [], ("epoch_prepared", 1)),
    "the matcher has sent no heartbeat": ({"epochs": [], "offline_parties": [MATCHER]}, [], [], None),
    "the first epoch activates immediately": (
        {"epochs": [build_epoch(1, PREPARED)], "matcher_galleries": {}},
        [],
        [],
        ("epoch_activated", 1),
    ),
    "the matcher lacks the keys": (PREPARING, [], [], None),
    "a gallery is behind": (PREPARING | {"matcher_galleries": {NEW_KEY_TAG: (4, 30, 20)}}, [], [], None),
    "a node is offline": (POPULATED | {"offline_parties": [get_node_identity("bank")]}, [], [], None),
    "it is revoked": (
        POPULATED | {"offline_parties": [get_node_identity("bank")], "state": {"revoked": ["bank"]}},
        [],
        [],
        ("epoch_activated", 2),
    ),
    "every gallery is uploaded": (POPULATED, [], [], ("epoch_activated", 2)),
    "just activated": (build_retiring_overrides(1), [], [], None),
    "no check is in progress": (build_retiring_overrides(3), [], [], ("epoch_retired", 1)),
    "a check is in progress": (build_retiring_overrides(3), [], [KEY_TAG], None),
    "the retirement timeout has passed": (build_retiring_overrides(16), [], [KEY_TAG], ("epoch_retired", 1)),
    "the active key is lost": ({}, [KEY_TAG], [], ("epoch_retired", 1)),
    "the prepared key is lost": (POPULATED, [NEW_KEY_TAG], [], ("epoch_retired", 2)),
}


@pytest.mark.parametrize(
    ("overrides", "lost_tags", "open_tickets", "transition"), TRANSITION_CASES.values(), ids=TRANSITION_CASES
)
def test_next_transition_follows_the_snapshot(overrides, lost_tags, open_tickets, transition):
    assert (
        rotation.get_next_transition(
            build_snapshot(**overrides), {KEY_TAG, NEW_KEY_TAG} - set(lost_tags), open_tickets
        )
        == transition
    )


def test_rotation_prepares_activates_and_retires():
    snapshot, stage_history = build_snapshot(matcher_galleries={NEW_KEY_TAG: (5, 30, 20)}), []
    transition = rotation.build_prepare_transition(snapshot)
    while transition:
        rotation.apply_transition(snapshot.state, transition, snapshot.now, NEW_KEY_TAG)
        stage_history.append([(epoch.number, epoch.stage) for epoch in snapshot.state.epochs])
        snapshot = replace(snapshot, now=snapshot.now + 3)
        transition = rotation.get_next_transition(snapshot, {KEY_TAG, NEW_KEY_TAG}, [])
    assert stage_history == [[(1, ACTIVE), (2, PREPARED)], [(1, RETIRING), (2, ACTIVE)], [(2, ACTIVE)]]
    assert (snapshot.state.epochs[0].since, snapshot.state.last_epoch) == (NOW + 3, 2)


def build_heartbeat_overrides(party, clock_skew=0, **heartbeat_fields):
    heartbeat = (
        HeartbeatRequest(**heartbeat_fields)
        if heartbeat_fields
        else build_snapshot().heartbeat_records[party].heartbeat
    )
    return {
        "heartbeat_records": build_snapshot().heartbeat_records
        | {party: HeartbeatRecord(heartbeat, clock_skew_seconds=clock_skew)}
    }


PROBLEMS = {
    "clock of the matcher is 600 seconds ahead": build_heartbeat_overrides(MATCHER, 600),
    "clock of the node of dmv is 45 seconds behind": build_heartbeat_overrides(get_node_identity("dmv"), -45),
    "needs `fedid recover`": build_heartbeat_overrides(get_node_identity("dmv"), behind=True),
    "missing or unconfirmed records, so": build_heartbeat_overrides(get_node_identity("dmv"), missing=2),
    "misstates its gallery's size": {"claimed_record_count": 10**9},
    "A typo. Every check is refused": {"config_errors": ("A typo.",)},
    "dmv can't be searched": {"matcher_galleries": {KEY_TAG: (4, 30, 20)}},
    "Epoch 2 is waiting for bank, dmv, passport": PREPARING,
}


@pytest.mark.parametrize(("expected_text", "overrides"), PROBLEMS.items())
def test_the_status_names_each_problem(expected_text, overrides):
    (problem,) = compute_status(build_snapshot(**overrides)).problems
    assert expected_text in problem and not compute_status(build_snapshot()).problems


def test_an_agency_sees_only_its_own_quota_and_the_operator_sees_all():
    def get_visible_quotas(viewer):
        agencies = compute_status(build_snapshot(), viewer, quota_usage={"bank": 3, "dmv": 7}).agencies
        return {
            agency.name: (agency.checks_used, agency.checks_quota)
            for agency in agencies
            if agency.HasField("checks_used")
        }

    assert get_visible_quotas(get_node_identity("bank")) == {"bank": (3, 10)}
    assert get_visible_quotas(OPERATOR) == {"bank": (3, 10), "dmv": (7, 10), "passport": (0, 10)}


@pytest.mark.parametrize(
    ("days", "expected_text"),
    [(14, None), (13.9, "has 13 days left"), (0.5, "has under 2 days left"), (-0.1, "has expired")],
)
def test_expiring_certificate_is_a_problem(days, expected_text):
    expires_at = NOW + days * DAY_SECONDS
    heartbeat_records = build_snapshot().heartbeat_records | {
        get_node_identity("dmv"): HeartbeatRecord(HeartbeatRequest(), certificate_expires_at=expires_at)
    }
    status = compute_status(
        build_snapshot(heartbeat_records=heartbeat_records), certificate_expires_at=expires_at
    )
    assert status.certificates_expire_at == {"authority": int(expires_at), "node/dmv": int(expires_at)}
    parties = ["the authority", "the node of dmv"] if expected_text else []
    assert status.problems == [f"The certificate of {party} {expected_text}. Renew it." for party in parties]
