"""The node's copy of its gallery: ids and templates, in one sealed file per tile.

    gallery.pb               the authority's signed state, which identifies the current manifest
    manifests/VERSION-DIGEST the revision of each tile and of its status table
    tiles/NUMBER.REVISION    a tile's records
    statuses/NUMBER.REVISION their statuses and document numbers

A write only adds files. It is committed when the authority records its manifest, so after a crash the
authority's state determines whether it happened. Tile files that no current or pending manifest lists are
then removed, which erases every byte of a deleted record.

A migration adds and erases templates in a tile's existing file, since no record changes. The matcher's
ciphertexts of that revision stay valid, because a tile is uploaded to an epoch only once all its records have
templates of that epoch's encoder.
"""

import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import xor
from pathlib import Path

from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import GalleryState, Manifest
from fedid_agency.gallery import tile_format
from fedid_agency.gallery.retained_statuses import RetainedStatusFile
from fedid_agency.gallery.status_store import StatusStore
from fedid_agency.gallery.tile_format import EncoderSection, LaneLocation, RecordMetadata, StoredRecord, Tile
from fedid_core import wire
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret
from fedid_models.bundles.bundle import EncoderModel

_SALT_BYTES = 16


def count_records_by_encoder(encoded_lanes: Iterable[Mapping[str, frozenset[int]]]) -> dict[str, int]:
    """Return the number of records that have templates of each encoder, by encoder digest."""
    counts: Counter[str] = Counter()
    for tile in encoded_lanes:
        counts.update({digest: len(lanes) for digest, lanes in tile.items()})
    return dict(counts)


class GalleryStore:
    """Not thread-safe."""

    def __init__(self, data_directory: Path, root_secret: RootSecret, *models: EncoderModel) -> None:
        """`models` supply the plane names for tiles of formats 1 and 2, which do not store them."""
        self._data_directory, self._root_secret = data_directory, root_secret
        self._planes_by_encoder = {model.digest: model.planes for model in models}
        self.signed_state, self.manifest = Signed(), Manifest()
        self.state = GalleryState(digest=wire.compute_manifest_digest(self.manifest))
        self.metadata_by_tile: dict[int, dict[int, RecordMetadata]] = {}
        self.encoded_lanes: dict[int, dict[str, frozenset[int]]] = {}
        """For each tile, the lanes that have templates of each encoder."""
        self.amendment_count = 0
        self._id_hashes: dict[str, int] = {}
        """By tile revision: the XOR of the HMACs of its record keys."""
        self.location_by_key: dict[str, LaneLocation] = {}
        self.location_by_reference: dict[str, LaneLocation] = {}
        self.statuses = StatusStore(data_directory, root_secret)
        self.retained_statuses = RetainedStatusFile(data_directory, root_secret)
        if (state_path := data_directory / "gallery.pb").exists():
            self._load_state(Signed.FromString(state_path.read_bytes()))
        self.collect_garbage()

    def get_metadata(self, location: LaneLocation | None) -> RecordMetadata | None:
        return self.metadata_by_tile[location[0]][location[1]] if location else None

    def find_metadata(self, record_key: str) -> RecordMetadata | None:
        return self.get_metadata(self.location_by_key.get(record_key))

    def get_unencoded_lanes(self, tile_index: int, encoder_digest: str) -> set[int]:
        """Return the lanes of the tile whose records have no templates of `encoder_digest`."""
        if tile_index not in self.metadata_by_tile:
            return set()
        return self.metadata_by_tile[tile_index].keys() - self.encoded_lanes[tile_index].get(
            encoder_digest, ()
        )

    def is_encoded(self, location: LaneLocation, encoder_digest: str) -> bool:
        return location[1] in self.encoded_lanes[location[0]].get(encoder_digest, ())

    def _get_manifest_path(self, state: GalleryState) -> Path:
        return self._data_directory / "manifests" / f"{state.version}-{state.digest.hex()}"

    def _read_tile_file(self, tile_index: int, revision: str) -> tile_format.SerializedTile:
        name = f"tiles/{tile_index}.{revision}"
        return tile_format.SerializedTile(
            self._root_secret.unseal_data((self._data_directory / name).read_bytes(), name), name
        )

    def _write_tile_file(self, tile_index: int, revision: str, tile: Tile) -> None:
        name = f"tiles/{tile_index}.{revision}"
        files.write_file(
            self._data_directory / name, self._root_secret.seal_data(tile_format.serialize_tile(tile), name)
        )

    def read_sections(self, tile_index: int) -> dict[str, EncoderSection]:
        return self._read_tile_file(tile_index, self.manifest.revisions[tile_index]).parse_sections(
            self._planes_by_encoder
        )

    def read_tile(self, tile_index: int) -> Tile:
        return (
            tile_format.build_tile(self.metadata_by_tile[tile_index], self.read_sections(tile_index))
            if tile_index in self.metadata_by_tile
            else {}
        )

    def build_edited_tiles(
        self, edits: Mapping[LaneLocation, StoredRecord | None]
    ) -> Iterator[tuple[int, Tile]]:
        """Yield the index and new contents of each tile that `edits` changes. None deletes a record."""
        edits_by_tile: dict[int, dict[int, StoredRecord | None]] = defaultdict(dict)
        for (tile_index, lane), record in edits.items():
            edits_by_tile[tile_index][lane] = record
        for tile_index, lanes in edits_by_tile.items():
            yield (
                tile_index,
                {lane: record for lane, record in {**self.read_tile(tile_index), **lanes}.items() if record},
            )

    def stage_tile(self, tile_index: int, tile: Tile) -> str:
        """Write `tile` under a new revision, and return the revision."""
        self._write_tile_file(tile_index, revision := uuid.uuid4().hex, tile)
        return revision

    def amend_tile(self, tile_index: int, tile: Tile) -> None:
        """Overwrite the tile's current revision. The records and their ciphertexts must stay valid."""
        self._write_tile_file(tile_index, self.manifest.revisions[tile_index], tile)
        self.encoded_lanes[tile_index] = tile_format.group_lanes_by_encoder(tile)
        self.metadata_by_tile[tile_index] = {lane: record.metadata for lane, record in tile.items()}
        self.amendment_count += 1

    def stage_manifest(self, state: GalleryState, manifest: Manifest) -> None:
        files.write_file(self._get_manifest_path(state), manifest.SerializeToString())

    def has_staged_manifest(self) -> bool:
        """Return True if an interrupted write has staged a manifest that could still be committed."""
        return any(
            path != self._get_manifest_path(self.state) for path in self._data_directory.glob("manifests/*")
        )

    def compute_id_checksum(
        self,
        manifest: Manifest,
        metadata_by_tile: Mapping[int, Mapping[int, RecordMetadata]],
        salt: bytes = b"",
    ) -> bytes:
        """Return the salt and then a keyed checksum of the ids and statuses, independent of their tiles."""
        self._id_hashes = {
            revision: self._id_hashes.get(revision) or self._hash_ids(metadata_by_tile[tile_index].values())
            for tile_index, revision in manifest.revisions.items()
        }
        salt = salt or os.urandom(_SALT_BYTES)
        id_hash = reduce(xor, self._id_hashes.values(), self.statuses.compute_hash(manifest))
        return salt + self._root_secret.compute_fingerprint("id checksum", salt + id_hash.to_bytes(32, "big"))

    def _hash_ids(self, records: Iterable[RecordMetadata]) -> int:
        digests = (self._root_secret.compute_fingerprint("id", metadata.key.encode()) for metadata in records)
        return reduce(xor, (int.from_bytes(digest, "big") for digest in digests), 0)

    def matches_id_checksum(self, checksum: bytes) -> bool:
        return checksum == self.compute_id_checksum(
            self.manifest, self.metadata_by_tile, checksum[:_SALT_BYTES]
        )

    def apply_state(self, signed_state: Signed) -> bool:
        """Switch to the authority's state. Return False if its manifest is not stored here."""
        state = GalleryState.FromString(signed_state.payload)
        if state.version == self.state.version == 0:  # Nothing is stored yet, but SetGallery needs a state.
            self.signed_state = signed_state
        is_current = (state.version, state.digest) == (self.state.version, self.state.digest)
        if is_current or state.version < self.state.version:
            return True
        if not self._get_manifest_path(state).exists():
            return False
        files.write_file(self._data_directory / "gallery.pb", signed_state.SerializeToString())
        self._load_state(signed_state)
        self.collect_garbage()
        return True

    def _load_state(self, signed_state: Signed) -> None:
        state = GalleryState.FromString(signed_state.payload)
        manifest = Manifest.FromString(self._get_manifest_path(state).read_bytes())
        old_revisions, new_revisions = set(self.manifest.revisions.items()), set(manifest.revisions.items())
        new_metadata, new_encoded_lanes = {}, {}
        for tile_index, revision in new_revisions - old_revisions:
            serialized_tile = self._read_tile_file(tile_index, revision)
            new_metadata[tile_index], new_encoded_lanes[tile_index] = (
                serialized_tile.parse_metadata(),
                serialized_tile.get_lanes_by_encoder(),
            )
        self.statuses.load_manifest(manifest)
        for tile_index, _ in old_revisions - new_revisions:
            del self.encoded_lanes[tile_index]
            for metadata in self.metadata_by_tile.pop(tile_index).values():
                del self.location_by_key[metadata.key], self.location_by_reference[metadata.reference]
        self.metadata_by_tile.update(new_metadata)
        self.encoded_lanes.update(new_encoded_lanes)
        for tile_index, metadata_by_lane in new_metadata.items():
            for lane, metadata in metadata_by_lane.items():
                self.location_by_key[metadata.key] = self.location_by_reference[metadata.reference] = (
                    tile_index,
                    lane,
                )
        self.signed_state, self.state, self.manifest = signed_state, state, manifest

    def collect_garbage(self) -> None:
        live_manifests = list(self._iterate_live_manifests())
        self.statuses.collect_garbage(live_manifests)
        live_file_names = {
            f"{tile_index}.{revision}"
            for manifest in live_manifests
            for tile_index, revision in manifest.revisions.items()
        }
        for path in self._data_directory.glob("tiles/*"):
            if path.name not in live_file_names:
                files.remove_path(path)

    def _iterate_live_manifests(self) -> Iterator[Manifest]:
        """Yield the current manifest and newer ones, and delete the others.

        A newer one is kept because a CommitGallery call that timed out may still reach the authority.
        """
        for path in list(self._data_directory.glob("manifests/*")):
            if (
                path == self._get_manifest_path(self.state)
                or int(path.name.split("-")[0]) > self.state.version
            ):
                yield Manifest.FromString(path.read_bytes())
            else:
                files.remove_path(path)
