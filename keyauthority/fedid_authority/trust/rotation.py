"""The key rotation state machine: prepare, activate, retire. It resumes from the stored state."""

from collections.abc import Container
from typing import Literal, NamedTuple

from fedid.v1.federation_pb2 import (
    EPOCH_STAGE_ACTIVE,
    EPOCH_STAGE_MIGRATING,
    EPOCH_STAGE_PREPARED,
    EPOCH_STAGE_RETIRING,
    FederationState,
)
from fedid_authority.trust.snapshot import MATCHER, AuthoritySnapshot, get_node_identity

# Bounds on how long a retiring epoch waits for its open tickets. Nodes retry the checks that it interrupts.
_MIN_RETIREMENT_SECONDS, _MAX_RETIREMENT_SECONDS = 2, 15


class EpochTransition(NamedTuple):
    event: Literal[
        "epoch_prepared", "epoch_activated", "epoch_retired", "migration_prepared", "migration_activated"
    ]
    epoch_number: int


def build_prepare_transition(snapshot: AuthoritySnapshot) -> EpochTransition:
    return EpochTransition("epoch_prepared", snapshot.state.last_epoch + 1)


def get_next_transition(
    snapshot: AuthoritySnapshot, tags_with_keys: Container[str], tags_with_open_tickets: Container[str]
) -> EpochTransition | None:
    """Return the next automatic transition, if one is due. Both containers hold key tags."""
    if MATCHER not in snapshot.heartbeat_records:
        return None  # The matcher may have a newer state than the authority.
    for epoch in snapshot.state.epochs:
        timeout = (
            _MAX_RETIREMENT_SECONDS if epoch.key_tag in tags_with_open_tickets else _MIN_RETIREMENT_SECONDS
        )
        is_drained = epoch.stage == EPOCH_STAGE_RETIRING and snapshot.now - epoch.since > timeout
        is_abandoned = epoch.stage == EPOCH_STAGE_MIGRATING and not snapshot.state.HasField("migration")
        if is_drained or is_abandoned or epoch.key_tag not in tags_with_keys:
            return EpochTransition("epoch_retired", epoch.number)
    active, prepared = snapshot.find_epoch(EPOCH_STAGE_ACTIVE), snapshot.find_epoch(EPOCH_STAGE_PREPARED)
    if prepared is None:
        # Without an active epoch, this is a new federation or one whose key was lost.
        return None if active else build_prepare_transition(snapshot)
    is_populated = snapshot.has_matcher_keys(prepared.key_tag) and not list_blocking_agencies(
        snapshot, prepared.key_tag
    )
    return EpochTransition("epoch_activated", prepared.number) if is_populated or active is None else None


def list_blocking_agencies(snapshot: AuthoritySnapshot, key_tag: str) -> list[str]:
    """Return the agencies that block the activation of a prepared epoch."""
    return [
        agency
        for agency in snapshot.active_agencies
        if not (
            snapshot.is_online(get_node_identity(agency)) and snapshot.is_matcher_current(key_tag, agency)
        )
    ]


def apply_transition(
    state: FederationState, transition: EpochTransition, now: float, new_key_tag: str = ""
) -> None:
    if transition.event == "epoch_prepared":
        state.last_epoch = transition.epoch_number
        state.epochs.add(
            number=transition.epoch_number, key_tag=new_key_tag, stage=EPOCH_STAGE_PREPARED, since=int(now)
        )
    next_stages = {EPOCH_STAGE_PREPARED: EPOCH_STAGE_ACTIVE, EPOCH_STAGE_ACTIVE: EPOCH_STAGE_RETIRING}
    for epoch in list(state.epochs):
        # The reason for a rotation also applies to a migration's key, so that key is generated again.
        is_outdated = transition.event == "epoch_activated" and epoch.stage == EPOCH_STAGE_MIGRATING
        if is_outdated or transition == ("epoch_retired", epoch.number):
            state.epochs.remove(epoch)
        elif transition.event == "epoch_activated" and epoch.stage in next_stages:
            epoch.stage, epoch.since = next_stages[epoch.stage], int(now)
