"""Recovery of a node that was restored from an older backup or lost its data.

A record is dropped only on evidence: either the authority's manifest no longer lists its tile, or the
matcher has that tile without the record. A tile that the matcher lacks proves nothing, so its records stay.

Statuses come from the sealed copies at the matcher. If a copy is lost, checks stay refused until the node's
statuses match the checksum in the authority's state, so an outdated status is never served.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from fedid.v1 import agency_pb2 as pb
from fedid.v1.federation_pb2 import GalleryState, Lane, Manifest
from fedid.v1.matcher_pb2 import ListTilesRequest
from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.recovery_state import UNKNOWN_CHECKSUM, RecoveryState
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.status_format import StoredStatus
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import Tile
from fedid_agency.gallery.uploader import TRANSFER_TIMEOUT_SECONDS, TileUploader
from fedid_agency.gallery.writer import GalleryWriter
from fedid_core import limits, wire
from fedid_core.status.entries import SUBJECT_ID_BYTES


@dataclass(frozen=True)
class GalleryReplica:
    """One party's copy of a gallery. The matcher's copy may lack some tiles of its manifest."""

    manifest: Manifest
    lanes_by_tile: Mapping[int, Sequence[Lane]]
    sealed_status_tables: Mapping[int, bytes] = field(default_factory=dict)

    def has_digest(self, digest: bytes) -> bool:
        return wire.compute_manifest_digest(self.manifest) == digest


def classify_records(
    restored_replica: GalleryReplica, matcher_replica: GalleryReplica, authority_state: GalleryState
) -> tuple[set[bytes], RecoveryState]:
    """Return the handles of the restored records to keep, and the resulting recovery state. Does no I/O."""
    is_matcher_current = matcher_replica.has_digest(authority_state.digest)
    revisions, matcher_lanes = (
        (matcher_replica.manifest.revisions, matcher_replica.lanes_by_tile)
        if is_matcher_current
        else (None, {})
    )
    # A record never moves to another tile, and gets a new reference whenever it changes.
    reference_by_handle = {lane.handle: lane.reference for lanes in matcher_lanes.values() for lane in lanes}
    retained, unconfirmed = set(), set()
    for tile_index, lanes in restored_replica.lanes_by_tile.items():
        is_unchanged = (
            revisions is not None
            and revisions.get(tile_index) == restored_replica.manifest.revisions[tile_index]
        )
        has_evidence = revisions is not None and (tile_index in matcher_lanes or tile_index not in revisions)
        for lane in lanes:
            if is_unchanged or reference_by_handle.get(lane.handle) == lane.reference:
                retained.add(lane.handle)
            elif not has_evidence and lane.handle not in reference_by_handle:
                unconfirmed.add(lane.handle)
    retained |= unconfirmed
    missing = frozenset(reference_by_handle) - retained
    unidentified_count = max(
        0, authority_state.records + authority_state.missing_records - len(retained) - len(missing)
    )
    if authority_state.missing_records or authority_state.unconfirmed_records:
        # An earlier recovery was unfinished, and the list of its records is lost.
        unconfirmed, checksum = (
            retained if authority_state.unconfirmed_records else unconfirmed,
            UNKNOWN_CHECKSUM,
        )
    else:
        checksum = (
            (authority_state.id_checksum or UNKNOWN_CHECKSUM) if unconfirmed or unidentified_count else b""
        )
    return retained, RecoveryState(frozenset(unconfirmed), missing, unidentified_count, checksum)


class GalleryRecovery:
    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        writer: GalleryWriter,
        recovery_tracker: RecoveryTracker,
        uploader: TileUploader,
        case_store: CaseStore,
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._writer = writer
        self._recovery_tracker = recovery_tracker
        self._uploader = uploader
        self._case_store = case_store

    def recover_gallery(self, is_acknowledged: bool) -> pb.RecoverResponse:
        synchronizer, store = self._synchronizer, self._synchronizer.store
        with synchronizer.lock:
            initial_record_count = len(store.location_by_key)
            if not synchronizer.synchronize_store():
                self._rewrite_gallery()
            elif is_acknowledged:
                synchronizer.recovery_file.save_state(RecoveryState())
            self._recovery_tracker.record_writes(())
            synchronizer.synchronize_store()
            recovery_state = synchronizer.recovery_file.state
            unconfirmed_handles = recovery_state.unconfirmed_handles
            unconfirmed_ids = (
                metadata.id
                for tile in store.metadata_by_tile.values()
                if unconfirmed_handles
                for metadata in tile.values()
                if self._federation.compute_own_handle(metadata.key) in unconfirmed_handles
            )
            return pb.RecoverResponse(
                dropped=max(0, initial_record_count - len(store.location_by_key)),
                missing=recovery_state.missing_count,
                unconfirmed=len(unconfirmed_handles),
                unconfirmed_ids=islice(unconfirmed_ids, limits.MAX_LISTED_IDS),
            )

    def _rewrite_gallery(self) -> None:
        store, authority_state = self._synchronizer.store, self._synchronizer.authority_state
        epoch, compute_handle = self._federation.get_active_epoch(), self._federation.compute_own_handle
        matcher_replica = self._fetch_matcher_replica(epoch.public_key.tag)
        retained_handles, recovery_state = classify_records(
            self._build_restored_replica(epoch.encoder_digest), matcher_replica, authority_state
        )
        current_statuses, has_all_statuses = self._collect_current_statuses(matcher_replica, authority_state)
        if not (has_all_statuses or recovery_state.expected_id_checksum):
            checksum = authority_state.id_checksum or UNKNOWN_CHECKSUM
            recovery_state = replace(recovery_state, expected_id_checksum=checksum)
        # Saved before the commit, so that a crash cannot leave an incomplete gallery that appears complete.
        self._synchronizer.recovery_file.save_state(recovery_state)
        # Only a record that the agency deleted loses its cases and its status.
        lost_keys = [
            key
            for key, location in store.location_by_key.items()
            if compute_handle(key) in recovery_state.missing_handles
            or (recovery_state.unidentified_count and not store.is_encoded(location, epoch.encoder_digest))
        ]
        self._case_store.retain_cases(lost_keys)
        # Without a current status, the restored one is the best estimate, but the face may differ.
        store.retained_statuses.add_statuses(
            [
                *(
                    replace(self._writer.get_status(key), subject_id=os.urandom(SUBJECT_ID_BYTES))
                    for key in lost_keys
                ),
                *(status for handle, status in current_statuses.items() if handle not in retained_handles),
            ]
        )
        changed_statuses = {
            location: current_statuses[handle]
            for key, location in store.location_by_key.items()
            if (handle := compute_handle(key)) in retained_handles and handle in current_statuses
        }

        def filter_tile(tile_index: int) -> Tile:
            return {
                lane: record
                for lane, record in store.read_tile(tile_index).items()
                if compute_handle(record.metadata.key) in retained_handles
            }

        changed_tiles = ((tile_index, filter_tile(tile_index)) for tile_index in list(store.metadata_by_tile))
        self._writer.commit_tiles(changed_tiles, authority_state.version + 1, changed_statuses)

    def _collect_current_statuses(
        self, matcher_replica: GalleryReplica, authority_state: GalleryState
    ) -> tuple[dict[bytes, StoredStatus], bool]:
        """Return the statuses of the authority's version by handle, and whether that is all of them."""
        if not matcher_replica.has_digest(authority_state.digest):
            return {}, not authority_state.records
        store, statuses, is_complete = self._synchronizer.store, {}, True
        for tile_index, revision in matcher_replica.manifest.status_revisions.items():
            if store.manifest.status_revisions.get(tile_index) == revision:
                table = store.statuses.tables[tile_index]
            elif sealed := matcher_replica.sealed_status_tables.get(tile_index):
                table = store.statuses.unseal_table(tile_index, revision, sealed)
            else:
                table, is_complete = {}, False
            statuses.update({status.handle: status for status in table.values()})
        return statuses, is_complete

    def _fetch_matcher_replica(self, key_tag: str) -> GalleryReplica:
        with self._federation.matcher() as matcher:
            request = ListTilesRequest(key_tag=key_tag)
            header, *responses = matcher.ListTiles(request, timeout=TRANSFER_TIMEOUT_SECONDS)
        return GalleryReplica(
            header.manifest,
            {response.tile: response.lanes for response in responses},
            {response.tile: response.status_table.sealed_copy for response in responses},
        )

    def _build_restored_replica(self, encoder_digest: str) -> GalleryReplica:
        """Omit records without templates of `encoder_digest`, as in a backup from before an activation."""
        store = self._synchronizer.store
        lanes_by_tile = {}
        for tile_index, tile in store.metadata_by_tile.items():
            unencoded_lanes = store.get_unencoded_lanes(tile_index, encoder_digest)
            lanes_by_tile[tile_index] = self._uploader.build_lanes(
                {lane: metadata for lane, metadata in tile.items() if lane not in unencoded_lanes}
            )
        return GalleryReplica(store.manifest, lanes_by_tile)
