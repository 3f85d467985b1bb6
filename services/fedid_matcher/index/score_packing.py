"""Packing the blocks of a check into score ciphertexts, and computing their encrypted match indicators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedid.v1.common_pb2 import OPERATION_SEARCH
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import search_circuit
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.circuits.search_circuit import MaskedBlock
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.rules.schema import Plane
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.index.row_allocation import BlockRowSet, pack_blocks
from fedid_matcher.storage.galleries import LaneMasks
from fedid_matcher.storage.tiles import TileName


@dataclass(frozen=True)
class ScopedBlock:
    """A block, and the records in it that a check compares."""

    planes: Mapping[Plane, Diagonals]
    row_set: BlockRowSet
    masks: Sequence[LaneMasks]
    """One element for each of `row_set.positions`."""
    tiles: Sequence[TileName]
    """The tiles at the leading positions. In a batch, the remaining positions hold copies of the first."""


@dataclass(frozen=True)
class MatchIndicators:
    by_output: list[list[Residues]]
    """For each output: sums over rows for a Search, and otherwise each score ciphertext's indicators."""
    tiles_by_row: list[dict[int, TileName]]
    """For each score ciphertext. Empty for a Search, whose rows are summed."""


def compute_indicators(
    evaluator: Evaluator, query: EncryptedQuery, blocks: Sequence[ScopedBlock]
) -> MatchIndicators:
    if not blocks:
        return MatchIndicators([[] for _ in query.circuit.outputs], [])
    is_search = query.operation == OPERATION_SEARCH
    row_count, layouts = pack_blocks([block.row_set for block in blocks], allow_repetition=is_search)

    def build_masked_block(block: ScopedBlock, rows: list[int]) -> MaskedBlock:
        masks = np.zeros((2, row_count, LANE_COUNT), bool)
        masks[:, rows] = np.array(block.masks).swapaxes(0, 1)
        return MaskedBlock(block.planes, masks)

    score_ciphertexts = [
        [build_masked_block(blocks[block_index], rows) for block_index, rows in layout.items()]
        for layout in layouts
    ]
    indicators, backend = (
        search_circuit.compute_indicators(evaluator, query, score_ciphertexts),
        evaluator.backend,
    )
    if (
        is_search
    ):  # The indicators repeat every `row_count` rows, so this puts each lane's total in every row.
        totals = backend.map_batched(
            lambda output_indicators: evaluator.add_ciphertexts(*output_indicators),
            lambda x: evaluator.sum_slots(x, LANE_COUNT, row_count * LANE_COUNT),
            indicators,
        )
        return MatchIndicators([[backend.to_host(total)] for total in totals], [])
    tiles_by_row = [
        {
            rows[i]: tile
            for block_index, rows in layout.items()
            for i, tile in enumerate(blocks[block_index].tiles)
        }
        for layout in layouts
    ]
    return MatchIndicators(
        [list(map(backend.to_host, output_indicators)) for output_indicators in indicators], tiles_by_row
    )
