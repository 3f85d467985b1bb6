"""Assigning the tiles of a search to the rows of as few score ciphertexts as possible. It does no I/O."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedid_core.slot_layout import ROW_COUNT


class BlockRowSet(NamedTuple):
    """A block's width, and the positions in it of the tiles that are searched."""

    width: int
    positions: Sequence[int]


ScoreCiphertextLayout = dict[int, list[int]]
"""Maps the index of each block in a score ciphertext to the row of each of the block's positions."""


def _assign_rows(block: BlockRowSet, layout: ScoreCiphertextLayout, row_count: int) -> list[int] | None:
    """A block's scores repeat every `width` rows, so a tile may take any row congruent to its position."""
    if not layout:
        return list(block.positions)
    used_rows, rows = {row for rows in layout.values() for row in rows}, []
    for position in block.positions:
        free_rows = (row for row in range(position, row_count, block.width) if row not in used_rows)
        if (row := next(free_rows, None)) is None:
            return None
        rows.append(row)
    return rows


def _pack_first_fit(blocks: Sequence[BlockRowSet], row_count: int) -> list[ScoreCiphertextLayout]:
    """Return an empty list if any block is wider than `row_count`."""
    if any(block.width > row_count for block in blocks):
        return []
    layouts: list[ScoreCiphertextLayout] = []
    open_layouts: list[ScoreCiphertextLayout] = []
    for index in sorted(range(len(blocks)), key=lambda n: -blocks[n].width):
        for layout in [*open_layouts, {}]:
            if rows := _assign_rows(blocks[index], layout, row_count):
                if not layout:
                    layouts.append(layout)
                    open_layouts.append(layout)
                layout[index] = rows
                break
        open_layouts = [layout for layout in open_layouts if sum(map(len, layout.values())) < row_count]
    return layouts


def pack_blocks(
    blocks: Sequence[BlockRowSet], *, allow_repetition: bool
) -> tuple[int, list[ScoreCiphertextLayout]]:
    """Return the row count of the score ciphertexts, and the layout of each.

    With `allow_repetition`, a layout may have fewer than ROW_COUNT rows. It is then repeated to fill the
    ciphertext, which saves rotations.
    """
    for row_count in (1 << bit for bit in range(ROW_COUNT.bit_length() - 1 if allow_repetition else 0)):
        if len(layouts := _pack_first_fit(blocks, row_count)) == 1:
            return row_count, layouts
    return ROW_COUNT, _pack_first_fit(blocks, ROW_COUNT)


def build_row_set(width: int, offset: int, tile_indices: Iterable[int]) -> BlockRowSet:
    return BlockRowSet(width, [(offset + index) % width for index in tile_indices])


def choose_offset(width: int, tile_count: int, other_row_sets: Sequence[BlockRowSet]) -> int:
    """Choose a new block's first position, to minimize the score ciphertexts and then the rows in use."""
    other_row_sets = [row_set for row_set in other_row_sets if len(row_set.positions) < ROW_COUNT]

    def compute_packing_cost(offset: int) -> tuple[int, int]:
        _, layouts = pack_blocks(
            [*other_row_sets, build_row_set(width, offset, range(tile_count))], allow_repetition=False
        )
        return len(layouts), sum(max(map(max, layout.values())) for layout in layouts)

    return min(range(width), key=compute_packing_cost) if tile_count < width else 0
