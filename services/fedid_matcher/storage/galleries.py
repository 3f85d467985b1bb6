"""The catalog of one epoch: the tiles and status tables of each gallery, and whether they are all stored."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import GalleryState, Lane, StatusTable
from fedid.v1.matcher_pb2 import ListTilesResponse, SetGalleryRequest, SetGalleryResponse
from fedid_core import limits
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.storage import files
from fedid_matcher.storage.status_tables import LoadedStatusTable, StatusTableStore, validate_status_table
from fedid_matcher.storage.tiles import DamagedTileError, DuckDbTileStore, TileName

LaneMasks = NDArray[np.bool_]
"""Shape (2, LANE_COUNT): the lanes of records with a photo, and of those without."""

# A running check may still read a replaced tile for this long. After that it fails with a retryable error.
_REPLACED_TILE_TIMEOUT_SECONDS = limits.ERASURE_DEADLINE_SECONDS / 2


class TileLanes:
    """The unencrypted metadata of a tile's records."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self.lane_by_handle = {lane.handle: lane.number for lane in lanes}
        self.references = {lane.number: lane.reference for lane in lanes}
        self.masks: LaneMasks = np.zeros((2, LANE_COUNT), bool)
        for lane in lanes:
            self.masks[int(not lane.has_photo), lane.number] = True
        self.photo_count = int(self.masks[0].sum())

    def find_handle(self, lane: int) -> bytes | None:
        return next((handle for handle, number in self.lane_by_handle.items() if number == lane), None)


@dataclass(frozen=True)
class _InstalledManifest:
    """The manifest that a node last set. Replacing its file switches the gallery atomically."""

    request: SetGalleryRequest

    @cached_property
    def state(self) -> GalleryState:
        return GalleryState.FromString(self.request.state.payload)

    @cached_property
    def tiles(self) -> frozenset[TileName]:
        return frozenset(
            TileName(self.state.agency, *entry) for entry in self.request.manifest.revisions.items()
        )

    @cached_property
    def status_tables(self) -> dict[TileName, TileName]:
        """The name of the status table of each tile that has one."""
        revisions = self.request.manifest.status_revisions
        return {
            tile: tile._replace(revision=revisions[tile.number])
            for tile in self.tiles
            if tile.number in revisions
        }


_EMPTY_MANIFEST = _InstalledManifest(SetGalleryRequest())


@dataclass(frozen=True)
class CatalogSnapshot:
    """The versions and tiles of a set of galleries at one point in time."""

    versions: dict[str, int]
    tiles: dict[TileName, TileLanes]
    status_tables: dict[TileName, LoadedStatusTable] = field(default_factory=dict)
    """Keyed by the names in `tiles`."""


class GalleryCatalog:
    def __init__(self, epoch_directory: Path) -> None:
        self.tile_store = DuckDbTileStore(epoch_directory)
        self._manifest_directory = epoch_directory / "manifests"
        self._condition = threading.Condition()
        self._galleries = {
            path.stem: _InstalledManifest(SetGalleryRequest.FromString(path.read_bytes()))
            for path in self._manifest_directory.glob("*.pb")
        }
        self._stored_tiles: dict[TileName, TileLanes] = {}
        for tile in (tile for gallery in self._galleries.values() for tile in gallery.tiles):
            with suppress(DamagedTileError):
                self._stored_tiles[tile] = TileLanes(self.tile_store.read_lanes(tile))
        self._discard_times = dict.fromkeys(
            self.tile_store.list_tiles() - set(self._stored_tiles), time.monotonic()
        )
        """The tiles to erase, and when each was discarded."""
        self._install_counts: Counter[str] = Counter()
        self._pin_counts: Counter[TileName] = Counter()
        self._status_store = StatusTableStore(epoch_directory)
        self._stored_tables = {
            name: LoadedStatusTable(table)
            for gallery in self._galleries.values()
            for name in gallery.status_tables.values()
            if (table := self._status_store.read_table(name))
        }
        for name in self._status_store.list_tables() - self._stored_tables.keys():
            self._status_store.remove_table(name)

    def put_tile(self, tile: TileName, lanes: Sequence[Lane], ciphertexts: Mapping[Plane, Residues]) -> None:
        with self._condition:
            if tile in self._stored_tiles:
                return
            self._discard_times.pop(tile, None)
            install_count = self._install_counts[tile.agency]
        try:
            self.tile_store.write_tile(tile, lanes, ciphertexts)
        except Exception:
            self.discard_tile(tile)
            raise
        with self._condition:
            self._stored_tiles[tile] = TileLanes(lanes)
            # A manifest that was installed during the write could not discard the tile, which wasn't stored.
            if install_count != self._install_counts[tile.agency] and tile not in self.get_live_tiles():
                self.discard_tile(tile)
            self._condition.notify_all()

    def put_status_table(self, name: TileName, table: StatusTable) -> None:
        validate_status_table(name, table)
        with self._condition:
            if name not in self._stored_tables:
                self._status_store.write_table(name, table)
                self._stored_tables[name] = LoadedStatusTable(table)
                self._condition.notify_all()

    def install_manifest(self, request: SetGalleryRequest) -> SetGalleryResponse:
        """Return what is missing. Status tables and staged tiles that the manifest lacks are erased now."""
        gallery = _InstalledManifest(request)
        agency = gallery.state.agency
        with self._condition:
            current = self._galleries.get(agency, _EMPTY_MANIFEST)
            if current.state != gallery.state:
                if current is not _EMPTY_MANIFEST and current.state.version >= gallery.state.version:
                    raise FedidError(
                        Reason.GALLERY_STALE,
                        f"The matcher holds version {current.state.version} of this gallery, "
                        f"so it can't install version {gallery.state.version}.",
                    )
                files.write_file(self._manifest_directory / f"{agency}.pb", request.SerializeToString())
                self._galleries[agency] = gallery
            for tile in [
                tile for tile in self._stored_tiles if tile.agency == agency and tile not in gallery.tiles
            ]:
                self.discard_tile(tile)
                if tile not in current.tiles:  # It was never live, so nothing reads it.
                    self._erase_tile(tile)
            table_names = set(gallery.status_tables.values())
            for name in self._stored_tables.keys() - table_names:
                if name.agency == agency:  # Running checks read their snapshot's copy in memory.
                    self._status_store.remove_table(name)
                    del self._stored_tables[name]
            self._install_counts[agency] += 1
            self._condition.notify_all()
            return SetGalleryResponse(
                missing=sorted(tile.number for tile in gallery.tiles if tile not in self._stored_tiles),
                missing_status_tables=sorted(
                    name.number for name in table_names - self._stored_tables.keys()
                ),
            )

    def discard_tile(self, tile: TileName) -> None:
        with self._condition:
            self._stored_tiles.pop(tile, None)
            self._discard_times.setdefault(tile, time.monotonic())

    def erase_discarded_tiles(self) -> None:
        """The caller must hold `long_job_queue`, because the index reads tiles without pinning them."""
        with self._condition:
            for tile in self._discard_times.keys() - self._pin_counts.keys():
                self._erase_tile(tile)

    def erase_overdue_tiles(self) -> None:
        """Erase the tiles that were discarded too long ago, even if a check has pinned them."""
        with self._condition:
            for tile, discarded_at in list(self._discard_times.items()):
                if time.monotonic() - discarded_at > _REPLACED_TILE_TIMEOUT_SECONDS:
                    self._erase_tile(tile)

    def _erase_tile(self, tile: TileName) -> None:
        self.tile_store.remove_tile(tile)
        del self._discard_times[tile]

    @contextmanager
    def pin_snapshot(self, min_versions: Mapping[str, int]) -> Iterator[CatalogSnapshot]:
        """Yield a snapshot whose tiles stay on disk if replaced, until `erase_overdue_tiles` erases them."""
        with self._condition:
            snapshot = self.get_snapshot(min_versions)
            self._pin_counts += Counter(snapshot.tiles.keys())
        try:
            yield snapshot
        finally:
            with self._condition:
                self._pin_counts -= Counter(snapshot.tiles.keys())

    def list_tiles(self, agency: str) -> Iterator[ListTilesResponse]:
        """Yield the manifest, and then the lanes and the status table of each tile that can be read."""
        gallery = self._galleries.get(agency, _EMPTY_MANIFEST)
        yield ListTilesResponse(manifest=gallery.request.manifest)
        for tile in gallery.tiles:
            table_name = gallery.status_tables.get(tile)
            with suppress(DamagedTileError):
                yield ListTilesResponse(
                    tile=tile.number,
                    lanes=self.tile_store.read_lanes(tile),
                    status_table=self._status_store.read_table(table_name) if table_name else None,
                )

    def list_signed_states(self) -> list[Signed]:
        with self._condition:
            return [gallery.request.state for gallery in self._galleries.values()]

    def get_complete_versions(self) -> dict[str, int]:
        """Return the version of each gallery whose tiles and status tables are all stored, by agency."""
        with self._condition:
            return {
                agency: gallery.state.version
                for agency, gallery in self._galleries.items()
                if gallery.tiles <= self._stored_tiles.keys()
                and all(name in self._stored_tables for name in gallery.status_tables.values())
            }

    def summarize_galleries(self) -> HeartbeatRequest.Holdings:
        holdings = HeartbeatRequest.Holdings()
        with self._condition:
            for agency, version in self.get_complete_versions().items():
                tiles = [self._stored_tiles[tile] for tile in self._galleries[agency].tiles]
                summary = holdings.galleries[agency]
                summary.version, summary.records = version, sum(len(lanes.references) for lanes in tiles)
                summary.records_with_photo = sum(lanes.photo_count for lanes in tiles)
        return holdings

    def get_live_tiles(self) -> frozenset[TileName]:
        with self._condition:
            return frozenset(
                tile
                for gallery in self._galleries.values()
                for tile in gallery.tiles
                if tile in self._stored_tiles
            )

    def get_snapshot(self, min_versions: Mapping[str, int], timeout_seconds: float = 0) -> CatalogSnapshot:
        """Wait until each gallery in `min_versions` is complete at that version or later, or else raise."""

        def list_stale_agencies() -> list[str]:
            complete_versions = (
                dict.fromkeys(min_versions.keys() - self._galleries.keys(), 0) | self.get_complete_versions()
            )
            return sorted(
                agency
                for agency, version in min_versions.items()
                if complete_versions.get(agency, -1) < version
            )

        with self._condition:
            if not self._condition.wait_for(lambda: not list_stale_agencies(), timeout_seconds):
                agencies = ", ".join(list_stale_agencies())
                message = f"The matcher is waiting for the node of {agencies} to send its gallery."
                raise FedidError(Reason.GALLERY_STALE, message)
            galleries = {agency: self._galleries.get(agency, _EMPTY_MANIFEST) for agency in min_versions}
            return CatalogSnapshot(
                {agency: gallery.state.version for agency, gallery in galleries.items()},
                {
                    tile: self._stored_tiles[tile]
                    for gallery in galleries.values()
                    for tile in sorted(gallery.tiles)
                },
                {
                    tile: self._stored_tables[name]
                    for gallery in galleries.values()
                    for tile, name in gallery.status_tables.items()
                },
            )
