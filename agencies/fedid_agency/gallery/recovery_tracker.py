"""Updating the recovery state after writes, and reporting its counts to the authority."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from fedid.errors import FedidError
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.writer import GalleryWriter


class RecoveryTracker:
    def __init__(
        self, synchronizer: GallerySynchronizer, writer: GalleryWriter, federation: FederationClient
    ) -> None:
        self._synchronizer = synchronizer
        self._writer = writer
        self._federation = federation

    def record_writes(self, written_keys: Collection[str], created_keys: Collection[str] = ()) -> None:
        """Remove `written_keys` from the recovery state's missing and unconfirmed sets.

        `created_keys` is the subset that was newly enrolled.
        """
        store, recovery_file = self._synchronizer.store, self._synchronizer.recovery_file
        with self._synchronizer.lock:
            if state := recovery_file.state:
                state = state.apply_writes(
                    [self._federation.compute_own_handle(key) for key in written_keys],
                    [self._federation.compute_own_handle(key) for key in created_keys],
                )
                if state.expected_id_checksum and store.matches_id_checksum(state.expected_id_checksum):
                    state = replace(state, unidentified_count=0, expected_id_checksum=b"")
                recovery_file.save_state(state)
                if not state:  # Only now, because each removal rewrites the whole file.
                    self._remove_retained_statuses(store.location_by_key)
            else:
                self._remove_retained_statuses(created_keys)
            with suppress(FedidError):  # `GalleryRepairer` retries it.
                self.publish_counts()

    def _remove_retained_statuses(self, enrolled_keys: Collection[str]) -> None:
        handles = map(self._federation.compute_own_handle, enrolled_keys)
        self._synchronizer.store.retained_statuses.remove_statuses(handles)

    def publish_counts(self) -> None:
        """Commit a version with the current counts of missing and unconfirmed records, if they changed."""
        recovery_state, gallery_state = self._synchronizer.recovery_file.state, self._synchronizer.store.state
        counts = recovery_state.missing_count, len(recovery_state.unconfirmed_handles)
        published_counts = gallery_state.missing_records, gallery_state.unconfirmed_records
        if counts != published_counts and not self._synchronizer.is_stale:
            with self._synchronizer.lock_synchronized_store():
                self._writer.commit_tiles(())
