"""Builds the federation's status and its list of problems, for `fedid status`."""

from collections.abc import Iterator, Mapping

from fedid.errors import Reason
from fedid.v1.common_pb2 import FederationStatus
from fedid.v1.federation_pb2 import (
    EPOCH_STAGE_ACTIVE,
    EPOCH_STAGE_MIGRATING,
    EPOCH_STAGE_PREPARED,
    EPOCH_STAGE_RETIRING,
)
from fedid_authority.trust import migration, rotation
from fedid_authority.trust.recovery import count_unrecovered_records
from fedid_authority.trust.snapshot import AUTHORITY, MATCHER, AuthoritySnapshot, get_node_identity
from fedid_core import wire
from fedid_core.rules.built_in_rules import is_verify_unsupported
from fedid_core.transport.identity import PartyIdentity, PartyRole

_LOAD_ERROR_HINTS = {
    Reason.ENCODER_MISMATCH.name: "It lacks that bundle. Set its `next_bundle` to the bundle's directory.",
    Reason.MODEL_UNAVAILABLE.name: "It lacks the face model's files. Run `fedid models fetch` there.",
}
_MAX_DEVICE_CHARACTERS = 64
_OFFLINE_HINT = "It is down, or it can't reach the authority."


def can_view_counts(viewer: PartyIdentity, agency: str) -> bool:
    """Return whether `viewer` may see the record and check counts of `agency`."""
    return viewer.role is PartyRole.OPERATOR or viewer.agency == agency


def build_federation_status(
    snapshot: AuthoritySnapshot,
    viewer: PartyIdentity,
    authority_key: bytes,
    check_counts: Mapping[str, int],
    own_certificate_expires_at: float,
) -> FederationStatus:
    state = snapshot.state
    status = FederationStatus(
        matcher_online=snapshot.is_online(MATCHER),
        authority_key=authority_key,
        migrating_to=state.migration.bundle,
        migrated_to=state.migrated.bundle,
    )
    if matcher_record := snapshot.heartbeat_records.get(MATCHER):
        device = matcher_record.heartbeat.device[:_MAX_DEVICE_CHARACTERS]
        status.matcher_device = "".join(filter(str.isprintable, device))
    if active := snapshot.find_epoch(EPOCH_STAGE_ACTIVE):
        status.active_epoch, status.active_since = active.number, active.since
    if prepared := snapshot.find_epoch(EPOCH_STAGE_PREPARED):
        status.prepared_epoch = prepared.number
    if retiring := snapshot.find_epoch(EPOCH_STAGE_RETIRING):
        status.retiring_epoch = retiring.number
    status.problems.extend(_list_service_problems(snapshot))
    for name in snapshot.config.policy.agencies:
        gallery = snapshot.get_gallery(name)
        is_usable = (
            name not in state.revoked
            and name not in state.quarantined
            and snapshot.is_gallery_confirmed(name)
        )
        is_at_matcher = (
            status.matcher_online and active is not None and snapshot.is_matcher_current(active.key_tag, name)
        )
        agency = status.agencies.add(
            name=name,
            online=snapshot.is_online(get_node_identity(name)),
            gallery_version=gallery.version,
            searchable=is_usable and is_at_matcher and not any(count_unrecovered_records(snapshot, name)),
        )
        if can_view_counts(viewer, name):
            _add_counts(snapshot, agency, check_counts.get(name, 0))
        current_encoders = {snapshot.config.rules.encoder_digest, state.migration.encoder_digest}
        if gallery.records_by_encoder.keys() - current_encoders:
            status.erasing.append(name)
        if name not in state.revoked:
            status.problems.extend(_list_agency_problems(snapshot, agency))
    if prepared and (blocking_agencies := rotation.list_blocking_agencies(snapshot, prepared.key_tag)):
        status.problems.append(f"Epoch {prepared.number} is waiting for {', '.join(blocking_agencies)}.")
    status.problems.extend(_list_migration_problems(snapshot))
    _add_certificate_expiries(snapshot, status, own_certificate_expires_at)
    status.notes.extend(_list_notes(snapshot, status))
    return status


def _add_counts(snapshot: AuthoritySnapshot, agency: FederationStatus.Agency, check_count: int) -> None:
    gallery = snapshot.get_gallery(agency.name)
    agency.records, agency.records_with_photo = gallery.records, gallery.records_with_photo
    agency.checks_used, agency.checks_quota = (
        check_count,
        snapshot.config.policy.get_quotas(agency.name).checks,
    )
    if snapshot.state.HasField("migration"):
        agency.records_missing = migration.count_missing_records(snapshot).get(agency.name, 0)
        agency.records_migrated = gallery.records - agency.records_missing


def _add_certificate_expiries(
    snapshot: AuthoritySnapshot, status: FederationStatus, authority_expires_at: float
) -> None:
    parties = {MATCHER: "the matcher"} | {
        get_node_identity(name): f"the node of {name}" for name in snapshot.active_agencies
    }
    expiries = [(AUTHORITY, "the authority", authority_expires_at)]
    for party, description in parties.items():
        if (record := snapshot.heartbeat_records.get(party)) and record.certificate_expires_at:
            expiries.append((party, description, record.certificate_expires_at))
    for party, description, expires_at in expiries:
        status.certificates_expire_at[str(party)] = int(expires_at)
        if warning := wire.describe_expiry(description, expires_at, snapshot.now):
            status.problems.append(warning)


def _list_migration_problems(snapshot: AuthoritySnapshot) -> Iterator[str]:
    """Missing records are a problem only after approval, since checks use the old templates until then."""
    pending_migration, epoch = snapshot.state.migration, snapshot.find_epoch(EPOCH_STAGE_MIGRATING)
    for name in snapshot.active_agencies:
        if load_error := migration.get_bundle_load_error(snapshot, name):
            hint = _LOAD_ERROR_HINTS.get(load_error, "Its log says why.")
            yield f"The node of {name} can't load {pending_migration.bundle}. {hint}"
    if (
        pending_migration.approved
        and epoch
        and (blocking_agencies := migration.list_blocking_agencies(snapshot, epoch.key_tag))
    ):
        yield f"The activation of {pending_migration.bundle} is waiting for {', '.join(blocking_agencies)}."


def _list_notes(snapshot: AuthoritySnapshot, status: FederationStatus) -> Iterator[str]:
    pending_migration = snapshot.state.migration
    if status.migrating_to:
        loading_agencies = [
            name
            for name in snapshot.active_agencies
            if migration.get_bundle_load_error(snapshot, name) is None
        ]
        if loading_agencies:
            yield f"These nodes have yet to load {pending_migration.bundle}: {', '.join(loading_agencies)}."
        if missing_counts := migration.count_missing_records(snapshot):
            yield (
                f"For {pending_migration.bundle}, these must enrol their exports again: "
                f"{', '.join(missing_counts)}."
            )
        elif not pending_migration.approved and all(
            migration.is_node_ready(snapshot, agency) for agency in snapshot.active_agencies
        ):
            yield f"No record is missing. `fedid migrate activate` switches to {pending_migration.bundle}."
    if status.erasing:
        yield f"These nodes have yet to erase an unused bundle's templates: {', '.join(status.erasing)}."
    if is_verify_unsupported(snapshot.config.rules):
        yield "This bundle can't test a name, so it verifies faces only. Run `fedid migrate start sface`."
    if snapshot.config.uses_migration_rules:
        yield (
            f"The authority uses the rules that came with {status.migrated_to}, and not its rules file. "
            "Replace that file with the new bundle's before changing a threshold."
        )


def _list_service_problems(snapshot: AuthoritySnapshot) -> Iterator[str]:
    yield from (f"{error} Every check is refused until it is fixed." for error in snapshot.config.errors)
    config, active = snapshot.config, snapshot.find_epoch(EPOCH_STAGE_ACTIVE)
    if config.rules.unverifiable_modes and not is_verify_unsupported(config.rules):
        target = "the new bundle's rules.json, and make that " if config.uses_migration_rules else ""
        yield (
            "The rules don't test the family name, so every Verify of a name is refused. "
            f"Run `fedid rules upgrade` on {target}the authority's rules file. "
            "A bundle that you trained needs `fedid calibrate` instead."
        )
    yield from _list_health_problems(snapshot, AUTHORITY)
    if not snapshot.is_online(MATCHER):
        yield f"The matcher is offline. {_OFFLINE_HINT}"
        return
    yield from _list_health_problems(snapshot, MATCHER)
    if active is None:
        yield "The authority is making keys."
    elif not snapshot.has_matcher_keys(active.key_tag):
        yield "The matcher is loading the keys."
    if skew := wire.describe_clock_skew(
        "the matcher", snapshot.heartbeat_records[MATCHER].clock_skew_seconds
    ):
        yield skew


def _list_health_problems(snapshot: AuthoritySnapshot, party: PartyIdentity) -> Iterator[str]:
    """Other agencies read these messages, so they never include text from a party's report."""
    if not snapshot.is_online(party):
        return
    health, subject = snapshot.heartbeat_records[party].heartbeat.health, party.description.capitalize()
    if health.disk_errno:
        yield wire.describe_disk_error(party.description, health.disk_errno)
    if health.heartbeat_failed:
        yield f"{subject} gets no response from the authority. Check the network between them."
    is_matcher_up = (
        snapshot.is_online(MATCHER) and not snapshot.heartbeat_records[MATCHER].heartbeat.is_starting
    )
    if health.matcher_unreachable and is_matcher_up:
        yield (
            f"{subject} can't reach the matcher, so its enrolments and checks fail. Check its `matcher` "
            "setting, its certificate and the network between them."
        )
    for reason in sorted(Reason.__members__.keys() & set(health.task_errors.values())):
        yield f"{subject} can't serve checks: a background task fails with {reason}. See its log."


def _list_agency_problems(snapshot: AuthoritySnapshot, agency: FederationStatus.Agency) -> Iterator[str]:
    name, active = agency.name, snapshot.find_epoch(EPOCH_STAGE_ACTIVE)
    if not agency.online:
        yield f"The node of {name} is offline. {_OFFLINE_HINT}"
    yield from _list_health_problems(snapshot, get_node_identity(name))
    if 0 < agency.checks_quota <= agency.checks_used:
        yield f"The quota of {name} is used up, so its checks are refused. Wait, or raise it in the policy."
    if record := snapshot.heartbeat_records.get(get_node_identity(name)):
        heartbeat = record.heartbeat
        if skew := wire.describe_clock_skew(f"the node of {name}", record.clock_skew_seconds):
            yield skew
        if heartbeat.behind:
            yield f"The node of {name} is behind the federation. It needs `fedid recover`."
    missing_count, unconfirmed_count = count_unrecovered_records(snapshot, name)
    if name in snapshot.state.quarantined:
        yield f"The gallery of {name} is quarantined until its node has encrypted it again."
    elif missing_count or unconfirmed_count:
        # The counts are shown only to viewers who may see the gallery's size.
        counts = f" ({missing_count:,} missing, {unconfirmed_count:,} unconfirmed)"
        yield (
            f"Since its recovery, the gallery of {name} has missing or unconfirmed records"
            f"{counts if agency.HasField('records') else ''}, so checks of it are refused. "
            "It must enrol its full export again. `fedid recover` says more."
        )
    elif snapshot.is_online(MATCHER) and not agency.searchable:
        yield f"The gallery of {name} can't be searched until its node has refilled the matcher."
    elif active:
        matcher_gallery, declared_gallery = (
            snapshot.get_matcher_gallery(active.key_tag, name),
            snapshot.get_gallery(name),
        )
        sizes = {
            (gallery.records, gallery.records_with_photo) for gallery in (matcher_gallery, declared_gallery)
        }
        if matcher_gallery.version == declared_gallery.version and len(sizes) > 1:
            yield f"The node of {name} misstates its gallery's size. Checks use the matcher's count."
