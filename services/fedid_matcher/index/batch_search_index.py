"""One epoch's index for batches: a block for each plane of each tile, 16 times the tile's size.

Blocks are built when a batch needs them. They are memory-mapped from anonymous temporary files, so the
operating system can page them out, and no data remains on disk after an eviction or the end of the process.
"""

import shutil
import tempfile
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fedid.errors import FedidError, Reason
from fedid_core import limits
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import batch_product
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.concurrency import parallel_map
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import SEARCH_BATCH_SIZE
from fedid_matcher.index import score_packing
from fedid_matcher.index.blocks import TileReader
from fedid_matcher.index.row_allocation import BlockRowSet
from fedid_matcher.index.score_packing import MatchIndicators, ScopedBlock
from fedid_matcher.storage.scope import Scope
from fedid_matcher.storage.tiles import TileName

_BlockKey = tuple[TileName, Plane]


class BatchSearchIndex:
    def __init__(self, directory: Path, evaluator: Evaluator, read_tile: TileReader) -> None:
        self._directory, self._evaluator, self._read_tile = directory, evaluator, read_tile
        self._blocks: dict[_BlockKey, Diagonals] = {}
        self._last_use_times: dict[_BlockKey, float] = {}

    def list_missing_tiles(self, tiles: Collection[TileName], planes: Sequence[Plane]) -> list[TileName]:
        """Return the tiles that have no block for at least one of `planes`."""
        return [tile for tile in tiles if any((tile, plane) not in self._blocks for plane in planes)]

    def index_next_tile(self, tiles: Collection[TileName], planes: Sequence[Plane]) -> None:
        """Build the blocks of one missing tile."""
        self._reserve_blocks(tiles, planes)
        for tile in self.list_missing_tiles(tiles, planes)[:1]:
            if shutil.disk_usage(self._directory).free < limits.BATCH_MIN_FREE_DISK_BYTES:
                raise FedidError(Reason.DISK_FULL, "The matcher's disk is too full to index for a batch.")
            missing_planes = [plane for plane in planes if (tile, plane) not in self._blocks]
            parallel_map(partial(self._build_block, tile), missing_planes)

    def _build_block(self, tile: TileName, plane: Plane) -> None:
        diagonals = batch_product.build_diagonals(self._evaluator, self._read_tile(tile, plane))
        with tempfile.TemporaryFile(dir=self._directory) as file:
            file.write(diagonals.data)
            file.flush()
            mapped = np.memmap(file, np.uint32, "r", shape=diagonals.shape)
        self._blocks[tile, plane] = self._evaluator.backend.cache_diagonals(
            Diagonals.from_interleaved(np.asarray(mapped), SEARCH_BATCH_SIZE)
        )

    def compute_indicators(self, query: EncryptedQuery, scope: Scope) -> MatchIndicators:
        planes = query.planes
        self._reserve_blocks(scope, planes)
        for _ in self.list_missing_tiles(scope, planes):
            self.index_next_tile(scope, planes)
        blocks = [
            ScopedBlock(
                {plane: self._blocks[tile, plane] for plane in planes},
                BlockRowSet(SEARCH_BATCH_SIZE, range(SEARCH_BATCH_SIZE)),
                batch_product.build_shifted_masks(masks),
                [tile],
            )
            for tile, masks in scope.items()
        ]
        return score_packing.compute_indicators(self._evaluator, query, blocks)

    def evict_expired_blocks(self, live_tiles: Collection[TileName]) -> None:
        if self._blocks and shutil.disk_usage(self._directory).free < limits.BATCH_MIN_FREE_DISK_BYTES / 2:
            self._retain_blocks([])
        cutoff_time = time.monotonic() - limits.BATCH_BLOCK_TTL_SECONDS
        self._retain_blocks(
            [
                key
                for key, last_use_time in self._last_use_times.items()
                if key[0] in live_tiles and last_use_time > cutoff_time
            ]
        )

    def _reserve_blocks(self, tiles: Collection[TileName], planes: Sequence[Plane]) -> None:
        """Mark these blocks as used, and evict the least recently used blocks to free capacity for them."""
        use_times = {(tile, plane): time.monotonic() for tile in tiles for plane in planes}
        self._last_use_times |= use_times
        # A gallery may grow beyond the limit after its batch was admitted.
        capacity = max(limits.MAX_BATCH_BLOCKS, len(use_times))
        self._retain_blocks(sorted(self._last_use_times, key=self._last_use_times.__getitem__)[-capacity:])

    def _retain_blocks(self, block_keys: Collection[_BlockKey]) -> None:
        self._last_use_times = {key: self._last_use_times[key] for key in block_keys}
        self._blocks = {key: self._blocks[key] for key in block_keys if key in self._blocks}
