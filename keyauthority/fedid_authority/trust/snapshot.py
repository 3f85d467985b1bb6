"""An immutable snapshot of the authority's view of the federation."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.federation_pb2 import EpochStage, FederationState, GalleryState, Manifest
from fedid_authority.trust.policy import Policy
from fedid_core import limits, wire
from fedid_core.rules.schema import MatchRules
from fedid_core.transport.identity import PartyIdentity, PartyRole

AUTHORITY, MATCHER = PartyIdentity(PartyRole.AUTHORITY), PartyIdentity(PartyRole.MATCHER)


def get_node_identity(agency: str) -> PartyIdentity:
    return PartyIdentity(PartyRole.NODE, agency)


def create_empty_gallery(agency: str) -> GalleryState:
    return GalleryState(agency=agency, digest=wire.compute_manifest_digest(Manifest()))


@dataclass(frozen=True)
class FederationConfig:
    """The most recent valid policy and rules."""

    policy: Policy
    rules: MatchRules
    rules_digest: bytes
    errors: tuple[str, ...] = ()
    """Errors in the current files. The operator intended a change, so checks are refused until it's valid."""
    uses_migration_rules: bool = False
    """Whether `rules` come from a migration, because the rules file is still for the previous encoders."""

    def require_valid(self) -> None:
        if self.errors:
            raise FedidError(Reason.CONFIG_INVALID, " ".join(self.errors))


@dataclass(frozen=True)
class HeartbeatRecord:
    """A party's latest heartbeat."""

    heartbeat: HeartbeatRequest
    age_seconds: float = 0
    clock_skew_seconds: float = 0
    """How many seconds the party's clock is ahead of the authority's."""
    certificate_expires_at: float | None = None


@dataclass(frozen=True)
class AuthoritySnapshot:
    now: float
    config: FederationConfig
    state: FederationState
    galleries: Mapping[str, GalleryState] = field(default_factory=dict)
    heartbeat_records: Mapping[PartyIdentity, HeartbeatRecord] = field(default_factory=dict)
    """The latest heartbeat of each party since the authority started, and the authority's own health."""
    is_rolled_back: bool = False
    """Whether the authority's data was restored or lost, and some nodes have not yet sent their state."""

    @property
    def active_agencies(self) -> list[str]:
        return [agency for agency in self.config.policy.agencies if agency not in self.state.revoked]

    def find_epoch(self, stage: EpochStage.ValueType) -> FederationState.LiveEpoch | None:
        return next((epoch for epoch in self.state.epochs if epoch.stage == stage), None)

    def get_gallery(self, agency: str) -> GalleryState:
        return self.galleries.get(agency) or create_empty_gallery(agency)

    def require_encoder(self, encoder_digest: str) -> None:
        """Raise a retryable error for former encoders, since the node may not have seen the migration yet."""
        if (
            encoder_digest != self.config.rules.encoder_digest
            and encoder_digest in self.state.former_encoders
        ):
            raise wire.build_model_changed_error()
        wire.check_encoders(encoder_digest, self.config.rules.encoder_digest)

    def is_online(self, party: PartyIdentity) -> bool:
        return (
            party in self.heartbeat_records
            and self.heartbeat_records[party].age_seconds < limits.OFFLINE_TIMEOUT_SECONDS
        )

    def is_gallery_confirmed(self, agency: str) -> bool:
        """After a rollback, the matcher's copy may be equally old, so only the agency's node can confirm."""
        return not self.is_rolled_back or get_node_identity(agency) in self.heartbeat_records

    def require_matcher_heartbeat(self) -> HeartbeatRequest:
        """The authority's state may be stale until the matcher has sent its own copy in a heartbeat."""
        if MATCHER not in self.heartbeat_records:
            raise FedidError(Reason.PARTY_UNAVAILABLE, "The authority hasn't heard from the matcher yet.")
        return self.heartbeat_records[MATCHER].heartbeat

    def has_matcher_keys(self, key_tag: str) -> bool:
        return (
            MATCHER in self.heartbeat_records
            and key_tag in self.heartbeat_records[MATCHER].heartbeat.holdings
        )

    def get_matcher_gallery(self, key_tag: str, agency: str) -> HeartbeatRequest.HeldGallery:
        """Return the counts of the matcher's complete copy under `key_tag`, or an empty message."""
        empty_gallery = HeartbeatRequest.HeldGallery()
        if not self.has_matcher_keys(key_tag):
            return empty_gallery
        return (
            self.heartbeat_records[MATCHER].heartbeat.holdings[key_tag].galleries.get(agency, empty_gallery)
        )

    def is_matcher_current(self, key_tag: str, agency: str) -> bool:
        return (
            self.has_matcher_keys(key_tag)
            and self.get_matcher_gallery(key_tag, agency).version >= self.get_gallery(agency).version
        )
