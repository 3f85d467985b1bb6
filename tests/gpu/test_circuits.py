"""The circuits give the CPU's bits on a back end with batches: the GPU if there is one."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH, OPERATION_VERIFY
from fedid_core import decoding
from fedid_core.ckks.backends import get_backend
from fedid_core.ckks.backends.gpu import detection
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import batch_product, search_circuit, verify_circuit
from fedid_core.ckks.circuits.search_circuit import MaskedBlock
from fedid_core.rules.conditions import NO_PHOTO, Condition, Term
from fedid_core.rules.plans import PlannedCondition
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.index.gallery_index import GalleryIndex
from fedid_training.harness.circuit import (
    InMemoryGallery,
    build_encrypted_query,
    build_index_and_search,
    get_ephemeral_keys,
    get_ephemeral_reducer,
)
from tests.gpu.batching_backend import BatchingBackend
from tests.support.scored_gallery import (
    ABOVE_THRESHOLD,
    BIOGRAPHIC_PLANE,
    CONDITIONS,
    FACE_PLANE,
    PROBE,
    RULES,
    build_query,
    build_records_with_scores,
)

pytestmark = pytest.mark.slow

MATCHING_RECORD = 5
GALLERY = InMemoryGallery(
    build_records_with_scores(
        np.outer(np.arange(3 * LANE_COUNT) == MATCHING_RECORD, [ABOVE_THRESHOLD + 0.1] * 4)
    )
)


@pytest.fixture(scope="module")
def tiles():
    return {
        tile: {plane: GALLERY.read_plane(tile, plane) for plane in (FACE_PLANE, BIOGRAPHIC_PLANE)}
        for tile in GALLERY.tiles
    }


@pytest.fixture(scope="module")
def reducers():
    """For the CPU and for the back end under test, with the same keys."""
    default = get_ephemeral_reducer()
    evaluator = copy.copy(default.evaluator)
    has_gpu = evaluator.backend is not get_backend("cpu")
    evaluator.backend = get_backend("cpu") if has_gpu else BatchingBackend()
    evaluator._keys = {
        name: evaluator.backend.to_device(default.evaluator.backend.to_host(key))
        for name, key in evaluator._keys.items()
    }
    return [replace(default, evaluator=evaluator), default][:: 1 if has_gpu else -1]


def test_score_ciphertexts_in_batches_keep_their_own_masks_and_their_order(reducers, tiles):
    """The second score ciphertext has another shape, so it is evaluated apart from the other two."""
    without_photo = Condition.from_comparisons(
        [Term.from_threshold({BIOGRAPHIC_PLANE: 1, NO_PHOTO: 0.1}, 0.5)]
    )
    decisions = [[PlannedCondition(CONDITIONS[Mode.FACE], False)], [PlannedCondition(without_photo, True)]]
    query = build_encrypted_query(RULES, OPERATION_IDENTIFY, decisions, [PROBE])
    masks = (
        np.random.default_rng(0).integers(0, 3, (3, 1, LANE_COUNT))[:, None]
        == np.array([0, 1])[:, None, None]
    )
    blocks = [
        MaskedBlock({plane: Diagonals.from_tile(tile) for plane, tile in planes.items()}, mask)
        for planes, mask in zip(tiles.values(), masks, strict=True)
    ]
    block_groups = [
        [blocks[0]],
        [blocks[1], replace(blocks[0], masks=~masks[1].any(axis=0) & masks[0])],
        [blocks[2]],
    ]
    expected, actual = (
        [
            list(map(reducer.evaluator.backend.to_host, indicators))
            for indicators in search_circuit.compute_indicators(reducer.evaluator, query, block_groups)
        ]
        for reducer in reducers
    )
    assert np.array_equal(actual, expected)


def test_a_search_builds_the_same_index_and_finds_the_record(reducers, tiles, tmp_path):
    query, by_backend = build_query(Mode.SCORE, OPERATION_SEARCH), []
    for name, reducer in zip(("cpu", "batching"), reducers, strict=True):
        index = GalleryIndex(tmp_path / name, reducer.evaluator, lambda tile, plane: tiles[tile][plane])
        by_backend.append(build_index_and_search(index, query, GALLERY.scope, GALLERY.tiles).by_output)
    assert np.array_equal(*by_backend)
    assert (
        decoding.decode_search_bit(
            *map(get_ephemeral_keys()[0].decrypt_slots, reducers[1].reduce_outputs(query, by_backend[1]))
        )
        is True
    )


def test_a_batch_of_searches_has_the_same_index_and_probe(reducers, tiles):
    (probe,) = build_query(Mode.FACE, probes=[PROBE, PROBE]).probe
    expected, actual = (
        (
            batch_product.build_diagonals(evaluator, tiles[GALLERY.tiles[0]][FACE_PLANE]),
            list(
                map(
                    evaluator.backend.to_host,
                    batch_product.rotate_probe(evaluator, evaluator.backend.to_device(probe)),
                )
            ),
        )
        for evaluator in (reducer.evaluator for reducer in reducers)
    )
    assert all(map(np.array_equal, actual, expected))


@pytest.mark.parametrize("person_count", [1, 3])
def test_a_verify_gives_the_same_indicators(reducers, tiles, person_count):
    query = build_query(Mode.SCORE, OPERATION_VERIFY, [PROBE] * person_count)
    planes, kinds = tiles[GALLERY.tiles[0]], np.array([True, False])
    targets = {
        batch_index: verify_circuit.VerifyTarget(planes, MATCHING_RECORD + 40 * batch_index, kinds)
        for batch_index in range(person_count)
    }
    expected, actual = (
        verify_circuit.compute_indicators(reducer.evaluator, query, targets) for reducer in reducers
    )
    assert np.array_equal(actual, expected)
    bits = decoding.decode_record_bits(
        get_ephemeral_keys()[0].decrypt_slots(reducers[1].reduce_per_record([actual])[0])
    )
    assert np.count_nonzero(bits.reshape(-1, LANE_COUNT).any(axis=0)) == 1


def test_cuda_is_refused_without_a_driver_and_auto_falls_back(monkeypatch):
    def fail_to_load(name):
        raise OSError(name)

    monkeypatch.setattr(detection.ctypes, "CDLL", fail_to_load)
    assert detection.resolve_device("auto") == "cpu"
    with pytest.raises(FedidError, match="no NVIDIA driver") as error:
        detection.resolve_device("cuda")
    assert error.value.reason is Reason.CONFIG_INVALID
