"""The records' statuses, in one sealed table per tile, and the index of their document numbers.

A table is the file `statuses/NUMBER.REVISION`. Like a tile, it is staged before a commit, and erased once no
current or pending manifest lists it. A tile from a release without statuses has no table at first.
"""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import xor
from pathlib import Path
from typing import NamedTuple

from fedid.v1.federation_pb2 import Manifest
from fedid_agency.gallery import status_format
from fedid_agency.gallery.status_format import StoredStatus, TileStatuses
from fedid_agency.gallery.tile_format import LaneLocation
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

StatusEdits = Mapping[LaneLocation, StoredStatus | None]
"""None deletes a record's status."""


class Claimant(NamedTuple):
    rank: int
    location: LaneLocation


ClaimantsByNumber = dict[bytes, tuple[Claimant, ...]]
"""By document handle, in ascending order. The first claimant holds the number."""


@dataclass(frozen=True, repr=False)
class PreparedTable:
    """What the matcher's copy of a status table is built from."""

    tile_index: int
    revision: str
    statuses: TileStatuses
    lanes_by_document_handle: Mapping[bytes, int]
    sealed_copy: bytes


def _get_file_name(tile_index: int, revision: str) -> str:
    return f"statuses/{tile_index}.{revision}"


def _list_changed_lanes(old_table: TileStatuses, new_table: TileStatuses) -> list[int]:
    """Compare by identity, which is fast. The result may include lanes whose statuses are equal."""
    return [
        lane for lane in old_table.keys() | new_table.keys() if old_table.get(lane) is not new_table.get(lane)
    ]


class StatusStore:
    """Not thread-safe."""

    def __init__(self, data_directory: Path, root_secret: RootSecret) -> None:
        self._data_directory, self._root_secret = data_directory, root_secret
        self.tables: dict[int, TileStatuses] = {}
        self._revisions: dict[int, str] = {}
        self._claimants: ClaimantsByNumber = {}
        self._staged_tables: dict[str, TileStatuses] = {}
        """By revision, so that a commit need not parse the files that it has just written."""
        self._hashes: dict[str, int] = {}
        """By revision: the XOR of the HMACs of the table's reproducible fields."""

    def get_status(self, location: LaneLocation) -> StoredStatus | None:
        return self.tables.get(location[0], {}).get(location[1])

    def _compute_claimants(self, edits: StatusEdits) -> ClaimantsByNumber:
        """Return the claimants after `edits`, of each number whose claimants they may change."""
        claimants: ClaimantsByNumber = {}
        for location, new_status in edits.items():
            old_status = self.get_status(location)
            old_claims, new_claims = (status.claims if status else () for status in (old_status, new_status))
            for handle, _ in old_claims:
                current = claimants.get(handle, self._claimants[handle])
                claimants[handle] = tuple(claimant for claimant in current if claimant.location != location)
            for handle, rank in new_claims:
                current = claimants.get(handle, self._claimants.get(handle, ()))
                claimants[handle] = tuple(sorted((*current, Claimant(rank, location))))
        return claimants

    def find_shared_numbers(self, edits: StatusEdits) -> Iterator[tuple[LaneLocation, LaneLocation, bytes]]:
        """Yield (holder, other claimant, document handle) for each conflict of a record in `edits`.

        Two ids that differ only in punctuation are no conflict.
        """
        for handle, claimants in self._compute_claimants(edits).items():
            for claimant in claimants[1:]:
                pair = claimants[0].location, claimant.location
                statuses = (edits.get(location) or self.get_status(location) for location in pair)
                if any(location in edits for location in pair) and any(
                    status and status.has_explicit_numbers for status in statuses
                ):
                    yield *pair, handle

    def stage_edits(self, edits: StatusEdits, tile_indices: Iterable[int]) -> Iterator[PreparedTable]:
        """Write new revisions of the tables that `edits` affects, and of those of `tile_indices`.

        A table is also affected if one of its records gains or loses a number that another record claims.
        A table without records is yielded, but not written.
        """
        claimants = self._compute_claimants(edits)
        affected_indices = {*tile_indices, *(tile_index for tile_index, _ in edits)}
        for handle, new_claimants in claimants.items():
            holders = {*self._claimants.get(handle, ())[:1]} ^ {*new_claimants[:1]}
            affected_indices.update(holder.location[0] for holder in holders)
        tables = {tile_index: dict(self.tables.get(tile_index, {})) for tile_index in affected_indices}
        for (tile_index, lane), status in edits.items():
            if status:
                tables[tile_index][lane] = status
            else:
                tables[tile_index].pop(lane, None)
        for tile_index, statuses in sorted(tables.items()):
            name = _get_file_name(tile_index, revision := uuid.uuid4().hex)
            data = status_format.serialize_statuses(map(statuses.get, range(LANE_COUNT)))
            sealed = self._root_secret.seal_data(data, name)
            if statuses:
                files.write_file(self._data_directory / name, sealed)
                self._staged_tables[revision] = statuses
            held_numbers = self._find_held_numbers(tile_index, statuses, claimants)
            yield PreparedTable(tile_index, revision, statuses, held_numbers, sealed)

    def _find_held_numbers(
        self, tile_index: int, statuses: TileStatuses, changed_claimants: ClaimantsByNumber
    ) -> dict[bytes, int]:
        return {
            handle: lane
            for lane, status in statuses.items()
            for handle, _ in status.claims
            if (changed_claimants.get(handle) or self._claimants[handle])[0].location == (tile_index, lane)
        }

    def prepare_current_table(self, tile_index: int) -> PreparedTable:
        revision, statuses = self._revisions[tile_index], self.tables[tile_index]
        sealed = (self._data_directory / _get_file_name(tile_index, revision)).read_bytes()
        return PreparedTable(
            tile_index, revision, statuses, self._find_held_numbers(tile_index, statuses, {}), sealed
        )

    def unseal_table(self, tile_index: int, revision: str, sealed: bytes) -> TileStatuses:
        """Raise DATA_CORRUPT unless this node sealed `sealed` as that revision of that tile's table."""
        name = _get_file_name(tile_index, revision)
        return dict(status_format.parse_statuses(self._root_secret.unseal_data(sealed, name), name))

    def _load_table(self, tile_index: int, revision: str) -> TileStatuses:
        if self._revisions.get(tile_index) == revision:
            return self.tables[tile_index]
        if revision in self._staged_tables:
            return self._staged_tables[revision]
        sealed = (self._data_directory / _get_file_name(tile_index, revision)).read_bytes()
        return self.unseal_table(tile_index, revision, sealed)

    def load_manifest(self, manifest: Manifest) -> None:
        revisions = dict(manifest.status_revisions)
        tables = {
            tile_index: self._load_table(tile_index, revision) for tile_index, revision in revisions.items()
        }
        edits = {}
        for tile_index in {tile_index for tile_index, _ in revisions.items() ^ self._revisions.items()}:
            old_table, new_table = self.tables.get(tile_index, {}), tables.get(tile_index, {})
            for lane in _list_changed_lanes(old_table, new_table):
                edits[tile_index, lane] = new_table.get(lane)
        for handle, claimants in self._compute_claimants(edits).items():
            if claimants:
                self._claimants[handle] = claimants
            else:
                del self._claimants[handle]
        self.tables, self._revisions = tables, revisions

    def compute_hash(self, manifest: Manifest) -> int:
        """Return a keyed hash of the statuses in `manifest`. It is 0 if all have their defaults."""
        self._hashes = {
            revision: self._hashes[revision]
            if revision in self._hashes
            else self._hash_table(tile_index, revision)
            for tile_index, revision in manifest.status_revisions.items()
        }
        return reduce(xor, self._hashes.values(), 0)

    def _hash_table(self, tile_index: int, revision: str) -> int:
        """If the hash of the tile's current table is cached, hash only the lanes that differ from it."""
        current_hash = self._hashes.get(self._revisions.get(tile_index, ""))
        old_table = {} if current_hash is None else self.tables[tile_index]
        new_table = self._load_table(tile_index, revision)
        statuses = (
            table.get(lane)
            for lane in _list_changed_lanes(old_table, new_table)
            for table in (old_table, new_table)
        )
        rows = filter(None, (status.serialize_reproducible_fields() for status in statuses if status))
        digests = (self._root_secret.compute_fingerprint("status", row) for row in rows)
        return reduce(xor, (int.from_bytes(digest, "big") for digest in digests), current_hash or 0)

    def collect_garbage(self, live_manifests: Iterable[Manifest]) -> None:
        live_names = {
            f"{tile_index}.{revision}"
            for manifest in live_manifests
            for tile_index, revision in manifest.status_revisions.items()
        }
        for path in self._data_directory.glob("statuses/*"):
            if path.name not in live_names:
                files.remove_path(path)
        self._staged_tables.clear()
