"""One epoch's index. A search uses the blocks that exist, and maintenance builds better ones in between.

Invariants:
- A search reads each tile in its scope from exactly one source, in the revision that the scope names.
- A search builds nothing, and a block's plane never changes once it can be read.
- A block with a replaced tile still serves its other tiles, but is deleted within `ERASURE_DEADLINE_SECONDS`.
- A block holds the tiles of one agency, so a search reads nothing of an agency outside its scope.
"""

import threading
import time
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from fedid_core import limits
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import matrix_product
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.concurrency import parallel_map
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import ROW_COUNT
from fedid_core.storage import files
from fedid_matcher.index import block_planning, row_allocation, score_packing
from fedid_matcher.index.block_planning import BlockTiles
from fedid_matcher.index.blocks import IndexBlock, TileReader
from fedid_matcher.index.row_allocation import BlockRowSet
from fedid_matcher.index.score_packing import MatchIndicators, ScopedBlock
from fedid_matcher.storage.galleries import LaneMasks
from fedid_matcher.storage.scope import Scope
from fedid_matcher.storage.tiles import DamagedTileError, TileName

# A block is built once its tiles have stopped changing, or sooner if the block it replaces will soon expire.
_SHORT_DEBOUNCE_SECONDS = 5.0
_LONG_DEBOUNCE_SECONDS = 30.0
_URGENT_REBUILD_SECONDS = limits.ERASURE_DEADLINE_SECONDS / 4
_BLOCK_EXPIRY_SECONDS = limits.ERASURE_DEADLINE_SECONDS - 20
# While checks are queued, one time slice of building takes about as long as one check.
_BUILD_TIME_SLICE_SECONDS = 0.5
# Above this many unindexed tiles of one agency, indexing them is faster than searching them one by one.
_MAX_UNINDEXED_TILE_COUNT = 2


@dataclass(frozen=True)
class IndexTarget:
    """The tiles and planes that the index should hold. Other planes are indexed once they are searched."""

    tiles: frozenset[TileName]
    planes: frozenset[Plane] = frozenset()


class GalleryIndex:
    def __init__(self, directory: Path, evaluator: Evaluator, read_tile: TileReader) -> None:
        self._directory, self._evaluator, self._read_tile = directory, evaluator, read_tile
        self._blocks = list(IndexBlock.open_blocks(directory, evaluator))
        self._planes = {plane for block in self._blocks for plane in block.planes}
        self._live_since: dict[TileName, float] = {}
        self._removed_since: dict[TileName, float] = {}
        self._removal_lock = threading.Lock()
        self._active_build: tuple[IndexBlock, Iterator[None]] | None = None

    def compute_indicators(self, query: EncryptedQuery, scope: Scope) -> MatchIndicators:
        """This doesn't modify the index. Tiles that are in no complete block are searched one by one."""
        tiles_by_block, uncovered_tiles = self._select_blocks(scope, query.planes)
        blocks = [
            ScopedBlock(
                block.planes,
                block.get_row_set(tiles),
                [scope[tile] for tile in tiles],
                tiles,
            )
            for block, tiles in tiles_by_block.items()
        ]
        blocks += [self._load_unindexed_tile(tile, scope[tile], query.planes) for tile in uncovered_tiles]
        return score_packing.compute_indicators(self._evaluator, query, blocks)

    def build_missing_blocks(self, planes: Collection[Plane], scope: Scope, target: IndexTarget) -> bool:
        """If more blocks would speed up a search of `scope`, build for one time slice and return True."""
        self._apply_target(replace(target, tiles=target.tiles.union(scope)))
        uncovered_tiles = block_planning.group_tiles(self._select_blocks(scope, planes)[1])
        if not (
            tiles := next(
                (tiles for tiles in uncovered_tiles if len(tiles) > _MAX_UNINDEXED_TILE_COUNT), None
            )
        ):
            return False
        self._planes.update(planes)
        if self._active_build is None:
            current_blocks = (block for block in self._blocks if self._get_stale_seconds(block) is None)
            block = next(
                (block for block in current_blocks if len(set(tiles).intersection(block.tiles)) > 1), None
            )
            self._start_build(block or self._create_block(tiles), planes)
        self._advance_build(_BUILD_TIME_SLICE_SECONDS)
        return True

    def _select_blocks(
        self, tiles: Collection[TileName], planes: Collection[Plane]
    ) -> tuple[dict[IndexBlock, list[TileName]], list[TileName]]:
        """Return the tiles that each complete block covers, and the uncovered tiles."""
        complete_blocks = self._list_blocks_with_planes(planes)
        covered_by_index, uncovered_tiles = block_planning.select_covering_blocks(
            [block.tiles for block in complete_blocks], tiles
        )
        return {
            complete_blocks[index]: covered_tiles for index, covered_tiles in covered_by_index.items()
        }, uncovered_tiles

    def _list_blocks_with_planes(self, planes: Collection[Plane]) -> list[IndexBlock]:
        return [block for block in self._blocks if block.planes.keys() >= set(planes)]

    def _load_unindexed_tile(self, tile: TileName, masks: LaneMasks, planes: Sequence[Plane]) -> ScopedBlock:
        diagonals = parallel_map(lambda plane: Diagonals.from_tile(self._read_tile(tile, plane)), planes)
        return ScopedBlock(dict(zip(planes, diagonals, strict=True)), BlockRowSet(1, [0]), [masks], [tile])

    def _choose_baby_step_count(self, tiles: BlockTiles) -> int:
        return matrix_product.choose_baby_step_count(
            block_planning.get_block_width(len(tiles)),
            block_planning.get_block_width(max(len(self._live_since), 1)),
        )

    def _create_block(self, tiles: BlockTiles) -> IndexBlock:
        other_blocks, _ = self._select_blocks(self._live_since.keys() - tiles, self._planes)
        row_sets = [block.get_row_set(covered_tiles) for block, covered_tiles in other_blocks.items()]
        offset = row_allocation.choose_offset(
            block_planning.get_block_width(len(tiles)), len(tiles), row_sets
        )
        self._blocks.append(
            IndexBlock.create_block(
                self._directory, self._evaluator, tiles, offset, self._choose_baby_step_count(tiles)
            )
        )
        return self._blocks[-1]

    def _start_build(self, block: IndexBlock, planes: Collection[Plane]) -> None:
        missing_planes = sorted(set(planes) - block.planes.keys())
        steps = (block.build_plane(plane, self._read_tile) for plane in missing_planes)
        self._active_build = block, chain.from_iterable(steps)

    def _apply_target(self, target: IndexTarget) -> None:
        now = time.monotonic()
        self._planes |= target.planes
        self._live_since = {tile: self._live_since.get(tile, now) for tile in target.tiles}
        self._record_removed_tiles(target.tiles)
        for block in self._list_expired_blocks():
            self._remove_block(block)

    def _record_removed_tiles(self, live_tiles: Set[TileName]) -> None:
        """Record when each indexed tile was first missing from `live_tiles`. Any thread may call this."""
        now, previous_times = time.monotonic(), self._removed_since
        removed_tiles = {tile for block in list(self._blocks) for tile in block.tiles} - live_tiles
        self._removed_since = {tile: previous_times.get(tile, now) for tile in removed_tiles}

    def _list_expired_blocks(self) -> list[IndexBlock]:
        """Return the blocks that have held a removed tile for too long. Any thread may call this."""
        blocks = list(self._blocks) if self._removed_since else []
        return [block for block in blocks if (self._get_stale_seconds(block) or 0) > _BLOCK_EXPIRY_SECONDS]

    def erase_overdue_blocks(self, live_tiles: Set[TileName]) -> None:
        """Delete the files of expired blocks, even during a search, whose mappings stay valid."""
        self._record_removed_tiles(live_tiles)
        for block in self._list_expired_blocks():
            with self._removal_lock:
                files.remove_path(block.directory)

    def _get_stale_seconds(self, block: IndexBlock) -> float | None:
        removed_since = self._removed_since
        times = [removed_since[tile] for tile in block.tiles if tile in removed_since]
        return time.monotonic() - min(times) if times else None

    def _remove_block(self, block: IndexBlock) -> None:
        if self._active_build and self._active_build[0] is block:
            self._active_build = None
        self._blocks.remove(block)
        with self._removal_lock:
            files.remove_path(block.directory)

    def scrub_blocks(self, target: IndexTarget) -> None:
        """Remove the blocks that are damaged or hold a removed tile, since either could corrupt a search."""
        self._apply_target(target)
        for block in list(self._blocks):
            if self._get_stale_seconds(block) is not None or not block.is_intact():
                self._remove_block(block)

    def run_maintenance(self, target: IndexTarget, is_idle: bool) -> bool:
        """Run one short step, and return True if work remains. Unless `is_idle`, only urgent builds run."""
        self._apply_target(target)
        self._remove_superseded_blocks()
        is_urgent = any(
            (self._get_stale_seconds(block) or 0) > _URGENT_REBUILD_SECONDS for block in self._blocks
        )
        if not (is_idle or is_urgent):
            return False
        if self._active_build is None and (tiles := self._plan_next_block(is_urgent)):
            block = next(
                (b for b in self._blocks if b.tiles == tiles and not self._needs_more_baby_steps(b)), None
            )
            self._start_build(block or self._create_block(tiles), self._planes)
        self._advance_build(0 if is_idle else _BUILD_TIME_SLICE_SECONDS)
        return self._active_build is not None

    def _advance_build(self, duration_seconds: float) -> None:
        """Run build steps for `duration_seconds`, and at least one step."""
        deadline = time.monotonic() + duration_seconds
        self._run_build_step()
        while self._active_build and time.monotonic() < deadline:
            self._run_build_step()

    def _run_build_step(self) -> None:
        if self._active_build:
            (block, steps), self._active_build = self._active_build, None
            try:
                next(steps)
                self._active_build = block, steps
            except StopIteration:
                pass
            except DamagedTileError as error:
                if error.tile in self._live_since:  # Otherwise the tile was replaced during the build.
                    raise

    def _needs_more_baby_steps(self, block: IndexBlock) -> bool:
        """True if `block` was built for smaller galleries, for which fewer baby steps were optimal."""
        return block.baby_step_count < self._choose_baby_step_count(block.tiles)

    def _remove_superseded_blocks(self) -> None:
        complete_blocks = self._list_blocks_with_planes(self._planes)
        selected_blocks, uncovered_tiles = self._select_blocks(self._live_since, self._planes)
        for block in list(self._blocks):
            if block in complete_blocks:
                is_useful = block in selected_blocks
            else:
                is_building = self._active_build and self._active_build[0] is block
                is_useful = bool(
                    is_building or (block.planes and len(set(uncovered_tiles).intersection(block.tiles)) > 1)
                )
            if not is_useful:
                self._remove_block(block)

    def _plan_next_block(self, is_urgent: bool) -> BlockTiles | None:
        current_blocks = [
            block.tiles
            for block in self._list_blocks_with_planes(self._planes)
            if not self._needs_more_baby_steps(block)
        ]
        indexed = {tile for tiles in current_blocks for tile in tiles}
        for tiles in block_planning.plan_target_blocks(
            [block.tiles for block in self._blocks], self._live_since
        ):
            if tiles in current_blocks:
                continue
            unchanged_seconds = time.monotonic() - max(self._live_since[tile] for tile in tiles)
            # While a gallery grows, its last block gets the short debounce only when its size has doubled.
            use_short_debounce = (
                self._removed_since or len(tiles) == ROW_COUNT or 2 * len(set(tiles) - indexed) >= len(tiles)
            )
            if is_urgent or unchanged_seconds > (
                _SHORT_DEBOUNCE_SECONDS if use_short_debounce else _LONG_DEBOUNCE_SECONDS
            ):
                return tiles
        return None
