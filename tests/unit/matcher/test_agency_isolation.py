"""One agency's invalid ciphertexts must not affect other checks, and must fail an integrity check."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from fedid_core import decoding
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends import get_backend
from fedid_core.ckks.circuits import packing
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.checks import integrity_check
from fedid_matcher.index.gallery_index import GalleryIndex
from fedid_matcher.storage.galleries import CatalogSnapshot
from fedid_matcher.storage.tiles import TileName
from fedid_training.harness.circuit import build_index_and_search, get_ephemeral_keys, get_ephemeral_reducer
from tests.support.malicious_node import generate_random_ciphertext, multiply_by_ten
from tests.support.scored_gallery import (
    ABOVE_THRESHOLD,
    FACE_PLANE,
    PLANES,
    build_photo_masks,
    build_query,
    build_records_with_scores,
    decrypt_search_result,
)

pytestmark = pytest.mark.slow


@cache
def encrypt_valid_tile(matching_lane=None):
    scores = np.zeros((LANE_COUNT, 4))
    scores[[] if matching_lane is None else matching_lane] = ABOVE_THRESHOLD
    return packing.encrypt_tile(
        get_ephemeral_keys()[1], dict(enumerate(build_records_with_scores(scores))), [FACE_PLANE]
    )[0]


def test_search_is_bit_identical_for_any_out_of_scope_tiles(tmp_path):
    tiles = [TileName(agency, number, "0") for agency in ("bank", "dmv", "passport") for number in range(3)]
    query = build_query(Mode.FACE)
    scope = dict.fromkeys(tiles, build_photo_masks(np.ones(LANE_COUNT)))
    results = []
    for name, out_of_scope_tile in {
        "a match": encrypt_valid_tile(3),
        "noise": generate_random_ciphertext(encrypt_valid_tile()),
    }.items():
        by_agency = {"bank": encrypt_valid_tile(), "dmv": encrypt_valid_tile(), "passport": out_of_scope_tile}
        index = GalleryIndex(
            tmp_path / name,
            get_ephemeral_reducer().evaluator,
            lambda tile, _, by_agency=by_agency: by_agency[tile.agency],
        )
        build_index_and_search(index, query, scope, tiles)  # It indexes all three agencies.
        results += index.compute_indicators(query, {tile: scope[tile] for tile in tiles[:6]}).by_output
    assert np.array_equal(*results) and decrypt_search_result(results[0]) is False


def test_adjacent_blocks_in_one_score_ciphertext_match_their_records(tmp_path):
    sizes = {"bank": 17, "dmv": 17, "passport": 17}
    tiles = [TileName(agency, number, "0") for agency, size in sizes.items() for number in range(size)]
    index = GalleryIndex(
        tmp_path, get_ephemeral_reducer().evaluator, lambda tile, _: encrypt_valid_tile(tile.number)
    )
    query, lanes = build_query(Mode.FACE), np.arange(LANE_COUNT)
    for matching_tile in (None, TileName("dmv", 16, "0"), TileName("passport", 2, "0")):
        scope = {tile: build_photo_masks((lanes != tile.number) | (tile == matching_tile)) for tile in tiles}
        assert decrypt_search_result(build_index_and_search(index, query, scope, tiles).by_output[0]) is (
            matching_tile is not None
        )


def passes_integrity_check(ciphertexts):
    """Each four consecutive `ciphertexts` are the planes of one tile."""
    names = [(TileName("dmv", n // 4, "0"), PLANES[n % 4]) for n in range(len(ciphertexts))]
    stored = dict(zip(names, ciphertexts, strict=True))
    tile_store = SimpleNamespace(read_plane=lambda tile, plane: stored[tile, plane])
    epoch = SimpleNamespace(
        reducer=get_ephemeral_reducer(), planes=PLANES, catalog=SimpleNamespace(tile_store=tile_store)
    )
    combination = integrity_check.compute_random_combination(
        epoch, CatalogSnapshot({}, dict.fromkeys(tile for tile, _ in names))
    )
    bits = decoding.decode_record_bits(
        get_ephemeral_keys()[0].decrypt_slots(
            integrity_check.compare_random_probe(epoch.reducer, combination)[0]
        )
    )
    return bits is not None and not bits.any()


@pytest.mark.parametrize("count", [0, 4, 200])
def test_identical_valid_tiles_pass_the_integrity_check(count):
    assert passes_integrity_check([encrypt_valid_tile()] * count)


def test_noise_fails_the_integrity_check_even_if_another_plane_negates_it():
    valid, noise = encrypt_valid_tile(), generate_random_ciphertext(encrypt_valid_tile())
    evaluator = Evaluator({}, get_backend("cpu"))
    assert not passes_integrity_check(
        [evaluator.add_ciphertexts(valid, noise), evaluator.subtract_ciphertexts(valid, noise), valid, valid]
    )


def test_oversized_tile_fails_the_integrity_check():
    assert not passes_integrity_check(
        [multiply_by_ten(multiply_by_ten(multiply_by_ten(encrypt_valid_tile()))), *[encrypt_valid_tile()] * 3]
    )
