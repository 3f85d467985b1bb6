"""Encrypting tiles and status tables, and sending them and manifests to the matcher."""

from collections.abc import Mapping

from fedid.v1.federation_pb2 import Lane
from fedid.v1.matcher_pb2 import PutStatusTableRequest, PutTileRequest, SetGalleryRequest, SetGalleryResponse
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.status_store import PreparedTable
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import RecordMetadata, Tile
from fedid_core import signing
from fedid_core.ckks.circuits import packing
from fedid_core.ckks.scheme import residues
from fedid_core.monitoring import metrics
from fedid_core.status.entries import build_status_table
from fedid_core.transport import chunks

TRANSFER_TIMEOUT_SECONDS = 120


class TileUploader:
    def __init__(self, synchronizer: GallerySynchronizer, federation: FederationClient) -> None:
        self._synchronizer = synchronizer
        self._federation = federation

    def build_lanes(self, metadata_by_lane: Mapping[int, RecordMetadata]) -> list[Lane]:
        """Return the part of a tile's metadata that the matcher may see."""
        return [
            Lane(
                number=lane,
                handle=self._federation.compute_own_handle(metadata.key),
                reference=metadata.reference,
                has_photo=metadata.has_photo,
            )
            for lane, metadata in metadata_by_lane.items()
        ]

    def upload_tile(self, key_tag: str, tile_index: int, revision: str, tile: Tile) -> bool:
        """Encrypt `tile` under the epoch `key_tag`, and send it to the matcher.

        Return False and send nothing if a record has no templates of the epoch's encoder. The matcher's
        gallery is then incomplete in that epoch.
        """
        epoch = self._federation.get_epoch(key_tag)
        if not all(epoch.encoder_digest in record.encodings for record in tile.values()):
            return False
        with metrics.STAGE_SECONDS.labels("encrypt_tile").time():
            templates = {lane: record.encodings[epoch.encoder_digest].record for lane, record in tile.items()}
            data = packing.encrypt_tile(epoch.public_key, templates, epoch.planes).data
        first_request = PutTileRequest(
            key_tag=key_tag,
            codec=residues.get_codec_name(),
            tile=tile_index,
            revision=revision,
            lanes=self.build_lanes({lane: record.metadata for lane, record in tile.items()}),
            digest=signing.compute_digest(data),
        )
        with self._federation.matcher() as matcher:
            matcher.PutTile(chunks.split_stream(first_request, data), timeout=TRANSFER_TIMEOUT_SECONDS)
        return True

    def upload_status_table(self, key_tag: str, prepared: PreparedTable) -> None:
        table = build_status_table(
            self._federation.authority_client.status_key,
            {lane: status.build_entry() for lane, status in prepared.statuses.items()},
            prepared.lanes_by_document_handle,
        )
        table.sealed_copy = prepared.sealed_copy
        request = PutStatusTableRequest(
            key_tag=key_tag, tile=prepared.tile_index, revision=prepared.revision, table=table
        )
        with self._federation.matcher() as matcher:
            matcher.PutStatusTable(request)

    def set_matcher_gallery(self, key_tag: str) -> SetGalleryResponse:
        """Send the store's manifest to the matcher. The response lists the tiles and tables that it lacks."""
        store = self._synchronizer.store
        with self._synchronizer.lock, self._federation.matcher() as matcher:
            request = SetGalleryRequest(key_tag=key_tag, state=store.signed_state, manifest=store.manifest)
            return matcher.SetGallery(request)
