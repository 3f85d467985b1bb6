"""The circuit of a Search or an Identify, which scores a probe against the blocks of the index."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import batch_product, matrix_product
from fedid_core.ckks.circuits.comparison_circuit import (
    ComparisonCircuit,
    EncryptedQuery,
    RowWeights,
    SlotMasks,
)
from fedid_core.ckks.scheme.context import get_scaling_factor
from fedid_core.comparator import Floats
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import LANE_COUNT, SLOT_COUNT


@dataclass(frozen=True)
class MaskedBlock:
    """A block, and the slots of a score ciphertext that receive its scores."""

    planes: Mapping[Plane, Diagonals]
    masks: SlotMasks

    @cached_property
    def packed_masks(self) -> bytes:
        return np.packbits(self.masks).tobytes()


ScoreCiphertextBlocks = Sequence[MaskedBlock]


class _MaskKey(NamedTuple):
    """The `PlaintextKey` of a block's weights, rotated down by `row_offset` rows and scaled by `factor`."""

    packed_masks: bytes
    weights: RowWeights
    row_offset: int = 0
    factor: float = 1

    def compute_values(self) -> Floats:
        masks = (
            np.unpackbits(np.frombuffer(self.packed_masks, np.uint8)).reshape(2, -1, LANE_COUNT).view(bool)
        )
        return np.roll(self.weights.compute_slot_weights(masks), self.row_offset, axis=0) * self.factor


def compute_indicators(
    evaluator: Evaluator, query: EncryptedQuery, score_ciphertexts: Sequence[ScoreCiphertextBlocks]
) -> list[list[Ciphertext]]:
    """Return the result of `ComparisonCircuit.compute_indicators`, by output and then by score ciphertext."""
    backend, circuit = evaluator.backend, ComparisonCircuit(evaluator, query)
    if query.is_batched:
        rotate_probe = partial(batch_product.rotate_probe, evaluator)
    else:
        step_count = max(
            block.planes[query.planes[0]].baby_step_count for blocks in score_ciphertexts for block in blocks
        )
        rotate_probe = partial(matrix_product.rotate_probe, evaluator, step_count=step_count)
    probes = backend.map_batched(backend.to_device, rotate_probe, query.probe)

    def evaluate_batch(indices: Sequence[int]) -> dict[int, tuple[Ciphertext, ...]]:
        indicators = circuit.compute_indicators(
            _SearchScores(evaluator, query, probes, [score_ciphertexts[i] for i in indices])
        )
        return dict(zip(indices, zip(*map(backend.split_batch, indicators), strict=True), strict=True))

    batches = backend.map_parallel(
        evaluate_batch, _batch_score_ciphertexts(score_ciphertexts, query.planes[0], backend.max_batch_size)
    )
    indicators_by_index = {
        ciphertext_index: indicators for batch in batches for ciphertext_index, indicators in batch.items()
    }
    return list(map(list, zip(*(indicators_by_index[i] for i in range(len(score_ciphertexts))), strict=True)))


def _batch_score_ciphertexts(
    score_ciphertexts: Sequence[ScoreCiphertextBlocks], plane: Plane, max_size: int
) -> Iterator[list[int]]:
    """Yield batches of indices of score ciphertexts whose blocks have equal shapes, and so equal steps."""
    by_shape = defaultdict(list)
    for ciphertext_index, blocks in enumerate(score_ciphertexts):
        shape = tuple(
            (block.planes[plane].residues.shape, block.planes[plane].baby_step_count) for block in blocks
        )
        by_shape[shape].append(ciphertext_index)
    for indices in by_shape.values():
        yield from (indices[start : start + max_size] for start in range(0, len(indices), max_size))


class _SearchScores:
    """`EncryptedScores` for a batch of score ciphertexts whose blocks have equal shapes.

    The masks are applied before the last giant steps, so that the blocks of a score ciphertext share those.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        query: EncryptedQuery,
        probes: Sequence[Sequence[Ciphertext]],
        score_ciphertexts: Sequence[ScoreCiphertextBlocks],
    ) -> None:
        self._evaluator, self._level = evaluator, get_level(probes[0][0])
        self._block_batches: list[Sequence[MaskedBlock]] = list(zip(*score_ciphertexts, strict=True))
        """Element i holds block i of every score ciphertext."""
        self._row_count, first_plane = len(score_ciphertexts[0][0].masks[0]), query.planes[0]
        self._stride = _choose_stride(
            [block.planes[first_plane] for block in score_ciphertexts[0]], self._row_count
        )
        # The products are not rescaled yet, so a mask needs the next level's scale.
        self._factors = [
            get_scaling_factor(self._level + 1)
            / get_scaling_factor(self._level)
            / matrix_product.compute_score_gain(block.planes[first_plane], self._level)
            for block in score_ciphertexts[0]
        ]
        products = {
            (column_index, score.name): ([block.planes[score.plane] for block in column], probe)
            for score, probe in zip(query.circuit.scores, probes, strict=True)
            for column_index, column in enumerate(self._block_batches)
        }
        partial_scores = matrix_product.compute_partial_scores(
            evaluator, list(products.values()), self._stride
        )
        self._partial_scores = dict(zip(products, partial_scores, strict=True))

    def sum_weighted_scores(self, weights: Mapping[str, RowWeights]) -> Ciphertext:
        evaluator = self._evaluator
        sums = [self._sum_at_offset(weights, offset) for offset in range(0, self._row_count, self._stride)]
        total = evaluator.relinearize_product(
            matrix_product.sum_rotated_products(evaluator, sums, self._stride), rescale=True
        )
        return evaluator.sum_slots(total, self._row_count * LANE_COUNT, SLOT_COUNT)

    def encode_weights(self, weights: RowWeights, level: int) -> Ciphertext:
        keys = ([_MaskKey(block.packed_masks, weights) for block in column] for column in self._block_batches)
        return self._evaluator.add_ciphertexts(
            *(self._evaluator.encode_batch(column_keys, level) for column_keys in keys)
        )

    def _sum_at_offset(self, weights: Mapping[str, RowWeights], row_offset: int) -> Ciphertext:
        evaluator, by_part_count = self._evaluator, defaultdict(list)
        for column_index, (column, factor) in enumerate(zip(self._block_batches, self._factors, strict=True)):
            for score, row_weights in weights.items():
                products = self._partial_scores[column_index, score]
                product = products[row_offset // self._stride % len(products)]
                keys = (_MaskKey(block.packed_masks, row_weights, row_offset, factor) for block in column)
                by_part_count[len(product)].append((product, evaluator.encode_batch(keys, self._level)))
        return evaluator.add_ciphertexts(
            *(evaluator.sum_products([pairs])[0] for pairs in by_part_count.values())
        )


def _choose_stride(blocks: Sequence[Diagonals], row_count: int) -> int:
    """Choose the stride with the fewest key switches.

    Rotations by less than the stride are performed for each block, and longer ones once for all blocks. With
    few blocks, sharing more rotations saves nothing.
    """

    def count_total_key_switches(stride: int) -> int:
        needs_relinearization = any(block.baby_step_count == stride for block in blocks)
        return sum(
            matrix_product.count_key_switches(block, stride) for block in blocks
        ) + row_count // stride * (1 + needs_relinearization)

    min_stride = max(block.baby_step_count for block in blocks)
    strides = [1 << bit for bit in range(min_stride.bit_length() - 1, row_count.bit_length())]
    return min(reversed(strides), key=count_total_key_switches)
