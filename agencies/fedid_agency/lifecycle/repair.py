"""Repairs the matcher's copy of a gallery, so that it equals the state that the authority has recorded."""

import time

from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.uploader import TileUploader
from fedid_agency.gallery.writer import GalleryWriter
from fedid_core import limits
from fedid_core.monitoring.logs import log

# The store is locked for this many new status tables at a time, so that enrollments can run in between.
_MAX_TABLES_PER_STEP = 128


class GalleryRepairer:
    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        writer: GalleryWriter,
        recovery_tracker: RecoveryTracker,
        uploader: TileUploader,
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._writer = writer
        self._recovery_tracker = recovery_tracker
        self._uploader = uploader
        self._has_reencrypted = False
        self._backoff_deadlines: dict[str, float] = {}

    def repair_gallery(self) -> float:
        self._reencrypt_if_quarantined()
        self._refill_stale_epochs()
        self._finish_interrupted_writes()
        self._add_missing_status_tables()
        return limits.RETRY_INTERVAL_SECONDS

    def _reencrypt_if_quarantined(self) -> None:
        """Commit every tile again, once per quarantine, in order to end it."""
        is_quarantined = self._federation.agency in self._federation.authority_client.state.quarantined
        if is_quarantined and not self._has_reencrypted:
            with self._synchronizer.lock_synchronized_store() as store:
                self._writer.commit_tiles(
                    (tile_index, store.read_tile(tile_index)) for tile_index in list(store.metadata_by_tile)
                )
        self._has_reencrypted = is_quarantined

    def _refill_stale_epochs(self) -> None:
        """Upload the tiles that the matcher lacks after a restore or a disk loss, or in a new epoch.

        The store is also synchronized if the authority has a newer version or pending leads.
        """
        synchronizer = self._synchronizer
        has_newer_version = synchronizer.authority_state.version > synchronizer.store.state.version
        due_key_tags = [tag for tag in synchronizer.stale_key_tags if not self._is_in_backoff(tag)]
        if due_key_tags or ((has_newer_version or synchronizer.pending_leads) and not synchronizer.is_stale):
            with synchronizer.lock_synchronized_store():
                epochs = self._federation.authority_client.state.epochs
                stale_key_tags = [
                    epoch.key_tag
                    for epoch in sorted(epochs, key=lambda epoch: epoch.stage != EPOCH_STAGE_ACTIVE)
                    if epoch.key_tag in synchronizer.stale_key_tags
                ]
            synchronizer.stale_key_tags = []
            for key_tag in stale_key_tags:
                if not self._is_in_backoff(key_tag):
                    self._upload_missing_tiles(key_tag)

    def _finish_interrupted_writes(self) -> None:
        with self._synchronizer.lock:
            self._recovery_tracker.publish_counts()
            if self._writer.may_have_staged_tiles and not self._synchronizer.is_stale:
                with self._synchronizer.lock_synchronized_store():
                    self._writer.discard_staged_tiles()

    def _add_missing_status_tables(self) -> None:
        """Write tables for the tiles of a release without statuses, so that their ids serve as numbers."""
        manifest = self._synchronizer.store.manifest
        if len(manifest.status_revisions) == len(manifest.revisions) or self._synchronizer.is_stale:
            return
        with self._synchronizer.lock_synchronized_store() as store:
            tile_indices = sorted(store.metadata_by_tile.keys() - store.statuses.tables.keys())
            statuses = {
                (tile_index, lane): self._writer.get_status(metadata.key)
                for tile_index in tile_indices[:_MAX_TABLES_PER_STEP]
                for lane, metadata in store.metadata_by_tile[tile_index].items()
            }
            self._writer.commit_tiles((), changed_statuses=statuses)

    def _is_in_backoff(self, key_tag: str) -> bool:
        """A migration's epoch stays stale while any record lacks its templates, which may be for weeks."""
        if self._backoff_deadlines.get(key_tag, 0) < time.monotonic():
            return False
        state, digest = self._synchronizer.store.state, self._federation.get_epoch(key_tag).encoder_digest
        return state.records_by_encoder.get(digest, 0) < state.records

    def _upload_missing_tiles(self, key_tag: str) -> None:
        """The lock is held for one tile at a time, so that enrollments can run in between."""
        store = self._synchronizer.store
        digest = self._federation.get_epoch(key_tag).encoder_digest
        while True:
            with self._synchronizer.lock:
                response = self._uploader.set_matcher_gallery(key_tag)
                missing_tiles = response.missing
                ready_tiles = [
                    index for index in missing_tiles if not store.get_unencoded_lanes(index, digest)
                ]
            if not (ready_tiles or response.missing_status_tables):
                break
            log.info("refilling", tiles=len(ready_tiles), status_tables=len(response.missing_status_tables))
            for tile_index in response.missing_status_tables:
                with self._synchronizer.lock:
                    if tile_index in store.statuses.tables:
                        self._uploader.upload_status_table(
                            key_tag, store.statuses.prepare_current_table(tile_index)
                        )
            for tile_index in ready_tiles:
                with self._synchronizer.lock:
                    revision, tile = store.manifest.revisions.get(tile_index), store.read_tile(tile_index)
                if revision:
                    self._uploader.upload_tile(key_tag, tile_index, revision, tile)
        if missing_tiles:
            self._backoff_deadlines[key_tag] = time.monotonic() + limits.MIGRATION_RETRY_SECONDS
