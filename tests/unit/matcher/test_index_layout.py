"""The grouping of tiles into blocks, and the assignment of blocks to the rows of score ciphertexts."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fedid_matcher.index import block_planning
from fedid_matcher.index.row_allocation import BlockRowSet, build_row_set, choose_offset, pack_blocks
from fedid_matcher.storage.tiles import TileName

ROW_SETS = st.sampled_from([1, 2, 4, 8, 16, 32, 64]).flatmap(
    lambda width: st.builds(
        BlockRowSet, st.just(width), st.lists(st.integers(0, width - 1), min_size=1, unique=True)
    )
)


@settings(derandomize=True, database=None)
@given(st.lists(ROW_SETS, min_size=1, max_size=8), st.booleans())
def test_each_tile_gets_a_distinct_row_congruent_to_its_position(blocks, allow_repetition):
    row_count, layouts = pack_blocks(blocks, allow_repetition=allow_repetition)
    assert sorted(index for layout in layouts for index in layout) == list(range(len(blocks)))
    for layout in layouts:
        rows = [row for rows in layout.values() for row in rows]
        assert len(set(rows)) == len(rows) and max(rows) < row_count
        for index, rows in layout.items():
            assert [row % blocks[index].width for row in rows] == blocks[index].positions
            assert row_count % blocks[index].width == 0


def test_rewritten_tile_reuses_the_row_of_its_old_revision():
    blocks = [BlockRowSet(64, [position for position in range(64) if position != 9]), BlockRowSet(1, [0])]
    assert len(pack_blocks(blocks, allow_repetition=True)[1]) == 1


def test_three_agencies_fill_one_score_ciphertext_and_share_no_block():
    sizes = {"bank": 22, "dmv": 21, "passport": 21}
    groups = block_planning.group_tiles(
        TileName(agency, n, "0") for agency, size in sizes.items() for n in range(size)
    )
    assert [{tile.agency for tile in group} for group in groups] == [{agency} for agency in sizes]
    blocks = []
    for group in groups:
        blocks.append(build_row_set(32, choose_offset(32, len(group), blocks), range(len(group))))
    assert len(pack_blocks(blocks, allow_repetition=True)[1]) == 1


def test_a_write_changes_only_its_own_block():
    tiles = [TileName("dmv", number, "old") for number in range(150)]
    before = block_planning.plan_target_blocks([], tiles)
    tiles[70] = TileName("dmv", 70, "new")
    after = block_planning.plan_target_blocks(before, tiles)
    assert len(set(after) - set(before)) == 1
    assert sorted(tile for block in after for tile in block) == sorted(tiles)
