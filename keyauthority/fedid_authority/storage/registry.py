"""Stores and signs the federation's state and each gallery's version.

The other parties store these signed messages, and send them back in each heartbeat. A message that is newer
than the authority's own copy proves that its disk was rolled back, and replaces that copy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid.errors import FedidError, Reason
from fedid.signatures import verify_message
from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import FederationState, GalleryState
from fedid_authority.audit.log import AuditLog
from fedid_authority.trust.snapshot import create_empty_gallery
from fedid_core import signing
from fedid_core.storage import files


class StateRegistry:
    def __init__(self, data_directory: Path, signing_key: Ed25519PrivateKey, audit_log: AuditLog) -> None:
        self._signing_key, self._audit_log = signing_key, audit_log
        self._state_path, self._gallery_directory = data_directory / "state.pb", data_directory / "galleries"
        self.lock = threading.RLock()
        """Hold it across a decision and the change that depends on it."""
        self.state = FederationState.FromString(
            self._state_path.read_bytes() if self._state_path.exists() else b""
        )
        self._galleries = {
            path.stem: GalleryState.FromString(path.read_bytes())
            for path in self._gallery_directory.glob("*.pb")
        }
        self._known_sequence, self._known_audit_entry_count = (
            self.state.sequence,
            audit_log.checkpoint.entries,
        )

    @contextmanager
    def update_state(self, event: str, **fields: object) -> Iterator[FederationState]:
        """Yield a copy of the state to modify. Readers see the old state until the new one is on disk."""
        with self.lock:
            state = FederationState()
            state.CopyFrom(self.state)
            yield state
            state.sequence += 1
            self._audit_log.record_event(event, **fields)
            files.write_file(self._state_path, state.SerializeToString())
            self.state = state

    def sign_state(self) -> Signed:
        state = FederationState(audit=self._audit_log.checkpoint)
        state.MergeFrom(self.state)
        return signing.sign_message(self._signing_key, state)

    def set_revoked(self, subject: str, is_revoked: bool, actor: dict[str, str]) -> None:
        with self.update_state("revoked" if is_revoked else "reinstated", subject=subject, **actor) as state:
            state.revoked[:] = sorted(set(state.revoked) - {subject} | ({subject} if is_revoked else set()))

    def get_gallery(self, agency: str) -> GalleryState:
        return self._galleries.get(agency) or create_empty_gallery(agency)

    def get_galleries(self) -> dict[str, GalleryState]:
        return self._galleries.copy()

    def sign_gallery(self, agency: str) -> Signed:
        return signing.sign_message(self._signing_key, self.get_gallery(agency))

    def commit_gallery(self, gallery: GalleryState) -> Signed:
        with self.lock:
            if gallery.version != self.get_gallery(gallery.agency).version + 1:
                raise FedidError(Reason.GALLERY_STALE, "The gallery changed during this write. Try again.")
            self._store_gallery("gallery_written", gallery)
            return self.sign_gallery(gallery.agency)

    def _store_gallery(self, event: str, gallery: GalleryState) -> None:
        self._audit_log.record_event(
            event, agency=gallery.agency, version=gallery.version, records=gallery.records
        )
        files.write_file(self._gallery_directory / f"{gallery.agency}.pb", gallery.SerializeToString())
        self._galleries[gallery.agency] = gallery

    def restore_gallery_from_peer(self, signed_gallery: Signed) -> None:
        gallery = verify_message(
            signing.get_public_key_bytes(self._signing_key), signed_gallery, GalleryState
        )
        with self.lock:
            if gallery.version > self.get_gallery(gallery.agency).version:
                self._store_gallery("gallery_recalled", gallery)

    def restore_state_from_peer(self, signed_state: Signed) -> bool:
        """Merge `signed_state`, which must predate this process, and return whether it proves a rollback."""
        peer_state = verify_message(
            signing.get_public_key_bytes(self._signing_key), signed_state, FederationState
        )
        with self.lock:
            if is_rolled_back := peer_state.audit.entries > self._known_audit_entry_count:
                self._audit_log.record_event(
                    "entries_lost", last=peer_state.audit.entries, head=peer_state.audit.head.hex()
                )
                self._known_audit_entry_count = peer_state.audit.entries
            if peer_state.sequence > self._known_sequence:
                with self.update_state("state_recalled", sequence=peer_state.sequence) as state:
                    local_state = self.state
                    state.CopyFrom(peer_state)  # The peer's epochs and migrations replace the local ones.
                    state.ClearField("audit")
                    state.sequence = max(local_state.sequence, peer_state.sequence)
                    state.last_epoch = max(local_state.last_epoch, peer_state.last_epoch)
                    state.revoked[:] = sorted({*local_state.revoked, *peer_state.revoked})
                    state.quarantined.update({**local_state.quarantined, **peer_state.quarantined})
                self._known_sequence = peer_state.sequence
        return is_rolled_back
