"""The state machine that changes a federation's model: start, prepare, approve, then activate or abandon.

A migration has its own epoch for the new bundle's templates. Each transition is derived from the stored
state, so a migration resumes after a restart. Invariants:

- Activation requires the operator's approval. Every member's node must have loaded the new bundle, and the
  matcher must have every member's gallery under the new epoch, except for those with records to drop.
- A record without new templates is dropped only after activation, and only if it lacked them when the
  operator approved the count. Checks of its gallery are refused until the node has dropped it and uploaded
  the gallery to the matcher.
- Activation removes every other epoch, so no check mixes the two bundles.
"""

from fedid.errors import FedidError, Reason
from fedid.v1.federation_pb2 import (
    EPOCH_STAGE_ACTIVE,
    EPOCH_STAGE_MIGRATING,
    EPOCH_STAGE_PREPARED,
    FederationState,
    Migration,
)
from fedid_authority.trust import rotation
from fedid_authority.trust.rotation import EpochTransition
from fedid_authority.trust.snapshot import MATCHER, AuthoritySnapshot, FederationConfig, get_node_identity
from fedid_core import limits, signing, wire
from fedid_core.rules.schema import MatchRules


def get_effective_config(file_config: FederationConfig, state: FederationState) -> FederationConfig:
    """After a migration, use its rules until the authority's rules file is for the new encoders."""
    if not state.HasField("migrated"):
        return file_config
    rules, digest = wire.decompress_rules(state.migrated.rules)
    if (file_config.rules.encoder_digest, file_config.rules.planes) == (rules.encoder_digest, rules.planes):
        return file_config
    is_former_encoder = file_config.rules.encoder_digest in state.former_encoders
    errors = () if is_former_encoder else ("The authority's rules are for other encoders.",)
    return FederationConfig(
        file_config.policy, rules, digest, (*file_config.errors, *errors), uses_migration_rules=True
    )


def get_rules_for_encoder(snapshot: AuthoritySnapshot, encoder_digest: str) -> MatchRules:
    if encoder_digest == snapshot.state.migration.encoder_digest:
        return wire.decompress_rules(snapshot.state.migration.rules)[0]
    snapshot.require_encoder(encoder_digest)
    return snapshot.config.rules


def build_migration(snapshot: AuthoritySnapshot, bundle_name: str, rules: MatchRules) -> Migration:
    """Restarting the pending migration replaces its rules with `rules`, and withdraws its approval."""
    snapshot.require_matcher_heartbeat()
    if not (0 < len(bundle_name) <= limits.MAX_BUNDLE_NAME_CHARACTERS and bundle_name.isprintable()):
        message = f"The bundle needs a name of up to {limits.MAX_BUNDLE_NAME_CHARACTERS} plain characters."
        raise FedidError(Reason.FIELD_INVALID, message, "bundle")
    if rules.encoder_digest == snapshot.config.rules.encoder_digest:
        raise _build_refusal_error(
            "The federation already uses this bundle's encoders. For new thresholds, replace the "
            "authority's rules.json."
        )
    pending_migration = snapshot.state.migration
    if pending_migration.encoder_digest not in ("", rules.encoder_digest):
        raise _build_refusal_error(
            f"A migration to {pending_migration.bundle} is under way. Activate or abandon it first."
        )
    return Migration(
        bundle=bundle_name, encoder_digest=rules.encoder_digest, rules=wire.compress_rules(rules)
    )


def approve_migration(snapshot: AuthoritySnapshot, max_dropped_records: int) -> Migration:
    migration = Migration()
    migration.CopyFrom(require_pending_migration(snapshot))
    if unready_agencies := [
        agency for agency in snapshot.active_agencies if not is_node_ready(snapshot, agency)
    ]:
        raise _build_refusal_error(
            f"Not every node is ready for {migration.bundle}: {', '.join(unready_agencies)}. "
            "`fedid status` says why."
        )
    missing_counts = count_missing_records(snapshot)
    if (total := sum(missing_counts.values())) > max_dropped_records:
        counts = ", ".join(f"{count:,} at {agency}" for agency, count in missing_counts.items())
        raise FedidError(
            Reason.REMOVALS_UNCONFIRMED,
            f"Some records have no templates of {migration.bundle}, so nothing was changed: {counts}. Each "
            "agency lists its own with `fedid migrate missing`, and enrols them again. To delete them "
            f"instead, add --drop-missing {total}.",
        )
    migration.approved = True
    for agency, count in missing_counts.items():
        drop = migration.drops[agency]
        drop.records, drop.gallery_version = count, snapshot.get_gallery(agency).version
    return migration


def require_pending_migration(snapshot: AuthoritySnapshot) -> Migration:
    snapshot.require_matcher_heartbeat()
    if not snapshot.state.HasField("migration"):
        raise _build_refusal_error("No migration is under way. `fedid migrate start` begins one.")
    return snapshot.state.migration


def count_missing_records(snapshot: AuthoritySnapshot) -> dict[str, int]:
    """Count the records without new templates by agency, including revoked ones, which may be reinstated."""
    digest = snapshot.state.migration.encoder_digest
    counts = {
        agency: gallery.records - gallery.records_by_encoder.get(digest, 0)
        for agency, gallery in snapshot.galleries.items()
    }
    return {agency: count for agency, count in sorted(counts.items()) if count > 0}


def get_bundle_load_error(snapshot: AuthoritySnapshot, agency: str) -> str | None:
    """Return why the node couldn't load the new bundle: "" if it loaded, or None if it hasn't reported."""
    record = snapshot.heartbeat_records.get(get_node_identity(agency))
    if record and record.heartbeat.readiness.rules_digest == signing.compute_digest(
        snapshot.state.migration.rules
    ):
        return record.heartbeat.readiness.fault
    return None


def is_node_ready(snapshot: AuthoritySnapshot, agency: str) -> bool:
    """An agency without records must load the new bundle too, because its checks use it."""
    node = get_node_identity(agency)
    is_loaded = snapshot.is_online(node) and get_bundle_load_error(snapshot, agency) == ""
    return is_loaded and not snapshot.heartbeat_records[node].heartbeat.behind


def list_blocking_agencies(snapshot: AuthoritySnapshot, key_tag: str) -> list[str]:
    """Return the agencies that block the activation of an approved migration."""
    missing_counts = count_missing_records(snapshot)
    approved_agencies = {
        agency for agency, count in missing_counts.items() if _is_drop_approved(snapshot, agency, count)
    }
    incomplete_agencies = {
        *missing_counts,
        *rotation.list_blocking_agencies(snapshot, key_tag),
    } - approved_agencies
    return sorted(
        incomplete_agencies.union(
            agency for agency in snapshot.active_agencies if not is_node_ready(snapshot, agency)
        )
    )


def _is_drop_approved(snapshot: AuthoritySnapshot, agency: str, missing_count: int) -> bool:
    """Return whether the operator's approval covers all of the agency's missing records."""
    drop = snapshot.state.migration.drops.get(agency, Migration.Drop())
    last_version = snapshot.get_gallery(agency).last_unmigrated_version
    return missing_count <= drop.records and last_version <= drop.gallery_version


def get_next_transition(snapshot: AuthoritySnapshot) -> EpochTransition | None:
    """A pending rotation must finish first, since it would replace the migration's key."""
    state = snapshot.state
    is_rotation_idle = snapshot.find_epoch(EPOCH_STAGE_ACTIVE) and not snapshot.find_epoch(
        EPOCH_STAGE_PREPARED
    )
    if not (state.HasField("migration") and is_rotation_idle and MATCHER in snapshot.heartbeat_records):
        return None
    if (epoch := snapshot.find_epoch(EPOCH_STAGE_MIGRATING)) is None:
        return EpochTransition("migration_prepared", state.last_epoch + 1)
    is_populated = snapshot.has_matcher_keys(epoch.key_tag) and not list_blocking_agencies(
        snapshot, epoch.key_tag
    )
    return (
        EpochTransition("migration_activated", epoch.number)
        if state.migration.approved and is_populated
        else None
    )


def prepare_epoch(state: FederationState, transition: EpochTransition, now: float, key_tag: str) -> None:
    state.last_epoch = transition.epoch_number
    state.epochs.add(
        number=transition.epoch_number, key_tag=key_tag, stage=EPOCH_STAGE_MIGRATING, since=int(now)
    )


def activate_migration(state: FederationState, now: float, old_encoder_digest: str) -> None:
    """Remove the old epoch immediately. The new rules invalidate its tickets anyway, and nodes retry them."""
    for epoch in list(state.epochs):
        if epoch.stage == EPOCH_STAGE_MIGRATING:
            epoch.stage, epoch.since = EPOCH_STAGE_ACTIVE, int(now)
        else:
            state.epochs.remove(epoch)
    state.former_encoders[:] = sorted({*state.former_encoders, old_encoder_digest})
    state.migrated.CopyFrom(state.migration)
    state.ClearField("migration")


def abandon_migration(state: FederationState) -> None:
    for epoch in list(state.epochs):
        if epoch.stage == EPOCH_STAGE_MIGRATING:
            state.epochs.remove(epoch)
    state.ClearField("migration")


def _build_refusal_error(message: str) -> FedidError:
    return FedidError(Reason.MIGRATION_REFUSED, message)
