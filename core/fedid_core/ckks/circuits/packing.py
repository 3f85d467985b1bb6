"""Packing templates and thresholds into slots, and encrypting them at the level that a circuit expects."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedid.v1.common_pb2 import OPERATION_VERIFY, Operation
from fedid_core import wire
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import Comparator, Floats
from fedid_core.concurrency import parallel_map
from fedid_core.decoding import Slots
from fedid_core.rules.schema import DIMENSIONS, Plane, Templates
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SEARCH_BATCH_SIZE, VERIFY_LANE_PERIOD, get_last_lane

TILE_LEVEL = 0

TEMPLATE_GAIN = 24.0
"""Templates are multiplied by this before encryption, and the weights divide it out. A rotation's rounding is
biased, which concentrates its noise in a few slots: without the gain, scores in lane 0 would be off by 0.01.
"""


def get_probe_level(operation: Operation.ValueType, is_batched: bool = False) -> int:
    """A circuit starts with exactly the levels that it needs, because each extra level slows every step."""
    needs_wrap_correction = is_batched and operation != OPERATION_VERIFY
    return get_threshold_level(wire.get_comparator(operation)) - (3 if needs_wrap_correction else 2)


def get_threshold_level(comparator: Comparator) -> int:
    return MULTIPLICATIVE_DEPTH - comparator.depth


def _pack_slots(
    templates_by_lane: Mapping[int, Templates], vector_name: str, imaginary_unit: complex
) -> Slots:
    vectors = np.zeros((DIMENSIONS, LANE_COUNT))
    for lane, templates in templates_by_lane.items():
        vectors[:, lane] = templates.get(vector_name, 0)
    return np.ravel(TEMPLATE_GAIN * (vectors[:ROW_COUNT] + imaginary_unit * vectors[ROW_COUNT:]))


def encrypt_tile(
    key: PublicKey, templates_by_lane: Mapping[int, Templates], planes: Sequence[Plane]
) -> Residues:
    """Return one ciphertext for each plane. Free lanes, and the faces of records without a photo, are 0."""
    return np.stack(
        parallel_map(
            lambda plane: key.encrypt_slots(_pack_slots(templates_by_lane, plane, 1j), TILE_LEVEL), planes
        )
    )


def encrypt_probe(
    key: PublicKey, operation: Operation.ValueType, probes: Sequence[Templates], score_names: Sequence[str]
) -> Residues:
    """Return one ciphertext for each score, or for a Verify one ciphertext that holds all scores.

    Several `probes` form a batch, in order of batch index. The slots are conjugated, so that the real part of
    their product with a record's slots is the sum of the two real products.
    """
    is_batched = len(probes) > 1
    level = get_probe_level(operation, is_batched)
    if operation != OPERATION_VERIFY:
        stride = SEARCH_BATCH_SIZE if is_batched else 1
        probes_by_lane = {
            lane: probe
            for batch_index, probe in enumerate(probes)
            for lane in range(batch_index, LANE_COUNT, stride)
        }
        return np.stack(
            parallel_map(
                lambda name: key.encrypt_slots(_pack_slots(probes_by_lane, name, -1j), level), score_names
            )
        )
    if is_batched:  # `verify_circuit._gather_records` explains why a batch is rotated up by one row.
        probes_by_last_lane = {
            get_last_lane(batch_index, len(score_names)): probe for batch_index, probe in enumerate(probes)
        }
        base_shift = LANE_COUNT
    else:
        probes_by_last_lane, base_shift = (
            dict.fromkeys(range(0, LANE_COUNT, VERIFY_LANE_PERIOD), probes[0]),
            0,
        )
    shifted_scores = [
        np.roll(_pack_slots(probes_by_last_lane, name, -1j), -shift)
        for shift, name in enumerate(reversed(score_names), base_shift)
    ]
    return key.encrypt_slots(np.sum(shifted_scores, axis=0), level)[None]


def encrypt_centers(key: PublicKey, centers: Sequence[Floats], comparator: Comparator) -> Residues:
    """Return one ciphertext for each term, with its center for each row. A shorter array is repeated."""
    level = get_threshold_level(comparator)
    return np.stack(
        parallel_map(
            lambda rows: key.encrypt_slots(np.resize(rows, ROW_COUNT).repeat(LANE_COUNT), level), centers
        )
    )
