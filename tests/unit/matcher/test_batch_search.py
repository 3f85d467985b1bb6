"""Batches of sixteen people, compared with the plaintext reference, with the production CKKS parameters."""

import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fedid import Reason
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH
from fedid_core import decoding, limits
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import batch_product, packing
from fedid_core.comparator import SEARCH_COMPARATOR, TRANSITION_BAND
from fedid_core.rules.schema import DIMENSIONS, Mode
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SEARCH_BATCH_SIZE, SLOT_COUNT, get_batch_slot_index
from fedid_matcher.index import batch_search_index
from fedid_matcher.index.batch_search_index import BatchSearchIndex
from fedid_matcher.scheduling.batch_cost_model import BatchCostModel
from fedid_matcher.storage.tiles import TileName
from fedid_training.harness.circuit import (
    InMemoryGallery,
    decrypt_scores,
    get_ephemeral_keys,
    get_ephemeral_reducer,
)
from tests.support.people import assert_raises_reason
from tests.support.scored_gallery import (
    ABOVE_THRESHOLD,
    BELOW_THRESHOLD,
    BIOGRAPHIC_PLANE,
    FACE_PLANE,
    PLANES,
    THRESHOLD,
    add_ciphertexts,
    build_photo_masks,
    build_query,
    compute_plaintext_margin,
)

pytestmark = pytest.mark.slow

PROBES = np.linalg.qr(np.random.default_rng(0).normal(size=(len(PLANES), DIMENSIONS, SEARCH_BATCH_SIZE)))[0]
PEOPLE = [
    dict(zip(PLANES, PROBES[..., batch_index], strict=True)) for batch_index in range(SEARCH_BATCH_SIZE)
]


class BatchGallery:
    def __init__(self, scores, directory):
        """Build random templates with exactly `scores`, which has shape (records, planes, batch size)."""
        vectors = (
            np.random.default_rng(1).normal(size=(len(scores), len(PLANES), DIMENSIONS)) / DIMENSIONS**0.5
        )
        vectors += np.einsum("rps,pds->rpd", scores - np.einsum("rpd,pds->rps", vectors, PROBES), PROBES)
        self.gallery = InMemoryGallery([dict(zip(PLANES, planes, strict=True)) for planes in vectors])
        self.index = BatchSearchIndex(
            directory, get_ephemeral_reducer().evaluator, cache(self.gallery.read_plane)
        )

    def compute_indicators(self, mode, operation, scope=None, people=PEOPLE):
        return self.index.compute_indicators(
            build_query(mode, operation, people), self.gallery.scope if scope is None else scope
        )


def decrypt_batch_results(row_sums):
    bit, guard = map(
        get_ephemeral_keys()[0].decrypt_slots,
        get_ephemeral_reducer().reduce_search(row_sums, SEARCH_BATCH_SIZE),
    )
    return [
        decoding.decode_search_bit(bit, guard, batch_index, SEARCH_BATCH_SIZE)
        for batch_index in range(SEARCH_BATCH_SIZE)
    ]


def generate_nonmatch_scores(record_count):
    return np.random.default_rng(record_count).uniform(
        -0.3, 0.25, (record_count, len(PLANES), SEARCH_BATCH_SIZE)
    )


def test_each_score_is_in_the_slot_that_the_authority_reads(tmp_path):
    scores = generate_nonmatch_scores(LANE_COUNT)
    gallery, (_, public_key) = BatchGallery(scores, tmp_path).gallery, get_ephemeral_keys()
    evaluator = get_ephemeral_reducer().evaluator
    block = Diagonals.from_interleaved(
        batch_product.build_diagonals(evaluator, gallery.read_plane(gallery.tiles[0], FACE_PLANE)),
        SEARCH_BATCH_SIZE,
    )
    (probe,) = packing.encrypt_probe(public_key, OPERATION_SEARCH, PEOPLE, [FACE_PLANE])
    actual = decrypt_scores(block, batch_product.rotate_probe(evaluator, evaluator.backend.to_device(probe)))
    positions = [
        [get_batch_slot_index(lane, batch_index) for batch_index in range(SEARCH_BATCH_SIZE)]
        for lane in range(LANE_COUNT)
    ]
    assert (np.array(positions) % SEARCH_BATCH_SIZE == np.arange(SEARCH_BATCH_SIZE)).all()
    assert abs(actual[positions] - scores[:, 0]).max() < 5e-4


@pytest.fixture(scope="module")
def five_tiles(tmp_path_factory):
    """A gallery that fills two score ciphertexts.

    Even batch indices have a match, in the lanes that wrap and at both ends. Odd ones have a near match.
    """
    scores = generate_nonmatch_scores(4 * LANE_COUNT + 3)
    for batch_index, record in enumerate(
        [0, 1, 14, 15, 255, 256, 257, 300, 527, 700, 768, 769, 1023, 1024, 1026, 5]
    ):
        scores[record, :, batch_index] = BELOW_THRESHOLD if batch_index % 2 else ABOVE_THRESHOLD
    scores[40, :, 1] = (0.3, 1, 0.3, 1)  # The same biographic details, but a different face.
    return scores, BatchGallery(scores, tmp_path_factory.mktemp("batch"))


@pytest.mark.parametrize("mode", [Mode.SCORE, Mode.BIOGRAPHIC])
def test_batched_search_agrees_with_the_plaintext_reference(five_tiles, mode):
    scores, batch_gallery = five_tiles
    expected = [
        bool((compute_plaintext_margin(mode, scores[..., batch_index]) > 0).any())
        for batch_index in range(SEARCH_BATCH_SIZE)
    ]
    assert sum(expected) == (8 if mode is Mode.SCORE else 9)
    assert (
        decrypt_batch_results(batch_gallery.compute_indicators(mode, OPERATION_SEARCH).by_output[0])
        == expected
    )


def test_batch_respects_its_scope_and_unused_indices_do_not_match(five_tiles):
    _, batch_gallery = five_tiles
    scope = {batch_gallery.gallery.tiles[0]: build_photo_masks(np.arange(LANE_COUNT) != 14)}
    results = decrypt_batch_results(
        batch_gallery.compute_indicators(Mode.SCORE, OPERATION_SEARCH, scope).by_output[0]
    )
    assert np.flatnonzero(results).tolist() == [0, 4]
    assert (
        decrypt_batch_results(
            batch_gallery.compute_indicators(Mode.SCORE, OPERATION_SEARCH, scope, PEOPLE[:3]).by_output[0]
        )
        == [True] + [False] * 15
    )
    assert (
        decrypt_batch_results(batch_gallery.compute_indicators(Mode.SCORE, OPERATION_SEARCH, {}).by_output[0])
        == [False] * SEARCH_BATCH_SIZE
    )


def test_batched_identify_agrees_with_the_plaintext_reference(five_tiles):
    scores, batch_gallery = five_tiles
    indicators = batch_gallery.compute_indicators(Mode.SCORE, OPERATION_IDENTIFY)
    results = get_ephemeral_reducer().reduce_per_record(indicators.by_output[0])
    bits = decoding.decode_record_bits(
        np.concatenate([get_ephemeral_keys()[0].decrypt_slots(result) for result in results])
    )
    first_slots = {
        tile.number: (n * ROW_COUNT + row) * LANE_COUNT
        for n, rows in enumerate(indicators.tiles_by_row)
        for row, tile in rows.items()
    }
    for batch_index in range(SEARCH_BATCH_SIZE):
        margins = compute_plaintext_margin(Mode.SCORE, scores[..., batch_index])
        assert abs(margins).min() > TRANSITION_BAND
        positions = [
            get_batch_slot_index(first_slots[n // LANE_COUNT] + n % LANE_COUNT, batch_index)
            for n in range(len(scores))
        ]
        assert np.array_equal(bits[positions], margins > 0)


def test_overflow_at_one_index_leaves_results_all_correct_or_all_none(tmp_path):
    scores = np.zeros((2, len(PLANES), SEARCH_BATCH_SIZE))
    scores[0, :, 3] = scores[1, :, 8] = THRESHOLD + 0.3
    batch_gallery = BatchGallery(scores, tmp_path)
    repeated, single = (
        batch_gallery.compute_indicators(
            Mode.FACE,
            OPERATION_SEARCH,
            {batch_gallery.gallery.tiles[0]: build_photo_masks(np.arange(LANE_COUNT) == n)},
        ).by_output[0][0]
        for n in range(2)
    )
    for count in (10, 20, 25, 30, 35, 40, 43, 44, 45, 46, 47, 50, 60, 200):
        results = decrypt_batch_results([add_ciphertexts(single, *[repeated] * count)])
        assert results == [batch_index in (3, 8) for batch_index in range(SEARCH_BATCH_SIZE)] or (
            count > 10 and set(results) == {None}
        )
    assert set(results) == {None}


def test_batch_decodes_only_if_every_bit_is_valid():
    slots = np.full(SLOT_COUNT, SEARCH_COMPARATOR.match_value, complex)
    assert decoding.decode_search_bit(slots, slots, 0, SEARCH_BATCH_SIZE)
    slots[5::SEARCH_BATCH_SIZE] = 100
    assert decoding.decode_search_bit(slots, slots, 0, SEARCH_BATCH_SIZE) is None


def test_each_batch_index_has_independent_noise():
    offsets = (
        decoding.generate_search_noise(np.random.default_rng(0).bytes, SEARCH_BATCH_SIZE)
        .real.reshape(-1, SEARCH_BATCH_SIZE)
        .mean(axis=0)
    )
    assert np.ptp(offsets) > 0.3


@pytest.fixture
def indexed_tile(tmp_path, monkeypatch):
    """An index of one tile, its tiles, and the fake clock that it uses."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(batch_search_index, "time", SimpleNamespace(monotonic=lambda: clock.now))
    batch_gallery = BatchGallery(generate_nonmatch_scores(1), tmp_path)
    batch_gallery.index.index_next_tile(batch_gallery.gallery.tiles, [FACE_PLANE])
    return batch_gallery.index, batch_gallery.gallery.tiles, clock


def test_block_of_a_replaced_tile_is_evicted_and_leaves_no_file(indexed_tile, tmp_path):
    index, tiles, _ = indexed_tile
    index.evict_expired_blocks(tiles)
    assert not index.list_missing_tiles(tiles, [FACE_PLANE]) and not list(tmp_path.iterdir())
    index.evict_expired_blocks([TileName("gallery", 0, "later")])
    assert index.list_missing_tiles(tiles, [FACE_PLANE])
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_blocks_are_bounded_in_number_and_age(indexed_tile, monkeypatch):
    index, tiles, clock = indexed_tile
    monkeypatch.setattr(limits, "MAX_BATCH_BLOCKS", 1)
    clock.now += 1
    index.index_next_tile(tiles, [BIOGRAPHIC_PLANE])
    assert index.list_missing_tiles(tiles, [FACE_PLANE]) and not index.list_missing_tiles(
        tiles, [BIOGRAPHIC_PLANE]
    )
    clock.now += limits.BATCH_BLOCK_TTL_SECONDS + 1
    index.evict_expired_blocks(tiles)
    assert index.list_missing_tiles(tiles, [BIOGRAPHIC_PLANE])


def test_blocks_are_evicted_and_not_built_when_disk_space_is_low(indexed_tile, monkeypatch):
    index, tiles, _ = indexed_tile
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    with assert_raises_reason(Reason.DISK_FULL):
        index.index_next_tile(tiles, [BIOGRAPHIC_PLANE])
    index.evict_expired_blocks(tiles)
    assert index.list_missing_tiles(tiles, [FACE_PLANE])


@pytest.mark.parametrize(
    ("batch_size", "tile_count", "missing_count", "declined_count"),
    [
        (16, 4, 4, 0),
        (3, 4, 0, 0),
        (4, 4, 4, 3),
        (16, 20, 0, 0),
        (16, 20, 20, 3),
        (2, 4, 0, None),
        (16, 25, 0, None),
    ],
)
def test_batch_is_admitted_once_savings_cover_the_index_cost(
    batch_size, tile_count, missing_count, declined_count
):
    cost_model, steps = BatchCostModel(), []

    def prepare_index(should_build):
        steps.append(should_build)
        return missing_count - sum(steps)

    assert (
        next((n for n in range(9) if cost_model.admit_batch(batch_size, tile_count, 2, prepare_index)), None)
        == declined_count
    )
    assert sum(steps) == missing_count
