"""Choosing the blocks that a search uses, and the blocks that the index should have. It does no I/O."""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from fedid_core.slot_layout import ROW_COUNT
from fedid_matcher.storage.tiles import TileName

BlockTiles = tuple[TileName, ...]


def get_block_width(tile_count: int) -> int:
    return 1 << (tile_count - 1).bit_length()


def select_covering_blocks(
    blocks: Sequence[BlockTiles], required_tiles: Collection[TileName]
) -> tuple[dict[int, list[TileName]], list[TileName]]:
    """Choose from `blocks`, oldest first. Return the covered tiles by block index, and the uncovered tiles.

    A block that covers only one tile is skipped, because searching that tile directly costs less.
    """
    uncovered, covered_by_block = set(required_tiles), {}
    for index in sorted(
        range(len(blocks)), key=lambda n: (len(uncovered.intersection(blocks[n])), n), reverse=True
    ):
        if len(covered := [tile for tile in blocks[index] if tile in uncovered]) > 1:
            covered_by_block[index] = covered
            uncovered.difference_update(covered)
    return covered_by_block, sorted(uncovered)


def group_tiles(tiles: Iterable[TileName]) -> list[BlockTiles]:
    """Group tiles into blocks of one agency each, because a mask can't fully exclude another's tiles."""
    galleries = [tuple(agency_tiles) for _, agency_tiles in groupby(sorted(tiles), lambda tile: tile.agency)]
    return [
        agency_tiles[start : start + ROW_COUNT]
        for agency_tiles in galleries
        for start in range(0, len(agency_tiles), ROW_COUNT)
    ]


def plan_target_blocks(blocks: Sequence[BlockTiles], live_tiles: Collection[TileName]) -> list[BlockTiles]:
    """A full block keeps its tile positions across revisions, so that a write rebuilds only one block."""
    unassigned = {(tile.agency, tile.number): tile for tile in live_tiles}
    full_blocks = []
    for block in reversed(blocks):
        tile_keys = [(tile.agency, tile.number) for tile in block]
        if len(tile_keys) == ROW_COUNT and all(key in unassigned for key in tile_keys):
            full_blocks.append(tuple(unassigned.pop(key) for key in tile_keys))
    return [tiles for tiles in full_blocks + group_tiles(unassigned.values()) if len(tiles) > 1]
