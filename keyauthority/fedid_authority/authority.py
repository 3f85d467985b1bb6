"""Constructs the authority's components, and implements the operations other than checks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from fedid.errors import FedidError, Reason
from fedid.formats import ERASURE_FORMAT
from fedid.v1.authority_pb2 import (
    AttestErasuresRequest,
    AuthorizeRequest,
    HeartbeatRequest,
    HeartbeatResponse,
    ListGalleryChecksRequest,
)
from fedid.v1.common_pb2 import AuditedCheck, Erasure, FederationStatus, Operation, Signed
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE, Epoch, GalleryState, ThresholdName
from fedid_authority.audit.history import CheckHistory
from fedid_authority.audit.log import AuditLog
from fedid_authority.heartbeats import HeartbeatTracker
from fedid_authority.integrity_checks import IntegrityCheckScheduler
from fedid_authority.keys.keyring import Keyring
from fedid_authority.keys.migrator import MigrationCoordinator
from fedid_authority.keys.rotator import KeyRotator
from fedid_authority.keys.status_keys import StatusKeys
from fedid_authority.policy.config_loader import ConfigLoader
from fedid_authority.settings import AuthoritySettings
from fedid_authority.storage.case_message_queue import CaseMessageQueue
from fedid_authority.storage.ledger import Ledger
from fedid_authority.storage.recheck_ledger import RecheckLedger
from fedid_authority.storage.registry import StateRegistry
from fedid_authority.storage.staff_revisions import StaffRevisionFile
from fedid_authority.trust import migration, status
from fedid_authority.trust.snapshot import MATCHER, AuthoritySnapshot
from fedid_core import limits, signing
from fedid_core.ckks.circuits import packing
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.monitoring import metrics
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.identity import PartyIdentity, PartyRole, PeerCertificate
from fedid_core.transport.tls import TlsDirectory


class Authority:
    def __init__(self, settings: AuthoritySettings, tls: TlsDirectory) -> None:
        self.root_secret, self._tls = RootSecret(settings.secret), tls
        self.signing_key = self.root_secret.derive_signing_key()
        self.public_key = signing.get_public_key_bytes(self.signing_key)
        self.audit_log = AuditLog(settings.data / "audit.jsonl", self.signing_key)
        # To detect a rollback, the registry must read the log's length before any entry is appended.
        self.registry = StateRegistry(settings.data, self.signing_key, self.audit_log)
        self.config_loader = ConfigLoader(
            settings.policy,
            settings.rules,
            self.audit_log,
            lambda: self.registry.state.migrated.encoder_digest,
        )
        self.keyring = Keyring(settings.data / "epochs", self.root_secret)
        self.status_keys = StatusKeys(self.root_secret)
        self.ledger = Ledger(settings.data / "ledger.sqlite")
        self.recheck_ledger = RecheckLedger(settings.data / "rechecks.sqlite")
        self.case_messages = CaseMessageQueue(settings.data / "case_messages.sqlite")
        self.staff_revisions = StaffRevisionFile(settings.data / "staff_revisions.json")
        self.history = CheckHistory(settings.data / "history.sqlite", self.audit_log, self.ledger)
        self.heartbeats = HeartbeatTracker(settings.data)
        self.rotator = KeyRotator(self.registry, self.keyring, self.ledger, self.take_snapshot)
        self.migrator = MigrationCoordinator(self.registry, self.keyring, self.take_snapshot)
        self.integrity_checks = IntegrityCheckScheduler(self.registry, self.keyring, self.audit_log)
        self._require_matching_encoders()
        self.audit_log.record_event("started", rules=self.take_snapshot().config.rules_digest.hex())

    def _require_matching_encoders(self) -> None:
        """Skipped after a rollback: the data may predate a migration, which a peer's state will restore."""
        snapshot = self.take_snapshot()
        active = snapshot.find_epoch(EPOCH_STAGE_ACTIVE)
        if snapshot.is_rolled_back or not active or active.key_tag not in self.keyring:
            return
        if self.keyring[active.key_tag].descriptor.encoder_digest != snapshot.config.rules.encoder_digest:
            raise FedidError(
                Reason.ENCODER_MISMATCH,
                "The rules are for other encoders than the galleries were made with. Put the old ones back. "
                "To change the model, see docs/guides/migration.md.",
            )

    def take_snapshot(self) -> AuthoritySnapshot:
        # A heartbeat restores the state before it is recorded. Reading the heartbeats first therefore never
        # pairs one with an older state.
        heartbeat_records, state = self.heartbeats.get_records(), self.registry.state
        return AuthoritySnapshot(
            now=time.time(),
            config=migration.get_effective_config(self.config_loader.get_config(), state),
            state=state,
            galleries=self.registry.get_galleries(),
            heartbeat_records=heartbeat_records,
            is_rolled_back=self.heartbeats.is_rolled_back,
        )

    @contextmanager
    def audit_refusals(self, caller: str, request: AuthorizeRequest) -> Iterator[None]:
        """Audit non-retryable errors other than FIELD_INVALID."""
        try:
            yield
        except FedidError as error:
            if not error.retryable and error.reason is not Reason.FIELD_INVALID:
                self.record_refusal(caller, error.reason, request)
            raise

    def record_refusal(self, caller: str, reason: Reason, request: AuthorizeRequest) -> None:
        """Any purpose or agency in `request` that the policy does not list is recorded as UNLISTED."""
        policy = self.config_loader.get_config().policy
        self.audit_log.record_refusal(caller, reason, policy.sanitize_request(request))

    def handle_heartbeat(self, peer: PeerCertificate, request: HeartbeatRequest) -> HeartbeatResponse:
        caller = peer.identity
        is_first_heartbeat = request.HasField("state") and not self.heartbeats.has_heartbeat(caller)
        if is_first_heartbeat and self.registry.restore_state_from_peer(request.state):
            self.heartbeats.record_rollback()
        for gallery in request.galleries:
            self.registry.restore_gallery_from_peer(gallery)
        self.heartbeats.record_heartbeat(peer, request, self.take_snapshot().active_agencies)
        snapshot = self.take_snapshot()
        response = HeartbeatResponse(
            state=self.registry.sign_state(),
            authority_key=self.public_key,
            rules_digest=snapshot.config.rules_digest,
            clock=snapshot.now,
            status_key=self.status_keys.public_key,
        )
        if caller == MATCHER:
            response.canaries.update(self.integrity_checks.get_due_checks())
            return response
        response.gallery.CopyFrom(self.registry.sign_gallery(caller.agency))
        response.leads.extend(self.ledger.poll_leads(caller.agency, request.leads_taken))
        response.case_messages.extend(
            self.case_messages.poll_messages(caller.agency, request.stored_case_message_ids)
        )
        response.staff_revision = self.staff_revisions.record_revision(caller.agency, request.staff_revision)
        for tag in (epoch.key_tag for epoch in snapshot.state.epochs):
            if snapshot.has_matcher_keys(tag) and not snapshot.is_matcher_current(tag, caller.agency):
                response.stale_epochs.append(tag)
        return response

    def commit_gallery(self, agency: str, gallery: GalleryState, encoder_digest: str) -> Signed:
        with self.registry.lock:  # Prevents a write for the old bundle after a migration's activation.
            snapshot = self.take_snapshot()
            snapshot.require_encoder(encoder_digest)
            snapshot.require_matcher_heartbeat()
            gallery.agency = agency
            return self.registry.commit_gallery(gallery)

    def attest_erasures(self, agency: str, request: AttestErasuresRequest) -> list[Signed]:
        """Sign the agency, version and time of each erasure. The authority sees commitments, never ids."""
        version = request.gallery_version
        if len(request.records) > limits.MAX_DELETE_IDS or any(
            len(record) != 32 for record in request.records
        ):
            message = f"records must hold at most {limits.MAX_DELETE_IDS:,} commitments of 32 bytes each."
            raise FedidError(Reason.FIELD_INVALID, message)
        if version > self.registry.get_gallery(agency).version:
            message = f"The authority has not recorded gallery_version {version}. Try again."
            raise FedidError(Reason.GALLERY_STALE, message)
        self.audit_log.record_event(
            "erasures_attested", agency=agency, version=version, count=len(request.records)
        )
        common_fields = {
            "format": ERASURE_FORMAT,
            "gallery_version": version,
            "signed_at": int(time.time()),
        }
        return [
            signing.sign_message(self.signing_key, Erasure(agency=agency, record=record, **common_fields))
            for record in request.records
        ]

    def list_checks(self, agency: str, request: ListGalleryChecksRequest) -> Iterator[AuditedCheck]:
        if request.filter.operation not in Operation.values() or (request.handle and request.filter.made):
            raise FedidError(
                Reason.FIELD_INVALID, "Name a known operation, and an id only for checks by others.", "filter"
            )
        if request.handle:
            config = self.config_loader.get_config()
            config.require_valid()
            is_allowed = agency in config.policy.record_history
            self.audit_log.record_event(
                "record_history_listed" if is_allowed else "record_history_refused", caller=agency
            )
            if not is_allowed:
                message = (
                    f"The policy's record_history doesn't let {agency} see who verified one of its records."
                )
                raise FedidError(Reason.POLICY_DENIED, message, "id")
        return self.history.list_checks(agency, request)

    def run_maintenance(self) -> float:
        self.history.index_new_entries()
        self.ledger.delete_expired_entries()
        self.recheck_ledger.delete_expired_entries()
        self.case_messages.delete_expired_replies()
        return 10

    def get_epoch(self, key_tag: str) -> Epoch:
        descriptor = self.keyring[key_tag].descriptor
        rules = migration.get_rules_for_encoder(self.take_snapshot(), descriptor.encoder_digest)
        default_scores = {name for tier in rules.modes[Mode.SCORE].search for name in tier.match.score_names}
        epoch = Epoch(
            planes=rules.planes, default_planes=sorted({rules.scores[name].plane for name in default_scores})
        )
        epoch.MergeFrom(descriptor)
        return epoch

    def encrypt_thresholds(self, name: ThresholdName) -> Residues:
        config = self.take_snapshot().config
        if name.rules_digest != config.rules_digest:
            raise FedidError(Reason.EPOCH_CHANGED, "The thresholds changed during this check. Try again.")
        plan = CheckPlan.from_request(config.rules, name)
        _, centres = plan.build_circuit(name.up_to)
        return packing.encrypt_centers(self.keyring[name.key_tag].public_key, centres, plan.comparator)

    def get_status(self, viewer: PartyIdentity) -> FederationStatus:
        snapshot = self.take_snapshot()
        visible_agencies = (
            agency for agency in snapshot.config.policy.agencies if status.can_view_counts(viewer, agency)
        )
        return self._build_status(
            snapshot,
            viewer,
            {agency: self.ledger.get_usage(agency).check_count for agency in visible_agencies},
        )

    def _build_status(
        self, snapshot: AuthoritySnapshot, viewer: PartyIdentity, check_counts: dict[str, int]
    ) -> FederationStatus:
        return status.build_federation_status(
            snapshot, viewer, self.public_key, check_counts, self._tls.read_certificate().expires_at
        )

    def export_metrics(self) -> float:
        report = self._build_status(self.take_snapshot(), PartyIdentity(PartyRole.OPERATOR), check_counts={})
        metrics.PROBLEM_COUNT.set(len(report.problems))
        metrics.EPOCH_AGE_SECONDS.set(time.time() - report.active_since if report.active_epoch else 0)
        for agency in report.agencies:
            metrics.GALLERY_RECORDS.labels(agency.name).set(agency.records)
        return 2
