"""Single and batched Verifies, with the production CKKS parameters."""

from functools import cache

import numpy as np
import pytest

from fedid.v1.common_pb2 import OPERATION_VERIFY
from fedid_core import decoding
from fedid_core.ckks.circuits import verify_circuit
from fedid_core.ckks.circuits.verify_circuit import VerifyTarget
from fedid_core.rules.schema import DIMENSIONS, Mode
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, get_verify_batch_size
from fedid_training.harness.circuit import InMemoryGallery, get_ephemeral_keys, get_ephemeral_reducer
from tests.support.scored_gallery import ABOVE_THRESHOLD, BELOW_THRESHOLD, CONDITIONS, PLANES, build_query

pytestmark = pytest.mark.slow

VECTORS = np.random.default_rng(0).normal(size=(3 * LANE_COUNT, len(PLANES), DIMENSIONS))
VECTORS /= np.linalg.norm(VECTORS, axis=2, keepdims=True)
GALLERY = InMemoryGallery([dict(zip(PLANES, vectors, strict=True)) for vectors in VECTORS])
WITH_PHOTO, DECOY = np.array([True, False]), np.array([False, False])


@cache
def encrypt_tile(tile_index):
    return {plane: GALLERY.read_plane(GALLERY.tiles[tile_index], plane) for plane in PLANES}


def run_verify(mode, people, targets):
    """Return the lanes that match.

    `people` is a list of (record, score), and `targets` maps a batch index to (record, photo mask).
    """
    probes = [dict(zip(PLANES, score * VECTORS[record], strict=True)) for record, score in people]
    targets = {
        batch_index: VerifyTarget(encrypt_tile(record // LANE_COUNT), record % LANE_COUNT, cases)
        for batch_index, (record, cases) in targets.items()
    }
    reducer = get_ephemeral_reducer()
    indicators = verify_circuit.compute_indicators(
        reducer.evaluator, build_query(mode, OPERATION_VERIFY, probes), targets
    )
    bits = decoding.decode_record_bits(
        get_ephemeral_keys()[0].decrypt_slots(reducer.reduce_per_record([indicators])[0])
    )
    return np.flatnonzero(bits.reshape(ROW_COUNT, LANE_COUNT).any(axis=0)).tolist()


@pytest.mark.parametrize("record", [0, 1, 15, 16, 202, 255])
def test_a_single_verify_flips_at_the_threshold_in_any_lane(record):
    assert len(run_verify(Mode.FEATURE, [(record, ABOVE_THRESHOLD)], {0: (record, WITH_PHOTO)})) == 1
    assert not run_verify(Mode.FEATURE, [(record, BELOW_THRESHOLD)], {0: (record, WITH_PHOTO)})


def test_verify_matches_neither_an_adjacent_record_nor_a_decoy():
    assert not run_verify(Mode.SCORE, [(17, 0.9)], {0: (18, WITH_PHOTO)})
    assert not run_verify(Mode.SCORE, [(17, 0.9)], {0: (17, DECOY)})


@pytest.mark.parametrize("mode", [Mode.FEATURE, Mode.FACE])
def test_each_entry_of_a_full_batch_is_compared_with_its_own_record(mode):
    """Some entries share a record or a lane, some have no ticket, and some target another person's record."""
    score_count = len(CONDITIONS[mode].score_names)
    batch_size, random = get_verify_batch_size(score_count), np.random.default_rng(1)
    records = [
        255,
        0,
        0,
        LANE_COUNT,
        2 * LANE_COUNT,
        1,
        *random.integers(len(VECTORS), size=batch_size - 7).tolist(),
        0,
    ]
    cases = ["match"] * 6 + random.choice(
        ["match", "below", "other", "decoy", "no_ticket"], batch_size - 7
    ).tolist()
    cases.append("match")
    people = [
        (record, BELOW_THRESHOLD if case == "below" else ABOVE_THRESHOLD)
        for record, case in zip(records, cases, strict=True)
    ]
    targets = {
        batch_index: (record ^ (case == "other"), DECOY if case == "decoy" else WITH_PHOTO)
        for batch_index, (record, case) in enumerate(zip(records, cases, strict=True))
        if case != "no_ticket"
    }
    assert run_verify(mode, people, targets) == [
        batch_index * score_count for batch_index, case in enumerate(cases) if case == "match"
    ]
