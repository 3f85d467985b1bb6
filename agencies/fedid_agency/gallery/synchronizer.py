"""Keeping the local store at the gallery state that the authority has recorded."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Protocol

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import CaseMessage, HeartbeatRequest, Lead
from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import GalleryState
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.recovery_state import RecoveryStateFile
from fedid_agency.gallery.store import GalleryStore


class CaseListener(Protocol):
    """The methods of the case store that the synchronizer calls, with the lock held."""

    def purge_orphaned_cases(self) -> None: ...
    def record_leads(self, leads: Collection[Lead]) -> None: ...


class GallerySynchronizer:
    def __init__(
        self,
        store: GalleryStore,
        federation: FederationClient,
        recovery_file: RecoveryStateFile,
        case_listener: CaseListener,
    ) -> None:
        self.store = store
        self.recovery_file = recovery_file
        self.lock = threading.RLock()
        """Guards the gallery store, the recovery state and the case store."""
        self.authority_state = store.state
        """The gallery state in the authority's last heartbeat response."""
        self.is_stale = False
        """True if the authority has recorded a version that the store lacks, as after a restore."""
        self.stale_key_tags: list[str] = []
        """The key tags of the epochs in which the matcher's copy of this gallery is out of date."""
        self.pending_leads: list[Lead] = []
        """Leads from the authority that are not yet stored as cases."""
        self.pending_case_messages: list[CaseMessage] = []
        """The disputes and replies in the authority's last heartbeat response."""
        self.stored_case_message_ids: list[str] = []
        """The ids of the case messages that the next heartbeat acknowledges."""
        self._acknowledged_leads: list[Lead] = []
        self._federation = federation
        self._case_listener = case_listener

    def send_heartbeat(self) -> Signed:
        """Return the gallery state that the authority has recorded.

        This takes no lock, so that a long write does not make the node appear offline.
        """
        signed_state, recovery_state = self.store.signed_state, self.recovery_file.state
        response = self._federation.authority_client.send_heartbeat(
            HeartbeatRequest(
                galleries=[signed_state] if signed_state.signature else [],
                behind=self.is_stale,
                missing=recovery_state.missing_count,
                unconfirmed=len(recovery_state.unconfirmed_handles),
                leads_taken=self._acknowledged_leads,
                stored_case_message_ids=self.stored_case_message_ids,
                readiness=self._federation.bundle_registry.readiness,
            )
        )
        self.stale_key_tags, self.pending_leads = list(response.stale_epochs), list(response.leads)
        self.pending_case_messages = list(response.case_messages)
        self.authority_state = GalleryState.FromString(response.gallery.payload)
        return response.gallery

    def apply_state(self, signed_state: Signed) -> None:
        """Switch the store to a state that this node has just committed. The caller holds `lock`."""
        self.store.apply_state(signed_state)
        self._case_listener.purge_orphaned_cases()

    def synchronize_store(self) -> bool:
        """Switch the store to the authority's state, and return False if the store is stale.

        The caller holds `lock`. This runs before every write, so that a lead is resolved to its record
        before the write can change the record's reference.
        """
        self.is_stale = not self.store.apply_state(self.send_heartbeat())
        self._case_listener.purge_orphaned_cases()
        if (leads := self.pending_leads) and not self.is_stale:
            self._case_listener.record_leads(leads)
            self._acknowledged_leads, self.pending_leads = leads, []
        return not self.is_stale

    @contextmanager
    def lock_synchronized_store(self) -> Iterator[GalleryStore]:
        """Lock and synchronize the store, and yield it. Raise NODE_BEHIND if it is stale."""
        with self.lock:
            if not self.synchronize_store():
                raise FedidError(
                    Reason.NODE_BEHIND,
                    "This node's records are older than the federation's, as after a restore. "
                    "Restore a newer backup, or run `fedid recover`.",
                )
            yield self.store
