"""A cache of tile planes for batches of Verifies. The batches of one file read the same tiles many times."""

import threading
import time
from collections.abc import Container

from fedid_core.ckks.scheme.residues import Residues
from fedid_core.rules.schema import Plane
from fedid_matcher.storage.tiles import DuckDbTileStore, TileName

# Each entry is 5.5 MB. This is the number of planes that default Verifies read across 16,384 records.
_MAX_ENTRY_COUNT = 192
_IDLE_SECONDS = 30.0


class TileCache:
    def __init__(self, tile_store: DuckDbTileStore) -> None:
        self._tile_store, self._lock = tile_store, threading.Lock()
        self._entries: dict[tuple[TileName, Plane], Residues] = {}
        self._last_read_time = 0.0

    def read_plane(self, tile: TileName, plane: Plane) -> Residues:
        """A full cache replaces no entry: batches read tiles at random, so that would gain no hits."""
        self._last_read_time = time.monotonic()
        if (ciphertext := self._entries.get((tile, plane))) is None:
            ciphertext = self._tile_store.read_plane(tile, plane)
            with self._lock:
                if len(self._entries) < _MAX_ENTRY_COUNT:
                    self._entries[tile, plane] = ciphertext
        return ciphertext

    def evict_expired_entries(self, live_tiles: Container[TileName]) -> None:
        is_in_use = time.monotonic() - self._last_read_time < _IDLE_SECONDS
        with self._lock:
            self._entries = {
                key: ciphertext
                for key, ciphertext in self._entries.items()
                if is_in_use and key[0] in live_tiles
            }
