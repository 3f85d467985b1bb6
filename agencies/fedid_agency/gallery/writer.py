"""Committing a gallery write across the three parties.

1. Each changed tile and status table gets a new revision, which is sealed locally, and encrypted and sent to
   the matcher. A tile's table changes with the tile, and may also change alone.
2. The authority records the new manifest. This is the commit point: an earlier failure changes nothing.
3. The matcher switches to the new manifest. Until then it refuses checks, whose tickets name the new version.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import CommitGalleryRequest
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE, GalleryState, Manifest
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.number_claims import build_default_status
from fedid_agency.gallery.status_format import StoredStatus
from fedid_agency.gallery.status_store import PreparedTable
from fedid_agency.gallery.store import count_records_by_encoder
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import LaneLocation, RecordMetadata, Tile, group_lanes_by_encoder
from fedid_agency.gallery.uploader import TileUploader
from fedid_core import wire


class GalleryWriter:
    """Callers hold the synchronizer's lock, normally through `lock_synchronized_store`."""

    def __init__(
        self, synchronizer: GallerySynchronizer, uploader: TileUploader, federation: FederationClient
    ) -> None:
        self._synchronizer = synchronizer
        self._store = synchronizer.store
        self._uploader = uploader
        self._federation = federation
        self.may_have_staged_tiles = True
        """True if a write may have been interrupted since the last `discard_staged_tiles`."""

    def commit_tiles(
        self,
        changed_tiles: Iterable[tuple[int, Tile]],
        version: int | None = None,
        changed_statuses: Mapping[LaneLocation, StoredStatus] | None = None,
    ) -> None:
        """Commit `changed_tiles` as `version`, by default the next one. An empty tile is removed.

        `changed_statuses` must cover every new record. Any other record that it omits keeps its status.
        """
        store, manifest, written_indices = self._store, Manifest(), set()
        manifest.CopyFrom(store.manifest)
        metadata_by_tile, encoded_lanes = dict(store.metadata_by_tile), dict(store.encoded_lanes)
        active_epoch = self._federation.get_active_epoch()
        encoders_in_use = self._federation.get_encoders_in_use()
        active_key_tag = active_epoch.public_key.tag
        epochs = self._federation.authority_client.state.epochs
        other_key_tags = [epoch.key_tag for epoch in epochs if epoch.key_tag != active_key_tag]
        had_staged_tiles, self.may_have_staged_tiles = self.may_have_staged_tiles, True
        try:
            for tile_index, records in changed_tiles:
                written_indices.add(tile_index)
                tile = {lane: record.filter_encodings(encoders_in_use) for lane, record in records.items()}
                encoded_lanes[tile_index] = group_lanes_by_encoder(tile)
                metadata_by_tile[tile_index] = {lane: record.metadata for lane, record in tile.items()}
                if not tile:
                    del manifest.revisions[tile_index]
                    continue
                manifest.revisions[tile_index] = revision = store.stage_tile(tile_index, tile)
                if not self._uploader.upload_tile(active_key_tag, tile_index, revision, tile):
                    raise wire.build_model_changed_error()
                for key_tag in other_key_tags:
                    with suppress(FedidError):  # `GalleryRepairer` uploads the tile later.
                        self._uploader.upload_tile(key_tag, tile_index, revision, tile)
            for table in self._stage_status_tables(metadata_by_tile, written_indices, changed_statuses or {}):
                if not table.statuses:
                    manifest.status_revisions.pop(table.tile_index, None)
                    continue
                manifest.status_revisions[table.tile_index] = table.revision
                self._uploader.upload_status_table(active_key_tag, table)
                for key_tag in other_key_tags:
                    with suppress(FedidError):
                        self._uploader.upload_status_table(key_tag, table)
        except Exception:
            store.collect_garbage()
            raise
        state = self._build_state(
            version or store.state.version + 1, manifest, metadata_by_tile, encoded_lanes
        )
        store.stage_manifest(state, manifest)
        with self._federation.authority() as authority:
            request = CommitGalleryRequest(gallery=state, encoder_digest=active_epoch.encoder_digest)
            signed_state = authority.CommitGallery(request).gallery
        self._synchronizer.apply_state(signed_state)
        for key_tag in (active_key_tag, *other_key_tags):
            with suppress(FedidError):
                self._uploader.set_matcher_gallery(key_tag)
        self.may_have_staged_tiles = had_staged_tiles

    def _stage_status_tables(
        self,
        metadata_by_tile: Mapping[int, Mapping[int, RecordMetadata]],
        written_indices: set[int],
        changed_statuses: Mapping[LaneLocation, StoredStatus],
    ) -> Iterator[PreparedTable]:
        """Stage tables whose lanes are those of `metadata_by_tile`."""
        status_store = self._store.statuses
        tile_indices = written_indices | {tile_index for tile_index, _ in changed_statuses}
        edits: dict[LaneLocation, StoredStatus | None] = dict(changed_statuses)
        for tile_index in tile_indices:
            tile, table = metadata_by_tile[tile_index], status_store.tables.get(tile_index, {})
            for lane in table.keys() - tile.keys():
                edits[tile_index, lane] = None
            for lane in tile.keys() - table.keys():
                if (tile_index, lane) not in edits:
                    edits[tile_index, lane] = build_default_status(self._federation, tile[lane].key)
        return status_store.stage_edits(edits, tile_indices)

    def get_status(self, record_key: str) -> StoredStatus:
        """Return the status of an enrolled record."""
        location = self._store.location_by_key[record_key]
        return self._store.statuses.get_status(location) or build_default_status(self._federation, record_key)

    def set_fraud_flags(self, flags: Mapping[str, bool]) -> None:
        """Commit the fraud flags, by record key, that differ from the stored ones.

        A record that a recovery or a migration dropped gets its flag when it is enrolled again.
        """
        store, changed_statuses, retained_statuses = self._store, {}, []
        for key, is_fraud in flags.items():
            if location := store.location_by_key.get(key):
                if (status := self.get_status(key)).is_fraud != is_fraud:
                    changed_statuses[location] = replace(status, is_fraud=is_fraud)
            elif (
                retained := store.retained_statuses.statuses_by_handle.get(
                    self._federation.compute_own_handle(key)
                )
            ) and retained.is_fraud != is_fraud:
                retained_statuses.append(replace(retained, is_fraud=is_fraud))
        if retained_statuses:
            store.retained_statuses.add_statuses(retained_statuses)
        if changed_statuses:
            self.commit_tiles((), changed_statuses=changed_statuses)

    def _build_state(
        self,
        version: int,
        manifest: Manifest,
        metadata_by_tile: Mapping[int, Mapping[int, RecordMetadata]],
        encoded_lanes: Mapping[int, Mapping[str, frozenset[int]]],
    ) -> GalleryState:
        recovery_state = self._synchronizer.recovery_file.state
        next_encoder = self._federation.authority_client.state.migration.encoder_digest
        unmigrated_versions = (
            tile[lane].version
            for tile_index, tile in metadata_by_tile.items()
            if next_encoder
            for lane in tile.keys() - encoded_lanes[tile_index].get(next_encoder, frozenset())
        )
        return GalleryState(
            version=version,
            digest=wire.compute_manifest_digest(manifest),
            records=sum(map(len, metadata_by_tile.values())),
            records_with_photo=sum(
                metadata.has_photo for tile in metadata_by_tile.values() for metadata in tile.values()
            ),
            records_by_encoder=count_records_by_encoder(encoded_lanes.values()),
            missing_records=recovery_state.missing_count,
            unconfirmed_records=len(recovery_state.unconfirmed_handles),
            id_checksum=self._store.compute_id_checksum(manifest, metadata_by_tile),
            last_unmigrated_version=max(unmigrated_versions, default=0),
        )

    def discard_staged_tiles(self) -> None:
        """Erase every tile that the current manifest does not list, at the node and at the matcher."""
        if self._store.has_staged_manifest():
            # Use up the interrupted write's version, so that its delayed CommitGallery is refused.
            self.commit_tiles(())
        for epoch in self._federation.authority_client.state.epochs:
            try:
                self._uploader.set_matcher_gallery(epoch.key_tag)
            except FedidError as error:
                # A matcher that is still loading an epoch has discarded the tiles that were staged under it.
                if epoch.stage == EPOCH_STAGE_ACTIVE or error.reason is not Reason.EPOCH_CHANGED:
                    raise
        self.may_have_staged_tiles = False
