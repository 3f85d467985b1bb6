"""The node's background work in a migration: loading the new bundle, dropping records and erasing templates.

Every removal runs inside `lock_synchronized_store`, so it acts on the authority's current state.
"""

import time

from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.store import GalleryStore, count_records_by_encoder
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.writer import GalleryWriter
from fedid_core import limits
from fedid_core.monitoring.logs import log

# The store is locked for this many tiles at a time, so that enrollments can run in between.
_MAX_TILES_PER_STEP = 8


class NodeMigrationWorker:
    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        writer: GalleryWriter,
        recovery_tracker: RecoveryTracker,
        case_store: CaseStore,
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._writer = writer
        self._recovery_tracker = recovery_tracker
        self._case_store = case_store
        self._last_load_attempt_at = 0.0
        self._processed_state_version: tuple[int, ...] | None = None

    def refresh_bundles(self) -> float:
        if should_retry := time.monotonic() - self._last_load_attempt_at > limits.MIGRATION_RETRY_SECONDS:
            self._last_load_attempt_at = time.monotonic()
        self._federation.bundle_registry.load_migration_pool(should_retry)
        self._federation.bundle_registry.evict_unused_pools(self._federation.get_encoders_in_use())
        return limits.RETRY_INTERVAL_SECONDS

    def run_maintenance(self) -> float:
        """Run one step. There is new work only when the federation's state or the gallery has changed."""
        if self._processed_state_version == self._get_state_version() or self._synchronizer.is_stale:
            return limits.RETRY_INTERVAL_SECONDS
        with self._synchronizer.lock_synchronized_store() as store:
            state_version = self._get_state_version()
            if not (
                self._drop_unmigrated_records(store)
                or self._erase_unused_templates(store)
                or self._publish_encoder_counts(store)
            ):
                self._processed_state_version = state_version
        return 0.01  # Long enough for a waiting write to take the lock.

    def _get_state_version(self) -> tuple[int, ...]:
        store = self._synchronizer.store
        return self._federation.authority_client.state.sequence, store.state.version, store.amendment_count

    def _drop_unmigrated_records(self, store: GalleryStore) -> bool:
        """Delete a batch of the records that the last activation's `drops` covers. False if none is left."""
        migration = self._federation.authority_client.state.migrated
        if (drop := migration.drops.get(self._federation.agency)) is None:
            return False
        covered_locations = [
            (tile_index, lane)
            for tile_index, metadata_by_lane in store.metadata_by_tile.items()
            for lane in store.get_unencoded_lanes(tile_index, migration.encoder_digest)
            if metadata_by_lane[lane].version <= drop.gallery_version
        ]
        if not 0 < len(covered_locations) <= drop.records:
            return False
        tile_indices = sorted({tile_index for tile_index, _ in covered_locations})[:_MAX_TILES_PER_STEP]
        locations = [location for location in covered_locations if location[0] in tile_indices]
        keys = [store.metadata_by_tile[tile_index][lane].key for tile_index, lane in locations]
        # The operator approved the drop, but only the agency may erase its cases.
        self._case_store.retain_cases(keys)
        store.retained_statuses.add_statuses(map(self._writer.get_status, keys))
        self._writer.commit_tiles(store.build_edited_tiles(dict.fromkeys(locations)))
        self._recovery_tracker.record_writes(keys)
        log.info("missing_records_dropped", records=len(locations))
        return True

    def _erase_unused_templates(self, store: GalleryStore) -> bool:
        encoders_in_use = self._federation.get_encoders_in_use()
        tile_indices = [
            tile_index
            for tile_index, lanes_by_encoder in store.encoded_lanes.items()
            if lanes_by_encoder.keys() - encoders_in_use
        ]
        for tile_index in tile_indices[:_MAX_TILES_PER_STEP]:
            store.amend_tile(
                tile_index,
                {
                    lane: record.filter_encodings(encoders_in_use)
                    for lane, record in store.read_tile(tile_index).items()
                },
            )
        return bool(tile_indices)

    def _publish_encoder_counts(self, store: GalleryStore) -> bool:
        """If templates were added or erased, commit a version with the same tiles and the new counts."""
        published_counts = dict(store.state.records_by_encoder)
        active_encoder = self._federation.get_active_epoch().encoder_digest
        if store.location_by_key and not published_counts:
            # The gallery was last written by a release without these counts.
            published_counts = {active_encoder: len(store.location_by_key)}
        if is_outdated := published_counts != count_records_by_encoder(store.encoded_lanes.values()):
            self._writer.commit_tiles(())
        return is_outdated
