"""Maintenance of the index between searches, with a fake clock."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from fedid_core import limits
from fedid_core.ckks.circuits import packing
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.index import gallery_index
from fedid_matcher.index.blocks import IndexBlock
from fedid_matcher.index.gallery_index import GalleryIndex, IndexTarget
from fedid_matcher.storage.tiles import TileName
from fedid_training.harness.circuit import get_ephemeral_keys, get_ephemeral_reducer
from tests.support.scored_gallery import FACE_PLANE, build_photo_masks, build_query, decrypt_search_result

pytestmark = pytest.mark.slow

OLD_TILES = frozenset({TileName("dmv", 0, "a"), TileName("dmv", 1, "a"), TileName("dmv", 2, "a")})
NEW_TILES = OLD_TILES - {TileName("dmv", 1, "a")} | {TileName("dmv", 1, "b")}


def build_target(tiles):
    return IndexTarget(tiles, frozenset(["biometric", "biographic"]))


def open_blocks(directory):
    return IndexBlock.open_blocks(directory, get_ephemeral_reducer().evaluator)


class MaintainedIndex:
    def __init__(self, directory, monkeypatch):
        self.directory, self.now, self.read_count = directory, time.monotonic(), 0
        monkeypatch.setattr(gallery_index, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.reopen_index()
        self.complete_maintenance(build_target(OLD_TILES))

    def reopen_index(self):
        self.index = GalleryIndex(self.directory, get_ephemeral_reducer().evaluator, self._read_plane)

    def _read_plane(self, _tile, plane):
        self.read_count += 1
        return packing.encrypt_tile(get_ephemeral_keys()[1], {}, [plane])[0]

    def complete_maintenance(self, target, seconds=10, is_idle=True):
        self.index.run_maintenance(target, is_idle)
        self.now += seconds
        while self.index.run_maintenance(target, is_idle):
            pass
        self.index.run_maintenance(target, is_idle)

    def list_block_tiles(self):
        return [frozenset(block.tiles) for block in open_blocks(self.directory)]


@pytest.fixture
def maintained(tmp_path, monkeypatch):
    return MaintainedIndex(tmp_path, monkeypatch)


def test_a_restart_rebuilds_nothing(maintained):
    read_count = maintained.read_count
    maintained.reopen_index()
    maintained.complete_maintenance(build_target(OLD_TILES), seconds=1000)
    assert maintained.list_block_tiles() == [OLD_TILES] and maintained.read_count == read_count


def test_a_replaced_tile_is_merged_once_the_matcher_is_idle(maintained):
    maintained.complete_maintenance(build_target(NEW_TILES), is_idle=False)
    assert maintained.list_block_tiles() == [OLD_TILES]
    maintained.complete_maintenance(build_target(NEW_TILES))
    assert maintained.list_block_tiles() == [NEW_TILES]


@pytest.mark.parametrize("seconds", [limits.ERASURE_DEADLINE_SECONDS / 2, limits.ERASURE_DEADLINE_SECONDS])
def test_replaced_tile_is_erased_by_the_deadline_under_load(maintained, seconds):
    maintained.complete_maintenance(build_target(NEW_TILES), seconds, is_idle=False)
    assert OLD_TILES not in maintained.list_block_tiles()


def test_replaced_tile_is_erased_by_the_deadline_during_a_search(maintained):
    """A search holds the queue's lock, so `run_maintenance` never runs."""
    maintained.index.erase_overdue_blocks(NEW_TILES)
    assert maintained.list_block_tiles() == [OLD_TILES]
    maintained.now += limits.ERASURE_DEADLINE_SECONDS - 15
    maintained.index.erase_overdue_blocks(NEW_TILES)
    assert not list(maintained.directory.iterdir())
    maintained.complete_maintenance(build_target(NEW_TILES))
    assert maintained.list_block_tiles() == [NEW_TILES]


def test_a_block_of_format_1_is_dropped_since_it_may_mix_agencies(maintained):
    (metadata_path,) = maintained.directory.glob("*/block.json")
    metadata_path.write_text(metadata_path.read_text().replace('"format": 3', '"format": 1'))
    assert maintained.list_block_tiles() == []


def test_scrub_removes_a_damaged_block_and_keeps_an_intact_one(maintained):
    maintained.index.scrub_blocks(build_target(OLD_TILES))
    assert maintained.list_block_tiles() == [OLD_TILES]
    np.load(next(maintained.directory.glob("*/*.npy")), mmap_mode="r+")[1, 1, 5, 99] ^= 1
    maintained.index.scrub_blocks(build_target(OLD_TILES))
    assert maintained.list_block_tiles() == []


def test_blocks_are_built_by_build_missing_blocks_and_not_by_a_search(tmp_path):
    tile = packing.encrypt_tile(get_ephemeral_keys()[1], {}, [FACE_PLANE])[0]
    index = GalleryIndex(tmp_path, get_ephemeral_reducer().evaluator, lambda *_: tile)
    scope = dict.fromkeys(OLD_TILES, build_photo_masks(np.ones(LANE_COUNT)))
    row_sums = index.compute_indicators(build_query(Mode.FACE), scope).by_output[0]
    assert decrypt_search_result(row_sums) is False and not list(tmp_path.iterdir())
    assert not index.build_missing_blocks([FACE_PLANE], dict(list(scope.items())[:2]), IndexTarget(OLD_TILES))
    while index.build_missing_blocks([FACE_PLANE], scope, IndexTarget(OLD_TILES)):
        pass
    assert [(set(block.tiles), set(block.planes)) for block in open_blocks(tmp_path)] == [
        (OLD_TILES, {FACE_PLANE})
    ]


def test_a_block_with_too_few_baby_steps_is_built_again(maintained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gallery_index.matrix_product, "choose_baby_step_count", lambda *_: 1)
        maintained.complete_maintenance(build_target(NEW_TILES))
    assert [block.baby_step_count for block in open_blocks(maintained.directory)] == [1]
    maintained.complete_maintenance(build_target(NEW_TILES), seconds=60)
    assert [block.baby_step_count for block in open_blocks(maintained.directory)] == [4]
