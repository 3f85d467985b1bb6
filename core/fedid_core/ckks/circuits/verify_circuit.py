"""The circuit of a Verify, which reads tiles directly and needs no index.

A Verify compares one record, so all of its scores share one ciphertext. Each person has one lane per score,
as `slot_layout` defines, and the matcher *gathers* the record's planes into those lanes with masks and
rotations. The masks use spare levels, because a Verify's comparator is shallower than a Search's.

A single Verify's probe repeats every VERIFY_LANE_PERIOD lanes, and the record is rotated to the nearest copy.
A batch has a different person at each batch index. Rotating each record separately would take several
rotations per plane, so the records are rotated in two stages: by less than a period, and then by whole
periods. In each stage, records with the same shift share their rotations.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedid.v1.federation_pb2 import Circuit
from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.circuits import comparison_circuit
from fedid_core.ckks.circuits.comparison_circuit import (
    ComparisonCircuit,
    EncryptedQuery,
    RowWeights,
    SlotMasks,
)
from fedid_core.ckks.circuits.packing import TEMPLATE_GAIN, TILE_LEVEL
from fedid_core.ckks.scheme.context import get_scaling_factor
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import Floats
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SLOT_COUNT, VERIFY_LANE_PERIOD, get_last_lane


@dataclass(frozen=True)
class VerifyTarget:
    """The record that one person of a Verify is compared with."""

    planes: Mapping[Plane, Residues]
    """The planes of the record's tile."""
    lane: int
    photo_mask: NDArray[np.bool_]
    """Two flags: the record has a photo, and it has none. Both are False for a decoy."""


_MaskedRotation = tuple[int, Ciphertext, Ciphertext]
"""The shift in slots, the ciphertext, and the mask that it is multiplied by first."""


def compute_indicators(
    evaluator: Evaluator, query: EncryptedQuery, targets: Mapping[int, VerifyTarget]
) -> Residues:
    """Return the match indicators of `targets`, which is keyed by batch index.

    In each row, a person's indicator is in one of that person's lanes.
    """
    (probe,), score_count = map(evaluator.backend.to_device, query.probe), len(query.circuit.scores)
    if query.is_batched:
        targets_by_last_lane = {
            get_last_lane(batch_index, score_count): target for batch_index, target in targets.items()
        }
        records = _gather_records(evaluator, query, targets_by_last_lane)
    else:
        (target,) = targets.values()
        targets_by_last_lane = {target.lane - target.lane % VERIFY_LANE_PERIOD: target}
        records = _gather_record(evaluator, query, target)
    sums = evaluator.sum_slots(
        evaluator.multiply_ciphertexts(records, probe, rescale=True), LANE_COUNT, SLOT_COUNT
    )
    (indicators,) = ComparisonCircuit(evaluator, query).compute_indicators(
        _VerifyScores(evaluator, query.circuit, sums, targets_by_last_lane)
    )
    return evaluator.backend.to_host(indicators)


class _VerifyScores:
    """`EncryptedScores` for a Verify. No plaintext is cached, because a cache hit would show in its timing.

    Each row evaluates its condition in the lane of its first score, so a single score needs no rotation.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        circuit_spec: Circuit,
        score_sums: Ciphertext,
        targets_by_last_lane: Mapping[int, VerifyTarget],
    ) -> None:
        self._evaluator, self._level, score_count = evaluator, get_level(score_sums), len(circuit_spec.scores)
        self._score_indices = {score.name: index for index, score in enumerate(circuit_spec.scores)}
        self._score_usage = _compute_score_usage(circuit_spec)
        first_scores = self._score_usage.argmax(axis=1)
        self._shifts = np.arange(score_count) - first_scores[:, None]
        """Shape (rows, scores): the number of lanes from the row's first score to that score."""
        self._rotations = evaluator.rotate_slots_composed(
            score_sums, set(self._shifts[self._score_usage].tolist())
        )
        self._masks: SlotMasks = np.zeros((2, ROW_COUNT, LANE_COUNT), bool)
        for last_lane, target in targets_by_last_lane.items():
            self._masks[:, np.arange(ROW_COUNT), last_lane + 1 - score_count + first_scores] = (
                target.photo_mask[:, None]
            )

    def sum_weighted_scores(self, weights: Mapping[str, RowWeights]) -> Ciphertext:
        by_shift: dict[int, Floats] = defaultdict(lambda: np.zeros((ROW_COUNT, LANE_COUNT)))
        for score, row_weights in weights.items():
            score_index = self._score_indices[score]
            slot_weights = row_weights.compute_slot_weights(self._masks)
            shifts = self._shifts[:, score_index]
            for shift in set(shifts[self._score_usage[:, score_index]].tolist()):
                by_shift[shift] += slot_weights * (shifts == shift)[:, None] / TEMPLATE_GAIN**2
        evaluator = self._evaluator
        pairs = [
            (self._rotations[shift], evaluator.encode_plaintext(values, self._level))
            for shift, values in by_shift.items()
        ]
        return evaluator.sum_products([pairs])[0]

    def encode_weights(self, weights: RowWeights, level: int) -> Ciphertext:
        return self._evaluator.encode_plaintext(weights.compute_slot_weights(self._masks), level)


def _compute_score_usage(circuit_spec: Circuit) -> NDArray[np.bool_]:
    """Return an array of shape (rows, scores): whether that row's condition reads that score."""
    (output,), names = circuit_spec.outputs, [score.name for score in circuit_spec.scores]
    usage = np.zeros((ROW_COUNT, len(names)), bool)
    for weight in (w for comparison in output.comparisons for term in comparison.terms for w in term.weights):
        if weight.score in names:
            usage[:, names.index(weight.score)] |= (
                comparison_circuit.expand_row_values(weight.rows)[:, 0] != 0
            )
    return usage


def _plan_plane_rotations(
    evaluator: Evaluator, query: EncryptedQuery, target: VerifyTarget, shift: int, level: int
) -> list[_MaskedRotation]:
    """Move each score's plane to its own lane. The last score ends `shift` lanes before the record's lane."""
    # The tile is truncated to this level without rescaling, and each level's scale differs slightly.
    mask = evaluator.encode_lane_mask(
        target.lane, 1, level, get_scaling_factor(level) / get_scaling_factor(TILE_LEVEL)
    )
    planes = {plane: evaluator.backend.to_device(target.planes[plane]) for plane in query.planes}
    scores = reversed(query.circuit.scores)
    return [(score_shift, planes[score.plane], mask) for score_shift, score in enumerate(scores, shift)]


def _gather_record(evaluator: Evaluator, query: EncryptedQuery, target: VerifyTarget) -> Ciphertext:
    x = _sum_masked_rotations(
        evaluator, _plan_plane_rotations(evaluator, query, target, 0, get_level(query.probe[0]) - 1)
    )
    for step in (1 << bit for bit in range(VERIFY_LANE_PERIOD.bit_length() - 1)):
        rotated = evaluator.rotate_slots(x, step)  # Always computed, so that timing doesn't reveal the lane.
        x = rotated if target.lane & step else x
    return evaluator.rescale_ciphertext(x)


def _gather_records(
    evaluator: Evaluator, query: EncryptedQuery, targets_by_last_lane: Mapping[int, VerifyTarget]
) -> Ciphertext:
    """Move each target to its person's lanes, one row up, because rotation keys exist for one direction."""
    score_count, level = len(query.circuit.scores), get_level(query.probe[0])
    intermediate_lanes = {
        last_lane: target.lane - (target.lane - last_lane) % VERIFY_LANE_PERIOD
        for last_lane, target in targets_by_last_lane.items()
    }

    def apply_first_stage(layer: Sequence[int]) -> list[_MaskedRotation]:
        rotations_by_target = (
            _plan_plane_rotations(
                evaluator,
                query,
                targets_by_last_lane[last_lane],
                targets_by_last_lane[last_lane].lane - intermediate_lanes[last_lane],
                level - 2,
            )
            for last_lane in layer
        )
        rotated = evaluator.rescale_ciphertext(
            _sum_masked_rotations(
                evaluator, (rotation for rotations in rotations_by_target for rotation in rotations)
            )
        )
        return [
            (
                intermediate_lanes[last_lane] - last_lane + LANE_COUNT,
                rotated,
                evaluator.encode_lane_mask(
                    intermediate_lanes[last_lane] + 1 - score_count, score_count, level - 1
                ),
            )
            for last_lane in layer
        ]

    layers = evaluator.backend.map_parallel(
        apply_first_stage, _partition_disjoint_lanes(intermediate_lanes, score_count)
    )
    return evaluator.rescale_ciphertext(
        _sum_masked_rotations(evaluator, (rotation for layer in layers for rotation in layer))
    )


def _partition_disjoint_lanes(last_lanes: Mapping[int, int], lane_count: int) -> list[list[int]]:
    """Partition the keys of `last_lanes` into layers whose lane ranges don't overlap.

    A key's range is the `lane_count` lanes that end at its value.
    """
    layers: list[tuple[list[int], set[int]]] = []
    for key, last_lane in sorted(last_lanes.items(), key=lambda item: item[1]):
        lanes = {(last_lane - offset) % LANE_COUNT for offset in range(lane_count)}
        if not (layer := next((other for other in layers if lanes.isdisjoint(other[1])), None)):
            layers.append(layer := ([], set()))
        layer[0].append(key)
        layer[1].update(lanes)
    return [keys for keys, _ in layers]


def _sum_masked_rotations(evaluator: Evaluator, rotations: Iterable[_MaskedRotation]) -> Ciphertext:
    """The sum is not rescaled, so that the noise of the rotations is negligible."""
    pairs_by_shift = defaultdict(list)
    for shift, x, mask in rotations:
        pairs_by_shift[shift].append((x, mask))
    return _sum_rotations(
        evaluator,
        dict(zip(pairs_by_shift, evaluator.sum_products(list(pairs_by_shift.values())), strict=True)),
    )


def _sum_rotations(evaluator: Evaluator, by_shift: Mapping[int, Ciphertext]) -> Ciphertext:
    """Rotate each ciphertext by its key, and sum. Shifts that share their highest bit share its rotation."""
    if not any(by_shift):
        return by_shift[0]
    step = 1 << max(by_shift).bit_length() - 1

    def sum_partition(start: int) -> Ciphertext:
        total = _sum_rotations(
            evaluator, {shift - start: x for shift, x in by_shift.items() if shift & step == start}
        )
        return evaluator.rotate_slots(total, start) if start else total

    return evaluator.add_ciphertexts(
        *evaluator.backend.map_parallel(sum_partition, {shift & step for shift in by_shift})
    )
